"""Turns a power with a short constant exponent into products, square roots and at most one division.

Assumes nothing. Guarantees that the result is within 4 ulp, overflows and vanishes where the power does, and has the
power's value at zeros and infinities.

    x ** 1.5      becomes      x * sqrt(x)
"""

import math
from functools import partial, reduce

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter

_MOST_ULPS = 4
_ROOT_ULPS = {0.0: -1.0, 0.25: 1.5, 0.5: 1.0, 0.75: 3.5}  # each whole factor adds one, and the first needs no product


def expand_powers(kernel: ir.Kernel) -> ir.Kernel:
    return _Expander().run(kernel) if any(ir.opcode_of(n) is ops.POW for n in ir.walk(kernel.body)) else kernel


class _Expander(Rewriter):
    def visit(self, node: ir.Node) -> None:
        match ir.opcode_of(node), node.args:
            case ops.POW, (base, Const(value=exponent)) if _is_short(exponent):
                self.values[node] = _power(self.b, self.get(base), exponent)
            case ops.POW, (Const(value=2), exponent):
                self.values[node] = self.b.op(ops.named("exp2"), self.get(exponent))
            case _:
                self.copy(node)


def _is_short(exponent: float) -> bool:
    """The last rounding costs only half an ulp."""
    whole, fraction = divmod(abs(exponent), 1)
    return exponent != 0 and whole + _ROOT_ULPS.get(fraction, math.inf) + (exponent < 0) - 0.5 <= _MOST_ULPS


def _power(b: Builder, x: Operand, exponent: float) -> Operand:
    if exponent % 1:  # such a power takes no sign from a zero or an infinity
        x = b.op(ops.SELECT, b.op(ops.EQ, x, -math.inf), math.inf, b.op(ops.ADD, x, 0.0))
    if exponent > 0:
        return _product(b, x, exponent)
    if exponent > -1:
        return b.op(ops.DIV, 1, _product(b, x, -exponent))
    # The base moves towards 1, so that the divisor is a normal number wherever the result is finite and not zero.
    shift, is_large = 4 * math.ceil(x.type.bits / -exponent / 4), b.op(ops.LT, 1, b.op(ops.ABS, x))
    scale, dividend = (
        b.op(ops.SELECT, is_large, constant(x.type, 2.0**-k), constant(x.type, 2.0**k))
        for k in (shift, shift * -exponent)
    )
    return b.op(ops.DIV, dividend, _product(b, b.op(ops.MUL, x, scale), -exponent))


def _product(b: Builder, x: Operand, exponent: float) -> Operand:
    whole, quarters = divmod(int(4 * exponent), 4)
    factors = [x] * whole
    if quarters & 2:
        factors.append(b.op(ops.SQRT, x))
    if quarters & 1:
        factors.append(b.op(ops.SQRT, b.op(ops.SQRT, x)))
    return reduce(partial(b.op, ops.MUL), factors)
