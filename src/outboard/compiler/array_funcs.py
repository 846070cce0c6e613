"""NumPy's functions that are made of others, written in the language."""

import math
from typing import Any

import numpy as np

from outboard.compiler.functions import Func, func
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
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    x = m if rowvar or m.ndim == 1 else m.T
    x = x if y is None else np.vstack((x, y if rowvar or y.ndim == 1 else y.T))
    x = np.asarray(x, np.result_type(x.dtype, np.float64))
    x = x - x.mean(axis=-1, keepdims=True)
    freedom = max(x.shape[-1] - (1 - bias if ddof is None else ddof), 0)
    return x @ (x.T if isinstance(x[:0].sum(), np.floating) else x.T.conj()) * (1 / float(freedom))


@func
def angle(z: Any) -> Any:
    return np.arctan2(np.imag(z), np.real(z))


@func
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    b = b * 1.0
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@func
def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.all(isclose(a, b, rtol, atol))


@func
def array_equal(a1: Any, a2: Any) -> Any:
    return a1.shape == a2.shape and np.all(a1 == a2)


@func
def fill_diagonal(a: Any, val: Any) -> None:
    values = np.ravel(val)
    for i in spread(min(a.shape)):
        a[tuple(i for _ in range(a.ndim))] = values[i % len(values)]


@func
def append(arr: Any, values: Any) -> Any:
    return np.concatenate((np.ravel(arr), np.ravel(values)))


@func
def sinc(x: Any) -> Any:
    angles = np.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angles) / angles


@func
def nan_to_num(x: Any, *, nan: float = 0.0) -> Any:
    if x.dtype != _inexact(x):
        return np.copy(x)
    return np.where(x != x, nan, np.clip(x, np.finfo(x.dtype).min, np.finfo(x.dtype).max))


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
    return np.divide(sums, np.sum(a == a, axis, keepdims=keepdims)).astype(_inexact(a))


@func
def _inexact(a: Any) -> Any:
    """The dtype of a mean."""
    return np.divide(a.dtype.type(1), 1).dtype


@func
def atleast_2d(a: Any) -> Any:
    return a if np.ndim(a) > 1 else np.reshape(a, (1, -1))


@func
def trapezoid(y: Any, x: Any = None, dx: float = 1.0, axis: int = -1) -> Any:
    heights = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    return np.sum(widths * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)


@func
def _slopes(f: Any, h: float, axis: int) -> Any:
    slopes = np.empty(f.shape, _inexact(f))
    out, g = np.moveaxis(slopes, axis, 0), np.asarray(np.moveaxis(f, axis, 0), _inexact(f))
    if len(g) < 2:
        fail(ValueError, "a gradient needs at least 2 elements along its axis")
    out[1:-1] = (g[2:] - g[:-2]) / (2.0 * h)
    out[0], out[-1] = (g[1] - g[0]) / h, (g[-1] - g[-2]) / h
    return slopes


@func
def gradient(f: Any, *steps: Any, axis: Any = None) -> Any:
    """For even steps."""
    axes = tuple(k for k in range(f.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    found = tuple(_slopes(f, steps[k % len(steps)] if len(steps) else 1.0, axes[k]) for k in range(len(axes)))
    return found if len(axes) > 1 else found[0]


@func
def _folded_in(k: int, n: int, mode: Any) -> int:
    """The index that a mode of `np.pad` takes for `k`, on an axis of `n`."""
    if mode == "wrap":
        return k % n
    if mode == "edge":
        return max(min(k, n - 1), 0)
    period = max(2 * n - (2 if mode == "reflect" else 0), 1)
    return min(k % period, period - k % period - (0 if mode == "reflect" else 1))


@func
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "wrap", "edge", "reflect", "symmetric"):
        fail(ValueError, "the modes of `np.pad` in a kernel are constant, wrap, edge, reflect and symmetric")
    widths = np.broadcast_to(
        np.array(pad_width if isinstance(pad_width, tuple) else (pad_width,)), (array.ndim, 2)
    ).copy()
    if widths.min() < 0 or mode != "constant" and not array.size:
        fail(ValueError, "`np.pad` needs widths that are not negative, and elements to repeat")
    made = np.empty(tuple(array.shape[k] + widths[k, 0] + widths[k, 1] for k in range(array.ndim)), array.dtype)
    _inside(made, widths, 0)[...] = array
    for axis in tuple(k for k in range(array.ndim)):
        lines, before, n = np.moveaxis(made, axis, 0), widths[axis, 0], array.shape[axis]
        for j in range(len(lines) - n):
            k = j if j < before else j + n
            lines[k] = constant_values if mode == "constant" else lines[before + _folded_in(k - before, n, mode)]
    return made


@func
def _inside(a: Any, widths: Any, axis: int) -> Any:
    if axis == a.ndim:
        return a
    return _inside(
        np.swapaxes(np.swapaxes(a, 0, axis)[widths[axis, 0] : a.shape[axis] - widths[axis, 1]], 0, axis),
        widths,
        axis + 1,
    )


@func
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    if mode not in ("full", "same", "valid") or not len(a) or not len(v):
        fail(ValueError, "`np.convolve` needs two vectors with elements, and the mode full, same or valid")
    t = np.result_type(a.dtype, v.dtype)
    x, w = np.asarray(a, t), np.asarray(v, t)
    x, w = (x, w) if len(x) >= len(w) else (w, x)
    margin = len(w) - 1 if mode == "full" else len(w) // 2 if mode == "same" else 0
    count = len(x) + (len(w) - 1 if mode == "full" else 0 if mode == "same" else 1 - len(w))
    sums = np.empty(count, t)
    for i in spread(count):
        total = t.type(0)
        for k in range(len(w)):
            if 0 <= i + k - margin < len(x):
                total += x[i + k - margin] * w[len(w) - 1 - k]
        sums[i] = total
    return sums


CHANGING = np.add.at, np.copyto, np.fill_diagonal  # their first argument
_MORE = average, nansum, nanmean, atleast_2d, trapezoid, gradient, pad, convolve
_NAMED = histogram, cov, angle, isclose, allclose, array_equal, fill_diagonal, append, sinc, nan_to_num
ARRAY_FUNCS: dict[Any, Func[..., Any]] = {
    **{getattr(np, own._definition.name): own for own in (*_NAMED, *_MORE, bincount, searchsorted, interp)},
    np.add.at: add_at,
}
