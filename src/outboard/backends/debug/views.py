"""Arrays as a kernel on the debug device sees them: always bounds-checked, and converting as `astype` does."""

import math
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase, ArrayType, RecordType, Type
from outboard.compiler.functions import interpreter
from outboard.compiler.ir.scalars import BOOL, F16, Scalar
from outboard.runtime import layouts, memory
from outboard.runtime.layouts import HostArray, as_shape, element_of

_UNSET_BYTE = 0xFF  # NaN in every float type


class FromEnd(int):
    """A negative index that is written as a constant."""


class View(ArrayBase):
    __slots__ = ("_element", "_planes", "_type")

    def __init__(self, element: Scalar | type, planes: list[HostArray]) -> None:
        self._element, self._planes = element, planes
        self._type = ArrayType(element, planes[0].ndim)

    @property
    def T(self) -> "View":
        return View(self._element, [plane.T for plane in self._planes])

    def __repr__(self) -> str:
        return repr(self._planes[0] if isinstance(self._element, Scalar) else [self[k] for k in range(len(self))])

    def _checked(self, index: Any) -> tuple[Any, ...]:
        parts = tuple(index) if isinstance(index, tuple) else (index,)
        gap = next((k for k, part in enumerate(parts) if part is ...), None)
        if gap is not None:
            parts = (*parts[:gap], *[slice(None)] * (self.ndim - len(parts) + 1), *parts[gap + 1 :])
        for axis, (part, extent) in enumerate(zip(parts, self.shape, strict=False)):
            if type(part) is not slice and not (-extent if type(part) is FromEnd else 0) <= part < extent:
                raise IndexError(f"{kernel_line()}index {part} is out of bounds for axis {axis} with size {extent}")
        return parts

    def __getitem__(self, index: Any) -> Any:
        parts, element = self._checked(index), self._element
        found = [plane[parts] for plane in self._planes]
        if isinstance(found[0], np.ndarray):
            return View(element, found)
        if isinstance(element, Scalar):
            return np.float32(found[0]) if element == F16 else bool(found[0]) if element == BOOL else found[0]
        return layouts.as_record(structs.stored_type(element), iter(found))

    def __setitem__(self, index: Any, value: Any) -> None:
        parts, element = self._checked(index), self._element
        if isinstance(element, Scalar):
            self._planes[0][parts] = value if type(value) is self.dtype.type else structs.as_number(value, element)
            return
        for plane, number in zip(self._planes, _numbers(value, structs.stored_type(element)), strict=True):
            plane[parts] = number


def _numbers(value: Any, t: Type) -> Iterator[Any]:
    if isinstance(t, RecordType):
        for item, item_type in zip(structs.items_of(value), t.items, strict=True):
            yield from _numbers(item, item_type)
    elif isinstance(t, Scalar):
        number = structs.as_number(value, t)
        yield from (number.real, number.imag) if t.kind == "c" else (number,)


def kernel_line() -> str:
    """ "file:line: " of the innermost kernel or func that is running."""
    frame: Any = sys._getframe()
    while frame and "__ob" not in frame.f_code.co_freevars:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}: " if frame and interpreter.get() else ""


def _allocate(shape: Any, dtype: Any, fill: int) -> View:
    element = element_of(dtype)
    extents = as_shape([max(0, operator.index(n)) for n in (shape if isinstance(shape, tuple) else (shape,))])
    types = [element] if isinstance(element, Scalar) else layouts.plane_types(element)
    blocks = [memory.allocate(math.prod(extents) * t.size, zeroed=False) for t in types]
    for block in blocks:
        block.fill(fill)
    return View(element, [block.view(t.dtype).reshape(extents) for block, t in zip(blocks, types, strict=True)])


def scratch(shape: Any, dtype: Any) -> View:
    return _allocate(shape, dtype, _UNSET_BYTE)


def local(shape: Any, dtype: Any) -> View:
    return _allocate(shape, dtype, 0)
