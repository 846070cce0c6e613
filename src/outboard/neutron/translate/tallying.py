"""Shared memory that rays add to, or keep an extreme in; and the counters among it that C also tests."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from outboard.neutron.translate import arithmetic
from outboard.neutron.translate.datatypes import ADDRESS, LONG, CScalar
from outboard.neutron.translate.pointers import reach_of
from outboard.neutron.translate.sharing import NO_LIMIT
from outboard.neutron.translate.storage import Storage
from outboard.neutron.translate.translation import Role
from outboard.neutron.translate.values import (
    ONE,
    ZERO,
    Address,
    Cell,
    Data,
    Extent,
    Known,
    Number,
    Roaming,
    Span,
    Spot,
    Value,
)


class Tallying(Storage):
    _trusted: frozenset[Span] = frozenset()

    def is_tally(self, pointer: Data, scalar: CScalar, role: Role) -> bool:
        """Whether rays change it only in this way, as far as is known."""
        if scalar == ADDRESS or not isinstance(pointer, (Spot, Roaming) if role == "sum" else Spot):
            return False
        reach = reach_of(pointer, scalar.size)
        return not reach.has_local and self._lessons.roles(reach) <= {role}

    def is_stale(self, pointer: Data, scalar: CScalar) -> bool:
        """Whether another ray may have left its value."""
        if not isinstance(pointer, Spot | Roaming) or not self._lessons.roles(reach_of(pointer, scalar.size)):
            return False
        cell = self.state.get(pointer.owner, {}).get(pointer.offset) if isinstance(pointer, Spot) else None
        return cell is None or cell.is_set is not ONE

    def counter(self, pointer: Data, scalar: CScalar) -> Span | None:
        if not isinstance(pointer, Spot) or scalar.is_real:
            return None
        reach = reach_of(pointer, scalar.size)
        return reach.spans[0] if self._lessons.roles(reach) == {"sum"} else None

    def watch(self, counter: Span, scalar: CScalar, bound: Known | None) -> None:
        """It is taken to stay below `bound`, or else as it is. An alarm sounds if it does not."""
        first = self._first(counter.owner, counter.offsets.start, scalar)
        room = bound.value - first.value if bound and isinstance(first, Known) else 0
        self._usage.watches(counter, math.ceil(min(room, NO_LIMIT)) - 1 if room > 0 else 0)

    @contextmanager
    def trusting(self, counters: set[Span]) -> Iterator[None]:
        """Meanwhile these watched ones read as INITIALIZE left them, or if they are numbered, as this ray did."""
        outer, self._trusted = self._trusted, self._trusted | counters
        try:
            yield
        finally:
            self._trusted = outer

    def settle(self, pointer: Data, scalar: CScalar, role: Role, limit: Known) -> bool:
        """Whether it is one element of a table, or of each of its rows, that C holds to a limit.

        The first ray would do that for all others, so it is done here.
        """
        if not isinstance(pointer, Spot | Roaming) or not self._is_constant(pointer, scalar.size):
            return False
        spans = (reach := reach_of(pointer, scalar.size)).spans
        if self._sections.put_out or any(
            span.owner.type or (len(span.offsets) > 1 and span.offsets.step == scalar.size) for span in spans
        ):
            return False
        self._usage.read.add(reach)
        for owner, offset in ((span.owner, offset) for span in spans for offset in span.offsets):
            if isinstance(first := self._first(owner, offset, scalar), Known):
                if first.value < limit.value if role == "highest" else first.value > limit.value:
                    self._lessons.settled[owner, offset, scalar] = limit
                    self._usage.is_void = True
        return True

    def tally(self, pointer: Data, scalar: CScalar, role: Role, amount: Number) -> None:
        self._usage.changes(reach := reach_of(pointer := self._valid(pointer), scalar.size), role)
        if (room := self._lessons.watched.get(span := reach.spans[0])) is not None:
            number = Known(self._usage.counters.setdefault(span, len(self._usage.counters)))
            count = self._out.let("whole", "memory.count({0}, {1})", number, amount, stays=True)
            self.state |= {own: {0: Cell(LONG, count)}} if (own := self._lessons.numbered.get(span)) else {}
            self._alarm(
                self._out.let("truth", "{0} > {1}", count, Known(room, False)),
                self._stale(span.owner, span.offsets.start).reason,
            )
        if isinstance(pointer, Roaming):
            self._arrays.add(pointer, scalar, amount)
        elif pointer.owner.address is not None:
            if role == "sum":
                extent = Extent(pointer.owner, pointer.offset, pointer.offset + scalar.size)
                self._arrays.add(Address(extent, pointer.offset), scalar, amount)
            else:
                self._keep(pointer, Cell(scalar, amount), role)

    def _changed(self, place: Span, scalar: CScalar, first: Data) -> Cell:
        if place not in self._trusted:
            return super()._changed(place, scalar, first)
        if (own := self._lessons.numbered.get(place)) is None or self._lessons.watched[place] < NO_LIMIT:
            return Cell(scalar, first)
        added = self.state.get(own, {}).get(0) or Cell(LONG, ZERO, ZERO)
        total = arithmetic.binary(self._out, "+", Value(LONG, first), Value(LONG, added.data))
        return Cell(scalar, total.data, ONE if added.is_set is ONE else ZERO)
