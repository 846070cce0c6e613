"""Arrays as a kernel on the debug device sees them: always bounds-checked, and converting as `astype` does."""

import math
import operator
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from outboard.backends.debug.conflicts import READS, REWRITES, WRITES, watch
from outboard.backends.debug.numbers import Literal
from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase, ArrayType, RecordType, Type
from outboard.compiler.functions import SAFE, Options
from outboard.compiler.ir.scalars import BOOL, F16, Scalar
from outboard.runtime import layouts, memory
from outboard.runtime.layouts import HostArray, as_shape, element_of

UNSET_BYTE = 0xFF  # NaN in every float type
options: ContextVar[Options] = ContextVar("options", default=SAFE)  # of the running function


def check(index: Any, extent: int, what: str) -> None:
    if not (0 <= index < extent or (-extent <= index < 0 and (type(index) is Literal or options.get().wraparound))):
        raise IndexError(f"index {index} is out of bounds for {what} with size {extent}")


class WatchedView(ArrayBase):
    """`depth` is how many parallel loops were open when its array was made; None if no item can write to that."""

    __slots__ = ("_addresses", "_depth", "_element", "_name", "_planes", "_type")

    def __init__(self, element: Scalar | type, planes: list[HostArray], name: str, depth: int | None) -> None:
        self._element, self._planes, self._name, self._depth = element, planes, name, depth
        self._type = ArrayType(element, planes[0].ndim)
        self._addresses: list[int] | None = None

    def _view(self, planes: list[HostArray]) -> "WatchedView":
        return WatchedView(
            self._element,
            planes,
            self._name if self._name.startswith("a view") else f"a view of {self._name}",
            self._depth,
        )

    @property
    def T(self) -> "WatchedView":
        return self._view([plane.T for plane in self._planes])

    def __repr__(self) -> str:
        return repr(self._planes[0] if isinstance(self._element, Scalar) else [self[k] for k in range(len(self))])

    def _checked(self, index: Any) -> tuple[Any, ...]:
        parts = tuple(index) if isinstance(index, tuple) else (index,)
        gap = next((k for k, part in enumerate(parts) if part is ...), None)
        if gap is not None:
            count = self.ndim - sum(part is not None for part in parts) + 1
            parts = (*parts[:gap], *[slice(None)] * count, *parts[gap + 1 :])
        for axis, (part, extent) in enumerate(zip([p for p in parts if p is not None], self.shape, strict=False)):
            if type(part) is not slice and not 0 <= part < extent:
                check(part, extent, f"axis {axis}")
        return parts

    def _touch(self, way: str, parts: tuple[Any, ...], planes: range = range(1)) -> None:
        if self._addresses is None:
            self._addresses = [plane.ctypes.data for plane in self._planes]
        for k in planes:
            steps = zip(parts, self.shape, self._planes[k].strides, strict=True)
            address = self._addresses[k] + sum(int(index) % extent * stride for index, extent, stride in steps)
            watch.get().touch(
                way, address, self._depth or 0, lambda: f"element [{', '.join(map(str, parts))}] of {self._name}"
            )

    def touch_all(self, way: str, index: Any = ...) -> None:
        if self._is_shared():
            grids = (np.broadcast_to(line, self.shape)[index] for line in np.indices(self.shape, sparse=True))
            for parts in zip(*(grid.ravel().tolist() for grid in grids), strict=True):
                self._touch(way, parts)

    def is_element(self, index: Any) -> bool:
        """Of an index with no array in it."""
        parts = self._checked(index)
        return len(parts) == self.ndim and not any(part is None or type(part) is slice for part in parts)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return (self[k] for k in reversed(range(len(self))))

    def _is_shared(self) -> bool:
        return self._depth is not None and len(watch.get().loops) > self._depth

    def __getitem__(self, index: Any) -> Any:
        parts, element = self._checked(index), self._element
        found = [plane[parts] for plane in self._planes]
        if isinstance(found[0], np.ndarray):
            return self._view(found)
        if not isinstance(element, Scalar):
            return self.read(parts, structs.stored_type(element), 0)
        if self._is_shared() and not watch.get().way:
            self._touch(READS, parts)
        return np.float32(found[0]) if element == F16 else bool(found[0]) if element == BOOL else found[0]

    def read(self, index: Any, t: Type, first: int) -> Any:
        """Of one struct, the part whose numbers begin in plane `first`."""
        parts, planes = self._checked(index), range(first, first + structs.stored_planes(t))
        if self._is_shared() and not watch.get().way:
            self._touch(READS, parts, planes)
        return layouts.as_record(t, (self._planes[k][parts] for k in planes))

    def field(self, name: str) -> "WatchedView | None":
        """That field of every struct."""
        found = structs.is_struct(self._element) and structs.stored_part(structs.stored_type(self._element), name)
        if not found or (element := structs.as_element(found[0])) is None:
            return None
        return WatchedView(
            element, self._planes[found[1] :][: structs.stored_planes(found[0])], self._name, self._depth
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(element := self._element, Scalar):
            self._store(index, [value if type(value) is self.dtype.type else structs.as_number(value, element)], 0)
        else:
            self.write(index, value, structs.stored_type(element), 0)

    def write(self, index: Any, value: Any, t: Type, first: int) -> None:
        self._store(index, list(_numbers(value, t)), first)

    def _store(self, index: Any, numbers: list[Any], first: int) -> None:
        parts, is_shared = self._checked(index), self._is_shared()
        for k, number in enumerate(numbers, first):
            before = is_shared and self._planes[k][parts].tobytes()
            self._planes[k][parts] = number
            if is_shared:
                way, is_news = watch.get().way, before != self._planes[k][parts].tobytes()
                if is_news or not way:
                    self._touch(way or (WRITES if is_news else REWRITES), parts, range(k, k + 1))


def _numbers(value: Any, t: Type) -> Iterator[Any]:
    if isinstance(t, RecordType):
        for item, item_type in zip(
            value if isinstance(value, WatchedView) else structs.items_of(value), t.items, strict=True
        ):
            yield from _numbers(item, item_type)
    elif isinstance(t, Scalar):
        number = structs.as_number(value, t)
        yield from (number.real, number.imag) if t.kind == "c" else (number,)


def _allocate(shape: Any, dtype: Any, fill: int, name: str) -> WatchedView:
    element = element_of(dtype)
    extents = as_shape([max(0, operator.index(n)) for n in (shape if isinstance(shape, tuple) else (shape,))])
    types = [element] if isinstance(element, Scalar) else layouts.plane_types(element)
    blocks = [memory.allocate(math.prod(extents) * t.size, zeroed=False) for t in types]
    for block in blocks:
        block.fill(fill)
    planes = [block.view(t.dtype).reshape(extents) for block, t in zip(blocks, types, strict=True)]
    return WatchedView(element, planes, name, len(watch.get().loops))


def scratch(shape: Any, dtype: Any) -> WatchedView:
    return _allocate(shape, dtype, UNSET_BYTE, "an `ob.scratch`")


def local(shape: Any, dtype: Any) -> WatchedView:
    return _allocate(shape, dtype, 0, "an `ob.local`")
