"""Cheaper forms of 64-bit vector operations whose values are known to fit 32 bits.

Before AVX-512, and on NEON, no instruction multiplies 64-bit lanes, and x86 has no signed shift for them.

    (x & 0xffffffff) * 7      becomes      low_product(x, 7)
    x >> 32 & 0xffffffff      becomes      u64(x) >> 32
"""

from collections.abc import Iterable

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import F64, U32, U64, Scalar

_LOW = 0xFFFFFFFF
_LONG_CHAIN = 16
_DEPTH = 4  # operations to look back through


def draws_random_numbers(nodes: Iterable[ir.Node]) -> bool:
    """Whether they hold a long chain of integer products, as Philox does."""
    return sum(isinstance(node, ir.Op) and node.name == "low_product" for node in nodes) >= _LONG_CHAIN


def _known(value: Operand) -> int | None:
    value = value.args[0] if isinstance(value, ir.Op) and value.name == "splat" else value
    return int(value.value) if isinstance(value, Const) else None


def _fits(value: Operand, depth: int = _DEPTH) -> bool:
    """Whether an integer is in [0, 2^32)."""
    if (known := _known(value)) is not None:
        return 0 <= known <= _LOW
    if value.type.kind == "u" and value.type.bits <= 32:
        return True
    if not isinstance(value, ir.Op) or not value.type.is_integer or value.type.bits < 64 or not depth:
        return False
    if value.name == "shr":
        return value.type.kind == "u" and (_known(value.args[1]) or 0) >= 32
    if value.name not in ("and", "or", "xor", "splat", "cast") or not value.args[0].type.is_integer:
        return False
    return (any if value.name == "and" else all)(_fits(arg, depth - 1) for arg in value.args)


def _unmasked(value: Operand) -> Operand:
    is_masked = isinstance(value, ir.Op) and value.name == "and" and _known(value.args[1]) == _LOW
    return value.args[0] if isinstance(value, ir.Op) and is_masked else value


def narrowed(b: Builder, name: str, args: list[Operand], t: Scalar) -> Operand:
    """Like `Builder.op`, on vectors."""
    first = args[0]
    if name == "cast" and t == F64 and first.type == U32 and isinstance(first, ir.Op) and first.name == "cast":
        if _fits(wide := first.args[0]) and wide.type.bits == 64:  # it goes into the fraction of 2^52
            exponent = b.op("splat", Const(wide.type, 0x433 << 52), width=wide.width)
            shifted = b.op("bitcast", b.op("or", wide, exponent), type=F64)
            return b.op("sub", shifted, b.op("splat", Const(F64, 2.0**52), width=wide.width))
    if t.is_integer and t.bits == 64:
        if name == "mul" and all(map(_fits, args)):
            return b.op("low_product", *map(_unmasked, args), type=t)
        if name == "and" and _known(args[1]) == _LOW and isinstance(first, ir.Op) and first.name == "shr":
            if _known(first.args[1]) == 32:
                count = b.op("splat", Const(U64, 32), width=first.width)
                return b.cast(b.op("shr", b.cast(first.args[0], U64), count), t)
    return b.op(name, *args, type=t)
