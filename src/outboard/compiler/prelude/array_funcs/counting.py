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
        return _place_among(edges[1:-1], x, True)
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


@func
def _comes_after(v: Any, element: Any, is_after_equals: bool) -> Any:
    return not precedes(v, element) if is_after_equals else precedes(element, v)


@func(checked=False, wraparound=False)
def _place_among(a: Any, v: Any, is_after_equals: bool = False) -> int:
    """Where `v` would be inserted. NaN is above every number. All searches take equally many steps."""
    first, count = 0, len(a) + 1
    while count > 1:
        first += (count >> 1) & -int(_comes_after(v, a[first + (count >> 1) - 1], is_after_equals))
        count -= count >> 1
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
    if not np.ndim(v):  # a Python number must not be rounded to the type of `a`
        return np.int64(_place_among(a, np.asarray(v).dtype.type(v), is_after_equals))
    values = np.ravel(v)
    places = np.empty(len(values), np.int64)
    for i in spread(len(values)):
        places[i] = _place_among(a, values[i], is_after_equals)
    return places.reshape(np.shape(v))


@func(checked=False, wraparound=False)
def _between(x: np.float64, xp: Any, fp: Any, scale: float, left: Any, right: Any) -> Any:
    """It tries first where `x` would be if the points were even, with `scale` of them to a unit."""
    last, guess = len(xp) - 1, (x - xp[0]) * scale
    k = int(guess) if 0 < guess < last else 0
    if xp[0] <= x < xp[last] and not xp[k] <= x < xp[min(k + 1, last)]:
        k = max(_place_among(xp[:last], x, True) - 1, 0)
    x0, x1, y0, y1 = np.float64(xp[k]), xp[min(k + 1, last)], np.float64(fp[k]), fp[min(k + 1, last)]
    if x < xp[0]:
        return np.float64(fp[0] if left is None else left)
    if x >= xp[last]:
        return np.float64(fp[last] if right is None or x == xp[last] else right)
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y != y and x == x:  # an end is infinite
        y = y0 if y0 == y1 else slope * (x - x1) + y1
    return y0 if x == x0 or not last else y


@func
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = np.asarray(xp), np.asarray(fp)
    if len(knots) != len(heights) or not len(knots):
        fail(ValueError, "`xp` and `fp` must have one length, which is not 0")
    scale = (len(knots) - 1) / (np.float64(knots[-1]) - knots[0])
    if not np.ndim(x):
        return _between(np.float64(x), knots, heights, scale, left, right)
    points = np.ravel(x)
    values = np.empty(len(points))
    for i in spread(len(points)):
        values[i] = _between(np.float64(points[i]), knots, heights, scale, left, right)
    return values.reshape(np.shape(x))
