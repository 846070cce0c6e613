"""DEPENDENCY lines as compiler flags, with outside libraries found beside the user's McStas or on PATH."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.installation import Installation
from outboard.neutron.model import Code

# A header that marks the library, its link flags, the program that knows its flags, and its conda-forge package.
_LIBRARIES = {
    "NCRYSTAL": ("NCrystal/ncrystal.h", "-lNCrystal", "ncrystal-config --show buildflags", "ncrystal-core"),
    "MCPL": ("mcpl.h", "-lmcpl", "mcpl-config --show buildflags", "mcpl-core"),
    "GSL": ("gsl/gsl_version.h", "-lgsl -lgslcblas", "gsl-config --cflags --libs", "gsl"),
    "KDSOURCE": ("kdsource/kdsource.h", "-lkdsource", "kdsource-config --show buildflags", "kdsource"),
    "XRL": ("xraylib/xraylib.h", "-lxrl", "", "xraylib"),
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
        if not allow_shell:
            cause = f"{owner} runs the command `{argument}` ({code.place})"
            raise InputError(f"{cause}. If you trust it, pass --allow-shell.")
        return _ask(argument, code, shell=True)
    if name == "MCCODE_LIB":
        return shlex.quote(str(root))
    if name == "NEXUSFLAGS":  # only for NeXus output, and we write McStas's text format
        return ""
    if (library := _LIBRARIES.get(name.removesuffix("FLAGS"))) is None:
        raise InputError(f"{owner} asks for @{name}@ ({code.place}), which is not supported. Write the flags out.")
    header, link, helper, package = library
    for prefix in (*root.parents[2:3], Path(os.environ.get("CONDA_PREFIX", "/usr")), Path("/usr/local"), Path("/usr")):
        if (prefix / "include" / header).is_file():
            lib = prefix / "lib"
            own = [f"-idirafter{prefix / 'include'}", f"-L{lib}", f"-Wl,-rpath,{lib}"]
            return f"{shlex.join(own)} {link}"
    if helper and shutil.which(helper.split()[0]):
        return _ask(helper, code, shell=False)
    raise InputError(f"{owner} needs a library that is not installed (@{name}@). Install {package} beside McStas.")


def _ask(command: str, code: Code, shell: bool) -> str:
    done = subprocess.run(command if shell else command.split(), shell=shell, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{code.place}: `{command}` failed with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout.strip()
