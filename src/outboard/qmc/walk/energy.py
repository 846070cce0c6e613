"""The local energy Hψ/ψ of each walker, and the weights and sums that follow from it."""

import math

import numpy as np

import outboard as ob
from outboard.qmc.geometry import put_vec, vec_at
from outboard.qmc.walk.correlation import Correlation
from outboard.qmc.walk.coulomb import Coulomb
from outboard.qmc.walk.particles import Dice, Particles
from outboard.qmc.walk.semilocal import MAX_KNOTS, Potentials, Spheres
from outboard.qmc.walk.slater import Slater

KINETIC, ELECTRON_ELECTRON, ELECTRON_ION, LOCAL_ECP, NONLOCAL_ECP = range(5)
PARTS = 5
ENERGY, SQUARE, WEIGHT = range(PARTS, PARTS + 3)  # in `sums`, these rows follow the parts
SUMS = PARTS + 3


@ob.struct
class Measured:
    """What the last measurement found. Each array ends in [walker]."""

    parts: ob.Array
    energies: ob.Array
    gradients: ob.Array  # [i, axis]: ∇ log ψ
    shares: ob.Array  # [i]: of the Jastrow's U
    exponents: ob.Array  # U itself


@ob.kernel(checked=False, wraparound=False, fuse=True)
def local_parts(particles: Particles, slater: Slater, jastrow: Correlation, coulomb: Coulomb, out: Measured) -> None:
    """The kinetic energy −½ Σ (∇² log ψ + |∇ log ψ|²), and the Coulomb energies."""
    for w in ob.parallel(particles.walkers):
        kinetic = exponent = 0.0
        for i in range(particles.count):
            share = jastrow.share(particles, w, i, particles.at(w, i))
            gradient, laplacian = slater.derivatives(particles, w, i)
            gradient -= share.gradient
            kinetic -= (laplacian - share.laplacian + gradient @ gradient) / 2
            exponent += share.value - share.pairs / 2
            put_vec(out.gradients[i], w, gradient)
            out.shares[i, w] = share.value
        out.parts[KINETIC, w], out.exponents[w] = kinetic, exponent
        out.parts[ELECTRON_ELECTRON, w], out.parts[ELECTRON_ION, w] = coulomb.energies(particles, w)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def place_spheres(particles: Particles, potentials: Potentials, spheres: Spheres, dice: Dice, out: Measured) -> None:
    for spin in ob.parallel(2):
        spheres.totals[spin] = 0
    for w in ob.parallel(particles.walkers):
        out.parts[LOCAL_ECP, w] = spheres.place(potentials, particles, dice, w)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def integrate_spheres(
    particles: Particles, slater: Slater, jastrow: Correlation, spheres: Spheres, dice: Dice, out: Measured
) -> None:
    """An item owns a sphere, not a walker: walkers have unlike numbers of them."""
    for spin, entry in ob.parallel(2, max(spheres.totals[0], spheres.totals[1])):
        if entry < spheres.totals[spin]:
            slot, w = spheres.lists[spin, 0, entry], spheres.lists[spin, 1, entry]
            i, sphere = spheres.electrons[slot, w], spheres.sphere(particles, dice, w, slot)
            points, ratios = ob.local((3, MAX_KNOTS), np.float64), ob.local(MAX_KNOTS, np.float64)
            for knot in range(spheres.knots):
                put_vec(points, knot, sphere.point(knot)[0])
            row = slater.inverse[i, :, w][: particles.number(spin)]
            slater.orbitals.project(spin * slater.first_down, row, points, spheres.knots, ratios)
            for knot in range(spheres.knots):
                factor = math.exp(out.shares[i, w] - jastrow.share(particles, w, i, vec_at(points, knot)).value)
                spheres.amplitudes[knot, slot, w] = (
                    spheres.weight(w, slot, sphere.point(knot)[1]) * ratios[knot] * factor
                )
    for w in ob.parallel(particles.walkers):
        out.parts[NONLOCAL_ECP, w] = spheres.energy(w)


@ob.struct
class Growth:
    """A step multiplies a walker's weight by exp(−time (E − reference)). VMC has no time.

    E is the mean of the local energies before and after, each held within `limit` of the reference.
    """

    time: float = 0.0
    reference: float = 0.0
    limit: float = 0.0

    def excess(self, energy: float) -> float:
        return max(-self.limit, min(self.limit, energy - self.reference))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def tally(out: Measured, ion_energy: float, growth: Growth, weights: ob.Array, sums: ob.Array) -> None:
    for w in ob.parallel(len(weights)):
        parts = tuple(out.parts[k, w] for k in range(PARTS))
        energy = sum(parts) + ion_energy
        weights[w] *= math.exp(-growth.time * (growth.excess(out.energies[w]) + growth.excess(energy)) / 2)
        out.energies[w] = energy
        for k, value in enumerate((*parts, energy, energy * energy, 1.0)):
            sums[k, w] += weights[w] * value
