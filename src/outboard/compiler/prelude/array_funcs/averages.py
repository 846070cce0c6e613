"""Covariances, and statistics with weights or gaps."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail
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
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    c = cov(x, y, rowvar)
    widths = np.sqrt(np.diag(c).real)
    c = c / widths[:, None] / widths
    if isinstance(c[:0].sum(), np.floating):
        return np.clip(c, -1, 1)
    return np.clip(c.real, -1, 1) + 1j * np.clip(c.imag, -1, 1)


@func
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    x, w = np.asarray(a), np.asarray(weights)
    t = np.result_type(inexact(x), w.dtype)
    if w.ndim == x.ndim:
        is_alike, along, values = w.shape == x.shape, axis, x
    else:
        along, values = -1, np.moveaxis(x, axis, -1)
        is_alike = w.shape == values.shape[-1:]
    if not is_alike:
        fail(ValueError, "the weights of an average must have the shape of the array, or the length of its axis")
    total = np.sum(w.astype(t), along)
    if np.any(total == 0):
        fail(ZeroDivisionError, "the weights of an average sum to zero")
    return np.sum(values.astype(t) * w.astype(t), along) / total


@func
def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(a == a, a, 0), axis, keepdims=keepdims)


@func
def _may_hold_nan(a: Any) -> bool:
    return isinstance(a.dtype.type(0), np.inexact)


@func
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not _may_hold_nan(a):  # a sum of integers might overflow
        return np.mean(a, axis, keepdims=keepdims)
    sums = nansum(a, axis, keepdims=keepdims)
    return np.divide(sums, np.sum(a == a, axis, keepdims=keepdims)).astype(inexact(a))


@func
def nanvar(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    gaps = np.where(a == a, np.abs(a - nanmean(a, axis, keepdims=True)), 0)
    sums, freedom = np.sum(gaps * gaps, axis, keepdims=keepdims), np.sum(a == a, axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, np.divide(sums, freedom), np.nan).astype(sums.dtype)


@func
def nanstd(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@func
def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not _may_hold_nan(a):
        return np.max(a, axis, keepdims=keepdims)
    most = np.max(np.where(a == a, a, -np.inf), axis, keepdims=keepdims)
    return np.where(np.any(a == a, axis, keepdims=keepdims), most, np.nan)


@func
def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not _may_hold_nan(a):
        return np.min(a, axis, keepdims=keepdims)
    return -nanmax(-a, axis, keepdims=keepdims)


@func
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
