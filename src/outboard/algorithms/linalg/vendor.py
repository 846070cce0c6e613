"""One large matrix, through LAPACK or cuSOLVER. CuPy copies the interface of NumPy and SciPy, so one text serves both.

Each takes the device's library, then the arguments of its namesake in `factors`, as that library's arrays.
"""

from typing import Any

from numpy.linalg import LinAlgError

from outboard.runtime.libraries import ArrayLibrary


def matmul(library: ArrayLibrary, c: Any, a: Any, b: Any, alpha: complex, beta: complex) -> None:
    if beta == 0:
        library.numpy.matmul(a, b, out=c)
    else:
        c[...] = beta * c + alpha * library.numpy.matmul(a, b)
    if beta == 0 and alpha != 1:
        c *= alpha


def cholesky(library: ArrayLibrary, lower: Any, a: Any) -> None:
    lower[...] = library.numpy.linalg.cholesky(a)
    if not (lower.diagonal().real > 0).all():  # OpenBLAS lets NaN pass
        raise LinAlgError


def lu(library: ArrayLibrary, permutation: Any, lower: Any, upper: Any, a: Any) -> None:
    permutation[...], lower[...], upper[...] = library.scipy_linalg.lu(a, check_finite=False)


def qr(library: ArrayLibrary, q: Any, r: Any, a: Any) -> None:
    unitary, triangle = library.numpy.linalg.qr(a)
    signs = library.numpy.where(triangle.diagonal().real < 0, -1, 1).astype(r.dtype)
    q[...], r[...] = unitary * signs, triangle * signs[:, None]


def solve(library: ArrayLibrary, x: Any, a: Any, b: Any) -> None:
    x[...] = library.numpy.linalg.solve(a, b)


def solve_triangular(library: ArrayLibrary, x: Any, a: Any, b: Any, lower: bool, unit_diagonal: bool) -> None:
    if not unit_diagonal and (a.diagonal() == 0).any():
        raise LinAlgError
    x[...] = library.scipy_linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit_diagonal, check_finite=False)


def slogdet(library: ArrayLibrary, sign: Any, logarithm: Any, a: Any) -> None:
    sign[...], logarithm[...] = library.numpy.linalg.slogdet(a)
