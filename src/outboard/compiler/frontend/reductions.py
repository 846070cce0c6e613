"""Reductions: the only way for a value to leave a parallel loop.

A bool is carried as an int32. A user's operation has no known identity, so its reduction carries one more int32, which
says whether anything has been contributed yet.
"""

import ast
import math
from collections.abc import Iterator

from outboard.compiler.datatypes import Static, outline
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import (
    arithmetic,
    calls,
    flow,
    inlining,
    iterables,
    library,
    walk,
)
from outboard.compiler.frontend.branchless import without_branches
from outboard.compiler.frontend.conversions import convert, convert_to
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.syntax import OPERATORS, is_only_reused, statements_in, targets_of
from outboard.compiler.frontend.values import (
    Binding,
    Number,
    Record,
    Reducing,
    Unset,
    Value,
    as_number,
    as_real,
    literal,
    operands,
    rebuild,
    type_of,
)
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.functions import Func, Reducer
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I32, Scalar

Operation = str | Reducer[..., object]
_Contribution = tuple[ast.expr, bool]  # and whether it is subtracted
_OPERATIONS: dict[type, str] = {op: OPERATORS[op] for op in (ast.Add, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)}
_OPERATIONS[ast.Sub] = "add"
_EXTREMA = ("min", "max")
_PRESENT, _ABSENT = Const(I32, 1), Const(I32, 0)


def open_all(node: ast.For, frame: Frame) -> dict[str, Reducing]:
    """A reduction for each outer variable that the loop's body assigns, but for a `for` index or a reused name."""
    inner = list(statements_in(node.body))
    indices = {name.id for loop in (node, *inner) if isinstance(loop, ast.For) for name in targets_of(loop)}
    opened: dict[str, Reducing] = {}
    slots, arrays = {slot.name: slot for slot in flow.slots_of(node)}, flow.changed_in_place(node, frame)
    for statement in (node, *inner):
        for target in targets_of(statement):
            name, outer = target.id, frame.bindings.get(target.id)
            if (
                outer is None
                or isinstance(outer, Unset)
                or name in arrays
                or (not isinstance(outer, Reducing) and (name in indices or is_only_reused(name, node.body)))
            ):
                continue
            with walk.at(frame, target):
                parsed = _parse(statement, frame)
                if parsed is None:
                    raise _race(name, statement, frame)
                if name not in opened:
                    start = outer if isinstance(outer, Reducing) else walk.evaluate(target, frame)
                    opened[name] = _open(slots[name], parsed[0], start, frame)
                if opened[name].operation != parsed[0]:
                    raise Refusal(f"`{name}` is reduced in two different ways in this loop", "Use a variable for each.")
    return opened


def _callee(call: ast.expr, frame: Frame) -> object:
    bound = frame.bindings.get(call.func.id) if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else None
    callee = bound or iterables.callee_of(call, frame)
    return callee.value if isinstance(callee, Static) else None


def _chain(name: str, node: ast.expr, operation: str) -> list[_Contribution] | None:
    """What `name + a - b`, `a + name` and their like combine `name` with."""
    if isinstance(node, ast.Name) and node.id == name:
        return []
    if not isinstance(node, ast.BinOp) or _OPERATIONS.get(type(node.op)) != operation:
        return None
    is_subtracted = isinstance(node.op, ast.Sub)
    if (earlier := _chain(name, node.left, operation)) is not None:
        return [*earlier, (node.right, is_subtracted)]
    later = None if is_subtracted else _chain(name, node.right, operation)
    return None if later is None else [(node.left, False), *later]


def _parse(statement: ast.stmt, frame: Frame) -> tuple[Operation, list[_Contribution]] | None:
    """A reduction's operation and contributions."""
    match statement:
        case ast.AugAssign(ast.Name(), op, value) if type(op) in _OPERATIONS:
            return _OPERATIONS[type(op)], [(value, isinstance(op, ast.Sub))]
        case ast.Assign([ast.Name(name)], ast.BinOp(_, op) as value) if type(op) in _OPERATIONS:
            found = _chain(name, value, _OPERATIONS[type(op)])
            return (_OPERATIONS[type(op)], found) if found else None
        case ast.Assign([ast.Name(name)], ast.Call(_, args, []) as call):
            others = [(arg, False) for arg in args if not (isinstance(arg, ast.Name) and arg.id == name)]
            if len(others) == len(args) - 1 > 0:
                callee = _callee(call, frame)
                if callee is min or callee is max:
                    return "min" if callee is min else "max", others
                return (callee, others) if isinstance(callee, Reducer) and len(args) == 2 else None
    return None


def _race(name: str, statement: ast.stmt, frame: Frame) -> Refusal:
    match statement:
        case ast.Assign([ast.Name()], ast.Call(function, [ast.Name(first), _], []) as call) if (
            first == name and isinstance(_callee(call, frame), Func)
        ):
            advice = f"If `{ast.unparse(function)}` may combine values in any order, decorate it with `@ob.reducer`."
        case _:
            advice = (
                f"To reduce, write `{name} += ...`, `{name} *= ...`, `{name} |= ...`, `{name} = min({name}, ...)` or "
                f"`{name} = max({name}, ...)`. For an item's own variable, use a new name."
            )
    return Refusal(f"`{name}` comes from outside this parallel loop, so many items would write it at once", advice)


def _carried(t: Scalar) -> Scalar:
    return I32 if t == BOOL else t


def _packed(b: Builder, value: Value) -> list[Operand]:
    return [b.cast(part, _carried(part.type)) for part in operands(value)]


def _unpacked(b: Builder, like: Value, parts: list[Operand]) -> Value:
    pairs = zip(operands(like), parts, strict=False)  # without the flag
    return rebuild(like, (b.op(ops.NE, part, 0) if old.type == BOOL else part for old, part in pairs))


def _numbers(value: Value, name: str) -> Iterator[Number]:
    if isinstance(value, Record):
        for item in value.items:
            yield from _numbers(item, name)
    elif isinstance(value, Number):
        yield value
    else:
        raise Refusal(
            f"`{name}` holds {type_of(value)}, but a reduction needs numbers", "Reduce each part. An array takes `+=`."
        )


def _identity(operation: str, t: Scalar) -> list[Const]:
    if operation in _EXTREMA:
        low, high = (0, 1) if t == BOOL else t.limits if t.is_integer else (-math.inf, math.inf)
        number = literal(_carried(t), high if operation == "min" else low)
    else:
        zero = -complex(0, 0) if t.kind == "c" else -0.0
        number = literal(_carried(t), {"mul": 1, "and": -1}.get(operation, zero))
    return [part for part in number.parts if isinstance(part, Const)]


def _open(slot: Slot, operation: Operation, outer: Value | Reducing, frame: Frame) -> Reducing:
    slot, like = (outer.slot, outer.like) if isinstance(outer, Reducing) else (slot, frame.settle(slot, outer))
    name = slot.name
    types = [number.type for number in _numbers(like, name)]
    has_identity = operation in _EXTREMA or (isinstance(operation, str) and isinstance(like, Number))
    if has_identity:
        identity = [part for t in types for part in _identity(str(operation), t)]
    else:
        identity = [*(constant(_carried(part.type), 0) for part in operands(like)), _ABSENT]
    b = Builder()
    left, right = ([ir.Parameter(type=part.type) for part in identity] for _ in range(2))
    if not (isinstance(like, Number) and isinstance(operation, str)):
        results = _join(b, slot, operation, like, [*left], [*right], frame)
    elif (t := like.type).kind == "c":
        results = list(arithmetic.complex_binary(b, operation, Number(t, (*left,)), Number(t, (*right,)), t).parts)
    else:
        results = [b.op(ops.named(operation), left[0], right[0])]
    if not has_identity:
        has_left, has_right = b.op(ops.NE, left[-1], 0), b.op(ops.NE, right[-1], 0)
        triples = zip(results, left, right, strict=False)
        results = [b.op(ops.SELECT, has_left, b.op(ops.SELECT, has_right, both, x), y) for both, x, y in triples]
        results.append(b.op(ops.OR, left[-1], right[-1]))
    start = identity if isinstance(outer, Reducing) else [*_packed(frame.builder, like), _PRESENT][: len(identity)]
    reduction = ir.Reduction(frame.builder.variables(name, start), identity, left, right, b.body, results)
    return Reducing(operation, like, reduction, slot)


def _join(
    steps: Builder,
    slot: Slot,
    operation: Operation,
    like: Value,
    left: list[Operand],
    right: list[Operand],
    frame: Frame,
) -> list[Operand]:
    """Emit the operation on two values of the variable's type."""
    unit, b = frame.unit, Builder()
    outer, b.place, b.fuses = unit.builder, unit.builder.place, unit.builder.fuses
    unit.builder, unit.in_reducer = b, True
    try:
        x, y = _unpacked(b, like, left), _unpacked(b, like, right)
        if isinstance(operation, Reducer):
            joined = inlining.inline(unit, operation._definition, [x, y], {})
        elif operation in _EXTREMA:
            joined = library.FUNCTIONS[min if operation == "min" else max](unit, x, y)
        elif isinstance(like, Record) and like.cls is tuple:
            advice = "Use a variable for each item, or write an `@ob.reducer`."
            raise Refusal(f"`{arithmetic.SYMBOLS[operation]}=` does not combine tuples item by item", advice)
        else:
            joined = calls.operate(unit, operation, x, y, augmented=True)
        results = _packed(b, _like(slot, like, joined, frame))
    finally:
        unit.builder, unit.in_reducer = outer, False
    return without_branches(steps, b.body, results)


def contribute(statement: ast.stmt, frame: Frame) -> None:
    """If a contribution widens the variable, the kernel is translated again."""
    b, name = frame.builder, targets_of(statement)[0].id
    reducing, parsed = frame.bindings[name], _parse(statement, frame)
    assert isinstance(reducing, Reducing) and parsed is not None
    (operation, nodes), like, reduction = parsed, reducing.like, reducing.reduction
    given = [(value, is_subtracted) for node, is_subtracted in nodes for value in walk.sequence([node], frame)]
    for value, is_subtracted in given:
        if isinstance(like, Number) and isinstance(operation, str):
            own, is_augmented = "sub" if is_subtracted else operation, isinstance(statement, ast.AugAssign)
            fitted = _as_contribution(reducing.slot, own, like, value, is_augmented, frame)
            fitted = _negated(fitted, frame) if is_subtracted else fitted
        else:
            fitted = _like(reducing.slot, like, _negated(value, frame) if is_subtracted else value, frame)
        parts = [*_packed(b, fitted), _PRESENT][: len(reduction.variables)]
        b.emit(ir.Reduce(reduction=reduction, args=tuple(parts)))


def _negated(value: Value, frame: Frame) -> Value:
    if method := inlining.method_of(frame.unit, value, "__neg__"):
        return inlining.inline(frame.unit, method, [value], {})
    if not isinstance(value, Number):
        raise Refusal(f"{type_of(value)} cannot be subtracted in a reduction", "Give the struct a method `__neg__`.")
    return value if value.type == BOOL else arithmetic.unary(frame.builder, "neg", Number(value.type, value.parts))


def _like(slot: Slot, like: Value, value: Value, frame: Frame) -> Value:
    if outline(type_of(value)) != outline(type_of(like)):
        advice = "Reduce values of one type."
        raise Refusal(f"`{slot.name}` holds {type_of(like)}, and cannot also hold {type_of(value)}", advice)
    return convert_to(frame.builder, frame.settle(slot, value), type_of(like))


def _as_contribution(slot: Slot, operation: str, like: Number, value: Value, augmented: bool, frame: Frame) -> Value:
    b = frame.builder
    number = (as_real if operation in _EXTREMA else as_number)(value, f"a contribution to `{slot.name}`")
    if operation not in _EXTREMA and arithmetic.keeps_type(operation, like, number, augmented):
        return arithmetic.fit(
            frame.unit, number, like.type, f"the Python integer {{0}} is out of bounds for {like.type}"
        )
    left, right = arithmetic.meet(b, like, number)
    if operation in _EXTREMA:
        t = scalars.promote(as_real(left, f"`{slot.name}`").type, right.type)
    else:
        t = arithmetic.result_type(operation, left.type, right.type)
    frame.settle(slot, literal(t, 0))
    if not scalars.holds(like.type, t):
        return like
    fit = arithmetic.saturate if operation in _EXTREMA else convert
    return convert(b, fit(b, number, t), like.type)


def close(b: Builder, reducing: Reducing, outer: Binding) -> Binding:
    """What the name stands for after the loop. A lanes loop may feed the same reduction over its teams."""
    parts: list[Operand] = [b.read(variable) for variable in reducing.reduction.variables]
    if isinstance(outer, Reducing):
        b.emit(ir.Reduce(reduction=outer.reduction, args=tuple(parts)))
        return outer
    return _unpacked(b, reducing.like, parts)
