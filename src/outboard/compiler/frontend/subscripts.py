"""What stands between the brackets of an array."""

import ast

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, fusion, walk
from outboard.compiler.frontend.arithmetic import saturate
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.values import NONE, ArrayView, Lazy, Number, Record, Term, Value, integer
from outboard.compiler.frontend.whole import creation, indexing, lazy
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.scalars import I64


def parts_of(node: ast.expr, rank: int, frame: Frame) -> list[indexing.Part]:
    parts: list[indexing.Part] = []
    gap, items = None, node.elts if isinstance(node, ast.Tuple) else [node]
    for k, item in enumerate(items):
        if isinstance(item, ast.Slice):
            bounds = (item.lower, item.upper, item.step)
            parts.append(arrays.Slice(*(_bound(n, frame) if n else None for n in bounds)))
        elif isinstance(item, ast.Constant) and item.value is ... and gap is None:
            gap = len(parts)
        else:
            with walk.at(frame, item):
                terms = [listed(item, frame)] if _is_listed(item) else fusion.operands([item], frame)
                if item is node and not _is_listed(item) and isinstance(terms[0], Record) and terms[0].is_sequence:
                    terms = [*terms[0].items]
                parts += (_part(fusion.before(term, items[k + 1 :], frame), _is_listed(item), frame) for term in terms)
    if gap is not None:
        if rank == sum(map(indexing.rank_taken, parts)) and 0 < gap < len(parts) and basic(parts) is None:
            raise Refusal("this `...` stands for no axis, between arrays of indices", "Leave it out.")
        parts[gap:gap] = [arrays.Slice()] * (rank - sum(map(indexing.rank_taken, parts)))
    return parts


def grid_slices(node: ast.expr, frame: Frame) -> list[tuple[Value, ...]]:
    """The start, stop and step of each, which may be any numbers."""
    found = []
    for item in node.elts if isinstance(node, ast.Tuple) else [node]:
        if not isinstance(item, ast.Slice) or item.upper is None:
            raise Refusal("a grid takes slices, each with a stop")
        bounds = (item.lower, 0), (item.upper, 0), (item.step, 1)
        found.append(tuple(walk.evaluate(bound, frame) if bound else integer(default) for bound, default in bounds))
    return found


def _part(term: Term, is_list: bool, frame: Frame) -> indexing.Part:
    if is_list or isinstance(term, ArrayView | Lazy):
        return lazy.of(frame.unit, term, "an index")
    return None if term == NONE else arrays.position(frame.unit, term)


def _is_listed(node: ast.expr) -> bool:
    return isinstance(node, ast.List) or isinstance(node, ast.Call) and getattr(node.func, "id", "") == "range"


def listed(node: ast.expr, frame: Frame) -> Value:
    """Where NumPy takes a list, it stands for a tuple; and a range for an array."""
    if isinstance(node, ast.Call) and _is_listed(node) and walk.evaluate(node.func, frame) == Static(range):
        return walk.forced(creation.arange(frame.unit, *walk.sequence(node.args[:3], frame)), frame.unit)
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
