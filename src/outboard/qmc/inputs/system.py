"""A molecule or a cell, with its occupied orbitals. Lengths are in bohr and energies in hartree."""

import hashlib
import itertools
import math
from dataclasses import dataclass

import numpy as np

from outboard.errors import InputError

LOCAL = -1  # the channel of a pseudopotential that acts on every angular momentum
MAX_CHANNELS = 6
MAX_IMAGES = 10**6


@dataclass(frozen=True)
class Shell:
    """Adds Σ_p weights[p] exp(−exponents[p] r²) · Σ_m coefficients[m, j] x^a y^b z^c to orbital j.

    m counts the monomials of one degree, in the order of `basis.powers`. `ion` is None for a ghost atom.
    """

    ion: int | None
    centre: np.ndarray
    degree: int
    exponents: np.ndarray
    weights: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True)
class Term:
    """strength · r^(power − 2) · exp(−exponent r²), in one channel of a pseudopotential."""

    channel: int
    power: int
    exponent: float
    strength: float


@dataclass(frozen=True)
class Ion:
    element: str
    position: np.ndarray
    charge: int  # less the electrons that a pseudopotential replaces
    terms: tuple[Term, ...]

    @property
    def has_cusp(self) -> bool:
        """Whether it is a bare nucleus."""
        return not self.terms


@dataclass(frozen=True)
class System:
    """Up electrons fill the orbitals from 0, and down electrons those from `first_down`. `lattice` has rows."""

    ions: tuple[Ion, ...]
    shells: tuple[Shell, ...]
    up: int
    down: int
    first_down: int
    lattice: np.ndarray | None
    scf_energy: float | None
    has_mcscf: bool = False  # whether the checkpoint also holds a CASSCF or CASCI result

    @property
    def electrons(self) -> int:
        return self.up + self.down

    @property
    def elements(self) -> list[str]:
        return sorted({ion.element for ion in self.ions})

    @property
    def positions(self) -> np.ndarray:
        return np.array([ion.position for ion in self.ions])

    @property
    def charges(self) -> np.ndarray:
        return np.array([ion.charge for ion in self.ions], float)

    @property
    def occupied(self) -> tuple[slice, slice]:
        """Each spin's orbitals."""
        return slice(self.up), slice(self.first_down, self.first_down + self.down)

    @property
    def heights(self) -> np.ndarray:
        """The distances between the cell's opposite faces."""
        if self.lattice is None:
            return np.full(3, math.inf)
        heights: np.ndarray = 1 / np.linalg.norm(np.linalg.inv(self.lattice), axis=0)
        return heights

    @property
    def inscribed_radius(self) -> float:
        """Within this distance, `shortest` is the nearest image, and the only one."""
        return float(self.heights.min()) / 2

    def shortest(self, d: np.ndarray) -> np.ndarray:
        """Displacements [..., axis], moved into the cell that is centred on zero."""
        return d if self.lattice is None else d - np.rint(d @ np.linalg.inv(self.lattice)) @ self.lattice

    def translations(self, reach: float) -> np.ndarray:
        """All that could bring a `shortest` displacement within `reach`, as rows."""
        if self.lattice is None:
            return np.zeros((1, 3))
        if not np.prod(2 * (most := np.ceil(reach / self.heights - 0.5)) + 1) <= MAX_IMAGES:
            raise InputError(
                f"a Gaussian reaches {reach:.3g} bohr, over more than {MAX_IMAGES:,} images of the cell. Check the "
                "lattice, or drop diffuse functions with PySCF's `exp_to_discard`."
            )
        ranges = (range(-n, n + 1) for n in most.astype(int))
        translations: np.ndarray = np.array(list(itertools.product(*ranges))) @ self.lattice
        return translations

    @property
    def fingerprint(self) -> str:
        """Changes with anything that changes the Hamiltonian or the determinant."""
        numbers = [(self.up, self.down, self.first_down), () if self.lattice is None else self.lattice]
        parts: list[object] = [*numbers, self.positions, self.charges]
        parts += [(t.channel, t.power, t.exponent, t.strength) for ion in self.ions for t in ion.terms]
        parts += [part for s in self.shells for part in (s.centre, s.exponents, s.weights, s.coefficients)]
        return hashlib.sha256(b"".join(np.asarray(part, "<f8").tobytes() for part in parts)).hexdigest()

    @property
    def hamiltonian(self) -> str:
        """The one that is solved. A checkpoint does not say which one made its orbitals."""
        ions = {ion.element for ion in self.ions if ion.terms}
        cores = f"pseudopotentials on {', '.join(sorted(ions))}" if ions else "point nuclei"
        space = "in vacuum" if self.lattice is None else "periodic by Ewald sums, with no finite-size correction"
        return f"non-relativistic electrons with {cores}, {space}; no solvent, outside charges or fields"

    @property
    def description(self) -> str:
        formula = "".join(
            element + (str(count) if (count := sum(ion.element == element for ion in self.ions)) > 1 else "")
            for element in self.elements
        )
        kind = "a molecule" if self.lattice is None else "a periodic cell"
        cores = "pseudopotentials" if any(ion.terms for ion in self.ions) else "all electrons"
        return f"{formula}, {kind} with {self.up} up and {self.down} down electrons; {cores}"
