"""Subscripts, and what can be assigned to: names, tuples of them, and the parts of arrays."""

import ast
from collections.abc import Sequence

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, calls, fusion, walk
from outboard.compiler.frontend.arithmetic import saturate
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.state import Frame, Update
from outboard.compiler.frontend.syntax import OPERATORS, unsupported
from outboard.compiler.frontend.values import NONE, Lazy, Number, Record, Term, Value, View, type_of
from outboard.compiler.frontend.whole import indexing, lazy, stores, table
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import I64


def subscripts(node: ast.expr, rank: int, frame: Frame) -> list[indexing.Part]:
    parts: list[indexing.Part] = []
    gap, items = None, node.elts if isinstance(node, ast.Tuple) else [node]
    for k, item in enumerate(items):
        if isinstance(item, ast.Slice):
            bounds = (item.lower, item.upper, item.step)
            parts.append(arrays.Slice(*(_bound(n, frame) if n else None for n in bounds)))
        elif isinstance(item, ast.Constant) and item.value is ... and gap is None:
            gap = len(parts)
        else:
            for term in [listed(item, frame)] if isinstance(item, ast.List) else fusion.operands([item], frame):
                is_whole_index = isinstance(term, Record) and term.is_sequence and item is node
                with walk.at(frame, item):
                    for one in (
                        term.items
                        if isinstance(term, Record) and is_whole_index and not isinstance(item, ast.List)
                        else (term,)
                    ):
                        parts.append(
                            _part(fusion.before(one, items[k + 1 :], frame), isinstance(item, ast.List), frame)
                        )
    if gap is not None:
        parts[gap:gap] = [arrays.Slice()] * (rank - sum(map(indexing.rank_taken, parts)))
    return parts


def _part(term: Term, is_list: bool, frame: Frame) -> indexing.Part:
    if is_list or isinstance(term, View | Lazy):
        return lazy.of(frame.unit, term, "an index")
    return None if term == NONE else arrays.position(frame.unit, term)


def listed(node: ast.expr, frame: Frame) -> Value:
    """Where NumPy takes a list, it stands for a tuple."""
    if not isinstance(node, ast.List | ast.Tuple):
        return walk.evaluate(node, frame)
    rows = (
        walk.sequence([item], frame) if isinstance(item, ast.Starred) else [listed(item, frame)] for item in node.elts
    )
    return Record(tuple, tuple(value for row in rows for value in row))


def basic(parts: list[indexing.Part]) -> list[arrays.Subscript] | None:
    """The same parts, unless one is an array."""
    plain = [part for part in parts if not isinstance(part, Lazy)]
    return plain if len(plain) == len(parts) else None


def _bound(node: ast.expr, frame: Frame) -> ir.Operand | None:
    with walk.at(frame, node):
        if (value := walk.evaluate(node, frame)) == NONE:
            return None
        clipped = saturate(frame.builder, value, I64) if isinstance(value, Number) and value.type.kind == "u" else value
        return as_index(frame.builder, clipped, "a slice's bound")


def locate(target: ast.expr, frame: Frame) -> tuple[View, list[indexing.Part]]:
    """A view, and the masks or arrays of indices that select from it, if any."""
    if not isinstance(target, ast.Subscript | ast.Attribute):
        raise unsupported(target)
    owner = walk.evaluate(target.value, frame)
    if isinstance(owner, View) and isinstance(target, ast.Subscript):
        plain = basic(parts := subscripts(target.slice, len(owner.shape), frame))
        return (owner, parts) if plain is None else (arrays.subscript(frame.unit, owner, plain), [])
    is_struct = isinstance(owner, Record) and not owner.is_sequence
    advice = "Make a changed copy with `ob.replace(value, field=...)`." if is_struct else "Store into an array instead."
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
        view, parts = locate(target, frame)
        if parts:
            indexing.store(unit, view, parts, term)
        else:
            _store(view, term, frame)


def _store(view: View, term: Term, frame: Frame, update: int = 0) -> None:
    if view.shape:
        stores.assign(frame.unit, view, term)
    else:
        arrays.store(frame.builder, view, walk.forced(term, frame.unit), update=update)


def _unpacked(value: Value, count: int, frame: Frame) -> Sequence[Value]:
    unit, b = frame.unit, frame.builder
    if isinstance(value, View) and value.shape:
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
    if not isinstance(target, ast.Subscript) and isinstance(old := walk.evaluate(target, frame), View):
        table.update(unit, name, old, walk.defer(node.value, frame))
    elif isinstance(target, ast.Name):
        bind(target, calls.operate(unit, name, old, walk.evaluate(node.value, frame), True), frame)
    else:
        with walk.at(frame, target):
            (view, parts), number = locate(target, frame), ir.next_serial()
            old = view if view.shape else arrays.load(frame.builder, view, number)
        if parts:
            kept = [fusion.before(part, [node.value], frame) if isinstance(part, Lazy) else part for part in parts]
            parts = [
                lazy.of(unit, part) if isinstance(part, View | Number | Record | Static) else part for part in kept
            ]
            table.update_selected(unit, name, view, parts, walk.defer(node.value, frame))
        elif view.shape:
            table.update(unit, name, view, walk.defer(node.value, frame))
        else:
            new = calls.operate(unit, name, old, walk.evaluate(node.value, frame), augmented=True, keeps_type=False)
            with walk.at(frame, target):
                arrays.store(frame.builder, view, new, update=number)


def assign_updated(node: ast.Assign, operand: ast.Subscript, frame: Frame) -> None:
    """`a[k] = a[k] + v` is `a[k] += v`, unless its right side writes to memory, which might change what `k` is."""
    b, update = frame.builder, Update(operand, ir.next_serial())
    start, frame.update = len(b.body), update
    value = walk.defer(node.value, frame)
    frame.update = None
    has_effects = any(isinstance(n, ir.Store | ir.Atomic) and not n.private for n in ir.walk(b.body[start:]))
    if update.element is None or has_effects and not update.element.shape:
        bind(node.targets[0], value, frame)
        return
    with walk.at(frame, node.targets[0]):
        _store(update.element, value, frame, update.number)
