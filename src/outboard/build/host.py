"""The C++ compiler that builds code for this machine's CPU."""

import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from outboard.errors import DeviceUnavailable
from outboard.plumbing import variables, zig

# No -ffast-math: linking with it would change the floating-point mode of the whole process.
_FLAGS = (
    "-std=c++17 -O2 -fPIC -shared -pipe -w -fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math "
    "-ffp-contract=fast -fno-exceptions -fno-rtti -fno-tree-vectorize -fno-tree-slp-vectorize"
).split()
_MOST_PARTS = 8
_CANDIDATES = ("g++", "clang++", "c++", *(f"{name}-{n}" for n in range(25, 8, -1) for name in ("g++", "clang++")))
_FIX = f"Run {zig.INSTALL}, install g++ or clang++, or name one in OUTBOARD_CXX."
_MEANWHILE = "The debug device needs none, but is very slow."


class BuildFailure(Exception):
    """The compiler ran and refused; the message is what it printed."""


@dataclass(frozen=True)
class HostCompiler:
    """`macros` are the predefined ones, which name the compiler's version and every CPU feature that it will use."""

    command: tuple[str, ...]
    macros: str

    def _has(self, *names: str) -> bool:
        return all(f"#define __{name}__ " in self.macros for name in names)

    @property
    def instruction_set(self) -> tuple[str, int]:
        """The vector instructions' name, and the bytes in a register."""
        if self._has("AVX512F", "AVX512DQ", "AVX512BW", "AVX512VL"):
            return "AVX-512", 64
        if self._has("AVX2"):
            return "AVX2", 32
        return "NEON" if self._has("aarch64") else "SSE" if self._has("SSE2") else "128-bit vectors", 16

    @property
    def unit_bytes(self) -> int:
        """What a vector unit takes at once. Zen 4, which lacks the VP2INTERSECT of later cores, halves a register."""
        in_halves = self._has("AVX512F", "SSE4A") and not self._has("AVX512VP2INTERSECT")
        return 32 if in_halves else self.instruction_set[1]

    @property
    def name(self) -> str:
        values = dict(line.split(" ", 2)[1:] for line in self.macros.splitlines() if line.count(" ") >= 2)
        return f"Clang {values['__clang_major__']}" if self._has("clang") else f"GCC {values['__GNUC__']}"

    @property
    def identity(self) -> str:
        """Everything but the source that decides what a build produces."""
        return "\n".join((*self.command, *sorted(self.macros.splitlines())))

    def at_level(self, level: str) -> "HostCompiler":
        """With another optimisation than our own, for code whose speed matters less than the time to build it."""
        end = self.command.index(_FLAGS[-1])  # the user's flags follow ours, and so still win
        return HostCompiler((*self.command[:end], level, *self.command[end:]), self.macros)

    def build(self, source: str, library: Path) -> None:
        """A source that opens with its number of parts is shared among the cores: see printers/cpu_parts.hpp."""
        most = re.match(r"// parts: (\d+)", source)
        if (parts := min(int(most[1]) if most else 1, len(os.sched_getaffinity(0)), _MOST_PARTS)) == 1:
            self._run(library, source, "-x", "c++", "-")
            return

        def compiled(part: int) -> str:
            piece = library.with_suffix(f".{part}.o")
            self._run(piece, source, f"-DOB_PART={part}", f"-DOB_PARTS={parts}", "-c", "-x", "c++", "-")
            return str(piece)

        with ThreadPoolExecutor(parts) as pool:
            self._run(library, "", *pool.map(compiled, range(parts)))

    def _run(self, output: Path, source: str, *words: str) -> None:
        command = [*self.command, *words, "-o", str(output), "-pthread"]
        # Python passes over a full TMPDIR, and the compiler would not.
        done = _compile(command, source, TMPDIR=str(output.parent))
        if done.returncode:
            ending = signal.strsignal(-done.returncode) if done.returncode < 0 else f"status {done.returncode}"
            raise BuildFailure(done.stderr.strip() or f"{self.command[0]} ended with: {ending}")


def _compile(command: list[str], source: str, **added: str) -> subprocess.CompletedProcess[str]:
    with zig.environment(command) as own:
        env = os.environ | own | added
        return subprocess.run(command, input=source, env=env, capture_output=True, text=True, errors="replace")


def host_compiler() -> HostCompiler:
    """OUTBOARD_CXX or CXX if set, else the first on PATH, else the wheel's. OUTBOARD_CXXFLAGS override our flags."""
    variable = "OUTBOARD_CXX" if os.environ.get("OUTBOARD_CXX") else "CXX"
    return _probe(variable, os.environ.get(variable, ""), os.environ.get("OUTBOARD_CXXFLAGS", ""))


@cache
def _probe(variable: str, chosen: str, extra_flags: str) -> HostCompiler:
    program = variables.words(variable, chosen) or next(([name] for name in _CANDIDATES if shutil.which(name)), [])
    program = program or zig.command() or [""]
    if not shutil.which(program[0]):
        cause = f"{variable} names `{program[0]}`, which was not found" if program[0] else "none is on PATH"
        raise DeviceUnavailable(f"the cpu device needs a C++ compiler, but {cause}. {_FIX} {_MEANWHILE}")
    extra = variables.words("OUTBOARD_CXXFLAGS", extra_flags)
    native = ["-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"]
    command = (*program, *_FLAGS, *native * (not any(flag.startswith(("-march=", "-mcpu=")) for flag in extra)), *extra)
    try:
        done = _compile([*command, "-x", "c++", "-dM", "-E", "-"], "")
    except OSError as error:
        raise DeviceUnavailable(f"the C++ compiler `{program[0]}` does not start: {error.strerror}. {_FIX}") from None
    if done.returncode or "#define __GNUC__ " not in done.stdout:
        said = done.stderr.strip()[-1000:] or "it does not behave like GCC or Clang"
        raise DeviceUnavailable(f"the C++ compiler `{shlex.join([*program, *extra])}` does not work: {said}\n{_FIX}")
    compiler = HostCompiler(command, done.stdout)
    if compiler.instruction_set[1] == 64:  # or Clang cuts each register in two
        command += ("-mprefer-vector-width=512",)
    if compiler.name.startswith("Clang"):  # its default of 256 is passed by a long run of `elif`
        command += ("-fbracket-depth=2048",)
    return HostCompiler(command, done.stdout)
