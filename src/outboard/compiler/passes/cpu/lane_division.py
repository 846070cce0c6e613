"""Exact division of a vector of integers, which no CPU has an instruction for.

Up to 32 bits, a float's quotient has digits enough. A divisor of 64 bits that all lanes share becomes a product with
its reciprocal, after Granlund and Montgomery.
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, F32, F64, I32, U64
from outboard.compiler.passes.cpu.lane_values import Affine, LaneArithmetic, LaneValue


def divided(math: LaneArithmetic, node: ir.Op, x: LaneValue, y: LaneValue, is_natural: bool) -> Operand | None:
    """The `quot` or `rem` that `node` asks for, or None. `is_natural` promises that neither side is negative."""
    b, t, x = math.b, node.type, math.vector(x)
    if t.bits < 64:
        floats, whole = (F64, t) if t.bits == 32 else (F32, I32)
        sides = (b.cast(b.cast(side, whole), floats) for side in (x, math.vector(y)))
        quotient = b.cast(b.cast(b.op(ops.DIV, *sides), whole), t)
    elif isinstance(y, Affine) or y.width > 1:
        return None
    elif is_natural or t == U64:
        quotient = b.cast(_unsigned_quotient(math, b.cast(x, U64), b.cast(y, U64)), t)
    else:
        size = b.cast(_unsigned_quotient(math, *(b.cast(b.op(ops.ABS, side), U64) for side in (x, y))), t)
        is_negative = math.op(ops.LT, math.op(ops.XOR, x, y, type=t), Const(t, 0), type=BOOL)
        quotient = math.op(ops.SELECT, is_negative, b.op(ops.NEG, size), size, type=t)
    return quotient if node.opcode is ops.QUOT else b.op(ops.SUB, x, math.op(ops.MUL, quotient, y, type=t))


def _unsigned_quotient(math: LaneArithmetic, x: Operand, divisor: Operand) -> Operand:
    b = math.b
    if isinstance(divisor, Const) and int(divisor.value).bit_count() == 1:
        return math.op(ops.SHR, x, Const(U64, int(divisor.value).bit_length() - 1), type=U64)
    bits = b.op(ops.BIT_LENGTH, b.op(ops.SUB, divisor, 1))
    high, first = _high_product(math, x, b.op(ops.RECIPROCAL, divisor)), b.op(ops.MIN, bits, 1)
    halved = b.op(ops.ADD, high, math.op(ops.SHR, b.op(ops.SUB, x, high), first, type=U64))
    return math.op(ops.SHR, halved, b.op(ops.SUB, bits, first), type=U64)


def _high_product(math: LaneArithmetic, x: Operand, factor: Operand) -> Operand:
    """The upper 64 bits, from the four products of halves."""
    b, low, high = math.b, math.vector(factor), math.vector(math.b.op(ops.SHR, factor, 32))

    def upper(value: Operand) -> Operand:
        return math.op(ops.SHR, value, Const(U64, 32), type=U64)

    middle = b.op(ops.ADD, b.op(ops.LOW_PRODUCT, upper(x), low), upper(b.op(ops.LOW_PRODUCT, x, low)))
    other = b.op(ops.ADD, b.op(ops.LOW_PRODUCT, x, high), math.op(ops.AND, middle, Const(U64, 2**32 - 1), type=U64))
    return b.op(ops.ADD, b.op(ops.ADD, b.op(ops.LOW_PRODUCT, upper(x), high), upper(middle)), upper(other))
