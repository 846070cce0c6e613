"""Control flow: where paths part, and how the variables' values meet again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from outboard.compiler.datatypes import outline
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.state import Edge, Frame, Target
from outboard.compiler.frontend.values import (
    Binding,
    Reducing,
    Unset,
    Value,
    operands,
    private_parts,
    rebuild,
    type_of,
)
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand

Bindings = dict[str, Binding]
_SPECULATION_BUDGET = 16  # both sides of a branch this cheap are computed, and the outcome selected
_COSTS = {**dict.fromkeys(ir.MATH_FUNCTIONS | {"quot", "rem"}, 100), "div": 6, "sqrt": 6}


def arrive(frame: Frame) -> Edge:
    """End the current path at a meeting point."""
    frame.reachable = False
    return Edge(frame.builder.emit(ir.Assign()), dict(frame.bindings))


def jump(frame: Frame, target: Target) -> None:
    target.edges.append(arrive(frame))
    frame.builder.exit(target.label)


def branch(frame: Frame, condition: Operand, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    if isinstance(condition, Const):
        (then if condition.value else otherwise)()
        return
    b, before, start = frame.builder, frame.bindings, ir.next_serial()
    node = ir.If(args=(condition,), bodies=([], []))
    edges, open_bodies = [], []
    for body, translate in zip(node.bodies, (then, otherwise), strict=True):
        frame.bindings, frame.reachable = dict(before), True
        with b.inside(body):
            translate()
            if frame.reachable:
                edges.append(arrive(frame))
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
        frame.bindings = merge(b, declare, edges, before, start)


def _is_cheap(nodes: ir.Body) -> bool:
    return sum(_COSTS.get(n.name, 1) if isinstance(n, ir.Op) else 100 for n in nodes) <= _SPECULATION_BUDGET


def _select(b: Builder, condition: Operand, options: list[Operand | None]) -> Operand:
    present = [option for option in options if option is not None]
    return b.op("select", condition, present[0], present[-1])


@contextmanager
def block(frame: Frame, name: str) -> Iterator[Target]:
    """A stretch that `jump` can leave. Afterwards the frame holds what all ways out have in common."""
    b, before, start, target = frame.builder, dict(frame.bindings), ir.next_serial(), Target(ir.Label(name))
    mark = b.mark()
    yield target
    if not target.edges:
        return
    if not frame.reachable and len(target.edges) == 1 and len(b.body) > 1 and b.body[-2] is target.edges[0].moves:
        del b.body[-2:]  # the only way out is the last statement
        frame.bindings = target.edges[0].bindings
    else:
        if frame.reachable:
            target.edges.append(arrive(frame))
        body = b.cut(mark)
        declare = b.emit(ir.Declare())
        b.emit(ir.Block(label=target.label, bodies=(body,)))
        frame.bindings = merge(b, declare, target.edges, before, start)
    frame.reachable = True


def merge(b: Builder, declare: ir.Declare, edges: list[Edge], before: Bindings, start: int) -> Bindings:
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


def _meet(edges: list[Edge], before: Bindings, choose: Callable[[str, list[Operand | None]], Operand]) -> Bindings:
    met: Bindings = {}
    for name in {name: None for edge in edges for name in edge.bindings}:
        options = [edge.bindings.get(name) for edge in edges]
        unchanged = all(option is before.get(name) for option in options)
        special = next((option for option in options if isinstance(option, Unset | Reducing)), None)
        values = [None if isinstance(option, Unset | Reducing) else option for option in options]
        present = [value for value in values if value is not None]
        if unchanged or special:
            met[name] = special or before[name]
        elif not all(is_alike(present[0], other) for other in present):
            met[name] = Unset(f"`{name}` has a different type on each path to here", "Use a name for each type.")
        else:
            columns = [operands(value) if value is not None else None for value in values]
            count = len(operands(present[0]))
            chosen = [choose(name, [column[k] if column else None for column in columns]) for k in range(count)]
            met[name] = rebuild(present[0], iter(chosen))
    return met


def is_alike(first: Value, second: Value) -> bool:
    """Whether one set of variables can hold either value."""
    if outline(type_of(first)) != outline(type_of(second)):
        return False
    if private_parts(first) != private_parts(second):
        raise Refusal("a name here may be either an `ob.local` or another kind of array", "Use a name for each.")
    return True
