"""The Slater-Jastrow wave function: a product of factors, with the protocol that each of them obeys.

All methods are for one walker, in the code of its owner, a lane or a team.

    initialise        compute what is kept from the positions; returns log |factor|
    prepare           what a factor needs between the steps of one move
    gradient          ∇ log |factor| at electron i
    propose           the ratio of new to old, and the gradient, with electron i at a new site
    accept            make the last proposal the state, if it is `taken`
    complete          after each move: apply updates that were put off, if enough are or it `is_last`
    add_derivatives   add the gradient g, and Re(∇² factor / factor) − g², to `totals[x y z Laplacian, i]`

A complex factor gives the size of its ratio, so it has no nodes, and DMC keeps its phase.
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import put_vec
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction.jastrow import Whereabouts

Launch = tuple[Any, tuple[Any, ...]]  # a kernel and its arguments


@ob.struct
class WaveFunction:
    """No pair of electrons has a two-body term beyond `reach`."""

    determinants: Any
    jastrows: tuple[Any, ...]
    reach: float

    @property
    def factors(self) -> tuple[Any, ...]:
        return (self.determinants, *self.jastrows)

    def locate(self, particles: Particles, w: int, i: int, position: Vec) -> Whereabouts:
        return Whereabouts(position, particles.electrons_near(w, i, position, self.reach).seen_from(position, True))

    def prepare(self, particles: Particles, w: int, i: int) -> tuple[Any, ...]:
        return tuple(factor.prepare(particles, w, i) for factor in self.factors)

    def gradient(self, particles: Particles, w: int, i: int, work: tuple[Any, ...]) -> Vec:
        shares = tuple(factor.gradient(particles, w, i, own) for factor, own in zip(self.factors, work, strict=True))
        return sum(shares[1:], shares[0])  # type: ignore[no-any-return]

    def propose(
        self, particles: Particles, w: int, i: int, new: Whereabouts, work: tuple[Any, ...]
    ) -> tuple[float, Vec]:
        ratio, gradient = 1.0, Vec(0, 0, 0)
        for factor, own in zip(self.factors, work, strict=True):
            own_ratio, own_gradient = factor.propose(particles, w, i, new, own)
            ratio, gradient = ratio * own_ratio, gradient + own_gradient
        return ratio, gradient

    def accept(
        self,
        particles: Particles,
        w: int,
        i: int,
        old: Whereabouts,
        new: Whereabouts,
        work: tuple[Any, ...],
        taken: bool,
    ) -> None:
        for factor, own in zip(self.factors, work, strict=True):
            factor.accept(particles, w, i, old, new, own, taken)

    def settle(
        self, particles: Particles, w: int, i: int, new: Whereabouts, work: tuple[Any, ...], accepted: bool
    ) -> None:
        """Make the move, or leave it. A lane stores either way, which is quicker than a masked store."""
        if not particles.crew.IS_TEAM or accepted:
            taken, old = True if particles.crew.IS_TEAM else accepted, particles.at(w, i)
            self.accept(particles, w, i, self.locate(particles, w, i, old), new, work, taken)
            put_vec(particles.electrons[w], i, new.position if taken else old)

    def complete(self, particles: Particles, w: int, is_last: bool) -> None:
        for factor in self.factors:
            factor.complete(particles, w, is_last)

    def add_derivatives(self, particles: Particles, w: int, totals: ob.Array) -> None:
        for factor in self.factors:
            factor.add_derivatives(particles, w, totals)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def evaluate_orbitals(particles: Particles, determinants: Any) -> None:
    particles.crew.each(particles.walkers, _evaluate, particles, determinants)


@ob.func
def _evaluate(w: int, particles: Particles, determinants: Any) -> None:
    determinants.evaluate(particles, w)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def invert(inverses: ob.Array, matrices: ob.Array, logs: ob.Array) -> None:
    """Of `matrices[walker, i, j]`, for one spin."""
    for w in ob.teams(len(logs)):
        logs[w] = ob.linalg.inv_slogdet(matrices[w].T, inverses[w])[2]


@ob.kernel(checked=False, wraparound=False, fuse=True)
def initialise(particles: Particles, psi: WaveFunction, logs: ob.Array) -> None:
    particles.crew.each(particles.walkers, _initialise, particles, psi, logs)


@ob.func
def _initialise(w: int, particles: Particles, psi: WaveFunction, logs: ob.Array) -> None:
    logs[w] = sum((factor.initialise(particles, w) for factor in psi.factors), np.float64(0))


def rebuild(particles: Particles, psi: WaveFunction, logs: ob.Array) -> list[Launch]:
    """Everything, from the positions. The three rows of `logs[:, walker]` then add up to log |ψ|."""
    determinants = psi.determinants
    launches: list[Launch] = [(evaluate_orbitals, (particles, determinants))]
    for spin in range(2):
        if n := particles.number(spin):
            own = slice(particles.first(spin), particles.first(spin) + n)
            launches.append(
                (invert, (determinants.inverse[:, own, :n], determinants.values[:, own, 0, :n], logs[spin]))
            )
    return [*launches, (initialise, (particles, psi, logs[2]))]
