"""Histograms, counts, and searches among sorted numbers."""

import math
from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread


@func
def histogram(a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None) -> tuple[Any, Any]:
    values = a.ravel()
    if isinstance(bins, np.ndarray):
        edges = bins
        if (edges[:-1] > edges[1:]).any():
            fail(ValueError, "`bins` must increase monotonically, when an array")
    else:
        edges = _even_edges(values, bins, range)
    count = len(edges) - 1
    if weights is None:
        counts = np.zeros(count, np.int64)
    else:
        shares, counts = weights.ravel(), np.zeros(count, weights.dtype)
        if weights.shape != a.shape:
            fail(ValueError, "weights should have the same shape as a")
    low, high = edges[0], edges[-1]
    scale = count / (np.float64(high) - low)
    doubt = 8 * np.finfo(np.result_type(edges.dtype, np.float32)).eps * (count + scale * max(abs(low), abs(high)))
    for i in spread(len(values)):
        x = values[i]
        if low <= x <= high:
            if isinstance(bins, np.ndarray):
                k = _bin_among(edges, x)
            else:
                k = _bin_near(edges, x, (np.float64(x) - low) * scale, doubt)
            counts[k] += 1 if weights is None else shares[i]
    if density:
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges


@func
def _even_edges(values: Any, bins: int, ends: Any) -> Any:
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
def _bin_among(edges: Any, x: Any) -> int:
    first, stop = 0, len(edges) - 1
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (middle, stop) if edges[middle] <= x else (first, middle)
    return first


@func
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if len(x) and x.min() < 0:
        fail(ValueError, "the numbers to count must not be negative")
    counts = np.zeros(max(int(x.max()) + 1 if len(x) else 0, minlength), np.int64 if weights is None else np.float64)
    add_at(counts, x, 1 if weights is None else weights)
    return counts


@func
def add_at(a: Any, indices: Any, b: Any) -> None:
    """`np.add.at`, for one array of indices or a tuple of them."""
    given = indices if isinstance(indices, tuple) else (indices,)
    shape = np.shape(sum(np.zeros_like(line, np.int8) for line in given) if len(given) > 1 else given[0])
    rest = a.shape[len(given) :]
    lines = tuple(np.ravel(np.broadcast_to(line, shape)) for line in given) if len(given) > 1 else (np.ravel(given[0]),)
    terms = np.broadcast_to(b, shape + rest).reshape((len(lines[0]), *rest)) if isinstance(b, np.ndarray) else None
    for i in spread(len(lines[0])):
        a[tuple(line[i] for line in lines)] += b if terms is None else terms[i]


@func
def _place_among(a: Any, v: Any) -> int:
    """Of the first element that is not below `v`. NaN is above every number."""
    first, stop = 0, len(a)
    while first < stop:
        middle = (first + stop) // 2
        first, stop = (middle + 1, stop) if a[middle] < v or v != v and a[middle] == a[middle] else (first, middle)
    return first


@func
def searchsorted(a: Any, v: Any) -> Any:
    if not isinstance(v, np.ndarray):
        return np.int64(_place_among(a, v))
    values = v.ravel()
    places = np.empty(len(values), np.int64)
    for i in spread(len(values)):
        places[i] = _place_among(a, values[i])
    return places.reshape(v.shape)


@func
def _between(x: float, xp: Any, fp: Any) -> Any:
    k = _place_among(xp, x)
    while k < len(xp) and xp[k] <= x:
        k += 1
    if x != x or k == 0 or k == len(xp) or xp[k - 1] == x:
        return np.float64(x if x != x and len(xp) > 1 else fp[max(k - 1, 0)])
    return (np.float64(fp[k]) - fp[k - 1]) / (np.float64(xp[k]) - xp[k - 1]) * (np.float64(x) - xp[k - 1]) + fp[k - 1]


@func
def interp(x: Any, xp: Any, fp: Any) -> Any:
    if len(xp) != len(fp) or not len(xp):
        fail(ValueError, "`xp` and `fp` must have one length, which is not 0")
    if not isinstance(x, np.ndarray):
        return _between(x, xp, fp)
    points = x.ravel()
    values = np.empty(len(points))
    for i in spread(len(points)):
        values[i] = _between(points[i], xp, fp)
    return values.reshape(x.shape)
