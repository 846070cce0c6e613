"""The types of whole values: what a kernel is specialised on, and what a variable holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import GenericAlias
from typing import Any, TypeAlias

from outboard.compiler.scalars import Scalar


class Fixed(tuple[Any, ...]):
    """A small immutable array inside a struct. `ob.Fixed[np.float64, 3, 3]` declares such a field."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            return super().__getitem__(index)
        item = super().__getitem__(index[0])
        return item[index[1:] if len(index) > 2 else index[1]] if len(index) > 1 else item

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self[0].shape) if isinstance(self[0], Fixed) else (len(self),)


class ArrayBase:
    """What the compiler knows of a device array. `ob.Array[dtype]` and `ob.Array[dtype, rank]` are annotations."""

    __slots__ = ()
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    _type: "ArrayType"
    _planes: list[Any]  # NumPy's views of the elements: one, or one for each number of a struct

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._planes[0].shape)

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or a struct class."""
        element = self._type.element
        return element.dtype if isinstance(element, Scalar) else element

    @property
    def ndim(self) -> int:
        return self._type.rank

    @property
    def size(self) -> int:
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


def _map_types(t: Type, scalar: Callable[[Scalar], Scalar]) -> Type:
    if isinstance(t, RecordType):
        return RecordType(t.cls, tuple(_map_types(item, scalar) for item in t.items))
    if isinstance(t, ArrayType):
        return replace(t, unit_axis=None)
    return scalar(t) if isinstance(t, Scalar) else t


def without_layout(t: Type) -> Type:
    return _map_types(t, lambda scalar: scalar)


def outline(t: Type) -> Type:
    """A type without its layouts and number types. Values can share a variable if their outlines are equal."""
    return _map_types(t, lambda scalar: _ANY_NUMBER)


def unit_axis(strides: tuple[int, ...], unit: int) -> int | None:
    """The last axis whose stride is `unit`."""
    return next((axis for axis in reversed(range(len(strides))) if strides[axis] == unit), None)
