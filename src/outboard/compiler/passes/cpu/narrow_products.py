"""Cheaper forms of 64-bit vector operations whose values are known to fit 32 bits.

Before AVX-512, and on NEON, no instruction multiplies 64-bit lanes, and x86 has no signed shift for them.

    (x & 0xffffffff) * 7      becomes      low_product(x, 7)
    x >> 32 & 0xffffffff      becomes      u64(x) >> 32
"""

from collections.abc import Iterable

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import F64, U32, U64, Scalar

_LOW = 0xFFFFFFFF
_LONG_CHAIN = 16
_DEPTH = 4  # operations to look back through


def draws_random_numbers(nodes: Iterable[ir.Node]) -> bool:
    """Whether they hold a long chain of integer products, as Philox does."""
    return sum(isinstance(node, ir.Op) and node.opcode is ops.LOW_PRODUCT for node in nodes) >= _LONG_CHAIN


def _known(value: Operand) -> int | None:
    value = value.args[0] if isinstance(value, ir.Op) and value.opcode is ops.SPLAT else value
    return int(value.value) if isinstance(value, Const) else None


def _fits(value: Operand, depth: int = _DEPTH) -> bool:
    """Whether an integer is in [0, 2^32)."""
    if (known := _known(value)) is not None:
        return 0 <= known <= _LOW
    if value.type.kind == "u" and value.type.bits <= 32:
        return True
    if not isinstance(value, ir.Op) or not value.type.is_integer or value.type.bits < 64 or not depth:
        return False
    if value.opcode is ops.SHR:
        return value.type.kind == "u" and (_known(value.args[1]) or 0) >= 32
    if value.opcode not in (ops.AND, ops.OR, ops.XOR, ops.SPLAT, ops.CAST) or not value.args[0].type.is_integer:
        return False
    return (any if value.opcode is ops.AND else all)(_fits(arg, depth - 1) for arg in value.args)


def _unmasked(value: Operand) -> Operand:
    is_masked = isinstance(value, ir.Op) and value.opcode is ops.AND and _known(value.args[1]) == _LOW
    return value.args[0] if isinstance(value, ir.Op) and is_masked else value


def narrowed(b: Builder, opcode: ops.Opcode, args: list[Operand], t: Scalar) -> Operand:
    """Like `Builder.op`, on vectors."""
    first = args[0]
    if opcode is ops.CAST and t == F64 and first.type == U32 and isinstance(first, ir.Op) and first.opcode is ops.CAST:
        if _fits(wide := first.args[0]) and wide.type.bits == 64:  # it goes into the fraction of 2^52
            exponent = b.op(ops.SPLAT, Const(wide.type, 0x433 << 52), width=wide.width)
            shifted = b.op(ops.BITCAST, b.op(ops.OR, wide, exponent), type=F64)
            return b.op(ops.SUB, shifted, b.op(ops.SPLAT, Const(F64, 2.0**52), width=wide.width))
    if t.is_integer and t.bits == 64:
        if opcode is ops.MUL and all(map(_fits, args)):
            return b.op(ops.LOW_PRODUCT, *map(_unmasked, args), type=t)
        if opcode is ops.AND and _known(args[1]) == _LOW and isinstance(first, ir.Op) and first.opcode is ops.SHR:
            if _known(first.args[1]) == 32:
                count = b.op(ops.SPLAT, Const(U64, 32), width=first.width)
                return b.cast(b.op(ops.SHR, b.cast(first.args[0], U64), count), t)
    return b.op(opcode, *args, type=t)
