"""NumPy's functions of vectors and matrices, as they work on `ob.Fixed`: in registers, and written in the language."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from outboard.compiler.fixed import Fixed, product, transposed
from outboard.compiler.functions import Func, func
from outboard.compiler.language import checks_bounds, fail, rolled

_MOST_SWEEPS = 16  # of Jacobi's method, which takes about 5


@func
def _like(x: Any, value: Any) -> Any:
    """`value` as a float, in the precision of `x`."""
    return np.float32(value) if isinstance(x, np.float32 | np.complex64) else float(value)


@func
def _diagonal_places(m: Any) -> Any:
    """As a tuple, which a loop always unrolls. The matrix must be square."""
    return tuple(k for k, _ in enumerate(zip(m, m[0], strict=True)))


@func
def _cross(a: Any, b: Any) -> Any:
    (ax, ay, az), (bx, by, bz) = a, b
    return Fixed((ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx))


@func
def _outer(a: Any, b: Any) -> Any:
    return Fixed(tuple(x * b for x in a))


@func
def _trace(m: Any) -> Any:
    return sum(m[k][k] for k in range(min(len(m), len(m[0]))))


@func
def _squares(x: Any) -> Any:
    if isinstance(x, tuple):
        return sum(_squares(item) for item in x)
    if isinstance(x, complex | np.complex64):
        return x.real * x.real + x.imag * x.imag
    return x * 1.0 * x


@func
def _norm(x: Any) -> Any:
    return math.sqrt(_squares(x))


@func
def _with_rows(m: Any, j: int, first: Any, k: int, second: Any) -> Any:
    return Fixed(tuple(first if i == j else second if i == k else row for i, row in enumerate(m)))


@func
def _eliminated(rows: Any, places: Any) -> Any:
    """Gauss and Jordan's method, with pivoting. Returns the rows, the determinant, and whether a pivot was zero."""
    determinant, is_singular = _like(rows[0][0], 1), False
    for k in places:
        for j in places[k + 1 :]:
            swaps = abs(rows[j][k]) > abs(rows[k][k])
            rows = _with_rows(rows, k, rows[j] if swaps else rows[k], j, rows[k] if swaps else rows[j])
            determinant = -determinant if swaps else determinant
        pivot = rows[k][k]
        determinant, is_singular = determinant * pivot, is_singular | (pivot == 0)
        unit = rows[k] * (1 / pivot)
        rows = Fixed(tuple(unit if i == k else row - row[k] * unit for i, row in enumerate(rows)))
    return rows, determinant, is_singular


@func
def _determinant(given: Any) -> Any:
    places, m = _diagonal_places(given), given * 1.0
    if len(places) == 2:
        return m[0][0] * m[1][1] - m[0][1] * m[1][0]
    if len(places) == 3:
        return m[0] @ _cross(m[1], m[2])
    _, determinant, is_singular = _eliminated(m, places)
    return _like(determinant, 0) if is_singular else determinant


@func
def _inverse(m: Any) -> Any:
    places = _diagonal_places(m)
    beside = tuple((*(m[j] * 1.0), *tuple(_like(m[j][k], j == k) for k in places)) for j in places)
    rows, _, is_singular = _eliminated(Fixed(beside), places)
    if checks_bounds() and is_singular:
        fail(np.linalg.LinAlgError, "Singular matrix")
    return Fixed(tuple(row[len(places) :] for row in rows))


@func
def _rotated(x: Any, y: Any, rounding: Any) -> Any:
    """Two columns of A V, each over its column of V, turned to be orthogonal; and whether they were already."""
    a, b = Fixed(x[:3]), Fixed(y[:3])
    aa, bb, ab = a @ a, b @ b, a @ b
    if not (abs(ab) > rounding * math.sqrt(aa * bb) and min(aa, bb) > rounding * rounding / 64):
        return x, y, True
    ratio = (bb - aa) / (2 * ab)
    tangent = math.copysign(1, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
    cosine = 1 / math.sqrt(1 + tangent * tangent)
    return cosine * (x - tangent * y), cosine * (y + tangent * x), False


@func
def _longer_first(x: Any, y: Any) -> Any:
    return (y, x) if _squares(y[:3]) > _squares(x[:3]) else (x, y)


@func
def _svd(m: Any) -> Any:
    """U, S and Vᵀ of a real 3 × 3 matrix, by Hestenes's one-sided Jacobi method on A over its largest element."""
    (a, b, c), largest = transposed(m), max(abs(item * 1.0) for row in m for item in row)
    zero, one = _like(largest, 0), _like(largest, 1)
    rounding = _like(largest, 2.0**-23 if isinstance(largest, np.float32) else 2.0**-52)
    scale = largest if largest > 0 else one
    x, y, z = Fixed(((*(a / scale), one, zero, zero), (*(b / scale), zero, one, zero), (*(c / scale), zero, zero, one)))
    for _ in rolled(_MOST_SWEEPS):
        x, y, first = _rotated(x, y, rounding)
        x, z, second = _rotated(x, z, rounding)
        y, z, third = _rotated(y, z, rounding)
        if first & second & third:
            break
    x, y = _longer_first(x, y)
    y, z = _longer_first(y, z)
    x, y = _longer_first(x, y)
    a, b, c = Fixed((x[:3], y[:3], z[:3]))
    # A column of rounding errors has no direction, so any that is perpendicular serves.
    u = a / _norm(a) if largest > 0 else Fixed((one, zero, zero))
    any_other = Fixed((-u[1], u[0], zero) if abs(u[2]) < 0.5 else (zero, -u[2], u[1]))
    v = b if _norm(b) > rounding / 4 else any_other
    v = v / _norm(v)
    w = _cross(u, v)
    lengths = Fixed((_norm(a), _norm(b), _norm(c)))
    return transposed((u, v, -w if w @ c < 0 else w)), lengths * scale, Fixed((x[3:], y[3:], z[3:]))


FIXED_FUNCS: dict[Any, Func[..., Any]] = {
    np.cross: _cross,
    np.dot: product,
    np.matmul: product,
    np.outer: _outer,
    np.trace: _trace,
    np.transpose: transposed,
    np.linalg.det: _determinant,
    np.linalg.inv: _inverse,
    np.linalg.norm: _norm,
    np.linalg.svd: _svd,
}


def for_fixed(function: Any, classes: Sequence[object]) -> Func[..., Any] | None:
    """Our form of NumPy's `function`, if it is given just its operands, and the `classes` of all are `Fixed`."""
    own = FIXED_FUNCS.get(function)
    return own if own and list(classes) == [Fixed] * len(own._definition.signature.parameters) else None
