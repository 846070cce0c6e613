"""C text to a program, through the system's compiler and a cache of which any part may be deleted at any time.

An entry `instruments-v1/<key>` appears by an atomic rename. `<key>.json` lists the other files that went into it and
a digest of them all; an entry that does not match is built again.
"""

import atexit
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from outboard.errors import DeviceUnavailable
from outboard.plumbing import scratch
from outboard.plumbing.files import cache_folder

FORMAT = "instruments-v1"
RUNTIME = Path(__file__).with_name("c")
_ALWAYS = ["-std=c11", "-pipe", "-fno-strict-aliasing", "-Werror=implicit-function-declaration", f"-I{RUNTIME}"]
_FAST = [
    "-O2",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-DNDEBUG",
    *(["-march=native"] if platform.machine() == "x86_64" else []),
]


class Rejected(Exception):
    """The compiler's or linker's complaints."""


def compiler() -> list[str]:
    for variable in ("OUTBOARD_CC", "CC"):
        if words := shlex.split(os.environ.get(variable, "")):
            if found := shutil.which(words[0]):
                return [found, *words[1:]]
            raise DeviceUnavailable(
                f"${variable} names `{words[0]}`, which is not a program here. Correct or unset it."
            )
    if found := shutil.which("gcc") or shutil.which("clang") or shutil.which("cc"):
        return [found]
    raise DeviceUnavailable("an instrument's C needs a C compiler. Install gcc or clang, or name one in $OUTBOARD_CC.")


@cache
def _surroundings() -> str:
    """Our runtime, and the processor that `-march=native` means."""
    cpu = Path("/proc/cpuinfo")
    features = ""
    if cpu.exists():
        with cpu.open() as lines:
            features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.machine() + features + "".join(file.read_text("utf-8") for file in sorted(RUNTIME.glob("*.[ch]")))


def _folder() -> Path:
    folder = cache_folder(FORMAT)
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError:
        return _stand_in(folder)
    return folder if os.access(folder, os.W_OK) else _stand_in(folder)


@cache
def _stand_in(folder: Path) -> Path:
    advice = "Set OUTBOARD_CACHE_DIR to a folder that you can write, or each run will compile again."
    warnings.warn(f"cannot keep programs in {folder}. {advice}", stacklevel=1)
    atexit.register((until_exit := ExitStack()).close)
    return until_exit.enter_context(scratch.folder())


def _digest(files: Sequence[str | Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(Path(file).read_bytes()).digest() for file in files)).hexdigest()


class Entry:
    """What the compiler makes of `source`. `options` precede it on the command line, and `libraries` follow."""

    def __init__(self, source: str, options: Sequence[str], libraries: Sequence[str] = ()) -> None:
        self._source, self._libraries = source, libraries
        self._command = [*compiler(), *_ALWAYS, *options]
        program = os.stat(self._command[0])
        identity = repr((self._command, libraries, program.st_size, program.st_mtime, _surroundings())) + source
        self.path = _folder() / hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:40]

    def is_ready(self) -> bool:
        try:
            note = json.loads(self.path.with_suffix(".json").read_text())
            return bool(note["digest"] == _digest([self.path, *note["inputs"]]))
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def build(self, objects: Sequence[Path] = ()) -> Path:
        try:
            with tempfile.TemporaryDirectory(prefix="partial-", dir=self.path.parent) as name:
                source, built, listing, note = (Path(name) / file for file in ("a.c", "a.out", "a.d", "a.json"))
                source.write_bytes(self._source.encode(errors="surrogateescape"))
                files = [*map(str, objects), *self._libraries, str(source), *self._libraries_again()]
                done = subprocess.run(
                    [*self._command, "-MMD", "-MF", str(listing), "-o", str(built), *files],
                    capture_output=True,
                    env=os.environ | {"LC_ALL": "C"},
                    stdin=subprocess.DEVNULL,
                )
                if done.returncode:
                    scratch.check_complaints(done.stderr.decode(errors="replace"))
                    raise Rejected(done.stderr.decode(errors="replace") or f"it ended with status {done.returncode}")
                named = [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", listing.read_text("latin-1"))]
                inputs = [word for word in (*named, *self._libraries) if os.path.isfile(word)]
                inputs = [word for word in inputs if not word.startswith((name, str(RUNTIME)))]
                note.write_text(json.dumps({"inputs": inputs, "digest": _digest([built, *inputs])}))
                built.replace(self.path)
                note.replace(self.path.with_suffix(".json"))
        except OSError as error:
            raise scratch.no_room(self.path.parent, error.strerror) from None
        return self.path

    def _libraries_again(self) -> list[str]:
        """The linker wants libraries after the source, and the list of inputs is that of the last source named."""
        return [word for word in self._libraries if word.startswith("-l") or word.endswith((".a", ".so"))]


def program(source: str, flags: Sequence[str], optimise: bool) -> Entry:
    """Whole-program mode drops the unused parts of libraries early, but would hide names from the user's own files."""
    alone = not any(flag.endswith((".c", ".o", ".a")) for flag in flags)
    options = [*(_FAST if optimise else ["-O0"]), *(["-fwhole-program"] if alone else [])]
    options += shlex.split(os.environ.get("OUTBOARD_CFLAGS", "")) if optimise else []
    return Entry(source, options, [*flags, "-lm"])


def runtime() -> Path:
    """The part of every program that does not depend on the instrument."""
    entry = Entry('#include "server.c"\n', ["-O0", "-c"])
    try:
        return entry.path if entry.is_ready() else entry.build()
    except Rejected as complaint:
        raise DeviceUnavailable(f"{compiler()[0]} cannot compile C11 here:\n{str(complaint)[:2000]}") from None
