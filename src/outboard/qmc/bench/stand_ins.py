"""Stand-ins for the factors of a wave function, which do each job inside a region of miniQMC's name for it."""

from typing import Any

import outboard as ob
from outboard import Vec
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction.jastrow import OneBody, TwoBody, Whereabouts
from outboard.qmc.wavefunction.product import WaveFunction
from outboard.qmc.wavefunction.three_body import ThreeBody


@ob.struct
class TimedOrbitals:
    orbitals: Any

    def evaluate(self, crew: Any, w: int, spin: int, position: Vec, out: ob.Array) -> None:
        with ob.region("Single-Particle Orbitals"):
            self.orbitals.evaluate(crew, w, spin, position, out)


@ob.struct
class Timed:
    """A factor whose time goes to the region `READING`, or to `WRITING` where it is updated."""

    factor: Any
    READING = WRITING = ""

    def initialise(self, particles: Particles, w: int) -> Any:
        with ob.region(self.WRITING):
            return self.factor.initialise(particles, w)

    def prepare(self, particles: Particles, w: int, i: int) -> Any:
        """Only determinants have work to do here, and in `complete`."""
        return self.factor.prepare(particles, w, i)

    def gradient(self, particles: Particles, w: int, i: int, work: Any) -> Any:
        with ob.region(self.READING):
            return self.factor.gradient(particles, w, i, work)

    def propose(self, particles: Particles, w: int, i: int, new: Whereabouts, work: Any) -> Any:
        with ob.region(self.READING):
            return self.factor.propose(particles, w, i, new, work)

    def accept(
        self, particles: Particles, w: int, i: int, old: Whereabouts, new: Whereabouts, work: Any, taken: bool
    ) -> None:
        with ob.region(self.WRITING):
            self.factor.accept(particles, w, i, old, new, work, taken)

    def complete(self, particles: Particles, w: int, is_last: bool) -> None:
        self.factor.complete(particles, w, is_last)

    def add_derivatives(self, particles: Particles, w: int, totals: ob.Array) -> None:
        with ob.region(self.READING):
            self.factor.add_derivatives(particles, w, totals)

    def add_exponents(self, particles: Particles, w: int, i: int, sphere: Any, points: ob.Array, out: ob.Array) -> None:
        with ob.region(self.READING):
            self.factor.add_exponents(particles, w, i, sphere, points, out)


@ob.struct
class TimedDeterminants(Timed):
    READING, WRITING = "Determinant::ratio", "Determinant::update"

    def prepare(self, particles: Particles, w: int, i: int) -> Any:
        with ob.region(self.READING):
            return self.factor.prepare(particles, w, i)

    def complete(self, particles: Particles, w: int, is_last: bool) -> None:
        with ob.region(self.WRITING):
            self.factor.complete(particles, w, is_last)


@ob.struct
class TimedOneBody(Timed):
    READING = WRITING = "OneBodyJastrow"


@ob.struct
class TimedTwoBody(Timed):
    READING = WRITING = "TwoBodyJastrow"


@ob.struct
class TimedThreeBody(Timed):
    READING = WRITING = "ThreeBodyJastrow"


_STAND_INS = {OneBody: TimedOneBody, TwoBody: TimedTwoBody, ThreeBody: TimedThreeBody}


def with_timed_jastrows(psi: WaveFunction) -> WaveFunction:
    return ob.replace(psi, jastrows=tuple(_STAND_INS[type(factor)](factor) for factor in psi.jastrows))


def with_timed_determinants(psi: WaveFunction) -> WaveFunction:
    inner = ob.replace(psi.determinants, orbitals=TimedOrbitals(psi.determinants.orbitals))
    return ob.replace(psi, determinants=TimedDeterminants(inner))
