"""Subscripts with arrays in them: masks, and arrays of indices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView, Lazy, Number, Record, Selection, Term, integer, real
from outboard.compiler.frontend.whole import lazy, loops, overlap, routines, sharing, statistics, stores, temporaries
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import BOOL, I64

Part = arrays.Subscript | Lazy


def rank_taken(part: Part) -> int:
    return 0 if part is None else len(part.shape) if isinstance(part, Lazy) and part.element == BOOL else 1


def flatnonzero(unit: KernelUnit, a: Term, /) -> ArrayView:
    advice = "Use `np.where(mask, x, y)`, or store through the same mask: `x[mask] = f(y[mask])`."
    routines.require_top_level(unit, "gathering what a mask selects", advice)
    flags = stores.in_memory(
        unit, a if isinstance(a, ArrayView) and a.element == BOOL else lazy.converted(unit, a, BOOL)
    )
    out = temporaries.allocate(unit, (statistics.count_nonzero(unit, flags).at(()).operand,), I64)
    routines.call(unit, "flatnonzero", out, flags)
    return out


def _coordinates(unit: KernelUnit, mask: Lazy) -> list[Lazy]:
    positions, weights = flatnonzero(unit, mask), arrays.dense_strides(unit.builder, mask.shape)[0]

    def digit(axis: int, position: Number) -> Number:
        b = unit.builder
        whole = b.op(ops.QUOT, position.operand, b.op(ops.MAX, weights[axis], 1))
        return real(I64, b.op(ops.REM, whole, b.op(ops.MAX, mask.shape[axis], 1)) if axis else whole)

    return [lazy.mapped(unit, ("digit", axis), partial(digit, axis), I64, [positions]) for axis in range(len(weights))]


def nonzero(unit: KernelUnit, a: Term, /) -> Record:
    return Record(tuple, tuple(stores.computed(line, unit) for line in _coordinates(unit, lazy.of(unit, a))))


def _require_fit(unit: KernelUnit, mask: Lazy, shape: lazy.Shape) -> Lazy:
    if len(mask.shape) != len(shape):
        raise Refusal("this mask has more axes than the array has left")
    text = "boolean index of shape {} did not match the indexed axes, of shape {}"
    lazy.require_same(unit, mask.shape, shape, IndexError, text)
    return replace(mask, shape=shape)


def _whole_mask(unit: KernelUnit, view: ArrayView, parts: Sequence[Part]) -> Lazy | None:
    match parts:
        case [Lazy(element=element, shape=shape) as mask] if element == BOOL and len(shape) == len(view.shape):
            return _require_fit(unit, mask, view.shape)
    return None


class _Gather:
    """The elements that index arrays pick. Their axes stand where they do, or first if slices come between them."""

    def __init__(self, unit: KernelUnit, view: ArrayView, parts: Sequence[Part]) -> None:
        self.unit, self.place, axis, expanded = unit, unit.builder.place, 0, list[Part]()
        for part in parts:
            if isinstance(part, Lazy) and part.element == BOOL:
                expanded += _coordinates(unit, _require_fit(unit, part, view.shape[axis : axis + len(part.shape)]))
            elif isinstance(part, Lazy) and not part.element.is_integer:
                raise Refusal(f"an array of indices must hold integers or bools, not {part.element}")
            else:
                expanded.append(lazy.of(unit, integer(part.index)) if isinstance(part, arrays.Position) else part)
            axis += rank_taken(part)
        self.view = arrays.subscript(unit, view, [arrays.Slice() if isinstance(p, Lazy) else p for p in expanded])
        picks = {k: part for k, part in enumerate(expanded) if isinstance(part, Lazy)}
        common = reduce(partial(lazy.common_shape, unit), (pick.shape for pick in picks.values()))
        self.picks = {k: lazy.stretched(unit, pick, common) for k, pick in picks.items()}
        self.others = [k for k in range(len(self.view.shape)) if k not in picks]
        first = min(picks) if max(picks) - min(picks) < len(picks) else 0
        self.own = slice(first, first + len(common))
        self.shape = self._ordered([self.view.shape[k] for k in self.others], common)

    def _ordered(self, others: Sequence[Any], own: Sequence[Any]) -> tuple[Any, ...]:
        return (*others[: self.own.start], *own, *others[self.own.start :])

    def indices(self, at: Sequence[Operand]) -> list[Operand]:
        """Into `view`, checked."""
        unit, found = self.unit, dict(zip(self.others, [*at[: self.own.start], *at[self.own.stop :]], strict=True))
        for k, pick in self.picks.items():
            position, extent = arrays.position(unit, pick.at(at[self.own])), self.view.shape[k]
            found[k] = unit.builder.op(ops.WRAP, position.index, extent) if position.wraps else position.index
            with unit.at(self.place):
                unit.check(found[k], extent, f"axis {k}", position.index, position.shown_as)
        return [found[k] for k in sorted(found)]

    def of(self, x: Lazy) -> Lazy:
        """`x` has the shape of `view`."""
        strided = self._ordered([x.strided[k] for k in self.others], [1] * (self.own.stop - self.own.start))
        return lazy.rearranged(
            [x, *self.picks.values()], x.element, self.shape, lambda at: x.at(self.indices(at)), strided
        )


def taken(unit: KernelUnit, view: ArrayView, parts: Sequence[Part], is_updated: bool = False) -> Lazy:
    if not (mask := _whole_mask(unit, view, parts)):
        gather = _Gather(unit, view, parts)
        return gather.of(lazy.of(unit, gather.view, is_updated=is_updated))
    lines = cache(lambda: _coordinates(unit, mask))

    def gathered(x: Lazy) -> Lazy:
        found = lines()
        return lazy.rearranged(
            [x, *found], x.element, found[0].shape, lambda at: x.at([k.at(at).operand for k in found]), [1]
        )

    x = lazy.of(unit, view, is_updated=is_updated)
    return replace(x, selection=Selection(mask, gathered), key=("selected", x.key, mask.key) if mask.key else None)


def store(unit: KernelUnit, view: ArrayView, parts: Sequence[Part], value: Term) -> None:
    mask = _whole_mask(unit, view, parts)
    selection = value.selection if isinstance(value, Lazy) else None
    if mask and (isinstance(value, Number) or selection and selection.is_like(Selection(mask, selection.gathered))):
        stores.assign(unit, view, replace(value, shape=view.shape) if isinstance(value, Lazy) else value, mask)
        return
    gather = _Gather(unit, view, [_set_aside(unit, view, part) if isinstance(part, Lazy) else part for part in parts])
    given = _set_aside(unit, view, lazy.of(unit, stores.storable(unit, value, stores.element_of(view)), "the value"))
    x = lazy.fitted(unit, given, gather.shape)

    def put(at: Sequence[Operand]) -> None:
        stores.store_element(unit, gather.view, gather.indices(at), x, at)

    if any(source.is_updated for source in x.sources):
        risky = [
            each for each in x.sources if not each.is_updated and overlap.risk(unit, view, each, False) != lazy.FALSE
        ]
        with stores.set_aside(unit, risky):
            loops.each(unit, gather.shape, partial(_if_last, unit, gather, put), len(gather.shape) - 1, False)
    elif mask or not given.shape:  # no two stores to one element differ
        loops.each(unit, gather.shape, put, len(gather.shape) - 1, False)
    elif unit.level == "kernel" and unit.target.lanes_are_threads:
        _last_wins(unit, gather, put)
    else:
        loops.serially(unit, gather.shape, put)


def _if_last(unit: KernelUnit, gather: _Gather, put: loops.Body, at: Sequence[Operand]) -> None:
    """An element that an update names twice changes once, as in NumPy."""
    b, own = unit.builder, gather.own
    indices, (is_last,) = gather.indices(at), b.variables("is_last", [lazy.TRUE])

    def compare(other: Sequence[Operand]) -> None:
        pairs = zip(indices, gather.indices([*at[: own.start], *other, *at[own.stop :]]), strict=True)
        is_later = b.op(ops.LT, *(lazy.flat_index(b, each, gather.shape[own]) for each in (at[own], other)))
        is_repeat = lazy.all_of(b, [is_later, *(lazy.equal(b, *pair) for pair in pairs)])
        b.assign([is_last], [b.op(ops.AND, b.read(is_last), b.op(ops.NOT, is_repeat))])

    loops.serially(unit, gather.shape[own], compare)
    with b.when(b.read(is_last)):
        put(at)


def _set_aside(unit: KernelUnit, target: ArrayView, x: Lazy) -> Lazy:
    (x,) = sharing.settled(unit, x)
    if any(source.is_updated for source in x.sources):
        return x
    is_safe = all(overlap.risk(unit, target, source, is_in_step=False) == lazy.FALSE for source in x.sources)
    return x if is_safe else lazy.of(unit, stores.computed(x, unit))


def _last_wins(unit: KernelUnit, gather: _Gather, put: loops.Body) -> None:
    """Where an index repeats, NumPy keeps the last value. A GPU's threads first find out whose that is."""
    b, last = unit.builder, temporaries.allocate(unit, gather.view.shape, I64)
    turn = partial(lazy.flat_index, b, shape=gather.shape)

    def place(at: Sequence[Operand]) -> ArrayView:
        return lazy.element_at(unit, last, gather.indices(at))

    def claim(at: Sequence[Operand]) -> None:
        b.emit(ir.Atomic(opcode=ops.MAX, args=(*arrays.address(b, place(at)), turn(at)), type=I64))

    def put_if_last(at: Sequence[Operand]) -> None:
        with b.when(b.op(ops.EQ, b.emit(ir.Load(args=arrays.address(b, place(at)), type=I64)), turn(at))):
            put(at)

    for body in (lambda at: arrays.store(b, place(at), integer(0)), claim, put_if_last):
        loops.each(unit, gather.shape, body, len(gather.shape) - 1, False)
