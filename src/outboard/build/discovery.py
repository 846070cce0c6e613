"""Finding the compilers on this machine, or the ones that the user names."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from outboard.build.identity import Language
from outboard.errors import InputError

# Of several names for one compiler, the first here is the one reported.
_NAMES = (
    "gcc g++ gfortran clang clang++ flang flang-new amdclang amdclang++ amdflang nvcc nvc nvc++ nvfortran "
    "pgcc pgc++ pgfortran icx icpx ifx icc icpc ifort xlc xlC ibm-clang ibm-clang++ craycc crayCC crayftn "
    "mpicc mpicxx mpic++ mpifort mpif90 mpiicx mpiicpx mpiifx cc CC c++ ftn"
).split()
_VARIABLES = {"CC": Language.C, "CXX": Language.CXX, "FC": Language.FORTRAN, "CUDACXX": Language.CUDA}


@dataclass(frozen=True)
class Candidate:
    command: tuple[str, ...]
    language: Language | None = None  # None leaves it to the name


def command_from(text: str, source: str) -> tuple[str, ...]:
    try:
        words = [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read {source}, {text!r}: {error}. Quote it as for a shell.") from None
    program = shutil.which(words[0]) if words else None
    if not program:
        raise InputError(f"{source} names {text!r}, which is not an executable file or on PATH. Give its full path.")
    return os.path.abspath(program), *words[1:]


def named(compilers: Sequence[str]) -> list[Candidate]:
    """The compilers given with --compiler; each may carry flags or a launcher."""
    return [Candidate(command_from(text, "--compiler")) for text in dict.fromkeys(compilers)]


def discover(notes: list[str]) -> Iterator[Candidate]:
    """CC, CXX and their kin, then every known name on PATH. A variable that names no program adds to `notes`."""
    for variable, language in _VARIABLES.items():
        if os.environ.get(variable, "").strip():
            try:
                yield Candidate(command_from(os.environ[variable], f"${variable}"), language)
            except InputError as error:
                notes.append(str(error))
    pattern = re.compile(rf"({'|'.join(map(re.escape, _NAMES))})(-\d[\d.]*)?")
    folders = (folder or "." for folder in os.get_exec_path())
    listings = (os.listdir(folder) for folder in folders if os.access(f"{folder}/", os.R_OK))
    found = {(_NAMES.index(m[1]), m[0]) for listing in listings for m in map(pattern.fullmatch, listing) if m}
    for _, name in sorted(found):
        if program := shutil.which(name):
            yield Candidate((os.path.abspath(program),))
