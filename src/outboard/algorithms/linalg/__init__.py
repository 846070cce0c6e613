"""Dense linear algebra, for batches from the host or for one matrix in a team. See docs/linalg.md."""

from typing import Any

import numpy as np

from outboard.algorithms.linalg import batches, factors, team, vendor
from outboard.algorithms.linalg.calls import Operands, again, inputs
from outboard.compiler.functions import routine

__all__ = ["cholesky", "inv", "inv_slogdet", "lu", "matmul", "qr", "slogdet", "solve", "solve_triangular"]


@routine(team.matmul)
def matmul(a: Any, b: Any, out: Any = None, alpha: complex = 1, beta: complex = 0) -> Any:
    """alpha a b + beta out. As in NumPy, either factor may be a vector."""
    is_plain = out is None and type(alpha) is type(beta) is int and alpha == 1
    if is_plain and (known := again("matmul", a, b)):
        return known[0]
    a, b = inputs(a, b)
    is_row, is_column = a.ndim == 1, b.ndim == 1
    call = Operands("matmul", a[None] if is_row else a, b[:, None] if is_column else b, keeps_integers=True)
    if np.result_type(call.dtype, alpha, beta).kind != call.dtype.kind:
        raise TypeError(f"ob.linalg.matmul: a product of {call.dtype} cannot be scaled by {alpha} and {beta}")
    c = call.result(out, *[call.rows] * (not is_row), *b.shape[-1:] * (not is_column))
    axes = (None if is_vector else slice(None) for is_vector in (is_row, is_column))
    matrices = c[(..., *axes)] if is_row or is_column else c
    scales = (np.array(scale, call.dtype)[()] for scale in (alpha, 0 if out is None else beta))
    call.run(batches.matmul, vendor.matmul, [matrices], *scales)
    if is_plain and matrices is c:
        call.remember("matmul")
    return c[...] if not c.ndim else c


@routine(team.cholesky)
def cholesky(a: Any, out: Any = None) -> Any:
    """L, with a = L Lᴴ. Only the lower triangle of `a` is read."""
    if out is None and (known := again("cholesky", a)):
        return known[0]
    call = Operands("cholesky", *inputs(a), square=True)
    n = call.rows
    lower = call.result(out, n, n)
    call.run(call.kernel(factors.cholesky, n, n), vendor.cholesky, [lower], fault="is not positive definite")
    call.remember("cholesky")
    return lower


@routine(team.lu)
def lu(a: Any, pivot: bool = True, out: Any = None) -> Any:
    """P, L and U, with a = P L U; without `pivot`, L and U."""
    if out is None and (known := again(("lu", bool(pivot)), a)):
        return known
    call = Operands("lu", *inputs(a))
    m, n = call.rows, call.columns
    found = call.results(out, *[(m, m)] * bool(pivot), (m, min(m, n)), (min(m, n), n))
    ours = call.kernel(factors.lu, m, n, without=0 if pivot else 1)
    call.run(ours, vendor.lu if pivot else None, found, fault="has a zero pivot; use pivot=True")
    call.remember(("lu", bool(pivot)))
    return found


@routine(team.qr)
def qr(a: Any, out: Any = None) -> Any:
    """Q and R in the reduced form, with R's diagonal real and not negative."""
    call = Operands("qr", *inputs(a))
    m, n = call.rows, call.columns
    found = call.results(out, (m, min(m, n)), (min(m, n), n))
    call.run(call.kernel(factors.qr, m, n), vendor.qr, found)
    return found


def _system(name: str, a: Any, b: Any, out: Any) -> tuple[Operands, Any, Any]:
    """The call, its solution, and that as matrices."""
    a, b = inputs(a, b)
    call = Operands(name, a, b[:, None] if b.ndim == 1 else b, square=True)
    x = call.result(out, *b.shape[-2:])
    return call, x, x[..., None] if b.ndim == 1 else x


def _solve(name: str, a: Any, b: Any, out: Any) -> Any:
    call, x, matrices = _system(name, a, b, out)
    call.run(call.kernel(factors.solve, call.rows, call.rows + matrices.shape[-1]), vendor.solve, [matrices])
    return x


@routine(team.solve)
def solve(a: Any, b: Any, out: Any = None) -> Any:
    """x, with a x = b. As in NumPy, `b` is a vector only if it has one axis."""
    return _solve("solve", a, b, out)


@routine(team.solve_triangular)
def solve_triangular(a: Any, b: Any, lower: bool = False, unit_diagonal: bool = False, out: Any = None) -> Any:
    """x, with T x = b, where T is the upper or the `lower` triangle of `a`."""
    call, x, matrices = _system("solve_triangular", a, b, out)
    ours = call.kernel(factors.solve_triangular, *matrices.shape[-2:])
    call.run(ours, vendor.solve_triangular, [matrices], bool(lower), bool(unit_diagonal))
    return x


@routine(team.inv)
def inv(a: Any, out: Any = None) -> Any:
    """The inverse."""
    (a,) = inputs(a)
    call = Operands("inv", a, square=True)
    diagonal = call.device.zeros(call.rows**2, call.dtype)
    diagonal[:: call.rows + 1] = 1
    return _solve("inv", a, diagonal.reshape(call.rows, call.rows), out)


@routine(team.slogdet)
def slogdet(a: Any) -> Any:
    """The determinant's sign and the logarithm of its size; 0 and −∞ for a singular matrix."""
    call = Operands("slogdet", *inputs(a), square=True)
    found = call.result(None, 1, 1), call.result(None, 1, 1, dtype=np.finfo(call.dtype).dtype)
    call.run(call.kernel(batches.slogdet, call.rows, call.rows), vendor.slogdet, found)
    return found[0][..., 0, 0], found[1][..., 0, 0]


@routine(team.inv_slogdet)
def inv_slogdet(a: Any, out: Any = None) -> Any:
    """The inverse, then what `slogdet` gives. A team gets all three from one elimination."""
    sign, logarithm = slogdet(a)
    return inv(a, out), sign, logarithm
