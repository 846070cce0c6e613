"""A team's inverse: blocked Gauss-Jordan elimination, most of which is matrix products.

It takes exchange steps, pivoting on the largest unused column of each row. After them, element (pivots[k], m) of the
inverse stands at (k, pivots[m]).
"""

import math
from typing import Any

import numpy as np

from outboard.algorithms.linalg.factors import size
from outboard.algorithms.linalg.products import multiply
from outboard.compiler.functions import func
from outboard.compiler.language import lanes, scratch
from outboard.runtime.devices import Array

_PANEL = 24  # pivots taken between updates of the whole matrix
_PADDING = 8  # keeps the rows of a matrix out of each other's cache sets


@func(checked=False, wraparound=False, fuse=True)
def invert(inverse: Array, matrix: Array) -> tuple[bool, Any, Any]:
    """In the precision of `inverse`. Returns whether the matrix is regular, and its determinant's sign and log."""
    n, dtype = matrix.shape[0], inverse.dtype
    a = scratch((n, (n + 15) // 16 * 16 + _PADDING), dtype)[:, :n]
    factors, used, pivots = scratch((n, _PANEL), dtype), scratch(n, np.int64), scratch(n, np.int32)
    for i, j in lanes(n, n):
        a[i, j] = matrix[i, j]
    for j in lanes(n):
        used[j] = 0
    regular, sign, logarithm = True, dtype.type(1), dtype.type(0).real
    for first in range(0, n, _PANEL):
        panel = a[first : first + _PANEL]
        count = panel.shape[0]
        for k in range(count):
            pivot = _exchange(panel, k, used, pivots[first:], factors[0])
            regular, sign, logarithm = (
                regular and pivot != 0,
                sign * (pivot / abs(pivot)),
                logarithm + math.log(abs(pivot)),
            )
        for side in range(2):
            others = a[first + count :] if side else a[:first]
            for i, k in lanes(others.shape[0], count):
                factors[i, k] = others[i, pivots[first + k]]
                others[i, pivots[first + k]] = 0
            multiply(others, factors, panel, 1, 1)
    inversions = 0
    for k, m in lanes(n, n):
        inverse[pivots[k], m] = a[k, pivots[m]]
        inversions += m < k and pivots[m] > pivots[k]
    return regular, -sign if inversions % 2 else sign, logarithm


@func
def _exchange(panel: Array, k: int, used: Array, pivots: Array, column: Array) -> Any:
    """One step within a panel of rows. Returns the pivot."""
    count, n = panel.shape
    largest, p = panel.dtype.type(0).real, n
    for j in lanes(n):
        largest = max(largest, 0 if used[j] else size(panel[k, j]))
    for j in lanes(n):
        if not (used[j] | (size(panel[k, j]) < largest)):  # with NaN, any unused column
            p = min(p, j)
    pivot = panel[k, p]
    for i in lanes(count):
        column[i] = panel[i, p]
        panel[i, p] = -1 if i == k else 0
    pivots[k], used[p], scale = p, 1, -1 / pivot
    for j in lanes(n):
        panel[k, j] *= scale
    for other, j in lanes(count - 1, n):
        i = other + (other >= k)
        before = panel[i, j]  # not `+=`, which would be atomic: the compiler cannot see that the rows differ
        panel[i, j] = before + column[i] * panel[k, j]
    return pivot
