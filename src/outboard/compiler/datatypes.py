"""The types of whole values: what a kernel is specialised on, and what a variable holds."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import GenericAlias
from typing import Any, TypeAlias, get_args

import numpy as np

from outboard.compiler.fixed import Fixed
from outboard.compiler.ir.scalars import Scalar


class ArrayBase:
    """What the compiler knows of a device array. `ob.Array[dtype]` and `ob.Array[dtype, rank]` are annotations."""

    __slots__ = ()
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    _type: "ArrayType"
    _planes: list[Any]  # NumPy's views of the elements: one, or one for each number of a struct

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return tuple(self._planes[0].shape)

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or a struct class."""
        element = self._type.element
        return element.dtype if isinstance(element, Scalar) else element

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._type.rank

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self._planes[0])


@dataclass(frozen=True)
class ArrayType:
    """`element` is a scalar type or a struct class. `unit_axis` is known to have a stride of one element."""

    element: Scalar | type
    rank: int
    unit_axis: int | None = None

    def __str__(self) -> str:
        name = self.element.__name__ if isinstance(self.element, type) else self.element
        return f"a {self.rank}-dimensional array of {name}"


@dataclass(frozen=True)
class RecordType:
    """A tuple, a `Fixed` or a struct: `cls` says which."""

    cls: type
    items: tuple["Type", ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.cls, self.items))

    @cached_property
    def _outline(self) -> "RecordType":
        return record_type(self.cls, tuple(map(outline, self.items)))

    def __str__(self) -> str:
        if self.cls is tuple:
            return f"a tuple ({', '.join(map(str, self.items))})"
        return f"a fixed array of length {len(self.items)}" if self.cls is Fixed else f"a {self.cls.__name__}"


@dataclass(frozen=True, eq=False)
class Static:
    """Something known at compile time that has no value on the device: None, a func, a dtype, a module."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and type(self.value) is type(other.value) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return f"`{getattr(self.value, '__name__', self.value)}`"


Type: TypeAlias = Scalar | ArrayType | RecordType | Static
_ANY_NUMBER = Scalar("b", 8)
record_type = lru_cache(maxsize=4096)(RecordType)  # equal types are then mostly one object, and quick to compare


def without_layout(t: Type) -> Type:
    if isinstance(t, RecordType):
        return record_type(t.cls, tuple(map(without_layout, t.items)))
    return ArrayType(t.element, t.rank) if isinstance(t, ArrayType) else t


def outline(t: Type) -> Type:
    """A type without its layouts and number types. Values can share a variable if their outlines are equal."""
    if isinstance(t, Scalar):
        return _ANY_NUMBER
    return t._outline if isinstance(t, RecordType) else without_layout(t)


def is_instance(t: Type, classes: Any) -> bool:
    """What `isinstance` says in a kernel. An array is both NumPy's and a device's."""
    if isinstance(t, Static):
        return isinstance(t.value, classes)
    if isinstance(t, ArrayType):
        named = classes if isinstance(classes, tuple) else get_args(classes) or (classes,)
        return issubclass(np.ndarray, classes) or any(isinstance(c, type) and issubclass(c, ArrayBase) for c in named)
    if isinstance(t, RecordType):
        return issubclass(t.cls, classes)
    return issubclass(type(t.dtype.type(0).item()) if t.weak or t.kind == "b" else t.dtype.type, classes)


def unit_axis(strides: tuple[int, ...], unit: int) -> int | None:
    """The last axis whose stride is `unit`."""
    return next((axis for axis in reversed(range(len(strides))) if strides[axis] == unit), None)
