"""What a file offers, whatever its format, and a user's choice from it."""

import numbers
import re
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from outboard.errors import InputError
from outboard.qmc.system.model import Ion, Shell, UnsupportedInput

MAX_POWER, MAX_CHARGE = 16, 120  # of r in a pseudopotential, and of a nucleus
Spins = tuple[np.ndarray, np.ndarray]  # [basis function, orbital] for up and for down


@dataclass(frozen=True)
class CiVector:
    """Term I is coefficients[I] times the determinants of orbitals `strings[spin][pairs[I, spin]]`, in that order."""

    strings: tuple[np.ndarray, ...]
    pairs: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True)
class MeanField:
    """`orbitals` are the occupied ones at each of the k-points; with `determinants`, all that those number.

    The columns of the shells in `functions` are basis functions. `energy` is that of one cell.
    `symmetry` is the most that the program may have reduced the k-points by.
    """

    ions: tuple[Ion, ...]
    functions: tuple[Shell, ...]
    lattice: np.ndarray | None
    points: np.ndarray
    orbitals: list[Spins]
    energy: float | None
    determinants: CiVector | None = None
    notes: tuple[str, ...] = ()
    symmetry: Literal["none", "time reversal", "space group"] = "none"


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and least <= int(value) < 2**31


@dataclass(frozen=True)
class Choice:
    """Which of a file's wave functions to run, and how precisely. None leaves it to outboard.

    Attributes:
        determinants: How many of the largest to keep; or "all", or "scf".
        determinant_weight: Keep the fewest whose squared coefficients add up to this.
        supercell, twist: Primitive cells along each axis, and which of the twists that this leaves of the mesh.
        precision: Of a cell's table of orbitals: "mixed" or "double".
    """

    determinants: int | str | None = None
    determinant_weight: float | None = None
    supercell: tuple[int, ...] | None = None
    twist: int | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        if isinstance(given := cast(object, self.supercell), str):
            if not re.fullmatch(r"\d{1,9}([\s,x]+\d{1,9}){2}", given.strip()):
                raise InputError(f'--supercell {given} must be three whole numbers from 1, as in "2 2 2"')
            object.__setattr__(self, "supercell", tuple(map(int, re.findall(r"\d+", given))))
        elif isinstance(given, list | np.ndarray):
            object.__setattr__(self, "supercell", tuple(given))
        weight, copies = self.determinant_weight, self.supercell if isinstance(self.supercell, tuple) else ()
        rules = (
            (
                "determinants",
                self.determinants in ("all", "scf") or _is_whole(self.determinants, 1),
                "1 or more, all or scf",
            ),
            ("determinant_weight", isinstance(weight, numbers.Real) and 0 < weight <= 1, "above 0, and at most 1"),
            ("supercell", len(copies) == 3 and all(_is_whole(n, 1) for n in copies), "three whole numbers from 1"),
            ("twist", _is_whole(self.twist, 0), "a whole number from 0"),
            ("precision", self.precision in ("double", "mixed"), "double or mixed"),
        )
        for name, holds, wanted in rules:
            if (value := getattr(self, name)) is not None and not holds:
                raise InputError(f"--{name.replace('_', '-')} {value} is out of range: it must be {wanted}")


def occupied(orbitals: np.ndarray, occupations: np.ndarray, size: int) -> Spins:
    """From [function, orbital] and [orbital], which start with [spin] if they are unrestricted."""
    if orbitals.shape[-2] == 2 * size:
        raise UnsupportedInput(
            "two-component (GHF or spin-orbit) orbitals", "Use RHF, ROHF or UHF, or a Kohn-Sham form."
        )
    spins = occupations.shape[:-1]
    if orbitals.shape != (*spins, size, occupations.shape[-1]) or spins not in ((), (2,)):
        raise ValueError(f"orbitals of shape {orbitals.shape} do not fit {size} basis functions")
    counts = np.rint(occupations)
    if not (np.abs(occupations - counts) < 1e-6).all() or not np.isin(counts, range(4 - counts.ndim)).all():
        raise UnsupportedInput("fractional occupations", "Run the SCF without smearing or `frac_occ`.")
    if counts.ndim == 1:  # with the pairs first, the down orbitals are the first of the up ones
        return orbitals[:, np.argsort(-counts, stable=True)[: (counts > 0).sum()]], orbitals[:, counts == 2]
    return orbitals[0][:, counts[0] == 1], orbitals[1][:, counts[1] == 1]
