"""Runs apart the first and last turns of a serial loop, where an index wraps around or meets a wall in those alone.

Assumes lowered IR. Guarantees that the turns keep their order. Those in between then read neighbouring elements, and
may run on vectors.

    for j < m { y[j] = x[wrap(j - 1, m)] + x[min(j + 1, m - 1)] }
becomes
    turn 0 as before; for j from 1 < m - 1 { y[j] = x[j - 1] + x[j + 1] }; turn m - 1 as before
"""

from collections.abc import Iterator

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Duplicator, Rewriter
from outboard.compiler.ir.scalars import BOOL, I64
from outboard.compiler.passes.common.simplify import simplify
from outboard.compiler.passes.common.wrap_remainders import REACH

_LARGEST_BODY = 600  # nodes
_TESTS = ops.MIN, ops.MAX, ops.LT, ops.LE, ops.EQ, ops.NE


def peel_edges(kernel: ir.Kernel) -> ir.Kernel:
    if not any(map(_may_have_edges, ir.walk(kernel.body))):
        return kernel
    peeled = (peeler := _Peeler(Ranges(kernel))).run(kernel)
    return simplify(peeled) if peeler.has_peeled else kernel


def _may_have_edges(loop: ir.Node) -> bool:
    """An innermost loop from a constant."""
    if not isinstance(loop, ir.For) or loop.args[2] != ONE or not isinstance(start := loop.args[0], Const):
        return False
    nodes = list(ir.walk(loop.bodies[0]))
    return (
        abs(start.value) < 2**62
        and len(nodes) <= _LARGEST_BODY
        and not any(isinstance(node, ir.For | ir.Loop | ir.Parallel | ir.Allocate | ir.Acquire) for node in nodes)
        and any(_may_be_settled(node, loop) for node in nodes)
    )


def _may_be_settled(node: ir.Node, loop: ir.For) -> bool:
    """A wrap; or a test of the index, in a loop that fills an array at every turn."""
    if ir.opcode_of(node) not in _TESTS or node.args[0].type != I64:
        return ir.opcode_of(node) is ops.WRAP
    is_filling = any(isinstance(each, ir.Store) and not each.private for each in loop.bodies[0])
    return is_filling and loop.index in scopes.behind(node.args)


def _outcomes(node: ir.Node, x: Polynomial, y: Polynomial) -> Iterator[tuple[Polynomial, Operand]]:
    """What an operation on `x` and `y` gives where a claim is not negative."""
    opcode, (first, second) = ir.opcode_of(node), node.args
    if opcode is ops.WRAP:
        yield x, first
    elif opcode in (ops.MIN, ops.MAX):
        yield poly.minus(x, y), first if opcode is ops.MAX else second
        yield poly.minus(y, x), second if opcode is ops.MAX else first
    else:
        yield poly.minus(poly.minus(x, y), int(opcode is not ops.LT)), Const(BOOL, opcode is ops.NE)
        yield poly.minus(poly.minus(y, x), int(opcode is not ops.LE)), Const(BOOL, opcode is not ops.EQ)


class _Turn(Duplicator):
    def __init__(self, outside: Rewriter, loop: ir.For, index: Operand, idle: dict[ir.Node, Operand]) -> None:
        super().__init__(outside)
        self.values[loop.index], self.idle = index, idle

    def visit(self, node: ir.Node) -> None:
        if node in self.idle:
            self.values[node] = self.get(self.idle[node])
        else:
            super().visit(node)


class _Peeler(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges, self.has_peeled = ranges, False

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.For) and _may_have_edges(node):
            idle, head, tail = self._edges(node)
            if head or tail:
                self._peel(node, idle, head, tail)
                self.has_peeled = True
                return
        self.copy(node)

    def _edges(self, loop: ir.For) -> tuple[dict[ir.Node, Operand], int, int]:
        """What some operations give in all turns but so many of the first and of the last."""
        ranges, idle, known = self.ranges, dict[ir.Node, Operand](), dict[int, Polynomial]()
        turn, lengths = ranges.position[loop.index], {1: 0, -1: 0}
        ends = {1: ranges.exact(loop.args[0]), -1: poly.minus(ranges.exact(loop.args[1]), 1)}
        for node in (node for node in ir.walk(loop.bodies[0]) if _may_be_settled(node, loop)):
            forms = {arg: poly.substituted(self._form(arg, node, loop), known) for arg in node.args}
            for claim, value in _outcomes(node, *map(forms.__getitem__, node.args)):
                if (step := poly.as_constant(poly.coefficient_of(claim, turn) or {})) in ends:
                    least = poly.as_constant(poly.substituted(claim, {turn: ends[step]}))
                    if least is not None and -REACH <= least < 0:
                        idle[node], lengths[step] = value, max(lengths[step], -least)
                        known[ranges.position[node]] = forms.get(value, ranges.exact(value))
                        break
        return idle, lengths[1], lengths[-1]

    def _form(self, value: Operand, user: ir.Node, loop: ir.For) -> Polynomial:
        """Neither overflows: what is a little below the stop of a loop that runs, and an index that moves with it."""
        ranges, whole = self.ranges, self.ranges.polynomial(value)
        is_near_stop = poly.as_constant(poly.minus(ranges.exact(loop.args[1]), whole)) in range(REACH + 2)
        return whole if is_near_stop or ir.opcode_of(user) is ops.WRAP else ranges.exact(value)

    def _peel(self, loop: ir.For, idle: dict[ir.Node, Operand], head: int, tail: int) -> None:
        b, (start, stop, _) = self.b, self.args(loop)
        first, end = b.op(ops.ADD, start, head), b.op(ops.SUB, b.op(ops.MAX, stop, start), tail)

        def edge(origin: Operand, length: int, lowest: Operand) -> None:
            with b.counting(ZERO, Const(I64, length)) as offset:
                index = b.op(ops.ADD, origin, offset)
                with b.when(b.op(ops.AND, b.op(ops.LE, lowest, index), b.op(ops.LT, index, stop))):
                    _Turn(self, loop, index, {}).body(loop.bodies[0])

        if head:
            edge(start, head, start)
        with b.counting(first, end) as index:
            _Turn(self, loop, index, idle).body(loop.bodies[0])
        if tail:
            edge(end, tail, first)
