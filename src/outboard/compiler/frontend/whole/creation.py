"""`zeros`, `arange`, `linspace`, `copy` and their kin. All but `empty` are expressions, which fuse with their use."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arithmetic, arrays, library
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Lazy, Number, Record, Term, integer, real
from outboard.compiler.frontend.whole import arguments, lazy, reshaping, shapes, sharing, stores, temporaries, ufuncs
from outboard.compiler.frontend.whole.lazy import Shape
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import BOOL, F64, I64, U64, Scalar


def _tabulated(unit: KernelUnit, t: Scalar, shape: Shape, formula: Callable[[Sequence[Operand]], Number]) -> Lazy:
    return Lazy(t, shape, lambda indices: lazy.as_type(unit, formula(indices), t), (0,) * len(shape))


def _filled(unit: KernelUnit, shape: Shape, t: Scalar, value: Term | None) -> Term:
    if value is None and shape:
        return temporaries.allocate(unit, shape, t)
    given = lazy.of(unit, stores.storable(unit, value or integer(0), t))
    return lazy.fitted(unit, lazy.converted(unit, given, t), shape)


def constant(value: int | None, unit: KernelUnit, shape: Term, dtype: Term = NONE) -> Term:
    """None leaves the elements unset."""
    return _filled(
        unit, arguments.shape(unit, shape), arguments.dtype(dtype, F64), None if value is None else integer(value)
    )


def full(unit: KernelUnit, shape: Term, fill_value: Term, dtype: Term = NONE) -> Term:
    t = arguments.dtype(dtype, ufuncs.type_in_numpy(unit, fill_value))
    return _filled(unit, arguments.shape(unit, shape), t, fill_value)


def full_like(unit: KernelUnit, a: Term, fill_value: Term | None, dtype: Term = NONE, *, shape: Term = NONE) -> Term:
    x = lazy.of(unit, a)
    if shape == NONE and isinstance(a, ArrayView) and len(a.shape) > 1 and not x.strided[0] and all(x.strided[1:]):
        made = temporaries.like(unit, x, arguments.dtype(dtype, x.element))
        if fill_value:
            stores.assign(unit, made, fill_value)
        return made
    return _filled(
        unit, x.shape if shape == NONE else arguments.shape(unit, shape), arguments.dtype(dtype, x.element), fill_value
    )


def constant_like(value: int | None, unit: KernelUnit, a: Term, dtype: Term = NONE, *, shape: Term = NONE) -> Term:
    return full_like(unit, a, None if value is None else integer(value), dtype, shape=shape)


def array(unit: KernelUnit, a: Term, /, dtype: Term = NONE) -> Lazy:
    """Also `copy` and `astype`."""
    return lazy.converted(unit, a, arguments.dtype(dtype, ufuncs.type_in_numpy(unit, a)))


def copy(unit: KernelUnit, a: Term, /) -> Lazy:
    """The method, which unlike `np.copy` gives rows."""
    return replace(array(unit, a), is_by_rows=True)


def asarray(unit: KernelUnit, a: Term, /, dtype: Term = NONE) -> Term:
    a = sharing.in_memory(unit, a)
    is_ready = isinstance(a, ArrayView) and arguments.dtype(dtype, stores.element_of(a)) == a.element
    return a if is_ready else array(unit, a, dtype)


def ascontiguousarray(unit: KernelUnit, a: Term, /, dtype: Term = NONE) -> Term:
    same = asarray(unit, Record(tuple, (a,)) if isinstance(a, Number) else a, dtype)
    return (
        reshaping.reshaped(unit, same, same.shape, must_be_dense=True, is_only_read=False)
        if isinstance(same, ArrayView)
        else copy(unit, same)
    )


def _number(term: Term, role: str) -> Number:
    if not isinstance(term, Number):
        raise Refusal(f"{role} must be a number")
    return term


def _distance(unit: KernelUnit, start: Number, stop: Number) -> Operand:
    """`stop - start` as a float, rounded once, for integers that no one type holds."""
    b, halves = unit.builder, []
    for number in (stop, start):
        bits = lazy.as_type(unit, number, U64 if number.type.kind == "u" else I64).operand
        halves.append([b.cast(half, F64) for half in (b.op(ops.SHR, bits, 32), b.op(ops.AND, bits, 2**32 - 1))])
    high, low = (b.op(ops.SUB, *pair) for pair in zip(*halves, strict=True))
    return b.op(ops.ADD, b.op(ops.MUL, high, 2.0**32), low)


def arange(unit: KernelUnit, start: Term, stop: Term = NONE, step: Term = NONE, dtype: Term = NONE) -> Lazy:
    given = (integer(0), start, integer(1)) if stop == NONE else (start, stop, integer(1) if step == NONE else step)
    b, numbers = unit.builder, [_number(term, "an argument of `np.arange`") for term in given]
    are_whole = all(number.type.kind in "biu" for number in numbers)
    fit_int64 = are_whole and all(number.type.strong != U64 for number in numbers)
    t = arguments.dtype(dtype, I64 if fit_int64 else F64)
    wide = I64 if fit_int64 or (are_whole and t.is_integer) else F64
    first, end, pace = (lazy.as_type(unit, number, wide).operand for number in numbers)
    unit.fail_if(b.op(ops.EQ, pace, 0), ZeroDivisionError, "the step of `np.arange` is zero")
    if fit_int64:
        count = arrays.range_length(b, first, end, pace)
    else:
        span = _distance(unit, *numbers[:2]) if are_whole else b.op(ops.SUB, end, first)
        turns = b.op(ops.DIV, span, lazy.as_type(unit, numbers[2], F64).operand)
        count = b.op(ops.MAX, b.cast(b.op(ops.CEIL, turns), I64), 0)
    # As NumPy does, it steps by the difference of the first two elements.
    head, second = (lazy.as_type(unit, real(wide, value), t) for value in (first, b.op(ops.ADD, first, pace)))
    gap = arithmetic.binary(unit, "sub", second, head)

    def formula(indices: Sequence[Operand]) -> Number:
        steps = lazy.as_type(unit, real(I64, indices[0]), t)
        return arithmetic.binary(unit, "add", head, arithmetic.binary(unit, "mul", steps, gap))

    return _tabulated(unit, t, (count,), formula)


def linspace(
    unit: KernelUnit, start: Term, stop: Term, num: Term = NONE, endpoint: Term = NONE, *, dtype: Term = NONE
) -> Lazy:
    b, ends = unit.builder, [_number(term, "an end of `np.linspace`") for term in (start, stop)]
    exact = scalars.promote(scalars.promote(ends[0].type, ends[1].type), scalars.FLOAT).strong
    first, last = (lazy.as_type(unit, end, exact) for end in ends)
    (count,), has_end = (
        arguments.shape(unit, integer(50) if num == NONE else num),
        arguments.flag(endpoint, "`endpoint`", True),
    )
    gaps = b.op(ops.MAX, b.op(ops.SUB, count, int(has_end)), 1)
    step = arithmetic.binary(
        unit, "truediv", arithmetic.binary(unit, "sub", last, first), lazy.as_type(unit, real(I64, gaps), exact.real)
    )
    t = arguments.dtype(dtype, exact)

    def formula(indices: Sequence[Operand]) -> Number:
        along = arithmetic.binary(unit, "mul", lazy.as_type(unit, real(I64, indices[0]), exact.real), step)
        found = lazy.selected(b, b.op(ops.EQ, indices[0], gaps), last, arithmetic.binary(unit, "add", along, first))
        return _number(library.FUNCTIONS[np.floor](unit, found), "an element") if t.is_integer else found

    return _tabulated(unit, t, (count,), formula)


def eye(unit: KernelUnit, N: Term, M: Term = NONE, k: Term = NONE, dtype: Term = NONE) -> Lazy:
    b, shift = unit.builder, ZERO if k == NONE else arguments.index(unit, k, "`k`")
    shape = tuple(arguments.shape(unit, _number(n, "an extent"))[0] for n in (N, N if M == NONE else M))
    return _tabulated(
        unit,
        arguments.dtype(dtype, F64),
        shape,
        lambda at: real(BOOL, b.op(ops.EQ, b.op(ops.ADD, at[0], shift), at[1])),
    )


def identity(unit: KernelUnit, n: Term, dtype: Term = NONE) -> Lazy:
    return eye(unit, n, dtype=dtype)


def diag(unit: KernelUnit, v: Term, /, k: Term = NONE) -> Term:
    if len((x := lazy.of(unit, v)).shape) != 1:
        return shapes.diagonal(unit, v if isinstance(v, ArrayView) else x, k)
    b, shift = unit.builder, ZERO if k == NONE else arguments.index(unit, k, "`k`")
    side = integer(b.op(ops.ADD, x.shape[0], b.op(ops.ABS, shift)))
    made = stores.in_memory(unit, constant(0, unit, Record(tuple, (side, side)), Static(x.element.strong.dtype)))
    line = stores.in_memory(unit, shapes.diagonal(unit, made, k))
    stores.assign(unit, replace(line, shape=x.shape), x)
    return made


def _crossed(lines: Sequence[Lazy], order: Sequence[int]) -> list[Lazy]:
    """Line k runs along axis `order[k]`."""
    return [
        lazy.permuted(line, [0 if axis == own else None for axis in range(len(lines))])
        for line, own in zip(lines, order, strict=True)
    ]


def _grids(unit: KernelUnit, lines: Sequence[Lazy], order: Sequence[int]) -> list[Lazy]:
    shape = tuple(lines[order.index(axis)].shape[0] for axis in range(len(lines)))
    return [lazy.stretched(unit, line, shape) for line in _crossed(lines, order)]


def meshgrid(unit: KernelUnit, *vectors: Term, indexing: Term = NONE) -> Record:
    order = list(range(len(vectors)))
    if (kind := getattr(indexing, "value", "") or "xy") not in ("xy", "ij"):
        raise Refusal('`indexing` must be "xy" or "ij"')
    order[:2] = order[1::-1] if kind == "xy" else order[:2]
    lines = [lazy.of(unit, reshaping.flat(unit, vector)) for vector in vectors]
    return Record(tuple, tuple(stores.computed(grid, unit) for grid in _grids(unit, lines, order)))


def _grid_line(unit: KernelUnit, start: Number, stop: Number, step: Number, dtype: Term) -> Lazy:
    """An imaginary step is a count of points, from the start to the stop."""
    if step.type.kind != "c":
        return arange(unit, start, stop, step, dtype)
    count = lazy.as_type(unit, ufuncs.applied(unit, np.absolute, [step]).at([]), I64)
    return linspace(unit, lazy.as_type(unit, start, F64), lazy.as_type(unit, stop, F64), count)


def grid(unit: KernelUnit, slices: Sequence[Sequence[Term]], is_open: bool) -> Term:
    """`np.ogrid` if it is open, else `np.mgrid`."""
    bounds = [[_number(term, "a bound of a grid") for term in each] for each in slices]
    t = I64 if all(number.type.kind in "biu" for each in bounds for number in each) else F64
    lines = [_grid_line(unit, start, stop, step, Static(t.dtype)) for start, stop, step in bounds]
    if len(lines) == 1:
        return lines[0]
    if is_open:
        return Record(tuple, tuple(stores.computed(line, unit) for line in _crossed(lines, range(len(lines)))))
    return lazy.stacked(unit, _grids(unit, lines, range(len(lines))))
