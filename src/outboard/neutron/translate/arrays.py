"""Accesses whose addresses differ between rays: to constant tables, to tallies, and to a ray's own arrays."""

from collections.abc import Callable
from typing import NamedTuple

from outboard.neutron.translate import arithmetic
from outboard.neutron.translate.datatypes import ADDRESS, DOUBLE, INT, CScalar
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.indices import Indices
from outboard.neutron.translate.pointers import Pointers, extents_of, offsets_of, reach_of
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.residual import Writer
from outboard.neutron.translate.sharing import Usage
from outboard.neutron.translate.values import (
    Address,
    Data,
    Extent,
    Known,
    Name,
    Number,
    Operand,
    Pool,
    Reach,
    Roaming,
    Spot,
    Targets,
)

MARK, IS_UNMARKED = "{0}[{1}] = 1", "{0}[{1}] == 0"
_UNKNOWN = "follows a pointer to memory whose size is not known"
_MOST_POINTERS = 2**18


class _Rows(NamedTuple):
    """Pointers to the evenly spaced rows of one block, as a DArray2d has. They need no table on the device."""

    table: Extent
    start: int
    factor: int
    first: Address
    step: int


class _Links(NamedTuple):
    """Any table of pointers. Unused entries may hold what the stack did, and those of unknown memory count as null."""

    by_offset: dict[Extent, dict[int, Address]]
    targets: Targets
    may_be_null: bool
    has_unknown: bool


class Arrays:
    def __init__(
        self, out: Writer, pointers: Pointers, image: Image, usage: Usage, alarm: Callable[[Number, str], None]
    ) -> None:
        self._out, self._pointers, self._image, self._usage, self._alarm = out, pointers, image, usage, alarm
        self._indices = Indices(out, pointers)
        self._typed = set[tuple[CScalar, Reach]]()  # accesses to a ray's own arrays, which have a pool for each type

    def _read(self, pool: Pool, index: Operand, stays: bool) -> Name:
        kind = arithmetic.kind_of(pool.scalar)
        return self._out.let(
            kind, f"{'float' if kind == 'real' else 'int'}({{0}}[{{1}}])", pool, index, is_costly=True, stays=stays
        )

    def constant(self, pointer: Roaming, scalar: CScalar) -> Data:
        if scalar == ADDRESS:
            return self._link(pointer)
        index, extents = self._indices.of(pointer, scalar.size)
        name = self._read(self._usage.uses(Pool("table", scalar), extents), index, False)
        if scalar == DOUBLE:
            self._usage.loads[name] = reach_of(pointer, scalar.size)
        return name

    def _link(self, pointer: Roaming) -> Data:
        """A pointer from a table of them."""
        if (reach := reach_of(pointer, ADDRESS.size)) not in self._usage.lessons.links:
            self._usage.lessons.links[reach] = self._links(offsets_of(pointer, ADDRESS.size))
        if isinstance(found := self._usage.lessons.links[reach], _Rows):
            parts = Address(found.table, found.start - pointer.shift), Known(found.factor, False), found.first
            base = self._out.let("whole", "({0} - {1}) * {2} + {3}", pointer.base, *parts)
            return Roaming(base, frozenset([(found.first.extent, found.first.offset % found.step)]), found.step)
        links, targets, may_be_null, has_unknown = found
        if not targets:
            self._alarm(Known(has_unknown), _UNKNOWN)
            return Known(0)
        for extent, own in links.items():
            self._usage.links.setdefault(extent, {}).update(own)
        index, extents = self._indices.of(pointer, ADDRESS.size)
        base = self._read(self._usage.uses(Pool("table", ADDRESS), extents), index, False)
        if has_unknown:
            self._alarm(self._out.let("truth", "{0} == 0", base), _UNKNOWN)
        return Roaming(base, targets, may_be_null=may_be_null)

    def _links(self, places: list[tuple[Extent, range]]) -> _Rows | _Links:
        if sum(len(offsets) for _, offsets in places) > _MOST_POINTERS:
            raise Untranslatable(f"reads a table of over {_MOST_POINTERS:,} pointers")
        tables = [(extent, offsets, self._image.pointers(extent.owner, offsets)) for extent, offsets in places]
        if len(tables) == 1 and (rows := self._rows(*tables[0])):
            return rows
        links: dict[Extent, dict[int, Address]] = {extent: {} for extent, _ in places}
        every, unknown = sum(len(offsets) for _, offsets in places), list[Spot]()
        for extent, offsets, spots in tables:
            for offset, spot in zip(offsets, spots, strict=True):
                if isinstance(spot, Spot) and spot.owner.size is not None:
                    links[extent][offset] = Address(self._pointers.extent(spot), spot.offset)
                elif isinstance(spot, Spot) and self._image.read(spot.owner, 0, INT):
                    unknown.append(spot)
        if unknown and len(unknown) == every:
            self._pointers.extent(unknown[0])  # which refuses it
        targets = frozenset(address for own in links.values() for address in own.values())
        return _Links(links, targets, sum(map(len, links.values())) < every, bool(unknown))

    def _rows(self, table: Extent, offsets: range, pointers: list[Known | Spot]) -> _Rows | None:
        spots = [each for each in pointers if isinstance(each, Spot) and each.owner.size is not None]
        if len(spots) < max(len(pointers), 2) or len({self._pointers.extent(each) for each in spots}) > 1:
            return None
        first, step = spots[0], spots[1].offset - spots[0].offset
        if (
            step <= 0
            or step % offsets.step
            or any(each.offset != first.offset + k * step for k, each in enumerate(spots))
        ):
            return None
        return _Rows(table, offsets[0], step // offsets.step, Address(self._pointers.extent(first), first.offset), step)

    def add(self, pointer: Roaming | Address, scalar: CScalar, amount: Number) -> None:
        index, extents = self._indices.tight(pointer, scalar.size)
        self._out.effect(
            "memory.add(ray, {0}, {1}, {2})", self._usage.uses(Pool("sums", scalar), extents), index, amount
        )

    def _own(self, pointer: Roaming | Address, scalar: CScalar, is_marked: bool) -> tuple[Pool, Operand, Pool | None]:
        """With the marks that say which elements the ray has written, if the array stands for a shared one."""
        if scalar == ADDRESS:
            raise Untranslatable("keeps pointers in an array of its own")
        reach = reach_of(
            Spot(pointer.extent.owner, pointer.offset) if isinstance(pointer, Address) else pointer, scalar.size
        )
        if any(other.meets(span) for its, other in self._typed if its != scalar for span in reach.spans):
            raise Untranslatable("uses one piece of memory for two types")
        self._typed.add((scalar, reach))
        index, extents = self._indices.of(pointer, scalar.size)
        is_marked &= not all(each.owner.is_local for each in extents)
        marks = self._usage.uses(Pool("marks", scalar), extents) if is_marked else None
        return self._usage.uses(Pool("own", scalar), extents), index, marks

    def load(self, pointer: Roaming | Address, scalar: CScalar, is_marked: bool) -> Name:
        pool, index, marks = self._own(pointer, scalar, is_marked)
        extents = [pointer.extent] if isinstance(pointer, Address) else extents_of(pointer)
        self._usage.read_back.update(extents)
        if marks:
            name = min(each.owner.name_at(each.start) for each in extents)
            self._alarm(
                self._out.let("truth", IS_UNMARKED, marks, index, stays=True),
                f"reads what an earlier ray left in `{name}`",
            )
        return self._read(pool, index, True)

    def store(self, pointer: Roaming | Address, scalar: CScalar, data: Data, is_marked: bool) -> None:
        pool, index, marks = self._own(pointer, scalar, is_marked)
        self._out.effect("{0}[{1}] = {2}", pool, index, arithmetic.widened(self._out, arithmetic.number(data)))
        if marks:
            self._out.effect(MARK, marks, index)
