"""Which loop of a nest is best run on vectors, by a rough count of the instructions. It changes nothing."""

from dataclasses import dataclass
from functools import cache

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.carried import CarriedReductions, carried_by
from outboard.compiler.analysis.collisions import Collisions
from outboard.compiler.analysis.intervals import Intervals
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.cpu.hoist_checks import droppable

SHORTEST = 8  # turns; fewer are quicker one at a time
_TURNS = 64  # a guess at the length of a loop
_GATHER, _SCATTER, _MATH, _DIVISION, _LATENCY, _ENTRY = 3, 5, 60, 12, 10, 30  # instructions, for each turn or loop
_GAIN = 1.3  # the least that repays a second body
_HEAVY = 24  # instructions for each access, from which vectors gain even if they must gather
_LARGEST_BODY = 1200  # nodes
_HARMLESS = (ir.Op, ir.Read, ir.Assign, ir.Declare, ir.Load, ir.Store, ir.Prefetch, ir.Reduce, ir.Check)
_CONTROL = (ir.If, ir.For, ir.Loop, ir.Block, ir.Exit)


@dataclass
class SerialPlan:
    """A serial loop may run on vectors, without the nodes `dropped`, where `claims` hold and no `failure` does."""

    carried: CarriedReductions
    invariance: Invariance
    dropped: set[ir.Node]
    claims: list[Polynomial]
    failures: list[Operand]
    collisions: Collisions


def _instructions(node: ir.Node) -> int:
    if not isinstance(node, ir.Op):
        return int(isinstance(node, ir.Access | ir.If | ir.Reduce | ir.For | ir.Loop))
    if node.type == I64 and node.opcode in (ops.ADD, ops.SUB, ops.MUL, ops.WRAP):  # most go into addresses
        return 0
    return _MATH if node.opcode.is_math else _DIVISION if node.opcode.cost > 1 else 1


def is_heavy(body: ir.Body) -> bool:
    nodes = list(ir.walk(body))
    return sum(map(_instructions, nodes)) > _HEAVY * max(1, sum(isinstance(node, ir.Access) for node in nodes) / 4)


class LoopChoice:
    def __init__(self, kernel: ir.Kernel, register_bytes: int, in_any_order: bool = False) -> None:
        """With `in_any_order`, a plan lets threads share a loop's turns too."""
        self.lanes = None if in_any_order else register_bytes  # 4 registers of float32
        self.register_bytes, self.intervals = register_bytes, Intervals()
        self.ranges = cache(lambda: Ranges(kernel))
        self.plan, self._on_vectors, self._best = cache(self._plan), cache(self._vector_cost), cache(self._least_cost)

    def suits_vectors(self, loop: ir.For) -> bool:
        """For a loop that no vector is around."""
        return self._best(loop, True) == self._on_vectors(loop) and self._best(loop, False) == self._on_vectors(loop)

    def has_better_loops(self, loop: ir.Parallel) -> bool:
        """Whether vectors along the serial loops in an item beat vectors across the items."""
        body = loop.bodies[0]
        if not any(isinstance(node, ir.For) and self._turns(node) >= SHORTEST for node in ir.walk(body)):
            return False
        across = self._across(body, Uniformity(loop, ignores_wraps=True), self._lanes(body))
        return all(self._cost(body, is_hopeful) < across for is_hopeful in (True, False)) and any(
            isinstance(node, ir.For) and self.suits_vectors(node) for node in ir.walk(body)
        )

    def _turns(self, node: ir.Node) -> float:
        if not isinstance(node, ir.For):
            return _TURNS if isinstance(node, ir.Loop) else 1
        most = self.intervals.of(node.args[1])[1] - self.intervals.of(node.args[0])[0]
        return max(most, 0) if all(isinstance(arg, Const) for arg in node.args) else max(0, min(most, _TURNS))

    def _lanes(self, body: ir.Body) -> float:
        """How many items take the time of one scalar instruction."""
        widest = max((node.type.size for node in ir.walk(body) if node.type.kind == "f"), default=8)
        return max(2, self.register_bytes / max(4, widest) * 0.75)

    def _cost(self, body: ir.Body, is_hopeful: bool) -> float:
        """Outside any vector. The hopeful cost leaves out the slow tests of what is safe."""
        return sum(
            self._best(node, is_hopeful)
            if isinstance(node, ir.For)
            else _instructions(node) + self._turns(node) * sum(self._cost(inner, is_hopeful) for inner in node.bodies)
            for node in body
        )

    def _least_cost(self, loop: ir.For, is_hopeful: bool) -> float:
        body = loop.bodies[0]
        waits = _LATENCY * any(v.type.kind == "f" for v in {*scopes.assigned(body)} - {*scopes.declared(body)})
        plain = self._turns(loop) * max(1 + self._cost(body, is_hopeful), waits)
        is_better = _GAIN * self._on_vectors(loop) < plain and (is_hopeful or self.plan(loop))
        return self._on_vectors(loop) if is_better else plain

    def is_possible(self, loop: ir.For) -> bool:
        """By the kinds of its statements."""
        nodes = list(ir.walk(loop.bodies[0]))
        return (
            self._turns(loop) >= SHORTEST
            and loop.args[2] == Const(I64, 1)
            and len(nodes) <= _LARGEST_BODY
            and all(isinstance(n, (*_HARMLESS, *_CONTROL, ir.Fail)) or getattr(n, "is_rare", 0) for n in nodes)
            and not scopes.escapes(loop.bodies[0])
        )

    def _vector_cost(self, loop: ir.For) -> float:
        body = loop.bodies[0]
        if not self.is_possible(loop) or not (carried := carried_by(loop)):
            return float("inf")
        own = [node for node in body if node not in carried.nodes]
        facts = Uniformity(ir.Parallel(kind="lanes", indices=[loop.index], bodies=(own,)), ignores_wraps=True)
        each = self._across(own, facts, self._lanes(body))
        for reduction in carried.reductions:
            if reduction.is_ordered:
                each = max(_LATENCY, each + 4 + sum(map(_instructions, reduction.steps)))
        return _ENTRY + self._turns(loop) * each

    def _across(self, body: ir.Body, facts: Uniformity, lanes: float) -> float:
        """For each item, when neighbours share a vector."""
        total = 0.0
        for node in body:
            if isinstance(node, ir.Atomic):
                total += 0 if node.is_rare else _SCATTER
            elif isinstance(node, ir.Access) and facts.stride(node.args[1]) not in (0, 1, -1, 2, -2):
                total += _GATHER if isinstance(node, ir.Load) else _SCATTER
            elif isinstance(node, ir.Op) and node.opcode.is_lane_by_lane and not facts.is_uniform(node.args[-1]):
                total += _instructions(node)
            else:
                total += _instructions(node) / lanes
            total += self._turns(node) * sum(self._across(inner, facts, lanes) for inner in node.bodies)
        return total

    def _plan(self, loop: ir.For) -> SerialPlan | None:
        """No turn on vectors can fail, so an error comes from the plain loop, in its order."""
        ranges, invariance, carried = self.ranges(), Invariance(loop), carried_by(loop)
        assert carried
        dropped, claims, unwrapped = droppable(ranges, loop, invariance)
        failures: list[Operand] = []
        for node in ir.walk(loop.bodies[0]):
            match node:
                case ir.If(args=(condition,), bodies=([*_, ir.Fail() as failure], [])) if invariance.holds(condition):
                    failures.append(condition)
                    dropped |= {node, failure}
                case ir.Fail() | ir.Check() if node not in dropped:
                    return None
        collisions = Collisions(loop, ranges, invariance, unwrapped, self.lanes)
        return (
            None if collisions.is_hopeless else SerialPlan(carried, invariance, dropped, claims, failures, collisions)
        )
