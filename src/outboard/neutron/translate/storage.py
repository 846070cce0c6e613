"""A ray's view of C's memory: loads, stores and copies.

What a ray writes at a known address is a `Cell`, which costs the kernel no memory. That holds for shared memory too,
so scratch in DECLARE becomes the ray's own.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from outboard.neutron.translate import arithmetic
from outboard.neutron.translate.arrays import Arrays
from outboard.neutron.translate.datatypes import ADDRESS, INT, CScalar, Type, leaves, size_of
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.merging import Merging
from outboard.neutron.translate.pointers import Pointers, extents_of, offsets_of, reach_of
from outboard.neutron.translate.refusals import Carried, Untranslatable
from outboard.neutron.translate.residual import Writer
from outboard.neutron.translate.sections import Sections
from outboard.neutron.translate.sharing import Lessons, Usage
from outboard.neutron.translate.translation import Role
from outboard.neutron.translate.values import (
    ONE,
    ZERO,
    Address,
    Cell,
    Data,
    Extent,
    Known,
    Name,
    Number,
    Owner,
    Poison,
    Roaming,
    Span,
    Spot,
    are_same,
    reach_at,
)

State = dict[Owner, dict[int, Cell]]  # an inner dict is never changed, so states may share it
ORIGINAL = -(2**62)  # the offset of a pointer to shared memory, of which a large local is a copy but for its cells
_FEW_OWN, _FEW_CONSTANT = 8, 2  # places among which a pointer chooses by comparisons, and not through memory
_SMALL, _MOST_COPIED = 256, 1024  # bytes that are always copied one number at a time; numbers that can be
_WRITTEN = Cell(INT, ZERO)


class Storage:
    """`alarm` ends the run of rays for which a condition holds.

    While it `guesses`, as for a warning, a shared place reads as INITIALIZE left it. If a cache is taken to be empty,
    `uncached` is what the form without it does. The test of the cache's key then guesses too, and any other use of
    what an earlier ray left sounds an alarm.
    """

    def __init__(
        self,
        out: Writer,
        image: Image,
        usage: Usage,
        alarm: Callable[[Number, str], None],
        sections: Sections,
    ) -> None:
        self.state: State = {}
        self.guesses = False
        self.uncached: Lessons | None = None
        self.pointers = Pointers(out, usage.lessons.widest)
        self.merging = Merging(out, self.pointers)
        self._out, self._image, self._usage, self._lessons = out, image, usage, usage.lessons
        self._arrays, self._alarm, self._sections = Arrays(out, self.pointers, image, usage, alarm), alarm, sections

    @contextmanager
    def guessing(self) -> Iterator[None]:
        outer, self.guesses = self.guesses, True
        try:
            yield
        finally:
            self.guesses = outer

    def _first(self, owner: Owner, offset: int, scalar: CScalar) -> Known | Spot | None:
        return self._lessons.settled.get((owner, offset, scalar)) or self._image.read(owner, offset, scalar)

    def _valid(self, pointer: Data) -> Spot | Roaming:
        if not isinstance(pointer := arithmetic.usable(pointer), Spot | Roaming):
            self._alarm(ONE, "follows a null pointer")
            raise AssertionError
        return pointer

    def _is_constant(self, pointer: Spot | Roaming, size: int) -> bool:
        reach = reach_of(pointer, size)
        return not reach.has_local and not self._lessons.roles(reach)

    def _few(self, pointer: Roaming, size: int, most: int) -> list[tuple[Extent, int]]:
        """The places that it may point at; or none if they are many, or in memory."""
        every = ((extent, at) for extent, offsets in offsets_of(pointer, size) for at in offsets)
        places = list(itertools.islice(every, most + 1))
        is_few = len(places) <= most and not any(self._lessons.in_memory(extent.owner, at) for extent, at in places)
        return places if is_few else []

    def _require_in_memory(self, pointer: Roaming) -> None:
        extents = extents_of(pointer)
        if not all(extent in self._lessons.indexed.get(extent.owner, ()) for extent in extents):
            self._lessons.put_in_memory(extents)

    def load(self, pointer: Data, scalar: CScalar) -> Data:
        if isinstance(pointer := self._valid(pointer), Spot):
            return self._load_at(pointer, scalar)
        pointer = self._in_original(pointer, scalar.size) or pointer
        is_constant = self._is_constant(pointer, scalar.size)
        if places := self._few(pointer, scalar.size, _FEW_CONSTANT if is_constant else _FEW_OWN):
            return self._one_of(pointer, places, scalar)
        if is_constant:
            self._usage.read.add(reach_of(pointer, scalar.size))
            return self._arrays.constant(pointer, scalar)
        if self._lessons.roles(reach := reach_of(pointer, scalar.size)) - {"scratch"}:
            return self._stale(reach.spans[0].owner, reach.spans[0].offsets.start)
        self._require_in_memory(pointer)
        return self._load_own(pointer, scalar)

    def _load_own(self, pointer: Roaming | Address, scalar: CScalar) -> Name:
        for owner, start, _ in (cached := self._cached(pointer)):
            is_set = arithmetic.truth(self._out, self.state.get(owner, {}).get(start, Cell(INT, ZERO, ZERO)).is_set)
            self._alarm(arithmetic.negated(self._out, is_set), self._stale(owner, start).reason)
        return self._arrays.load(pointer, scalar, is_marked=not cached)

    def _store_own(self, pointer: Roaming | Address, scalar: CScalar, data: Data) -> None:
        for owner, start, _ in (cached := self._cached(pointer)):
            self.state[owner] = self.state.get(owner, {}) | {start: _WRITTEN}
        self._arrays.store(pointer, scalar, data, is_marked=not cached)

    def _cached(self, pointer: Roaming | Address) -> list[Extent]:
        """The arrays of a cache. A ray writes to one as a whole, so a cell at its start stands for marks."""
        extents = [pointer.extent] if isinstance(pointer, Address) else extents_of(pointer)
        shared = [extent for extent in extents if not extent.owner.is_local]
        is_cache = self.uncached and not any(self.uncached.in_memory(owner, start) for owner, start, _ in shared)
        return shared if is_cache else []

    def _in_original(self, pointer: Roaming, size: int) -> Roaming | None:
        """The same place in what a local was copied from, if neither has changed there."""
        if len(extents := extents_of(pointer)) != 1:
            return None
        ((owner, start, stop),) = extents
        cells = self.state.get(owner, {})
        if (
            ORIGINAL not in cells
            or not isinstance(original := cells[ORIGINAL].data, Spot)
            or any(start <= at < stop for at in cells)
        ):
            return None
        there = Extent(original.owner, original.offset + start, original.offset + stop)
        ends = Address(Extent(owner, start, stop), start), Address(there, there.start)
        targets = frozenset((there, offset + original.offset) for _, offset in pointer.targets)
        moved = replace(pointer, base=self._out.let("whole", "{0} + ({2} - {1})", pointer.base, *ends), targets=targets)
        return moved if self._is_constant(moved, size) else None

    def _one_of(self, pointer: Roaming, places: list[tuple[Extent, int]], scalar: CScalar) -> Data:
        found = None
        for extent, offset in places:
            cell = self.cell(self.state, extent.owner, offset, scalar) or Cell(scalar, self._blank(scalar))
            is_here = self.pointers.is_at(pointer, extent, offset)
            found = self.merging.chosen(is_here, cell, found, True) if found else cell
        assert found
        return self._checked(found, extent.owner, offset)

    @staticmethod
    def _blank(scalar: CScalar) -> Known:
        return Known(0.0) if scalar.is_real else ZERO

    def _load_at(self, spot: Spot, scalar: CScalar) -> Data:
        if extent := self._lessons.in_memory(spot.owner, spot.offset):
            return self._load_own(Address(extent, spot.offset), scalar)
        cell = self.cell(self.state, spot.owner, spot.offset, scalar)
        return self._checked(cell, spot.owner, spot.offset) if cell else self._blank(scalar)

    def _checked(self, cell: Cell, owner: Owner, offset: int) -> Data:
        is_set = arithmetic.truth(self._out, cell.is_set)
        is_cached = self.uncached and self._lessons.roles(reach_at(owner, offset, cell.scalar.size)) == {"scratch"}
        if (isinstance(is_set, Name) or is_cached) and not self.guesses:
            self._alarm(arithmetic.negated(self._out, is_set), self._stale(owner, offset).reason)
        return self._stale(owner, offset) if is_set is ZERO and not self.guesses else cell.data

    @staticmethod
    def _stale(owner: Owner, offset: int) -> Poison:
        return Poison(f"reads what an earlier ray left in `{owner.name_at(offset)}`", True)

    def cell(self, state: State, owner: Owner, offset: int, scalar: CScalar) -> Cell | None:
        """None for a local that has no value."""
        cells = state.get(owner, {})
        if found := cells.get(offset):
            if found.scalar == scalar:
                return found
            if found.scalar.size == scalar.size and {found.scalar.code, scalar.code} == {"i", "u"}:
                return Cell(scalar, arithmetic.converted(self._out, found.data, found.scalar, scalar), found.is_set)
        if self._overlaps(cells, offset, scalar.size):
            return Cell(scalar, Poison("uses one piece of memory for two types"))
        if not owner.is_local:
            return self._shared(Spot(owner, offset), scalar)
        if ORIGINAL not in cells:
            return None
        original = self._valid(self.pointers.shifted(cells[ORIGINAL].data, Known(offset), 1))
        if isinstance(original, Spot):
            found = self._shared(original, scalar)
            return found if found.is_set is ONE else Cell(scalar, self._stale(original.owner, original.offset))
        if not self._is_constant(original, scalar.size):
            return Cell(scalar, self._stale(owner, offset))
        return Cell(scalar, self.load(original, scalar))

    @staticmethod
    def _overlaps(cells: dict[int, Cell], offset: int, size: int) -> bool:
        return any(at in cells and at + cells[at].scalar.size > offset for at in range(offset - 7, offset + size))

    def _shared(self, spot: Spot, scalar: CScalar) -> Cell:
        """As INITIALIZE left it."""
        reach = reach_of(spot, scalar.size)
        data = self._first(spot.owner, spot.offset, scalar) or Poison("reads memory that is not there")
        if not self._lessons.roles(reach):
            self._usage.read.add(reach)
            return Cell(scalar, data)
        return self._changed(reach.spans[0], scalar, data)

    def _changed(self, place: Span, scalar: CScalar, first: Data) -> Cell:
        """What a place holds that other rays change."""
        return Cell(scalar, first, ZERO)

    def store(self, pointer: Data, scalar: CScalar, data: Data) -> None:
        if isinstance(pointer := self._valid(pointer), Spot):
            self._store_at(pointer, Cell(scalar, data), ONE)
        elif places := self._few(pointer, scalar.size, _FEW_OWN):
            for extent, offset in places:
                is_here = self.pointers.is_at(pointer, extent, offset)
                self._store_at(Spot(extent.owner, offset), Cell(scalar, data), is_here)
        else:
            self._usage.changes(reach_of(pointer, scalar.size), "scratch")
            self._require_in_memory(pointer)
            self._store_own(pointer, scalar, data)

    def _store_at(self, spot: Spot, cell: Cell, when: Number) -> None:
        owner, offset, size = spot.owner, spot.offset, cell.scalar.size
        if not owner.is_local:
            first = self._first(owner, offset, cell.scalar)
            if first and are_same(first, cell.data) and self._is_constant(spot, size):
                self._usage.read.add(reach_of(spot, size))
                return
            self._usage.changes(reach_of(spot, size), "scratch")
        if extent := self._lessons.in_memory(owner, offset):
            self._store_own(Address(extent, offset), cell.scalar, cell.data)
            return
        if owner.address is not None and self._sections.saves(owner, offset):
            self._keep(spot, cell, "scratch", when)
        cells = self.state.get(owner, {})
        if (offset not in cells or cells[offset].scalar.size != size) and self._overlaps(cells, offset, size):
            raise Untranslatable("uses one piece of memory for two types")
        if isinstance(when, Name):
            before = self.cell(self.state, owner, offset, cell.scalar) if owner.is_local else cells.get(offset)
            cell = self.merging.chosen(when, cell, before, not owner.is_local)
        self.state[owner] = cells | {offset: cell}

    def _keep(self, spot: Spot, cell: Cell, role: Role, when: Number = ONE) -> None:
        """For SAVE and FINALLY, which get an extreme, or the value that some ray left."""
        if cell.scalar == ADDRESS:
            raise Untranslatable(f"sets the pointer `{spot.owner.name_at(spot.offset)}`, which is used after the run")
        kept = self._usage.kept
        number = Known(kept.setdefault((spot.owner, spot.offset, cell.scalar, role), len(kept)))
        value = arithmetic.widened(self._out, arithmetic.number(cell.data))
        if role == "scratch":
            self._out.effect(
                "memory.leave({0}, float({1}), {2})", number, value, when if isinstance(when, Name) else Known(True)
            )
        else:
            self._out.effect(f"memory.reach(ray, {{0}}, {'-' * (role == 'lowest')}float({{1}}))", number, value)

    def copy(self, target: Data, source: Data, kind: Type) -> None:
        target, source, size = self._valid(target), self._valid(source), size_of(kind)
        if isinstance(target, Spot) and target.owner.is_local and (target.offset, size) == (0, target.owner.size):
            if size > _SMALL and self._shares(target.owner, source, size):
                return
        parts = list(itertools.islice(leaves(kind), _MOST_COPIED + 1))
        if len(parts) > _MOST_COPIED:
            raise Untranslatable(f"copies over {_MOST_COPIED:,} numbers at once")
        values = [self.load(self.pointers.shifted(source, Known(at), 1), scalar) for at, scalar in parts]
        for (at, scalar), data in zip(parts, values, strict=True):
            self.store(self.pointers.shifted(target, Known(at), 1), scalar, data)

    def _shares(self, copy: Owner, source: Spot | Roaming, size: int) -> bool:
        """Makes the copy by noting its original, if it can."""
        owners = reach_of(source, size).by_owner
        if any(owner in self._lessons.indexed for owner in (copy, *owners)):
            return False
        if isinstance(source, Roaming):
            if is_constant := self._is_constant(source, size):
                self.state[copy] = {ORIGINAL: Cell(ADDRESS, source)}
            return is_constant
        cells, start = self.state.get(source.owner, {}), source.offset
        taken = {
            at - start: Cell(cell.scalar, cell.data if cell.is_set is ONE else self._stale(source.owner, at))
            for at, cell in cells.items()
            if start <= at < start + size
        }
        if not source.owner.is_local:
            taken[ORIGINAL] = Cell(ADDRESS, source)
        elif ORIGINAL in cells:
            taken[ORIGINAL] = Cell(ADDRESS, self.pointers.shifted(cells[ORIGINAL].data, Known(start), 1))
        self.state[copy] = taken
        return True

    def require_scratch(self) -> None:
        """At the end: a shared array that rays write to must be one that only they read."""
        shared = (extents for owner, extents in self._lessons.indexed.items() if not owner.is_local)
        for extent in itertools.chain.from_iterable(shared):
            if extent not in self._usage.read_back or self._sections.saves(extent.owner, extent.start):
                raise Carried(f"stores results in `{extent.owner.name_at(extent.start)}` other than by adding to it")
