"""C text to a program, through the system's compiler and the cache.

One entry lists the other files that went into a program. The program's own key holds a digest of them.
"""

import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from outboard.errors import DeviceUnavailable
from outboard.plumbing import executables, scratch, store, zig

_PROGRAMS, _NOTES = "instruments", "instrument-notes"
RUNTIME = Path(__file__).with_name("c")
_ALWAYS = ["-std=c11", "-pipe", "-fno-strict-aliasing", "-Werror=implicit-function-declaration", f"-I{RUNTIME}"]
_KILLED = re.compile(r"error: (.*(?:signal terminated program|terminated with signal|failed due to signal).*)")
_FAST = [
    "-O2",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-DNDEBUG",
    *(["-march=native"] if platform.machine() == "x86_64" else []),
]


class Rejected(Exception):
    """The compiler's or linker's complaints."""


def _failure(status: int, said: str) -> Exception:
    """A compiler that was killed has said nothing of the instrument."""
    scratch.check_complaints(said)
    killed = _KILLED.search(said)
    if how := signal.strsignal(-status) if status < 0 else killed and killed[1]:
        return DeviceUnavailable(f"the C compiler was stopped by a signal ({how}). Run again; it may need more memory.")
    return Rejected(said or f"it ended with status {status}")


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
    if wheel := zig.command():
        return wheel
    raise DeviceUnavailable(
        f"an instrument's C needs a C compiler. Run {zig.INSTALL}, install gcc or clang, or name one in $OUTBOARD_CC."
    )


@cache
def _surroundings() -> str:
    """Our runtime, and the processor that `-march=native` means."""
    cpu = Path("/proc/cpuinfo")
    features = ""
    if cpu.exists():
        with cpu.open() as lines:
            features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.machine() + features + "".join(file.read_text("utf-8") for file in sorted(RUNTIME.glob("*.[ch]")))


def _digest(files: Sequence[str | Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(Path(file).read_bytes()).digest() for file in files)).hexdigest()


@dataclass(frozen=True)
class Binary:
    """A program or an object. It is held whole, so that the cache may drop it while a scan still starts it."""

    key: str
    content: bytes

    def file(self) -> AbstractContextManager[Path]:
        return executables.lent(_PROGRAMS, self.key, self.content)


class BuildStep:
    """What the compiler makes of `source`. `options` precede it on the command line, and `libraries` follow."""

    def __init__(self, source: str, options: Sequence[str], libraries: Sequence[str] = ()) -> None:
        self._source, self._libraries = source, libraries
        self._command = [*compiler(), *_ALWAYS, *options]
        program = os.stat(self._command[0])
        identity = repr((self._command, libraries, program.st_size, program.st_mtime, _surroundings())) + source
        self._key = store.digest(identity)

    def find(self) -> Binary | None:
        if (inputs := store.get(_NOTES, self._key)) is None:
            return None
        try:
            content = store.get(_PROGRAMS, key := self._key + _digest(json.loads(inputs)))
        except OSError:  # an input is gone
            return None
        return Binary(key, content) if content else None

    @property
    def is_lacking(self) -> bool:
        """Whether it was found not to build, while a program with more in it did."""
        return bool(store.get(_NOTES, f"{self._key} lacks"))

    def mark_lacking(self) -> None:
        store.put(_NOTES, f"{self._key} lacks", b"yes")

    def build(self, objects: Sequence[Binary] = ()) -> Binary:
        with scratch.folder() as folder, zig.environment(self._command) as own:
            source, output, listing = (folder / file for file in ("a.c", "a.out", "a.d"))
            source.write_bytes(self._source.encode(errors="surrogateescape"))
            parts = {folder / f"{number}.o": each.content for number, each in enumerate(objects)}
            for path, content in parts.items():
                path.write_bytes(content)
            files = [*map(str, parts), *self._libraries, str(source), *self._libraries_again()]
            try:
                done = subprocess.run(
                    [*self._command, "-MMD", "-MF", str(listing), "-o", str(output), *files],
                    capture_output=True,
                    env=os.environ | {"LC_ALL": "C", "TMPDIR": str(folder)} | own,
                    stdin=subprocess.DEVNULL,
                )
                if done.returncode:
                    raise _failure(done.returncode, done.stderr.decode(errors="replace"))
                named = [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", listing.read_text("latin-1"))]
                inputs = [word for word in (*named, *self._libraries) if os.path.isfile(word)]
                inputs = [word for word in inputs if not word.startswith((str(folder), str(RUNTIME)))]
                built = Binary(self._key + _digest(inputs), output.read_bytes())
            except OSError as error:
                raise scratch.no_room(folder.parent, error.strerror) from None
        store.put(_PROGRAMS, built.key, built.content, executable=True)
        store.put(_NOTES, self._key, json.dumps(inputs).encode())
        return built

    def _libraries_again(self) -> list[str]:
        """The linker wants libraries after the source, and the list of inputs is that of the last source named."""
        return [word for word in self._libraries if word.startswith("-l") or word.endswith((".a", ".so"))]


def _options(optimise: bool) -> list[str]:
    return [*_FAST, *shlex.split(os.environ.get("OUTBOARD_CFLAGS", ""))] if optimise else ["-O0"]


def preprocessed(source: str, flags: Sequence[str], optimise: bool) -> str:
    entry = BuildStep(
        source, [*_options(optimise), "-E"], [flag for flag in flags if not flag.endswith((".c", ".o", ".a", ".so"))]
    )
    return (entry.find() or entry.build()).content.decode(errors="surrogateescape")


def program(source: str, flags: Sequence[str], optimise: bool) -> BuildStep:
    """Whole-program mode drops the unused parts of libraries early, but would hide names from the user's own files."""
    alone = not any(flag.endswith((".c", ".o", ".a")) for flag in flags)
    return BuildStep(source, [*["-fwhole-program"] * alone, *_options(optimise)], [*flags, "-lm"])


def runtime() -> Binary:
    """The part of every program that does not depend on the instrument."""
    entry = BuildStep('#include "server.c"\n', ["-O0", "-c"])
    try:
        return entry.find() or entry.build()
    except Rejected as complaint:
        raise DeviceUnavailable(f"{compiler()[0]} cannot compile C11 here:\n{str(complaint)[:2000]}") from None
