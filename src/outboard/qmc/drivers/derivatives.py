"""Derivatives of log ψ and of the local energy with respect to the wave function's parameters.

A Jastrow's U is linear in its coefficients. One that multiplies the function B adds −B to log ψ, ½ ∇²B + ∇B·∇ log ψ to
the kinetic energy of each electron, and −(B(new) − B(old)) times its amplitude to each point of a pseudopotential.
An item owns a walker here whatever the crew, since this runs only once in a block of an optimisation.
"""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.hamiltonian.quadrature import weighted_points
from outboard.qmc.hamiltonian.spheres import Spheres
from outboard.qmc.system.geometry import vec_at
from outboard.qmc.system.model import System
from outboard.qmc.system.particles import Dice, Particles
from outboard.qmc.wavefunction import expansion
from outboard.qmc.wavefunction.jastrow import Radial
from outboard.qmc.wavefunction.jastrow_form import groups
from outboard.qmc.wavefunction.product import WaveFunction
from outboard.qmc.wavefunction.splines import spline_axis
from outboard.qmc.wavefunction.three_body import ThreeBody, enveloped
from outboard.qmc.wavefunction.trial import Trial

LOG_PSI, LOCAL_ENERGY = range(2)


@ob.struct
class Excursion:
    """Electron i at a position, where B counts `value` times toward log ψ and `amplitude` times toward the energy.

    At its own place, where ∇ log ψ is `gradient`, B's derivatives count too.
    """

    i: int
    position: Vec
    value: float
    amplitude: float
    is_own: bool
    gradient: Vec


@ob.struct
class Pairs:
    """`out[log ψ or energy, row, B-spline, walker]`, for the one- and two-body terms."""

    pair_cutoff: float
    ion_cutoff: float
    out: ob.Array

    def add(self, particles: Particles, w: int, visit: Excursion) -> None:
        for k in range(particles.count + particles.ions.shape[1]):  # the ions follow the electrons
            if k < particles.count:
                row, cutoff, share = particles.spin(visit.i) ^ particles.spin(k), self.pair_cutoff, 0.5
                d, r = particles.from_electron(visit.position, w, k)
            else:
                row, cutoff, share = 2 + int(particles.species[k - particles.count]), self.ion_cutoff, 1.0
                d, r = particles.from_ion(visit.position, k - particles.count)
            if k != visit.i and r < cutoff:
                b = spline_axis(r / cutoff, Radial.INTERVALS, 1 / cutoff, self.out.dtype)
                for m in range(4):
                    kinetic = b.curve[m] / 2 + b.slope[m] * (1 + d @ visit.gradient) / r
                    self.out[LOG_PSI, row, b.first + m, w] += visit.value * share * b.value[m]
                    self.out[LOCAL_ENERGY, row, b.first + m, w] += visit.amplitude * b.value[m] + visit.is_own * kinetic


@ob.func
def _monomials(x: float) -> tuple[tuple[float, float, float], ...]:
    return (1.0, 0.0, 0.0), (x, 1.0, 0.0), (x * x, 2 * x, 2.0), (x * x * x, 3 * x * x, 6 * x)


@ob.struct
class Triplets:
    """`out[log ψ or energy, species, kind, l, m, n, walker]`, for the three-body term's γ in bohr."""

    factor: ThreeBody
    out: ob.Array

    def add(self, particles: Particles, w: int, visit: Excursion) -> None:
        for a in range(particles.ions.shape[1]):
            own = particles.from_ion(visit.position, a)[0]
            if own @ own < self.factor.reach**2:
                for j in range(particles.count):
                    other = particles.from_ion(particles.at(w, j), a)[0]
                    if other @ other < self.factor.reach**2 and j != visit.i:
                        kind = particles.spin(visit.i) ^ particles.spin(j)
                        self._add_triplet(self.out[:, particles.species[a], kind, ..., w], visit, own, other)

    def _add_triplet(self, out: ob.Array, visit: Excursion, own: Vec, other: Vec) -> None:
        apart, reach = own - other, self.factor.reach
        r1, r2, r12 = math.sqrt(own @ own), math.sqrt(other @ other), math.sqrt(apart @ apart)
        along_own, along_apart = (1 + own @ visit.gradient) / r1, (1 + apart @ visit.gradient) / r12
        for k in range(out.shape[1]):
            f = enveloped(_monomials(r1)[k], r1 - reach)
            for n in range(out.shape[3]):
                h, g = _monomials(r12)[n], (r2 - reach) ** 3
                kinetic = (f[2] / 2 + f[1] * along_own) * h[0] + (h[2] / 2 + h[1] * along_apart) * f[0]
                kinetic += f[1] * h[1] * (own @ apart) / (r1 * r12)
                for m in range(4):
                    out[LOG_PSI, k, m, n] += visit.value / 2 * f[0] * h[0] * g
                    out[LOCAL_ENERGY, k, m, n] += (visit.amplitude * f[0] * h[0] + visit.is_own * kinetic) * g
                    g *= r2


@ob.kernel(checked=False, wraparound=False, fuse=True)
def differentiate(particles: Particles, terms: Any, spheres: Spheres, dice: Dice, derivatives: ob.Array) -> None:
    """Adds to the `out` of `Pairs` or `Triplets`, for the last measurement."""
    for w in ob.parallel(particles.walkers):
        for i in range(particles.count):
            total, points = 0.0, spheres.counts[w, i] * spheres.knots
            for turn in range(points + 1):  # the electron's own place comes last
                visit = Excursion(i, particles.at(w, i), -1.0, total, True, vec_at(derivatives[w], i))
                if turn < points:
                    slot, knot = divmod(turn, spheres.knots)
                    amplitude, sphere = (
                        spheres.amplitudes[w, slot, i, knot],
                        spheres.sphere(particles, dice, w, i, slot),
                    )
                    visit = Excursion(i, sphere.point(knot), 0.0, -amplitude, False, visit.gradient)
                    total += amplitude
                terms.add(particles, w, visit)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def apply_to_orbitals(particles: Particles, psi: WaveFunction, spheres: Spheres, dice: Dice, out: ob.Array) -> None:
    """`out[walker, i, j]`: what electron i's kinetic and non-local energy make of orbital j, beside the Jastrow.

    Terms that only multiply an electron's orbitals are left out, since they are the same for every determinant.
    """
    particles.crew.each(particles.walkers, _apply, particles, psi, spheres, dice, out)


@ob.func
def _apply(w: int, particles: Particles, psi: WaveFunction, spheres: Spheres, dice: Dice, out: ob.Array) -> None:
    determinants = psi.determinants
    for i in range(particles.count):
        spin, values, gradient = particles.spin(i), determinants.values[w, i], Vec(0.0, 0.0, 0.0)
        found = particles.crew.room(determinants.trial, w)[:, : determinants.widths[spin]]
        for factor in psi.jastrows:
            gradient += factor.gradient(particles, w, i, None)
        for j in ob.spread(found.shape[1]):
            out[w, i, j] = -values[4, j] / 2 - gradient @ vec_at(values[1:], j)
        for slot in range(spheres.counts[w, i]):
            sphere = spheres.sphere(particles, dice, w, i, slot)
            points, weights = weighted_points(particles, psi, spheres, w, i, slot, sphere)
            for knot in range(spheres.knots):
                determinants.orbitals.evaluate(particles.crew, w, spin, vec_at(points, knot), found)
                for j in ob.spread(found.shape[1]):
                    out[w, i, j] += weights[knot] * found[0, j]


def of_determinants(system: System, trial: Trial, applied: np.ndarray) -> np.ndarray:
    """[log ψ or local energy, group, walker], for the sizes of the CI coefficients.

    A determinant's energy is the rate at which its log changes as `applied` is added to its matrix. That rate is
    carried from the tables through the program of the minors.
    """
    program, determinants = trial.program, trial.psi.determinants
    assert program and system.expansion
    x, inverse = np.ascontiguousarray(determinants.minors.registers.numpy().T), determinants.inverse.numpy()
    rates, total_rate = np.zeros(x.shape), np.zeros(x.shape[1])
    for spin, (first, n) in enumerate(((0, system.up), (system.up, system.down))):
        table, core, slopes, total, first_level, last_level = program.layout[spin]
        empty, own = system.widths[spin] - n, applied[:, first : first + n, : system.widths[spin]]
        t = x[table : table + empty * n].reshape(empty, n, x.shape[1]).T
        rate = (inverse[:, first : first + n, :n].mT @ (own[..., n:] - own[..., :n] @ t)).T
        rates[table : table + empty * n] = rate.reshape(-1, x.shape[1])
        total_rate += (x[slopes:total] * rate[:, core:].reshape(-1, x.shape[1])).sum(0)
        for register in range(program.levels[first_level + 1], program.minors[:, spin].max() + 1):
            terms = slice(*program.starts[register : register + 2])
            a, b = program.left[terms], program.right[terms]
            rates[register] = program.factors[terms] @ (rates[a] * x[b] + x[a] * rates[b])
    (numbers, sizes), whole = groups(system.expansion), x[program.layout[1, expansion.TOTAL]]
    up, down = program.minors[: len(numbers)].T
    shares = (program.signs * system.expansion.coefficients)[: len(numbers)] / sizes[numbers]
    by_group = (numbers == np.arange(len(sizes))[:, None]) * shares
    logs = by_group @ (x[up] * x[down]) / whole
    return np.array([logs, (by_group @ (rates[up] * x[down] + x[up] * rates[down]) - logs * total_rate) / whole])
