"""The types of variables where paths meet: after a branch, around a loop, and at a function's end.

Anywhere else, a variable has the type of what it was last given. The type at a meeting only widens. When one does,
what has been translated is stale, and the kernel is translated again. The debug device reads the finished tables, to
convert where compiled code does.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from outboard.compiler.datatypes import Type, outline, record_type
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.conversions import convert_to
from outboard.compiler.frontend.syntax import Span
from outboard.compiler.frontend.values import Number, Record, Unset, Value, as_variable, type_of
from outboard.compiler.functions import Definition
from outboard.compiler.ir import scalars
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import BOOL, F32, U32, U64, Scalar

RESULT = "return"


class Slot(NamedTuple):
    """A variable at the meeting that a statement makes, or the outcome of an expression or of the function."""

    span: Span = ()
    name: str = ""
    is_fed_back: bool = False  # whether a loop computes its next value from its last
    accumulates: bool = False  # and does so by more than `min` and `max`


RESULT_SLOT = Slot(name=RESULT)


class _Seen(NamedTuple):
    """The numbers that have reached one place."""

    numpy: Scalar = BOOL
    python: Scalar = BOOL
    is_exact: bool = True  # whether float32 holds every one of the Python numbers
    is_word: bool = True  # whether uint32 does
    has_negative: bool = False  # whether one of those is a negative constant

    def plus(self, number: Number) -> "_Seen":
        if not number.type.weak:
            return self._replace(numpy=scalars.promote(self.numpy, number.type))
        is_exact = all(isinstance(part, Const) and _is_single(part.value) for part in number.parts)
        python, has_negative = scalars.promote(self.python, number.type), self.has_negative or (number.known or 0) < 0
        is_word = number.known is not None and 0 <= number.known < 2**32
        return _Seen(self.numpy, python, self.is_exact and is_exact, self.is_word and is_word, has_negative)

    def joined(self, slot: Slot) -> Scalar:
        """A Python number keeps its 64 bits, unless it is a constant such as the 0.0 of `x if x > 0 else 0.0`."""
        t = scalars.promote(self.numpy, self.python)
        if t == U64 and self.has_negative:
            what = "the result" if slot.name == RESULT else f"`{slot.name}`" if slot.name else "this"
            advice = "Convert the uint64 with `int(...)`, or use a number that is not negative."
            raise Refusal(f"{what} may be a uint64 or a negative number, and no type holds both", advice)
        if self.python == BOOL or not scalars.is_narrow(t):
            return t
        is_kept = t == U32 and self.is_word if t.is_integer else self.is_exact  # hashes need a uint32 to go on wrapping
        if is_kept and not slot.accumulates:
            return t
        return scalars.python_type(t).strong if slot.is_fed_back else scalars.python_type(t)


def _is_single(value: float) -> bool:
    return math.isnan(value) or constant(F32, value).value == value


@dataclass
class Slots:
    """What is known of one function, for one set of argument types."""

    is_stale: bool = False
    types: dict[tuple[Slot, Type], Type] = field(default_factory=dict)  # by outline
    converted: dict[Span, set[Slot]] = field(default_factory=dict)  # those at which some value changes
    annotated: dict[tuple[Span, str], dict[Type, Type]] = field(default_factory=dict)  # what annotations convert
    item_names: dict[Span, list[str]] = field(default_factory=dict)  # the variables of each parallel loop's items
    not_carried: dict[Slot, Unset] = field(default_factory=dict)  # names that a loop's body leaves unfit to read
    read_unassigned: set[str] = field(default_factory=set)  # names that are read where they may have no value
    first_values: dict[Slot, Value] = field(default_factory=dict)  # of names that a loop is the first to assign
    changing: set[tuple[Slot, int]] = field(default_factory=set)  # those words of an array that a loop changes
    may_stretch: set[tuple[Slot, int]] = field(default_factory=set)  # and those that only broadcasting might
    becoming_arrays: dict[Slot, Type] = field(default_factory=dict)  # in a loop's first turn, each from this outline
    unrolled: dict[tuple[int, int, int], bool] = field(default_factory=dict)  # by a loop's line, column and length
    _seen: dict[object, _Seen] = field(default_factory=dict)

    def settle(self, b: Builder, slot: Slot, value: Value) -> Value:
        """`value`, converted to the type that it has after the meeting."""
        t = type_of(value)
        key = slot, outline(t)
        joined = self._join(slot, value, key)
        self.is_stale |= self.types.setdefault(key, joined) != joined
        self.types[key] = joined
        settled = as_variable(convert_to(b, value, joined))
        if settled is not value:
            self.converted.setdefault(slot.span, set()).add(slot)
        return settled

    def _join(self, slot: Slot, value: Value, path: object) -> Type:
        if isinstance(value, Record):
            return record_type(
                value.cls, tuple(self._join(slot, item, (path, k)) for k, item in enumerate(value.items))
            )
        if not isinstance(value, Number):
            return type_of(value)
        seen = self._seen[path] = self._seen.get(path, _NOTHING).plus(value)
        return seen.joined(slot)


_NOTHING = _Seen()
VariableTypes: TypeAlias = dict[tuple[Definition, tuple[Type, ...]], Slots]
