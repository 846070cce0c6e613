"""Array views: making them, indexing and slicing them, and moving elements to and from memory."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from outboard.compiler import structs
from outboard.compiler.datatypes import RecordType, Type, outline
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend import conversions
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    ArrayView,
    Number,
    Part,
    Record,
    Value,
    Window,
    as_number,
    operands,
    type_of,
)
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import INT, U64, Scalar

_FAR = 2**31


@dataclass(frozen=True)
class Position:
    index: Operand
    wraps: bool = False  # whether it counts from the end if it is negative
    shown_as: Scalar = INT  # in an error


@dataclass(frozen=True)
class Slice:
    start: Operand | None = None
    stop: Operand | None = None
    step: Operand | None = None


Subscript: TypeAlias = Position | Slice | None  # which makes a new axis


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
        count = b.op(ops.MUL, count, extent)
    return tuple(strides), count


def position(unit: KernelUnit, value: Value) -> Position:
    index = conversions.as_index(unit.builder, value, "an index")
    assert isinstance(value, Number)
    wraps = value.type.kind == "i" and (bool(unit.options.wraparound) or value.is_literal)
    return Position(index, wraps, U64 if value.type.strong == U64 else INT)


def window_of(view: ArrayView) -> Window:
    rank = len(view.shape)
    return view.window or Window(view, (ZERO,) * rank, tuple((axis, ONE) for axis in range(rank)))


def transposed(view: ArrayView, order: Sequence[int]) -> ArrayView:
    window = window_of(view)
    shape, strides = (tuple(words[axis] for axis in order) for words in (view.shape, view.strides))
    axes = tuple(window.axes[axis] for axis in order)
    return replace(view, shape=shape, strides=strides, window=replace(window, axes=axes))


def subscript(unit: KernelUnit, view: ArrayView, parts: Sequence[Subscript], checked: bool = True) -> ArrayView:
    b, window, rank = unit.builder, window_of(view), len(view.shape)
    if (count_given := len(parts) - parts.count(None)) > rank:
        raise Refusal(f"{count_given} indices are too many for {type_of(view)}")
    is_element = len(parts) == rank and all(isinstance(part, Position) for part in parts)
    offset, corner = view.offset, list(window.first)
    shape, strides, axes = list[Operand](), list[Operand](), list[tuple[int, Operand]]()
    axis = -1
    for part in parts:
        if part is None:
            shape.append(ONE)
            strides.append(ZERO)
            axes.append((0, ZERO))
            continue
        axis += 1
        extent, stride, (along, pace) = view.shape[axis], view.strides[axis], window.axes[axis]
        if isinstance(part, Slice):
            first, count, step = _resolve(unit, part, extent)
            shape.append(count)
            if not (isinstance(count, Const) or count is extent):
                unit.at_most[count] = extent
            strides.append(b.op(ops.MUL, stride, step))
            axes.append((along, b.op(ops.MUL, pace, step)))
        else:
            first = b.op(ops.WRAP, part.index, extent) if part.wraps else part.index
            if checked:
                unit.check(first, extent, f"axis {axis}", part.index, part.shown_as)
        corner[along] = b.op(ops.ADD, corner[along], b.op(ops.MUL, first, pace))
        if not is_element:
            offset = b.op(ops.ADD, offset, b.op(ops.MUL, first, stride))
    rest = slice(count_given, None)
    inner = Window(window.whole, tuple(corner), (*axes, *window.axes[rest]))
    shape, strides = [*shape, *view.shape[rest]], [*strides, *view.strides[rest]]
    return ArrayView(view.element, view.pointers, offset, tuple(shape), tuple(strides), view.private, view.name, inner)


def address(b: Builder, element: ArrayView) -> tuple[Operand, ...]:
    """The first arguments of an access to a view of rank 0: the whole array, and the indices in it."""
    window = window_of(element)
    whole = window.whole
    return b.array(whole.name, len(whole.shape), tuple(operands(whole))), *window.first


def _resolve(unit: KernelUnit, part: Slice, extent: Operand) -> tuple[Operand, Operand, Operand]:
    """A slice's first index, length and step, by Python's rules."""
    b, step = unit.builder, part.step or ONE
    unit.fail_if(b.op(ops.EQ, step, 0), ValueError, "a slice's step cannot be zero")
    if step == ONE and (known := _between_constants(b, part, extent)):
        return *known, step
    if part == Slice(step=Const(step.type, -1)):
        return b.op(ops.SUB, extent, 1), extent, step
    backward = b.op(ops.LT, step, 0)
    low, high = b.op(ops.SELECT, backward, -1, ZERO), b.op(ops.SELECT, backward, b.op(ops.SUB, extent, 1), extent)

    def clip(bound: Operand | None, default: Operand) -> Operand:
        if bound is None:
            return default
        return b.op(
            ops.SELECT,
            b.op(ops.LT, bound, 0),
            b.op(ops.MAX, b.op(ops.ADD, bound, extent), low),
            b.op(ops.MIN, bound, high),
        )

    start = clip(part.start, b.op(ops.SELECT, backward, high, low))
    stop = clip(part.stop, b.op(ops.SELECT, backward, low, high))
    return start, range_length(b, start, stop, step), step


def _between_constants(b: Builder, part: Slice, extent: Operand) -> tuple[Operand, Operand] | None:
    """The first index and the length. Slices such as `[2:]` and `[1:-1]` get the very same value for the latter."""
    start, stop = part.start or ZERO, part.stop
    if not (isinstance(start, Const) and 0 <= start.value < _FAR):
        return None
    if not (stop is None or isinstance(stop, Const) and abs(stop.value) < _FAR):
        return None
    cut = int(start.value - min(stop.value if stop else 0, 0))
    rest = b.op(ops.MAX, b.op(ops.SUB, extent, cut), 0) if cut else extent
    return start, rest if stop is None or stop.value < 0 else b.op(ops.MIN, rest, max(int(stop.value - start.value), 0))


def range_length(b: Builder, start: Operand, stop: Operand, step: Operand) -> Operand:
    span = b.op(ops.SELECT, b.op(ops.LT, step, 0), b.op(ops.SUB, start, stop), b.op(ops.SUB, stop, start))
    size = b.op(ops.MAX, b.op(ops.ABS, step), 1)
    if size == ONE:
        return b.op(ops.MAX, span, 0)
    return b.op(ops.SELECT, b.op(ops.LT, 0, span), b.op(ops.ADD, b.op(ops.QUOT, b.op(ops.SUB, span, 1), size), 1), 0)


def row(unit: KernelUnit, view: ArrayView, index: Operand) -> Value:
    """`view[index]`, for an index that is known to be in range."""
    found = subscript(unit, view, [Position(index)], checked=False)
    return found if found.shape else load(unit.builder, found)


def whole_of(view: ArrayView) -> Part:
    return Part(element_type(view.element), 0)


def load(b: Builder, view: ArrayView, update: int = 0, field: Part | None = None) -> Value:
    """The element that a view of rank 0 stands on, or a field of it."""
    wanted, first = field or whole_of(view)
    where, planes = address(b, view), itertools.count(first)

    def read(t: Type) -> Value:
        if isinstance(t, RecordType):
            return Record(t.cls, tuple(map(read, t.items)))
        assert isinstance(t, Scalar)
        stored = conversions.in_memory(t.real)
        raw = [
            b.emit(ir.Load(args=where, component=next(planes), type=stored, private=view.private, update=update))
            for _ in range(2 if t.kind == "c" else 1)
        ]
        return Number(t.loaded, tuple(conversions.from_memory(b, part, t.real) for part in raw))

    return read(wanted)


def store(
    b: Builder, view: ArrayView, value: Value, streaming: bool = False, update: int = 0, field: Part | None = None
) -> None:
    if view.shape:
        raise Refusal(f"this is {type_of(view)}, not one element", "Give an index for every axis.")
    t, first = field or whole_of(view)
    if isinstance(t, RecordType) and outline(type_of(value)) != outline(t):
        owner = f"this field is {t}, and" if field else f"an array of {t.cls.__name__}"
        raise Refusal(f"{owner} cannot hold {type_of(value)}")
    where = address(b, view)
    for plane, part in enumerate(list(_stored_parts(b, value, t)), first):
        made = ir.Store(args=(*where, part), component=plane, type=part.type, private=view.private, update=update)
        b.emit(made).streaming = streaming


def _stored_parts(b: Builder, value: Value, t: Type) -> Iterator[Operand]:
    if isinstance(t, RecordType) and isinstance(value, Record):
        for item, item_type in zip(value.items, t.items, strict=True):
            yield from _stored_parts(b, item, item_type)
    else:
        assert isinstance(t, Scalar)
        yield from conversions.to_memory(b, as_number(value, f"an element of an array of {t}"), t)


def as_fixed(unit: KernelUnit, value: Value) -> Value:
    """Tuples and small arrays become `Fixed`, to any depth."""
    if isinstance(value, Record) and value.is_sequence:
        return Record(Fixed, tuple(as_fixed(unit, item) for item in value.items))
    return snapshot(unit, value) if isinstance(value, ArrayView) else value


def snapshot(unit: KernelUnit, view: ArrayView) -> Value:
    """The contents of an array of constant shape, as a `Fixed`."""
    if not view.shape:
        return load(unit.builder, view)
    extent = view.shape[0]
    if not isinstance(extent, Const) or extent.value > structs.MAX_FIXED_ELEMENTS:
        raise Refusal("only a small array of constant shape can fill an `ob.Fixed`", "Use `ob.local` or a tuple.")
    rows = (subscript(unit, view, [Position(Const(extent.type, i))]) for i in range(int(extent.value)))
    return Record(Fixed, tuple(snapshot(unit, row) for row in rows))


def field_of(view: ArrayView, name: str) -> ArrayView | None:
    """That field of every struct, as an array. None if there is no such field."""
    if not (found := structs.stored_part(element_type(view.element), name)):
        return None
    if (element := structs.as_element(found[0])) is None:
        t = found[0].cls.__name__ if isinstance(found[0], RecordType) else found[0]
        raise Refusal(f"`{name}` is a {t}, so it makes no array of its own", f"Index the array first: `a[i].{name}`.")
    pointers = view.pointers[found[1] :][: len(components(element))]

    def narrowed(each: ArrayView) -> ArrayView:
        return replace(each, element=element, pointers=pointers)

    window = view.window and Window(narrowed(view.window.whole), view.window.first, view.window.axes)
    return replace(narrowed(view), window=window)
