"""Histograms, and other updates of the elements that the data choose."""

import math
from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread
from outboard.compiler.prelude.array_funcs.searching import place_among


@func
def histogram(a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None) -> tuple[Any, Any]:
    values = a.ravel()
    edges = _edges(values, bins, range)
    count = len(edges) - 1
    if weights is None:
        counts = np.zeros(count, np.int64)
    else:
        shares, counts = weights.ravel(), np.zeros(count, weights.dtype)
        if weights.shape != a.shape:
            fail(ValueError, "weights should have the same shape as a")
    span = _span(edges)
    for i in spread(len(values)):
        if span[0] <= values[i] <= span[1]:
            counts[_bin_of(values[i], bins, edges, span)] += 1 if weights is None else shares[i]
    if density:
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges


@func
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None) -> Any:
    if x.ndim != 1 or x.shape != y.shape or weights is not None and weights.shape != x.shape:
        fail(ValueError, "x, y and any weights must be vectors of one length")
    if isinstance(bins, np.ndarray) and len(bins) <= 2:  # NumPy would not take it for edges
        fail(ValueError, "an array as `bins` must have 3 edges or more; write the bins of x and of y as a tuple")
    x_bins, y_bins = bins if isinstance(bins, tuple) and len(bins) == 2 else (bins, bins)
    t = np.result_type(x.dtype, y.dtype) if range is None else np.float64
    x_edges = _edges(np.asarray(x, t), x_bins, None if range is None else range[0])
    y_edges = _edges(np.asarray(y, t), y_bins, None if range is None else range[1])
    counts, across, along = np.zeros((len(x_edges) - 1, len(y_edges) - 1)), _span(x_edges), _span(y_edges)
    for i in spread(len(x)):
        if across[0] <= x[i] <= across[1] and along[0] <= y[i] <= along[1]:
            cell = _bin_of(x[i], x_bins, x_edges, across), _bin_of(y[i], y_bins, y_edges, along)
            counts[cell] += 1 if weights is None else weights[i]
    if density:
        counts /= counts.sum() * np.diff(x_edges)[:, None] * np.diff(y_edges)
    return counts, x_edges, y_edges


@func
def _span(edges: Any) -> Any:
    """The ends; and if the bins are even, those to a unit, and what rounding may add to a place among them."""
    low, high, count = edges[0], edges[-1], len(edges) - 1
    scale = count / (np.float64(high) - low)
    doubt = 8 * np.finfo(np.result_type(edges.dtype, np.float32)).eps * (count + scale * max(abs(low), abs(high)))
    return low, high, scale, doubt


@func
def _bin_of(x: Any, bins: Any, edges: Any, span: Any) -> int:
    low, _, scale, doubt = span
    if np.ndim(bins):
        return place_among(edges[1:-1], x, True)
    return _bin_near(edges, x, (np.float64(x) - low) * scale, doubt)


@func
def _edges(values: Any, bins: Any, ends: Any) -> Any:
    if np.ndim(bins):
        edges = np.asarray(bins)
        if (edges[:-1] > edges[1:]).any():
            fail(ValueError, "`bins` must increase monotonically, when an array")
        return edges
    if bins < 1:
        fail(ValueError, "`bins` must be positive, when an integer")
    kind = np.result_type(values.dtype, np.float32) if isinstance(values[:0].sum(), np.floating) else np.float64
    low, high = 0.0, 1.0
    if ends is not None:
        low, high = float(ends[0]), float(ends[1])
    elif len(values):
        low, high = math.inf, -math.inf
        for i in spread(len(values)):
            low = min(low, float(values[i]))
            high = max(high, float(values[i]))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        fail(ValueError, "the range of a histogram must be finite, and must not end before it starts")
    if low == high:
        low, high = low - 0.5, high + 0.5
    if ends is None and kind == np.float32:
        return np.linspace(np.float32(low), np.float32(high), bins + 1, dtype=kind)
    return np.linspace(low, high, bins + 1, dtype=kind)


@func(checked=False, wraparound=False)
def _bin_near(edges: Any, x: Any, guess: float, doubt: float) -> int:
    """Near an edge, the guess may be one off by rounding. The last bin holds its upper edge."""
    last = len(edges) - 2
    k = max(min(int(guess), last), 0)
    if doubt < guess - k < 1 - doubt:
        return k
    return int(k - (x < edges[k]) + ((x >= edges[k + 1]) & (k < last)))


@func
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if len(x) and x.min() < 0:
        fail(ValueError, "the numbers to count must not be negative")
    counts = np.zeros(max(int(x.max()) + 1 if len(x) else 0, minlength), np.int64 if weights is None else np.float64)
    add_at(counts, x, 1 if weights is None else weights)
    return counts


@func
def _update_at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    """For one array of indices or a tuple of them."""
    given = indices if isinstance(indices, tuple) else (indices,)
    shape = np.shape(sum(np.zeros_like(line, np.int8) for line in given) if len(given) > 1 else given[0])
    rest = a.shape[len(given) :]
    lines = tuple(np.ravel(np.broadcast_to(line, shape)) for line in given) if len(given) > 1 else (np.ravel(given[0]),)
    terms = np.broadcast_to(b, shape + rest).reshape((len(lines[0]), *rest)) if isinstance(b, np.ndarray) else None
    for i in spread(len(lines[0])):
        k, term = tuple(line[i] for line in lines), b if terms is None else terms[i]
        if ufunc is np.add:
            a[k] += term
        elif ufunc is np.maximum:
            a[k] = np.maximum(a[k], term)
        else:
            a[k] = np.minimum(a[k], term)


@func
def add_at(a: Any, indices: Any, b: Any) -> None:
    _update_at(np.add, a, indices, b)


@func
def maximum_at(a: Any, indices: Any, b: Any) -> None:
    _update_at(np.maximum, a, indices, b)


@func
def minimum_at(a: Any, indices: Any, b: Any) -> None:
    _update_at(np.minimum, a, indices, b)
