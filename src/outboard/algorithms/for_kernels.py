"""What a kernel's array expressions hand over: see compiler/ir/messages.py. The first arguments take the results.

On `cpu` they are NumPy's arrays, and NumPy does the work unless the matrices are many and small. Elsewhere they are
the device's own.
"""

from functools import partial
from typing import Any

import numpy as np

from outboard.algorithms import linalg
from outboard.algorithms.compaction import compact
from outboard.algorithms.scans import scan
from outboard.compiler.functions import func
from outboard.compiler.language import lanes, teams
from outboard.runtime.kernels import kernel
from outboard.runtime.threads import threads

_SMALL, _MANY = 16, 1000  # the side of a matrix, and their number
_FEW_ROWS, _BEYOND_CACHE = 12, 8 << 20  # bytes
_DEPTH, _WIDTH = 8, 512  # rows that are read side by side, and the least that a thread takes of each


def _library(out: Any, a: Any) -> Any:
    if a.ndim == 2:
        return np.linalg if isinstance(a, np.ndarray) else linalg
    is_batch = (
        max(*a.shape[-2:], *out.shape[a.ndim - 2 :], 0) <= _SMALL and a.size >= _MANY * a.shape[-1] * a.shape[-2] > 0
    )
    return np.linalg if isinstance(a, np.ndarray) and not is_batch else linalg


@kernel(checked=False, wraparound=False, fuse=True)
def _few_rows(out: Any, a: Any, b: Any, rows: tuple[None, ...], width: int) -> None:
    """It reads `b` once, where BLAS would copy it first. `rows` has an item for each row of `a`."""
    depth, columns = b.shape
    for piece in teams((columns + width - 1) // width):
        part = b[:, piece * width : (piece + 1) * width]
        sums = out[:, piece * width : (piece + 1) * width]
        for i, j in lanes(*sums.shape):
            sums[i, j] = 0
        for top in range(0, depth - depth % _DEPTH, _DEPTH):
            _add_product(sums, a[:, top:], part[top:], len(rows), _DEPTH)
        for top in range(depth - depth % _DEPTH, depth):
            _add_product(sums, a[:, top:], part[top:], len(rows), 1)


@func
def _add_product(sums: Any, a: Any, b: Any, rows: int, depth: int) -> None:
    for j in lanes(sums.shape[1]):
        column = tuple(b[k, j] for k in range(depth))
        for i in range(rows):
            total = sums[i, j]
            for k in range(depth):
                total += a[i, k] * column[k]
            sums[i, j] = total


def matmul(out: Any, a: Any, b: Any) -> None:
    if isinstance(out, np.ndarray) and a.ndim > 2 == b.ndim and a.flags.c_contiguous:  # one product, and not many
        a, out = a.reshape(-1, a.shape[-1]), out.reshape(-1, b.shape[-1])
    if _library(out, a) is linalg:
        linalg.matmul(a, b, out)
    elif (
        out.ndim == 2
        and len(a) <= _FEW_ROWS
        and b.nbytes > _BEYOND_CACHE
        and b.flags.c_contiguous
        and b.dtype.kind == "f"
        and b.shape[1] >= _WIDTH
    ):
        _few_rows(out, a, b, (None,) * len(a), max(_WIDTH, -(-b.shape[1] // threads())))
    else:
        with np.errstate(all="ignore"):
            np.matmul(a, b, out=out)


def cholesky(out: Any, a: Any) -> None:
    out[...] = _library(out, a).cholesky(a)


def inv(out: Any, a: Any) -> None:
    out[...] = _library(out, a).inv(a)


def solve(out: Any, a: Any, b: Any) -> None:
    out[...] = _library(out, a).solve(a, b)


def qr(q: Any, r: Any, a: Any) -> None:
    q[...], r[...] = (np.linalg if isinstance(a, np.ndarray) else linalg).qr(a)


def slogdet(sign: Any, logarithm: Any, a: Any) -> None:
    sign[...], logarithm[...] = _library(a, a).slogdet(a)


def cumsum(out: Any, x: Any) -> None:
    scan(out, x)


def flatnonzero(out: Any, flags: Any) -> None:
    if isinstance(out, np.ndarray):
        out[...] = np.flatnonzero(flags)
    elif len(out):
        positions = out.device.empty(flags.size, np.int64)
        compact(positions, out.device.array(flags).reshape(-1))
        out[...] = positions[: len(out)]


def sort(out: Any, keys: Any, stable: bool = False) -> None:
    """Only `cpu` hands over its sorts."""
    out[...] = keys
    out.sort(stable=stable or out.itemsize == 1)  # NumPy then sorts by counting


def argsort(out: Any, keys: Any, stable: bool = False) -> None:
    out[...] = keys.argsort(stable=stable or keys.itemsize == 1)


stable_sort, stable_argsort = partial(sort, stable=True), partial(argsort, stable=True)
