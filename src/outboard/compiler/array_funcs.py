"""NumPy's functions that are made of others, written in the language."""

import math
from typing import Any

import numpy as np

from outboard.compiler.functions import Func, func
from outboard.compiler.language import fail, spread


@func
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> tuple[Any, Any]:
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
    for i in spread(len(values)):
        x = values[i]
        if low <= x <= high:
            k = (
                _bin_among(edges, x)
                if isinstance(bins, np.ndarray)
                else _bin_near(edges, x, (x - low) * (count / (high - low)))
            )
            counts[k] += 1 if weights is None else shares[i]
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
def _bin_near(edges: Any, x: Any, guess: Any) -> int:
    """The guess may be one off, by rounding. The last bin holds its upper edge."""
    last = len(edges) - 2
    k = max(min(int(guess), last), 0)
    return int(k - (x < edges[k]) + ((x >= edges[k + 1]) & (k < last)))


@func
def _bin_among(edges: Any, x: Any) -> int:
    first, stop = 0, len(edges) - 1
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (middle, stop) if edges[middle] <= x else (first, middle)
    return first


@func
def cov(m: Any, *, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    x = np.asarray(m if rowvar or m.ndim == 1 else m.T, np.result_type(m.dtype, np.float64))
    x = x - x.mean(axis=-1, keepdims=True)
    freedom = max(x.shape[-1] - (1 - bias if ddof is None else ddof), 0)
    return x @ (x.T if isinstance(x[:0].sum(), np.floating) else x.T.conj()) * (1 / float(freedom))


@func
def angle(z: Any) -> Any:
    return np.arctan2(np.imag(z), np.real(z))


@func
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@func
def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.all(isclose(a, b, rtol, atol))


ARRAY_FUNCS: dict[Any, Func[..., Any]] = {
    getattr(np, own._definition.name): own for own in (histogram, cov, angle, isclose, allclose)
}
