"""A handler for each kind of statement."""

import ast

from outboard.compiler import language
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import (
    assignment,
    conditions,
    flow,
    fusion,
    inlining,
    iterables,
    parallel_loops,
    printing,
    reductions,
    regions,
    serial_loops,
    walk,
)
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.syntax import (
    as_nested_loops,
    leaves_loop,
    span,
    targets_of,
    updated_operand,
)
from outboard.compiler.frontend.values import NONE, Reducing, integer


@walk.statement.register
def _pass(node: ast.Pass, frame: Frame) -> None:
    pass


@walk.statement.register
def _expression(node: ast.Expr, frame: Frame) -> None:
    if not isinstance(node.value, ast.Constant):
        walk.evaluate(node.value, frame)


def _is_reduction(node: ast.stmt, frame: Frame) -> bool:
    return any(isinstance(frame.bindings.get(name.id), Reducing) for name in targets_of(node))


@walk.statement.register
def _assign(node: ast.Assign, frame: Frame) -> None:
    if _is_reduction(node, frame):
        reductions.contribute(node, frame)
    elif operand := updated_operand(node):
        assignment.assign_updated(node, operand, frame)
    else:
        term = (walk.evaluate if node.targets[1:] else walk.defer)(node.value, frame)
        for target in node.targets:
            if not (isinstance(target, ast.Name) and fusion.hand_over(target.id, term, node, frame)):
                assignment.bind(target, term, frame)


@walk.statement.register
def _annotated_assign(node: ast.AnnAssign, frame: Frame) -> None:
    if node.value is not None:
        annotation = frame.definition.resolve(ast.unparse(node.annotation))
        given = walk.evaluate(node.value, frame)
        fitted = inlining.annotated(frame, span(node), ast.unparse(node.target), given, annotation)
        assignment.bind(node.target, fitted, frame)


@walk.statement.register
def _augmented_assign(node: ast.AugAssign, frame: Frame) -> None:
    if _is_reduction(node, frame):
        reductions.contribute(node, frame)
    else:
        assignment.augment(node, frame)


walk.statement.register(ast.Assert, printing.translate_assert)
walk.statement.register(ast.Raise, printing.translate_raise)
walk.statement.register(ast.With, regions.translate_with)


@walk.statement.register
def _if(node: ast.If, frame: Frame) -> None:
    test = conditions.condition(node.test, frame)
    flow.branch(
        frame, test, lambda: walk.run(node.body, frame), lambda: walk.run(node.orelse, frame), flow.slots_of(node)
    )


@walk.statement.register(ast.For)
@walk.statement.register(ast.While)
def _loop(node: ast.For | ast.While, frame: Frame) -> None:
    if node.orelse:
        raise Refusal("`else` on a loop is not part of the kernel language", "Set a flag before the `break`.")
    if isinstance(node, ast.While):
        serial_loops.translate_while(node, frame)
        return
    match iterables.callee_of(node.iter, frame):
        case Static(language.parallel | language.teams | language.lanes as kind):
            parallel_loops.translate(node, kind.__name__, frame)
        case Static(language.spread) if frame.unit.has_lanes:
            parallel_loops.translate(node, "lanes" if frame.unit.team else "parallel", frame)
        case Static(language.spread):
            _spread_in_an_item(node, frame)
        case _:
            serial_loops.translate_for(node, frame)


def _spread_in_an_item(node: ast.For, frame: Frame) -> None:
    if jump := leaves_loop(node.body):
        with walk.at(frame, jump):
            raise _leaves_early(type(jump).__name__.lower())
    match node.iter:
        case ast.Call(_, [ast.Name() | ast.Attribute() | ast.Constant()], []):
            serial_loops.translate_for(node, frame)
        case _:
            extents = iterables.integer_arguments(node.iter, frame, "an extent")
            named = {f"extent {k} at {span(node)}": integer(extent) for k, extent in enumerate(extents)}
            frame.bindings |= named
            serial_loops.translate_for(as_nested_loops(node, tuple(named)), frame)
            frame.bindings = {name: bound for name, bound in frame.bindings.items() if name not in named}


@walk.statement.register
def _break(node: ast.Break, frame: Frame) -> None:
    if frame.breaks is None:
        raise _leaves_early("break")
    flow.jump(frame, frame.breaks)


@walk.statement.register
def _continue(node: ast.Continue, frame: Frame) -> None:
    assert frame.continues is not None
    flow.jump(frame, frame.continues)


@walk.statement.register
def _return(node: ast.Return, frame: Frame) -> None:
    if len(frame.unit.loops) > frame.depth:
        raise _leaves_early("return")
    inlining.leave(frame, NONE if node.value is None else walk.defer(node.value, frame))


def _leaves_early(keyword: str) -> Refusal:
    advice = "Skip one item with `continue`, or find the first with `first = min(first, i)`."
    return Refusal(f"`{keyword}` cannot leave a parallel loop, whose items have no order", advice)
