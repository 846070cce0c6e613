"""What a `for` can run over: ranges, tuples, arrays and generators."""

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from outboard.compiler import language
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, assignment, calls, conditions, library, subscripts, walk
from outboard.compiler.frontend.conversions import as_index, truth
from outboard.compiler.frontend.flow import YES
from outboard.compiler.frontend.state import Frame, KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Record, Value, integer, items_in
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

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


def range_bounds(node: ast.expr, frame: Frame, is_spread: bool = False) -> list[Operand] | None:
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
    if callee not in (Static(range), Static(language.rolled)) and not is_spread:
        return None
    given = integer_arguments(node, frame, "an argument of `range`")
    if len(given) > 3 or given[2:] == [ZERO]:
        raise Refusal("`range` takes a start, a stop and a step other than zero")
    return [ZERO, given[0], ONE] if len(given) == 1 else [*given, ONE][:3]


def known_range(bounds: list[Operand], longest: int) -> range | None:
    known = [int(bound.value) for bound in bounds if isinstance(bound, Const)]
    return range(*known) if len(known) == 3 and not range(*known)[longest:] else None


class IteratedRows(NamedTuple):
    """What a loop takes from arrays, one turn at a time."""

    length: Operand
    item: Callable[[Operand], Value]


def items_of(node: ast.expr, frame: Frame) -> Sequence[Value] | IteratedRows:
    unit, b, callee = frame.unit, frame.builder, callee_of(node, frame)
    with walk.at(frame, node):
        if bounds := range_bounds(node, frame):
            start, _, step = bounds
            return IteratedRows(
                arrays.range_length(b, *bounds), lambda k: integer(b.op(ops.ADD, start, b.op(ops.MUL, k, step)))
            )
        match node, callee:
            case ast.Call(_, [_, *_] as args, keywords), Static(function) if function in (enumerate, zip, reversed):
                if not any(isinstance(arg, ast.Starred) for arg in args):
                    taken = len(args) if function is zip else 1
                    parts = [items_of(arg, frame) for arg in args[:taken]]
                    more = walk.sequence(args[taken:], frame)
                    named = {str(keyword.arg): walk.evaluate(keyword.value, frame) for keyword in keywords}
                    return _combined(function, parts, more, named, frame)
        value = subscripts.listed(node, frame) if isinstance(node, ast.List) else walk.evaluate(node, frame)
        if isinstance(value, ArrayView) and value.shape:
            unit.wish_constant(value.shape[0])
            return IteratedRows(value.shape[0], partial(arrays.row, unit, value))
        return items_in(value)


def _combined(
    function: Any, parts: list[Sequence[Value] | IteratedRows], more: list[Value], named: dict[str, Value], frame: Frame
) -> Sequence[Value] | IteratedRows:
    unit, name = frame.unit, function.__name__
    tuples = [Record(tuple, tuple(part)) for part in parts if not isinstance(part, IteratedRows)]
    if len(tuples) == len(parts):
        return items_in(calls.applied(unit, library.FUNCTIONS[function], name, [*tuples, *more], named))
    if tuples:
        raise Refusal("`zip` cannot mix tuples with arrays or ranges", "Make the tuple an array with `np.array`.")
    return calls.applied(
        unit, partial(_OF_ROWS[function], [part for part in parts if isinstance(part, IteratedRows)]), name, more, named
    )


def _enumerated(parts: list[IteratedRows], unit: KernelUnit, /, start: Value | None = None) -> IteratedRows:
    b, first = unit.builder, ZERO if start is None else as_index(unit.builder, start, "the start")
    return IteratedRows(parts[0].length, lambda k: Record(tuple, (integer(b.op(ops.ADD, first, k)), parts[0].item(k))))


def _zipped(parts: list[IteratedRows], unit: KernelUnit, /, *, strict: Value | None = None) -> IteratedRows:
    b, counts = unit.builder, [part.length for part in parts]
    for count in counts[1:] if strict else ():
        is_wrong = b.op(ops.AND, truth(b, strict or NONE), b.op(ops.NE, count, counts[0]))
        unit.fail_if(is_wrong, ValueError, "the arguments of `zip` have lengths {0} and {1}", counts[0], count)
    return IteratedRows(
        reduce(partial(b.op, ops.MIN), counts), lambda k: Record(tuple, tuple(part.item(k) for part in parts))
    )


def _reversed(parts: list[IteratedRows], unit: KernelUnit, /) -> IteratedRows:
    b, ((count, item),) = unit.builder, parts
    return IteratedRows(count, lambda k: item(b.op(ops.SUB, b.op(ops.SUB, count, 1), k)))


_OF_ROWS: dict[Any, Callable[..., IteratedRows]] = {enumerate: _enumerated, zip: _zipped, reversed: _reversed}


def _constant_items(node: ast.expr, frame: Frame) -> Sequence[Value]:
    if not isinstance(found := items_of(node, frame), IteratedRows):
        return found
    known = known_range([ZERO, found.length, ONE], MAX_GENERATED_ITEMS)
    if known is None:
        advice = "Write a `for` statement."
        raise Refusal(f"a generator needs a tuple, or a constant range of up to {MAX_GENERATED_ITEMS} items", advice)
    return [found.item(Const(I64, k)) for k in known]


def generate(element: ast.expr, clauses: list[ast.comprehension], frame: Frame) -> list[Value]:
    """The items of a generator expression, which is unrolled."""
    if not clauses:
        return [walk.evaluate(element, frame)]
    clause, values, outer = clauses[0], [], frame.bindings
    for item in _constant_items(clause.iter, frame):
        frame.bindings = dict(outer)
        assignment.bind(clause.target, item, frame)
        tests = [conditions.condition(test, frame) for test in clause.ifs]
        if not all(isinstance(test, Const) for test in tests):
            raise Refusal("the `if` of a generator must be known at compile time", "Write a `for` statement.")
        if all(test == YES for test in tests):
            values += generate(element, clauses[1:], frame)
    frame.bindings = outer
    return values
