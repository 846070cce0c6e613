"""Takes the division out of a periodic index, which is never more than a few steps outside its period.

Assumes that no later pass reasons about elements. Guarantees the same value, through `wrap`s whose argument is
negative only at the ends. So a CPU can give the rest of the loop a body without them.

    for j < m { y[j] = x[mod(j - 1, m)] + x[mod(j + 1, m)] }
becomes
    for j < m { y[j] = x[wrap(j - 1, m)] + x[m - 1 - wrap(m - 1 - (j + 1), m)] }
"""

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Prover, Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64

REACH = 4  # steps outside
_SHORTEST_CONSTANT = 16  # a shorter period is a pattern, and not the side of a grid


def wrap_remainders(kernel: ir.Kernel) -> ir.Kernel:
    return _Wrapper(Ranges(kernel)).run(kernel) if any(map(_may_be_periodic, ir.walk(kernel.body))) else kernel


def _may_be_periodic(node: ir.Node) -> bool:
    if ir.opcode_of(node) not in (ops.MOD, ops.REM) or node.type != I64:
        return False
    period = node.args[1]
    is_long = not isinstance(period, Const) or period.value >= _SHORTEST_CONSTANT
    return is_long and (isinstance(node.args[0], ir.Parameter) or ir.opcode_of(node.args[0]) in (ops.ADD, ops.SUB))


def _wraps_needed(here: Prover, inside: Polynomial, period: Polynomial) -> int | None:
    """How many periods must be added until `inside` is not negative."""
    if not here.proves(poly.plus(inside, REACH)):
        return None
    return next((n for n in range(REACH) if here.proves(poly.plus(inside, period, n))), REACH)


class _Wrapper(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges = ranges

    def visit(self, node: ir.Node) -> None:
        if _may_be_periodic(node) and (wrapped := self._wrapped(node)):
            self.values[node] = wrapped
        else:
            self.copy(node)

    def _wrapped(self, node: ir.Node) -> Operand | None:
        b, ranges, here, (index, period) = self.b, self.ranges, self.ranges.at(node), node.args
        match period:  # as `drop_proved_checks` leaves it
            case ir.Op(opcode=ops.MAX, args=(own, Const(value=1))):
                period = own
        x, m = ranges.exact(index), ranges.exact(period)
        if not here.proves(poly.minus(m, 1)) or (ir.opcode_of(node) is ops.REM and not here.proves(x)):
            return None
        for added in (0, 1):  # as in (j - 1 + m) % m
            near = poly.plus(x, m, -added)
            below, above = (_wraps_needed(here, side, m) for side in (near, poly.minus(poly.minus(m, 1), near)))
            if below is not None and above is not None:
                size = self.get(period)
                value = b.op(ops.SUB, self.get(index), b.op(ops.MUL, size, added))
                for _ in range(below):
                    value = b.op(ops.WRAP, value, size)
                for _ in range(above):
                    last = b.op(ops.SUB, size, 1)
                    value = b.op(ops.SUB, last, b.op(ops.WRAP, b.op(ops.SUB, last, value), size))
                return value
        return None
