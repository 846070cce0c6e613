"""What an expression stands for while a kernel is being translated."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from outboard.compiler import structs
from outboard.compiler.constants import Huge
from outboard.compiler.datatypes import ArrayType, RecordType, Static, Type, record_type
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import scalars
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import FLOAT, INT, Scalar
from outboard.compiler.signature import MAX_NESTING, cannot_live


@dataclass(frozen=True)
class Number:
    """`parts` is one operand, or the real and imaginary ones."""

    type: Scalar
    parts: tuple[Operand, ...]
    is_literal: bool = False  # a Python int made only of literals and captured constants, however loops are unrolled
    huge: int | None = None  # such an int that needs more than 64 bits, and so is held as a float

    @property
    def operand(self) -> Operand:
        return self.parts[0]

    @property
    def known(self) -> bool | int | float | None:
        """The value, if it is real and known at compile time."""
        return self.operand.value if isinstance(self.operand, Const) and len(self.parts) == 1 else None


@dataclass(frozen=True)
class Record:
    """A tuple, a `Fixed` or a struct."""

    cls: type
    items: tuple["Value", ...]

    @cached_property
    def record_type(self) -> RecordType:
        return record_type(self.cls, tuple(map(type_of, self.items)))

    @property
    def is_sequence(self) -> bool:
        return self.cls in (tuple, Fixed)


@dataclass(frozen=True)
class ArrayView:
    """An array. Real component k of the element at `index` is `pointers[k][offset + Σ index * strides]`."""

    element: Scalar | type
    pointers: tuple[Operand, ...]
    offset: Operand
    shape: tuple[Operand, ...]
    strides: tuple[Operand, ...]
    private: bool = False
    name: str = ""
    window: "Window | None" = None  # if it is part of another array

    def component(self, which: int) -> "ArrayView":
        """The real or the imaginary parts of complex numbers."""
        assert isinstance(self.element, Scalar)
        window = self.window and replace(self.window, whole=self.window.whole.component(which))
        return replace(self, element=self.element.real, pointers=(self.pointers[which],), window=window)


@dataclass(frozen=True)
class Window:
    """Where a view lies in a whole array: the indices of its first element, and for each of its axes, the whole's axis
    and the step along that. A view of one element has no other use for its own `offset`."""

    whole: ArrayView
    first: tuple[Operand, ...]
    axes: tuple[tuple[int, Operand], ...]


class Part(NamedTuple):
    """An array's element, or a field or an item of it. Its numbers are the element's from number `plane` on."""

    type: Type
    plane: int


Value: TypeAlias = Number | Record | ArrayView | Static
NONE = Static(None)


@dataclass(eq=False)
class ReadArray:
    """An array that an expression reads. It is `in_step` while each element of the result needs only its own."""

    view: ArrayView
    is_updated: bool = False  # whether it is the old value of the statement's target, which other items may share
    update: int = 0  # as an `ir.Access` has it, while the store is made
    is_in_step: bool = True


@dataclass(frozen=True, eq=False)
class Selection:
    """What `a[mask]` keeps of an expression that still has the mask's shape. `gathered` makes a vector of that."""

    mask: "Lazy"
    gathered: Callable[["Lazy"], "Lazy"]

    def is_like(self, other: "Selection | None") -> bool:
        return other is not None and (other.mask is self.mask or other.mask.key == self.mask.key is not None)


@dataclass(frozen=True, eq=False)
class Lazy:
    """An array expression that is not computed yet. `at` emits the code for one element.

    `strided` counts, for each axis, the sources whose neighbours along it lie apart. A heavy one costs far more than
    its loads. Two with the same `key` are equal while nothing is stored. A plain one does nothing with an index but
    hand it to the same axis, counted from the end, of its sources.
    """

    element: Scalar
    shape: tuple[Operand, ...]
    at: Callable[[Sequence[Operand]], Number]
    strided: tuple[int, ...]
    sources: tuple[ReadArray, ...] = ()
    is_heavy: bool = False
    key: Hashable = None
    selection: Selection | None = None
    is_plain: bool = False
    is_folded: bool = False  # whether an element is made from several of a source's
    is_by_rows: bool = False  # whether NumPy makes it row-major, whatever its sources are
    depth: int = 0  # of its operations
    uses: frozenset[tuple["Shared", int]] = frozenset()  # those that it is made from, each with its number
    is_use: object = None  # its own `at`, if it is one of them and no more


@dataclass(eq=False)
class Shared:
    """An expression that a name hands to `count` uses: see whole/sharing.py. `view` holds it, once it is computed."""

    value: Lazy
    count: int
    serial: int
    view: ArrayView | None = None
    is_rearranged: bool = False  # whether a use takes its elements at other indices


Term: TypeAlias = Value | Lazy


@dataclass(frozen=True)
class Unset:
    """A name that may not be read, and why."""

    reason: str
    advice: str


@dataclass(frozen=True)
class Reducing:
    """An outer variable, seen from inside the loop that reduces into it. `like` has the variable's type."""

    operation: object
    like: Value
    reduction: ir.Reduction
    slot: Any  # the `Slot` that decides that type


@dataclass(frozen=True)
class Perhaps:
    """A name that only some paths have assigned."""

    value: Value
    is_assigned: Operand


Binding: TypeAlias = Value | Perhaps | Unset | Reducing


def real(t: Scalar, operand: Operand) -> Number:
    return Number(t, (operand,))


def integer(operand: Operand | int) -> Number:
    return real(INT, constant(INT.strong, operand) if isinstance(operand, int) else operand)


def literal(t: Scalar, value: Any) -> Number:
    parts = (value.real, value.imag) if t.kind == "c" else (value,)
    return Number(t, tuple(constant(t.real.strong, part) for part in parts))


def whole_constant(value: int | Huge) -> Number:
    t = FLOAT if isinstance(value, Huge) else scalars.type_of_number(value) or INT
    return Number(t, literal(t, value).parts, t.is_integer, getattr(value, "exact", None))


def lift(value: Any, name: str, depth: int = 0) -> Value:
    """A Python object that a kernel captures, as a compile-time constant."""
    if t := scalars.type_of_number(value):
        return Number(t, literal(t, value).parts, is_literal=t.weak and t.is_integer)
    if structs.is_record(value) and depth <= MAX_NESTING:
        return Record(
            type(value), tuple(lift(item, f"an item of {name}", depth + 1) for item in structs.items_of(value))
        )
    if hasattr(value, "__dlpack__") and not isinstance(value, type):
        raise Refusal(f"`{name}` is an array from outside the kernel", "Pass it as an argument.")
    is_code = callable(value) and hasattr(value, "__name__")
    is_grid = value is np.mgrid or value is np.ogrid
    if value is None or is_grid or is_code or scalars.named_by(value) or isinstance(value, ModuleType):
        return Static(value)
    raise cannot_live(value, name)


def as_variable(value: Value) -> Value:
    """The same value, in which no number counts as a literal."""
    if isinstance(value, Record):
        items = tuple(map(as_variable, value.items))
        return value if all(map(operator.is_, items, value.items)) else Record(value.cls, items)
    return Number(value.type, value.parts) if isinstance(value, Number) and (value.is_literal or value.huge) else value


def items_in(value: Value) -> tuple[Value, ...]:
    if isinstance(value, Record) and value.is_sequence:
        return value.items
    advice = "Loop over `range(len(...))` and index it." if isinstance(value, ArrayView) else ""
    raise Refusal(f"this needs a tuple, not {type_of(value)}", advice)


def type_of(value: Term) -> Type:
    if isinstance(value, Lazy):
        return ArrayType(value.element.strong, 1 if value.selection else len(value.shape))
    if isinstance(value, Number):
        return value.type
    if isinstance(value, Record):
        return value.record_type
    return ArrayType(value.element, len(value.shape)) if isinstance(value, ArrayView) else value


def operands(value: Value) -> list[Operand]:
    """Everything about a value that is known only on the device."""
    if isinstance(value, Record):
        return [operand for item in value.items for operand in operands(item)]
    if isinstance(value, ArrayView):
        return [*value.pointers, value.offset, *value.shape, *value.strides]
    return list(value.parts) if isinstance(value, Number) else []


def rebuild(like: Value, source: Iterator[Operand]) -> Value:
    """The inverse of `operands`."""

    def take(old: tuple[Operand, ...]) -> tuple[Operand, ...]:
        return tuple(next(source) for _ in old)

    if isinstance(like, Record):
        return Record(like.cls, tuple(rebuild(item, source) for item in like.items))
    if isinstance(like, ArrayView):
        pointers, offset = take(like.pointers), next(source)
        return ArrayView(like.element, pointers, offset, take(like.shape), take(like.strides), like.private, like.name)
    return Number(like.type, take(like.parts)) if isinstance(like, Number) else like


def views_in(value: Value) -> list[ArrayView]:
    if isinstance(value, Record):
        return [view for item in value.items for view in views_in(item)]
    return [value] if isinstance(value, ArrayView) else []


def as_number(value: Value, role: str) -> Number:
    if isinstance(value, Number):
        return value
    advice = "Index it, or reduce it with `.any()`, `.all()` or `.sum()`." if isinstance(value, ArrayView) else ""
    raise Refusal(f"{role} must be a number, not {type_of(value)}", advice)


def as_real(value: Value, role: str) -> Number:
    number = as_number(value, role)
    if number.type.kind == "c":
        raise Refusal(f"{role} must be real, not {number.type}", "Take `.real` or `abs(...)`.")
    return number
