"""Covariances, and means with weights or gaps."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.prelude.array_funcs.elements import inexact


@func
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    x = m if rowvar or m.ndim == 1 else m.T
    x = x if y is None else np.vstack((x, y if rowvar or y.ndim == 1 else y.T))
    x = np.asarray(x, np.result_type(x.dtype, np.float64))
    x = x - x.mean(axis=-1, keepdims=True)
    freedom = max(x.shape[-1] - (1 - bias if ddof is None else ddof), 0)
    return x @ (x.T if isinstance(x[:0].sum(), np.floating) else x.T.conj()) * (1 / float(freedom))


@func
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if weights.ndim == a.ndim:
        return np.sum(a * weights, axis) / np.sum(weights, axis)
    return np.sum(np.moveaxis(a, axis, -1) * weights, -1) / np.sum(weights)


@func
def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(a == a, a, 0), axis, keepdims=keepdims)


@func
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    sums = nansum(a, axis, keepdims=keepdims)
    return np.divide(sums, np.sum(a == a, axis, keepdims=keepdims)).astype(inexact(a))
