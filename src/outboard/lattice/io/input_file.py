"""openQCD's and openQxD's input files, as arguments. In a section that is read, each name is obeyed or refused.

The exceptions are the few that have no part in a solve, such as the gauge action's.
"""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outboard.errors import InputError
from outboard.lattice.io.sections import InputSection, Line, read_sections
from outboard.lattice.settings import BOUNDARIES, CLOVERS, GROUPS, NORMS
from outboard.plumbing.spelling import suggestion

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?", re.ASCII)
_SOLVERS = {"cgne": "cg", "mscg": "cg", "sap_gcr": "gcr", "dfl_sap_gcr": "multigrid"}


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
    "eoflg": ("eoflg", _FLAG, 1), "cF": ("cf", _real, 1), "cF'": ("cf_prime", _real, 1), "theta": ("theta", _real, 3),
    "qhat": ("charge", _whole, 1),
}  # fmt: skip
_SCHWARZ: _Keys = {"nmr": ("steps", _whole, 1), "ncy": ("cycles", _whole, 1), "bs": ("domain", _whole, 4)}
_SOLVER: _Keys = _SCHWARZ | {
    "solver": ("method", _named({name: name for name in _SOLVERS}), 1), "nkv": ("restart", _whole, 1),
    "nmx": ("max_iterations", _whole, 1), "res": ("tolerance", _real, 1),
    "istop": ("norm", _named(dict(zip("01", NORMS, strict=True))), 1),
}  # fmt: skip
_QUDA: _Keys = {"tol": ("tolerance", _real, 1)}
_SUBSPACE: _Keys = {"bs": ("aggregate", _whole, 4), "Ns": ("vectors", _whole, 1)}
_GROUP: _Keys = {"gauge": ("group", _named({name.lower(): name for name in GROUPS}), 1)}
_SOURCE: _Keys = {"x0": ("time", _whole, 1)}

# The names that each section may have. The actions' couplings made the field, the angles phi are in its first slice,
# isolv shapes only openQCD's preconditioner, and nsrc counts the noise sources of its measurement programs.
_OF_QUARKS = *_QUARK, "beta", "c0", "cG", "cG'", "SFtype", "alpha", "invqel", "lambda", "nfl"
_NAMES = {
    **dict.fromkeys(("Lattice parameters", "Dirac operator", "Dirac parameters", "Flavour n", "Flavour"), _OF_QUARKS),
    "Boundary conditions": (*_GAUGE, *_OF_QUARKS, "phi", "su3phi", "u1phi"),
    **dict.fromkeys(("Gauge group", "Field parameters"), (*_GROUP, "nfl")),
    "SAP": (*_SCHWARZ, "isolv"),
    "Deflation subspace": (*_SUBSPACE,),
    **dict.fromkeys(("Solver n", "Solver"), (*_SOLVER, "isolv")),
    "Source fields": (*_SOURCE, "nsrc"),
}
_READ = {title.lower(): title for title in _NAMES}
_LOWER_NAMES = {title: {name.lower() for name in names} for title, names in _NAMES.items()}
# Sections of those programs that are for other work, and resemble one above in their title and their names.
_OTHERS = re.compile(
    r"(hmc|smd) parameters|deflation (subspace generation|projection|update scheme)"
    r"|(su\(3\)|u\(1\)|quark) action|(action|force|level|rational) n"
    r"|md integrator|eigen solver|solver (n )?multigrid.*|observable fields|(\w+ )?configurations?|propagator(s| n)"
)


@dataclass(frozen=True)
class Input:
    """What an input file of openQCD's gives.

    Attributes:
        gauge, dirac, solver: Keywords for `read_gauge`, `Dirac` and `Dirac.solve`.
        source: A site for `pion`, or None.
        remark: On a solver that was asked for, and that ours stands in for.
    """

    gauge: dict[str, Any]
    dirac: dict[str, Any]
    solver: dict[str, Any]
    source: tuple[int, ...] | None = None
    remark: str | None = None


def _quda_line(section: InputSection) -> Line | None:
    """The line that hands a solver's section to QUDA, whose own settings then fill it."""
    return next((line for line in section.lines if " ".join([line.name, *line.words]).lower() == "solver quda"), None)


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self.sections = path, read_sections(path)
        for section in self.sections:
            if section.kind in _READ and not _quda_line(section):
                self._check_names(section, _READ[section.kind])
            elif section.kind not in _READ:
                self._check_unread(section)

    def _check_names(self, section: InputSection, title: str) -> None:
        for line in section.lines:
            if line.name.lower() not in _LOWER_NAMES[title]:
                home = _home(line.name)
                advice = f" It belongs in [{home}]." if home else suggestion(line.name, _NAMES[title])
                raise InputError(
                    f"{self.path}:{line.number}: [{section.title}] has no setting `{line.name[:60]}`."
                    + (advice or f" It has {', '.join(_NAMES[title])}; a comment begins with #.")
                )

    def _check_unread(self, section: InputSection) -> None:
        """It must not hide what was meant to be read."""
        for line in section.lines:
            text = InputSection(" ".join([line.name, *line.words]), 0)
            if text.kind in _READ and (text.number is None or line.name.istitle()):  # `solver 0` may be a setting
                raise InputError(f"{self.path}:{line.number}: a section's title needs brackets: [{text.title}]")
            if not section.line_number and (home := _home(line.name)):
                raise InputError(f"{self.path}:{line.number}: `{line.name}` is in no section. Put it under [{home}].")
        if section.title and not _OTHERS.fullmatch(section.kind) and (near := section.mistaken_for(_LOWER_NAMES)):
            number = re.search("[0-9]+", section.title)
            near = re.sub(r"^(Flavour|Solver)( n)?$", rf"\1 {number[0] if number else 0}", near)
            raise InputError(
                f"{self.path}:{section.line_number}: there is no section [{section.title[:60]}]. Did you mean [{near}]?"
            )

    def titled(self, *kinds: str) -> list[InputSection]:
        return [section for section in self.sections if section.kind in kinds]

    def numbered(self, kind: str, number: int | None) -> list[InputSection]:
        """The section with that number, or else with the lowest, or with none."""
        numbers = [section.number or 0 for section in self.titled(f"{kind} n")]
        if number is not None and number not in numbers:
            raise InputError(f"{self.path} has no section [{kind.title()} {number}]")
        number = min(numbers, default=None) if number is None else number
        return [section for section in self.titled(kind, f"{kind} n") if section.number == number]

    def values(self, sections: list[InputSection], keys: _Keys) -> dict[str, Any]:
        found: dict[str, Any] = {}
        by_lower = {key.lower(): entry for key, entry in keys.items()}
        for line in (line for section in sections for line in section.lines if line.name.lower() in by_lower):
            (name, convert, count), words = by_lower[line.name.lower()], line.words
            place = f"{self.path}:{line.number}: {line.name}"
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


def _home(name: str) -> str | None:
    """The first section that takes this name."""
    return next((title for title, names in _LOWER_NAMES.items() if name.lower() in names), None)


def _couplings(file: _File, flavour: int | None, group: str | None) -> dict[str, Any]:
    """As in openQxD, only those of the gauge group are read, and `csw` is that of U(1) if there is no other group."""
    keys, dirac = dict(_QUARK), dict[str, Any]()
    if group == "U(1)":
        keys["csw"] = keys["u1csw"]
        del keys["su3csw"]
    elif group == "SU(3)":
        del keys["qhat"], keys["u1csw"]
    for kind in ("lattice parameters", "boundary conditions", "dirac parameters", "dirac operator"):
        dirac |= file.values(file.titled(kind), keys)
    if has_flavours := bool(file.titled("flavour", "flavour n")):
        dirac |= file.values(file.numbered("flavour", flavour), keys)
    kappas = dirac.get("kappa", ())
    kappas = kappas if isinstance(kappas, tuple) else (kappas,)
    if not has_flavours and flavour is not None and flavour not in range(len(kappas)):
        raise InputError(f"{file.path} has {len(kappas)} values of kappa, so there is no flavour {flavour}")
    if len(kappas) > 1:
        if flavour is None or has_flavours:
            warnings.warn(
                f"{file.path} has {len(kappas)} values of kappa; --flavour picks another than the first", stacklevel=3
            )
        dirac["kappa"] = kappas[0 if has_flavours else flavour or 0]
    return dirac


def _solver(file: _File, number: int | None) -> tuple[dict[str, Any], str | None]:
    """With a remark."""
    sections = file.numbered("solver", number)
    for line in filter(None, map(_quda_line, sections)):
        return file.values(sections, _QUDA), (
            f"{file.path}:{line.number}: outboard's own solver runs in QUDA's place, and takes only `tol` from its "
            "settings"
        )
    solving = file.values(file.titled("sap"), _SCHWARZ) | file.values(sections, _SOLVER)
    if solving.get("method") == "dfl_sap_gcr":
        solving |= file.values(file.titled("deflation subspace"), _SUBSPACE)
    if "method" in solving:
        solving["method"] = _SOLVERS[solving["method"]]
    return solving, None


def read_input(path: str | os.PathLike[str], *, solver: int | None = None, flavour: int | None = None) -> Input:
    """The `Input` in a file of openQCD's or openQxD's.

    `solver` picks a section [Solver n]. `flavour` picks a [Flavour n], or one of several values of kappa.
    """
    file = _File(Path(path))
    gauge = file.values(file.titled("boundary conditions"), _GAUGE)
    gauge |= file.values(file.titled("gauge group", "field parameters"), _GROUP)
    if gauge.pop("u1phi", 0) and gauge.get("boundary") in ("sf", "open-sf") and gauge.get("group") != "SU(3)":
        raise InputError(f"{path}: the U(1) field is 0 on the last slice, so u1phi' must be 0")
    dirac, (solving, remark) = _couplings(file, flavour, gauge.get("group")), _solver(file, solver)
    source = file.values(file.titled("source fields"), _SOURCE)
    if not (gauge or dirac or solving or remark or source):
        raise InputError(f"{path} sets nothing: it needs a section such as [Dirac operator] or [Boundary conditions]")
    return Input(gauge, dirac, solving, (source["time"], 0, 0, 0) if source else None, remark)
