"""Transposes, flips, reshapes and joins. Where NumPy gives a view, so do these."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import Translation
from outboard.compiler.frontend.values import NONE, Lazy, Number, Record, Term, Value, View, integer, operands, rebuild
from outboard.compiler.frontend.whole import arguments, lazy, loops, overlap, sharing, stores, temporaries, ufuncs
from outboard.compiler.frontend.whole.lazy import Shape, all_of, any_of, equal
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

_SHALLOW = 2  # operations, in an expression that may be emitted twice


def rank_of(unit: Translation, a: Term) -> int:
    return (
        len(a.shape)
        if isinstance(a, View)
        else 1
        if isinstance(a, Lazy) and a.selection
        else len(lazy.of(unit, a).shape)
    )


def permuted(unit: Translation, a: Term, order: Sequence[int]) -> Term:
    a = sharing.in_memory(unit, a)
    return arrays.transposed(a, order) if isinstance(a, View) else lazy.permuted(lazy.of(unit, a), order)


def transpose(unit: Translation, a: Term, axes: Term = NONE) -> Term:
    rank = rank_of(unit, a)
    if len(order := arguments.axes(axes, rank)) != rank:
        raise Refusal("the axes do not match the array")
    return permuted(unit, a, order[::-1] if axes == NONE else order)


def swapaxes(unit: Translation, a: Term, axis1: Term, axis2: Term) -> Term:
    order = list(range(rank := rank_of(unit, a)))
    first, second = arguments.axis(axis1, rank), arguments.axis(axis2, rank)
    order[first], order[second] = second, first
    return permuted(unit, a, order)


def moveaxis(unit: Translation, a: Term, source: Term, destination: Term) -> Term:
    rank = rank_of(unit, a)
    moved, places = arguments.axes(source, rank), arguments.axes(destination, rank)
    if len(moved) != len(places):
        raise Refusal("`source` and `destination` must name as many axes")
    others = (axis for axis in range(rank) if axis not in moved)
    return permuted(unit, a, [moved[places.index(k)] if k in places else next(others) for k in range(rank)])


def squeeze(unit: Translation, a: Term, axis: Term) -> Value:
    view = stores.in_memory(unit, a)
    axes = arguments.axes(axis, len(view.shape))
    are_single = all_of(unit.builder, [equal(unit.builder, view.shape[k], ONE) for k in axes])
    lazy.require(
        unit, are_single, ValueError, "cannot squeeze out an axis of shape {} whose size is not one", view.shape
    )
    parts = [arrays.Position(ZERO) if k in axes else arrays.Slice() for k in range(len(view.shape))]
    return (
        found
        if (found := arrays.subscript(unit, view, parts, checked=False)).shape
        else arrays.load(unit.builder, found)
    )


def broadcast_to(unit: Translation, array: Term, shape: Term) -> Term:
    b, array = unit.builder, sharing.in_memory(unit, array)
    x = lazy.fitted(unit, lazy.of(unit, array), wanted := arguments.shape(unit, shape))
    if not isinstance(array, View) or len(array.shape) > len(wanted):
        return x
    own = zip(array.shape, array.strides, wanted[len(wanted) - len(array.shape) :], strict=True)
    strides = [b.op(ops.SELECT, equal(b, extent, n), stride, ZERO) for extent, stride, n in own]
    return replace(array, shape=wanted, strides=(*[ZERO] * (len(wanted) - len(strides)), *strides), window=None)


def expand_dims(unit: Translation, a: Term, axis: Term) -> View:
    view = stores.in_memory(unit, a)
    new = arguments.axes(axis, rank := len(view.shape) + len(arguments.several(axis)))
    return arrays.subscript(unit, view, [None if k in new else arrays.Slice() for k in range(rank)])


def flip(unit: Translation, m: Term, axis: Term = NONE) -> View:
    view = stores.in_memory(unit, m)
    axes = arguments.axes(axis, len(view.shape))
    return arrays.subscript(
        unit, view, [arrays.Slice(step=Const(I64, -1 if k in axes else 1)) for k in range(len(view.shape))]
    )


def ravel(unit: Translation, a: Term) -> Term:
    """A view only of a dense array, as in NumPy. Nothing can tell for an expression."""
    if isinstance(a, Lazy) and rank_of(unit, a) == 1:
        return a
    return reshaped(unit, a, (Const(I64, -1),), must_be_dense=True)


def reshape(unit: Translation, a: Term, /, shape: Term = NONE, *more: Term, newshape: Term = NONE) -> View:
    given = (*arguments.several(newshape if shape == NONE else shape), *more)
    return reshaped(unit, a, tuple(arguments.index(unit, extent, "an extent") for extent in given))


def reshaped(unit: Translation, a: Term, wanted: Shape, must_be_dense: bool = False) -> View:
    b, a = unit.builder, Record(tuple, (a,)) if isinstance(a, Number) else sharing.in_memory(unit, a)
    view = a if isinstance(a, View) else stores.in_memory(unit, replace(lazy.of(unit, a), is_by_rows=True))
    size, unknown = lazy.size_of(b, view.shape), Const(I64, -1)
    rest = lazy.size_of(b, [extent for extent in wanted if extent != unknown])
    if wanted.count(unknown) > 1:
        raise Refusal("only one extent can be left unknown")
    shape = tuple(b.op(ops.QUOT, size, b.op(ops.MAX, rest, 1)) if extent == unknown else extent for extent in wanted)
    fits = all_of(b, [equal(b, lazy.size_of(b, shape), size), *(b.op(ops.LE, 0, n) for n in wanted if n != unknown)])
    fits = b.op(ops.AND, fits, b.op(ops.NE, rest, 0)) if unknown in wanted else fits
    lazy.require(unit, fits, ValueError, "cannot reshape array of shape {} into shape {}", view.shape, wanted)
    unit.layouts.wish_dense(view.pointers[0])
    strides, is_view = _strides_for(b, view, shape)
    if must_be_dense:
        step = overlap.dense_step(unit, view) or (2 if unit.level == "kernel" else 1)
        dense = (b.op(ops.MUL, stride, step) for stride in arrays.dense_strides(b, shape)[0])
        is_dense = [
            b.op(ops.OR, equal(b, *pair), equal(b, n, ONE)) for n, *pair in zip(shape, strides, dense, strict=True)
        ]
        is_view = all_of(b, [is_view, *is_dense])
    found = replace(view, shape=shape, strides=strides, window=None)
    if is_view == lazy.TRUE:
        return found
    if unit.level != "kernel":
        lazy.require(
            unit,
            is_view,
            ValueError,
            "an array of shape {} needs a copy to take shape {}; use .copy()",
            view.shape,
            shape,
        )
        return found
    chosen = b.variables("reshaped", operands(found))
    with b.when(b.op(ops.NOT, is_view)):
        copy = stores.computed(lazy.of(unit, view), unit, by_rows=True)
        assert isinstance(copy, View)
        b.assign(chosen, operands(replace(copy, shape=shape, strides=_strides_for(b, copy, shape)[0])))
    read = rebuild(found, (b.read(variable) for variable in chosen))
    assert isinstance(read, View)
    return replace(read, shape=shape)


def _strides_for(b: Builder, view: View, shape: Shape) -> tuple[Shape, Operand]:
    """The strides of a view with that shape, and whether there is one.

    Axes that follow each other in memory form a run. A new axis takes its stride from the run that it falls in, and
    must not cross the start of another. An axis's weight is the number of elements in the axes after it.
    """
    old = [(n, stride) for n, stride in zip(view.shape, view.strides, strict=True) if n != ONE] or [
        (ONE, view.strides[-1])
    ]
    weights, step = arrays.dense_strides(b, shape)[0], old[-1][1]
    strides = [b.op(ops.MUL, weight, step) for weight in weights]
    if view.strides == tuple(b.op(ops.MUL, weight, step) for weight in arrays.dense_strides(b, view.shape)[0]):
        return tuple(strides), lazy.TRUE
    is_view, weight, following = list[Operand](), old[-1][0], b.op(ops.MUL, *old[-1])
    for extent, stride in old[-2::-1]:
        starts_run = b.op(ops.AND, b.op(ops.NE, extent, 1), b.op(ops.NE, stride, following))
        is_boundary = any_of(b, [equal(b, own, weight) for own in weights])
        is_view.append(b.op(ops.OR, b.op(ops.NOT, starts_run), is_boundary))
        for axis, own in enumerate(weights):
            if own != ONE or not isinstance(step, Const):
                within = b.op(ops.MUL, stride, b.op(ops.QUOT, own, b.op(ops.MAX, weight, 1)))
                strides[axis] = b.op(
                    ops.SELECT, b.op(ops.AND, starts_run, b.op(ops.LE, weight, own)), within, strides[axis]
                )
            else:  # it keeps its constant stride, which a vector needs
                is_view.append(
                    any_of(b, [b.op(ops.NOT, starts_run), b.op(ops.NE, weight, 1), equal(b, shape[axis], ONE)])
                )
        following = b.op(ops.SELECT, b.op(ops.EQ, extent, 1), following, b.op(ops.MUL, extent, stride))
        weight = b.op(ops.MUL, weight, extent)
    return tuple(strides), b.op(ops.OR, all_of(b, is_view), b.op(ops.EQ, weight, 0))


def concatenate(unit: Translation, parts: Term, /, axis: Term = arguments.FIRST) -> View:
    b, rows = unit.builder, [lazy.of(unit, ravel(unit, part) if axis == NONE else part) for part in _sequence(parts)]
    if len({len(row.shape) for row in rows}) > 1 or not rows[0].shape:
        raise Refusal("the arrays to join must all have the same number of axes, and at least one")
    along, shape = 0 if axis == NONE else arguments.axis(axis, len(rows[0].shape)), list(rows[0].shape)
    for row in rows[1:]:
        fits = all_of(b, [equal(b, n, shape[k]) for k, n in enumerate(row.shape) if k != along])
        lazy.require(unit, fits, ValueError, "arrays of shapes {} and {} cannot be joined", rows[0].shape, row.shape)
        shape[along] = b.op(ops.ADD, shape[along], row.shape[along])
    out, start = (
        temporaries.allocate(unit, tuple(shape), reduce(scalars.promote, (row.element.strong for row in rows))),
        ZERO,
    )
    for row in rows:
        stop = b.op(ops.ADD, start, row.shape[along])
        place = arrays.subscript(unit, out, [*[arrays.Slice()] * along, arrays.Slice(start, stop)])
        stores.assign(unit, replace(place, shape=row.shape), row)
        start = stop  # type: ignore[assignment]
    return out


def _sequence(parts: Term) -> Sequence[Term]:
    if not (isinstance(parts, Record) and parts.is_sequence and parts.items):
        raise Refusal("this needs a tuple or a list of arrays")
    return parts.items


def _along(unit: Translation, rows: Sequence[Lazy], axis: int) -> View:
    return concatenate(unit, Record(tuple, tuple(rows)), integer(axis))  # type: ignore[arg-type]


def _with_axes(unit: Translation, parts: Term, least: int) -> list[Lazy]:
    rows = (lazy.of(unit, part) for part in _sequence(parts))
    return [lazy.permuted(row, [*[None] * (least - len(row.shape)), *range(len(row.shape))]) for row in rows]


def hstack(unit: Translation, parts: Term, /) -> View:
    rows = _with_axes(unit, parts, 1)
    return _along(unit, rows, int(len(rows[0].shape) > 1))


def vstack(unit: Translation, parts: Term, /) -> View:
    return _along(unit, _with_axes(unit, parts, 2), 0)


def column_stack(unit: Translation, parts: Term, /) -> View:
    columns = [lazy.permuted(x, [0, None]) if len(x.shape) == 1 else x for x in _with_axes(unit, parts, 1)]
    return _along(unit, columns, 1)


def stack(unit: Translation, parts: Term, /, axis: Term = NONE) -> View:
    rows = _with_axes(unit, parts, 0)
    new = 0 if axis == NONE else arguments.axis(axis, len(rows[0].shape) + 1)
    return _along(unit, [lazy.permuted(row, [*range(new), None, *range(new, len(row.shape))]) for row in rows], new)


def _reindexed(x: Lazy, axis: int, extent: Operand, source: Callable[[Operand], Operand]) -> Lazy:
    def at(indices: Sequence[Operand]) -> Number:
        return x.at([source(index) if k == axis else index for k, index in enumerate(indices)])

    shape = tuple(extent if k == axis else n for k, n in enumerate(x.shape))
    return lazy.rearranged(
        [x], x.element, shape, at, [cost + (k == axis == len(shape) - 1) for k, cost in enumerate(x.strided)]
    )


def repeat(unit: Translation, a: Term, repeats: Term, axis: Term = NONE) -> Term:
    b, x = unit.builder, lazy.of(unit, ravel(unit, a) if axis == NONE else a)
    along, times = (
        0 if axis == NONE else arguments.axis(axis, len(x.shape)),
        arguments.index(unit, repeats, "`repeats`"),
    )
    unit.fail_if(b.op(ops.LT, times, 0), ValueError, "negative dimensions are not allowed")
    if x.shape[along] == ONE:
        return lazy.stretched(unit, x, tuple(times if k == along else n for k, n in enumerate(x.shape)))
    before, rank = x.shape[: along + 1], len(x.shape)
    spread = lazy.permuted(x, [*range(along + 1), None, *range(along + 1, rank)])
    spread = lazy.stretched(unit, spread, (*before, times, *x.shape[along + 1 :]))
    return reshaped(unit, spread, (*before[:-1], b.op(ops.MUL, before[-1], times), *x.shape[along + 1 :]))


def tile(unit: Translation, A: Term, reps: Term) -> Lazy:
    b, times, x = unit.builder, arguments.shape(unit, reps), lazy.of(unit, A)
    x = lazy.permuted(x, [*[None] * (len(times) - len(x.shape)), *range(len(x.shape))])
    for axis, count in enumerate(times, len(x.shape) - len(times)):
        if count != ONE:
            x = _reindexed(x, axis, b.op(ops.MUL, x.shape[axis], count), partial(_within, b, x.shape[axis]))
    return x


def _within(b: Builder, extent: Operand, index: Operand) -> Operand:
    return b.op(ops.REM, index, b.op(ops.MAX, extent, 1))


def roll(unit: Translation, a: Term, shift: Term, axis: Term = NONE) -> Term:
    b, x, shifts = unit.builder, lazy.of(unit, a), arguments.several(shift)
    if axis == NONE and len(x.shape) > 1:
        return reshaped(unit, roll(unit, ravel(unit, a), shift), x.shape)
    axes = [0] if axis == NONE else [arguments.axis(each, len(x.shape)) for each in arguments.several(axis)]
    if len(shifts) not in (1, len(axes)):
        raise Refusal("`np.roll` needs one shift, or one for each axis")
    for along, steps in zip(axes, shifts * len(axes), strict=False):
        n = x.shape[along]
        back = b.op(ops.MOD, arguments.index(unit, steps, "a shift"), n)
        is_for_vectors = along == len(x.shape) - 1 and x.depth <= _SHALLOW and not unit.target.lanes_are_threads
        x = (
            _in_two_stretches(unit, x, back)
            if is_for_vectors
            else _reindexed(x, along, n, partial(_behind, b, back, n))
        )
    return x


def _in_two_stretches(unit: Translation, x: Lazy, steps: Operand) -> Lazy:
    """Rolled along its last axis. A branch lets each stretch load whole vectors, where one index would gather."""

    def at(indices: Sequence[Operand]) -> Number:
        b, (*outer, last) = unit.builder, indices
        moved, found = b.op(ops.SUB, last, steps), b.variables("rolled", lazy.zero(x.element).parts)

        def take(index: Operand) -> None:
            b.assign(found, lazy.as_type(unit, x.at([*outer, index]), x.element).parts)

        loops.either(
            unit, b.op(ops.LT, last, steps), lambda: take(b.op(ops.ADD, moved, x.shape[-1])), lambda: take(moved)
        )
        return Number(x.element.loaded, tuple(map(b.read, found)))

    return lazy.rearranged([x], x.element, x.shape, at, x.strided)


def _behind(b: Builder, steps: Operand, extent: Operand, index: Operand) -> Operand:
    moved = b.op(ops.SUB, index, steps)
    return b.op(ops.SELECT, b.op(ops.LT, moved, 0), b.op(ops.ADD, moved, extent), moved)


def diff(unit: Translation, a: Term, n: Term = NONE, axis: Term = NONE) -> Term:
    for _ in range(1 if n == NONE else arguments.known(n, "`n`")):
        view = stores.in_memory(unit, a)
        before = [arrays.Slice()] * arguments.axis(integer(-1) if axis == NONE else axis, len(view.shape))
        ends = [
            arrays.subscript(unit, view, [*before, part])
            for part in (arrays.Slice(ONE), arrays.Slice(stop=Const(I64, -1)))
        ]
        a = ufuncs.applied(unit, ufuncs.OPERATORS["ne" if view.element == scalars.BOOL else "sub"], ends)
    return a


def diagonal(unit: Translation, a: Term, offset: Term = NONE) -> Term:
    b, x = unit.builder, lazy.of(unit, a := sharing.in_memory(unit, a))
    if len(x.shape) != 2:
        raise Refusal("this needs a matrix")
    k = ZERO if offset == NONE else arguments.index(unit, offset, "the offset")
    corner = b.op(ops.MAX, b.op(ops.NEG, k), 0), b.op(ops.MAX, k, 0)
    count = b.op(
        ops.MAX, b.op(ops.MIN, *(b.op(ops.SUB, n, first) for n, first in zip(x.shape, corner, strict=True))), 0
    )
    if isinstance(a, View):
        start = arrays.subscript(unit, a, [arrays.Slice(first) for first in corner])
        return replace(start, shape=(count,), strides=(b.op(ops.ADD, *a.strides),), window=None)
    return lazy.rearranged(
        [x], x.element, (count,), lambda at: x.at([b.op(ops.ADD, at[0], first) for first in corner]), [1]
    )


def triangle(is_upper: bool, unit: Translation, m: Term, k: Term = NONE) -> Lazy:
    b, x = unit.builder, lazy.of(unit, m)
    x, shift = (
        lazy.stretched(unit, x, x.shape * 2) if len(x.shape) == 1 else x,
        ZERO if k == NONE else arguments.index(unit, k, "`k`"),
    )

    def at(indices: Sequence[Operand]) -> Number:
        pair = b.op(ops.ADD, indices[-2], shift), indices[-1]
        return lazy.selected(b, b.op(ops.LE, *(pair if is_upper else pair[::-1])), x.at(indices), lazy.zero(x.element))

    return replace(x, at=at, key=None, is_plain=False)
