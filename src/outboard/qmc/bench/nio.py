"""miniQMC's nickel oxide: the cell, its ions, and the parameters of its Jastrow factors. Lengths are in bohr."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outboard.qmc.wavefunction.three_body import cusp_free_basis

_A = 7.8811
LATTICE = np.array([[_A, _A, 0], [-_A, _A, 0], [0, 0, 2 * _A]])
MESH = 37
OXYGEN, NICKEL = 0, 1

ION_CUTOFF, ION_CUSP = 4.826168403, -0.25
ION_PARAMETERS = (
    (-1.060468469, -0.9741652012, -0.8785027166, -0.6350075366, -0.3276892194,
     -0.08646817952, -0.07340983171, -0.0377479213, -0.01507835571, -0.001101691898),
    (-3.058259288, -3.077898004, -2.51188807, -1.570208063, -0.6204423266,
     0.06272826611, 0.06228214399, 0.06665099211, 0.03230352443, 0.009254036239),
)  # fmt: skip
PAIR_CUTOFF, PAIR_CUSP = 5.5727792532, 0.0
PAIR_PARAMETERS = (  # like spins, unlike spins
    (0.3062333936, 0.2068358231, 0.1324267459, 0.08673342451, 0.05641590391,
     0.03626533946, 0.02269217959, 0.01331043612, 0.006750919735, 0.002827476478),
    (0.4397856796, 0.2589475889, 0.1516634434, 0.08962897215, 0.05676614496,
     0.03675758961, 0.02294244601, 0.01343860721, 0.00681803725, 0.002864695148),
)  # fmt: skip
TRIPLET_REACH = ION_CUTOFF / 2


def triplet_coefficients() -> np.ndarray:
    """γ[species, like or unlike, l, m, n]: arbitrary but fixed, cusp-free, and of the size of optimised ones."""
    basis = cusp_free_basis(TRIPLET_REACH).reshape(-1, 64)
    wanted = 0.003 * np.sin(np.arange(1.0, 4 * 64 + 1) ** 2).reshape(2, 2, 64)
    gamma: np.ndarray = wanted @ basis.T @ basis
    return gamma.reshape(2, 2, 4, 4, 4)


@dataclass(frozen=True)
class Crystal:
    """`tiling` copies of a cell with `sites` rock-salt sites along each edge: 4 in miniQMC's cell."""

    tiling: tuple[int, ...]
    sites: int = 4
    electrons_per_ion: int = 12

    @property
    def ion_count(self) -> int:
        return math.prod(self.tiling) * self.sites**3 // 2

    @property
    def electron_count(self) -> int:
        return self.ion_count * self.electrons_per_ion

    @property
    def cell(self) -> np.ndarray:
        """The Cartesian vectors of the cell that the orbital table spans, as rows."""
        return np.array(LATTICE * self.sites / 4)

    @cached_property
    def axes(self) -> np.ndarray:
        """Unit vectors along the cell's edges, as rows. Kernels work in this frame, where the cell is a box."""
        axes: np.ndarray = self.cell / self.cell_sides[:, None]
        assert np.allclose(axes @ axes.T, np.eye(3)), "rounding finds the minimum image only in an orthogonal cell"
        return axes

    @property
    def cell_sides(self) -> np.ndarray:
        return np.array([math.hypot(*vector) for vector in self.cell])

    @property
    def sides(self) -> np.ndarray:
        return np.array([side * copies for side, copies in zip(self.cell_sides, self.tiling, strict=True)])

    def cutoff(self, wanted: float) -> float:
        """No cut-off exceeds the radius of the sphere inside the supercell."""
        return min(wanted, float(self.sides.min()) / 2)

    @cached_property
    def _grid(self) -> np.ndarray:
        steps = itertools.product(*(range(self.sites * copies) for copies in self.tiling))
        return np.array([(i, j, k) for i, j, k in steps if (i + j) % 2 == 0])

    @property
    def ions(self) -> np.ndarray:
        """[ion, axis], in the frame of `axes`."""
        positions: np.ndarray = self._grid * self.cell_sides / self.sites
        return positions

    @property
    def species(self) -> np.ndarray:
        return np.where((self._grid[:, 0] + self._grid[:, 2]) % 2, OXYGEN, NICKEL)

    def most_ions_within(self, radius: float) -> int:
        """A bound on the ions within `radius` of one point: they lie within twice that of each other."""
        far = int(2 * radius / self.cell_sides.min() * self.sites) + 2
        steps = [range(-min(n // 2, far), min((n + 1) // 2, far)) for n in self.sites * np.array(self.tiling)]
        i, j, k = np.meshgrid(*steps, indexing="ij", sparse=True)
        x, y, z = self.cell_sides / self.sites
        is_near = np.sqrt((i * x) ** 2 + (j * y) ** 2 + (k * z) ** 2) < 2 * radius + 1e-3
        return int((is_near & ((i + j) % 2 == 0)).sum())
