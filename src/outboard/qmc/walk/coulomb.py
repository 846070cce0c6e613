"""The Coulomb energy: 1/r in open space, and Ewald's sum in a cell.

Ewald's sum includes each charge's interaction with its own images, and a uniform background that makes each kind of
charge neutral. Its Gaussians are narrow enough that only the nearest image counts in real space.
"""

import cmath
import math

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.qmc.geometry import Vec, vec_at
from outboard.qmc.inputs.system import System
from outboard.qmc.walk.particles import Particles, per_walker

_WIDTHS = 3.7  # at which both sums stop, for an error of about 1e-7 hartree an electron
_ION_WIDTHS = 5.0


@ob.struct
class Coulomb:
    def pair(self, r: float) -> float:
        return 1 / r

    def long_range(self, particles: Particles, w: int) -> tuple[float, float]:
        return 0.0, 0.0

    def energies(self, particles: Particles, w: int) -> tuple[float, float]:
        """Among the electrons, and between electrons and ions."""
        repulsion, attraction = self.long_range(particles, w)
        for i in range(particles.count):
            position = particles.at(w, i)
            for j in range(i):
                repulsion += self.pair(particles.from_electron(position, w, j)[1])
            for a in range(len(particles.charges)):
                attraction -= particles.charges[a] * self.pair(particles.from_ion(position, a)[1])
        return repulsion, attraction


@ob.struct
class Ewald(Coulomb):
    """Of k and −k, one is listed. From `starts[n]` on, the waves are `origins[:, n]` plus multiples of `stride`."""

    alpha: float
    radius: float
    repulsion: float  # the constant terms
    attraction: float
    stride: Vec
    origins: ob.Array
    starts: ob.Array
    weights: ob.Array
    ion_factors: ob.Array  # Σ_a Z_a exp(i k·R_a)
    phases: ob.Array  # [k or stride, real or imaginary, i, walker]: exp(i k·r_i)

    def pair(self, r: float) -> float:
        return math.erfc(self.alpha * r) / r if r < self.radius else 0.0

    def _set_phases(self, particles: Particles, w: int, row: int, k: Vec) -> None:
        for i in range(particles.count):
            phase = cmath.rect(1.0, k @ particles.at(w, i))
            self.phases[row, 0, i, w], self.phases[row, 1, i, w] = phase.real, phase.imag

    def long_range(self, particles: Particles, w: int) -> tuple[float, float]:
        repulsion, attraction, phases = self.repulsion, self.attraction, self.phases[..., w]
        self._set_phases(particles, w, 1, self.stride)
        for line in range(self.origins.shape[1]):
            self._set_phases(particles, w, 0, vec_at(self.origins, line))
            for k in range(self.starts[line], self.starts[line + 1]):
                factor = 0j
                for i in range(particles.count):
                    phase = complex(phases[0, 0, i], phases[0, 1, i])
                    factor += phase
                    phase *= complex(phases[1, 0, i], phases[1, 1, i])
                    phases[0, 0, i], phases[0, 1, i] = phase.real, phase.imag
                repulsion += self.weights[k] * (factor * factor.conjugate()).real
                attraction -= 2 * self.weights[k] * (factor * self.ion_factors[k].conjugate()).real
        return repulsion, attraction


class _Waves:
    """The wave vectors of a sum, in lines along the third reciprocal vector."""

    def __init__(self, system: System, widths: float) -> None:
        assert system.lattice is not None
        self.alpha, volume = widths / system.inscribed_radius, abs(np.linalg.det(system.lattice))
        longest, self.reciprocal = 2 * self.alpha * widths, 2 * np.pi * np.linalg.inv(system.lattice).T
        most = (longest * np.linalg.norm(system.lattice, axis=1) / (2 * np.pi)).astype(int)
        numbers = np.indices(tuple(2 * most + 1)).reshape(3, -1).T - most
        numbers = numbers[len(numbers) // 2 + 1 :]
        numbers = numbers[np.linalg.norm(numbers @ self.reciprocal, axis=1) < longest]
        self.vectors = numbers @ self.reciprocal
        self.starts = np.flatnonzero(np.r_[True, np.diff(numbers[:, :2], axis=0).any(1), True])
        squares = (self.vectors**2).sum(1)
        self.weights = 4 * np.pi / volume * np.exp(-squares / (4 * self.alpha**2)) / squares
        self.ion_factors = np.exp(1j * self.vectors @ system.positions.T) @ system.charges
        self.background = np.pi / (volume * self.alpha**2)

    def constant(self, charges: np.ndarray) -> float:
        """Takes out each charge's energy in its own Gaussian, and adds the background's."""
        return float(-self.alpha / math.sqrt(math.pi) * (charges @ charges) - self.background * charges.sum() ** 2 / 2)


def make_coulomb(device: ob.Device, system: System, walkers: int) -> Coulomb:
    if system.lattice is None:
        return Coulomb()
    waves = _Waves(system, _WIDTHS)
    return Ewald(
        alpha=waves.alpha,
        radius=system.inscribed_radius,
        repulsion=waves.constant(np.ones(system.electrons)),
        attraction=float(waves.background * system.electrons * system.charges.sum()),
        stride=Vec(*waves.reciprocal[2].tolist()),
        origins=device.array(waves.vectors[waves.starts[:-1]].T),
        starts=device.array(waves.starts),
        weights=device.array(waves.weights),
        ion_factors=device.array(waves.ion_factors),
        phases=per_walker(device, walkers, 2, 2, system.electrons),
    )


def ion_energy(system: System) -> float:
    a, b = np.triu_indices(len(system.ions), 1)
    r = np.linalg.norm(system.shortest(system.positions[a] - system.positions[b]), axis=1)
    if r.min(initial=1) < 1e-6:
        raise InputError(f"nuclei {a[r.argmin()] + 1} and {b[r.argmin()] + 1} are in the same place")
    pairs = system.charges[a] * system.charges[b] / r
    if system.lattice is None:
        return float(pairs.sum())
    waves = _Waves(system, _ION_WIDTHS)
    screened = pairs @ [math.erfc(waves.alpha * distance) for distance in r]
    return float(screened + waves.weights @ abs(waves.ion_factors) ** 2 + waves.constant(system.charges))
