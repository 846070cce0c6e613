"""`sum`, `mean`, `std`, `min`, `argmin`, `any`, `cumsum` and their kin."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Lazy, Number, Term, integer, literal, real
from outboard.compiler.frontend.whole import (
    arguments,
    folds,
    lazy,
    loops,
    reshaping,
    routines,
    shapes,
    sharing,
    stores,
    temporaries,
    ufuncs,
)
from outboard.compiler.frontend.whole.reducing import ArrayReducer
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.rewriter import accumulate
from outboard.compiler.ir.scalars import BOOL, F64, I32, I64, U64, Scalar


class _Request:
    """An array, and the axes to fold. What a mask selects stays in place if all of it is folded."""

    def __init__(self, unit: KernelUnit, a: Term, axis: Term, keepdims: Term) -> None:
        self.unit, self.keeps = unit, arguments.flag(keepdims, "`keepdims`")
        self.x = a if isinstance(a, Lazy) and axis == NONE and not self.keeps else lazy.of(unit, a)
        self.axes = arguments.axes(axis, len(self.x.shape) or 1)[: len(self.x.shape)]  # a number has axis 0 too

    def folded(self, fold: folds.Fold, x: Lazy | None = None, keeps: bool = False) -> Lazy:
        found = ArrayReducer(self.unit, x or self.x, self.axes, fold).result()
        kept = [axis for axis in range(len(self.x.shape)) if axis not in self.axes]
        order = [kept.index(axis) if axis in kept else None for axis in range(len(self.x.shape))]
        return lazy.permuted(found, order) if self.keeps or keeps and kept else found

    def count(self) -> Number:
        if selection := self.x.selection:
            return ArrayReducer(self.unit, selection.mask, self.axes, folds.plain("add", I64)).result().at(())
        return real(I64, lazy.size_of(self.unit.builder, [self.x.shape[axis] for axis in self.axes]))

    def accumulator(self, t: Scalar) -> Scalar:
        """NumPy adds along a row in pairs, which loses about as little as a wider sum does."""
        x, is_whole = self.x, len(self.axes) == len(self.x.shape)
        if t.kind in "fc" and (is_whole or loops.densest_axis(x.shape, x.strided) in self.axes):
            return Scalar(t.kind, 128 if t.kind == "c" else 64)
        return t.loaded if t != BOOL else I64

    def require_elements(self, text: str) -> None:
        self.unit.fail_if(self.unit.builder.op(ops.EQ, self.count().operand, 0), ValueError, text)


def _type_of_sum(t: Scalar) -> Scalar:
    return {"b": I64, "i": I64, "u": U64}.get(t.kind, t.strong)


def total(
    name: str, unit: KernelUnit, a: Term, axis: Term = NONE, dtype: Term = NONE, *, keepdims: Term = NONE
) -> Lazy:
    asked = _Request(unit, a, axis, keepdims)
    t = arguments.dtype(dtype, _type_of_sum(asked.x.element))
    return lazy.converted(
        unit, asked.folded(folds.plain(name, asked.accumulator(t)), lazy.converted(unit, asked.x, t)), t
    )


def count_nonzero(unit: KernelUnit, a: Term, axis: Term = NONE, *, keepdims: Term = NONE) -> Lazy:
    return total("add", unit, lazy.converted(unit, a, BOOL), axis, keepdims=keepdims)


def _average(asked: _Request, x: Lazy, count: Number, keeps: bool = False) -> Lazy:
    t = asked.accumulator(x.element)
    sums = asked.folded(folds.plain("add", t), x, keeps)
    return ufuncs.applied(asked.unit, np.divide, [sums, lazy.as_type(asked.unit, count, t.real)])


def _type_of_mean(dtype: Term, t: Scalar) -> Scalar:
    return arguments.dtype(dtype, t if t.kind in "fc" else F64)


def mean(unit: KernelUnit, a: Term, axis: Term = NONE, dtype: Term = NONE, *, keepdims: Term = NONE) -> Lazy:
    asked = _Request(unit, a, axis, keepdims)
    t = _type_of_mean(dtype, asked.x.element)
    x = lazy.converted(unit, asked.x, t)
    if not x.selection or t.kind == "c":
        return lazy.converted(unit, _average(asked, x, asked.count()), t)
    counted = ufuncs.applied(
        unit, np.add, [x, literal(pair := Scalar("c", 128), 1j)]
    )  # one pass gives both sum and count
    both = asked.folded(folds.plain("add", pair), counted)
    return lazy.converted(unit, ufuncs.applied(unit, np.divide, [ufuncs.part(k, unit, both) for k in (0, 1)]), t)


def variance(
    unit: KernelUnit, a: Term, axis: Term = NONE, dtype: Term = NONE, *, ddof: Term = NONE, keepdims: Term = NONE
) -> Lazy:
    asked = _Request(unit, a, axis, keepdims)
    t, count = _type_of_mean(dtype, asked.x.element), asked.count()
    x = lazy.converted(unit, asked.x, t)
    centre = lazy.converted(unit, _average(asked, x, count, keeps=True), t)
    gaps = ufuncs.applied(unit, np.subtract, [x, centre.at(()) if not centre.shape else centre])
    parts = [ufuncs.applied(unit, np.square, [ufuncs.part(k, unit, gaps)]) for k in range(1 + (t.kind == "c"))]
    if ddof != NONE:
        count = ufuncs.applied(unit, np.maximum, [ufuncs.applied(unit, np.subtract, [count, ddof]), integer(0)]).at(())
    squares = ufuncs.applied(unit, np.add, parts) if parts[1:] else parts[0]
    return lazy.converted(unit, _average(asked, replace(squares, strided=x.strided), count), t.real)


def deviation(
    unit: KernelUnit, a: Term, axis: Term = NONE, dtype: Term = NONE, *, ddof: Term = NONE, keepdims: Term = NONE
) -> Lazy:
    return ufuncs.applied(unit, np.sqrt, [variance(unit, a, axis, dtype, ddof=ddof, keepdims=keepdims)])


def _ordered(t: Scalar) -> Scalar:
    if t.kind == "c":
        raise Refusal("complex numbers have no order", "Compare their `.real` or `abs(...)`.")
    return I32 if t == BOOL else t.strong.loaded


def extreme(name: str, unit: KernelUnit, a: Term, axis: Term = NONE, *, keepdims: Term = NONE) -> Lazy:
    asked = _Request(unit, a, axis, keepdims)
    asked.require_elements(f"zero-size array to reduction operation {name}imum which has no identity")
    return lazy.converted(unit, asked.folded(folds.plain(name, _ordered(asked.x.element))), asked.x.element.strong)


def position(name: str, unit: KernelUnit, a: Term, axis: Term = NONE, *, keepdims: Term = NONE) -> Lazy:
    asked = _Request(unit, lazy.of(unit, a), axis, keepdims)
    asked.require_elements(f"attempt to get arg{name} of an empty sequence")
    return asked.folded(folds.locating(name, _ordered(asked.x.element)))


def has_library(unit: KernelUnit) -> Number:
    return literal(BOOL, unit.level == "kernel" and not unit.target.lanes_are_threads)


def sort_by_library(unit: KernelUnit, out: ArrayView, keys: ArrayView, gives_order: Term, is_stable: Number) -> Term:
    _ordered(stores.element_of(keys))
    name = "argsort" if arguments.known(gives_order, "this") else "sort"
    calls = (partial(routines.call, unit, kind + name, out, keys) for kind in ("stable_", ""))
    unit.builder.either(is_stable.parts[0], *calls)
    return NONE


def truth(name: str, unit: KernelUnit, a: Term, axis: Term = NONE, *, keepdims: Term = NONE) -> Lazy:
    """`min` for all, and `max` for any."""
    asked, fold = _Request(unit, a, axis, keepdims), folds.plain(name, I32)
    fold = fold._replace(identity=lazy.as_type(unit, integer(name == "min"), I32).parts)
    return lazy.converted(unit, asked.folded(fold, lazy.converted(unit, asked.x, BOOL)), BOOL)


def running(name: str, unit: KernelUnit, a: Term, axis: Term = NONE, dtype: Term = NONE) -> Term:
    """`cumsum` and `cumprod`, and the running `min` and `max`."""
    b, x = unit.builder, lazy.of(unit, reshaping.flat(unit, a) if axis == NONE or not shapes.rank_of(unit, a) else a)
    along, t = (
        arguments.axis_or_first(axis, len(x.shape)),
        arguments.dtype(dtype, x.element.strong if name in ("min", "max") else _type_of_sum(x.element)),
    )
    if name in ("min", "max"):
        _ordered(t)
    out, fold = temporaries.allocate(unit, x.shape, t), folds.plain(name, t.loaded if t != BOOL else I64)
    (x,) = sharing.settled(unit, x)
    if name == "add" and len(x.shape) == 1 and unit.level == "kernel" and unit.target.lanes_are_threads:
        routines.call(unit, "cumsum", out, stores.in_memory(unit, lazy.converted(unit, x, t)))
        return out

    def line(others: Sequence[Operand]) -> None:
        reduction = fold.started(b)
        with b.counting(ZERO, x.shape[along]) as index:
            indices = [*others[:along], index, *others[along:]]
            accumulate(
                b,
                reduction,
                reduction.variables,
                lazy.as_type(unit, lazy.as_type(unit, x.at(indices), t), fold.type).parts,
            )
            arrays.store(
                b, lazy.element_at(unit, out, indices), Number(fold.type, tuple(map(b.read, reduction.variables)))
            )

    rest = (*x.shape[:along], *x.shape[along + 1 :])
    loops.each(unit, rest, line, len(rest) - 1, along < len(rest))
    return out
