"""Expressions that choose: truth, `and`, `or`, and the two sides of `x if c else y`."""

import ast
from collections.abc import Callable, Sequence

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import flow, inlining, walk
from outboard.compiler.frontend.conversions import truth
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.syntax import span
from outboard.compiler.frontend.values import Value, literal, real, type_of
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import BOOL

_OUTCOME = "choice"


def condition(node: ast.expr, frame: Frame) -> Operand:
    """An expression of which only the truth matters."""
    with walk.at(frame, node):
        if not isinstance(node, ast.BoolOp):
            return _truth(frame, walk.evaluate(node, frame))
        steps = [lambda part=part: real(BOOL, condition(part, frame)) for part in node.values]
        return truth(frame.builder, short_circuit(frame, node, isinstance(node.op, ast.And), steps, settle=False))


def _truth(frame: Frame, value: Value) -> Operand:
    method = inlining.method_of(frame.unit, value, "__bool__")
    return truth(frame.builder, inlining.inline(frame.unit, method, [value], {}) if method else value)


def choose(
    frame: Frame, node: ast.expr, test: Operand, yes: Callable[[], Value], no: Callable[[], Value], settle: bool
) -> Value:
    key, seen = f"{_OUTCOME} {id(node)}", []

    def keep(option: Callable[[], Value]) -> None:
        seen.append(value := option())
        frame.bindings[key] = frame.settle(Slot(span(node)), value) if settle else value

    flow.branch(frame, test, lambda: keep(yes), lambda: keep(no))
    if not frame.reachable:
        raise frame.unit.early_reads[-1]
    if (outcome := flow.value_of(frame.bindings.pop(key))) is None:
        raise Refusal(f"this is either {type_of(seen[0])} or {type_of(seen[1])}", "Give every outcome the same type.")
    return outcome


def short_circuit(
    frame: Frame, node: ast.expr, is_and: bool, steps: Sequence[Callable[..., Value]], settle: bool
) -> Value:
    first = steps[0]()
    if len(steps) == 1:
        return first
    test = _truth(frame, first)
    decided = literal(BOOL, not is_and) if type_of(first) == BOOL else first
    go_on = test if is_and else frame.builder.op(ops.NOT, test)
    return choose(
        frame, node, go_on, lambda: short_circuit(frame, node, is_and, steps[1:], settle), lambda: decided, settle
    )
