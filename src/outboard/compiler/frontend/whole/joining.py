"""`concatenate`, `stack` and their kin."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    NONE,
    ArrayView,
    Lazy,
    Record,
    Term,
    integer,
)
from outboard.compiler.frontend.whole import arguments, lazy, stores, temporaries
from outboard.compiler.frontend.whole.lazy import all_of, equal
from outboard.compiler.frontend.whole.reshaping import flat
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Operand


def concatenate(unit: KernelUnit, parts: Term, /, axis: Term = arguments.FIRST) -> ArrayView:
    return _along(unit, [lazy.of(unit, flat(unit, part) if axis == NONE else part) for part in _sequence(parts)], axis)


def _along(unit: KernelUnit, rows: Sequence[Lazy], axis: Term) -> ArrayView:
    b = unit.builder
    if len({len(row.shape) for row in rows}) > 1 or not rows[0].shape:
        raise Refusal("the arrays to join must all have the same number of axes, and at least one")
    along, shape = arguments.axis_or_first(axis, len(rows[0].shape)), list(rows[0].shape)
    for row in rows[1:]:
        fits = all_of(b, [equal(b, n, shape[k]) for k, n in enumerate(row.shape) if k != along])
        lazy.require(unit, fits, ValueError, "arrays of shapes {} and {} cannot be joined", rows[0].shape, row.shape)
        shape[along] = b.op(ops.ADD, shape[along], row.shape[along])
    out = temporaries.allocate(unit, tuple(shape), reduce(scalars.promote, (row.element.strong for row in rows)))
    start: Operand = ZERO
    for row in rows:
        stop = b.op(ops.ADD, start, row.shape[along])
        place = arrays.subscript(unit, out, [*[arrays.Slice()] * along, arrays.Slice(start, stop)])
        stores.assign(unit, replace(place, shape=row.shape), row)
        start = stop
    return out


def _sequence(parts: Term) -> Sequence[Term]:
    if not (isinstance(parts, Record) and parts.is_sequence and parts.items):
        raise Refusal("this needs a tuple or a list of arrays")
    return parts.items


def _with_axes(unit: KernelUnit, parts: Term, least: int) -> list[Lazy]:
    rows = (lazy.of(unit, part) for part in _sequence(parts))
    return [lazy.permuted(row, [*[None] * (least - len(row.shape)), *range(len(row.shape))]) for row in rows]


def hstack(unit: KernelUnit, parts: Term, /) -> ArrayView:
    rows = _with_axes(unit, parts, 1)
    return _along(unit, rows, integer(int(len(rows[0].shape) > 1)))


def vstack(unit: KernelUnit, parts: Term, /) -> ArrayView:
    return _along(unit, _with_axes(unit, parts, 2), integer(0))


def column_stack(unit: KernelUnit, parts: Term, /) -> ArrayView:
    columns = [lazy.permuted(x, [0, None]) if len(x.shape) == 1 else x for x in _with_axes(unit, parts, 1)]
    return _along(unit, columns, integer(1))


def stack(unit: KernelUnit, parts: Term, /, axis: Term = NONE) -> ArrayView:
    rows = _with_axes(unit, parts, 0)
    new = arguments.axis_or_first(axis, len(rows[0].shape) + 1)
    return _along(
        unit, [lazy.permuted(row, [*range(new), None, *range(new, len(row.shape))]) for row in rows], integer(new)
    )
