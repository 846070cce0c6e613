"""Times the parts of a kernel from inside it, and the factors of a wave function by standing in for them."""

from typing import Any

import outboard as ob
from outboard import Vec
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction.jastrow import Site
from outboard.qmc.wavefunction.product import WaveFunction

# A phase's parts, then the factors' parts within each. A slot is `part * DETAILS + detail`.
WHOLE, SET_ACTIVE, CURRENT_GRADIENT, MAKE_MOVE, NEW_GRADIENT, UPDATE, ACCEPT_MOVE, COMPLETE, KINETIC, VALUE = range(10)
ITSELF, ONE_BODY, TWO_BODY, THREE_BODY, RATIO, ORBITALS, INVERSE = range(7)
PARTS, DETAILS = 10, 7


@ob.struct
class Stopwatch:
    """`ticks[slot]` sums nanoseconds over all teams. Without that array, it compiles to nothing."""

    ticks: ob.Array | None
    part: int = WHOLE

    def within(self, part: int) -> "Stopwatch":
        return Stopwatch(self.ticks, part)

    def now(self) -> int:
        return 0 if self.ticks is None else ob.clock()

    def lap(self, since: int, detail: int = ITSELF) -> int:
        """Charge the time since a reading to this part, or to one of its details. Returns a new reading."""
        now = self.now()
        if self.ticks is not None:
            ob.atomic_add(self.ticks, self.part * DETAILS + detail, now - since)
        return now


@ob.struct
class TimedOrbitals:
    orbitals: Any
    watch: Stopwatch

    def evaluate(self, crew: Any, w: int, spin: int, position: Vec, out: ob.Array) -> None:
        start = self.watch.now()
        self.orbitals.evaluate(crew, w, spin, position, out)
        self.watch.within(NEW_GRADIENT).lap(start, ORBITALS)


@ob.struct
class Timed:
    """A factor whose time goes to the detail `reading`, or to `writing` where it is updated."""

    factor: Any
    watch: Stopwatch
    reading: int
    writing: int

    def initialise(self, particles: Particles, w: int) -> Any:
        start, found = self.watch.now(), self.factor.initialise(particles, w)
        self.watch.lap(start, self.writing)
        return found

    def prepare(self, particles: Particles, w: int, i: int) -> Any:
        start, work = self.watch.now(), self.factor.prepare(particles, w, i)
        self.watch.within(CURRENT_GRADIENT).lap(start, self.reading)
        return work

    def gradient(self, particles: Particles, w: int, i: int, work: Any) -> Any:
        start, found = self.watch.now(), self.factor.gradient(particles, w, i, work)
        self.watch.within(CURRENT_GRADIENT).lap(start, self.reading)
        return found

    def propose(self, particles: Particles, w: int, i: int, new: Site, work: Any) -> Any:
        start, found = self.watch.now(), self.factor.propose(particles, w, i, new, work)
        self.watch.within(NEW_GRADIENT).lap(start, self.reading)
        return found

    def accept(self, particles: Particles, w: int, i: int, old: Site, new: Site, work: Any, taken: bool) -> None:
        start = self.watch.now()
        self.factor.accept(particles, w, i, old, new, work, taken)
        self.watch.within(UPDATE).lap(start, self.writing)

    def complete(self, particles: Particles, w: int, is_last: bool) -> None:
        start = self.watch.now()
        self.factor.complete(particles, w, is_last)
        self.watch.within(COMPLETE if is_last else UPDATE).lap(start, self.writing)

    def add_derivatives(self, particles: Particles, w: int, totals: ob.Array) -> None:
        start = self.watch.now()
        self.factor.add_derivatives(particles, w, totals)
        self.watch.within(KINETIC).lap(start, self.reading)

    def add_exponents(self, particles: Particles, w: int, i: int, sphere: Any, points: ob.Array, out: ob.Array) -> None:
        start = self.watch.now()
        self.factor.add_exponents(particles, w, i, sphere, points, out)
        self.watch.within(VALUE).lap(start, self.reading)


def timed(psi: WaveFunction, watch: Stopwatch, with_determinants: bool = False) -> WaveFunction:
    """The determinants' ratio then includes the time of their orbitals."""
    if watch.ticks is None:
        return psi
    determinants = psi.determinants
    if with_determinants:
        inner = ob.replace(determinants, orbitals=TimedOrbitals(determinants.orbitals, watch))
        determinants = Timed(inner, watch, RATIO, INVERSE)
    jastrows = tuple(Timed(factor, watch, k, k) for k, factor in enumerate(psi.jastrows, ONE_BODY))
    return WaveFunction(determinants, jastrows, psi.reach)
