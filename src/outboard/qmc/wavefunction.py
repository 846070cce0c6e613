"""The Slater-Jastrow wave function: a product of factors, with the protocol that each of them obeys.

All methods are team code, for one walker. `workspace` is what a factor keeps between the steps of one move:

    initialise        compute everything from the positions; returns log |factor|
    gradient          ∇ log factor at electron i; comes before each `propose`
    propose           the ratio of new to old, and ∇ log factor, with electron i at a new site
    accept            make the last proposal the state
    complete          apply updates that were put off
    add_derivatives   add ∇ log factor and ∇² log factor of every electron to `totals[x y z Laplacian, i]`
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.determinant import Determinants
from outboard.qmc.geometry import Particles, Site, Vec
from outboard.qmc.stopwatch import Stopwatch


@ob.struct
class WaveFunction:
    determinants: Determinants
    jastrows: tuple[Any, ...]

    @property
    def factors(self) -> tuple[Any, ...]:
        return (self.determinants, *self.jastrows)

    def workspace(self, particles: Particles) -> tuple[Any, ...]:
        return tuple(factor.workspace(particles) for factor in self.factors)

    def initialise(self, particles: Particles, walker: int, watch: Stopwatch) -> float:
        return sum((factor.initialise(particles, walker, watch) for factor in self.factors), np.float64(0))

    def gradient(self, walker: int, i: int, work: tuple[Any, ...], watch: Stopwatch) -> Vec:
        shares = tuple(factor.gradient(walker, i, own, watch) for factor, own in zip(self.factors, work, strict=True))
        return sum(shares[1:], shares[0])  # type: ignore[no-any-return]

    def propose(
        self, particles: Particles, walker: int, i: int, new: Site, work: tuple[Any, ...], watch: Stopwatch
    ) -> tuple[float, Vec]:
        ratio, gradient = 1.0, Vec(0, 0, 0)
        for factor, own in zip(self.factors, work, strict=True):
            own_ratio, own_gradient = factor.propose(particles, walker, i, new, own, watch)
            ratio, gradient = ratio * own_ratio, gradient + own_gradient
        return ratio, gradient

    def accept(
        self, particles: Particles, walker: int, i: int, old: Site, new: Site, work: tuple[Any, ...], watch: Stopwatch
    ) -> None:
        for factor, own in zip(self.factors, work, strict=True):
            factor.accept(particles, walker, i, old, new, own, watch)

    def complete(self, walker: int, watch: Stopwatch) -> None:
        for factor in self.factors:
            factor.complete(walker, watch)

    def add_derivatives(self, walker: int, totals: ob.Array, watch: Stopwatch) -> None:
        for factor in self.factors:
            factor.add_derivatives(walker, totals, watch)
