"""Lets a lane start its next item as soon as its `while` loop ends, without waiting for the other lanes.

Assumes that `distribute` has left only `lanes` loops. It takes those that spend nearly all their time in one `while`
loop, which items leave at different times. Lane l runs items l, l + width, ..., so a reduction's order stays fixed.

    lanes i < n { start; while going { step }; finish }
becomes
    lanes i < width {
        start; loop { if going { step }; if not going { finish; i += width; if i >= n { exit }; start } }
    }
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import BOOL, I64
from outboard.compiler.passes.common.simplify import simplify
from outboard.compiler.passes.cpu.widths import choose_width, short_row

STEP = "refilled_step"  # names the block of one step, which few lanes leave early
_LEAST_STEP = 80  # vector operations; a shorter step does not repay the bookkeeping
_STEP_TO_REST = 4  # `start` and `finish` will run about as often as `step`
_REPEATABLE = (ir.Op, ir.Read, ir.Load, ir.Declare, ir.Assign, ir.If, ir.Fail, ir.Check)


@dataclass
class _Parts:
    start: ir.Body
    test: ir.Body  # the beginning of `step`, which ends with the branch that leaves the loop; or nothing
    step: ir.Body
    finish: ir.Body
    label: ir.Label


def refill(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    return with_loops_replaced(kernel, lambda loop: _refilled(loop, register_bytes))


def with_loops_replaced(kernel: ir.Kernel, remake: Callable[[ir.Parallel], ir.Parallel | None]) -> ir.Kernel:
    """Simplified, if `remake` gives any loop anew."""
    made = {node: new for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel) and (new := remake(node))}

    def rewritten(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Parallel):
            return made.get(node, node)
        return clone(node, bodies=tuple([*map(rewritten, body)] for body in node.bodies)) if node.bodies else node

    return simplify(replace(kernel, body=[*map(rewritten, kernel.body)])) if made else kernel


def _parts(body: ir.Body) -> _Parts | None:
    for position, node in enumerate(body):
        match node:
            case ir.Block(bodies=([*first, ir.Loop(bodies=(step,))],)):
                return _Parts(body[:position] + first, _test(step, node.label), step, body[position + 1 :], node.label)
    return None


def _test(step: ir.Body, label: ir.Label) -> ir.Body:
    for position, node in enumerate(step):
        match node:
            case ir.If(bodies=([], [ir.Exit() as leaving])) if leaving.label is label:
                return step[: position + 1]
        if not isinstance(node, ir.Op | ir.Read | ir.Load | ir.Check):
            break
    return []


def _cost(body: ir.Body, facts: Uniformity) -> int:
    def cost(node: ir.Node) -> int:
        if isinstance(node, ir.For | ir.Loop):
            return _LEAST_STEP
        if isinstance(node, ir.Access):
            return 8
        is_work = isinstance(node, ir.Op) and not facts.is_uniform(node)
        return 30 if ir.is_math(node) else int(is_work)

    return sum(map(cost, ir.walk(body)))


def _irregular(body: ir.Body, facts: Uniformity) -> int:
    """How many accesses and counted loops have no pattern across the lanes."""
    places = (node.args[:2] for node in ir.walk(body) if isinstance(node, ir.Access | ir.For))
    return sum(any(facts.stride(arg) is None for arg in args) for args in places)


def _refilled(loop: ir.Parallel, register_bytes: int) -> ir.Parallel | None:
    body = loop.bodies[0]
    if len(loop.indices) > 1 or short_row(loop) or not (parts := _parts(body)) or scopes.holds(body, ir.Allocate):
        return None
    facts = Uniformity(loop)
    least = max(_LEAST_STEP, _STEP_TO_REST * _cost(parts.start + parts.finish, facts))
    if parts.label not in facts.masked_labels or _cost(parts.step, facts) < least:
        return None
    if not all(isinstance(node, _REPEATABLE) for node in ir.walk(parts.start)):
        return None
    # Arithmetic alone waits on its own results, so it takes twice the usual registers.
    lanes = choose_width(loop, facts, register_bytes).lanes * (1 if scopes.holds(parts.step, ir.Access) else 2)
    writer = _Writer(loop, parts, facts)
    made = clone(loop, args=(Const(I64, lanes),), indices=[writer.lane], bodies=(writer.b.body,), refilled=True)
    step = writer.write(lanes)
    return made if _irregular(step, Uniformity(made)) <= _irregular(parts.step, facts) else None


class _Writer(Rewriter):
    def __init__(self, loop: ir.Parallel, parts: _Parts, facts: Uniformity) -> None:
        super().__init__()
        self.b.place, self.parts, (self.index,), (self.count,) = loop.place, parts, loop.indices, loop.args
        self.lane, self.next_step = ir.Parameter(type=I64), ir.Label(STEP)
        self.ended, self.item = ir.Variable(BOOL, "ended"), ir.Variable(I64, "item")
        self.declarations = {node for node in ir.walk(parts.start) if isinstance(node, ir.Declare)}
        # Of what `start` hands on, an offset from the index is cheaper to compute again than to keep.
        needed = set(scopes.free(parts.step + parts.finish))
        handed = [node for node in parts.start if node in needed and not facts.is_uniform(node)]
        linear = (node for node in handed if isinstance(node, ir.Op) and facts.stride(node))
        self.offsets: ir.Body = [n for n in linear if all(a is self.index or facts.is_uniform(a) for a in n.args)]
        self.kept = {node: ir.Variable(node.type, "kept") for node in handed if node not in self.offsets}

    def write(self, lanes: int) -> ir.Body:
        """Returns the new `step`."""
        b, parts, done = self.b, self.parts, ir.Label("done")
        variables = scopes.declared(parts.start)
        with b.inside(b.emit(ir.Block(label=done, bodies=([],))).bodies[0]):
            b.emit(ir.Declare(variables=[self.ended, self.item, *self.kept.values(), *variables]))
            self._begin(self.lane, done)
            with b.inside(b.emit(ir.Loop(bodies=([],))).bodies[0]):
                self._recall()
                dead_after = frozenset(variables).difference(scopes.free(parts.finish))
                step = b.emit(ir.Block(label=self.next_step, bodies=([],), dead_after=dead_after)).bodies[0]
                with b.inside(step):
                    self.body(parts.step)
                    self.body(parts.test)  # again, or a lane would sit out a whole step to learn of its end
                with b.when(b.read(self.ended)):
                    self.body(parts.finish)
                    self._begin(b.op(ops.ADD, self.values[self.index], lanes), done)
        return step

    def _begin(self, item: Operand, done: ir.Label) -> None:
        b = self.b
        with b.when(b.op(ops.LE, self.count, item)):
            b.exit(done)
        self.values[self.index] = item
        self.body(self.parts.start)
        b.assign([self.ended, self.item, *self.kept.values()], [Const(BOOL, False), item, *map(self.get, self.kept)])

    def _recall(self) -> None:
        self.values[self.index] = self.b.read(self.item)
        self.body(self.offsets)
        self.values.update((value, self.b.read(variable)) for value, variable in self.kept.items())

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Exit) and node.label is self.parts.label:
            self.b.assign([self.ended], [Const(BOOL, True)])
            self.b.exit(self.next_step)
        elif node not in self.declarations:
            self.copy(node)
