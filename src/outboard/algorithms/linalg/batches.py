"""Runs a routine of `factors` or `products` on every matrix of a batch."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from outboard.algorithms.linalg import factors, interleaved, products
from outboard.algorithms.linalg.factors import Workspace
from outboard.algorithms.linalg.interleaved import dense, group_size, group_work, lanes_own
from outboard.algorithms.operands import is_dense
from outboard.compiler.functions import Func, func
from outboard.compiler.language import lanes, local, prefetch, scratch, teams
from outboard.runtime.devices import Array
from outboard.runtime.kernels import kernel

_MOST_FOR_A_LANE = 32 * 32  # elements of workspace; a larger matrix gets a team
_MOST_UNROLLED, _MOST_IN_REGISTERS = 8 * 8, 6 * 6
_MOST_UNROLLED_QR = 6 * 6  # real numbers; a larger one compiles for up to half a minute, and is no faster
LONG_BATCH = 128  # matrices, from which each shape gets a kernel of its own
_LONGEST_UNROLLED_SUM = 8  # terms of a product's element; more would spill, so their number is hidden
_TILE = 96  # rows and columns of a product that one team takes


class BatchKernel(NamedTuple):
    """The kernel that suits some stacks of matrices, and its other arguments."""

    kernel: Any
    absent: tuple[None, ...]  # stand for results that are not wanted
    rest: tuple[Any, ...]

    def first_unfit(self, *stacks: Array) -> int | None:
        """Runs it, and gives the first place at which its job reported a failure."""
        place: int | None = self.kernel(self.absent + stacks, *self.rest)
        return place if place is not None and place < len(stacks[0]) else None


@func
def _one_of_each(matrices: tuple[Any, ...], k: int) -> tuple[Any, ...]:
    return tuple(None if stack is None else stack[k] for stack in matrices)


@func
def _fetch(matrices: tuple[Any, ...], first: int, count: int) -> None:
    """A processor does not foresee accesses that hop between matrices. This assumes that each is dense."""
    for stack in matrices:
        if stack is not None:
            for k in range(first, first + count):
                for line in range((stack[0].size + 7) >> 3):
                    prefetch(stack, (k, 0, 8 * line))


@func
def _in_registers(shape: tuple[int, int], dtype: Any) -> Workspace:
    return Workspace(local(shape, dtype), local(shape[0], dtype), local(shape[0], np.int32))


@kernel(checked=False, wraparound=False, fuse=True)
def _a_team_each(
    matrices: tuple[Any, ...], job: Any, options: tuple[Any, ...], count: int, shape: tuple[int, int], dtype: Any
) -> int:
    unfit = count
    for k in teams(count):
        work = Workspace(scratch(shape, dtype), scratch(shape[0], dtype), scratch(shape[0], np.int32))
        if not job(work, *_one_of_each(matrices, k), *options):
            unfit = min(unfit, k)
    return unfit


@kernel(checked=False, wraparound=False, fuse=True)
def _a_lane_each(
    matrices: tuple[Any, ...], job: Any, options: tuple[Any, ...], count: int, shape: tuple[int, int], dtype: Any
) -> int:
    """The lanes' workspaces are interleaved, so every step of the job is a contiguous vector."""
    unfit, width = count, group_size(dtype)
    for group in teams((count + width - 1) // width):
        shared = group_work(shape, dtype)
        _fetch(matrices, (group + 1) * width, width)
        for lane in lanes(width):
            k = min(group * width + lane, count - 1)  # spare lanes repeat the last matrix, which needs no mask
            work = lanes_own(shared, lane)
            if not job(work, *_one_of_each(matrices, k), *options):
                unfit = min(unfit, k)
    return unfit


@cache
def _for_shapes(shapes: tuple[Any, ...], workspace: tuple[int, int]) -> Any:
    """`_a_lane_each` with every extent and stride compiled in, so that a small job unrolls into registers."""
    in_registers = math.prod(workspace) <= _MOST_IN_REGISTERS

    @kernel(checked=False, wraparound=False, fuse=True)
    def a_lane_each(matrices: tuple[Any, ...], job: Any, options: tuple[Any, ...], count: int, dtype: Any) -> int:
        unfit, width = count, group_size(dtype)
        for group in teams((count + width - 1) // width):
            _fetch(dense(matrices, shapes), (group + 1) * width, width)
            shared = None if in_registers else group_work(workspace, dtype)
            for lane in lanes(width):
                k = min(group * width, count - width) + lane  # the last group overlaps the one before
                work = _in_registers(workspace, dtype) if shared is None else lanes_own(shared, lane)
                if not job(work, *_one_of_each(dense(matrices, shapes), k), *options):
                    unfit = min(unfit, k)
        return unfit

    return a_lane_each


def _is_worth_its_own_kernel(matrices: tuple[Any, ...]) -> bool:
    return len(matrices[-1]) >= LONG_BATCH and all(stack is None or is_dense(stack) for stack in matrices)


def for_each(
    job: Func[..., bool], matrices: tuple[Any, ...], options: tuple[Any, ...], workspace: tuple[int, int], dtype: Any
) -> BatchKernel:
    """Runs `job(work, *matrices[k], *options)` for each k. Its first matrices may be None."""
    count, size, shapes = len(matrices[-1]), math.prod(workspace), None
    absent = tuple(stack for stack in matrices if stack is None)
    most = _MOST_UNROLLED_QR // (1 + (np.dtype(dtype).kind == "c")) if job is factors.qr else _MOST_UNROLLED
    if size <= most and _is_worth_its_own_kernel(matrices):
        shapes = tuple(None if stack is None else stack.shape[1:] for stack in matrices)
    if size > _MOST_FOR_A_LANE:
        return BatchKernel(_a_team_each, absent, (job, options, count, workspace, dtype))
    if job in interleaved.JOBS and count >= LONG_BATCH and workspace[1] >= interleaved.RUN:
        return BatchKernel(interleaved.kernel_for(shapes), absent, (interleaved.JOBS[job], dtype))
    if shapes:
        return BatchKernel(_for_shapes(shapes, workspace), absent, (job, options, count, dtype))
    return BatchKernel(_a_lane_each, absent, (job, options, count, workspace, dtype))


@func
def slogdet(work: Workspace, sign: Array, logarithm: Array, a: Array) -> bool:
    sign[0, 0], logarithm[0, 0] = factors.slogdet(work, a)
    return True


@kernel(checked=False, wraparound=False, fuse=True)
def _product_in_tiles(matrices: tuple[Array, Array, Array], alpha: Any, beta: Any) -> None:
    c, a, b = matrices
    count, rows, columns = c.shape
    for k, i, j in teams(count, (rows + _TILE - 1) // _TILE, (columns + _TILE - 1) // _TILE):
        top, left = i * _TILE, j * _TILE
        tile = c[k, top : top + _TILE, left : left + _TILE]
        products.multiply(tile, a[k, top : top + _TILE], b[k, :, left : left + _TILE], alpha, beta, 4)


@cache
def _product_for(rows: int, inner: int, columns: int) -> Any:
    shapes, height = ((rows, columns), (rows, inner), (inner, columns)), min(rows, 4)

    @kernel(checked=False, wraparound=False, fuse=True)
    def product(matrices: tuple[Array, Array, Array]) -> None:
        for k in teams(len(matrices[0])):
            c, a, b = _one_of_each(dense(matrices, shapes), k)
            length = inner if inner <= _LONGEST_UNROLLED_SUM else matrices[1].shape[2]
            products.multiply(c, a[:, :length], b[:length], 1, 0, height)

    return product


def matmul(c: Array, a: Array, b: Array, alpha: Any, beta: Any) -> BatchKernel:
    if max(*a.shape[1:], *b.shape[1:]) <= _TILE and (alpha, beta) == (1, 0) and _is_worth_its_own_kernel((c, a, b)):
        return BatchKernel(_product_for(*a.shape[1:], b.shape[2]), (), ())
    return BatchKernel(_product_in_tiles, (), (alpha, beta))
