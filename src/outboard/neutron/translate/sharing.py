"""How a TRACE uses the memory that all rays share, and whether those uses can go together.

A place is constant, a tally, or scratch. Which it is shows only once all the code has been seen, so a translation
starts again whenever it learns that it took one for another.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from outboard.neutron.translate.datatypes import CScalar
from outboard.neutron.translate.refusals import Again
from outboard.neutron.translate.translation import Printf, Role
from outboard.neutron.translate.values import Address, Cell, Extent, Known, Name, Owner, Pool, Reach, Span

NO_LIMIT = 2**62


@dataclass
class Lessons:
    """What one attempt at a translation passes on to the next."""

    changed: dict[Owner, dict[Span, set[Role]]] = field(default_factory=dict)
    made: set[Span] = field(default_factory=set)  # those of the changes that the last attempt made
    statics: set[str] = field(default_factory=set)  # the functions that change static variables of their own
    numbered: dict[Span, Owner] = field(default_factory=dict)  # watched counters, with where a ray keeps its own count
    indexed: dict[Owner, list[Extent]] = field(default_factory=dict)  # arrays that each ray must have in memory
    carried: dict[Hashable, dict[tuple[Owner, int], Cell]] = field(default_factory=dict)  # by each loop that stays one
    locals: dict[Hashable, Owner] = field(default_factory=dict)
    links: dict[Reach, Any] = field(default_factory=dict)  # what is known of tables of pointers
    settled: dict[tuple[Owner, int, CScalar], Known] = field(default_factory=dict)  # in place of what INITIALIZE left
    watched: dict[Span, int] = field(default_factory=dict)  # counters, with how far each may grow and change nothing

    def roles(self, reach: Reach) -> set[Role]:
        owners = reach.by_owner.keys() & self.changed.keys()
        return {
            role for owner in owners for span, its in self.changed[owner].items() if reach.meets(span) for role in its
        }

    def of_scratch(self) -> "Lessons":
        """Only which places rays write to."""
        return Lessons(
            {
                owner: {span: roles for span, roles in spans.items() if "scratch" in roles}
                for owner, spans in self.changed.items()
            }
        )

    def in_memory(self, owner: Owner, offset: int) -> Extent | None:
        return next((each for each in self.indexed.get(owner, ()) if each.start <= offset < each.stop), None)

    def widest(self, extent: Extent) -> Extent:
        held = self.in_memory(extent.owner, extent.start)
        return held if held and extent.stop <= held.stop else extent

    def put_in_memory(self, extents: Iterable[Extent]) -> None:
        for owner, start, stop in extents:
            known = self.indexed.get(owner, [])
            joined = [each for each in known if each.start < stop and start < each.stop]
            whole = Extent(
                owner, min([start, *(each.start for each in joined)]), max([stop, *(each.stop for each in joined)])
            )
            self.indexed[owner] = [*(each for each in known if each not in joined), whole]
        self.carried = {key: {} for key in self.carried}
        raise Again


@dataclass
class Usage:
    """Of one attempt. It `is_void` if it has changed what it had taken for constant."""

    lessons: Lessons
    is_void: bool = False
    pools: dict[Pool, dict[Extent, None]] = field(default_factory=dict)
    links: dict[Extent, dict[int, Address]] = field(default_factory=dict)  # the pointers in a table, by offset
    kept: dict[tuple[Owner, int, CScalar, Role], int] = field(
        default_factory=dict
    )  # extremes and last values, numbered
    alarms: dict[str, int] = field(default_factory=dict)  # reasons, numbered from 1
    messages: dict[Printf, int] = field(default_factory=dict)
    read_back: set[Extent] = field(default_factory=set)  # shared arrays that a ray writes, and then reads
    counters: dict[Span, int] = field(default_factory=dict)  # the watched ones, numbered
    loads: dict[Name, Reach] = field(default_factory=dict)  # from tables of reals
    read: set[Reach] = field(default_factory=set)  # as constant

    def changes(self, reach: Reach, role: Role) -> None:
        changed = self.lessons.changed
        self.lessons.made.update(reach.spans)
        new = [
            span
            for span in reach.spans
            if not span.owner.is_local and role not in changed.get(span.owner, {}).get(span, ())
        ]
        if new:
            read = (
                span
                for each in self.read
                for owner in each.by_owner.keys() & reach.by_owner.keys()
                for span in each.by_owner[owner]
            )
            self.is_void |= bool(self.lessons.roles(reach) - {role}) or any(map(reach.meets, read))
        for span in new:
            changed.setdefault(span.owner, {}).setdefault(span, set()).add(role)

    def watches(self, span: Span, room: int) -> None:
        if room < self.lessons.watched.get(span, math.inf):
            self.lessons.watched[span], self.is_void = room, True

    def numbers(self, span: Span) -> None:
        """A ray that adds to this counter is to know what it came to."""
        if span not in self.lessons.numbered:
            self.lessons.numbered[span], self.is_void = Owner("a count", 8, content=b""), True
        self.watches(span, NO_LIMIT)

    def envelope(self, table: Pool, reach: Reach, is_ceiling: bool) -> Pool:
        owned = (extent for extent in self.pools[table] if extent.owner in reach.by_owner)
        return self.uses(table._replace(envelope=(reach, is_ceiling)), owned)

    def uses(self, pool: Pool, extents: Iterable[Extent]) -> Pool:
        self.pools.setdefault(pool, {}).update(dict.fromkeys(extents))
        return pool
