"""The same elements along other axes: transposes, flips and diagonals. Where NumPy gives a view, so do these."""

from collections.abc import Sequence
from dataclasses import replace

from outboard.compiler.datatypes import ArrayType
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    NONE,
    ArrayView,
    Term,
    Value,
    type_of,
)
from outboard.compiler.frontend.whole import arguments, lazy, sharing, stores
from outboard.compiler.frontend.whole.lazy import all_of, equal
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import I64


def rank_of(unit: KernelUnit, a: Term) -> int:
    t = type_of(a)
    return t.rank if isinstance(t, ArrayType) else len(lazy.of(unit, a).shape)


def permuted(unit: KernelUnit, a: Term, order: Sequence[int]) -> Term:
    a = sharing.in_memory(unit, a)
    return arrays.transposed(a, order) if isinstance(a, ArrayView) else lazy.permuted(lazy.of(unit, a), order)


def transpose(unit: KernelUnit, a: Term, axes: Term = NONE) -> Term:
    rank = rank_of(unit, a)
    if len(order := arguments.axes(axes, rank)) != rank:
        raise Refusal("the axes do not match the array")
    return permuted(unit, a, order[::-1] if axes == NONE else order)


def swapaxes(unit: KernelUnit, a: Term, axis1: Term, axis2: Term) -> Term:
    order = list(range(rank := rank_of(unit, a)))
    first, second = arguments.axis(axis1, rank), arguments.axis(axis2, rank)
    order[first], order[second] = second, first
    return permuted(unit, a, order)


def moveaxis(unit: KernelUnit, a: Term, source: Term, destination: Term) -> Term:
    rank = rank_of(unit, a)
    moved, places = arguments.axes(source, rank), arguments.axes(destination, rank)
    if len(moved) != len(places):
        raise Refusal("`source` and `destination` must name as many axes")
    others = (axis for axis in range(rank) if axis not in moved)
    return permuted(unit, a, [moved[places.index(k)] if k in places else next(others) for k in range(rank)])


def squeeze(unit: KernelUnit, a: Term, axis: Term) -> Value:
    view = stores.in_memory(unit, a)
    axes = arguments.axes(axis, len(view.shape))
    are_single = all_of(unit.builder, [equal(unit.builder, view.shape[k], ONE) for k in axes])
    lazy.require(
        unit, are_single, ValueError, "cannot squeeze out an axis of shape {} whose size is not one", view.shape
    )
    parts = [arrays.Position(ZERO) if k in axes else arrays.Slice() for k in range(len(view.shape))]
    found = arrays.subscript(unit, view, parts, checked=False)
    return found if found.shape else arrays.load(unit.builder, found)


def broadcast_to(unit: KernelUnit, array: Term, shape: Term) -> Term:
    b, array = unit.builder, sharing.in_memory(unit, array)
    x = lazy.fitted(unit, lazy.of(unit, array), wanted := arguments.shape(unit, shape))
    if not isinstance(array, ArrayView) or len(array.shape) > len(wanted):
        return x
    own = zip(array.shape, array.strides, wanted[len(wanted) - len(array.shape) :], strict=True)
    strides = [b.op(ops.SELECT, equal(b, extent, n), stride, ZERO) for extent, stride, n in own]
    return replace(array, shape=wanted, strides=(*[ZERO] * (len(wanted) - len(strides)), *strides), window=None)


def expand_dims(unit: KernelUnit, a: Term, axis: Term) -> ArrayView:
    view = stores.in_memory(unit, a)
    new = arguments.axes(axis, rank := len(view.shape) + len(arguments.several(axis)))
    return arrays.subscript(unit, view, [None if k in new else arrays.Slice() for k in range(rank)])


def flip(unit: KernelUnit, m: Term, axis: Term = NONE) -> ArrayView:
    view = stores.in_memory(unit, m)
    axes = arguments.axes(axis, len(view.shape))
    return arrays.subscript(
        unit, view, [arrays.Slice(step=Const(I64, -1 if k in axes else 1)) for k in range(len(view.shape))]
    )


def diagonal(unit: KernelUnit, a: Term, offset: Term = NONE) -> Term:
    b, x = unit.builder, lazy.of(unit, a := sharing.in_memory(unit, a))
    if len(x.shape) != 2:
        raise Refusal("this needs a matrix")
    k = ZERO if offset == NONE else arguments.index(unit, offset, "the offset")
    corner = b.op(ops.MAX, b.op(ops.NEG, k), 0), b.op(ops.MAX, k, 0)
    count = b.op(
        ops.MAX, b.op(ops.MIN, *(b.op(ops.SUB, n, first) for n, first in zip(x.shape, corner, strict=True))), 0
    )
    if isinstance(a, ArrayView):
        start = arrays.subscript(unit, a, [arrays.Slice(first) for first in corner])
        return replace(start, shape=(count,), strides=(b.op(ops.ADD, *a.strides),), window=None)
    return lazy.rearranged(
        [x], x.element, (count,), lambda at: x.at([b.op(ops.ADD, at[0], first) for first in corner]), [1]
    )
