"""Removes the checks that the ranges of the integers prove, and with them the care for negative numbers.

Assumes simplified IR. Guarantees that no check remains which an earlier one repeats.

    parallel i < len(x) { k = wrap(i, len(x)); check k < len(x); y[i % 3] = x[k] }
becomes
    parallel i < len(x) { y[rem(i, 3)] = x[i] }
"""

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.rewriter import Rewriter

_TRUNCATING = {ops.FLOOR_DIV: ops.QUOT, ops.MOD: ops.REM}


def drop_proved_checks(kernel: ir.Kernel) -> ir.Kernel:
    has_work = any(
        isinstance(n, ir.Check | ir.Fail) or ir.opcode_of(n) in (ops.WRAP, *_TRUNCATING) for n in ir.walk(kernel.body)
    )
    return _Dropper(Ranges(kernel)).run(kernel) if has_work else kernel


class _Dropper(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges = ranges

    def visit(self, node: ir.Node) -> None:
        ranges, b = self.ranges, self.b
        match node:
            case ir.Check():
                is_above, is_below = ranges.proved[node]
                if not (is_above and is_below):
                    self.copy(node, may_be_negative=node.may_be_negative and not is_above)
            case ir.Op() if node in ranges.idle_wraps:
                self.values[node] = self.get(node.args[0])
            case ir.Op(opcode=ops.FLOOR_DIV | ops.MOD) if self._is_of_natural_numbers(node):
                x, y = self.args(node)  # `max` keeps the operation safe wherever it is moved
                self.values[node] = b.op(_TRUNCATING[node.opcode], x, b.op(ops.MAX, y, 1))
            case ir.If(bodies=([*_, ir.Fail()], [])) if ranges.decides(node.args[0], node, False):
                pass
            case _:
                self.copy(node)

    def _is_of_natural_numbers(self, node: ir.Op) -> bool:
        here, (x, y) = self.ranges.at(node), map(self.ranges.exact, node.args)
        return here.proves(x) and here.proves(poly.minus(y, 1))
