"""What a `for` can run over: ranges, tuples and generators."""

import ast
from collections.abc import Sequence

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, assignment, conditions, walk
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.flow import YES
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.values import Value, integer, items_in
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand

MAX_GENERATED_ITEMS = 256


def callee_of(node: ast.expr, frame: Frame) -> Value | None:
    """What a call by plain or dotted name calls."""
    owner = node.func if isinstance(node, ast.Call) else None
    while isinstance(owner, ast.Attribute):
        owner = owner.value
    if isinstance(node, ast.Call) and isinstance(owner, ast.Name) and owner.id not in frame.bindings:
        return walk.evaluate(node.func, frame)
    return None


def integer_arguments(node: ast.expr, frame: Frame, role: str) -> list[Operand]:
    assert isinstance(node, ast.Call)
    indices = []
    for arg in node.args:
        with walk.at(frame, arg):
            indices += [as_index(frame.builder, value, role) for value in walk.sequence([arg], frame)]
    if node.keywords or not indices:
        with walk.at(frame, node):
            raise Refusal(f"`{ast.unparse(node.func)}` takes one or more integers, without names")
    return indices


def range_bounds(node: ast.expr, frame: Frame) -> list[Operand] | None:
    callee = callee_of(node, frame)
    match node:
        case ast.Call(_, [inner], []) if callee == Static(reversed) and (forward := range_bounds(inner, frame)):
            b, (start, _, step) = frame.builder, forward
            before = b.op(ops.SUB, start, step)
            return [
                b.op(ops.ADD, before, b.op(ops.MUL, arrays.range_length(b, *forward), step)),
                before,
                b.op(ops.NEG, step),
            ]
    if callee != Static(range):
        return None
    given = integer_arguments(node, frame, "an argument of `range`")
    if len(given) > 3 or given[2:] == [ZERO]:
        raise Refusal("`range` takes a start, a stop and a step other than zero")
    return [ZERO, given[0], ONE] if len(given) == 1 else [*given, ONE][:3]


def known_range(bounds: list[Operand], longest: int) -> range | None:
    known = [int(bound.value) for bound in bounds if isinstance(bound, Const)]
    return range(*known) if len(known) == 3 and not range(*known)[longest:] else None


def constant_items(node: ast.expr, frame: Frame) -> Sequence[Value]:
    bounds = range_bounds(node, frame)
    if bounds is None:
        with walk.at(frame, node):
            return items_in(walk.evaluate(node, frame))
    known = known_range(bounds, MAX_GENERATED_ITEMS)
    if known is None:
        advice = "Write a `for` statement."
        raise Refusal(f"a generator needs a tuple, or a constant range of up to {MAX_GENERATED_ITEMS} items", advice)
    return [integer(i) for i in known]


def generate(element: ast.expr, clauses: list[ast.comprehension], frame: Frame) -> list[Value]:
    """The items of a generator expression, which is unrolled."""
    if not clauses:
        return [walk.evaluate(element, frame)]
    clause, values, outer = clauses[0], [], frame.bindings
    for item in constant_items(clause.iter, frame):
        frame.bindings = dict(outer)
        assignment.bind(clause.target, item, frame)
        tests = [conditions.condition(test, frame) for test in clause.ifs]
        if not all(isinstance(test, Const) for test in tests):
            raise Refusal("the `if` of a generator must be known at compile time", "Write a `for` statement.")
        if all(test == YES for test in tests):
            values += generate(element, clauses[1:], frame)
    frame.bindings = outer
    return values
