"""Evaluates expressions. Syntax without a handler here is refused."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from functools import cache, singledispatch

import numpy as np

from outboard.compiler import language
from outboard.compiler.datatypes import Fixed, Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arithmetic, arrays, attributes, calls, flow, library, serial_loops, statements
from outboard.compiler.frontend.conversions import as_index, truth
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.syntax import OPERATORS, assigned_in, span, unsupported
from outboard.compiler.frontend.values import (
    Number,
    Record,
    Reducing,
    Unset,
    Value,
    View,
    as_number,
    lift,
    literal,
    real,
    type_of,
)
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, FLOAT
from outboard.compiler.source import is_constant

_OUTCOME = "choice"
_VALUES = (Number, Record, View, Static)
_NOT_FINITE = re.compile(r"[+-]?(inf|infinity|nan)", re.IGNORECASE)


class at:
    """Stamps `node`'s place on what is emitted, and on a refusal that has none yet."""

    __slots__ = ("builder", "outer", "place")

    def __init__(self, frame: Frame, node: ast.stmt | ast.expr | ast.arg) -> None:
        self.builder, self.place = frame.unit.builder, frame.definition.source.place(node)

    def __enter__(self) -> None:
        self.outer, self.builder.place = self.builder.place, self.place

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.builder.place = self.outer
        if error is not None and isinstance(error, Refusal):
            error.place = error.place or self.place


def evaluate(node: ast.expr, frame: Frame) -> Value:
    if type(node) is ast.Name and isinstance(found := frame.bindings.get(node.id), _VALUES):
        return found
    with at(frame, node):
        return _handler(type(node))(node, frame)


def condition(node: ast.expr, frame: Frame) -> Operand:
    """An expression of which only the truth matters."""
    with at(frame, node):
        if not isinstance(node, ast.BoolOp):
            return _truth(frame, _evaluate(node, frame))
        steps = [lambda part=part: real(BOOL, condition(part, frame)) for part in node.values]
        return truth(frame.builder, _short_circuit(frame, node, isinstance(node.op, ast.And), steps, settle=False))


def _truth(frame: Frame, value: Value) -> Operand:
    method = calls.method_of(value, "__bool__")
    return truth(frame.builder, calls.inline(frame.unit, method, [value], {}) if method else value)


def index(node: ast.expr, frame: Frame, role: str) -> Operand:
    with at(frame, node):
        return as_index(frame.builder, _evaluate(node, frame), role)


@singledispatch
def _evaluate(node: ast.expr, frame: Frame) -> Value:
    raise unsupported(node)


_handler: Callable[[type], Callable[..., Value]] = cache(_evaluate.dispatch)


@_evaluate.register
def _constant(node: ast.Constant, frame: Frame) -> Value:
    return lift(node.value, repr(node.value) if isinstance(node.value, int | float) else ast.unparse(node))


@_evaluate.register
def _name(node: ast.Name, frame: Frame) -> Value:
    name = node.id
    found = frame.bindings.get(name)
    if isinstance(found, Unset):
        raise Refusal(found.reason, found.advice)
    if isinstance(found, Reducing):
        advice = "Read it after the loop, or keep each item's share in a variable of its own."
        raise Refusal(f"`{name}` is being reduced in this loop, so it has no value until the loop ends", advice)
    if found is not None:
        return found
    if name in frame.definition.local_names and name in assigned_in(frame.definition.source.tree.body):
        raise Refusal(f"`{name}` is used before it has a value", "Give it one first, before any loop that carries it.")
    try:
        home, value = frame.definition.captured(name)
    except KeyError:
        raise Refusal(f"`{name}` is not defined") from None
    frame.unit.capture(home, name, value)
    return lift(value, name)


def sequence(nodes: list[ast.expr], frame: Frame) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            with at(frame, node):
                values += library.items_in(evaluate(node.value, frame))
        else:
            values.append(evaluate(node, frame))
    return values


@_evaluate.register
def _tuple(node: ast.Tuple, frame: Frame) -> Value:
    return Record(tuple, tuple(sequence(node.elts, frame)))


@_evaluate.register
def _attribute(node: ast.Attribute, frame: Frame) -> Value:
    return attributes.attribute(frame.unit, evaluate(node.value, frame), node.attr, _spelling(node))


def _spelling(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_spelling(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "(...)"


@_evaluate.register
def _binary(node: ast.BinOp, frame: Frame) -> Value:
    return operate(frame, node.op, evaluate(node.left, frame), node.right)


def operate(frame: Frame, operator: ast.operator, left: Value, right_node: ast.expr, augmented: bool = False) -> Value:
    right = evaluate(right_node, frame)
    if isinstance(operator, ast.Pow) and _is_negative_constant(frame, right_node, right):
        right = literal(FLOAT, as_number(right, "the exponent").known)  # so that 10 ** -3 is a float
    return calls.operate(frame.unit, OPERATORS[type(operator)], left, right, augmented)


def _is_negative_constant(frame: Frame, node: ast.expr, value: Value) -> bool:
    is_negative = isinstance(value, Number) and value.type.is_integer and (value.known or 0) < 0
    return is_negative and is_constant(node, frame.definition.local_names)


@_evaluate.register
def _unary(node: ast.UnaryOp, frame: Frame) -> Value:
    if isinstance(node.op, ast.Not):
        return real(BOOL, frame.builder.op("not", condition(node.operand, frame)))
    name, value = OPERATORS[type(node.op)], evaluate(node.operand, frame)
    if method := calls.method_of(value, f"__{name}__"):
        return calls.inline(frame.unit, method, [value], {})
    return arithmetic.unary(frame.builder, name, as_number(value, f"the operand of `{arithmetic.SYMBOLS[name]}`"))


def _choose(
    frame: Frame, node: ast.expr, test: Operand, yes: Callable[[], Value], no: Callable[[], Value], settle: bool
) -> Value:
    if isinstance(test, Const) and not settle:
        return yes() if test.value else no()
    key = f"{_OUTCOME} {id(node)}"

    def keep(option: Callable[[], Value]) -> None:
        value = option()
        frame.bindings[key] = frame.settle(span(node), value) if settle else value

    flow.branch(frame, test, lambda: keep(yes), lambda: keep(no))
    outcome = frame.bindings.pop(key)
    assert not isinstance(outcome, Unset | Reducing)
    return outcome


@_evaluate.register
def _conditional(node: ast.IfExp, frame: Frame) -> Value:
    test = condition(node.test, frame)
    return _choose(frame, node, test, lambda: evaluate(node.body, frame), lambda: evaluate(node.orelse, frame), True)


def _short_circuit(
    frame: Frame, node: ast.expr, is_and: bool, steps: Sequence[Callable[..., Value]], settle: bool
) -> Value:
    first = steps[0]()
    if len(steps) == 1:
        return first
    b = frame.builder
    test = _truth(frame, first)
    decided = literal(BOOL, not is_and) if type_of(first) == BOOL else first
    go_on = test if is_and else b.op("not", test)
    return _choose(
        frame, node, go_on, lambda: _short_circuit(frame, node, is_and, steps[1:], settle), lambda: decided, settle
    )


@_evaluate.register
def _boolean(node: ast.BoolOp, frame: Frame) -> Value:
    steps = [lambda part=part: evaluate(part, frame) for part in node.values]
    return _short_circuit(frame, node, isinstance(node.op, ast.And), steps, settle=True)


@_evaluate.register
def _compare(node: ast.Compare, frame: Frame) -> Value:
    seen = [evaluate(node.left, frame)]

    def step(operator: ast.cmpop, right: ast.expr) -> Value:
        seen.append(evaluate(right, frame))
        return _comparison(frame, operator, seen[-2], seen[-1])

    steps = [lambda pair=pair: step(*pair) for pair in zip(node.ops, node.comparators, strict=True)]
    return _short_circuit(frame, node, True, steps, settle=False)


def _comparison(frame: Frame, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.Is | ast.IsNot):
        if not isinstance(left, Static) and not isinstance(right, Static):
            raise Refusal("`is` can only test for `None` or a func", "Compare values with `==`.")
        return literal(BOOL, (left == right) == isinstance(operator, ast.Is))
    if isinstance(operator, ast.In | ast.NotIn):
        matches = Record(tuple, tuple(calls.operate(frame.unit, "eq", left, item) for item in library.items_in(right)))
        found = truth(frame.builder, library.FUNCTIONS[any](frame.unit, matches))
        return real(BOOL, found if isinstance(operator, ast.In) else frame.builder.op("not", found))
    return calls.operate(frame.unit, OPERATORS[type(operator)], left, right)


@_evaluate.register
def _subscript(node: ast.Subscript, frame: Frame) -> Value:
    value = evaluate(node.value, frame)
    if isinstance(value, View):
        view = locate(node, value, frame)
        return view if view.shape else arrays.load(frame.builder, view)
    if method := calls.method_of(value, "__getitem__"):
        return calls.inline(frame.unit, method, [value, evaluate(node.slice, frame)], {})
    if not isinstance(value, Record) or not value.is_sequence:
        raise Refusal(f"{type_of(value)} cannot be indexed")
    parts = _subscripts(node.slice, 1, frame)
    for depth, part in enumerate(parts):
        if not isinstance(value, Record) or (
            len(parts) > 1 and (value.cls is not Fixed or isinstance(part, arrays.Slice))
        ):
            raise Refusal(f"{type_of(value)} cannot take these {len(parts)} indices")
        value = attributes.item(frame, value, part, span(node) + (depth,) * (depth < len(parts) - 1))
    return value


def locate(node: ast.Subscript, array: View, frame: Frame) -> View:
    return arrays.subscript(frame.unit, array, _subscripts(node.slice, len(array.shape), frame))


def _subscripts(node: ast.expr, rank: int, frame: Frame) -> list[arrays.Subscript]:
    parts: list[arrays.Subscript] = []
    gap = None
    for item in node.elts if isinstance(node, ast.Tuple) else [node]:
        if isinstance(item, ast.Slice):
            bounds = (item.lower, item.upper, item.step)
            parts.append(arrays.Slice(*(index(n, frame, "a slice's bound") if n else None for n in bounds)))
        elif isinstance(item, ast.Constant) and item.value is ... and gap is None:
            gap = len(parts)
        else:
            for value in sequence([item], frame):
                is_whole_index = isinstance(value, Record) and value.is_sequence and item is node
                with at(frame, item):
                    for one in library.items_in(value) if is_whole_index else (value,):
                        position = as_index(frame.builder, one, "an index")
                        parts.append(arrays.Position(position, _is_negative_constant(frame, item, one)))
    if gap is not None:
        parts[gap:gap] = [arrays.Slice()] * (rank - len(parts))
    return parts


@_evaluate.register
def _call(node: ast.Call, frame: Frame) -> Value:
    if isinstance(node.func, ast.Attribute):
        owner = evaluate(node.func.value, frame)
        if isinstance(owner, Number) and node.func.attr == "conjugate" and not node.args:
            return library.conjugate(frame.unit, owner)
        with at(frame, node.func):
            callee = attributes.attribute(frame.unit, owner, node.func.attr, _spelling(node.func))
    else:
        callee = evaluate(node.func, frame)
    if callee in (Static(print), Static(breakpoint)):
        return calls.call(frame.unit, callee, _spelling(node.func), (), {})
    if any(keyword.arg is None for keyword in node.keywords):
        raise Refusal("`**` arguments are not part of the kernel language", "Name each argument.")
    args = [value for arg in node.args for value in _argument(arg, callee, frame)]
    keywords = {str(keyword.arg): _argument(keyword.value, callee, frame)[0] for keyword in node.keywords}
    return calls.call(frame.unit, callee, _spelling(node.func), args, keywords)


def _argument(node: ast.expr, callee: Value, frame: Frame) -> list[Value]:
    match node, callee:
        case ast.Constant(str(name)), Static(language.local | language.scratch) if name in np.sctypeDict:
            return [Static(np.dtype(name))]
        case ast.Constant(str(message)), Static(language.fail):
            return [Static(message)]
        case ast.Constant(str(text)), Static(cls) if _NOT_FINITE.fullmatch(text) and _is_float_type(cls):
            return [literal(FLOAT, float(text))]
        case ast.GeneratorExp(), Static(function) if function in (tuple, sum, min, max, math.prod):
            with at(frame, node):
                return [Record(tuple, tuple(_generate(node.elt, node.generators, frame)))]
    return sequence([node], frame)


def _is_float_type(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, float | np.floating)


def _generate(element: ast.expr, clauses: list[ast.comprehension], frame: Frame) -> list[Value]:
    """The items of a generator expression, which is unrolled."""
    if not clauses:
        return [evaluate(element, frame)]
    clause, values, outer = clauses[0], [], frame.bindings
    for item in serial_loops.constant_items(clause.iter, frame):
        frame.bindings = dict(outer)
        statements.bind(clause.target, item, frame, settle=False)
        tests = [condition(test, frame) for test in clause.ifs]
        if not all(isinstance(test, Const) for test in tests):
            raise Refusal("the `if` of a generator must be known at compile time", "Write a `for` statement.")
        if all(test == Const(BOOL, True) for test in tests):
            with serial_loops.fresh_types(frame):
                values += _generate(element, clauses[1:], frame)
    frame.bindings = outer
    return values
