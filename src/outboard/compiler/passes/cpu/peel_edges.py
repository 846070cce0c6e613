"""Runs apart the first and last turns of a serial loop, where an index wraps around in those alone.

Assumes lowered IR. Guarantees that the turns keep their order. Those in between then read neighbouring elements, and
may run on vectors.

    for j < m { y[j] = x[wrap(j - 1, m)] }
becomes
    if 0 < m { y[0] = x[wrap(-1, m)] }; for j from 1 < m { y[j] = x[j - 1] }
"""

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Duplicator, Rewriter
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.common.wrap_remainders import REACH

_LARGEST_BODY = 600  # nodes


def peel_edges(kernel: ir.Kernel) -> ir.Kernel:
    return _Peeler(Ranges(kernel)).run(kernel) if any(map(_may_have_edges, ir.walk(kernel.body))) else kernel


def _may_have_edges(loop: ir.Node) -> bool:
    """An innermost loop from a constant."""
    if not isinstance(loop, ir.For) or loop.args[2] != ONE or not isinstance(start := loop.args[0], Const):
        return False
    nodes = list(ir.walk(loop.bodies[0]))
    return (
        abs(start.value) < 2**62
        and len(nodes) <= _LARGEST_BODY
        and any(ir.opcode_of(node) is ops.WRAP for node in nodes)
        and not any(isinstance(node, ir.For | ir.Loop | ir.Parallel | ir.Allocate | ir.Acquire) for node in nodes)
    )


class _Turn(Duplicator):
    def __init__(self, outside: Rewriter, loop: ir.For, index: Operand, idle: set[ir.Node]) -> None:
        super().__init__(outside)
        self.values[loop.index], self.idle = index, idle

    def visit(self, node: ir.Node) -> None:
        if node in self.idle:
            self.values[node] = self.get(node.args[0])
        else:
            super().visit(node)


class _Peeler(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges = ranges

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.For) and _may_have_edges(node):
            idle, head, tail = self._edges(node)
            if head or tail:
                self._peel(node, idle, head, tail)
                return
        self.copy(node)

    def _edges(self, loop: ir.For) -> tuple[set[ir.Node], int, int]:
        """The wraps that do nothing but in so many of the first turns and of the last."""
        ranges, idle, unwrapped = self.ranges, set[ir.Node](), dict[int, Polynomial]()
        turn, lengths = ranges.position[loop.index], {1: 0, -1: 0}
        ends = {1: ranges.exact(loop.args[0]), -1: poly.minus(ranges.exact(loop.args[1]), 1)}
        for node in (node for node in ir.walk(loop.bodies[0]) if ir.opcode_of(node) is ops.WRAP):
            position = poly.substituted(ranges.polynomial(node.args[0]), unwrapped)
            if (step := poly.as_constant(poly.coefficient_of(position, turn) or {})) in ends:
                least = poly.as_constant(poly.substituted(position, {turn: ends[step]}))
                if least is not None and -REACH <= least < 0:
                    idle.add(node)
                    unwrapped[ranges.position[node]], lengths[step] = position, max(lengths[step], -least)
        return idle, lengths[1], lengths[-1]

    def _peel(self, loop: ir.For, idle: set[ir.Node], head: int, tail: int) -> None:
        b, (start, stop, _) = self.b, self.args(loop)
        first, end = b.op(ops.ADD, start, head), b.op(ops.SUB, b.op(ops.MAX, stop, start), tail)

        def edge(origin: Operand, length: int, lowest: Operand) -> None:
            with b.counting(ZERO, Const(I64, length)) as offset:
                index = b.op(ops.ADD, origin, offset)
                with b.when(b.op(ops.AND, b.op(ops.LE, lowest, index), b.op(ops.LT, index, stop))):
                    _Turn(self, loop, index, set()).body(loop.bodies[0])

        if head:
            edge(start, head, start)
        with b.counting(first, end) as index:
            _Turn(self, loop, index, idle).body(loop.bodies[0])
        if tail:
            edge(end, tail, first)
