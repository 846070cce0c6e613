"""Runs a routine of `factors` or `products` on every matrix of a batch."""

import math
from typing import Any

import numpy as np

from outboard.algorithms.linalg import factors, products
from outboard.algorithms.linalg.factors import Work
from outboard.compiler.functions import Func, func
from outboard.compiler.language import lanes, lanes_are_threads, scratch, teams
from outboard.runtime.arrays import Array
from outboard.runtime.kernels import kernel

_MOST_FOR_A_LANE = 32 * 32  # elements of workspace; a larger matrix gets a team
_TILE = 96  # rows and columns of a product that one team takes


@func
def _one_of_each(matrices: tuple[Any, ...], k: int) -> tuple[Any, ...]:
    return tuple(None if stack is None else stack[k] for stack in matrices)


@kernel
def _a_team_each(
    job: Any, matrices: tuple[Any, ...], options: tuple[Any, ...], count: int, shape: tuple[int, int], dtype: Any
) -> int:
    unfit = count
    for k in teams(count):
        work = Work(scratch(shape, dtype), scratch(shape[0], dtype), scratch(shape[0], np.int32))
        if not job(work, *_one_of_each(matrices, k), *options):
            unfit = min(unfit, k)
    return unfit


@kernel
def _a_lane_each(
    job: Any, matrices: tuple[Any, ...], options: tuple[Any, ...], count: int, shape: tuple[int, int], dtype: Any
) -> int:
    """The lanes' workspaces are interleaved, so every step of the job is a contiguous vector."""
    unfit, width = count, 32 if lanes_are_threads() else 16 if np.finfo(dtype).bits == 32 else 8
    for group in teams((count + width - 1) // width):
        matrix, numbers = scratch((*shape, width), dtype), scratch((shape[0], width), dtype)
        integers = scratch((shape[0], width), np.int32)
        for lane in lanes(width):
            k = min(group * width + lane, count - 1)  # spare lanes repeat the last matrix, which needs no mask
            work = Work(matrix[..., lane], numbers[:, lane], integers[:, lane])
            if not job(work, *_one_of_each(matrices, k), *options):
                unfit = min(unfit, k)
    return unfit


def first_unfit(
    job: Func[..., bool], matrices: tuple[Any, ...], options: tuple[Any, ...], workspace: tuple[int, int], dtype: Any
) -> int | None:
    """Runs `job(work, *matrices[k], *options)` for each k. Returns the first k at which it reported a failure."""
    count = len(matrices[-1])
    run = _a_lane_each if math.prod(workspace) <= _MOST_FOR_A_LANE else _a_team_each
    unfit = run(job, matrices, options, count, workspace, dtype)
    return unfit if unfit < count else None


@func
def slogdet(work: Work, sign: Array, logarithm: Array, a: Array) -> bool:
    sign[0, 0], logarithm[0, 0] = factors.slogdet(work, a)
    return True


@kernel
def matmul(c: Array, a: Array, b: Array, alpha: Any, beta: Any) -> None:
    count, rows, columns = c.shape
    for k, i, j in teams(count, (rows + _TILE - 1) // _TILE, (columns + _TILE - 1) // _TILE):
        top, left = i * _TILE, j * _TILE
        tile = c[k, top : top + _TILE, left : left + _TILE]
        products.multiply(tile, a[k, top : top + _TILE], b[k, :, left : left + _TILE], alpha, beta, 4)
