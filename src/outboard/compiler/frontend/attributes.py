"""`value.name` and `value[index]`, for everything but the elements of arrays."""

from types import MethodType
from typing import Any

from outboard.compiler import structs
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed, transposed
from outboard.compiler.frontend import arrays, flow, inlining, walk
from outboard.compiler.frontend.state import Frame, KernelUnit
from outboard.compiler.frontend.values import (
    ArrayView,
    Number,
    Record,
    Term,
    Value,
    integer,
    lift,
    operands,
    real,
    rebuild,
    type_of,
)
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.frontend.whole import lazy, table
from outboard.compiler.functions import Func
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import I64, Scalar
from outboard.compiler.prelude.array_funcs import ARRAY_METHODS
from outboard.plumbing.spelling import suggestion

OF_ANY_ARRAY = "shape", "ndim", "size", "dtype", "T"  # even if its structs have such a field
_UNCHANGING_MODULES = ("math", "cmath", "numpy", "numpy.linalg", "outboard")


def attribute(unit: KernelUnit, term: Term, name: str, spelling: str) -> Term:
    """`spelling` is the whole expression as the user wrote it."""
    if isinstance(term, ArrayView) and name not in OF_ANY_ARRAY and (field := arrays.field_of(term, name)):
        return field
    if lazy.is_array(term) and name in table.ATTRIBUTES:
        return table.ATTRIBUTES[name](unit, term)
    value = walk.forced(term, unit)
    if isinstance(value, Static):
        return _of_static(unit, value.value, name, spelling)
    if isinstance(value, Record) and not value.is_sequence:
        return _of_struct(unit, value, name, spelling)
    if isinstance(value, Record) and value.cls is Fixed and name == "T":
        return inlining.inline(unit, transposed._definition, [value], {})
    known = _plain_attributes(unit, value, name)
    if name == "flat" and lazy.is_array(value):
        raise Refusal("`flat` is not available in a kernel", "Use `reshape(-1)`, which is a view of a dense array.")
    if name not in known:
        raise _missing(
            str(type_of(value)),
            name,
            [*known, *table.ATTRIBUTES, *table.METHODS, *ARRAY_METHODS] if lazy.is_array(value) else list(known),
        )
    return known[name]


def _missing(owner: str, name: str, known: list[str]) -> Refusal:
    return Refusal(f"{owner} has no attribute `{name}` in a kernel", suggestion(name, known).lstrip())


def _of_static(unit: KernelUnit, owner: Any, name: str, spelling: str) -> Value:
    if not hasattr(owner, name):
        raise _missing(str(Static(owner)), name, dir(owner))
    found = getattr(owner, name)
    if getattr(owner, "__name__", "") not in _UNCHANGING_MODULES and found is getattr(owner, name):
        unit.capture(owner, name, found)
    return lift(found, spelling)


def _of_struct(unit: KernelUnit, value: Record, name: str, spelling: str) -> Value:
    fields = list(structs.fields(value.cls))
    if name in fields:
        return value.items[fields.index(name)]
    found = inlining.member(unit, value.cls, name)
    if found is None:
        raise _missing(f"`{value.cls.__name__}`", name, [*fields, *dir(value.cls)])
    if isinstance(found, property) and isinstance(found.fget, Func):
        return inlining.inline(unit, found.fget._definition, [value], {})
    return Static(MethodType(found, value)) if isinstance(found, Func) else _of_static(unit, value.cls, name, spelling)


def _plain_attributes(unit: KernelUnit, value: Number | Record | ArrayView, name: str) -> dict[str, Value]:
    if isinstance(value, Number):
        t = scalars.INT if value.type == scalars.BOOL else value.type.real
        re, im = (*value.parts, constant(t.strong, 0))[:2]
        parts: dict[str, Value] = {"real": real(t, unit.builder.cast(re, t.strong)), "imag": real(t, im)}
        return (
            parts
            if value.type.weak or value.type == scalars.BOOL
            else parts | {"dtype": Static(value.type.dtype), "T": value}
        )
    if isinstance(value, Record):
        return {"shape": Record(tuple, tuple(map(integer, _fixed_shape(value))))} if value.cls is Fixed else {}
    element = value.element
    return {
        "shape": Record(tuple, tuple(map(integer, value.shape))),
        "ndim": integer(len(value.shape)),
        "size": integer(arrays.dense_strides(unit.builder, value.shape)[1] if name == "size" else ZERO),
        "dtype": Static(element.dtype if isinstance(element, Scalar) else element),
    }


def _fixed_shape(value: Value) -> list[int]:
    return [len(value.items), *_fixed_shape(value.items[0])] if isinstance(value, Record) and value.cls is Fixed else []


def item(frame: Frame, sequence: Record, part: arrays.Position | arrays.Slice, slot: Slot) -> Value:
    """One index or slice into a tuple or a `Fixed`."""
    b, items = frame.builder, sequence.items
    if isinstance(part, arrays.Slice):
        bounds = (part.start, part.stop, part.step)
        known = [int(bound.value) if isinstance(bound, Const) else None for bound in bounds]
        if known.count(None) != bounds.count(None) or known[2] == 0:
            raise Refusal("a slice of a tuple needs constant bounds, and a step other than zero")
        return Record(tuple, items[slice(*known)])
    index = part.index
    if isinstance(index, Const) and -len(items) <= index.value < len(items):
        return items[int(index.value)]
    if isinstance(index, Const) or not items:
        raise Refusal(f"this index is outside a tuple of length {len(items)}")
    if unlike := next((option for option in items if not flow.is_alike(items[0], option)), None):
        raise Refusal(f"this is either {type_of(items[0])} or {type_of(unlike)}", "Give every outcome the same type.")
    position = b.op(ops.WRAP, index, len(items)) if part.wraps else index
    frame.unit.check(position, Const(I64, len(items)), "a tuple", index, part.shown_as)
    options = [frame.settle(slot, option) for option in items]
    chosen = operands(options[-1])
    for k, option in enumerate(options[:-1]):
        chosen = [
            b.op(ops.SELECT, b.op(ops.EQ, position, k), *pair) for pair in zip(operands(option), chosen, strict=True)
        ]
    return rebuild(options[-1], iter(chosen))
