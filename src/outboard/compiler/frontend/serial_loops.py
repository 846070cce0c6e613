"""`while`, and `for` over a `range` or a tuple. Short constant loops are unrolled, so their indices are constants."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from outboard.compiler import language
from outboard.compiler.datatypes import Static
from outboard.compiler.frontend import arrays, assignment, carrying, conditions, flow, iterables, stale_arrays, walk
from outboard.compiler.frontend.state import Destination, Edge, Frame
from outboard.compiler.frontend.values import Unset, Value, integer
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

UNROLL_ITERATIONS = 16
UNROLL_NODES = 6000
_NOT_CODE = (ir.Array, ir.Check)  # nor is the `wrap` of an index, since most are proved away


def translate_for(node: ast.For, frame: Frame) -> None:
    b, callee = frame.builder, iterables.callee_of(node.iter, frame)
    bounds = iterables.range_bounds(node.iter, frame, is_spread=callee == Static(language.spread))
    item: Callable[[Operand], Value] = integer
    if bounds is None:
        if not isinstance(found := iterables.items_of(node.iter, frame), iterables.IteratedRows):
            _unroll(node, found, frame)
            return
        bounds, item = [ZERO, found.length, ONE], found.item
    known = None if callee == Static(language.rolled) else iterables.known_range(bounds, UNROLL_ITERATIONS)
    if known is not None and (len(known) <= 1 or _is_worth_unrolling(node, known, item, frame)):
        _unroll(node, (item(Const(I64, i)) for i in known), frame)
        return
    start, stop, step = bounds
    counter = ir.Parameter(type=I64, name=getattr(node.target, "id", ""))
    is_plain = step == ONE  # a longer step could wrap past the stop
    if not is_plain:
        frame.unit.fail_if(b.op(ops.EQ, step, 0), ValueError, "the step of a range cannot be zero")
        bounds = [ZERO, arrays.range_length(b, start, stop, step), ONE]

    def bind(turn: Operand) -> None:
        assignment.bind(node.target, item(turn if is_plain else b.op(ops.ADD, start, b.op(ops.MUL, turn, step))), frame)

    def begin_first(breaks: Destination) -> None:
        flow.branch(
            frame, b.op(ops.LT, bounds[0], bounds[1]), lambda: bind(bounds[0]), lambda: flow.jump(frame, breaks)
        )

    with _first_turn_apart(node, begin_first, frame) as is_apart:
        if frame.reachable:
            rest = b.op(ops.ADD, bounds[0], int(is_apart)), *bounds[1:]
            _repeat(node, ir.For(args=rest, bodies=([],), index=counter), lambda _: bind(counter), frame)


def translate_while(node: ast.While, frame: Frame) -> None:
    def begin(breaks: Destination) -> None:
        flow.branch(frame, conditions.condition(node.test, frame), lambda: None, lambda: flow.jump(frame, breaks))

    with _first_turn_apart(node, begin, frame):
        if frame.reachable:
            _repeat(node, ir.Loop(bodies=([],)), begin, frame)


@contextmanager
def _first_turn_apart(node: ast.For | ast.While, begin: Callable[[Destination], None], frame: Frame) -> Iterator[bool]:
    """Only if it turns a name into an array. After a loop with no turn, that name then has no value."""
    if not (names := carrying.becoming_arrays(slots := flow.slots_of(node), frame)):
        yield False
        return
    with flow.block(frame, "break", slots) as breaks:
        with flow.block(frame, "continue", slots) as continues, flow.destinations(frame, breaks, continues):
            begin(breaks)
            for edge, name in itertools.product(breaks.edges, names):
                del edge.bindings[name]
            flow.up_to_early_read(frame, lambda: walk.run(node.body, frame))
        yield True


def _unroll(node: ast.For, items: Iterable[Value], frame: Frame) -> None:
    """Types join as they do in any loop, so that unrolling changes no result."""
    slots = flow.slots_of(node)
    flow.settle(frame, slots)
    with flow.block(frame, "break", slots) as breaks:
        for item in items:
            if frame.reachable:
                with flow.block(frame, "continue", slots) as continues, flow.destinations(frame, breaks, continues):
                    assignment.bind(node.target, item, frame)
                    walk.run(node.body, frame)


def _is_worth_unrolling(node: ast.For, known: range, item: Callable[[Operand], Value], frame: Frame) -> bool:
    """Translates one iteration to measure it, and takes that back. The answer is kept for later attempts."""
    unit, b, key = frame.unit, frame.builder, (node.target.lineno, node.target.col_offset, len(known))
    if key not in frame.slots.unrolled:
        bindings, edges, mark = dict(frame.bindings), len(frame.returns.edges), b.mark()
        local_bytes, scratch_bytes, emitted = unit.local_bytes, unit.team and unit.team.scratch_bytes, b.emitted
        reads = len(unit.early_reads)
        flow.up_to_early_read(frame, lambda: _unroll(node, [item(Const(I64, known[0]))], frame))
        needs_loop = len(unit.early_reads) > reads  # which alone can carry a name that has no value yet
        del unit.early_reads[reads:]
        trial = [n for n in ir.walk(b.cut(mark)) if not isinstance(n, _NOT_CODE) and ir.opcode_of(n) is not ops.WRAP]
        frame.bindings, frame.reachable, unit.local_bytes, b.emitted = bindings, True, local_bytes, emitted
        del frame.returns.edges[edges:]
        if unit.team and scratch_bytes:
            unit.team.scratch_bytes = scratch_bytes
        has_loops = any(isinstance(inner, ir.Parallel | ir.For | ir.Loop) for inner in trial)
        frame.slots.unrolled[key] = not (has_loops or needs_loop) and len(trial) * len(known) <= UNROLL_NODES
    return frame.slots.unrolled[key]


def _repeat(node: ast.For | ast.While, loop: ir.Node, begin: Callable[[Destination], None], frame: Frame) -> None:
    b, kept = frame.builder, flow.changed_in_place(node, frame)
    slots = tuple(slot for slot in flow.slots_of(node) if slot.name not in kept)
    carried = carrying.carry(slots, frame)
    before, start, declare = dict(frame.bindings), ir.next_serial(), b.emit(ir.Declare())
    for index in ir.supplied_by(loop):
        index.serial = ir.next_serial()  # it belongs to the body, and is out of scope afterwards
    breaks, continues = Destination(ir.Label("break"), slots), Destination(ir.Label("continue"), slots)
    body = ir.Block(label=continues.label, bodies=([],), place=b.place)
    loop.place, loop.bodies = b.place, ([body],)
    b.emit(ir.Block(label=breaks.label, bodies=([loop],)))
    with b.inside(body.bodies[0]), flow.destinations(frame, breaks, continues):
        frame.bindings |= (entering := {name: each.read(frame) for name, each in carried.items()})
        outer = frame.unit.carried
        frame.unit.carried = outer + stale_arrays.first_pointers(entering) if frame.unit.loops else outer
        begin(breaks)
        flow.up_to_early_read(frame, lambda: walk.run(node.body, frame))
        frame.unit.carried = outer
        if frame.reachable:
            continues.edges.append(flow.arrive(frame, slots))
    stale = stale_arrays.find(entering, continues.edges, loop, start, frame)
    edges = breaks.edges + continues.edges
    for each in carried.values():
        for edge in edges:
            each.write(edge, frame)
    after = {name: each.read(frame) for name, each in carried.items()}
    for slot in slots:
        if slot.name not in carried:
            after |= _first_assigned(slot, loop, breaks.edges, edges, frame)
    ends = [Edge(edge.moves, {n: v for n, v in edge.bindings.items() if n not in after}) for edge in breaks.edges]
    frame.bindings = before | flow.merged(b, declare, ends, before, start) | after
    stale_arrays.refuse(stale, loop, frame)
    frame.reachable = isinstance(loop, ir.For) or bool(breaks.edges)


def _first_assigned(slot: Slot, loop: ir.Node, breaks: list[Edge], edges: list[Edge], frame: Frame) -> flow.Bindings:
    """What a name that was not carried is after the loop; nothing if every way out gives it a value."""
    last = [edge.bindings[slot.name] for edge in edges if slot.name in edge.bindings]
    if value := next(filter(None, map(flow.value_of, last)), None):
        frame.slots.is_stale |= slot not in frame.slots.first_values and slot.name in frame.slots.read_unassigned
        frame.slots.first_values[slot] = value
    if isinstance(loop, ir.Loop) and all(flow.is_assigned(edge.bindings.get(slot.name)) == flow.YES for edge in breaks):
        return {}
    if unset := next((bound for bound in (*last, frame.slots.not_carried.get(slot)) if isinstance(bound, Unset)), None):
        return {slot.name: unset}
    return {slot.name: carrying.blank(value)} if value else {}
