"""Expressions that take an array's elements at other places: `repeat`, `tile`, `roll`, `diff` and the triangles."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    NONE,
    Lazy,
    Number,
    Term,
    integer,
)
from outboard.compiler.frontend.whole import arguments, lazy, stores, ufuncs
from outboard.compiler.frontend.whole.reshaping import flat, reshaped
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

_SHALLOW = 2  # operations, in an expression that may be emitted twice


def _with_axes(unit: KernelUnit, a: Term) -> Lazy:
    if not (x := lazy.of(unit, a)).shape:
        raise Refusal("this needs an array, not a number")
    return x


def _reindexed(x: Lazy, axis: int, extent: Operand, source: Callable[[Operand], Operand]) -> Lazy:
    def at(indices: Sequence[Operand]) -> Number:
        return x.at([source(index) if k == axis else index for k, index in enumerate(indices)])

    shape = tuple(extent if k == axis else n for k, n in enumerate(x.shape))
    return lazy.rearranged(
        [x], x.element, shape, at, [cost + (k == axis == len(shape) - 1) for k, cost in enumerate(x.strided)]
    )


def repeat(unit: KernelUnit, a: Term, repeats: Term, axis: Term = NONE) -> Term:
    b, x = unit.builder, lazy.of(unit, flat(unit, a) if axis == NONE else a)
    along, times = arguments.axis_or_first(axis, len(x.shape)), arguments.index(unit, repeats, "`repeats`")
    unit.fail_if(b.op(ops.LT, times, 0), ValueError, "negative dimensions are not allowed")
    if x.shape[along] == ONE:
        return lazy.stretched(unit, x, tuple(times if k == along else n for k, n in enumerate(x.shape)))
    before, rank = x.shape[: along + 1], len(x.shape)
    spread = lazy.permuted(x, [*range(along + 1), None, *range(along + 1, rank)])
    spread = lazy.stretched(unit, spread, (*before, times, *x.shape[along + 1 :]))
    return reshaped(unit, spread, (*before[:-1], b.op(ops.MUL, before[-1], times), *x.shape[along + 1 :]))


def tile(unit: KernelUnit, A: Term, reps: Term) -> Lazy:
    b, times, x = unit.builder, arguments.shape(unit, reps), lazy.of(unit, A)
    x = lazy.permuted(x, [*[None] * (len(times) - len(x.shape)), *range(len(x.shape))])
    for axis, count in enumerate(times, len(x.shape) - len(times)):
        is_on_vectors = unit.level == "kernel" and not unit.target.lanes_are_threads and axis == len(x.shape) - 1
        if count != ONE and is_on_vectors and not isinstance(row := x.shape[axis], Const):  # copy rows, and not gather
            rows = lazy.stretched(unit, lazy.permuted(x, [*range(axis), None, axis]), (*x.shape[:axis], count, row))
            x = lazy.of(unit, reshaped(unit, rows, (*x.shape[:axis], b.op(ops.MUL, row, count))))
        elif count != ONE:
            x = _reindexed(x, axis, b.op(ops.MUL, x.shape[axis], count), partial(_within, b, x.shape[axis]))
    return x


def _within(b: Builder, extent: Operand, index: Operand) -> Operand:
    return b.op(ops.REM, index, b.op(ops.MAX, extent, 1))


def roll(unit: KernelUnit, a: Term, shift: Term, axis: Term = NONE) -> Term:
    b, x, shifts = unit.builder, _with_axes(unit, a), arguments.several(shift)
    if axis == NONE and len(x.shape) > 1:
        return reshaped(unit, roll(unit, flat(unit, a), shift), x.shape)
    axes = [0] if axis == NONE else [arguments.axis(each, len(x.shape)) for each in arguments.several(axis)]
    if len(shifts) not in (1, len(axes)):
        raise Refusal("`np.roll` needs one shift, or one for each axis")
    for along, steps in zip(axes, shifts * len(axes), strict=False):
        n = x.shape[along]
        back = b.op(ops.MOD, arguments.index(unit, steps, "a shift"), n)
        if along == len(x.shape) - 1 and x.depth <= _SHALLOW and not unit.target.lanes_are_threads:
            x = _in_two_stretches(unit, x, back)
        else:
            x = _reindexed(x, along, n, partial(_behind, b, back, n))
    return x


def _in_two_stretches(unit: KernelUnit, x: Lazy, steps: Operand) -> Lazy:
    """Rolled along its last axis. A branch lets each stretch load whole vectors, where one index would gather."""

    def at(indices: Sequence[Operand]) -> Number:
        b, (*outer, last) = unit.builder, indices
        moved, found = b.op(ops.SUB, last, steps), b.variables("rolled", lazy.zero(x.element).parts)

        def take(index: Operand) -> None:
            b.assign(found, lazy.as_type(unit, x.at([*outer, index]), x.element).parts)

        unit.builder.either(
            b.op(ops.LT, last, steps), lambda: take(b.op(ops.ADD, moved, x.shape[-1])), lambda: take(moved)
        )
        return Number(x.element.loaded, tuple(map(b.read, found)))

    return lazy.rearranged([x], x.element, x.shape, at, x.strided)


def _behind(b: Builder, steps: Operand, extent: Operand, index: Operand) -> Operand:
    moved = b.op(ops.SUB, index, steps)
    return b.op(ops.SELECT, b.op(ops.LT, moved, 0), b.op(ops.ADD, moved, extent), moved)


def diff(unit: KernelUnit, a: Term, n: Term = NONE, axis: Term = NONE) -> Term:
    if (order := 1 if n == NONE else arguments.known(n, "`n`")) < 0:
        raise Refusal(f"the order of a difference cannot be {order}")
    for _ in range(order):
        view = stores.in_memory(unit, a)
        before = [arrays.Slice()] * arguments.axis(integer(-1) if axis == NONE else axis, len(view.shape))
        ends = [
            arrays.subscript(unit, view, [*before, part])
            for part in (arrays.Slice(ONE), arrays.Slice(stop=Const(I64, -1)))
        ]
        a = ufuncs.applied(unit, ufuncs.OPERATORS["ne" if view.element == scalars.BOOL else "sub"], ends)
    return a


def triangle(is_upper: bool, unit: KernelUnit, m: Term, k: Term = NONE) -> Lazy:
    b, x = unit.builder, _with_axes(unit, m)
    x = lazy.stretched(unit, x, x.shape * 2) if len(x.shape) == 1 else x
    shift = ZERO if k == NONE else arguments.index(unit, k, "`k`")

    def at(indices: Sequence[Operand]) -> Number:
        pair = b.op(ops.ADD, indices[-2], shift), indices[-1]
        return lazy.selected(b, b.op(ops.LE, *(pair if is_upper else pair[::-1])), x.at(indices), lazy.zero(x.element))

    return replace(x, at=at, key=None, is_plain=False)
