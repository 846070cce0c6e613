"""`ob.parallel`, `ob.teams` and `ob.lanes`, and the reductions that are the only way out of them."""

import ast
import math

from outboard.compiler import ir, scalars
from outboard.compiler.builder import ONE, Builder
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arithmetic, expressions, flow, serial_loops, statements
from outboard.compiler.frontend.conversions import convert
from outboard.compiler.frontend.state import Frame, Team
from outboard.compiler.frontend.syntax import assigned_in, statements_in, targets_of
from outboard.compiler.frontend.values import (
    Number,
    Record,
    Reducing,
    Unset,
    View,
    as_number,
    as_real,
    integer,
    literal,
    type_of,
)
from outboard.compiler.ir import Const, Operand
from outboard.compiler.scalars import BOOL, I32, I64, POINTER, Scalar

_MISPLACED = {
    ("lanes", "kernel"): "Put it inside `for ... in ob.teams(n)`, or use `ob.parallel`.",
    ("lanes", "parallel"): "Make the outer loop `ob.teams`, or this one `range`.",
    ("lanes", "lanes"): "Use `ob.lanes(n, m)` for both extents, or `range` for the inner one.",
    ("parallel", "teams"): "Use `ob.lanes` inside a team.",
    ("parallel", "parallel"): "Use `ob.parallel(n, m)` for both extents, or `range` for the inner one.",
}


def translate(node: ast.For, kind: str, frame: Frame) -> None:
    unit, b = frame.unit, frame.builder
    if unit.level != ("teams" if kind == "lanes" else "kernel"):
        where = "outside a team" if unit.level == "kernel" else f"inside `ob.{unit.level}`"
        with expressions.at(frame, node.iter):
            raise Refusal(f"`ob.{kind}` cannot run {where}", _MISPLACED.get((kind, unit.level), "Use `range` here."))
    extents = [b.op("max", extent, 0) for extent in serial_loops.integer_arguments(node.iter, frame, "an extent")]
    outside = dict(frame.bindings)
    reductions = {name: _open(name, operation, frame) for name, operation in _reduced_names(node, frame).items()}
    loop = ir.Parallel(kind=kind, args=tuple(extents), bodies=([],), indices=[])
    loop.indices = [ir.Parameter(type=I64) for _ in extents]  # made after the loop, as all that belongs to its items
    loop.reductions = [reducing.reduction for reducing in reductions.values()]
    own = [name for name in assigned_in([node]) if name not in reductions]
    frame.bindings = {name: value for name, value in outside.items() if name not in own} | reductions
    if kind == "teams":
        loop.scratch = ir.Parameter(type=POINTER)
        unit.team = Team(loop)
    unit.loops.append(loop)
    with (
        b.inside(loop.bodies[0]),
        flow.block(frame, "continue") as continues,
        serial_loops.targets(frame, None, continues),
    ):
        indices = tuple(map(integer, loop.indices))
        statements.bind(node.target, indices[0] if len(indices) == 1 else Record(tuple, indices), frame)
        statements.run(node.body, frame)
    unit.loops.pop()
    if kind == "teams" and unit.team:
        b.body += unit.team.prologue.body
        loop.args += (unit.team.scratch_bytes,)
        unit.team = None
    b.emit(loop)
    frame.bindings, frame.reachable = outside, True
    for name in own:
        frame.first_types.pop(name, None)
        advice = "Store it in an array, or give it a value before the loop and reduce into it."
        outside[name] = Unset(
            f"`{name}` belongs to the items of the loop on line {node.lineno}, which has ended", advice
        )
    for name, reducing in reductions.items():
        total = Number(_accumulator(reducing.type), tuple(map(b.read, reducing.reduction.variables)))
        if isinstance(outer := outside[name], Reducing):
            b.emit(ir.Reduce(reduction=outer.reduction, args=total.parts))
        else:
            outside[name] = convert(b, total, reducing.type)


def _reduced_names(node: ast.For, frame: Frame) -> dict[str, str]:
    """Each outer variable that the body assigns, with its operation. A mere `for` index is the item's own."""
    inner = list(statements_in(node.body))
    indices = {name.id for loop in (node, *inner) if isinstance(loop, ast.For) for name in targets_of(loop)}
    operations: dict[str, str] = {}
    for statement in (node, *inner):
        for target in targets_of(statement):
            name, outer = target.id, frame.bindings.get(target.id)
            if outer is None or isinstance(outer, Unset) or (name in indices and not isinstance(outer, Reducing)):
                continue
            with expressions.at(frame, target):
                operation = _as_reduction(statement, frame)
                if operation is None:
                    raise _race(name, statement)
                if operations.setdefault(name, operation[0]) != operation[0]:
                    raise Refusal(f"`{name}` is reduced in two different ways in this loop", "Use a variable for each.")
                if not isinstance(outer, Number | Reducing):
                    raise Refusal(f"`{name}` is {type_of(outer)}, but a reduction needs a number", "Reduce each part.")
    return operations


def _as_reduction(statement: ast.stmt, frame: Frame) -> tuple[str, list[ast.expr]] | None:
    """A reduction's operation and contributions."""
    match statement:
        case ast.AugAssign(ast.Name(), ast.Add() | ast.Mult() as operator, value):
            return "add" if isinstance(operator, ast.Add) else "mul", [value]
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("min" | "max" as operation), args, [])):
            others = [arg for arg in args if not (isinstance(arg, ast.Name) and arg.id == name)]
            is_builtin = operation not in frame.bindings and frame.definition.captured(operation)[1] in (min, max)
            return (operation, others) if is_builtin and len(others) == len(args) - 1 > 0 else None
    return None


def _race(name: str, statement: ast.stmt) -> Refusal:
    match statement:
        case ast.AugAssign(_, ast.Sub(), value):
            advice = f"To subtract, write `{name} += -({ast.unparse(value)})`."
        case ast.Assign([ast.Name()], ast.BinOp(ast.Name(left), ast.Add() | ast.Mult() as op, right)) if left == name:
            advice = f"To reduce, write `{name} {'+' if isinstance(op, ast.Add) else '*'}= {ast.unparse(right)}`."
        case _:
            advice = (
                f"To reduce, write `{name} += ...`, `{name} *= ...`, `{name} = min({name}, ...)` or "
                f"`{name} = max({name}, ...)`. For an item's own variable, use a new name."
            )
    return Refusal(f"`{name}` comes from outside this parallel loop, so many items would write it at once", advice)


def _accumulator(t: Scalar) -> Scalar:
    return I32 if t == BOOL else t


def _open(name: str, operation: str, frame: Frame) -> Reducing:
    outer = frame.bindings[name]
    assert isinstance(outer, Number | Reducing)
    t = _accumulator(outer.type)
    if operation in ("add", "mul"):
        identity = literal(t, 1 if operation == "mul" else -complex(0, 0) if t.kind == "c" else -0.0)
    else:
        low, high = t.limits if t.is_integer else (-math.inf, math.inf)
        identity = literal(t, high if operation == "min" else low)
    b = Builder()
    left, right = ([ir.Parameter(type=part.type) for part in identity.parts] for _ in range(2))
    if t.kind == "c":
        results = arithmetic.complex_binary(b, operation, Number(t, tuple(left)), Number(t, tuple(right)), t).parts
    else:
        results = (b.op(operation, left[0], right[0]),)
    start = identity if isinstance(outer, Reducing) else convert(frame.builder, outer, t)
    constants = [part for part in identity.parts if isinstance(part, Const)]
    reduction = ir.Reduction(frame.builder.variables(name, start.parts), constants, left, right, b.body, list(results))
    return Reducing(operation, outer.type, reduction)


def contribute(statement: ast.stmt, frame: Frame) -> None:
    b, name = frame.builder, targets_of(statement)[0].id
    reducing, parsed = frame.bindings[name], _as_reduction(statement, frame)
    assert isinstance(reducing, Reducing) and parsed is not None
    operation, nodes = parsed
    for value in expressions.sequence(nodes, frame):
        if operation in ("add", "mul"):
            number = as_number(value, f"a contribution to `{name}`")
            t = arithmetic.result_type(operation, reducing.type, number.type)
        else:
            number = as_real(value, f"an argument of `{operation}`")
            t = scalars.promote(as_real(literal(reducing.type, 0), f"`{name}`").type, number.type)
        # Only the type matters here: if the variable widens, the kernel is translated again.
        frame.settle(name, literal(t, 0))
        if scalars.holds(reducing.type, t):
            number = (convert if operation in ("add", "mul") else arithmetic.saturate)(b, number, t)
            contribution = convert(b, number, _accumulator(reducing.type))
            b.emit(ir.Reduce(reduction=reducing.reduction, args=contribution.parts))


def refuse_shared_update(frame: Frame, element: View) -> None:
    """Refuse `a[k] += ...` where it is plain that several items do it to the same element."""
    unit = frame.unit
    if not unit.loops or frame.builder.body is not unit.loops[-1].bodies[0] or element.private:
        return
    loop = unit.loops[-1]
    if any(isinstance(node, ir.Exit) for node in ir.walk(loop.bodies[0])):
        return
    sources = _sources([element.offset, *element.pointers], loop.serial)
    if sources <= set(loop.indices):
        unused = [extent for index, extent in zip(loop.indices, loop.extents, strict=True) if index not in sources]
        if any(extent != ONE for extent in unused):
            advice = (
                "Use `ob.atomic_add(array, index, value)`, or reduce into a variable and store that after the loop."
            )
            raise Refusal("many items of this loop would update the same element at once", advice)


def _sources(values: list[Operand], since: int) -> set[ir.Node]:
    """The nodes made since a serial, other than Ops, that `values` are computed from."""
    seen: set[ir.Node] = set()
    while values:
        value = values.pop()
        if isinstance(value, ir.Node) and value.serial > since and value not in seen:
            seen.add(value)
            values += value.args if isinstance(value, ir.Op) else ()
    return {node for node in seen if not isinstance(node, ir.Op)}
