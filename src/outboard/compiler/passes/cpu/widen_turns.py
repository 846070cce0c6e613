"""Runs the turns of a serial loop side by side, where that suits memory better than its array statements do.

Assumes lowered IR. Statements that walk down columns then load whole rows, and those that read the same arrays at every
turn read them once for a vector of turns. Guarantees that a test before the loop sends to the plain loop whatever could
fail, or has a turn touch what another writes. Only the order within each statement's own reductions changes.

    for j < n { s = 0; parallel k < m { s += a[k, j] }; y[j] = s }
becomes
    if long, in bounds and apart { parallel j < n { s = 0; for k < m { s += a[k, j] }; y[j] = s } } else { for j ... }
"""

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.analysis.work import Work
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import BOOL, I64
from outboard.compiler.passes.common.serialise import serial_twin
from outboard.compiler.passes.cpu.distribute import NODES_PER_TASK
from outboard.compiler.passes.cpu.loop_choice import SHORTEST, LoopChoice
from outboard.compiler.passes.cpu.widen_ranges import Widener

_TURNS_PER_THREAD = 16
_FEWEST_TO_SHARE = 64  # turns; where the statements fill their vectors anyway, idle lanes would be a loss
_LARGEST_BODY = 400  # nodes


def widen_turns(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    if not any(map(_is_around_statements, ir.walk(kernel.body))):
        return kernel
    pairing = _Pairing()
    trial = pairing.run(kernel)
    return _Chooser(LoopChoice(trial, register_bytes, in_any_order=True), pairing.fewest_turns).run(trial)


def _is_around_statements(loop: ir.Node) -> bool:
    """Whether it is the innermost loop around some array statements, and hands nothing from turn to turn."""
    if not isinstance(loop, ir.For) or loop.args[2] != ONE:
        return False
    nodes = list(ir.walk(body := loop.bodies[0]))
    statements = [node for node in nodes if isinstance(node, ir.Parallel)]
    return (
        bool(statements)
        and len(nodes) <= _LARGEST_BODY
        and all(each.is_statement and each.kind != "lanes" for each in statements)
        and not scopes.holds(body, ir.For, ir.Loop, ir.Acquire, ir.Allocate)
        and set(scopes.declared(body)).issuperset(scopes.assigned(body))
    )


def _steps(body: ir.Body, index: ir.Parameter, loop: ir.Node) -> dict[ir.Node, int | None]:
    """How far each access of `loop` moves, in elements, from one value of an index to the next."""
    own = [ir.Declare(variables=scopes.assigned(body)), *body]
    facts = Uniformity(ir.Parallel(kind="lanes", indices=[index], bodies=(own,)), ignores_wraps=True)
    return {node: facts.stride(node.args[1]) for node in ir.walk([loop]) if isinstance(node, ir.Access)}


def _fewest_turns(twin: ir.For) -> int | None:
    """From which it pays, if it ever does."""
    body, walks_columns, steps = twin.bodies[0], False, set[int | None]()
    for inner in (node for node in ir.walk(body) if isinstance(node, ir.For)):
        steps.update(_steps(body, twin.index, inner).values())
        if not scopes.holds(inner.bodies[0], ir.For):
            walks_columns |= None in _steps(inner.bodies[0], inner.index, inner).values()
    if walks_columns and steps <= {0, 1}:
        return SHORTEST
    return _FEWEST_TO_SHARE if steps == {0} else None


class _Pairing(Rewriter):
    """Puts beside each such loop a twin whose statements are serial, for the analyses to judge."""

    def __init__(self) -> None:
        super().__init__()
        self.fewest_turns: dict[ir.Node, int | None] = {}

    def visit(self, node: ir.Node) -> None:
        if not _is_around_statements(node):
            self.copy(node)
            return
        pair = self.b.emit(ir.If(args=(Const(BOOL, True),), bodies=([], [])))
        with self.b.inside(pair.bodies[0]):
            self.fewest_turns[pair] = _fewest_turns(serial_twin(self, node))
        with self.b.inside(pair.bodies[1]):
            self.copy(node)


class _Chooser(Widener):
    def __init__(self, choice: LoopChoice, fewest_turns: dict[ir.Node, int | None]) -> None:
        super().__init__(choice)
        self.fewest_turns = fewest_turns

    def visit(self, node: ir.Node) -> None:
        if node not in self.fewest_turns:
            self.copy(node)
            return
        b, ((twin,), (loop,)) = self.b, node.bodies
        assert isinstance(twin, ir.For)
        if not ((fewest := self.fewest_turns[node]) and self.choice.is_possible(twin) and self.choice.plan(twin)):
            self.copy(loop)
            return
        count = self.count(twin)
        work = Work(b, ir.Parallel(kind="lanes", args=(count,), indices=[twin.index], bodies=twin.bodies), self.get)
        is_shared_out = b.op(ops.LE, b.op(ops.MUL, b.op(ops.THREADS, type=I64), _TURNS_PER_THREAD), count)
        loses_no_threads = b.op(ops.OR, is_shared_out, b.op(ops.LT, work.of_items(ONE), 8 * NODES_PER_TASK))
        self.widen(twin, b.op(ops.AND, b.op(ops.LE, fewest, count), loses_no_threads), "parallel", loop)
