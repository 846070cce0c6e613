"""What a kernel's array expressions hand over: see compiler/ir/messages.py. The first arguments take the results.

They are NumPy's arrays on `cpu`, where NumPy does the work, and the device's own elsewhere.
"""

from typing import Any

import numpy as np

from outboard.algorithms import linalg
from outboard.algorithms.compaction import compact
from outboard.algorithms.scans import scan


def _library(array: Any) -> Any:
    return np.linalg if isinstance(array, np.ndarray) else linalg


def matmul(out: Any, a: Any, b: Any) -> None:
    if not isinstance(out, np.ndarray):
        linalg.matmul(a, b, out)
        return
    if a.ndim > 2 == b.ndim and a.flags.c_contiguous:  # one product, where NumPy would make many
        a, out = a.reshape(-1, a.shape[-1]), out.reshape(-1, b.shape[-1])
    with np.errstate(all="ignore"):
        np.matmul(a, b, out=out)


def cholesky(out: Any, a: Any) -> None:
    out[...] = _library(a).cholesky(a)


def inv(out: Any, a: Any) -> None:
    out[...] = _library(a).inv(a)


def solve(out: Any, a: Any, b: Any) -> None:
    out[...] = _library(a).solve(a, b)


def slogdet(sign: Any, logarithm: Any, a: Any) -> None:
    sign[...], logarithm[...] = _library(a).slogdet(a)


def cumsum(out: Any, x: Any) -> None:
    scan(out, x)


def flatnonzero(out: Any, flags: Any) -> None:
    if isinstance(out, np.ndarray):
        out[...] = np.flatnonzero(flags)
    elif len(out):
        positions = out.device.empty(flags.size, np.int64)
        compact(positions, out.device.array(flags).reshape(-1))
        out[...] = positions[: len(out)]
