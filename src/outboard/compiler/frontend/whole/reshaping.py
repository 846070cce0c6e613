"""`reshape` and `ravel`, which give a view wherever NumPy does."""

from dataclasses import replace

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    NONE,
    ArrayView,
    Lazy,
    Number,
    Record,
    Term,
)
from outboard.compiler.frontend.whole import arguments, lazy, overlap, sharing, stores
from outboard.compiler.frontend.whole.lazy import Shape, all_of, any_of, equal
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64


def ravel(unit: KernelUnit, a: Term) -> Term:
    return flat(unit, a, is_only_read=unit.library_call is not None)


def flat(unit: KernelUnit, a: Term, is_only_read: bool = True) -> Term:
    """A view only of a dense array, as in NumPy. Nothing can tell for an expression, or for one that is only read."""
    if isinstance(a, Lazy) and (a.selection or len(a.shape) == 1):
        return a
    must_be_dense = unit.level == "kernel" or not is_only_read
    return reshaped(unit, a, (Const(I64, -1),), must_be_dense, is_only_read)


def reshape(unit: KernelUnit, a: Term, /, shape: Term = NONE, *more: Term, newshape: Term = NONE) -> ArrayView:
    given = (*arguments.several(newshape if shape == NONE else shape), *more)
    wanted = tuple(arguments.index(unit, extent, "an extent") for extent in given)
    return reshaped(unit, a, wanted, is_only_read=unit.library_call is not None)


def reshaped(
    unit: KernelUnit, a: Term, wanted: Shape, must_be_dense: bool = False, is_only_read: bool = True
) -> ArrayView:
    """An item or a team cannot choose between a view and a copy as it runs. In doubt, it copies what is only read."""
    b, a = unit.builder, Record(tuple, (a,)) if isinstance(a, Number) else sharing.in_memory(unit, a)
    view = a if isinstance(a, ArrayView) else stores.in_memory(unit, replace(lazy.of(unit, a), is_by_rows=True))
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
    if unit.level != "kernel" and not is_only_read:
        text = "in an item or a team, this view of shape {} needs a .copy() before it can take shape {}"
        lazy.require(unit, is_view, ValueError, text, view.shape, shape)
        return found

    def copied() -> ArrayView:
        copy = stores.in_memory(unit, replace(lazy.of(unit, view), is_by_rows=True))
        return replace(copy, shape=shape, strides=_strides_for(b, copy, shape)[0])

    return stores.replaced_if(unit, b.op(ops.NOT, is_view), found, copied) if unit.level == "kernel" else copied()


def _strides_for(b: Builder, view: ArrayView, shape: Shape) -> tuple[Shape, Operand]:
    """The strides of a view with that shape, and whether there is one.

    Axes that follow each other in memory form a run. A new axis takes its stride from the run that it falls in, and
    must not cross the start of another. An axis's weight is the number of elements in the axes after it.
    """
    axes = list(zip(view.shape, view.strides, strict=True))
    old = [(n, stride) for n, stride in axes if n != ONE] or axes[-1:]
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
