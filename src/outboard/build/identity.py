"""One identity per compiler, from its predefined macros, so that wrappers such as `CC` and `mpicxx` are seen through.

Vendor compilers also define `__clang__` or `__GNUC__`, so the order of `RULES` matters: the first match wins.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from outboard.build.process import Outcome, describe_exit, run
from outboard.errors import DeviceUnavailable
from outboard.plumbing import scratch

Version = tuple[int, ...]
Macros = Mapping[str, str]


class Family(StrEnum):
    NVCC = "nvcc"
    INTEL = "intel"
    INTEL_CLASSIC = "intel-classic"
    CRAY_CLANG = "cray-clang"
    CRAY = "cray"
    NVHPC = "nvhpc"
    PGI = "pgi"
    IBM_OPEN_XL = "ibm-open-xl"
    IBM_XL = "ibm-xl"
    AOMP = "aomp"
    APPLE = "apple-clang"
    FLANG = "flang"
    CLANG = "clang"
    GCC = "gcc"
    UNKNOWN = "unknown"


class Language(StrEnum):
    C = "c"
    CXX = "c++"
    FORTRAN = "fortran"
    CUDA = "cuda"

    @property
    def suffix(self) -> str:
        return {"c": ".c", "c++": ".cpp", "fortran": ".F90", "cuda": ".cu"}[self.value]


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    language: Language
    family: Family
    version: Version = ()
    banner: str = ""  # the line of `--version` that holds a version
    host: str = ""  # the compiler behind nvcc, such as "gcc 12.2.0"


class CompilerFailed(DeviceUnavailable):
    """A compiler could not preprocess a trivial file."""

    def __init__(self, command: Sequence[str], outcome: Outcome) -> None:
        ending = "did not finish" if outcome.timed_out else describe_exit(outcome.status)
        said = outcome.output.strip().partition("\n")[0]
        super().__init__(f"{command[0]} {ending} on a file with no code in it" + (f": {said}" if said else ""))
        self.outcome = outcome


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def version_in(text: str) -> Version:
    """The first dotted number in `text`, or ()."""
    match = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def _intel(number: int) -> Version:
    """__INTEL_LLVM_COMPILER is VVVVMMUU, and was VVVVMU before 2021.2."""
    base = 100 if number >= 1_000_000 else 10
    return number // base**2, number // base % base, number % base


def _intel_classic(number: int, update: int = 0) -> Version:
    """__INTEL_COMPILER is 1910 for 19.1, and the year from 2021."""
    return (number, update) if number >= 2021 else (number // 100, number // 10 % 10, update)


@dataclass(frozen=True)
class Rule:
    family: Family
    defined: str  # all of these macros are defined
    version: str  # the macros that hold the version
    banner: str = ""  # and `--version` matches this
    decode: Callable[..., Version] = lambda *parts: parts


_CLANG = "__clang_major__ __clang_minor__ __clang_patchlevel__"
_FLANG = "__flang_major__ __flang_minor__ __flang_patchlevel__"
_AMD = r"\bAMD (clang|flang)|\bAOMP|\broc-\d"
RULES = (
    Rule(Family.NVCC, "__NVCC__", "__CUDACC_VER_MAJOR__ __CUDACC_VER_MINOR__ __CUDACC_VER_BUILD__"),
    Rule(Family.INTEL, "__INTEL_LLVM_COMPILER", "__INTEL_LLVM_COMPILER", decode=_intel),
    Rule(Family.INTEL_CLASSIC, "__INTEL_COMPILER", "__INTEL_COMPILER __INTEL_COMPILER_UPDATE", decode=_intel_classic),
    Rule(Family.CRAY_CLANG, "__cray__ __clang__", "__cray_major__ __cray_minor__ __cray_patchlevel__"),
    Rule(Family.CRAY, "_CRAYC", "_RELEASE_MAJOR _RELEASE_MINOR"),
    Rule(Family.CRAY, "_CRAYFTN", "_RELEASE_MAJOR _RELEASE_MINOR"),
    Rule(Family.NVHPC, "__NVCOMPILER", "__NVCOMPILER_MAJOR__ __NVCOMPILER_MINOR__ __NVCOMPILER_PATCHLEVEL__"),
    Rule(Family.PGI, "__PGI", "__PGIC__ __PGIC_MINOR__ __PGIC_PATCHLEVEL__"),
    Rule(Family.IBM_OPEN_XL, "__open_xl__", "__open_xl_version__ __open_xl_release__ __open_xl_modification__"),
    Rule(Family.IBM_XL, "__ibmxl__", "__ibmxl_version__ __ibmxl_release__ __ibmxl_modification__"),
    Rule(Family.IBM_XL, "__IBMCPP__", "__IBMCPP__", decode=lambda n: (n // 100, n // 10 % 10, n % 10)),
    Rule(Family.IBM_XL, "__IBMC__", "__IBMC__", decode=lambda n: (n // 100, n // 10 % 10, n % 10)),
    Rule(Family.AOMP, "__clang__", _CLANG, banner=_AMD),
    Rule(Family.AOMP, "__flang__", _FLANG, banner=_AMD),
    Rule(Family.APPLE, "__apple_build_version__", _CLANG),
    Rule(Family.FLANG, "__flang__", _FLANG),
    Rule(Family.CLANG, "__clang__", _CLANG),
    Rule(Family.GCC, "__GNUC__", "__GNUC__ __GNUC_MINOR__ __GNUC_PATCHLEVEL__"),
)
_MACROS = sorted({name for rule in RULES for name in f"{rule.defined} {rule.version}".split()})


def classify(macros: Macros, banner: str = "") -> tuple[Family, Version]:
    """The family and version that predefined macros and the text of `--version` imply."""
    for rule in RULES:
        if all(name in macros for name in rule.defined.split()) and re.search(rule.banner, banner):
            parts = [int(macros[name]) for name in rule.version.split() if macros.get(name, "").isdecimal()]
            return rule.family, rule.decode(*parts) if parts else version_in(banner)
    return Family.UNKNOWN, version_in(banner)


def language_of(program: str) -> Language:
    """The language that a compiler's name promises."""
    name = Path(program).name
    if "nvcc" in name:
        return Language.CUDA
    if re.search(r"fort|flang|ftn|f77|f9[05]|f08|ifx|xlf", name):
        return Language.FORTRAN
    return Language.CXX if re.search(r"\+\+|cxx|CC|icpx|icpc|xlC", name) else Language.C


def identify(command: Sequence[str], language: Language | None = None, *, timeout: float = 30) -> Compiler:
    """Ask the user's exact `command` who it is. Raises CompilerFailed if it cannot preprocess."""
    # With a launcher, as in `ccache g++`, the last word that is not a flag names the compiler.
    language = language or language_of(next((w for w in reversed(command) if not w.startswith("-")), command[0]))
    with scratch.folder() as folder:
        source = Path(folder, "identity" + language.suffix.replace(".cu", ".cpp"))  # .cu pulls in megabytes of headers
        source.write_text("".join(f"#ifdef {name}\noutboard_{i} = {name}\n#endif\n" for i, name in enumerate(_MACROS)))
        outcome = run([*command, "-E", source.name], timeout=timeout, cwd=folder)
        if not outcome.ok:
            raise CompilerFailed(command, outcome)
        # Cray's Fortran compiler writes the preprocessed text to a file.
        text = outcome.output + "".join(path.read_text(errors="replace") for path in folder.glob("*.i"))
        banner = run([*command, "--version"], timeout=timeout, cwd=folder).output
    # GCC sets a value that comes from a built-in macro between line markers.
    text = re.sub(r"\n#[^\n]*\n", " ", text)
    found = re.findall(r"outboard_(\d+) *= *(?:\s*(\d+))?", text)
    macros = {_MACROS[int(index)]: value for index, value in found}
    family, version = classify(macros, banner)
    host = ""
    if family is Family.NVCC:
        language = Language.CUDA
        host_family, host_version = classify({name: value for name, value in macros.items() if name != "__NVCC__"})
        host = f"{host_family} {dotted(host_version)}"
    headline = next((line.strip() for line in banner.splitlines() if version_in(line)), "")
    return Compiler(tuple(command), language, family, version, headline, host)
