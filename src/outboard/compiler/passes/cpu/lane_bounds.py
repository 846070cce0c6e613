"""The cheapest test of a whole vector's indices against their extent."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.expansions import is_outside
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I32, I64
from outboard.compiler.passes.cpu.lane_values import LaneArithmetic, LaneValue


@contextmanager
def if_any_outside(
    math: LaneArithmetic, position: LaneValue, extent: LaneValue, mask: Operand | None
) -> Iterator[Operand | None]:
    """A branch for when some running lane is out of bounds. It yields those lanes, or None if all lanes are alike."""
    b, index, size = math.b, math.affine(position), math.affine(extent)
    is_one_extent = size.scale == ZERO
    if is_one_extent and index.scale == ZERO:
        with b.when(is_outside(b, index.base, size.base)):
            yield None
        return
    with ExitStack() as branches:
        if is_one_extent and index.steps is None and isinstance(index.scale, Const) and abs(index.scale.value) < 2**32:
            ends = index.base, b.op(ops.ADD, index.base, b.op(ops.MUL, index.scale, math.lanes - 1))
            branches.enter_context(b.when(b.op(ops.OR, *(is_outside(b, end, size.base) for end in ends))))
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
            yield strays
