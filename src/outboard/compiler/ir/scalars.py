"""Scalar types and NumPy 2's rules for mixing them."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

_interned: dict[tuple[str, int, bool], "Scalar"] = {}


@dataclass(frozen=True, eq=False)
class Scalar:
    """A machine number. `kind` is NumPy's letter, or "p" for a pointer.

    A weak type is that of a Python number: it has 64 bits, but adopts the type of a NumPy number that it meets.
    A bool of more than 8 bits is a lane of a vector mask.
    """

    kind: str
    bits: int
    weak: bool = False

    def __new__(cls, kind: str, bits: int, weak: bool = False) -> "Scalar":
        """One object for each type, so that comparing and hashing, which happen constantly, are by identity."""
        return _interned.setdefault((kind, bits, weak), super().__new__(cls))

    def __str__(self) -> str:
        if self.weak:
            return {"f": "float", "c": "complex"}.get(self.kind, "int")
        return "pointer" if self.kind == "p" else self.dtype.name

    @cached_property
    def size(self) -> int:
        return self.bits // 8

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("?" if self.kind == "b" else f"{self.kind}{self.size}")

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @cached_property
    def strong(self) -> "Scalar":
        return Scalar(self.kind, self.bits) if self.weak else self

    @cached_property
    def real(self) -> "Scalar":
        """The type of one component of a complex number; any other type itself."""
        return Scalar("f", self.bits // 2, self.weak) if self.kind == "c" else self

    @cached_property
    def loaded(self) -> "Scalar":
        """The type in which a stored element is computed on."""
        return F32 if self == F16 else self

    @cached_property
    def limits(self) -> tuple[int, int]:
        low = -(1 << self.bits - 1) if self.kind == "i" else 0
        return low, low + (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        low = self.limits[0]
        return (value - low) % (1 << self.bits) + low


BOOL = Scalar("b", 8)
U8, U16, U32, U64 = (Scalar("u", bits) for bits in (8, 16, 32, 64))
I32, I64 = Scalar("i", 32), Scalar("i", 64)
F16, F32, F64 = (Scalar("f", bits) for bits in (16, 32, 64))
POINTER = Scalar("p", 64)
INT, FLOAT, COMPLEX = Scalar("i", 64, True), Scalar("f", 64, True), Scalar("c", 128, True)
BIG_INT = Scalar("u", 64, True)  # a Python int from 2**63 up, such as a hash multiplier
WIDEST_ACCESS = 16  # bytes that a GPU's thread moves in one instruction, from an address that is a multiple of it

PYTHON_TYPES: dict[type, Scalar] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
_NUMPY_TYPES = frozenset(np.sctypeDict.values())
_RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@cache
def from_dtype(dtype: np.dtype[Any]) -> Scalar | None:
    """The scalar type for a NumPy dtype, or None if devices have no such type."""
    largest = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}.get(dtype.kind, 0)
    return Scalar(dtype.kind, 8 * dtype.itemsize) if dtype.isnative and 0 < dtype.itemsize <= largest else None


def named_by(name: object) -> Scalar | None:
    """The scalar type that `float`, `np.float32`, a dtype and the like stand for."""
    if isinstance(name, np.dtype):
        return from_dtype(name)
    if not isinstance(name, type):
        return None
    if name in _NUMPY_TYPES:
        return from_dtype(np.dtype(name))
    return PYTHON_TYPES.get(name)


def type_of_number(value: object) -> Scalar | None:
    if isinstance(value, np.generic):
        stored = from_dtype(value.dtype)
        return stored and stored.loaded
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        return INT if -(2**63) <= value < 2**63 else BIG_INT if 0 < value < 2**64 else None
    return FLOAT if isinstance(value, float) else COMPLEX if isinstance(value, complex) else None


def holds(wide: Scalar, narrow: Scalar) -> bool:
    """Whether `narrow` is of the same or an earlier kind in the order bool, integer, real, complex."""
    return _RANK[narrow.kind] <= _RANK[wide.kind]


@cache
def promote(a: Scalar, b: Scalar) -> Scalar:
    """The type in which `a` and `b` meet. A bool adopts the other type, as Python's does."""
    if a == b or b == BOOL:
        return a
    if a == BOOL:
        return b
    if a.weak and b.weak:
        return (INT, FLOAT, COMPLEX)[max(_RANK[a.kind], _RANK[b.kind]) - 1]
    samples = [{"f": 0.0, "c": 0j}.get(t.kind, 0) if t.weak else t.dtype for t in (a, b)]
    result = np.result_type(*samples)
    return Scalar(result.kind, 8 * result.itemsize)


def is_narrow(t: Scalar) -> bool:
    """Whether it is a NumPy type that holds fewer digits than the Python number of its kind."""
    return t != BOOL and t.real.bits < 64


def python_type(t: Scalar) -> Scalar:
    return {"f": FLOAT, "c": COMPLEX}.get(t.kind, INT)


def floating(t: Scalar) -> Scalar:
    """The type in which `/` and `math.*` compute on a `t`."""
    if t.kind in "fc":
        return t
    return FLOAT if t.weak or t == BOOL else F64
