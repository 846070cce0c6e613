"""Cholesky and LU of a long batch, where moving matrices into and out of the lanes would cost more than factoring them.

A team interleaves a group of matrices as [row, column, matrix], and each lane factors one in place. The results then go
out with a lane for each column, so that every store is a whole vector.
"""

from functools import cache
from typing import Any

import numpy as np

from outboard.algorithms.linalg import factors
from outboard.algorithms.linalg.factors import Workspace
from outboard.compiler.functions import func
from outboard.compiler.language import as_dense, lanes, lanes_are_threads, prefetch, scratch, teams
from outboard.runtime.devices import Array
from outboard.runtime.kernels import kernel

RUN = 4  # neighbours that are read together, so that they share their loads
_MOST_FETCHED = 256  # elements; a processor does not foresee stores that hop between the matrices of one page


@func
def group_size(dtype: Any) -> int:
    """Matrices to a team: a warp, or two AVX2 registers."""
    return 32 if lanes_are_threads() else 16 if np.finfo(dtype).bits == 32 else 8


@func
def group_work(shape: tuple[int, int], dtype: Any) -> Workspace:
    """An odd length keeps the rows out of each other's cache sets."""
    (rows, columns), width = shape, group_size(dtype)
    matrix = scratch((rows, columns | 1, width), dtype)[:, :columns]
    return Workspace(matrix, scratch((rows, width), dtype), scratch((rows, width), np.int32))


@func
def lanes_own(work: Workspace, lane: int) -> Workspace:
    return Workspace(work.matrix[..., lane], work.numbers[:, lane], work.integers[:, lane])


@func
def _take(w: Array, a: Array, first: int, is_lower: bool) -> None:
    rows, columns = a.shape[1:]
    for lane in lanes(group_size(w.dtype)):
        for i in range(rows):
            for run in range(((i + 1 if is_lower else columns) + RUN - 1) // RUN):
                j = min(run * RUN, columns - RUN)
                for c, value in enumerate(tuple(a[first + lane, i, j + k] for k in range(RUN))):
                    w[i, j + c, lane] = value


@func
def _give(out: Array, first: int, width: int, source: Array, element: Any, fetches: bool = True) -> None:
    """`source` holds a matrix for each lane, or one row that stands for all."""
    for run in range(width // RUN):
        if fetches and out[0].size <= _MOST_FETCHED:
            for line in range((RUN * out[0].size + 7) >> 3):
                prefetch(out, (first + (run + 1) * RUN, 0, 8 * line))
        for i, j in lanes(*out.shape[1:]):
            across = source[i, j] if source.ndim == 3 else source[j]
            for m, value in enumerate(tuple(across[run * RUN + k] for k in range(RUN))):
                out[first + run * RUN + m, i, j] = element(value, i, j)


@func
def _lower(value: Any, i: int, j: int) -> Any:
    return value if j <= i else 0


@func
def _unit_lower(value: Any, i: int, j: int) -> Any:
    return value if j < i else 1 if j == i else 0


@func
def _upper(value: Any, i: int, j: int) -> Any:
    return value if j >= i else 0


@func
def _permutation(row: Any, i: int, j: int) -> Any:
    return 1.0 if row == np.int32(i) else 0.0


@func
def cholesky(work: Workspace, first: int, lower: Array, a: Array) -> int:
    """Like `lu`, it returns the first lane whose matrix is unfit, or the number of lanes."""
    unfit, width = group_size(work.matrix.dtype), group_size(work.matrix.dtype)
    _take(work.matrix, a, first, True)
    for lane in lanes(width):
        own = lanes_own(work, lane)
        if not factors.cholesky_in_place(own.matrix.T, own.numbers):
            unfit = min(unfit, lane)
    _give(lower, first, width, work.matrix, _lower, fetches=False)  # with one result, it gains nothing
    return unfit


@func
def lu(work: Workspace, first: int, permutation: Array | None, lower: Array, upper: Array, a: Array) -> int:
    unfit, width = group_size(work.matrix.dtype), group_size(work.matrix.dtype)
    _take(work.matrix, a, first, False)
    for lane in lanes(width):
        regular, _ = factors.eliminate(lanes_own(work, lane), min(a.shape[1:]), permutation is not None)
        if permutation is None and not regular:
            unfit = min(unfit, lane)
    _give(lower, first, width, work.matrix, _unit_lower)
    _give(upper, first, width, work.matrix, _upper)
    if permutation is not None:
        _give(permutation, first, width, work.integers, _permutation)
    return unfit


@func
def dense(matrices: tuple[Any, ...], shapes: tuple[Any, ...]) -> tuple[Any, ...]:
    pairs = zip(matrices, shapes, strict=True)
    return tuple(None if stack is None else as_dense(stack, (len(stack), *shape)) for stack, shape in pairs)


@cache
def kernel_for(shapes: tuple[Any, ...] | None) -> Any:
    """With `shapes`, every extent and stride is compiled in, so that the loops unroll."""

    @kernel(checked=False, wraparound=False, fuse=True)
    def in_groups(matrices: tuple[Any, ...], job: Any, dtype: Any) -> int:
        stacks = matrices if shapes is None else dense(matrices, shapes)
        count, width = len(stacks[-1]), group_size(dtype)
        unfit = count
        for group in teams((count + width - 1) // width):
            first = min(group * width, count - width)  # the last group overlaps the one before
            lane = job(group_work(stacks[-1].shape[1:], dtype), first, *stacks)
            if lane < width:
                unfit = min(unfit, first + lane)
        return unfit

    return in_groups


JOBS = {factors.cholesky: cholesky, factors.lu: lu}
