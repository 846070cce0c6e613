"""Array views: making them, indexing and slicing them, and moving elements to and from memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from outboard.compiler import structs
from outboard.compiler.datatypes import Fixed, RecordType, Type, outline
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import conversions
from outboard.compiler.frontend.state import Translation
from outboard.compiler.frontend.values import Number, Record, Value, View, as_number, type_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import U64, Scalar


@dataclass(frozen=True)
class Position:
    """One index. Only one that is written as a constant may count from the end."""

    index: Operand
    from_end: bool = False


@dataclass(frozen=True)
class Slice:
    start: Operand | None = None
    stop: Operand | None = None
    step: Operand | None = None


Subscript: TypeAlias = Position | Slice


def element_type(element: Scalar | type) -> Type:
    return element if isinstance(element, Scalar) else structs.stored_type(element)


def components(element: Scalar | type) -> list[Scalar]:
    """The real numbers that make up one element, as memory holds them."""
    numbers = structs.stored_scalars(element_type(element))
    return [conversions.in_memory(t.real) for t in numbers for _ in range(2 if t.kind == "c" else 1)]


def dense_strides(b: Builder, shape: Sequence[Operand]) -> tuple[tuple[Operand, ...], Operand]:
    """Row-major strides, and the number of elements."""
    strides: list[Operand] = []
    count: Operand = ONE
    for extent in reversed(shape):
        strides.insert(0, count)
        count = b.op("mul", count, extent)
    return tuple(strides), count


def subscript(unit: Translation, view: View, parts: Sequence[Subscript], checked: bool = True) -> View:
    b = unit.builder
    if len(parts) > len(view.shape):
        raise Refusal(f"{len(parts)} indices are too many for {type_of(view)}")
    offset, shape, strides = view.offset, [], []
    for axis, (part, extent, stride) in enumerate(zip(parts, view.shape, view.strides, strict=False)):
        if isinstance(part, Slice):
            first, count, step = _resolve(unit, part, extent)
            shape.append(count)
            strides.append(b.op("mul", stride, step))
        else:
            first = b.op("add", part.index, extent) if part.from_end else part.index
            if checked and unit.checked:
                check_bounds(unit, first, extent, f"axis {axis}", shown=part.index)
        offset = b.op("add", offset, b.op("mul", first, stride))
    rest = slice(len(parts), None)
    return replace(view, offset=offset, shape=(*shape, *view.shape[rest]), strides=(*strides, *view.strides[rest]))


def check_bounds(unit: Translation, index: Operand, extent: Operand, what: str, shown: Operand) -> None:
    b = unit.builder
    outside = b.op("le", b.cast(extent, U64), b.cast(index, U64))
    unit.fail_if(outside, IndexError, f"index {{0}} is out of bounds for {what} with size {{1}}", shown, extent)


def _resolve(unit: Translation, part: Slice, extent: Operand) -> tuple[Operand, Operand, Operand]:
    """A slice's first index, length and step, by Python's rules."""
    b, step = unit.builder, part.step or ONE
    unit.fail_if(b.op("eq", step, 0), ValueError, "a slice's step cannot be zero")
    backward = b.op("lt", step, 0)
    low, high = b.op("select", backward, -1, ZERO), b.op("select", backward, b.op("sub", extent, 1), extent)

    def clip(bound: Operand | None, default: Operand) -> Operand:
        if bound is None:
            return default
        return b.op(
            "select", b.op("lt", bound, 0), b.op("max", b.op("add", bound, extent), low), b.op("min", bound, high)
        )

    start = clip(part.start, b.op("select", backward, high, low))
    stop = clip(part.stop, b.op("select", backward, low, high))
    if part.start is None and part.stop is None and step == ONE:
        return start, extent, step
    return start, range_length(b, start, stop, step), step


def range_length(b: Builder, start: Operand, stop: Operand, step: Operand) -> Operand:
    span = b.op("select", b.op("lt", step, 0), b.op("sub", start, stop), b.op("sub", stop, start))
    size = b.op("max", b.op("abs", step), 1)
    if size == ONE:
        return b.op("max", span, 0)
    return b.op("select", b.op("lt", 0, span), b.op("add", b.op("quot", b.op("sub", span, 1), size), 1), 0)


def load(b: Builder, view: View) -> Value:
    """The element that a view of rank 0 stands on."""
    pointers = iter(view.pointers)

    def read(t: Type) -> Value:
        if isinstance(t, RecordType):
            return Record(t.cls, tuple(map(read, t.items)))
        assert isinstance(t, Scalar)
        stored = conversions.in_memory(t.real)
        raw = [
            b.emit(ir.Load(args=(next(pointers), view.offset), type=stored, private=view.private))
            for _ in range(2 if t.kind == "c" else 1)
        ]
        return Number(t.loaded, tuple(conversions.from_memory(b, part, t.real) for part in raw))

    return read(element_type(view.element))


def store(b: Builder, view: View, value: Value, streaming: bool = False) -> None:
    if view.shape:
        advice = "Give an index for every axis, in a loop: a kernel stores one element at a time."
        raise Refusal(f"this is {type_of(view)}, not one element", advice)
    t = element_type(view.element)
    if isinstance(t, RecordType) and outline(type_of(value)) != outline(t):
        raise Refusal(f"an array of {t.cls.__name__} cannot hold {type_of(value)}")
    for pointer, part in zip(view.pointers, list(_stored_parts(b, value, t)), strict=True):
        b.emit(ir.Store(args=(pointer, view.offset, part), type=part.type, private=view.private, streaming=streaming))


def _stored_parts(b: Builder, value: Value, t: Type) -> Iterator[Operand]:
    if isinstance(t, RecordType) and isinstance(value, Record):
        for item, item_type in zip(value.items, t.items, strict=True):
            yield from _stored_parts(b, item, item_type)
    else:
        assert isinstance(t, Scalar)
        yield from conversions.to_memory(b, as_number(value, f"an element of an array of {t}"), t)


def snapshot(unit: Translation, view: View) -> Value:
    """The contents of an array of constant shape, as a `Fixed`."""
    if not view.shape:
        return load(unit.builder, view)
    extent = view.shape[0]
    if not isinstance(extent, Const) or extent.value > structs.MAX_FIXED_ELEMENTS:
        raise Refusal("only a small array of constant shape can fill a fixed field", "Use `ob.local` or a tuple.")
    rows = (subscript(unit, view, [Position(Const(extent.type, i))]) for i in range(int(extent.value)))
    return Record(Fixed, tuple(snapshot(unit, row) for row in rows))
