"""Turns serial loops into `lanes` loops where that changes no result, and `parallel` loops around them into `teams`.

Assumes lowered IR. `loop_choice` says where it pays. Guarantees that a test before the loop sends to the plain loop
whatever could fail, count from the end of an array, or need what a neighbouring turn writes. Floats that a loop
carries still take their steps in order. Items that compute much keep their own vectors too, for short rows.

    parallel i < n { for j in range(1, m) { y[i, j] = x[i, j - 1] } }
becomes
    teams i < n { if long, in bounds and apart { lanes k < m - 1 { y[i, k + 1] = x[i, k] } } else { for j ... } }
"""

from dataclasses import replace
from functools import partial, reduce

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.work import Work
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.rewriter import Duplicator, Rewriter, parallel_twin
from outboard.compiler.ir.scalars import BOOL, I32, I64, POINTER
from outboard.compiler.passes.common.claims import ClaimWriter
from outboard.compiler.passes.cpu.loop_choice import SHORTEST, LoopChoice, SerialPlan, is_heavy


def widen_ranges(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    return Widener(LoopChoice(kernel, register_bytes)).run(kernel) if scopes.holds(kernel.body, ir.For) else kernel


class _Turn(Duplicator):
    """One turn of a serial loop, as an item."""

    def __init__(self, outside: Rewriter, plan: SerialPlan, sums: dict[ir.Reduction, ir.Reduction]) -> None:
        super().__init__(outside)
        self.plan, self.sums = plan, sums

    def visit(self, node: ir.Node) -> None:
        if node in self.plan.dropped:
            self.values[node] = self.get(node.args[0])
        elif isinstance(node, ir.Reduce):
            self.copy(node, reduction=self.sums[node.reduction])
        elif isinstance(node, ir.Access):
            self.copy(node, private=False)
        elif node not in self.plan.carried.nodes:
            super().visit(node)


class Widener(Rewriter):
    def __init__(self, choice: LoopChoice) -> None:
        super().__init__()
        self.choice = choice

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.For) and self.choice.suits_vectors(node):
            fewest = SHORTEST // 2 if is_heavy(node.bodies[0]) else SHORTEST
            self.widen(node, self.b.op(ops.LE, fewest, self.count(node)), "lanes", node)
        elif isinstance(node, ir.Parallel) and self._suits_rows(node):
            self._rows(node)
        elif isinstance(node, ir.Parallel) and node.kind != "teams":
            plain = Rewriter(self.b)
            plain.values = self.values
            plain.copy(node)
        elif isinstance(node, ir.Access | ir.Allocate):
            self.copy(node, private=False)
        else:
            self.copy(node)

    def _suits_rows(self, loop: ir.Parallel) -> bool:
        return loop.kind == "parallel" and not loop.written_as and self.choice.has_better_loops(loop)

    def _rows(self, loop: ir.Parallel) -> None:
        b, body = self.b, loop.bodies[0]
        as_teams = partial(self.copy, loop, kind="teams", args=(*self.args(loop), ZERO), written_as="parallel")
        if not is_heavy(body):
            as_teams(scratch=ir.Parameter(type=POINTER))
            return
        lengths = Work(b, loop, self.get).lengths()
        widened = (length for inner, length in lengths.items() if self.choice.suits_vectors(inner))
        is_long = b.op(ops.LE, 2 * SHORTEST, reduce(partial(b.op, ops.MAX), widened))
        b.either(is_long, lambda: as_teams(scratch=ir.Parameter(type=POINTER)), lambda: parallel_twin(self, loop))

    def count(self, loop: ir.For) -> Operand:
        start, stop, _ = self.args(loop)
        return self.b.op(ops.SUB, self.b.op(ops.MAX, start, stop), start)

    def widen(self, loop: ir.For, pays: Operand, kind: str, otherwise: ir.Node) -> None:
        """Emits a loop that has a plan as a `Parallel` of this kind, and `otherwise` for when a test fails."""
        b, plan = self.b, self.choice.plan(loop)
        assert plan
        tests = [
            pays,
            ClaimWriter(b, self.choice.ranges(), plan.invariance, self.get).all_hold(plan.claims),
            *(b.op(ops.NOT, plan.invariance.recompute(b, failure, self.get)) for failure in plan.failures),
            plan.collisions.are_ruled_out(b, self.get),
        ]
        b.either(
            reduce(partial(b.op, ops.AND), tests), lambda: self._items(loop, plan, kind), lambda: self.copy(otherwise)
        )

    def _items(self, loop: ir.For, plan: SerialPlan, kind: str) -> None:
        b, index, start = self.b, ir.Parameter(type=I64), self.get(loop.args[0])
        outer = dict.fromkeys(node.reduction for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.Reduce))
        sums = {whole: replace(whole, variables=b.variables("part", whole.identity)) for whole in outer}
        lanes = ir.Parallel(kind=kind, args=(self.count(loop),), bodies=([],), indices=[index], written_as="range")
        lanes.reductions = [*sums.values(), *plan.carried.reductions]
        with b.inside(b.emit(lanes).bodies[0]):
            turn = _Turn(self, plan, sums)
            turn.values[loop.index] = b.op(ops.ADD, start, index)
            turn.body(loop.bodies[0])
            for reduction, given in plan.carried.reductions.items():
                args = [b.cast(value, I32) if value.type == BOOL else value for value in map(turn.get, given)]
                if condition := plan.carried.conditions.get(reduction):
                    args = [b.op(ops.SELECT, turn.get(condition), *args, *reduction.identity)]
                b.emit(ir.Reduce(reduction=reduction, args=tuple(args)))
        for whole, part in sums.items():
            b.emit(ir.Reduce(reduction=whole, args=tuple(map(b.read, part.variables))))
