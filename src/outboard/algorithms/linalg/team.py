"""`ob.linalg` inside a team. A result that is not given an `out` lies in the team's scratch."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from outboard.algorithms.linalg import factors, products
from outboard.algorithms.linalg.factors import Workspace
from outboard.algorithms.linalg.inverse import invert
from outboard.algorithms.operands import agree
from outboard.compiler.functions import func
from outboard.compiler.language import checks_bounds, fail, lanes, scratch, team_number
from outboard.runtime.devices import Array


@func
def _result(out: Array | None, shape: tuple[int, ...], dtype: Any, checked: bool = True) -> Any:
    if out is None:
        return scratch(shape, dtype)
    if checked:
        agree(out.shape, shape)
    return out


@func
def _work(rows: int, columns: int, *dtypes: Any) -> Workspace:
    dtype = np.result_type(np.float32, *dtypes)
    return Workspace(scratch((rows, columns), dtype), scratch(rows, dtype), scratch(rows, np.int32))


@func
def _needs_regular(regular: bool) -> None:
    if not regular:
        fail(LinAlgError, "the matrix of team {0} is singular", team_number())


@func
def _needs_no_out(out: Array | None) -> None:
    if out is not None:
        fail(ValueError, "the product of two vectors is a number, so it takes no `out`; assign what is returned")


@func(fuse=True)
def matmul(a: Array, b: Array, out: Array | None = None, alpha: Any = 1, beta: Any = 0) -> Any:
    if checks_bounds():
        agree(b.shape[:1], a.shape[-1:])
    common = np.result_type(a.dtype, b.dtype)
    dtype = np.result_type(np.float32) if common == np.float16 else common
    if a.ndim == b.ndim == 1:
        _needs_no_out(out)
        total = dtype.type(0)
        for j in lanes(len(a)):
            total += a[j] * b[j]
        return alpha * total
    c = _result(out, a.shape[:-1] + b.shape[1:], dtype, checks_bounds())
    kept = 0 if out is None else beta
    if b.ndim == 1:
        products.matrix_times_vector(c, a, b, alpha, kept)
    elif a.ndim == 1:
        products.vector_times_matrix(c, a, b, alpha, kept)
    else:
        products.multiply(c, a, b, alpha, kept)
    return c


@func
def cholesky(a: Array, out: Array | None = None) -> Any:
    agree(a.shape, a.T.shape)
    work = _work(len(a), len(a), a.dtype)
    lower = _result(out, a.shape, work.matrix.dtype)
    if not factors.cholesky(work, lower, a):
        fail(LinAlgError, "the matrix of team {0} is not positive definite", team_number())
    return lower


@func
def _two_factors(a: Array, out: tuple[Array, ...] | None, results: int) -> tuple[Workspace, Array, Array]:
    if out is not None and len(out) < results:
        fail(ValueError, "`out` must be a tuple of {0} arrays, not {1}", results, len(out))
    rows, columns = a.shape
    work = _work(rows, columns, a.dtype)
    left = _result(None if out is None else out[-2], (rows, min(a.shape)), work.matrix.dtype)
    right = _result(None if out is None else out[-1], (min(a.shape), columns), work.matrix.dtype)
    return work, left, right


@func
def lu(a: Array, pivot: bool = True, out: tuple[Array, ...] | None = None) -> Any:
    work, lower, upper = _two_factors(a, out, 3 if pivot else 2)
    if pivot:
        permutation = _result(None if out is None else out[0], (len(a), len(a)), work.matrix.dtype)
        factors.lu(work, permutation, lower, upper, a)
        return permutation, lower, upper
    if not factors.lu(work, None, lower, upper, a):
        fail(LinAlgError, "the matrix of team {0} has a zero pivot; use pivot=True", team_number())
    return lower, upper


@func
def qr(a: Array, out: tuple[Array, ...] | None = None) -> Any:
    work, q, r = _two_factors(a, out, 2)
    factors.qr(work, q, r, a)
    return q, r


@func
def solve(a: Array, b: Array, out: Array | None = None) -> Any:
    agree(a.shape, (len(b), len(b)))
    work = _work(len(a), len(a) + (1 if b.ndim == 1 else b.shape[1]), a.dtype, b.dtype)
    x = _result(out, b.shape, work.matrix.dtype)
    _needs_regular(factors.solve(work, x, a, b))
    return x


@func
def solve_triangular(
    a: Array, b: Array, lower: bool = False, unit_diagonal: bool = False, out: Array | None = None
) -> Any:
    agree(a.shape, (len(b), len(b)))
    work = _work(len(a), 1 if b.ndim == 1 else b.shape[1], a.dtype, b.dtype)
    x = _result(out, b.shape, work.matrix.dtype)
    _needs_regular(factors.solve_triangular(work, x, a, b, lower, unit_diagonal))
    return x


@func
def inv_slogdet(a: Array, out: Array | None = None) -> Any:
    agree(a.shape, a.T.shape)
    inverse = _result(out, a.shape, np.result_type(np.float32, a.dtype))
    regular, sign, logarithm = invert(inverse, a)
    _needs_regular(regular)
    return inverse, sign, logarithm


@func
def inv(a: Array, out: Array | None = None) -> Any:
    return inv_slogdet(a, out)[0]


@func
def slogdet(a: Array) -> Any:
    agree(a.shape, a.T.shape)
    return factors.slogdet(_work(len(a), len(a), a.dtype), a)
