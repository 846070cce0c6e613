"""Dense linear algebra for one team."""

import math

import numpy as np

import outboard as ob

_ROWS = 6  # of the product that a lane keeps in registers
_PANEL = 24  # pivots taken between updates of the whole matrix
_PADDING = 8  # keeps the rows of a matrix out of each other's cache sets


@ob.func
def multiply(c: ob.Array, a: ob.Array, b: ob.Array, scale: float, keep: bool) -> None:
    """c = scale a b, plus the old c if `keep`."""
    rows = c.shape[0]
    for block, j in ob.lanes((rows + _ROWS - 1) // _ROWS, c.shape[1]):
        first, sums = block * _ROWS, ob.local(_ROWS, c.dtype)
        for k in range(b.shape[0]):
            factor = b[k, j]
            for r in range(_ROWS):
                sums[r] += a[min(first + r, rows - 1), k] * factor
        for r in range(_ROWS):
            if first + r < rows:
                c[first + r, j] = c[first + r, j] + scale * sums[r] if keep else scale * sums[r]


@ob.func
def dot_rows(out: ob.Array, a: ob.Array, v: ob.Array) -> None:
    """out = a v, four rows at a time."""
    last = a.shape[0] - 1
    for first in range(0, last + 1, 4):
        s0 = s1 = s2 = s3 = 0.0
        for j in ob.lanes(a.shape[1]):
            s0 += a[first, j] * v[j]
            s1 += a[min(first + 1, last), j] * v[j]
            s2 += a[min(first + 2, last), j] * v[j]
            s3 += a[min(first + 3, last), j] * v[j]
        for r, total in enumerate((s0, s1, s2, s3)):
            if first + r <= last:
                out[first + r] = total


@ob.func
def invert(inverse: ob.Array, matrix: ob.Array) -> float:
    """Invert a square matrix, in float64. Returns log |det|.

    Gauss-Jordan elimination by exchange steps, pivoting on the largest unused column of each row. After the steps,
    element (pivots[k], m) of the inverse stands at (k, pivots[m]).
    """
    n = matrix.shape[0]
    a = ob.scratch((n, (n + 15) // 16 * 16 + _PADDING), np.float64)[:, :n]
    factors, unused, pivots = ob.scratch((n, _PANEL), np.float64), ob.scratch(n, np.float64), ob.scratch(n, np.int32)
    for i, j in ob.lanes(n, n):
        a[i, j] = matrix[i, j]
    for j in ob.lanes(n):
        unused[j] = 1.0
    log_size = 0.0
    for first in range(0, n, _PANEL):
        panel = a[first : first + _PANEL]
        count = panel.shape[0]
        for k in range(count):
            log_size += _exchange(panel, k, unused, pivots[first:], factors[0])
        for side in range(2):
            others = a[first + count :] if side else a[:first]
            for i, k in ob.lanes(others.shape[0], count):
                factors[i, k] = others[i, pivots[first + k]]
                others[i, pivots[first + k]] = 0.0
            multiply(others, factors, panel, 1.0, True)
    for k, m in ob.lanes(n, n):
        inverse[pivots[k], m] = a[k, pivots[m]]
    return log_size


@ob.func
def _exchange(panel: ob.Array, k: int, unused: ob.Array, pivots: ob.Array, column: ob.Array) -> float:
    """One step within a panel of rows. Returns log |pivot|."""
    count, n = panel.shape
    largest, p = 0.0, n - 1
    for j in ob.lanes(n):
        largest = max(largest, abs(panel[k, j]) * unused[j])
    for j in ob.lanes(n):
        if abs(panel[k, j]) * unused[j] == largest:
            p = min(p, j)
    inverse = 1 / panel[k, p]
    for i in ob.lanes(count):
        column[i] = panel[i, p]
        panel[i, p] = -1.0 if i == k else 0.0
    pivots[k], unused[p] = p, 0.0
    for j in ob.lanes(n):
        panel[k, j] *= -inverse
    for other, j in ob.lanes(count - 1, n):
        i = other + (other >= k)
        panel[i, j] += column[i] * panel[k, j]
    return math.log(largest)
