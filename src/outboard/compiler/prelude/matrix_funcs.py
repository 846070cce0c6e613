"""`np.linalg` for one small matrix, written in the language."""

from typing import Any

import numpy as np

from outboard.compiler.functions import Func, func
from outboard.compiler.language import fail
from outboard.compiler.prelude.array_funcs.elements import inexact
from outboard.compiler.prelude.array_funcs.ordering import has_library


@func
def _type_of_result(a: Any, other: Any) -> Any:
    return np.result_type(inexact(a), inexact(other))


@func
def _copy_to_factorise(a: Any, other: Any) -> Any:
    """In place of NumPy's library, it works in double precision as that does."""
    rows, columns = a.shape
    if rows != columns:
        fail(np.linalg.LinAlgError, "a matrix must be square, and this has shape ({0},{1})", rows, columns)
    return a.astype(np.result_type(_type_of_result(a, other), np.float64 if has_library() else np.float32))


@func
def _swap(a: Any, i: int, k: int) -> None:
    for j in range(a.shape[1]):
        a[i, j], a[k, j] = a[k, j], a[i, j]


@func
def _triangulate(m: Any, x: Any) -> Any:
    """Gives the determinant, and does to the rows of `x` what it does to those of `m`. No index depends on the data."""
    determinant = m.dtype.type(1)
    for k in range(len(m)):
        for i in range(k + 1, len(m)):
            if abs(m[i, k]) > abs(m[k, k]):
                _swap(m, i, k)
                _swap(x, i, k)
                determinant = -determinant
        determinant *= m[k, k]
        for i in range(k + 1, len(m)):
            factor = m[i, k] / m[k, k] if m[k, k] != 0 else m[k, k]
            m[i] -= factor * m[k]
            x[i] -= factor * x[k]
    return determinant


@func
def det(a: Any) -> Any:
    m = _copy_to_factorise(a, a)
    return inexact(a).type(_triangulate(m, np.empty((len(m), 0), m.dtype)))


@func
def solve(a: Any, b: Any) -> Any:
    m = _copy_to_factorise(a, b)
    if len(b) != len(m):
        fail(ValueError, "solve: a matrix of side {0} does not suit {1} rows", len(m), len(b))
    found = b.astype(m.dtype)
    x = found[:, None] if b.ndim == 1 else found
    _triangulate(m, x)
    for k in reversed(range(len(m))):
        if m[k, k] == 0:
            fail(np.linalg.LinAlgError, "Singular matrix")
        x[k] /= m[k, k]
        for i in range(k):
            x[i] -= m[i, k] * x[k]
    return np.asarray(found, _type_of_result(a, b))


@func
def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a), dtype=a.dtype))


MATRIX_FUNCS: dict[Any, Func[..., Any]] = {np.linalg.det: det, np.linalg.solve: solve, np.linalg.inv: inv}
