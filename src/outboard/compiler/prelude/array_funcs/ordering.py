"""Sorting, and the statistics that follow from an order."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread


def has_library() -> bool:
    """True at a kernel's top level on `cpu`. The front end gives this and the next their meanings."""
    raise NotImplementedError


def sort_by_library(out: Any, keys: Any, gives_order: bool, is_stable: bool, /) -> None:
    """Fills a new array with `keys` sorted along their last axis, or with that order."""
    raise NotImplementedError


@func(checked=True, wraparound=True)
def precedes(x: Any, y: Any) -> Any:
    """NaN comes last."""
    return (x < y) | ((y != y) & (x == x))


@func
def sort_by_network(keys: Any, values: Any = None, values_break_ties: bool = False) -> None:
    """A bitonic network along the last axis, which moves `values` with `keys`.

    Each block is first compared with its own mirror image, so every comparison points up and any length will do.
    """
    n, half = keys.shape[-1], 1
    index: Any
    while half < n:
        distance = half
        while distance:
            for index in spread(*keys.shape[:-1], (n + 2 * distance - 1) // (2 * distance) * distance):
                line, pair = (index[:-1], index[-1]) if keys.ndim > 1 else ((), index)
                i = 2 * pair - (pair & distance - 1)
                j = i ^ (2 * half - 1 if distance == half else distance)
                if j < n:
                    _exchange(keys, values, (*line, i), (*line, j), values_break_ties)
            distance >>= 1
        half *= 2


@func
def _exchange(keys: Any, values: Any, i: Any, j: Any, values_break_ties: bool) -> None:
    is_reversed = precedes(keys[j], keys[i])
    if values_break_ties:
        is_reversed |= (not precedes(keys[i], keys[j])) & (values[j] < values[i])
    if is_reversed:
        keys[i], keys[j] = keys[j], keys[i]
        if values is not None:
            values[i], values[j] = values[j], values[i]


@func
def _asks_for_stability(kind: Any, stable: Any) -> bool:
    if kind not in (None, "quicksort", "heapsort", "mergesort", "stable"):
        fail(ValueError, "the kinds of a sort are quicksort, heapsort, mergesort and stable")
    return kind in ("mergesort", "stable") or (False if stable is None else bool(stable))


@func
def _sort_into(out: Any, keys: Any, is_stable: bool = False) -> None:
    if has_library():
        sort_by_library(out, keys, False, is_stable)
    else:
        out[...] = keys
        sort_by_network(out)


@func
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        return sort(np.ravel(a), -1, kind, stable=stable)
    keys = np.asarray(a)
    made = np.empty_like(keys)
    _sort_into(np.moveaxis(made, axis, -1), np.moveaxis(keys, axis, -1), _asks_for_stability(kind, stable))
    return made


@func
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    is_stable = _asks_for_stability(kind, stable)
    if has_library():
        a[...] = sort(a, axis, stable=is_stable)
    else:
        sort_by_network(np.moveaxis(a, axis, -1))


@func
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        return argsort(np.ravel(a), -1, kind, stable=stable)
    keys, is_stable = np.moveaxis(np.asarray(a), axis, -1), _asks_for_stability(kind, stable)
    order = np.empty(np.shape(a), np.int64)
    places = np.moveaxis(order, axis, -1)
    if has_library():
        sort_by_library(places, keys, True, is_stable)
    else:
        places[...] = np.arange(keys.shape[-1])
        sort_by_network(keys.copy(), places, True)
    return order


@func
def _sorted_lines(a: Any, axis: Any) -> Any:
    """With `axis` last."""
    if axis is None:
        return sort(a, None)
    keys = np.moveaxis(np.asarray(a), axis, -1)
    lines = np.empty(keys.shape, keys.dtype)
    _sort_into(lines, keys)
    return lines


@func
def _with_axis(found: Any, rank: int, axis: Any, keepdims: bool) -> Any:
    """The result of a reduction, which may have axes of its own before those that were left."""
    if not keepdims:
        return found
    if axis is None:
        return np.reshape(found, (*np.shape(found), *tuple(1 for _ in range(rank))))
    return np.expand_dims(found, axis % rank - rank)


@func
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    rank, lines = np.ndim(a), _sorted_lines(a, axis)
    n, last = lines.shape[-1], lines[..., -1:]
    middle = np.where(np.any(last != last, -1), np.nan, np.mean(lines[..., (n - 1) // 2 : n // 2 + 1], -1))
    return _with_axis(middle, rank, axis, keepdims)


@func
def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """By NumPy's default method, which is linear."""
    rank, lines, shares = np.ndim(a), _sorted_lines(a, axis), np.asarray(q) if isinstance(q, tuple) else q
    if not np.all((shares >= 0) & (shares <= 1)):
        fail(ValueError, "a quantile must lie between 0 and 1, and a percentile between 0 and 100")
    n = lines.shape[-1]
    last, place = lines[..., n - 1], (n - 1) * shares
    below = place.astype(np.int64) if isinstance(place, np.ndarray) else int(place)
    rows = np.moveaxis(lines, -1, 0)
    low, high, beyond = rows[below], rows[np.minimum(below + 1, n - 1)], place % 1
    weight = np.reshape(beyond, (*np.shape(place), *tuple(1 for _ in rows.shape[1:]))) if np.ndim(place) else beyond
    if isinstance(np.sum(shares), np.floating):
        low = np.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return _with_axis(np.where(last != last, last, low), rank, axis, keepdims)


@func
def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return quantile(a, (np.asarray(q) if isinstance(q, tuple) else q) / 100, axis, keepdims=keepdims)


@func
def unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    given = np.asarray(ar)
    order = argsort(given, None, stable=return_index) if return_index or return_inverse else None
    values = sort(given, None) if order is None else given.ravel()[order]
    is_first = np.ones(len(values), np.bool_)
    is_first[1:] = (values[1:] != values[:-1]) & (values[:-1] == values[:-1])
    starts = np.flatnonzero(is_first)
    found: Any = (values[starts],)
    if return_index:
        found += (order[starts],)  # type: ignore[index]
    if return_inverse:
        inverse = np.empty(len(values), np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        found += (inverse.reshape(given.shape),)
    if return_counts:
        found += (np.diff(np.append(starts, len(values))),)
    return found if len(found) > 1 else found[0]
