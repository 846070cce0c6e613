"""Times the parts of a kernel from inside it. Without an array of ticks, it compiles to nothing."""

import outboard as ob

# A phase's parts, then the factors' parts within each. A slot is `part * DETAILS + detail`.
WHOLE, SET_ACTIVE, CURRENT_GRADIENT, MAKE_MOVE, NEW_GRADIENT, UPDATE, ACCEPT_MOVE, COMPLETE, KINETIC, VALUE = range(10)
ITSELF, ONE_BODY, TWO_BODY, THREE_BODY, RATIO, ORBITALS, INVERSE = range(7)
PARTS, DETAILS = 10, 7


@ob.struct
class Stopwatch:
    """`ticks[slot]` sums nanoseconds over all teams."""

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
