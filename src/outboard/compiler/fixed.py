"""`ob.Fixed`, whose operators are written in the language, so that kernels and plain Python share them."""

from types import GenericAlias
from typing import Any, Self

import numpy as np

from outboard.compiler.functions import func


@func
def _add(x: Any, y: Any) -> Any:
    return x + y


@func
def _subtract(x: Any, y: Any) -> Any:
    return x - y


@func
def _multiply(x: Any, y: Any) -> Any:
    return x * y


@func
def _divide(x: Any, y: Any) -> Any:
    return x / y


@func
def _is_deeper(x: Any, y: Any) -> bool:
    if isinstance(x, tuple) and isinstance(y, tuple):
        return _is_deeper(x[0], y[0])
    return isinstance(x, tuple)


@func
def _each(operation: Any, x: Any, y: Any) -> Any:
    """The last axes pair up, as NumPy's do."""
    if isinstance(x, np.ndarray) or isinstance(y, np.ndarray):
        return operation(np.asarray(x), np.asarray(y))
    if _is_deeper(x, y):
        return Fixed(tuple(_each(operation, a, y) if isinstance(a, tuple) else operation(a, y) for a in x))
    if _is_deeper(y, x):
        return Fixed(tuple(_each(operation, x, b) if isinstance(b, tuple) else operation(x, b) for b in y))
    pairs = tuple(zip(x, y, strict=True))
    return Fixed(tuple(_each(operation, a, b) if isinstance(a, tuple) else operation(a, b) for a, b in pairs))


@func
def product(x: Any, y: Any) -> Any:
    """Of vectors and matrices."""
    if isinstance(x, np.ndarray) or isinstance(y, np.ndarray):
        return np.asarray(x) @ np.asarray(y)
    if isinstance(x[0], tuple):
        return Fixed(tuple(product(row, y) for row in x))
    terms = tuple(Fixed(b) * a if isinstance(b, tuple) else a * b for a, b in zip(x, y, strict=True))
    return sum(terms[1:], terms[0])


@func
def transposed(m: Any) -> Any:
    return Fixed(tuple(zip(*m, strict=True))) if isinstance(m[0], tuple) else m


class Fixed(tuple[Any, ...]):
    """A small immutable array, made of nested tuples or an array. `ob.Fixed[np.float64, 3, 3]` declares a field.

    See docs/language.md#small-vectors-and-matrices.
    """

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __new__(cls, items: Any) -> Self:
        return super().__new__(cls, (cls(x) if isinstance(x, tuple | list | np.ndarray) else x for x in items))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            return super().__getitem__(index)
        if any(isinstance(part, slice) for part in index):
            raise TypeError("an ob.Fixed takes one slice, or an integer for each axis; for a column, write `m.T[j]`")
        item = super().__getitem__(index[0])
        return item[index[1:] if len(index) > 2 else index[1]] if len(index) > 1 else item

    @property
    def shape(self) -> tuple[int, ...]:
        """As NumPy's."""
        return (len(self), *self[0].shape) if isinstance(self[0], Fixed) else (len(self),)

    @property
    def T(self) -> Any:
        """The transpose."""
        return transposed(self)

    @func
    def __neg__(self) -> Any:
        return Fixed(tuple(-item for item in self))

    @func
    def __add__(self, other: Any) -> Any:
        return _each(_add, self, other)

    @func
    def __radd__(self, other: Any) -> Any:
        return _each(_add, other, self)

    @func
    def __sub__(self, other: Any) -> Any:
        return _each(_subtract, self, other)

    @func
    def __rsub__(self, other: Any) -> Any:
        return _each(_subtract, other, self)

    @func
    def __mul__(self, other: Any) -> Any:
        return _each(_multiply, self, other)

    @func
    def __rmul__(self, other: Any) -> Any:
        return _each(_multiply, other, self)

    @func
    def __truediv__(self, other: Any) -> Any:
        return _each(_divide, self, other)

    @func
    def __rtruediv__(self, other: Any) -> Any:
        return _each(_divide, other, self)

    @func
    def __matmul__(self, other: Any) -> Any:
        return product(self, other) if isinstance(other, tuple | np.ndarray) else other.__rmatmul__(self)

    @func
    def __rmatmul__(self, other: Any) -> Any:
        return product(other, self)
