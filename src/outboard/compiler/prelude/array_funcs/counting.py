"""Histograms, counts, and searches among sorted numbers."""

import math
from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread
from outboard.compiler.prelude.array_funcs.ordering import precedes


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
    return _bin_among(edges, x) if np.ndim(bins) else _bin_near(edges, x, (np.float64(x) - low) * scale, doubt)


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
def _place_among(a: Any, v: Any, is_after_equals: bool = False) -> int:
    """Where `v` would be inserted. NaN is above every number."""
    first, stop = 0, len(a)
    while first < stop:
        middle = (first + stop) // 2
        is_later = not precedes(v, a[middle]) if is_after_equals else precedes(a[middle], v)
        first, stop = (middle + 1, stop) if is_later else (first, middle)
    return first


@func
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if side not in ("left", "right"):
        fail(ValueError, "the side of a search is left or right")
    return _places_among(np.asarray(a), v, side == "right")


@func
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    is_falling = (edges[1:] < edges[:-1]).any()
    if is_falling and (edges[1:] > edges[:-1]).any():
        fail(ValueError, "bins must be monotonically increasing or decreasing")
    places = _places_among(edges[::-1] if is_falling else edges, x, not right)
    return len(edges) - places if is_falling else places


@func
def _places_among(a: Any, v: Any, is_after_equals: bool) -> Any:
    if not np.ndim(v):
        return np.int64(_place_among(a, v, is_after_equals))
    values = np.ravel(v)
    places = np.empty(len(values), np.int64)
    for i in spread(len(values)):
        places[i] = _place_among(a, values[i], is_after_equals)
    return places.reshape(np.shape(v))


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
