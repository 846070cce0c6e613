"""Subscripts, and what can be assigned to: names, tuples of them, and the elements of arrays."""

import ast

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, walk
from outboard.compiler.frontend.arithmetic import saturate
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.state import Frame, Update
from outboard.compiler.frontend.syntax import unsupported
from outboard.compiler.frontend.values import Number, Record, Value, View, items_in, type_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.scalars import I64


def subscripts(node: ast.expr, rank: int, frame: Frame) -> list[arrays.Subscript]:
    parts: list[arrays.Subscript] = []
    gap = None
    for item in node.elts if isinstance(node, ast.Tuple) else [node]:
        if isinstance(item, ast.Slice):
            bounds = (item.lower, item.upper, item.step)
            parts.append(arrays.Slice(*(_bound(n, frame) if n else None for n in bounds)))
        elif isinstance(item, ast.Constant) and item.value is ... and gap is None:
            gap = len(parts)
        else:
            for value in walk.sequence([item], frame):
                is_whole_index = isinstance(value, Record) and value.is_sequence and item is node
                with walk.at(frame, item):
                    parts += (
                        arrays.position(frame.unit, one) for one in (items_in(value) if is_whole_index else (value,))
                    )
    if gap is not None:
        parts[gap:gap] = [arrays.Slice()] * (rank - len(parts))
    return parts


def _bound(node: ast.expr, frame: Frame) -> ir.Operand:
    with walk.at(frame, node):
        value = walk.evaluate(node, frame)
        clipped = saturate(frame.builder, value, I64) if isinstance(value, Number) and value.type.kind == "u" else value
        return as_index(frame.builder, clipped, "a slice's bound")


def locate(node: ast.Subscript, array: View, frame: Frame) -> View:
    return arrays.subscript(frame.unit, array, subscripts(node.slice, len(array.shape), frame))


def element(target: ast.expr, frame: Frame) -> View:
    if not isinstance(target, ast.Subscript | ast.Attribute):
        raise unsupported(target)
    owner = walk.evaluate(target.value, frame)
    if isinstance(owner, View) and isinstance(target, ast.Subscript):
        return locate(target, owner, frame)
    is_struct = isinstance(owner, Record) and not owner.is_sequence
    advice = "Make a changed copy with `ob.replace(value, field=...)`." if is_struct else "Store into an array instead."
    raise Refusal(f"{type_of(owner)} cannot be changed like this", advice)


def bind(target: ast.expr, value: Value, frame: Frame) -> None:
    if isinstance(target, ast.Name):
        frame.bindings[target.id] = value
        return
    with walk.at(frame, target):
        if isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, Record) or not value.is_sequence or len(value.items) != len(target.elts):
                advice = "Index each element, as in `a[i, 0], a[i, 1]`." if isinstance(value, View) else ""
                raise Refusal(f"{type_of(value)} cannot be unpacked into {len(target.elts)} names", advice)
            for part, item in zip(target.elts, value.items, strict=True):
                bind(part, item, frame)
        else:
            arrays.store(frame.builder, element(target, frame), value)


def assign_updated(node: ast.Assign, operand: ast.Subscript, frame: Frame) -> None:
    """`a[k] = a[k] + v` is `a[k] += v`, unless its right side writes to memory, which might change what `k` is."""
    b, update = frame.builder, Update(operand, ir.next_serial())
    start, frame.update = len(b.body), update
    value = walk.evaluate(node.value, frame)
    frame.update = None
    has_effects = any(isinstance(n, ir.Store | ir.Atomic) and not n.private for n in ir.walk(b.body[start:]))
    if update.element is None or has_effects:
        bind(node.targets[0], value, frame)
        return
    with walk.at(frame, node.targets[0]):
        arrays.store(b, update.element, value, update=update.number)
