"""Operations that no machine has, in terms of those that every machine has."""

from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, U64


def floor_division(b: Builder, opcode: ops.Opcode, x: Operand, y: Operand) -> Operand:
    """`floor_div` or `mod`."""
    by_zero, signed = b.op(ops.EQ, y, 0), x.type.kind == "i"
    by_minus_one = b.op(ops.EQ, y, -1) if signed else Const(BOOL, False)  # the hardware traps on the lowest int // -1
    divisor = b.op(ops.SELECT, b.op(ops.OR, by_zero, by_minus_one), 1, y)
    quotient, remainder = b.op(ops.QUOT, x, divisor), b.op(ops.REM, x, divisor)
    if signed:
        rounded_up = b.op(ops.AND, b.op(ops.NE, remainder, 0), b.op(ops.LT, b.op(ops.XOR, remainder, y), 0))
        quotient = b.op(ops.SELECT, rounded_up, b.op(ops.SUB, quotient, 1), quotient)
        remainder = b.op(ops.SELECT, rounded_up, b.op(ops.ADD, remainder, y), remainder)
        quotient = b.op(ops.SELECT, by_minus_one, b.op(ops.NEG, x), quotient)
    return remainder if opcode is ops.MOD else b.op(ops.SELECT, by_zero, 0, quotient)


def is_outside(b: Builder, position: Operand, extent: Operand) -> Operand:
    """Whether `position` is negative, or not below `extent`."""
    return b.op(ops.LE, b.cast(extent, U64), b.cast(position, U64))
