"""Gives each variable one type: the join of all that is assigned to it.

Types only widen. When one does, what has been translated is stale, and the kernel is translated again.
The debug device reads the finished tables, to convert where compiled code does.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

from outboard.compiler.datatypes import RecordType, Type, outline, record_type
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.conversions import convert_to
from outboard.compiler.frontend.values import Number, Record, Value, type_of
from outboard.compiler.functions import Definition
from outboard.compiler.ir import scalars
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.scalars import INT, Scalar

RESULT = "return"
Slot: TypeAlias = str | tuple[int | None, ...]  # a variable, RESULT, or the span of an expression


@dataclass
class Slots:
    """The types in one function, for one set of argument types."""

    widened: bool = False
    types: dict[tuple[Slot, Type], Type] = field(default_factory=dict)
    converted: set[Slot] = field(default_factory=set)
    spent: set[tuple[int, str]] = field(default_factory=set)  # per loop line, names that its body leaves unset
    unrolled: dict[tuple[int, int, int], bool] = field(default_factory=dict)  # by a loop's line, column and length
    _needs_64_bits: set[object] = field(default_factory=set)

    def settle(self, b: Builder, slot: Slot, value: Value, first_types: dict[Slot, Type]) -> Value:
        t = type_of(value)
        key = slot, outline(t)
        if (first := first_types.setdefault(slot, t)) is not t and outline(first) != key[1]:
            raise _mismatch(slot, first, t)
        known = self.types.setdefault(key, t)
        if known is t or known == t:
            return value
        joined = self.types[key] = self._join(known, value, key)
        self.widened |= joined != known
        self.converted.add(slot)
        return convert_to(b, value, joined)

    def _join(self, known: Type, value: Value, path: object) -> Type:
        if isinstance(known, RecordType) and isinstance(value, Record):
            pairs = enumerate(zip(known.items, value.items, strict=True))
            return record_type(known.cls, tuple(self._join(t, item, (path, i)) for i, (t, item) in pairs))
        if not (isinstance(known, Scalar) and isinstance(value, Number)):
            return known
        joined = scalars.promote(known, value.type)
        if not joined.is_integer or joined.bits == 64:
            return joined
        # A Python int adopts a narrower type only if it is a constant that fits.
        if value.type.weak and (value.known is None or joined.wrap(int(value.known)) != value.known):
            self._needs_64_bits.add(path)
        return INT if path in self._needs_64_bits else joined


def _mismatch(slot: Slot, first: Type, now: Type) -> Refusal:
    if slot == RESULT:
        return Refusal(f"this returns {now}, but another path returns {first}", "Return one type on every path.")
    if isinstance(slot, str):
        return Refusal(
            f"`{slot}` holds {first}, and cannot also hold {now}", "A variable has one type: use a new name."
        )
    return Refusal(f"this is either {first} or {now}", "Give every outcome the same type.")


VariableTypes: TypeAlias = dict[tuple[Definition, tuple[Type, ...]], Slots]
