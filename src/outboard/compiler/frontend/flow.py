"""Control flow: where paths part, and how the variables' values meet again."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from outboard.compiler.datatypes import outline
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.state import Destination, EarlyRead, Edge, Frame
from outboard.compiler.frontend.syntax import assigned_in, fed_back, only_augmented, span
from outboard.compiler.frontend.values import (
    ArrayView,
    Binding,
    Perhaps,
    Reducing,
    Unset,
    Value,
    operands,
    rebuild,
    type_of,
    views_in,
)
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL

Bindings = dict[str, Binding]
YES, NO = Const(BOOL, True), Const(BOOL, False)
_SPECULATION_BUDGET = 16  # both sides of a branch this cheap are computed, and the outcome selected


@lru_cache(maxsize=4096)
def slots_of(node: ast.If | ast.For | ast.While) -> tuple[Slot, ...]:
    """The variables that a statement assigns, at the meeting that it makes."""
    loops = {} if isinstance(node, ast.If) else fed_back(node.body)
    return tuple(Slot(span(node), name, name in loops, loops.get(name, False)) for name in assigned_in([node]))


def changed_in_place(node: ast.For | ast.While, frame: Frame) -> set[str]:
    """The arrays that a loop seems to assign."""
    names = {slot.name for slot in slots_of(node) if isinstance(frame.bindings.get(slot.name), ArrayView)}
    return names and names & only_augmented([node])


def settle(frame: Frame, slots: Sequence[Slot]) -> None:
    for slot in slots:
        bound = frame.bindings.get(slot.name)
        if isinstance(bound, Perhaps):
            frame.bindings[slot.name] = replace(bound, value=frame.settle(slot, bound.value))
        elif bound is not None and not isinstance(bound, Unset | Reducing):
            frame.bindings[slot.name] = frame.settle(slot, bound)


def arrive(frame: Frame, slots: Sequence[Slot]) -> Edge:
    """End the current path at a meeting point."""
    settle(frame, slots)
    frame.reachable = False
    return Edge(frame.builder.emit(ir.Assign()), dict(frame.bindings))


def jump(frame: Frame, destination: Destination) -> None:
    for region in reversed(frame.regions):
        if any(destination is outer for outer in region.outside):
            region.close()
    destination.edges.append(arrive(frame, destination.slots))
    frame.builder.exit(destination.label)


def restorer(frame: Frame) -> Callable[[], None]:
    """What puts back the loops and calls that are open now, after a refusal from deeper inside."""
    unit = frame.unit
    state = frame.breaks, frame.continues, frame.update, unit.team, list(unit.loops), list(unit.calls), unit.carried

    def restore() -> None:
        frame.breaks, frame.continues, frame.update, unit.team, unit.loops, unit.calls, unit.carried = state

    return restore


def up_to_early_read(frame: Frame, translate: Callable[[], None]) -> None:
    """End a path at an `EarlyRead`. The other paths go on, and may show the next attempt what type the name has."""
    restore = restorer(frame)
    try:
        translate()
    except EarlyRead as read:
        frame.unit.early_reads.append(read)
        restore()
        frame.reachable = False


def branch(
    frame: Frame,
    condition: Operand,
    then: Callable[[], None],
    otherwise: Callable[[], None],
    slots: Sequence[Slot] = (),
) -> None:
    if isinstance(condition, Const):
        (then if condition.value else otherwise)()
        settle(frame, slots if frame.reachable else ())
        return
    b, before, start = frame.builder, frame.bindings, ir.next_serial()
    node = ir.If(args=(condition,), bodies=([], []))
    edges, open_bodies = [], []
    for body, translate in zip(node.bodies, (then, otherwise), strict=True):
        frame.bindings, frame.reachable = dict(before), True
        with b.inside(body):
            up_to_early_read(frame, translate)
            if frame.reachable:
                edges.append(arrive(frame, slots))
                open_bodies.append(body)
    frame.reachable = bool(edges)
    if len(edges) < 2:  # what survives an early exit simply follows the `if`
        b.emit(node)
        for edge, body in zip(edges, open_bodies, strict=True):
            frame.bindings = edge.bindings
            b.body += body[:-1]
            body.clear()
    elif _is_cheap(both := node.bodies[0][:-1] + node.bodies[1][:-1]):
        b.body += both
        frame.bindings = _meet(edges, before, lambda name, options: _select(b, condition, options))
    else:
        declare = b.emit(ir.Declare())
        b.emit(node)
        frame.bindings = merged(b, declare, edges, before, start)


def _is_cheap(nodes: ir.Body) -> bool:
    return sum(node.opcode.cost if isinstance(node, ir.Op) else 100 for node in nodes) <= _SPECULATION_BUDGET


def _select(b: Builder, condition: Operand, options: list[Operand | None]) -> Operand:
    present = [option for option in options if option is not None]
    return b.op(ops.SELECT, condition, present[0], present[-1])


@contextmanager
def block(frame: Frame, name: str, slots: tuple[Slot, ...] = (), merge: bool = True) -> Iterator[Destination]:
    """A stretch that `jump` can leave. With `merge`, the frame afterwards holds what all ways out have in common."""
    b, before, start, end = frame.builder, dict(frame.bindings), ir.next_serial(), Destination(ir.Label(name), slots)
    mark = b.mark()
    yield end
    if not end.edges:
        settle(frame, slots if frame.reachable else ())
        return
    if not frame.reachable and len(end.edges) == 1 and len(b.body) > 1 and b.body[-2] is end.edges[0].moves:
        del b.body[-2:]  # the only way out is the last statement
        frame.bindings = end.edges[0].bindings
    else:
        if frame.reachable:
            end.edges.append(arrive(frame, slots))
        body = b.cut(mark)
        declare = b.emit(ir.Declare())
        b.emit(ir.Block(label=end.label, bodies=(body,)))
        frame.bindings = merged(b, declare, end.edges, before, start) if merge else before
    frame.reachable = True


@contextmanager
def destinations(frame: Frame, breaks: Destination | None, continues: Destination) -> Iterator[None]:
    outer = frame.breaks, frame.continues
    frame.breaks, frame.continues = breaks, continues
    yield
    frame.breaks, frame.continues = outer


def merged(b: Builder, declare: ir.Declare, edges: list[Edge], before: Bindings, start: int) -> Bindings:
    """The bindings after `edges` meet. Values made since serial `start` are out of scope, so variables carry them."""

    def carry(name: str, options: list[Operand | None]) -> Operand:
        first, *others = {option: None for option in options if option is not None}
        if not others and (isinstance(first, Const) or first.serial < start):
            return first
        variable = ir.Variable(first.type, name)
        declare.variables.append(variable)
        for edge, option in zip(edges, options, strict=True):
            if option is not None:
                move(edge, [variable], [option])
        return b.read(variable)

    return _meet(edges, before, carry)


def move(edge: Edge, variables: list[ir.Variable], values: list[Operand]) -> None:
    edge.moves.variables += variables
    edge.moves.args += tuple(values)


def is_assigned(bound: Binding | None) -> Operand:
    return NO if bound is None else bound.is_assigned if isinstance(bound, Perhaps) else YES


def value_of(bound: Binding | None) -> Value | None:
    return bound.value if isinstance(bound, Perhaps) else None if isinstance(bound, Unset | Reducing) else bound


def _meet(edges: list[Edge], before: Bindings, choose: Callable[[str, list[Operand | None]], Operand]) -> Bindings:
    met: Bindings = {}
    for name in {name: None for edge in edges for name in edge.bindings}:
        options = [edge.bindings.get(name) for edge in edges]
        unchanged = all(option is before.get(name) for option in options)
        special = next((option for option in options if isinstance(option, Unset | Reducing)), None)
        if unchanged or special:
            met[name] = special or before[name]
            continue
        values = list(map(value_of, options))
        present = [value for value in values if value is not None]
        if unlike := next((other for other in present if not is_alike(present[0], other)), None):
            met[name] = of_two_types(name, present[0], unlike)
            continue
        columns = [operands(value) if value is not None else None for value in values]
        count = len(operands(present[0]))
        chosen = [choose(name, [column[k] if column else None for column in columns]) for k in range(count)]
        value, flag = rebuild(present[0], iter(chosen)), choose("is_assigned", list(map(is_assigned, options)))
        met[name] = value if flag == YES else Perhaps(value, flag)
    return met


def of_two_types(name: str, first: Value, second: Value) -> Unset:
    reason = f"`{name}` is {type_of(first)} on one path to here, and {type_of(second)} on another"
    return Unset(reason, "Use a name for each type.")


def is_alike(first: Value, second: Value) -> bool:
    """Whether one set of variables can hold either value."""
    if outline(type_of(first)) != outline(type_of(second)):
        return False
    if [view.private for view in views_in(first)] != [view.private for view in views_in(second)]:
        advice = "Use a name for each, or take a `.copy()` of the other kind."
        raise Refusal("a name here may be either an item's own array, such as an `ob.local`, or another kind", advice)
    return True
