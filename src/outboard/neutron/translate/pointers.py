"""Pointers' arithmetic, and what each may point at."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from outboard.neutron.translate import arithmetic
from outboard.neutron.translate.datatypes import LONG
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.residual import Writer
from outboard.neutron.translate.values import (
    ONE,
    ZERO,
    Address,
    Data,
    Extent,
    Known,
    Name,
    Number,
    Operand,
    Owner,
    Poison,
    Reach,
    Roaming,
    Span,
    Spot,
    Targets,
    Value,
    reach_at,
)

_EXACT_OFFSETS = 4  # that a loop may add to a pointer's targets in one extent, before it is taken to stride
_remembered = lru_cache(maxsize=512)  # a table may have thousands of rows


def is_null(data: Data) -> bool:
    return isinstance(data, Known) and not data.value


@_remembered
def _moved(targets: Targets, shift: int, stride: int) -> Targets:
    return frozenset((extent, (offset + shift) % stride if stride else offset + shift) for extent, offset in targets)


@_remembered
def _extents(targets: Targets) -> frozenset[Extent]:
    return frozenset(extent for extent, _ in targets)


def extents_of(pointer: Roaming) -> frozenset[Extent]:
    return _extents(pointer.targets)


@_remembered
def _united(parts: frozenset[Targets], stride: int, in_loop: bool) -> tuple[Targets, int]:
    targets = frozenset[tuple[Extent, int]]().union(*parts)
    firsts = dict(targets)
    if in_loop and len(targets) > _EXACT_OFFSETS * len(firsts):
        stride = math.gcd(stride, *(offset - firsts[extent] for extent, offset in targets))
    return _moved(targets, 0, stride), stride


def owners_of(pointer: Data) -> set[Owner]:
    if isinstance(pointer, Roaming):
        return {extent.owner for extent, _ in pointer.targets}
    return {pointer.owner} if isinstance(pointer, Spot) else set()


@_remembered
def _offsets(targets: Targets, stride: int, size: int) -> tuple[list[tuple[Extent, range]], Reach]:
    found = [
        (
            extent,
            range(extent.start + (at - extent.start) % stride, extent.stop - size + 1, stride)
            if stride
            else range(at, at + 1),
        )
        for extent, at in sorted(targets, key=lambda target: (target[0].owner.serial, *target[0][1:], target[1]))
    ]
    return found, Reach(Span(extent.owner, offsets, size) for extent, offsets in found)


def offsets_of(pointer: Roaming, size: int) -> list[tuple[Extent, range]]:
    """Where `size` bytes may be read through it, in a fixed order."""
    return _offsets(_moved(pointer.targets, pointer.shift, 0), pointer.stride, size)[0]


def reach_of(pointer: Spot | Roaming, size: int) -> Reach:
    if isinstance(pointer, Spot):
        return reach_at(pointer.owner, pointer.offset, size)
    return _offsets(_moved(pointer.targets, pointer.shift, 0), pointer.stride, size)[1]


class Pointers:
    """`widest` gives the extent that stands for one in the kernel."""

    def __init__(self, out: Writer, widest: Callable[[Extent], Extent]) -> None:
        self._out, self._widest = out, widest

    def extent(self, spot: Spot) -> Extent:
        if spot.owner.size is None:
            raise Untranslatable(f"indexes {spot.owner.name}, whose size is not known")
        return self._widest(spot.bounds or spot.owner.array_at(spot.offset))

    def address(self, pointer: Data) -> Operand:
        if isinstance(pointer, Spot):
            return Address(self.extent(pointer), pointer.offset)
        if isinstance(pointer, Roaming):
            return (
                self._out.let("whole", "{0} + {1}", pointer.base, Known(pointer.shift))
                if pointer.shift
                else pointer.base
            )
        return arithmetic.number(pointer)

    def shifted(self, pointer: Data, count: Number, size: int) -> Data:
        """`count` elements of `size` bytes further on."""
        if isinstance(pointer := arithmetic.usable(pointer), Known):
            return Known(pointer.value + count.value * size) if isinstance(count, Known) else pointer
        if isinstance(count, Known):
            by = int(count.value) * size
            if isinstance(pointer, Spot):
                return Spot(pointer.owner, pointer.offset + by, pointer.bounds)
            assert isinstance(pointer, Roaming)
            return replace(pointer, shift=pointer.shift + by)
        step = self._out.let("whole", "{0} * {1}", count, Known(size))
        stride, rest = max(count.lattice[0] * size, 1), count.lattice[1] * size
        if isinstance(pointer, Spot):
            base = self._out.let("whole", "{0} + {1}", self.address(pointer), step)
            return Roaming(base, frozenset([(self.extent(pointer), (pointer.offset + rest) % stride)]), stride)
        assert isinstance(pointer, Roaming)
        base, stride = self._out.let("whole", "{0} + {1}", pointer.base, step), math.gcd(pointer.stride, stride)
        return Roaming(base, _moved(pointer.targets, rest, stride), stride, pointer.shift)

    def truth(self, pointer: Data) -> Number:
        if isinstance(pointer := arithmetic.usable(pointer), Roaming) and pointer.may_be_null and not pointer.shift:
            return arithmetic.truth(self._out, pointer.base)
        return ZERO if is_null(pointer) else ONE

    def as_numbers(self, left: Data, right: Data) -> tuple[Value, Value]:
        """Two numbers that compare and differ as the pointers do."""
        left, right = arithmetic.usable(left), arithmetic.usable(right)
        if is_null(left) or is_null(right):
            return Value(LONG, self.truth(left)), Value(LONG, self.truth(right))
        if isinstance(left, Spot) and isinstance(right, Spot):
            starts = left.owner.address, right.owner.address  # one past an array, a pointer has another owner
            apart = starts[1] - starts[0] if starts[0] and starts[1] else 0 if left.owner is right.owner else 2**48
            return Value(LONG, Known(left.offset, False)), Value(LONG, Known(right.offset + apart, False))
        a, b = (self._out.let("whole", "{0}", self._beside(*pair)) for pair in ((left, right), (right, left)))
        return Value(LONG, a), Value(LONG, b)

    def _beside(self, pointer: Data, other: Data) -> Operand:
        if isinstance(pointer, Spot) and isinstance(other, Roaming):
            for extent in extents_of(other):
                starts = pointer.owner.address, extent.owner.address
                offset = pointer.offset + (starts[0] - starts[1] if starts[0] and starts[1] else 0)
                if (extent.owner is pointer.owner or all(starts)) and extent.start <= offset <= extent.stop:
                    return Address(extent, offset)
        return self.address(pointer)

    def either(self, options: list[Data], in_loop: bool) -> Roaming | Poison:
        """A new pointer that may be any of these."""
        parts, stride = set[Targets](), 0
        for option in options:
            if isinstance(option, Roaming):
                parts.add(_moved(option.targets, option.shift, 0))
                stride = math.gcd(stride, option.stride)
            elif isinstance(option, Spot) and option.owner.size is not None:
                parts.add(frozenset([(self.extent(option), option.offset)]))
            elif not is_null(option):
                return Poison("chooses for each ray between functions, or pointers to memory of unknown size")
        may_be_null = any(is_null(each) or (isinstance(each, Roaming) and each.may_be_null) for each in options)
        return Roaming(self._out.name("whole"), *_united(frozenset(parts), stride, in_loop), 0, may_be_null)

    def is_at(self, pointer: Roaming, extent: Extent, offset: int) -> Name:
        return self._out.let("truth", "{0} == {1}", pointer.base, Address(extent, offset - pointer.shift))
