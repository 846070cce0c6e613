"""openQCD's and openQxD's input files: sections in brackets, lines of a name and values, and comments after `#`."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outboard.errors import InputError
from outboard.lattice import disk
from outboard.lattice.settings import BOUNDARIES, CLOVERS

MAX_BYTES = 1 << 20
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?", re.ASCII)
_SOLVERS = {"cgne": "cg", "mscg": "cg", "sap_gcr": "gcr", "dfl_sap_gcr": "gcr"}


def _real(word: str) -> float:
    if not _NUMBER.fullmatch(word):
        raise ValueError("a number with a decimal point, such as 0.13")
    return float(word.lower().replace("d", "e"))


def _whole(word: str) -> int:
    if not re.fullmatch(r"[-+]?\d{1,10}", word, re.ASCII):
        raise ValueError("a whole number")
    return int(word)


def _named(options: dict[str, Any]) -> Callable[[str], Any]:
    def convert(word: str) -> Any:
        if word.lower() not in options:
            raise ValueError(f"one of {', '.join(options)}")
        return options[word.lower()]

    return convert


_FLAG = _named({"0": False, "1": True})
_BOUNDARY = _named({key: name for k, name in enumerate(BOUNDARIES) for key in (str(k), name)})
# For each name in a file: our name, how to read a value, and how many there are (0 for any number).
_Keys = dict[str, tuple[str, Callable[[str], Any], int]]
_GAUGE: _Keys = {
    "type": ("boundary", _BOUNDARY, 1), "cstar": ("cstar", _whole, 1), "phi'": ("phi_prime", _real, 2),
    "su3phi'": ("phi_prime", _real, 2), "u1phi'": ("u1phi", _real, 1),
}  # fmt: skip
_QUARK: _Keys = {
    "kappa": ("kappa", _real, 0), "csw": ("csw", _real, 1), "su3csw": ("csw", _real, 1), "u1csw": ("u1csw", _real, 1),
    "isw": ("clover", _named(dict(zip("01", CLOVERS, strict=True))), 1), "mu": ("mu", _real, 1),
    "eoflg": ("eoflg", _FLAG, 1), "cf": ("cf", _real, 1), "cf'": ("cf_prime", _real, 1), "theta": ("theta", _real, 3),
    "qhat": ("charge", _whole, 1),
}  # fmt: skip
_SCHWARZ: _Keys = {"nmr": ("steps", _whole, 1), "ncy": ("cycles", _whole, 1), "bs": ("domain", _whole, 4)}
_SOLVER: _Keys = _SCHWARZ | {
    "solver": ("method", _named({name: name for name in _SOLVERS}), 1), "nkv": ("restart", _whole, 1),
    "nmx": ("max_iterations", _whole, 1), "res": ("tolerance", _real, 1), "istop": ("istop", _FLAG, 1),
}  # fmt: skip


@dataclass(frozen=True)
class Input:
    """Keyword arguments for `read_gauge`, `Dirac` and `Dirac.solve`: those that the file gives."""

    gauge: dict[str, Any]
    dirac: dict[str, Any]
    solver: dict[str, Any]


class _File:
    def __init__(self, path: Path) -> None:
        content, length = disk.beginning(path, MAX_BYTES)
        if length > MAX_BYTES or b"\0" in content:
            raise InputError(f"{path} is not an input file, which is UTF-8 text of at most {MAX_BYTES} bytes")
        self.path = path
        self.sections: dict[str, list[tuple[int, list[str]]]] = {}
        lines: list[tuple[int, list[str]]] = []
        for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
            text = line.partition("#")[0].strip().replace("’", "'")
            if text.startswith("["):
                if "]" not in text:
                    raise InputError(f"{path}:{number}: the title of this section lacks its ]")
                lines = self.sections.setdefault(" ".join(text[1:].partition("]")[0].lower().split()), [])
            elif words := text.replace("=", " ").split():
                lines.append((number, words))

    def numbered(self, title: str, number: int | None) -> str:
        """The section with that number, or else with the lowest."""
        found = {int(m[1]): m[0] for name in self.sections if (m := re.fullmatch(rf"{title} (\d{{1,9}})", name))}
        if number is not None and number not in found:
            raise InputError(f"{self.path} has no section [{title.title()} {number}]")
        return found.get(min(found, default=0) if number is None else number, title)

    def values(self, section: str, keys: _Keys) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for number, (key, *words) in self.sections.get(section, []):
            if key.lower() not in keys:
                continue
            name, convert, count = keys[key.lower()]
            place = f"{self.path}:{number}: {key}"
            if not words or len(words) != (count or len(words)):
                raise InputError(f"{place} needs {count or 'some'} value{'s' * (count != 1)}, and has {len(words)}")
            try:
                values = tuple(map(convert, words))
            except ValueError as error:
                raise InputError(f"{place} is {' '.join(words)[:60]!r}, but each value must be {error}") from None
            value = values[0] if len(values) == 1 else values
            if found.setdefault(name, value) != value:
                raise InputError(f"{place} has another value earlier in this section; keep one")
        return found


def read_input(path: str | os.PathLike[str], *, solver: int | None = None, flavour: int | None = None) -> Input:
    """`solver` picks a section [Solver n]. `flavour` picks a [Flavour n], or one of several values of kappa."""
    file = _File(Path(path))
    has_flavours = file.numbered("flavour", None) in file.sections
    gauge = file.values("boundary conditions", _GAUGE)
    if gauge.pop("u1phi", 0) and gauge.get("boundary") in ("sf", "open-sf"):
        raise InputError(f"{path}: the U(1) field is 0 on the last slice, so u1phi' must be 0")
    dirac: dict[str, Any] = {}
    for section in ("lattice parameters", "boundary conditions", "dirac operator"):
        dirac |= file.values(section, _QUARK)
    dirac |= file.values(file.numbered("flavour", flavour), _QUARK) if has_flavours else {}
    kappas = dirac.get("kappa", ())
    kappas = kappas if isinstance(kappas, tuple) else (kappas,)
    if not has_flavours and flavour is not None and flavour not in range(len(kappas)):
        raise InputError(f"{path} has {len(kappas)} values of kappa, so there is no flavour {flavour}")
    if len(kappas) > 1:
        if flavour is None or has_flavours:
            warnings.warn(
                f"{path} has {len(kappas)} values of kappa; --flavour picks another than the first", stacklevel=2
            )
        dirac["kappa"] = kappas[0 if has_flavours else flavour or 0]
    solving = file.values("sap", _SCHWARZ) | file.values(file.numbered("solver", solver), _SOLVER)
    if solving.pop("istop", False):
        warnings.warn(f"{path}: istop 1 asks for the uniform norm; the square norm is used", stacklevel=2)
    if solving.get("method") == "dfl_sap_gcr":
        warnings.warn(f"{path}: DFL_SAP_GCR runs without deflation, and may need more than nmx steps", stacklevel=2)
    if "method" in solving:
        solving["method"] = _SOLVERS[solving["method"]]
    if not (gauge or dirac or solving):
        raise InputError(f"{path} sets nothing: it needs a section such as [Dirac operator] or [Boundary conditions]")
    return Input(gauge, dirac, solving)
