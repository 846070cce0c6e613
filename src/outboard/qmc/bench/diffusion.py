"""miniQMC's moves, which a coin toss accepts, and a model pseudopotential. A team owns a walker."""

import math

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.hamiltonian.energy import kinetic_energy
from outboard.qmc.hamiltonian.spheres import Spheres
from outboard.qmc.system.geometry import put_vec, vec_at
from outboard.qmc.system.model import LOCAL
from outboard.qmc.system.particles import CUSP, MOVE, TOSS, Dice, Particles
from outboard.qmc.wavefunction.product import WaveFunction

# The columns of `Records.tallies`. All are sums over the run: the first, of the changes of log |ψ|.
LOG_PSI, KINETIC_ENERGY, NONLOCAL_ENERGY, PROBABILITY, MOVES, ACCEPTED, POINTS = range(7)
TALLIES = 7
# The rows of `Records.last_moves`.
TRIAL, OLD_GRADIENT, NEW_GRADIENT, RATIO, WAS_ACCEPTED, MOVE_ROWS = 0, 3, 6, 9, 10, 11
START = CUSP + 1  # one more purpose of a random number
S_STRENGTH, P_STRENGTH = 4.0, -1.0  # hartree


@ob.struct
class Records:
    """Arrays start with [walker]. `log_derivatives` is then [x y z Laplacian, i]."""

    tallies: ob.Array
    last_moves: ob.Array
    log_derivatives: ob.Array


@ob.struct
class ModelPotentials:
    """As `Potentials`, with no local part. A channel is its strength times (1 − (r / reach)²)²."""

    reaches: ob.Array
    translations: ob.Array
    STRONG = 0.0

    def value(self, a: int, channel: int, r: float) -> float:
        strength = 0.0 if channel == LOCAL else P_STRENGTH if channel else S_STRENGTH
        return strength * (1 - (r / self.reaches[a]) ** 2) ** 2  # type: ignore[no-any-return]


@ob.struct
class SpheresTurnedTogether(Spheres):
    def turn_of(self, i: int) -> int:
        return 0


@ob.kernel(checked=False, wraparound=False, fuse=True)
def scatter(particles: Particles, dice: Dice, tallies: ob.Array) -> None:
    """Uniformly."""
    for w, i in ob.parallel(particles.walkers, particles.count):
        (x, y, z, _unused), sides = dice.uniforms(w, i, START), particles.space.sides
        put_vec(particles.electrons[w], i, Vec(x * sides.x, y * sides.y, z * sides.z))
    for w, k in ob.parallel(*tallies.shape):
        tallies[w, k] = 0


@ob.func
def _metropolis(ratio: float, step: Vec, old_gradient: Vec, new_gradient: Vec) -> float:
    """The probability with which variational Monte Carlo, with drift and a time step of 1, would accept a move."""
    forward, backward = step - old_gradient, step + new_gradient
    return math.exp(min(0, 2 * math.log(abs(ratio)) + (forward @ forward - backward @ backward) / 2))


@ob.func
def _move(particles: Particles, psi: WaveFunction, records: Records, w: int, i: int, step: Vec, toss: bool) -> None:
    tallies, position = records.tallies[w], particles.at(w, i)
    with ob.region("Current Gradient"):
        work = psi.prepare(particles, w, i)
        old_gradient = psi.gradient(particles, w, i, work)
    with ob.region("Make move"):
        new = psi.locate(particles, w, i, particles.space.shortest(position + step))
    with ob.region("New Gradient"):
        ratio, new_gradient = psi.propose(particles, w, i, new, work)
    if toss:
        with ob.region("Set active"):
            old = psi.locate(particles, w, i, position)
        with ob.region("Update"):
            psi.accept(particles, w, i, old, new, work, True)
        with ob.region("Accept move"):
            put_vec(particles.electrons[w], i, new.position)
            tallies[LOG_PSI] += math.log(abs(ratio))
            tallies[ACCEPTED] += 1
    tallies[PROBABILITY] += _metropolis(ratio, step, old_gradient, new_gradient)
    tallies[MOVES] += 1
    record = records.last_moves[w]
    for row, vector in ((TRIAL, new.position), (OLD_GRADIENT, old_gradient), (NEW_GRADIENT, new_gradient)):
        put_vec(record[row:], i, vector)
    record[RATIO, i], record[WAS_ACCEPTED, i] = ratio, toss


@ob.kernel(checked=False, wraparound=False, fuse=True)
def diffuse(
    particles: Particles, psi: WaveFunction, records: Records, dice: Dice, sweeps: int, acceptance: float
) -> None:
    """Sweep over the electrons with Gaussian moves that a coin toss accepts, then take the kinetic energy."""
    n, real = particles.count, particles.electrons.dtype
    for w in ob.teams(particles.walkers):
        steps, tosses = ob.scratch((3, n), real), ob.scratch(n, np.bool_)
        with ob.region("Walker"):
            for sweep in range(sweeps):
                own = ob.replace(dice, step=dice.step + sweep)
                for i in ob.lanes(n):
                    (x, y, z, _unused), tosses[i] = own.normals(w, i, MOVE), own.uniform(w, i, TOSS) < acceptance
                    put_vec(steps, i, Vec(x, y, z))
                for i in range(n):
                    _move(particles, psi, records, w, i, vec_at(steps, i), tosses[i])
                    with ob.region("Complete Updates" if i == n - 1 else "Update"):
                        psi.complete(particles, w, i == n - 1)
            with ob.region("Kinetic Energy"):
                records.tallies[w, KINETIC_ENERGY] += kinetic_energy(particles, psi, w, records.log_derivatives[w])


@ob.kernel(checked=False, wraparound=False, fuse=True)
def tally_spheres(spheres: Spheres, energies: ob.Array, tallies: ob.Array) -> None:
    for w in ob.teams(len(energies)):
        count = 0
        for i in ob.lanes(spheres.counts.shape[1]):
            count += spheres.counts[w, i]
        tallies[w, NONLOCAL_ENERGY] += energies[w]
        tallies[w, POINTS] += count * spheres.knots
