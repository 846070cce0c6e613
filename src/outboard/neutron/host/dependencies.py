"""DEPENDENCY lines as compiler flags, with outside libraries found beside the user's McStas or on PATH."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from outboard.errors import InputError
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import Code

_QUESTION = re.compile(r"(mcpl|ncrystal)-config(\s+(--show[\s=]+\w+|--version|--intversion|-v|-i))")


class _Library(NamedTuple):
    header: str  # that marks it
    link: str
    helper: str  # the command that prints its flags
    package: str  # in conda-forge


_LIBRARIES = {
    "NCRYSTAL": _Library("NCrystal/ncrystal.h", "-lNCrystal", "ncrystal-config --show buildflags", "ncrystal-core"),
    "MCPL": _Library("mcpl.h", "-lmcpl", "mcpl-config --show buildflags", "mcpl-core"),
    "GSL": _Library("gsl/gsl_version.h", "-lgsl -lgslcblas", "gsl-config --cflags --libs", "gsl"),
    "KDSOURCE": _Library("kdsource/kdsource.h", "-lkdsource", "kdsource-config --show buildflags", "kdsource"),
    "XRL": _Library("xraylib/xraylib.h", "-lxrl", "", "xraylib"),
}


def flags(lines: Iterable[tuple[str, Code]], installation: Installation, allow_shell: bool) -> list[str]:
    """`lines` pairs each DEPENDENCY with the words that name its owner in an error."""
    found: list[str] = []
    for text, (owner, code) in {code.text: (owner, code) for owner, code in lines}.items():

        def expand(match: re.Match[str], owner: str = owner, code: Code = code) -> str:
            return _expand(match, owner, code, installation, allow_shell)

        try:
            found += shlex.split(re.sub(r"@(\w+)@|(ENV|GETPATH|CMD)\(([^)]*)\)", expand, text))
        except ValueError as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{code.place}: cannot read this DEPENDENCY: {error}.") from None
    return found


def _expand(match: re.Match[str], owner: str, code: Code, installation: Installation, allow_shell: bool) -> str:
    name, function, argument = match.groups()
    root = installation.root or Path()
    if function == "ENV":
        return os.environ.get(argument, "")
    if function == "GETPATH":
        return shlex.quote(str(root / argument))
    if function == "CMD":
        if asked := _QUESTION.fullmatch(argument.strip()):
            return _answer(_LIBRARIES[asked[1].upper()], asked[0].split(), owner, code, root)
        if not allow_shell:
            cause = f"{owner} runs the command `{argument}` ({code.place})"
            raise InputError(f"{cause}. If you trust it, pass --allow-shell.")
        return _ask(argument, code)
    if name == "MCCODE_LIB":
        return shlex.quote(str(root))
    if name == "NEXUSFLAGS":  # h5py writes our NeXus files
        return ""
    if (library := _LIBRARIES.get(name.removesuffix("FLAGS"))) is None:
        raise InputError(f"{owner} asks for @{name}@ ({code.place}), which is not supported. Write the flags out.")
    return _answer(library, library.helper.split(), owner, code, root)


def _answer(library: _Library, words: list[str], owner: str, code: Code, root: Path) -> str:
    """What the library's `-config` program says to these words. It is run, with no shell, only if we cannot tell."""
    prefixes = (*root.parents[2:3], Path(os.environ.get("CONDA_PREFIX", "/usr")), Path("/usr/local"), Path("/usr"))
    prefix = next((each for each in prefixes if (each / "include" / library.header).is_file()), None)
    if prefix:
        lib, include = prefix / "lib", prefix / "include"
        built = f"{shlex.join([f'-idirafter{include}', f'-L{lib}', f'-Wl,-rpath,{lib}'])} {library.link}"
        known = {"buildflags": built, "includedir": shlex.quote(str(include))}
        known |= dict.fromkeys(("libdir", "shlibdir"), shlex.quote(str(lib)))
        if words == library.helper.split():
            return built
        if item := known.get(" ".join(words[1:]).removeprefix("--show").lstrip(" =")):
            return item
    beside = [str(prefix / "bin")] if prefix else []
    if words and (program := shutil.which(words[0], path=os.pathsep.join([*beside, *os.get_exec_path()]))):
        return _ask([program, *words[1:]], code)
    raise InputError(
        f"{owner} needs a library that is not installed ({code.place}). Install {library.package} beside McStas."
    )


def _ask(command: str | list[str], code: Code) -> str:
    """Only text goes to a shell."""
    done = subprocess.run(command, shell=isinstance(command, str), capture_output=True, text=True)
    if done.returncode:
        named = command if isinstance(command, str) else shlex.join(command)
        raise InputError(f"{code.place}: `{named}` failed with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout.strip()
