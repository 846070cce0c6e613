"""What can be assigned to: names, tuples of them, and the parts of arrays."""

import ast
from collections.abc import Sequence

from outboard.compiler.datatypes import RecordType
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend import arrays, calls, fields, fusion, subscripts, walk
from outboard.compiler.frontend.state import Frame, Update
from outboard.compiler.frontend.syntax import OPERATORS, unsupported
from outboard.compiler.frontend.values import ArrayView, Lazy, Part, Record, Term, Value, type_of
from outboard.compiler.frontend.whole import indexing, lazy, stores, table
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import I64


def locate(target: ast.expr, frame: Frame) -> tuple[ArrayView, list[indexing.Part]]:
    """A view, and the masks or arrays of indices that select from it, if any."""
    if not isinstance(target, ast.Subscript | ast.Attribute):
        raise unsupported(target)
    owner = walk.evaluate(target.value, frame)
    if isinstance(owner, ArrayView) and isinstance(target, ast.Subscript):
        plain = subscripts.basic(parts := subscripts.parts_of(target.slice, len(owner.shape), frame))
        return (owner, parts) if plain is None else (arrays.subscript(frame.unit, owner, plain), [])
    if is_struct := isinstance(owner, Record) and not owner.is_sequence:
        walk.evaluate(target, frame)  # which refuses a misspelt field
    advice = "Make a changed copy with `ob.replace(value, field=...)`." if is_struct else "Store into an array instead."
    advice = (
        f"To store into it, write `{ast.unparse(target)}[...]`."
        if getattr(target, "attr", "") in ("real", "imag")
        else advice
    )
    raise Refusal(f"{type_of(owner)} cannot be changed like this", advice)


def bind(target: ast.expr, term: Term, frame: Frame) -> None:
    unit = frame.unit
    if isinstance(target, ast.Name):
        frame.bindings[target.id] = walk.forced(term, unit)
        return
    with walk.at(frame, target):
        if isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(
                target.elts, _unpacked(walk.forced(term, unit), len(target.elts), frame), strict=True
            ):
                bind(part, item, frame)
            return
        term = fusion.before(term, list(ast.iter_child_nodes(target)), frame)
        if found := fields.locate(target, frame):
            _store_field(*found, walk.forced(term, unit), frame)
            return
        view, parts = locate(target, frame)
        if parts:
            indexing.store(unit, view, parts, term)
        else:
            _store(view, term, frame)


def _store(view: ArrayView, term: Term, frame: Frame, update: int = 0) -> None:
    if view.shape:
        stores.assign(frame.unit, view, term)
    else:
        arrays.store(frame.builder, view, walk.forced(term, frame.unit), update=update)


def _store_field(view: ArrayView, part: Part, value: Value, frame: Frame, update: int = 0) -> None:
    if isinstance(part.type, RecordType) and part.type.cls is Fixed:
        value = calls.fixed(frame.unit, value)
    arrays.store(frame.builder, view, value, update=update, field=part)


def _unpacked(value: Value, count: int, frame: Frame) -> Sequence[Value]:
    unit, b = frame.unit, frame.builder
    if isinstance(value, ArrayView) and value.shape:
        is_wrong = b.op(ops.NE, value.shape[0], count)
        if unit.checked:
            unit.fail_if(is_wrong, ValueError, f"{{0}} values cannot be unpacked into {count} names", value.shape[0])
        return [arrays.row(unit, value, Const(I64, k)) for k in range(count)]
    if not isinstance(value, Record) or not value.is_sequence or len(value.items) != count:
        raise Refusal(f"{type_of(value)} cannot be unpacked into {count} names")
    return value.items


def augment(node: ast.AugAssign, frame: Frame) -> None:
    """An array changes in place. A number or a struct in a variable is replaced."""
    unit, name, target = frame.unit, OPERATORS[type(node.op)], node.target
    if found := fields.locate(target, frame):
        with walk.at(frame, target):
            old = arrays.load(frame.builder, found[0], number := ir.next_serial(), found[1])
        new = calls.operate(unit, name, old, walk.evaluate(node.value, frame), augmented=True, keeps_type=False)
        with walk.at(frame, target):
            _store_field(*found, new, frame, number)
    elif not isinstance(target, ast.Subscript) and isinstance(old := walk.evaluate(target, frame), ArrayView):
        table.update(unit, name, old, walk.defer(node.value, frame))
    elif isinstance(target, ast.Name):
        bind(target, calls.operate(unit, name, old, walk.evaluate(node.value, frame), True), frame)
    else:
        with walk.at(frame, target):
            (view, parts), number = locate(target, frame), ir.next_serial()
            old = view if view.shape else arrays.load(frame.builder, view, number)
        if parts:
            may_wait = fusion.may_wait([node.value], frame)
            parts = [lazy.of(unit, walk.forced(p, unit)) if isinstance(p, Lazy) and not may_wait else p for p in parts]
            selected = indexing.taken(unit, view, parts, stores.is_shared(unit, view))
            given = selected if may_wait else walk.forced(selected, unit)
            table.update_selected(unit, name, view, parts, given, walk.defer(node.value, frame))
        elif view.shape:
            table.update(unit, name, view, walk.defer(node.value, frame))
        else:
            new = calls.operate(unit, name, old, walk.evaluate(node.value, frame), augmented=True, keeps_type=False)
            with walk.at(frame, target):
                arrays.store(frame.builder, view, new, update=number)


def assign_updated(node: ast.Assign, operand: ast.expr, frame: Frame) -> None:
    """`a[k] = a[k] + v` is `a[k] += v`, unless its right side writes to memory, which might change what `k` is."""
    b, update = frame.builder, Update(operand, ir.next_serial(), node.value)
    start, frame.update = len(b.body), update
    value = walk.defer(node.value, frame)
    frame.update = None
    has_effects = any(isinstance(n, ir.Store | ir.Atomic) and not n.private for n in ir.walk(b.body[start:]))
    if update.element is None or has_effects and not update.element.shape:
        bind(node.targets[0], value, frame)
        return
    with walk.at(frame, node.targets[0]):
        if update.part:
            _store_field(update.element, update.part, walk.forced(value, frame.unit), frame, update.number)
        else:
            _store(update.element, value, frame, update.number)
