"""Sets aside the last lanes in a costly `while` loop, so that the others can go on and bring new items to it.

Assumes that `distribute` has left only `lanes` loops. It takes those marked `uneven`, with any number of `while`
loops, within branches and each other. Lane l runs items l, l + width, ..., in rounds. Lanes are set aside once waiting
for them has cost more than their missing a round will. In the next they skip to their loop.

    lanes i < n { start; while going { step }; finish }
becomes
    lanes i < width { loop { block round {
        if at == 0 { start }
        at = 0; while going { step; waste += width - occupancy; if waste is too high { at = 1; exit round } }
        finish; i += width
    } } }
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.cpu.refill import with_loops_replaced
from outboard.compiler.passes.cpu.widths import choose_width, short_row

_LEAST_TURN = 120  # vector operations; a shorter loop does not repay the bookkeeping
_USUAL_TURNS = 3
_TAKEN = 8  # a round runs about one part in this many of what its branches and loops add up to
_ACCESS, _FUNCTION = 8, 30


def suspend(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    return with_loops_replaced(kernel, lambda loop: _in_rounds(loop, register_bytes))


def _cost(body: ir.Body, facts: Uniformity) -> int:
    def cost(node: ir.Node) -> int:
        if node.bodies:
            turns = _USUAL_TURNS if isinstance(node, ir.For | ir.Loop) else 1
            return turns * sum(_cost(inner, facts) for inner in node.bodies)
        if facts.is_uniform(*node.args):
            return 0
        if isinstance(node, ir.Op):
            return min(node.opcode.cost, _FUNCTION)
        return _ACCESS if isinstance(node, ir.Access) else 1

    return sum(map(cost, body))


def _has_regular_walk(loop: ir.Node, facts: Uniformity) -> bool:
    """Whether it steps through memory in a way that is cheap only while the lanes are at the same turn."""
    nodes = list(ir.walk(loop.bodies[0]))
    carried = set(scopes.assigned(nodes)).difference(scopes.declared(nodes))
    moving: set[object] = {variable for variable in carried if facts.stride(variable) is not None}
    for node in nodes:
        if moving.intersection(scopes.uses(node)):
            if isinstance(node, ir.Access) and facts.stride(node.args[1]) is not None:
                return True
            moving.update([node, *getattr(node, "variables", ()), *ir.supplied_by(node)])
    return False


def _costly_loops(body: ir.Body, facts: Uniformity) -> Iterator[ir.Node]:
    """Those that lanes leave at different turns, outer before inner."""
    for node in body:
        if isinstance(node, ir.Loop):
            if _has_regular_walk(node, facts):
                continue
            parts = facts.masked_labels.intersection(scopes.escapes([node]))
            yield from [node] if parts and _cost(node.bodies[0], facts) >= _LEAST_TURN else ()
        for inner in node.bodies if isinstance(node, ir.If | ir.Block | ir.Loop) else ():
            yield from _costly_loops(inner, facts)


def _in_rounds(loop: ir.Parallel, register_bytes: int) -> ir.Parallel | None:
    body = loop.bodies[0]
    if not loop.uneven or loop.refilled or len(loop.indices) > 1 or short_row(loop):
        return None
    if any(reduction.is_ordered for reduction in loop.reductions) or scopes.holds(body, ir.Print):
        return None
    facts = Uniformity(loop)
    if not (stops := list(_costly_loops(body, facts))):
        return None
    lanes = choose_width(loop, facts, register_bytes).lanes
    writer = _Writer(loop, stops, facts, lanes)
    if any(block.zeroed or not isinstance(block.args[0], Const) for block in writer.blocks):
        return None
    writer.write()
    return clone(loop, args=(Const(I64, lanes),), indices=[writer.lane], bodies=(writer.b.body,), refilled=True)


class _Writer(Rewriter):
    """A *stretch* is a run of statements with none of the `stops` in it. Values pass between them in variables."""

    def __init__(self, loop: ir.Parallel, stops: list[ir.Node], facts: Uniformity, lanes: int) -> None:
        super().__init__()
        self.loop, self.facts, self.lanes, self.b.place = loop, facts, lanes, loop.place
        self.lane, self.round = ir.Parameter(type=I64), ir.Label("round")
        self.item, self.at = ir.Variable(I64, "item"), ir.Variable(I64, "at")
        self.numbers = {stop: number for number, stop in enumerate(stops, 1)}
        self.last: dict[ir.Node, int] = {}  # the highest number of a stop within each statement that has one
        self._find_last(body := loop.bodies[0])
        self.inside, self.total = set(ir.walk(body)), _cost(body, facts)
        self.written = {node.args[0] for node in self.inside if isinstance(node, ir.Store | ir.Atomic)}
        self.pure: dict[ir.Node, bool] = {}
        stretches = list(self._stretches(body))
        handed = dict.fromkeys(used for stretch in stretches for used in scopes.free(stretch))
        handed |= dict.fromkeys(variable for each in stretches for variable in self._assigned_from_outside(each))
        handed |= dict.fromkeys(arg for node in self.last for arg in node.args if isinstance(arg, ir.Node))
        values = [each for each in handed if isinstance(each, ir.Node) and each in self.inside]
        self.shared = [variable for variable in scopes.declared(body) if variable in handed]
        self.blocks = [node for node in values if isinstance(node, ir.Allocate)]
        self.kept = {
            node: ir.Variable(node.type, "kept") for node in values if not (node in self.blocks or self._is_pure(node))
        }

    def _find_last(self, body: ir.Body) -> int:
        for node in body:
            if highest := max([self.numbers.get(node, 0), *map(self._find_last, node.bodies)]):
                self.last[node] = highest
        return max((self.last.get(node, 0) for node in body), default=0)

    def _pieces(self, body: ir.Body) -> list[ir.Body]:
        """Stretches, and the statements between them one by one."""
        return [list(run) for _, run in groupby(body, lambda node: node in self.last and node)]

    def _stretches(self, body: ir.Body) -> Iterator[ir.Body]:
        for piece in self._pieces(body):
            if piece[0] not in self.last:
                yield piece
            for inner in piece[0].bodies if piece[0] in self.last else ():
                yield from self._stretches(inner)

    @staticmethod
    def _assigned_from_outside(stretch: ir.Body) -> list[ir.Variable]:
        own = set(scopes.declared(stretch))
        return [variable for variable in scopes.assigned(stretch) if variable not in own]

    def _is_pure(self, value: Operand) -> bool:
        """Whether it is cheaper to compute again than to keep: it is the same for all items, or an offset from one."""
        if not isinstance(value, ir.Node) or value not in self.inside:
            return True
        if value not in self.pure:
            is_constant = isinstance(value, ir.Load) and value.args[0] not in self.written and not value.private
            stride = self.facts.stride(value)
            fits = stride is not None if isinstance(value, ir.Op) else is_constant and stride == 0
            self.pure[value] = fits and all(map(self._is_pure, value.args))
        return self.pure[value]

    def write(self) -> None:
        b, done = self.b, ir.Label("done")
        for block in self.blocks:
            self.copy(block)
        with b.inside(b.emit(ir.Block(label=done, bodies=([],))).bodies[0]):
            b.emit(ir.Declare(variables=[self.item, self.at, *self.kept.values(), *self.shared]))
            b.assign([self.item, self.at], [self.lane, ZERO])
            with b.inside(b.emit(ir.Loop(bodies=([],))).bodies[0]):
                with b.when(b.op(ops.LE, self.loop.args[0], b.read(self.item))):
                    b.exit(done)
                with b.inside(b.emit(ir.Block(label=self.round, bodies=([],))).bodies[0]):
                    self._resumable(self.loop.bodies[0])
                    b.assign([self.item], [b.op(ops.ADD, b.read(self.item), self.lanes)])

    def _resumable(self, body: ir.Body) -> None:
        """Lanes that enter are running, or on their way to a stop within it."""
        b, pieces = self.b, self._pieces(body)
        final = max((k for k, piece in enumerate(pieces) if piece[0] in self.last), default=-1)
        for position, piece in enumerate(pieces):
            write = self._statement if piece[0] in self.last else self._stretch
            if position >= final:
                write(piece)
                continue
            with b.when(b.op(ops.LE, b.read(self.at), self.last.get(piece[0], 0))):
                write(piece)

    def _stretch(self, stretch: ir.Body) -> None:
        self._recall([used for used in scopes.free(stretch) if isinstance(used, ir.Node)])
        self.body(stretch)
        kept = [node for node in stretch if node in self.kept]
        if not isinstance(stretch[-1], ir.Exit):
            self.b.assign([self.kept[node] for node in kept], list(map(self.get, kept)))

    def _statement(self, piece: ir.Body) -> None:
        b, (node,) = self.b, piece
        self._recall(node.args)
        if number := self.numbers.get(node):
            at = b.read(self.at)
            b.assign([self.at], [b.op(ops.SELECT, b.op(ops.EQ, at, number), ZERO, at)])
            (waste,) = b.variables("waste", [ZERO])
        twin = b.emit(clone(node, args=self.args(node), bodies=tuple([] for _ in node.bodies)))
        for old, new in zip(node.bodies, twin.bodies, strict=True):
            with b.inside(new):
                self._resumable(old)
                if number and not isinstance(new[-1], ir.Exit):
                    self._set_aside(node, waste)

    def _set_aside(self, stop: ir.Node, waste: ir.Variable) -> None:
        b, turn = self.b, _cost(stop.bodies[0], self.facts)
        rest = max(self.total - _USUAL_TURNS * turn, 0) // _TAKEN
        running = b.emit(ir.Occupancy(type=I64))
        idle = b.op(ops.SUB, Const(I64, self.lanes), running)
        wasted = b.op(ops.ADD, b.read(waste), b.op(ops.MUL, idle, turn))
        b.assign([waste], [wasted])
        with b.when(b.op(ops.LT, b.op(ops.MUL, running, rest), wasted)):
            b.assign([self.at], [Const(I64, self.numbers[stop])])
            b.exit(self.round)

    def _recall(self, values: Iterable[Operand], seen: set[Operand] | None = None) -> None:
        seen = set() if seen is None else seen
        for value in values:
            if value in seen or not isinstance(value, ir.Node) or value in self.blocks:
                continue
            seen.add(value)
            if value in self.kept or value is self.loop.indices[0]:
                self.values[value] = self.b.read(self.kept.get(value, self.item))
            elif value in self.inside:
                self._recall(value.args, seen)
                self.copy(value)

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Declare):
            shared = [variable for variable in node.variables if variable in self.shared]
            self.copy(node, variables=[variable for variable in node.variables if variable not in shared])
            self.b.assign(shared, [constant(variable.type, 0) for variable in shared])
        elif node not in self.blocks:
            self.copy(node)
