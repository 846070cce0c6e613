"""Functions that make indices, or put elements in other places."""

import math
from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail


@func
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@func
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@func
def argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), 1)


@func
def _along(n: int, axis: int, rank: int) -> Any:
    """The indices of one axis, shaped to broadcast with the others."""
    return np.arange(n).reshape(tuple(n if k == axis else 1 for k in range(rank)))


@func
def indices(dimensions: Any, dtype: Any = np.int64) -> Any:
    made = np.empty((len(dimensions), *dimensions), dtype)
    for axis in tuple(k for k in range(len(dimensions))):
        made[axis] = _along(dimensions[axis], axis, len(dimensions))
    return made


@func
def triu_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k <= np.arange(n if m is None else m))


@func
def tril_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k >= np.arange(n if m is None else m))


@func
def diag_indices(n: int, ndim: int = 2) -> Any:
    line = np.arange(n)
    return tuple(line for _ in range(ndim))


@func
def unravel_index(indices: Any, shape: Any) -> Any:
    if isinstance(np.sum(indices), np.inexact):
        fail(TypeError, "the indices must be integers")
    if np.any((indices < 0) | (indices >= math.prod(shape))):
        fail(ValueError, "an index is out of bounds for an array of size {0}", math.prod(shape))
    return tuple(np.int64(indices) // math.prod(shape[k + 1 :]) % shape[k] for k in range(len(shape)))


@func
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    if indices.ndim != arr.ndim:
        fail(ValueError, "`indices` and `arr` must have the same number of dimensions")
    lines = np.moveaxis(arr, axis, -1)
    others = tuple(_along(lines.shape[k], k, arr.ndim) for k in range(arr.ndim - 1))
    return np.moveaxis(lines[(*others, np.moveaxis(indices, axis, -1))], -1, axis)


@func
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Into a tuple, where NumPy gives a list."""
    rows = np.moveaxis(ary, axis, 0)
    if isinstance(indices_or_sections, tuple):
        cuts = (0, *indices_or_sections, len(rows))
    else:
        if len(rows) % indices_or_sections:
            fail(ValueError, "array split does not result in an equal division")
        cuts = tuple(k * (len(rows) // indices_or_sections) for k in range(indices_or_sections + 1))
    return tuple(np.moveaxis(rows[cuts[k] : cuts[k + 1]], 0, axis) for k in range(len(cuts) - 1))


@func
def kron(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.asarray(a) * np.asarray(b)
    if np.ndim(a) != np.ndim(b):
        return kron(np.asarray(a)[None], b) if np.ndim(a) < np.ndim(b) else kron(a, np.asarray(b)[None])
    rank = np.ndim(a)
    left, right = tuple(2 * k + 1 for k in range(rank)), tuple(2 * k for k in range(rank))
    shape = tuple(np.shape(a)[k] * np.shape(b)[k] for k in range(rank))
    return (np.expand_dims(a, left) * np.expand_dims(b, right)).reshape(shape)
