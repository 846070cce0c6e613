"""Differences, integrals, margins and convolutions on a regular grid."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread
from outboard.compiler.prelude.array_funcs.elements import inexact


@func
def trapezoid(y: Any, x: Any = None, dx: float = 1.0, axis: int = -1) -> Any:
    heights = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    return np.sum(widths * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)


@func
def _slopes(f: Any, spacing: Any, axis: int) -> Any:
    """`spacing` is an even step, or the coordinates."""
    slopes = np.empty(f.shape, inexact(f))
    out, g = np.moveaxis(slopes, axis, 0), np.asarray(np.moveaxis(f, axis, 0), inexact(f))
    if len(g) < 2:
        fail(ValueError, "a gradient needs at least 2 elements along its axis")
    if np.ndim(spacing):
        if len(spacing) != len(g):
            fail(ValueError, "the coordinates of a gradient must be as many as the elements along its axis")
        h = np.diff(np.asarray(spacing, inexact(spacing)))
        first, last, is_even = float(h[0]), float(h[-1]), (h == h[0]).all()
        if not is_even:
            gaps = h.reshape((-1, *tuple(1 for _ in g.shape[1:])))
            p, q = gaps[:-1], gaps[1:]
            out[1:-1] = -q / (p * (p + q)) * g[:-2] + (q - p) / (p * q) * g[1:-1] + p / (q * (p + q)) * g[2:]
    else:
        first, last, is_even = float(spacing), float(spacing), True
    if is_even:  # so a NaN does not spoil the slope at its own place
        out[1:-1] = (g[2:] - g[:-2]) / (2.0 * first)
    out[0], out[-1] = (g[1] - g[0]) / first, (g[-1] - g[-2]) / last
    return slopes


@func
def gradient(f: Any, *steps: Any, axis: Any = None) -> Any:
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
    return _convolution(np.asarray(a), np.asarray(v), mode, False)


@func
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _convolution(np.asarray(a), np.conj(np.asarray(v)[::-1]).astype(np.asarray(v).dtype), mode, len(a) < len(v))


@func
def _convolution(a: Any, v: Any, mode: Any, is_late: bool) -> Any:
    """Where `same` has no exact middle, it starts one later if `is_late`."""
    if mode not in ("full", "same", "valid") or not len(a) or not len(v):
        fail(ValueError, "this needs two vectors with elements, and the mode full, same or valid")
    t = np.result_type(a.dtype, v.dtype)
    x, w = np.asarray(a, t), np.asarray(v, t)
    shorter, longer = min(len(x), len(w)), max(len(x), len(w))
    margin = shorter - 1 if mode == "full" else (shorter - is_late) // 2 if mode == "same" else 0
    sums = np.empty(longer + (shorter - 1 if mode == "full" else 0 if mode == "same" else 1 - shorter), t)
    if len(x) >= len(w):  # they cannot trade names, since one may be an item's own
        _slide(sums, x, w, margin)
    else:
        _slide(sums, w, x, margin)
    return sums


@func
def _slide(sums: Any, x: Any, w: Any, margin: int) -> None:
    for i in spread(len(sums)):
        total = sums.dtype.type(0)
        for k in range(len(w)):
            if 0 <= i + k - margin < len(x):
                total += x[i + k - margin] * w[len(w) - 1 - k]
        sums[i] = total
