"""Roughly how many operations a loop runs, as a value that is computed before the loop starts.

An inner loop's length is taken at its greatest. One that depends on the data counts as `UNKNOWN`.
"""

from collections.abc import Callable

from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

UNKNOWN = Const(I64, 2**30)  # every count stops here, so that a product of two does not wrap
_LANES = 8  # a guess at the items in a vector
_DEPTH = 16  # operations to look back through

Ends = tuple[Operand, Operand]


def operations(node: ir.Node) -> int:
    return 20 if ir.is_math(node) else 1


class Work:
    """Emits with `b`. `outside` gives what stands for a value from before the loop."""

    def __init__(self, b: Builder, loop: ir.Parallel, outside: Callable[[Operand], Operand]) -> None:
        self.b, self.loop, self.outside, self.invariance = b, loop, outside, Invariance(loop)
        self._known: dict[Operand, Ends | None] = {}
        for index, extent in zip(loop.indices, loop.extents, strict=True):
            self._known[index] = ZERO, outside(extent)

    def of_items(self, count: Operand) -> Operand:
        return self._times(count, self._of_body(self.loop.bodies[0]))

    def lengths(self) -> dict[ir.For, Operand]:
        inner = (node for node in ir.walk(self.loop.bodies[0]) if isinstance(node, ir.For))
        return {node: self._length(node.index, *node.args[:2]) for node in inner}

    def _times(self, x: Operand, y: Operand) -> Operand:
        return self.b.op(ops.MUL, self.b.op(ops.MIN, x, UNKNOWN), self.b.op(ops.MIN, y, UNKNOWN))

    def _of_body(self, body: ir.Body) -> Operand:
        b, fixed = self.b, 0
        total: Operand = ZERO
        for node in body:
            fixed += operations(node)
            turns = self._turns(node)
            for inner in node.bodies:
                part = self._of_body(inner)
                if turns is not None:
                    part = UNKNOWN if turns is UNKNOWN else b.op(ops.MIN, self._times(turns, part), UNKNOWN)
                if isinstance(part, Const):
                    fixed += int(part.value)
                else:
                    total = b.op(ops.ADD, total, part)
        return UNKNOWN if fixed >= UNKNOWN.value else b.op(ops.ADD, total, fixed)

    def _turns(self, node: ir.Node) -> Operand | None:
        """None for what is no loop."""
        if isinstance(node, ir.For):
            return self._length(node.index, *node.args[:2])
        if not isinstance(node, ir.Parallel):
            return UNKNOWN if isinstance(node, ir.Loop) else None
        *rows, last = (self._length(i, ZERO, extent) for i, extent in zip(node.indices, node.extents, strict=True))
        if any(length is UNKNOWN for length in (*rows, last)):
            return UNKNOWN
        turns = self.b.op(ops.ADD, self.b.op(ops.QUOT, last, _LANES), 1)
        for length in rows:
            turns = self._times(turns, length)
        return turns

    def _length(self, index: ir.Parameter, start: Operand, stop: Operand) -> Operand:
        first, last = self._ends(start), self._ends(stop)
        self._known[index] = first and last and (first[0], last[1])
        return self.b.op(ops.MAX, self.b.op(ops.SUB, last[1], first[0]), 0) if first and last else UNKNOWN

    def _ends(self, value: Operand, depth: int = _DEPTH) -> Ends | None:
        """The least and the greatest that an integer is anywhere in the loop, if nothing wraps."""
        if value not in self._known:
            if self.invariance.holds(value):
                same = self.invariance.recompute(self.b, value, self.outside)
                self._known[value] = same, same
            else:
                self._known[value] = self._of_op(value, depth - 1) if isinstance(value, ir.Op) and depth else None
        return self._known[value]

    def _of_op(self, node: ir.Op, depth: int) -> Ends | None:
        b, opcode = self.b, node.opcode
        if node.type != I64 or opcode not in (ops.ADD, ops.SUB, ops.MUL, ops.MIN, ops.MAX, ops.SELECT, ops.QUOT):
            return None
        x, y = (self._ends(arg, depth) for arg in node.args[-2:])
        if not x or not y or (opcode is ops.QUOT and y[0] != y[1]):
            return None
        if opcode in (ops.ADD, ops.MIN, ops.MAX):
            return b.op(opcode, x[0], y[0]), b.op(opcode, x[1], y[1])
        if opcode is ops.SUB:
            return b.op(opcode, x[0], y[1]), b.op(opcode, x[1], y[0])
        low, *others = (*x, *y) if opcode is ops.SELECT else (b.op(opcode, p, q) for p in x for q in y)
        high = low
        for corner in others:
            low, high = b.op(ops.MIN, low, corner), b.op(ops.MAX, high, corner)
        return low, high
