"""The cheapest test of a whole vector's indices against their extent."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.expansions import is_outside
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I32, I64
from outboard.compiler.passes.cpu.lane_values import LaneArithmetic, LaneValue


class Running(NamedTuple):
    """The lanes of `mask`, or all. None is past `last`; if `is_dense`, none before it is idle."""

    mask: Operand | None
    last: Operand
    is_dense: bool


def _in_lane(math: LaneArithmetic, lane: Operand, value: LaneValue) -> Operand:
    b, form = math.b, math.affine(value)
    if form.steps is None or form.scale == ZERO:
        return b.op(ops.ADD, form.base, b.op(ops.MUL, form.scale, lane))
    return math.some_lane(math.op(ops.EQ, math.lane_numbers(), lane, type=BOOL), math.vector(value))


def _first_outside(b: Builder, start: Operand, step: int, extent: Operand) -> Operand:
    room = b.op(ops.SUB, b.op(ops.SUB, extent, 1), start) if step > 0 else start
    return b.op(ops.SELECT, is_outside(b, start, extent), ZERO, b.op(ops.ADD, b.op(ops.QUOT, room, abs(step)), 1))


@contextmanager
def if_any_outside(
    math: LaneArithmetic, position: LaneValue, extent: LaneValue, running: Running
) -> Iterator[Callable[[LaneValue], Operand]]:
    """A branch for when some running lane is out of bounds. It yields a function that gives a value in such a lane."""
    b, index, size, mask = math.b, math.affine(position), math.affine(extent), running.mask
    is_one_extent = size.scale == ZERO

    def in_some_lane(lanes: Operand | None, value: LaneValue) -> Operand:
        form = math.affine(value)
        return form.base if form.scale == ZERO else math.some_lane(lanes, math.vector(value))

    if is_one_extent and index.scale == ZERO:
        with b.when(is_outside(b, index.base, size.base)):
            yield partial(in_some_lane, mask)
        return
    with ExitStack() as branches:
        if is_one_extent and index.steps is None and isinstance(index.scale, Const) and abs(index.scale.value) < 2**32:
            ends = index.base, _in_lane(math, running.last, index)
            branches.enter_context(b.when(b.op(ops.OR, *(is_outside(b, end, size.base) for end in ends))))
            if running.is_dense:
                yield partial(_in_lane, math, _first_outside(b, index.base, int(index.scale.value), size.base))
                return
        t, last = (
            I64,
            b.op(ops.SUB, size.base, 1) if is_one_extent else b.op(ops.SUB, math.vector(size), math.vector(ONE)),
        )
        if is_one_extent and index.steps and index.steps.type is I32 and (index.base, index.scale) == (ZERO, ONE):
            t, last = I32, b.cast(b.op(ops.MIN, b.op(ops.SUB, size.base, 1), 2**31 - 1), I32)
        lanes = math.vector(index, t)  # it or its distance to the end is negative: no unsigned comparison is needed
        signs = b.op(ops.OR, lanes, b.op(ops.SUB, math.vector(last), lanes))
        strays = math.op(ops.LT, signs, Const(t, 0), type=BOOL)
        strays = strays if mask is None else b.op(ops.AND, mask, strays)
        with b.when(b.op(ops.ANY, strays, type=BOOL, width=1)):
            yield partial(in_some_lane, strays)
