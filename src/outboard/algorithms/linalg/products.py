"""Matrix products, for a team or for one item."""

from typing import Any

from outboard.compiler.functions import func
from outboard.compiler.language import has_lanes, local, prefetch, spread
from outboard.runtime.devices import Array


@func
def _update(c: Array, index: Any, product: Any, alpha: Any, beta: Any) -> None:
    """With a `beta` of 0 the old element is not read, since it may be unset."""
    c[index] = alpha * product if beta == 0 else beta * c[index] + alpha * product


@func(checked=False, wraparound=False, fuse=True)
def multiply(c: Array, a: Array, b: Array, alpha: Any, beta: Any, height: int = 6) -> None:
    """c = alpha a b + beta c. A lane keeps `height` rows of its column in registers."""
    rows = c.shape[0]
    for block, j in spread((rows + height - 1) // height, c.shape[1]):
        first, sums = block * height, local(height, c.dtype)
        for r in range(height):
            if beta != 0:
                prefetch(c, (first + r, j))
        for k in range(b.shape[0]):
            factor = c.dtype.type(b[k, j])
            for r in range(height):
                sums[r] += a[min(first + r, rows - 1), k] * factor
        for r in range(height):
            if first + r < rows:
                _update(c, (first + r, j), sums[r], alpha, beta)


@func(checked=False, wraparound=False, fuse=True)
def matrix_times_vector(out: Array, a: Array, v: Array, alpha: Any, beta: Any) -> None:
    """Four rows at a time."""
    last = a.shape[0] - 1
    for first in range(0, last + 1, 4):
        s0 = s1 = s2 = s3 = out.dtype.type(0)
        for j in spread(a.shape[1]):
            factor = out.dtype.type(v[j])
            s0 += a[first, j] * factor
            s1 += a[min(first + 1, last), j] * factor
            s2 += a[min(first + 2, last), j] * factor
            s3 += a[min(first + 3, last), j] * factor
        for r, total in enumerate((s0, s1, s2, s3)):
            if first + r <= last:
                _update(out, first + r, total, alpha, beta)


@func(checked=False, wraparound=False, fuse=True)
def vector_times_matrix(out: Array, v: Array, b: Array, alpha: Any, beta: Any) -> None:
    if not has_lanes():
        matrix_times_vector(out, b.T, v, alpha, beta)
        return
    for j in spread(b.shape[1]):
        total = out.dtype.type(0)
        for k in range(b.shape[0]):
            total += v[k] * out.dtype.type(b[k, j])
        _update(out, j, total, alpha, beta)
