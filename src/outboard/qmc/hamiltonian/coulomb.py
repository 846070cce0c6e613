"""The Coulomb energy: 1/r in open space, and Ewald's sum in a cell.

Ewald's sum includes each charge's interaction with its own images, and a uniform background that makes each kind of
charge neutral. Every pair is visited anyway, so the sum in real space goes as far as the nearest image allows: to the
radius R of the inscribed sphere. The long-range part is (1/r) ∫₀ʳ w, for a window w. Kaiser's window ends exactly at R,
and its transform has died at k = β / R. For one error it needs a sixth of the waves that a Gaussian does.
"""

import cmath
import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

import outboard as ob
from outboard.errors import InputError
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.model import System
from outboard.qmc.system.particles import Particles

_BETA, _ION_BETA = 17.0, 26.0  # the first for an error of about 1e-7 hartree an electron


def _window(beta: float) -> Chebyshev:
    """In units of R, with an integral of 1 from 0 to 1."""
    window = Chebyshev.interpolate(lambda t: np.i0(beta * np.sqrt(1 - t * t)), 80)
    return window / window.integ()(1)


def _smooth_part(beta: float) -> tuple[float, ...]:
    """R times the long-range part, by falling powers of 2 r² / R² − 1."""
    part = _window(beta).integ() // Chebyshev([0, 1])
    return tuple(Chebyshev(part.coef[:30:2]).convert(kind=Polynomial).coef[::-1].tolist())


_SMOOTH = _smooth_part(_BETA)


@ob.struct
class Coulomb:
    charges: ob.Array

    def pair(self, r: float) -> float:
        return 1 / r

    def long_range(self, particles: Particles, w: int) -> tuple[float, float]:
        return 0.0, 0.0

    def energies(self, particles: Particles, w: int) -> tuple[float, float]:
        """Among the electrons, and between electrons and ions."""
        repulsion, attraction = self.long_range(particles, w)
        for i in range(particles.count):
            position = particles.at(w, i)
            for j in ob.spread(i):
                repulsion += self.pair(particles.from_electron(position, w, j)[1])
            for a in ob.spread(len(self.charges)):
                attraction += -self.charges[a] * self.pair(particles.from_ion(position, a)[1])
        return repulsion, attraction


@ob.struct
class Ewald(Coulomb):
    """Line n has the waves (h, k, ±l) with h and k in `lines[:, n]`, and l from 0, in the columns from `starts[n]` on.

    Of two opposite waves, one has a weight.
    """

    radius: float
    repulsion: float  # the constant terms
    attraction: float
    lines: ob.Array
    starts: ob.Array
    weights: ob.Array  # [sign of l, column]
    ion_factors: ob.Array  # [sign of l, column]: Σ_a Z_a exp(i k·R_a)
    powers: ob.Array  # room for [axis, n, real or imaginary, i]: exp(i n b·r_i), for each reciprocal vector b
    phases: ob.Array  # room for [real or imaginary, i], at a line's start

    def pair(self, r: float) -> float:
        x, smooth = min(1.0, r * r * (2 / self.radius**2) - 1), 0.0
        for coefficient in _SMOOTH:
            smooth = smooth * x + coefficient
        return 1 / r - smooth * (1 / self.radius) if r < self.radius else 0.0

    def long_range(self, particles: Particles, w: int) -> tuple[float, float]:
        repulsion, attraction = self.repulsion, self.attraction
        powers, phases = particles.crew.room(self.powers, w), particles.crew.room(self.phases, w)
        for axis in range(len(powers)):
            for i in ob.spread(particles.count):
                step, power = cmath.rect(1.0, math.tau * (particles.space.duals[axis] @ particles.at(w, i))), 1 + 0j
                for n in range(powers.shape[1]):
                    powers[axis, n, 0, i], powers[axis, n, 1, i] = power.real, power.imag
                    power *= step
        for line in range(self.lines.shape[1]):
            h, k = self.lines[0, line], self.lines[1, line]
            for i in ob.spread(particles.count):
                second = complex(powers[1, abs(k), 0, i], math.copysign(1.0, k) * powers[1, abs(k), 1, i])
                phase = complex(powers[0, h, 0, i], powers[0, h, 1, i]) * second
                phases[0, i], phases[1, i] = phase.real, phase.imag
            for column in range(self.starts[line], self.starts[line + 1]):
                third, rr, ri, ir, ii = powers[2, column - self.starts[line]], 0.0, 0.0, 0.0, 0.0
                for i in ob.spread(particles.count):
                    rr += phases[0, i] * third[0, i]
                    ri += phases[0, i] * third[1, i]
                    ir += phases[1, i] * third[0, i]
                    ii += phases[1, i] * third[1, i]
                for side, factor in enumerate((complex(rr - ii, ir + ri), complex(rr + ii, ir - ri))):
                    weight = self.weights[side, column]
                    repulsion += weight * (factor * factor.conjugate()).real
                    attraction -= 2 * weight * (factor * self.ion_factors[side, column].conjugate()).real
        return repulsion, attraction


class _Split:
    """The reciprocal part of a sum, as `Ewald` lists it."""

    def __init__(self, system: System, beta: float) -> None:
        assert system.lattice is not None
        self.window, self.radius = _window(beta), system.inscribed_radius
        reciprocal = 2 * np.pi * np.linalg.inv(system.lattice).T
        most = (beta / self.radius * np.linalg.norm(system.lattice, axis=1) / (2 * np.pi)).astype(int)
        numbers = np.moveaxis(np.mgrid[: most[0] + 1, -most[1] : most[1] + 1, : most[2] + 1], 0, -1)
        numbers = numbers.reshape(-1, most[2] + 1, 3)[most[1] :]  # [line, l, axis], from the line through zero
        vectors = np.array([numbers, numbers * [1, 1, -1]]) @ reciprocal
        squares = (vectors**2).sum(-1)
        counts = squares * self.radius**2 < beta**2
        counts[1, :, 0] = counts[1, 0] = counts[0, 0, 0] = False
        is_listed = np.logical_or.accumulate(counts.any(0)[:, ::-1], axis=1)[:, ::-1]
        self.most, self.lines = int(most.max()), numbers[is_listed[:, 0], 0, :2].T
        self.starts = np.cumsum([0, *is_listed.sum(1)[is_listed[:, 0]]])
        s = np.sqrt(beta**2 - squares[counts] * self.radius**2)
        weights = np.zeros(counts.shape)
        weights[counts] = 4 * np.pi / system.volume / squares[counts] * np.sinh(s) / s * beta / math.sinh(beta)
        self.weights = weights[:, is_listed]
        self.ion_factors = sum(ion.charge * np.exp(1j * (vectors[:, is_listed] @ ion.position)) for ion in system.ions)
        moment = (self.window * Chebyshev([0, 1]) ** 2).integ()(1)
        self.background = float(2 * np.pi * moment * self.radius**2 / system.volume)

    def constant(self, charges: np.ndarray) -> float:
        """Takes out each charge's energy in its own smooth potential, and adds the background's."""
        return float(-self.window(0) / self.radius * (charges @ charges) - self.background * charges.sum() ** 2) / 2


def make_coulomb(arrays: WalkerArrays, system: System) -> Coulomb:
    device = arrays.device
    if system.lattice is None:
        return Coulomb(device.array(system.charges))
    split = _Split(system, _BETA)
    return Ewald(
        device.array(system.charges),
        radius=split.radius,
        repulsion=split.constant(np.ones(system.electrons)),
        attraction=float(split.background * system.electrons * system.charges.sum()),
        lines=device.array(split.lines),
        starts=device.array(split.starts),
        weights=device.array(split.weights),
        ion_factors=device.array(split.ion_factors),
        powers=arrays.room(3, split.most + 1, 2, system.electrons),
        phases=arrays.room(2, system.electrons),
    )


def ion_energy(system: System) -> float:
    a, b = np.triu_indices(len(system.ions), 1)
    r = np.linalg.norm(system.shortest(system.positions[a] - system.positions[b]), axis=1)
    if r.min(initial=1) < 1e-6:
        raise InputError(f"nuclei {a[r.argmin()] + 1} and {b[r.argmin()] + 1} are in the same place")
    pairs = system.charges[a] * system.charges[b] / r
    if system.lattice is None:
        return float(pairs.sum())
    split = _Split(system, _ION_BETA)
    screened = pairs @ (1 - split.window.integ()(np.minimum(1, r / split.radius)))
    return float(screened + (split.weights * abs(split.ion_factors) ** 2).sum() + split.constant(system.charges))
