"""A handler for each kind of expression."""

import ast
import math
import re

import numpy as np

from outboard.compiler import language
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend import (
    arithmetic,
    arrays,
    attributes,
    calls,
    fields,
    fusion,
    inlining,
    iterables,
    library,
    printing,
    subscripts,
    walk,
)
from outboard.compiler.frontend.conditions import choose, condition, short_circuit
from outboard.compiler.frontend.conversions import truth
from outboard.compiler.frontend.state import EarlyRead, Frame
from outboard.compiler.frontend.syntax import OPERATORS, assigned_in, is_assigned_around, span
from outboard.compiler.frontend.values import (
    ArrayView,
    Lazy,
    Number,
    Perhaps,
    Record,
    Reducing,
    Term,
    Unset,
    Value,
    as_number,
    items_in,
    lift,
    literal,
    real,
    type_of,
)
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.frontend.walk import at, defer, evaluate, sequence
from outboard.compiler.frontend.whole import creation, indexing, lazy, stores, table
from outboard.compiler.ir import ops
from outboard.compiler.ir.scalars import BOOL, FLOAT
from outboard.compiler.prelude.array_funcs import ARRAY_FUNCS, ARRAY_METHODS

_NOT_FINITE = re.compile(r"[+-]?(inf|infinity|nan)", re.IGNORECASE)


@walk.expression.register
def _constant(node: ast.Constant, frame: Frame) -> Value:
    if isinstance(node.value, str) and frame.unit.library_call:  # such as the name of a mode
        return Static(node.value)
    return lift(node.value, repr(node.value) if isinstance(node.value, int | float) else ast.unparse(node))


@walk.expression.register
def _name(node: ast.Name, frame: Frame) -> Term:
    if node in frame.deferred:
        return frame.deferred.pop(node)
    name = node.id
    found = frame.bindings.get(name)
    if isinstance(found, Unset):
        raise Refusal(found.reason, found.advice)
    if isinstance(found, Reducing):
        advice = "Read it after the loop, or keep each item's share in a variable of its own."
        raise Refusal(f"`{name}` is being reduced in this loop, so it has no value until the loop ends", advice)
    if found is not None:
        return _assigned_value(name, found, frame) if isinstance(found, Perhaps) else found
    if name in frame.definition.local_names and name in assigned_in(body := frame.definition.source.tree.body):
        _note_unassigned(name, frame)
        refusal = EarlyRead if is_assigned_around(node, body) else Refusal
        raise refusal(f"`{name}` is used before it has a value", "Give it one first, before any loop that carries it.")
    try:
        home, value = frame.definition.captured(name)
    except KeyError:
        raise Refusal(f"`{name}` is not defined") from None
    frame.unit.capture(home, name, value)
    return lift(value, name)


def _note_unassigned(name: str, frame: Frame) -> None:
    if name not in frame.slots.read_unassigned:  # loops have so far not kept its value from one iteration to the next
        frame.slots.read_unassigned.add(name)
        frame.slots.is_stale = True


def _assigned_value(name: str, found: Perhaps, frame: Frame) -> Value:
    _note_unassigned(name, frame)
    if frame.unit.checked:
        is_missing = frame.builder.op(ops.NOT, found.is_assigned)
        frame.unit.fail_if(is_missing, UnboundLocalError, f"`{name}` has not been given a value")
    return found.value


@walk.expression.register
def _tuple(node: ast.Tuple, frame: Frame) -> Value:
    return Record(tuple, tuple(sequence(node.elts, frame)))


@walk.expression.register
def _attribute(node: ast.Attribute, frame: Frame) -> Term:
    if old := _updated_field(node, frame):
        return old
    return attributes.attribute(frame.unit, defer(node.value, frame), node.attr, _spelling(node))


def _updated_field(node: ast.expr, frame: Frame) -> Value | None:
    """The second `p[i].y` of `p[i].y = p[i].y + v`."""
    if not ((update := frame.update) and update.operand is node and (found := fields.locate(node, frame))):
        return None
    update.element, update.part = found
    return arrays.load(frame.builder, update.element, update.number, update.part)


def _spelling(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_spelling(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "(...)"


@walk.expression.register
def _binary(node: ast.BinOp, frame: Frame) -> Term:
    left = fusion.before(defer(node.left, frame), [node.right], frame)
    return calls.operate_deferred(frame.unit, OPERATORS[type(node.op)], left, defer(node.right, frame))


@walk.expression.register
def _unary(node: ast.UnaryOp, frame: Frame) -> Term:
    if isinstance(node.op, ast.Not):
        return real(BOOL, frame.builder.op(ops.NOT, condition(node.operand, frame)))
    name, value = OPERATORS[type(node.op)], defer(node.operand, frame)
    if isinstance(value, ArrayView | Lazy):
        return table.operate(frame.unit, name, value)
    if method := inlining.method_of(frame.unit, value, f"__{name}__"):
        return inlining.inline(frame.unit, method, [value], {})
    return arithmetic.unary(frame.builder, name, as_number(value, f"the operand of `{arithmetic.SYMBOLS[name]}`"))


@walk.expression.register
def _conditional(node: ast.IfExp, frame: Frame) -> Value:
    test = condition(node.test, frame)
    return choose(frame, node, test, lambda: evaluate(node.body, frame), lambda: evaluate(node.orelse, frame), True)


@walk.expression.register
def _boolean(node: ast.BoolOp, frame: Frame) -> Value:
    steps = [lambda part=part: evaluate(part, frame) for part in node.values]
    return short_circuit(frame, node, isinstance(node.op, ast.And), steps, settle=True)


@walk.expression.register
def _compare(node: ast.Compare, frame: Frame) -> Term:
    if len(node.ops) == 1 and (name := OPERATORS.get(type(node.ops[0]))):
        return calls.operate_deferred(frame.unit, name, *fusion.operands([node.left, *node.comparators], frame))
    seen = [evaluate(node.left, frame)]

    def step(operator: ast.cmpop, right: ast.expr) -> Value:
        seen.append(evaluate(right, frame))
        return _comparison(frame, operator, seen[-2], seen[-1])

    steps = [lambda pair=pair: step(*pair) for pair in zip(node.ops, node.comparators, strict=True)]
    return short_circuit(frame, node, True, steps, settle=False)


def _comparison(frame: Frame, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.Is | ast.IsNot):
        if not isinstance(left, Static) and not isinstance(right, Static):
            raise Refusal("`is` can only test for `None` or a func", "Compare values with `==`.")
        return literal(BOOL, (left == right) == isinstance(operator, ast.Is))
    if isinstance(operator, ast.In | ast.NotIn):
        matches = Record(tuple, tuple(calls.operate(frame.unit, "eq", left, item) for item in items_in(right)))
        found = truth(frame.builder, library.FUNCTIONS[any](frame.unit, matches))
        return real(BOOL, found if isinstance(operator, ast.In) else frame.builder.op(ops.NOT, found))
    return calls.operate(frame.unit, OPERATORS[type(operator)], left, right)


@walk.expression.register
def _subscript(node: ast.Subscript, frame: Frame) -> Term:
    if old := _updated_field(node, frame):
        return old
    unit, value = frame.unit, evaluate(node.value, frame)
    if isinstance(value, ArrayView):
        parts = subscripts.parts_of(node.slice, len(value.shape), frame)
        update = frame.update if frame.update and frame.update.operand is node else None
        if (plain := subscripts.basic(parts)) is None:
            return indexing.taken(unit, value, parts, bool(update) and stores.is_shared(unit, value))
        view = arrays.subscript(unit, value, plain)
        if update and (not view.shape or fusion.may_wait([update.value], frame)):
            update.element = view
            return table.old_value(unit, view) if view.shape else arrays.load(frame.builder, view, update.number)
        return view if view.shape else arrays.load(frame.builder, view)
    if isinstance(value, Static) and (value.value is np.mgrid or value.value is np.ogrid):
        return creation.grid(unit, subscripts.grid_slices(node.slice, frame), is_open=value.value is np.ogrid)
    if method := inlining.method_of(frame.unit, value, "__getitem__"):
        return inlining.inline(frame.unit, method, [value, evaluate(node.slice, frame)], {})
    if not isinstance(value, Record) or not value.is_sequence:
        raise Refusal(f"{type_of(value)} cannot be indexed")
    parts = subscripts.parts_of(node.slice, 1, frame)
    for depth, part in enumerate(parts):
        if not isinstance(part, arrays.Position | arrays.Slice):
            raise Refusal(f"{type_of(value)} takes only integers and slices", "Make it an array with `np.array`.")
        if not isinstance(value, Record) or (
            len(parts) > 1 and (value.cls is not Fixed or isinstance(part, arrays.Slice))
        ):
            raise Refusal(f"{type_of(value)} cannot take these {len(parts)} indices")
        value = attributes.item(frame, value, part, Slot(span(node) + (depth,) * (depth < len(parts) - 1)))
    return value


@walk.expression.register
def _call(node: ast.Call, frame: Frame) -> Term:
    unit, spelling = frame.unit, _spelling(node.func)
    if any(keyword.arg is None for keyword in node.keywords):
        raise Refusal("`**` arguments are not part of the kernel language", "Name each argument.")
    if isinstance(node.func, ast.Attribute):
        owner = fusion.before(defer(node.func.value, frame), [*node.args, *node.keywords], frame)
        if isinstance(owner, Number) and node.func.attr == "conjugate" and not node.args:
            return library.conjugate(unit, owner)
        is_numpys = lazy.is_array(owner) or isinstance(owner, Number) and not owner.type.weak
        if is_numpys and (method := table.METHODS.get(node.func.attr)):
            args, keywords = _arguments(node, Static(np.ndarray), frame)
            return calls.applied(unit, method, spelling, [owner, *args], keywords)
        if is_numpys and (function := ARRAY_METHODS.get(node.func.attr)):
            args, keywords = _arguments(node, Static(function), frame)
            return calls.call(unit, Static(function), spelling, [owner, *args], keywords)
        with at(frame, node.func):
            callee = walk.forced(attributes.attribute(unit, owner, node.func.attr, spelling), unit)
    else:
        callee = evaluate(node.func, frame)
    if callee == Static(print):
        return printing.translate_print(node, frame)
    if callee == Static(breakpoint) or calls.is_missing_from_numpy(callee):
        return calls.call(unit, callee, spelling, (), {})
    return calls.call(unit, callee, spelling, *_arguments(node, callee, frame))


def _arguments(node: ast.Call, callee: Value, frame: Frame) -> tuple[list[Term], dict[str, Term]]:
    nodes, found = [*node.args, *(keyword.value for keyword in node.keywords)], []
    for k, each in enumerate(nodes):
        found.append([fusion.before(term, nodes[k + 1 :], frame) for term in _argument(each, callee, frame)])
    named = {str(keyword.arg): terms[0] for keyword, terms in zip(node.keywords, found[len(node.args) :], strict=True)}
    return [term for terms in found[: len(node.args)] for term in terms], named


def _argument(node: ast.expr, callee: Value, frame: Frame) -> list[Term]:
    match node, callee:
        case ast.List() | ast.Tuple(), Static(function) if function in table.FUNCTIONS or function in (
            Fixed,
            *ARRAY_FUNCS,
        ):
            return [subscripts.listed(node, frame)]
        case ast.Constant(str(text)), Static(function) if function in table.FUNCTIONS or function in ARRAY_FUNCS:
            return [Static(text)]
        case ast.Call(ast.Name("range")), Static(function) if function in table.FUNCTIONS:
            return [subscripts.listed(node, frame)]
        case ast.Constant(str(name)), Static(language.local | language.scratch) if name in np.sctypeDict:
            return [Static(np.dtype(name))]
        case ast.Constant(str(message)), Static(language.fail):
            return [Static(message)]
        case ast.Constant(str(text)), Static(cls) if _NOT_FINITE.fullmatch(text) and _is_float_type(cls):
            return [literal(FLOAT, float(text))]
        case ast.GeneratorExp(), Static(function) if function in (tuple, Fixed, sum, min, max, math.prod):
            with at(frame, node):
                return [Record(tuple, tuple(iterables.generate(node.elt, node.generators, frame)))]
    return fusion.operands([node], frame)


def _is_float_type(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, float | np.floating)
