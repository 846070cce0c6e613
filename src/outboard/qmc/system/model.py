"""A molecule or a cell, with the orbitals of its determinants. Lengths are in bohr and energies in hartree."""

import hashlib
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outboard.errors import InputError

LOCAL = -1  # the channel of a pseudopotential that acts on every angular momentum
MAX_CHANNELS = 6
MAX_IMAGES = 10**6
MAX_ELECTRONS = 4096
HUGE = 1e30  # beyond any real number in a file; the products that we form of such are still finite
ELEMENTS = """H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr Y
Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg
Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr""".split()


class UnsupportedInput(Exception):
    """What a file has, and what to do instead."""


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

    @property
    def atomic_number(self) -> int:
        return ELEMENTS.index(self.element) + 1 if self.element in ELEMENTS else self.charge


@dataclass(frozen=True)
class Expansion:
    """Σ_I coefficients[I] D↑(strings[0][pairs[I, 0]]) D↓(strings[1][pairs[I, 1]]), with the largest term first.

    A string lists a determinant's columns among the `widths[spin]` orbitals of its spin. Those of the first term are
    the first orbitals. `weight` is the share of the file's Σ c² that is kept.
    """

    strings: tuple[np.ndarray, ...]
    pairs: np.ndarray
    coefficients: np.ndarray
    widths: tuple[int, ...]
    weight: float


@dataclass(frozen=True)
class Bands:
    """One spin's orbitals as Bloch functions of a primitive cell: function j sums `shells` with phases e^(i k_j·T).

    Complex orbitals are these functions. Real ones are their real parts, then the imaginary parts of the first few.
    """

    shells: tuple[Shell, ...]
    waves: np.ndarray  # [function, axis]


@dataclass(frozen=True)
class System:
    """Up electrons fill the orbitals from 0, and down electrons those from `first_down`. `lattice` has rows.

    A translation T of the lattice multiplies each orbital by e^(i twist·T). If the lattice is a supercell of
    `primitive` or has a twist, `bands` has the same orbitals again, for each spin or once for both.
    """

    ions: tuple[Ion, ...]
    shells: tuple[Shell, ...]
    up: int
    down: int
    first_down: int
    lattice: np.ndarray | None
    scf_energy: float | None
    expansion: Expansion | None = None
    twist: tuple[float, ...] = (0.0, 0.0, 0.0)
    primitive: np.ndarray | None = None
    bands: tuple[Bands, ...] = ()
    twists: int = 1  # how many the file has for this supercell
    notes: tuple[str, ...] = ()
    origin: str = ""  # a digest of the file's own numbers, where rounding has had a say in those here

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
    def widths(self) -> tuple[int, ...]:
        """The number of each spin's orbitals, with those that only excited determinants fill."""
        return self.expansion.widths if self.expansion else (self.up, self.down)

    @property
    def determinants(self) -> int:
        return len(self.expansion.coefficients) if self.expansion else 1

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self.shells[0].coefficients)

    @property
    def volume(self) -> float:
        return math.inf if self.lattice is None else abs(float(np.linalg.det(self.lattice)))

    @property
    def cells(self) -> int:
        """Primitive ones."""
        return 1 if self.primitive is None else round(self.volume / abs(float(np.linalg.det(self.primitive))))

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
        """Changes with anything that changes the Hamiltonian or the determinants, and not with the machine."""
        return self.origin or self.contents

    @cached_property
    def contents(self) -> str:
        """A digest of the numbers as they are here."""
        numbers = [(self.up, self.down, self.first_down), () if self.lattice is None else self.lattice]
        parts: list[object] = [*numbers, self.positions, self.charges]
        parts += [(t.channel, t.power, t.exponent, t.strength) for ion in self.ions for t in ion.terms]
        parts += [part for s in self.shells for part in (s.centre, s.exponents, s.weights, s.coefficients.real)]
        parts += [s.coefficients.imag for s in self.shells if self.is_complex] + [self.twist] * any(self.twist)
        if self.expansion:
            parts += [*self.expansion.strings, self.expansion.pairs, self.expansion.coefficients]
        return digest(parts)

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
        kind = f"a supercell of {self.cells} primitive cells" if self.cells > 1 else kind
        parts = ["pseudopotentials" if any(ion.terms for ion in self.ions) else "all electrons"]
        parts += ["twist ({:.4f}, {:.4f}, {:.4f}) per bohr".format(*self.twist)] * any(self.twist)
        parts += ["complex orbitals"] * self.is_complex
        if self.expansion:
            parts.append(f"{self.determinants} determinants, with {self.expansion.weight:.4%} of the weight")
        return f"{formula}, {kind} with {self.up} up and {self.down} down electrons; {'; '.join(parts)}"


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(b"".join(np.asarray(part, "<f8").tobytes() for part in parts)).hexdigest()


def reduced(lattice: np.ndarray) -> np.ndarray:
    """Short vectors for the same lattice. They make the cell as round as it can be."""
    lattice = lattice.copy()
    for i, j in itertools.permutations(range(3), 2):
        overlap = lattice[i] @ lattice[j] / (lattice[j] @ lattice[j])
        if abs(overlap) > 0.5 + 1e-6:
            lattice[i] -= round(overlap) * lattice[j]
            return reduced(lattice)
    return lattice
