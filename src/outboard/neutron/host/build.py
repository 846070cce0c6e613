"""C text to a program, through the system's compiler and the cache.

One entry lists the other files that went into a program. The program's own key holds a digest of them.
"""

import hashlib
import json
import os
import platform
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from outboard.errors import DeviceUnavailable
from outboard.plumbing import executables, scratch, store, variables, zig

_PROGRAMS, _NOTES = "instruments", "instrument-notes"
RUNTIME = Path(__file__).with_name("c")
_ALWAYS = ["-std=c11", "-pipe", "-fno-strict-aliasing", "-Werror=implicit-function-declaration", f"-I{RUNTIME}"]
_KILLED = re.compile(r"error: (.*(?:signal terminated program|terminated with signal|failed due to signal).*)")
_OWN_FILES = (".c", ".o", ".a")  # as a DEPENDENCY line may name them
_ESCAPED_MARKER = re.compile(rb'\n# \d+ "[^\n]*\\[23][^\n]*')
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
        if words := variables.words(variable, os.environ.get(variable, "")):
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
    inputs: Sequence[str]  # the headers, sources and archives that went into it, but for ours and the system's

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
        if (note := store.get(_NOTES, self._key)) is None:
            return None
        inputs = json.loads(note)
        try:
            content = store.get(_PROGRAMS, key := self._key + _digest(inputs))
        except OSError:  # an input is gone
            return None
        return Binary(key, content, inputs) if content else None

    @property
    def is_lacking(self) -> bool:
        """Whether it was found not to build, while a program with more in it did."""
        return bool(store.get(_NOTES, f"{self._key} lacks"))

    def mark_lacking(self) -> None:
        store.put(_NOTES, f"{self._key} lacks", b"yes")

    def build(self, objects: Sequence[Binary] = ()) -> Binary:
        with scratch.folder() as folder:
            source, output = folder / "a.c", folder / "a.out"
            source.write_bytes(self._source.encode(errors="surrogateescape"))
            parts = {folder / f"{number}.o": each.content for number, each in enumerate(objects)}
            for path, content in parts.items():
                path.write_bytes(content)
            try:
                read = self._compile(output, *map(str, parts), *self._libraries, str(source), *self._libraries_again())
                for other in (word for word in self._libraries if word.endswith(".c")):
                    read += self._compile(folder / "a.i", "-E", *_without_files(self._libraries), other)
                inputs = [word for word in (*read, *self._libraries, *self._archives()) if os.path.isfile(word)]
                inputs = [word for word in inputs if not word.startswith((str(folder), str(RUNTIME)))]
                built = Binary(self._key + _digest(inputs), output.read_bytes(), inputs)
            except OSError as error:
                raise scratch.no_room(folder.parent, error.strerror) from None
        store.put(_PROGRAMS, built.key, built.content, executable=True)
        store.put(_NOTES, self._key, json.dumps(inputs).encode())
        return built

    def _compile(self, output: Path, *words: str) -> list[str]:
        """Returns the files that it read for the last source named."""
        listing = output.with_suffix(".d")
        with zig.environment(self._command) as own:
            done = subprocess.run(
                [*self._command, "-MMD", "-MF", str(listing), "-o", str(output), *words],
                capture_output=True,
                env=os.environ | {"LC_ALL": "C", "TMPDIR": str(output.parent)} | own,
                stdin=subprocess.DEVNULL,
            )
        if done.returncode:
            raise _failure(done.returncode, done.stderr.decode(errors="replace"))
        names = re.findall(rb"(?:\\ |\S)+", listing.read_bytes())  # as a Makefile spells them
        return [os.fsdecode(re.sub(rb"\\(?=[ #])|\$(?=\$)", b"", name)) for name in names]

    def _archives(self) -> list[str]:
        """Those that -L and -l may name. The linker prefers a shared library, which is no part of the program."""
        folders, names = ([word[2:] for word in self._libraries if word.startswith(flag)] for flag in ("-L", "-l"))
        stems = (os.path.join(folder, f"lib{name}") for folder in folders for name in names)
        return [f"{stem}.a" for stem in stems if not os.path.isfile(f"{stem}.so")]

    def _libraries_again(self) -> list[str]:
        """The linker wants libraries after the source, which must follow the user's own for its files to be listed."""
        return [word for word in self._libraries if word.startswith("-l") or word.endswith((".a", ".so"))]


def _options(optimise: bool) -> list[str]:
    own = variables.words("OUTBOARD_CFLAGS", os.environ.get("OUTBOARD_CFLAGS", ""))
    return [*_FAST, *own] if optimise else ["-O0"]


def _without_files(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if not flag.endswith((*_OWN_FILES, ".so"))]


def _unescaped(marker: re.Match[bytes]) -> bytes:
    """Clang writes the bytes of a file's name that are not ASCII in octal."""
    return re.sub(rb"\\([23][0-7]{2})", lambda digits: bytes([int(digits[1], 8)]), marker[0])


def preprocessed(source: str, flags: Sequence[str], optimise: bool) -> str:
    entry = BuildStep(source, [*_options(optimise), "-E"], _without_files(flags))
    return _ESCAPED_MARKER.sub(_unescaped, (entry.find() or entry.build()).content).decode(errors="surrogateescape")


def program(source: str, flags: Sequence[str], optimise: bool) -> BuildStep:
    """Whole-program mode drops the unused parts of libraries early, but would hide names from the user's own files."""
    alone = not any(flag.endswith(_OWN_FILES) for flag in flags)
    return BuildStep(source, [*["-fwhole-program"] * alone, *_options(optimise)], [*flags, "-lm"])


def runtime() -> Binary:
    """The part of every program that does not depend on the instrument."""
    entry = BuildStep('#include "server.c"\n', ["-O0", "-c"])
    try:
        return entry.find() or entry.build()
    except Rejected as complaint:
        raise DeviceUnavailable(f"{compiler()[0]} cannot compile C11 here:\n{str(complaint)[:2000]}") from None
