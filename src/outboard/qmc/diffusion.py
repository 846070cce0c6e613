"""A team owns a walker: it starts it, and moves all its electrons in one launch."""

import math

import numpy as np

import outboard as ob
from outboard.qmc import stopwatch
from outboard.qmc.geometry import Particles, Vec, locate, put_vec, vec_at
from outboard.qmc.stopwatch import Stopwatch
from outboard.qmc.wavefunction import WaveFunction

# The columns of `Walkers.tallies`. The energies and the probability are sums over the run.
LOG_PSI, KINETIC_ENERGY, NONLOCAL_ENERGY, PROBABILITY, MOVES, ACCEPTED, POINTS = range(7)
TALLIES = 7
# The rows of `Walkers.last_moves`.
TRIAL, OLD_GRADIENT, NEW_GRADIENT, RATIO, WAS_ACCEPTED, MOVE_ROWS = 0, 3, 6, 9, 10, 11
# What a random number is for.
START, TOSS, STEP, ROTATION = 0, 3, 4, 7


@ob.struct
class Walkers:
    """`first` numbers this array's first walker among all ranks'. `log_derivatives` is [walker, x y z Laplacian, i]."""

    particles: Particles
    psi: WaveFunction
    seed: int
    first: int
    tallies: ob.Array
    last_moves: ob.Array
    log_derivatives: ob.Array

    def key(self, walker: int, i: int, sweep: int, purpose: int) -> tuple[int, int, int]:
        """Arguments for `ob.random` that no other draw of the run has. The table has the items below 2^32."""
        return self.seed, (self.first + walker + 1) * 2**32 + i, 8 * sweep + purpose


@ob.kernel(checked=False, wraparound=False, fuse=True)
def start(walkers: Walkers, watch: Stopwatch) -> None:
    """Scatter the electrons uniformly, and evaluate the wave function there."""
    particles = walkers.particles
    for w in ob.teams(particles.electrons.shape[0]):
        began, sides = watch.now(), particles.box.sides
        for i in ob.lanes(particles.count):
            x, y, z = tuple(ob.random.uniform(*walkers.key(w, i, 0, START + axis)) for axis in range(3))
            put_vec(particles.electrons[w], i, Vec(x * sides.x, y * sides.y, z * sides.z))
        for k in ob.lanes(TALLIES):
            walkers.tallies[w, k] = 0
        walkers.tallies[w, LOG_PSI] = walkers.psi.initialise(particles, w, watch)
        watch.lap(began)


@ob.func
def _metropolis(ratio: float, step: Vec, old_gradient: Vec, new_gradient: Vec) -> float:
    """The probability with which variational Monte Carlo, with drift and a time step of 1, would accept a move."""
    forward, backward = step - old_gradient, step + new_gradient
    return math.exp(min(0, 2 * math.log(abs(ratio)) + (forward @ forward - backward @ backward) / 2))


@ob.func
def _move(walkers: Walkers, w: int, i: int, step: Vec, is_accepted: bool, watch: Stopwatch) -> None:
    particles, psi, tallies = walkers.particles, walkers.psi, walkers.tallies[w]
    work, clock = psi.workspace(particles), watch.now()
    position = vec_at(particles.electrons[w], i)
    clock = watch.within(stopwatch.SET_ACTIVE).lap(clock)
    old_gradient = psi.gradient(w, i, work, watch.within(stopwatch.CURRENT_GRADIENT))
    clock = watch.within(stopwatch.CURRENT_GRADIENT).lap(clock)
    new = locate(particles, w, i, particles.box.shortest(position + step))
    clock = watch.within(stopwatch.MAKE_MOVE).lap(clock)
    ratio, new_gradient = psi.propose(particles, w, i, new, work, watch.within(stopwatch.NEW_GRADIENT))
    clock = watch.within(stopwatch.NEW_GRADIENT).lap(clock)
    if is_accepted:
        old = locate(particles, w, i, position)
        clock = watch.within(stopwatch.SET_ACTIVE).lap(clock)
        psi.accept(particles, w, i, old, new, work, watch.within(stopwatch.UPDATE))
        clock = watch.within(stopwatch.UPDATE).lap(clock)
        put_vec(particles.electrons[w], i, new.position)
        tallies[LOG_PSI] += math.log(abs(ratio))
        tallies[ACCEPTED] += 1
        watch.within(stopwatch.ACCEPT_MOVE).lap(clock)
    tallies[PROBABILITY] += _metropolis(ratio, step, old_gradient, new_gradient)
    tallies[MOVES] += 1
    record = walkers.last_moves[w]
    for row, vector in ((TRIAL, new.position), (OLD_GRADIENT, old_gradient), (NEW_GRADIENT, new_gradient)):
        put_vec(record[row:], i, vector)
    record[RATIO, i], record[WAS_ACCEPTED, i] = ratio, is_accepted


@ob.func
def _kinetic_energy(walkers: Walkers, w: int, watch: Stopwatch) -> float:
    """−½ Σ (∇² log ψ + |∇ log ψ|²), in hartree."""
    totals, energy = walkers.log_derivatives[w], np.float64(0)
    for k, i in ob.lanes(4, totals.shape[1]):
        totals[k, i] = 0
    walkers.psi.add_derivatives(w, totals, watch)
    for i in ob.lanes(totals.shape[1]):
        energy += -0.5 * (totals[3, i] + vec_at(totals, i) @ vec_at(totals, i))
    return energy


@ob.kernel(checked=False, wraparound=False, fuse=True)
def diffuse(walkers: Walkers, first_sweep: int, stop: int, acceptance: float, watch: Stopwatch) -> None:
    """Sweep over the electrons with Gaussian moves that a coin toss accepts, then take the kinetic energy."""
    n, real = walkers.particles.count, walkers.particles.electrons.dtype
    for w in ob.teams(walkers.tallies.shape[0]):
        began = watch.now()
        steps, tosses = ob.scratch((3, n), real), ob.scratch(n, np.bool_)
        for sweep in range(first_sweep, stop):
            for i in ob.lanes(n):
                tosses[i] = ob.random.uniform(*walkers.key(w, i, sweep, TOSS)) < acceptance
            for axis, i in ob.lanes(3, n):
                steps[axis, i] = ob.random.normal(*walkers.key(w, i, sweep, STEP + axis))
            for i in range(n):
                _move(walkers, w, i, vec_at(steps, i), tosses[i], watch)
            clock = watch.now()
            walkers.psi.complete(w, watch.within(stopwatch.COMPLETE))
            watch.within(stopwatch.COMPLETE).lap(clock)
        clock = watch.now()
        walkers.tallies[w, KINETIC_ENERGY] += _kinetic_energy(walkers, w, watch.within(stopwatch.KINETIC))
        watch.within(stopwatch.KINETIC).lap(clock)
        watch.lap(began)
