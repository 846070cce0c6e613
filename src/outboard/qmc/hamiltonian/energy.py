"""The local energy Hψ/ψ of each walker, or its real part, and the weights and sums that follow from it."""

import math

import numpy as np

import outboard as ob
from outboard.qmc.hamiltonian.coulomb import Coulomb
from outboard.qmc.system.geometry import vec_at
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction.product import WaveFunction

KINETIC, ELECTRON_ELECTRON, ELECTRON_ION, LOCAL_ECP, NONLOCAL_ECP = range(5)
PARTS = 5
ENERGY, SQUARE, WEIGHT = range(PARTS, PARTS + 3)  # in `sums`, these rows follow the parts
SUMS = PARTS + 3


@ob.struct
class Measured:
    """What the last measurement found."""

    parts: ob.Array  # [part, walker]
    energies: ob.Array  # [walker]
    dampings: ob.Array  # [walker]: see `Growth`
    derivatives: ob.Array  # [walker, x y z Laplacian, i]: of log ψ


@ob.func
def kinetic_energy(particles: Particles, psi: WaveFunction, w: int, totals: ob.Array) -> float:
    """−½ Σ (∇² log ψ + |∇ log ψ|²), in hartree. `totals[x y z Laplacian, i]` gets those derivatives."""
    energy = np.float64(0)
    for k, i in ob.spread(4, particles.count):
        totals[k, i] = 0
    psi.add_derivatives(particles, w, totals)
    for i in ob.spread(particles.count):
        energy += -0.5 * (totals[3, i] + vec_at(totals, i) @ vec_at(totals, i))
    return energy


@ob.kernel(checked=False, wraparound=False, fuse=True)
def local_parts(particles: Particles, psi: WaveFunction, coulomb: Coulomb, out: Measured) -> None:
    particles.crew.each(particles.walkers, _local_parts, particles, psi, coulomb, out)


@ob.func
def _local_parts(w: int, particles: Particles, psi: WaveFunction, coulomb: Coulomb, out: Measured) -> None:
    out.parts[KINETIC, w] = kinetic_energy(particles, psi, w, out.derivatives[w])
    out.parts[ELECTRON_ELECTRON, w], out.parts[ELECTRON_ION, w] = coulomb.energies(particles, w)


@ob.struct
class Growth:
    """A step multiplies a walker's weight by exp(−time (E − reference)). VMC has no time.

    E − reference is the mean of that before and after, each held within `limit`. It is largest near nodes and nuclei,
    where a walker stays for much less than a step. So each is first scaled by the factor by which the drift over
    `damping_time` is shortened, as Umrigar, Nightingale and Runge do.
    """

    time: float = 0.0
    reference: float = 0.0
    limit: float = 0.0
    damping_time: float = 0.0

    def excess(self, energy: float, damping: float) -> float:
        return max(-self.limit, min(self.limit, (energy - self.reference) * (1 - damping)))

    def damping(self, gradients: ob.Array) -> float:
        whole = shortened = 1e-100
        for i in range(gradients.shape[1] if self.damping_time else 0):
            square = vec_at(gradients, i) @ vec_at(gradients, i)
            whole += square
            shortened += square * (2 / (1 + math.sqrt(1 + 2 * self.damping_time * square))) ** 2
        return 1 - math.sqrt(shortened / whole)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def tally(out: Measured, ion_energy: float, growth: Growth, weights: ob.Array, sums: ob.Array) -> None:
    for w in ob.parallel(len(weights)):
        parts = tuple(out.parts[k, w] for k in range(PARTS))
        energy, damping = sum(parts) + ion_energy, growth.damping(out.derivatives[w])
        excess = (growth.excess(out.energies[w], out.dampings[w]) + growth.excess(energy, damping)) / 2
        weights[w] *= math.exp(-growth.time * excess)
        out.energies[w], out.dampings[w] = energy, damping
        for k, value in enumerate((*parts, energy, energy * energy, 1.0)):
            sums[k, w] += weights[w] * value
