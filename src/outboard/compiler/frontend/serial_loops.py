"""`while`, and `for` over a `range` or a tuple. Short constant loops are unrolled, so their indices are constants."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, expressions, flow, library, stale_arrays, statements
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.state import Frame, Target
from outboard.compiler.frontend.syntax import assigned_in
from outboard.compiler.frontend.values import Reducing, Unset, Value, integer, operands, rebuild
from outboard.compiler.frontend.variable_types import RESULT
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

UNROLL_ITERATIONS = 16
UNROLL_NODES = 6000
MAX_GENERATED_ITEMS = 256


def callee_of(node: ast.expr, frame: Frame) -> Value | None:
    """What a call by plain or dotted name calls."""
    owner = node.func if isinstance(node, ast.Call) else None
    while isinstance(owner, ast.Attribute):
        owner = owner.value
    if isinstance(node, ast.Call) and isinstance(owner, ast.Name) and owner.id not in frame.bindings:
        return expressions.evaluate(node.func, frame)
    return None


def integer_arguments(node: ast.expr, frame: Frame, role: str) -> list[Operand]:
    assert isinstance(node, ast.Call)
    indices = []
    for arg in node.args:
        with expressions.at(frame, arg):
            indices += [as_index(frame.builder, value, role) for value in expressions.sequence([arg], frame)]
    if node.keywords or not indices:
        with expressions.at(frame, node):
            raise Refusal(f"`{ast.unparse(node.func)}` takes one or more integers, without names")
    return indices


def _range_bounds(node: ast.expr, frame: Frame) -> list[Operand] | None:
    callee = callee_of(node, frame)
    match node:
        case ast.Call(_, [inner], []) if callee == Static(reversed) and (forward := _range_bounds(inner, frame)):
            b, (start, _, step) = frame.builder, forward
            before = b.op("sub", start, step)
            return [b.op("add", before, b.op("mul", arrays.range_length(b, *forward), step)), before, b.op("neg", step)]
    if callee != Static(range):
        return None
    given = integer_arguments(node, frame, "an argument of `range`")
    if len(given) > 3 or given[2:] == [ZERO]:
        raise Refusal("`range` takes a start, a stop and a step other than zero")
    return [ZERO, given[0], ONE] if len(given) == 1 else [*given, ONE][:3]


def _known_range(bounds: list[Operand], longest: int) -> range | None:
    known = [int(bound.value) for bound in bounds if isinstance(bound, Const)]
    return range(*known) if len(known) == 3 and not range(*known)[longest:] else None


def constant_items(node: ast.expr, frame: Frame) -> Sequence[Value]:
    bounds = _range_bounds(node, frame)
    if bounds is None:
        with expressions.at(frame, node):
            return library.items_in(expressions.evaluate(node, frame))
    known = _known_range(bounds, MAX_GENERATED_ITEMS)
    if known is None:
        advice = "Write a `for` statement."
        raise Refusal(f"a generator needs a tuple, or a constant range of up to {MAX_GENERATED_ITEMS} items", advice)
    return [integer(i) for i in known]


@contextmanager
def fresh_types(frame: Frame) -> Iterator[None]:
    """Variables first assigned inside may take another type next time: a tuple's items need not be alike."""
    outer, frame.first_types = frame.first_types, dict(frame.first_types)
    yield
    if RESULT in frame.first_types:
        outer[RESULT] = frame.first_types[RESULT]
    frame.first_types = outer


@contextmanager
def targets(frame: Frame, breaks: Target | None, continues: Target) -> Iterator[None]:
    outer = frame.breaks, frame.continues
    frame.breaks, frame.continues = breaks, continues
    yield
    frame.breaks, frame.continues = outer


def translate_for(node: ast.For, frame: Frame) -> None:
    b, bounds = frame.builder, _range_bounds(node.iter, frame)
    if bounds is None:
        _unroll(node, constant_items(node.iter, frame), frame)
        return
    known = _known_range(bounds, UNROLL_ITERATIONS)
    if known is not None and (len(known) <= 1 or _is_worth_unrolling(node, known, frame)):
        _unroll(node, [integer(i) for i in known], frame)
        return
    start, stop, step = bounds
    counter = ir.Parameter(type=I64)
    is_plain = step == ONE  # a longer step could wrap past the stop
    if not is_plain:
        frame.unit.fail_if(b.op("eq", step, 0), ValueError, "the step of a range cannot be zero")
        bounds = [ZERO, arrays.range_length(b, start, stop, step), ONE]

    def begin(breaks: Target) -> None:
        index = counter if is_plain else b.op("add", start, b.op("mul", counter, step))
        statements.bind(node.target, integer(index), frame)

    _repeat(node, ir.For(args=tuple(bounds), bodies=([],), index=counter), begin, frame)


def translate_while(node: ast.While, frame: Frame) -> None:
    def begin(breaks: Target) -> None:
        flow.branch(frame, expressions.condition(node.test, frame), lambda: None, lambda: flow.jump(frame, breaks))

    _repeat(node, ir.Loop(bodies=([],)), begin, frame)


def _unroll(node: ast.For, items: Sequence[Value], frame: Frame) -> None:
    with flow.block(frame, "break") as breaks:
        for item in items:
            if frame.reachable:
                with fresh_types(frame), flow.block(frame, "continue") as continues, targets(frame, breaks, continues):
                    statements.bind(node.target, item, frame)
                    statements.run(node.body, frame)


def _is_worth_unrolling(node: ast.For, known: range, frame: Frame) -> bool:
    """Translates one iteration to measure it, and takes that back. The answer is kept for later attempts."""
    unit, b, key = frame.unit, frame.builder, (node.lineno, node.col_offset, len(known))
    if key not in frame.slots.unrolled:
        bindings, edges, mark = dict(frame.bindings), len(frame.returns.edges), b.mark()
        local_bytes, scratch_bytes, emitted = unit.local_bytes, unit.team and unit.team.scratch_bytes, b.emitted
        _unroll(node, [integer(known[0])], frame)
        trial = list(ir.walk(b.cut(mark)))
        frame.bindings, frame.reachable, unit.local_bytes, b.emitted = bindings, True, local_bytes, emitted
        del frame.returns.edges[edges:]
        if unit.team and scratch_bytes:
            unit.team.scratch_bytes = scratch_bytes
        has_loops = any(isinstance(inner, ir.Parallel | ir.For | ir.Loop) for inner in trial)
        frame.slots.unrolled[key] = not has_loops and len(trial) * len(known) <= UNROLL_NODES
    return frame.slots.unrolled[key]


def _repeat(node: ast.For | ast.While, loop: ir.Node, begin: Callable[[Target], None], frame: Frame) -> None:
    """Variables carry from one iteration to the next, and out of the loop, whatever the body assigns."""
    b = frame.builder
    carried: dict[str, tuple[Value, list[ir.Variable]]] = {}
    for name in assigned_in([node]):
        value = frame.bindings.get(name)
        if (node.lineno, name) in frame.slots.spent:
            frame.bindings[name] = Unset(f"`{name}` belongs to a parallel loop", "Give it a value first.")
        elif value is not None and not isinstance(value, Unset | Reducing):
            carried[name] = value, b.variables(name, operands(value))

    def read_carried() -> None:
        for name, (value, variables) in carried.items():
            frame.bindings[name] = rebuild(value, map(b.read, variables))

    before, start, declare = dict(frame.bindings), ir.next_serial(), b.emit(ir.Declare())
    for index in ir.supplied_by(loop):
        index.serial = ir.next_serial()  # it belongs to the body, and is out of scope afterwards
    breaks, continues = Target(ir.Label("break")), Target(ir.Label("continue"))
    body = ir.Block(label=continues.label, bodies=([],), place=b.place)
    loop.place, loop.bodies = b.place, ([body],)
    b.emit(ir.Block(label=breaks.label, bodies=([loop],)))
    with b.inside(body.bodies[0]), targets(frame, breaks, continues):
        read_carried()
        entering = {name: frame.bindings[name] for name in carried}
        begin(breaks)
        statements.run(node.body, frame)
        if frame.reachable:
            continues.edges.append(flow.arrive(frame))
    stale = stale_arrays.find(entering, continues.edges, loop, start, frame)
    edges = breaks.edges + continues.edges
    for name, (value, variables) in carried.items():
        for edge in edges:
            last = edge.bindings.pop(name)
            if isinstance(last, Unset | Reducing):
                frame.slots.spent.add((node.lineno, name))
                frame.slots.widened = True
            elif flow.is_alike(value, last):
                flow.move(edge, variables, operands(last))
    # A name that the body is the first to assign holds its last value afterwards.
    frame.bindings = before | flow.merge(b, declare, edges, before, start)
    read_carried()
    stale_arrays.refuse(stale, loop, frame)
    frame.reachable = isinstance(loop, ir.For) or bool(breaks.edges)
