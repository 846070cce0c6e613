"""Array expressions that have not been computed: making them from arrays and numbers, and broadcasting them."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import cast

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, conversions, library, walk
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    ArrayView,
    Lazy,
    Number,
    ReadArray,
    Record,
    Term,
    literal,
    operands,
    type_of,
)
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.messages import MAX_DETAILS
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, Scalar

Shape = tuple[Operand, ...]
UNROLLED = 16  # elements, which then stay in registers
TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)


def is_array(term: object) -> bool:
    return isinstance(term, ArrayView | Lazy)


def is_single(extent: Operand) -> bool:
    """Whether an axis is known to have no index but 0."""
    return extent == ONE or ir.opcode_of(extent) is ops.MIN and ONE in getattr(extent, "args", ())


def rank(shape: Shape) -> int:
    return sum(not is_single(extent) for extent in shape)


def is_small(shape: Sequence[Operand], most: int = UNROLLED) -> bool:
    known = [int(extent.value) for extent in shape if isinstance(extent, Const)]
    return len(known) == len(shape) and math.prod(max(n, 1) for n in known) <= most


def size_of(b: Builder, shape: Sequence[Operand]) -> Operand:
    return arrays.dense_strides(b, shape)[1]


def flat_index(b: Builder, indices: Sequence[Operand], shape: Shape) -> Operand:
    """In row-major order."""
    pairs = zip(indices, shape, strict=True)
    return reduce(
        lambda so_far, pair: b.op(ops.ADD, b.op(ops.MUL, so_far, pair[1]), pair[0]), pairs, cast(Operand, ZERO)
    )


def all_of(b: Builder, flags: Sequence[Operand]) -> Operand:
    return reduce(partial(b.op, ops.AND), [TRUE, *flags])


def any_of(b: Builder, flags: Sequence[Operand]) -> Operand:
    return reduce(partial(b.op, ops.OR), [FALSE, *flags])


def equal(b: Builder, x: Operand, y: Operand) -> Operand:
    return TRUE if x == y else b.op(ops.EQ, x, y)


def element_at(unit: KernelUnit, view: ArrayView, indices: Sequence[Operand]) -> ArrayView:
    return arrays.subscript(unit, view, list(map(arrays.Position, indices)), checked=False)


def is_strided(view: ArrayView, axis: int) -> bool:
    """Whether neighbours along an axis lie apart. Of an array that a loop carries, the last axis is taken for dense."""
    if isinstance(stride := view.strides[axis], ir.Read):
        return axis < len(view.shape) - 1
    return not (is_single(view.shape[axis]) or isinstance(stride, Const) and abs(stride.value) <= 2)


def of(unit: KernelUnit, term: Term, role: str = "the argument", is_updated: bool = False) -> Lazy:
    """An array, a number or a tuple of numbers. What a mask selects is gathered."""
    if isinstance(term, Lazy):
        return term.selection.gathered(term) if term.selection else term
    if isinstance(term, Number):
        return Lazy(term.type, (), lambda _: term, (), key=term.parts, is_plain=True)
    if isinstance(term, Record) and term.is_sequence and term.items:
        return stacked(unit, [of(unit, item, role) for item in term.items])
    if not (isinstance(term, ArrayView) and isinstance(term.element, Scalar)):
        advice = "Index it, to take one struct at a time." if isinstance(term, ArrayView) else ""
        raise Refusal(f"{role} must be a number or an array of numbers, not {type_of(term)}", advice)
    unit.has_array_operations |= unit.library_call is None
    source = ReadArray(term, is_updated)

    def at(indices: Sequence[Operand]) -> Number:
        found = arrays.load(unit.builder, element_at(unit, source.view, indices), source.update)
        assert isinstance(found, Number)
        return found

    strided = tuple(int(is_strided(term, axis)) for axis in range(len(term.shape)))
    return Lazy(term.element, term.shape, at, strided, (source,), key=tuple(operands(term)), is_plain=True)


def stacked(unit: KernelUnit, rows: Sequence[Lazy]) -> Lazy:
    """A few arrays of one shape, along a new first axis."""
    b, t = unit.builder, reduce(scalars.promote, (row.element.strong for row in rows))
    if len({len(row.shape) for row in rows}) > 1:
        raise Refusal("these rows have different numbers of axes")
    for row in rows:
        require_same(unit, rows[0].shape, row.shape, ValueError, "rows of shapes {} and {} cannot make an array")

    def at(indices: Sequence[Operand]) -> Number:
        if isinstance(indices[0], Const):
            return as_type(unit, rows[int(indices[0].value)].at(indices[1:]), t)
        first, *others = (as_type(unit, row.at(indices[1:]), t) for row in rows)
        pairs = enumerate(others, 1)
        return reduce(lambda old, new: selected(b, b.op(ops.EQ, indices[0], new[0]), new[1], old), pairs, first)

    return rearranged(rows, t, (Const(I64, len(rows)), *rows[0].shape), at, (1, *rows[0].strided))


def selected(b: Builder, test: Operand, yes: Number, no: Number) -> Number:
    return Number(yes.type, tuple(b.op(ops.SELECT, test, *pair) for pair in zip(yes.parts, no.parts, strict=True)))


def as_type(unit: KernelUnit, number: Number, t: Scalar) -> Number:
    """As `astype` does. A float16 is rounded, and held as a float32."""
    return number if number.type == t else library.construct(t, unit, number)


def zero(t: Scalar) -> Number:
    return literal(t.loaded, 0)


def rearranged(
    parts: Sequence[Lazy], t: Scalar, shape: Shape, at: Callable[[Sequence[Operand]], Number], strided: Sequence[int]
) -> Lazy:
    """An expression whose element is made from elements of `parts` at other indices."""
    made = _made_from(parts, t, shape, at, strided)
    for source in made.sources:
        source.is_in_step = False
    for shared, _ in made.uses:
        shared.is_rearranged = True
    return replace(made, is_by_rows=False)


def _made_from(
    parts: Sequence[Lazy], t: Scalar, shape: Shape, at: Callable[[Sequence[Operand]], Number], strided: Iterable[int]
) -> Lazy:
    sources = tuple(dict.fromkeys(source for part in parts for source in part.sources))
    return Lazy(
        t,
        shape,
        at,
        tuple(min(count, len(sources) or 1) for count in strided),
        sources,
        is_heavy=any(part.is_heavy for part in parts),
        is_folded=any(part.is_folded for part in parts),
        is_by_rows=any(part.is_by_rows for part in parts),
        depth=1 + max(part.depth for part in parts),
        uses=frozenset(use for part in parts for use in part.uses),
    )


def permuted(x: Lazy, axes: Sequence[int | None]) -> Lazy:
    """Axis k of the result is `axes[k]` of `x`, or a new one of extent 1. An axis that is left out has extent 1."""

    def at(indices: Sequence[Operand]) -> Number:
        return x.at([indices[axes.index(axis)] if axis in axes else ZERO for axis in range(len(x.shape))])

    shape = tuple(ONE if axis is None else x.shape[axis] for axis in axes)
    return rearranged([x], x.element, shape, at, [0 if axis is None else x.strided[axis] for axis in axes])


def shown(shapes: Sequence[Shape]) -> tuple[list[str], list[Operand]]:
    """Each shape as NumPy prints it, in a failure's template; and the words for that. The last extents matter most."""
    texts, words = [], list[Operand]()
    for shape in shapes:
        kept = shape[-(MAX_DETAILS // len(shapes)) :]
        fields = ["..."] * (len(kept) < len(shape)) + [f"{{{len(words) + k}}}" for k in range(len(kept))]
        texts.append(f"({','.join(fields)}{',' * (len(fields) == 1)})")
        words += kept
    return texts, words


def require(unit: KernelUnit, holds: Operand, error: type[Exception], text: str, *shapes: Shape) -> None:
    """`text` has `{}` for each shape. At a kernel's top level a check costs nothing, so it is always made."""
    if unit.checked or unit.level == "kernel":
        texts, words = shown(shapes)
        unit.fail_if(unit.builder.op(ops.NOT, holds), error, text.format(*texts), *words)


def require_same(unit: KernelUnit, x: Shape, y: Shape, error: type[Exception], text: str) -> None:
    b = unit.builder
    for pair in zip(x, y, strict=True):
        unit.layouts.meet(*pair)
    require(unit, all_of(b, [equal(b, *pair) for pair in zip(x, y, strict=True)]), error, text, x, y)


def common_shape(unit: KernelUnit, x: Shape, y: Shape) -> Shape:
    b, rank = unit.builder, max(len(x), len(y))
    pairs = list(zip(*((ONE,) * (rank - len(shape)) + shape for shape in (x, y)), strict=True))
    for m, n in pairs:
        if ONE not in (m, n):
            unit.layouts.meet(m, n)
    fits = [any_of(b, [equal(b, m, n), equal(b, m, ONE), equal(b, n, ONE)]) for m, n in pairs if ONE not in (m, n)]
    require(unit, all_of(b, fits), ValueError, "operands could not be broadcast together with shapes {} {}", x, y)
    return tuple(_common_extent(unit, m, n) for m, n in pairs)


def _common_extent(unit: KernelUnit, m: Operand, n: Operand) -> Operand:
    if n in (ONE, m) or isinstance(m, Const) and m != ONE or m in unit.broadcasts and n in getattr(m, "args", ()):
        return m
    if isinstance(n, Const) or m == ONE:
        return n
    unit.broadcasts.add(found := unit.builder.op(ops.SELECT, equal(unit.builder, m, ONE), n, m))
    return found


def stretched(unit: KernelUnit, x: Lazy, shape: Shape) -> Lazy:
    """`x`, broadcast to a shape that it is known to fit. An extent may turn out to be 1 only when the kernel runs."""
    b, new = unit.builder, len(shape) - len(x.shape)
    is_costly = x.is_heavy or x.is_folded or x.shape and x.strided[-1] and not is_small(x.shape[-1:])
    if is_costly and unit.level == "kernel" and rank(x.shape) < rank(shape):  # or each row would compute it again
        x = of(unit, walk.forced(x, unit))
    flags = [
        None if is_single(own) else equal(b, own, wanted) for own, wanted in zip(x.shape, shape[new:], strict=True)
    ]

    def follow(index: Operand, is_whole: Operand | None) -> Operand:
        if is_whole is None or is_whole == TRUE:
            return index if is_whole else ZERO
        if index in unit.vector_indices:
            unit.vector_indices[index].append(is_whole)
            return index
        return unit.builder.op(ops.MUL, index, unit.builder.cast(is_whole, I64))

    def at(indices: Sequence[Operand]) -> Number:
        return x.at(list(map(follow, indices[new:], flags)))

    return x if x.shape == shape else replace(x, shape=shape, at=at, strided=(0,) * new + x.strided)


def fitted(unit: KernelUnit, x: Lazy, shape: Shape) -> Lazy:
    """As a store broadcasts its value, which may also drop leading axes of extent 1."""
    b, extra = unit.builder, max(len(x.shape) - len(shape), 0)
    pairs = [pair for pair in zip(x.shape[::-1], ((ONE,) * extra + shape)[::-1], strict=False) if pair[0] != ONE]
    for pair in pairs:
        unit.layouts.meet(*pair)
    fits = all_of(b, [any_of(b, [equal(b, own, wanted), equal(b, own, ONE)]) for own, wanted in pairs])
    require(unit, fits, ValueError, "could not broadcast input array from shape {} into shape {}", x.shape, shape)
    return stretched(unit, permuted(x, range(extra, len(x.shape))) if extra else x, shape)


def mapped(
    unit: KernelUnit,
    name: Hashable,
    function: Callable[..., Number],
    t: Scalar,
    terms: Sequence[Term],
    heavy: bool = False,
) -> Lazy:
    """`function` of the elements of `terms`, broadcast together. What one mask selects from each stays in place."""
    selections = [getattr(term, "selection", None) for term in terms if not isinstance(term, Number)]
    selection = (
        selections[0] if selections and all(each and each.is_like(selections[0]) for each in selections) else None
    )
    parts = [term if selection and isinstance(term, Lazy) else of(unit, term, "an operand") for term in terms]
    shape = selection.mask.shape if selection else reduce(partial(common_shape, unit), (part.shape for part in parts))
    parts = [part if selection and part.shape else stretched(unit, part, shape) for part in parts]
    keys = [part.key for part in parts]
    strided = map(sum, zip(*(part.strided for part in parts), strict=True))
    place = unit.builder.place

    def at(indices: Sequence[Operand]) -> Number:
        numbers = [part.at(indices) for part in parts]
        with unit.at(place):
            return function(*numbers)

    made = _made_from(parts, t, shape, at, strided)
    key, is_plain = None if None in keys else (name, t, *keys), all(part.is_plain for part in parts)
    return replace(made, is_heavy=heavy or made.is_heavy, key=key, selection=selection, is_plain=is_plain)


def converted(unit: KernelUnit, x: Term, t: Scalar) -> Lazy:
    return mapped(unit, "astype", lambda number: as_type(unit, number, t), t, [x])


def truth_of(unit: KernelUnit, number: Number) -> Operand:
    return conversions.truth(unit.builder, number)
