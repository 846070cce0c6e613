"""`@`, `dot` and `outer`, and the calls of `np.linalg`. A product with a vector is fused; a large one goes to BLAS."""

from dataclasses import replace
from functools import reduce

import numpy as np

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Lazy, Number, Record, Term, integer
from outboard.compiler.frontend.whole import (
    arguments,
    folds,
    lazy,
    reshaping,
    routines,
    shapes,
    shifting,
    statistics,
    stores,
    temporaries,
    ufuncs,
)
from outboard.compiler.frontend.whole.reducing import ArrayReducer
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import BOOL, F16, F64, I32, Scalar

_WORTH_A_CALL = 2**15  # multiplications
_UNROLLED_SUM = 4  # terms


def _as_matrices(unit: KernelUnit, term: Term, t: Scalar) -> ArrayView:
    return stores.in_memory(
        unit, term if isinstance(term, ArrayView) and term.element == t else lazy.converted(unit, term, t)
    )


def _summed(unit: KernelUnit, x: Lazy, y: Lazy, axis: int, is_small: bool = False) -> Lazy:
    """Σ x y along one axis, counted from the end."""
    terms = ufuncs.applied(unit, np.multiply, [x, y])
    t, along = terms.element, len(terms.shape) + axis
    is_scalar = len(terms.shape) == 1 and t.kind in "fc"
    wide = I32 if t == BOOL else Scalar(t.kind, 128 if t.kind == "c" else 64) if is_scalar else t.loaded
    return lazy.converted(unit, ArrayReducer(unit, terms, [along], folds.plain("add", wide)).result(is_small), t)


def _with_extent(x: Lazy, axis: int, extent: Operand) -> Lazy:
    """Once the two are known to be equal, no code is needed to broadcast one to the other."""
    return replace(x, shape=tuple(extent if k == len(x.shape) + axis else n for k, n in enumerate(x.shape)))


def matmul(unit: KernelUnit, a: Term, b: Term, /, out: Term = NONE) -> Term:
    if out != NONE:
        return ufuncs.into(unit, out, lazy.of(unit, matmul(unit, a, b)))
    x, y = lazy.of(unit, a, "a factor"), lazy.of(unit, b, "a factor")
    if not (x.shape and y.shape):
        raise Refusal("`@` needs arrays on both sides", "Scale with `*`.")
    n, inner = x.shape[-1], max(-2, -len(y.shape))
    text = "matmul: shapes {} and {} are not aligned"
    unit.layouts.meet(n, y.shape[inner])
    lazy.require(unit, lazy.equal(unit.builder, n, y.shape[inner]), ValueError, text, x.shape, y.shape)
    if len(y.shape) == 1:
        return _summed(unit, x, _with_extent(y, -1, n), -1)
    if len(x.shape) == 1:
        return _summed(unit, lazy.permuted(x, [0, None]), _with_extent(y, -2, n), -2)
    t = scalars.promote(x.element, y.element)
    unit.wish_constant(n)
    unit.layouts.wish_single(y.shape[-1])
    if (
        unit.level != "kernel"
        or ONE in (x.shape[-2], y.shape[-1])
        and len(x.shape) == len(y.shape) == 2
        or lazy.is_small([n], _UNROLLED_SUM)
    ):
        return _matrix_product(unit, x, y)
    left, right = (
        _as_matrices(unit, term if isinstance(term, ArrayView) else each, t) for term, each in ((a, x), (b, y))
    )
    if t.kind not in "fc" or t == F16:
        return _matrix_product(unit, lazy.of(unit, left), lazy.of(unit, right))
    return _by_size(unit, left, right, t)


def _matrix_product(unit: KernelUnit, x: Lazy, y: Lazy, is_small: bool = False) -> Lazy:
    rank, other = len(x.shape), len(y.shape)
    y = lazy.permuted(_with_extent(y, -2, x.shape[-1]), [*range(other - 2), None, other - 2, other - 1])
    return _summed(unit, lazy.permuted(x, [*range(rank), None]), y, -2, is_small)


def _by_size(unit: KernelUnit, left: ArrayView, right: ArrayView, t: Scalar) -> ArrayView:
    b = unit.builder
    shape = (*lazy.common_shape(unit, left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    out = temporaries.allocate(unit, shape, t)
    is_large = b.op(ops.LT, _WORTH_A_CALL, b.op(ops.MUL, lazy.size_of(b, shape), left.shape[-1]))

    def by_loops() -> None:
        product = _matrix_product(unit, lazy.of(unit, left), lazy.of(unit, right), is_small=True)
        stores.assign(unit, out, replace(product, shape=shape), is_rare=True)

    unit.builder.either(is_large, lambda: routines.call(unit, "matmul", out, left, right), by_loops)
    return out


def dot(unit: KernelUnit, a: Term, b: Term, out: Term = NONE) -> Term:
    ranks = shapes.rank_of(unit, a), shapes.rank_of(unit, b)
    if ranks[0] > 1 and ranks[1] > 2:
        raise Refusal("`np.dot` with a stack of matrices on the right is not available in a kernel", "Use `@`.")
    if 0 in ranks:
        return ufuncs.call(np.multiply, unit, ufuncs.as_array(unit, a), ufuncs.as_array(unit, b), out=out)
    return matmul(unit, a, b, out)


def vdot(unit: KernelUnit, a: Term, b: Term, /) -> Term:
    return matmul(unit, ufuncs.applied(unit, np.conjugate, [reshaping.flat(unit, a)]), reshaping.flat(unit, b))


def outer(unit: KernelUnit, a: Term, b: Term) -> Lazy:
    vectors = (term if shapes.rank_of(unit, term) == 1 else reshaping.flat(unit, term) for term in (a, b))
    return ufuncs.outer(np.multiply, unit, *vectors)


def trace(unit: KernelUnit, a: Term, offset: Term = NONE) -> Lazy:
    return statistics.total("add", unit, shapes.diagonal(unit, a, offset))


def cross(unit: KernelUnit, a: Term, b: Term) -> Lazy:
    three, views = integer(3).operand, [stores.in_memory(unit, term) for term in (a, b)]
    for view in views:
        lazy.require(
            unit,
            lazy.equal(unit.builder, view.shape[-1], three),
            ValueError,
            "a cross product needs vectors of 3, not shape {}",
            view.shape,
        )

    def turned(view: ArrayView, steps: int) -> Term:
        return shifting.roll(unit, replace(view, shape=(*view.shape[:-1], three)), integer(-steps), integer(-1))

    halves = (ufuncs.applied(unit, np.multiply, [turned(views[0], k), turned(views[1], 3 - k)]) for k in (1, 2))
    return ufuncs.applied(unit, np.subtract, list(halves))


def norm(unit: KernelUnit, x: Term, ord: Term = NONE, axis: Term = NONE, keepdims: Term = NONE) -> Lazy:
    order = ord.known if isinstance(ord, Number) else None
    is_vector = len(arguments.axes(axis, shapes.rank_of(unit, x))) == 1
    if ord != NONE and not (order in (1, 2, np.inf) if is_vector else getattr(ord, "value", None) == "fro"):
        raise Refusal('the `ord` of `np.linalg.norm` is a constant: 1, 2 or `np.inf` for vectors, "fro" for matrices')
    t = ufuncs.type_in_numpy(unit, x)
    x = x if t.kind in "fc" else lazy.converted(unit, x, F64)
    if order in (1, np.inf):
        fold = statistics.total if order == 1 else statistics.extreme
        return fold(
            "add" if order == 1 else "max", unit, ufuncs.applied(unit, np.absolute, [x]), axis, keepdims=keepdims
        )
    squares = ufuncs.part(0, unit, ufuncs.applied(unit, np.multiply, [ufuncs.applied(unit, np.conjugate, [x]), x]))
    return ufuncs.applied(unit, np.sqrt, [statistics.total("add", unit, squares, axis, keepdims=keepdims)])


def _factorisable(unit: KernelUnit, name: str, a: Term, *others: Term) -> tuple[ArrayView, Scalar]:
    routines.require_top_level(unit, f"`np.linalg.{name}`", "A team has `ob.linalg`.")
    types = [ufuncs.type_in_numpy(unit, term) for term in (a, *others)]
    t = reduce(scalars.promote, (own if own.kind in "fc" else F64 for own in types))
    if len((matrix := _as_matrices(unit, a, t)).shape) < 2 or t == F16:
        raise Refusal(f"`np.linalg.{name}` needs matrices of float32, float64 or complex numbers")
    return matrix, t


def _square(unit: KernelUnit, name: str, a: Term, *others: Term) -> tuple[ArrayView, Scalar]:
    matrix, t = _factorisable(unit, name, a, *others)
    is_square = lazy.equal(unit.builder, *matrix.shape[-2:])
    lazy.require(unit, is_square, np.linalg.LinAlgError, "a matrix must be square, and this has shape {}", matrix.shape)
    return matrix, t


def of_a_matrix(name: str, unit: KernelUnit, a: Term, /) -> ArrayView:
    """`cholesky` and `inv`."""
    matrix, t = _square(unit, name, a)
    routines.call(unit, name, out := temporaries.allocate(unit, matrix.shape, t), matrix)
    return out


def solve(unit: KernelUnit, a: Term, b: Term) -> ArrayView:
    matrix, t = _square(unit, "solve", a, b)
    given = _as_matrices(unit, b, t)
    is_aligned = lazy.equal(unit.builder, matrix.shape[-1], given.shape[-2:][0])
    lazy.require(unit, is_aligned, ValueError, "solve: shapes {} and {} are not aligned", matrix.shape, given.shape)
    shape = (*lazy.common_shape(unit, matrix.shape[:-2], given.shape[:-2]), *given.shape[-2:])
    routines.call(unit, "solve", out := temporaries.allocate(unit, shape, t), matrix, given)
    return out


def qr(unit: KernelUnit, a: Term, /) -> Record:
    matrix, t = _factorisable(unit, "qr", a)
    *batch, rows, columns = matrix.shape
    rank = unit.builder.op(ops.MIN, rows, columns)
    q, r = (temporaries.allocate(unit, (*batch, *shape), t) for shape in ((rows, rank), (rank, columns)))
    routines.call(unit, "qr", q, r, matrix)
    return Record(tuple, (q, r))


def slogdet(unit: KernelUnit, a: Term, /) -> Record:
    matrix, t = _square(unit, "slogdet", a)
    found = [temporaries.allocate(unit, (ONE, *matrix.shape[:-2]), own) for own in (t, t.real)]
    routines.call(unit, "slogdet", *found, matrix)
    parts = (arrays.subscript(unit, each, [arrays.Position(ZERO)]) for each in found)
    return Record(tuple, tuple(part if part.shape else arrays.load(unit.builder, part) for part in parts))


def det(unit: KernelUnit, a: Term, /) -> Lazy:
    sign, logarithm = slogdet(unit, a).items
    return ufuncs.applied(unit, np.multiply, [sign, ufuncs.applied(unit, np.exp, [logarithm])])
