"""Factorisations and solves of one matrix, for a team or for one item.

Each reads its inputs into a workspace before it writes a result, so a result may take an input's place. Each returns
whether the matrix was fit for it.
"""

import math
from typing import Any

from outboard.algorithms.linalg.products import matrix_times_vector, vector_times_matrix
from outboard.compiler.functions import func
from outboard.compiler.language import has_lanes, spread
from outboard.compiler.structs import struct
from outboard.runtime.devices import Array


@struct
class Workspace:
    """A matrix of the working precision, and a number and an integer for each of its rows."""

    matrix: Array
    numbers: Array
    integers: Array


@func
def size(z: Any) -> Any:
    """Within a factor of √2 of |z|, and cheaper."""
    return abs(z.real) + abs(z.imag)


@func
def _copy(target: Array, source: Array) -> None:
    """A vector on either side stands for a matrix of one column."""
    if target.ndim == source.ndim:
        for i, j in spread(source.shape[0], source.shape[1]):
            target[i, j] = source[i, j]
    else:
        for i in spread(len(source)):
            target[(i, 0)[: target.ndim]] = source[(i, 0)[: source.ndim]]


@func
def cholesky_in_place(w: Array, numbers: Array) -> bool:
    """The upper triangle of `w` holds the transpose of the matrix's lower one, and becomes Lᵀ."""
    n, definite = len(w), True
    for k in range(n):
        for m in spread(k):
            numbers[m] = w[m, k].conjugate()
        vector_times_matrix(w[k, k:], numbers[:k], w[:k, k:], -1, 1)
        definite &= w[k, k].real > 0
        root = math.sqrt(w[k, k].real)
        w[k, k], scale = root, 1 / root
        for below in spread(n - k - 1):
            w[k, k + 1 + below] *= scale
    return definite


@func(checked=False, wraparound=False, fuse=True)
def cholesky(work: Workspace, lower: Array, a: Array) -> bool:
    """The workspace is n by n, and holds Lᵀ."""
    w, n = work.matrix, len(a)
    for i in range(n):
        for j in spread(i + 1):
            w[j, i] = a[i, j]
    definite = cholesky_in_place(w, work.numbers)
    for i in range(n):
        for j in spread(i + 1):
            lower[i, j] = w[j, i]
        for right in spread(n - i - 1):
            lower[i, i + 1 + right] = 0
    return definite


@func
def _gathered(column: Array, room: Array) -> Any:
    """The same elements, next to each other if lanes will read them."""
    if not has_lanes():
        return column
    for i in spread(len(column)):
        room[i] = column[i]
    return room[: len(column)]


@func
def _place_of_largest(column: Array) -> int:
    """The first, as in LAPACK."""
    if has_lanes():
        best = -size(column[0]), 0
        for i in spread(len(column)):
            best = min(best, (-size(column[i]), i))
        return best[1]
    largest, place = size(column[0]), 0
    for i in range(1, len(column)):
        found = size(column[i])
        largest, place = (found, i) if found > largest else (largest, place)
    return place


@func
def eliminate(work: Workspace, steps: int, pivot: bool) -> tuple[bool, int]:
    """Crout's LU, in place. Returns whether no pivot was 0, and the sign of the permutation in `order`."""
    w, order = work.matrix, work.integers
    (rows, columns), regular, sign = w.shape, True, 1
    for i in spread(rows):
        order[i] = i
    for k in range(steps):
        matrix_times_vector(w[k:, k], w[k:, :k], _gathered(w[:k, k], work.numbers), -1, 1)
        if pivot:
            p = k + _place_of_largest(w[k:, k])
            here, there = w[k], w[p]
            for j in spread(columns):
                here[j], there[j] = there[j], here[j]
            order[k], order[p], sign = order[p], order[k], sign if p == k else -sign
        vector_times_matrix(w[k, k + 1 :], w[k, :k], w[:k, k + 1 :], -1, 1)
        divisor = w[k, k]
        regular &= divisor != 0
        for below in spread(rows - k - 1):
            w[k + 1 + below, k] /= 1 if divisor == 0 else divisor
    return regular, sign


@func(checked=False, wraparound=False, fuse=True)
def lu(work: Workspace, permutation: Array | None, lower: Array, upper: Array, a: Array) -> bool:
    """The workspace has the shape of `a`. Without a `permutation` there is no pivoting."""
    w, (rows, columns), steps = work.matrix, a.shape, min(a.shape)
    _copy(w, a)
    regular, _ = eliminate(work, steps, permutation is not None)
    for i in range(rows):
        for j in spread(min(i, steps)):
            lower[i, j] = w[i, j]
        for right in spread(steps - i):
            lower[i, i + right] = 0 if right else 1
    for i in range(steps):
        for j in spread(i):
            upper[i, j] = 0
        for right in spread(columns - i):
            upper[i, i + right] = w[i, i + right]
    if permutation is None:
        return regular
    for i, j in spread(rows, rows):
        permutation[i, j] = 0
    for j in spread(rows):
        permutation[work.integers[j], j] = 1
    return True


@func(checked=False, wraparound=False, fuse=True)
def slogdet(work: Workspace, a: Array) -> tuple[Any, Any]:
    """The workspace has the shape of `a`."""
    w = work.matrix
    _copy(w, a)
    regular, parity = eliminate(work, len(a), True)
    sign, logarithm = w.dtype.type(parity), w.dtype.type(0).real
    for k in spread(len(a)):
        sign *= w[k, k] / abs(w[k, k])
        logarithm += math.log(abs(w[k, k]))
    return (sign, logarithm) if regular else (0, -math.inf)


@func
def _substitute(x: Array, a: Array, lower: bool, unit_diagonal: bool) -> bool:
    """x ← T⁻¹ x, where T is a triangle of `a`."""
    (n, columns), regular = x.shape, True
    for step in range(n):
        k = step if lower else n - 1 - step
        if not unit_diagonal:
            divisor = a[k, k]
            regular &= divisor != 0
            for j in spread(columns):
                x[k, j] /= divisor
        first = k + 1 if lower else 0
        for other, j in spread(n - 1 - step, columns):
            x[first + other, j] -= a[first + other, k] * x[k, j]
    return regular


@func(checked=False, wraparound=False, fuse=True)
def solve_triangular(work: Workspace, x: Array, a: Array, b: Array, lower: bool, unit_diagonal: bool) -> bool:
    """The workspace has the shape of `b`."""
    _copy(work.matrix, b)
    regular = _substitute(work.matrix, a, lower, unit_diagonal)
    _copy(x, work.matrix)
    return regular


@func(checked=False, wraparound=False, fuse=True)
def solve(work: Workspace, x: Array, a: Array, b: Array) -> bool:
    """The workspace holds `a` and `b` side by side."""
    w, n = work.matrix, len(a)
    _copy(w[:, :n], a)
    _copy(w[:, n:], b)
    regular, _ = eliminate(work, n, True)
    _substitute(w[:, n:], w, False, False)
    _copy(x, w[:, n:])
    return regular


@func
def _reflector(column: Array) -> Any:
    """Returns τ, and leaves β and then the rest of v, where v₀ = 1 and (1 − τ v vᴴ)ᴴ takes `column` to a real β e₀."""
    first = column[0]
    largest, squares = size(first), column.dtype.type(0).real
    for i in spread(len(column)):
        largest = max(largest, size(column[i]))
    tau = column.dtype.type(0)
    if largest != 0:
        for i in spread(len(column)):
            scaled = column[i] / largest  # so that no square overflows
            squares += (scaled * scaled.conjugate()).real
        beta = -math.copysign(largest * math.sqrt(squares), first.real)
        for i in spread(len(column)):
            column[i] = column[i] / (first - beta) if i else beta
        tau = (beta - first) / beta
    return tau


@func
def _reflect(w: Array, k: int, columns: int, tau: Any) -> None:
    """Apply 1 − τ v vᴴ, with v below the diagonal of column k, to the columns after it."""
    for right in spread(columns - k - 1):
        j = k + 1 + right
        overlap = w[k, j]
        for i in range(k + 1, len(w)):
            overlap += w[i, k].conjugate() * w[i, j]
        overlap *= tau
        w[k, j] -= overlap
        for i in range(k + 1, len(w)):
            w[i, j] -= w[i, k] * overlap


@func(checked=False, wraparound=False, fuse=True)
def qr(work: Workspace, q: Array, r: Array, a: Array) -> bool:
    """Householder's method. The workspace has the shape of `a`."""
    w, taus, signs, (rows, columns), steps = work.matrix, work.numbers, work.integers, a.shape, min(a.shape)
    _copy(w, a)
    for k in range(steps):
        taus[k] = _reflector(w[k:, k])
        signs[k] = -1 if w[k, k].real < 0 else 1
        _reflect(w, k, columns, taus[k].conjugate())
    for i, j in spread(steps, columns):
        r[i, j] = (-w[i, j] if signs[i] < 0 else w[i, j]) if j >= i else 0
    for k in range(steps - 1, -1, -1):
        tau = taus[k]
        _reflect(w, k, steps, tau)
        for i in spread(rows):
            w[i, k] = -tau * w[i, k] if i > k else 1 - tau if i == k else 0
    for i, j in spread(rows, steps):
        q[i, j] = -w[i, j] if signs[j] < 0 else w[i, j]
    return True
