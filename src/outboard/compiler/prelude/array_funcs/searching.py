"""Searches among sorted numbers."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread
from outboard.compiler.prelude.array_funcs.ordering import precedes


@func
def _comes_after(v: Any, element: Any, is_after_equals: bool) -> Any:
    return not precedes(v, element) if is_after_equals else precedes(element, v)


@func(checked=False, wraparound=False)
def place_among(a: Any, v: Any, is_after_equals: bool = False) -> int:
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
        return np.int64(place_among(a, np.asarray(v).dtype.type(v), is_after_equals))
    values = np.ravel(v)
    places = np.empty(len(values), np.int64)
    for i in spread(len(values)):
        places[i] = place_among(a, values[i], is_after_equals)
    return places.reshape(np.shape(v))


@func(checked=False, wraparound=False)
def _between(x: np.float64, xp: Any, fp: Any, scale: float, left: Any, right: Any) -> Any:
    """It tries first where `x` would be if the points were even, with `scale` of them to a unit."""
    last, guess = len(xp) - 1, (x - xp[0]) * scale
    k = int(guess) if 0 < guess < last else 0
    if xp[0] <= x < xp[last] and not xp[k] <= x < xp[min(k + 1, last)]:
        k = max(place_among(xp[:last], x, True) - 1, 0)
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
