"""Histograms and scatter-adds. Where the bins are few, each team fills a copy of its own, and adds that in once."""

import math
from typing import Any

import numpy as np

from outboard.algorithms.operands import agree, require_alike, require_apart, start_of, teams_for, vectors
from outboard.compiler.functions import func, routine
from outboard.compiler.language import (
    atomic_add,
    checks_bounds,
    lanes,
    lanes_are_threads,
    parallel,
    prefetch,
    scratch,
    teams,
)
from outboard.compiler.structs import struct
from outboard.runtime.devices import Array
from outboard.runtime.kernels import kernel

_AHEAD, _BLOCK = 256, 64  # items
_MOST_BINS = 2**31 - 2


@struct
class _Listed:
    items: Array

    def bin_of(self, i: int, bins: int) -> Any:
        return self.items[i]


@struct
class _Even:
    items: Array
    low: float
    high: float

    @func(fuse=False)
    def bin_of(self, i: int, bins: int) -> Any:
        """The edges are those of `np.linspace`, to the bit. `bins` stands for no bin."""
        x, step = float(self.items[i]), (self.high - self.low) / bins
        edge = np.rint((x - self.low) * (bins / (self.high - self.low)))  # the nearest
        found = edge - (1.0 if x < edge * step + self.low else 0.0)
        is_inside = (self.low <= x) & (x <= self.high)
        return min(np.int32(found if is_inside else float(bins)), np.int32(bins) - np.int32(is_inside))


@func
def _add_directly(out: Array, where: Any, weights: Array | None, first: int, stop: int) -> None:
    for item in lanes(stop - first):
        k = where.bin_of(first + item, len(out))
        if k != len(out):
            atomic_add(out, k, 1 if weights is None else weights[first + item])


@func
def _fill(own: Array, where: Any, weights: Array | None, first: int, stop: int) -> None:
    """The last of `own` takes the items without a bin."""
    found = scratch(_BLOCK, np.int32)
    whole = 0 if lanes_are_threads() else (stop - first) // _BLOCK
    for block in range(whole):  # a processor counts faster from memory than out of its vector lanes
        start = first + block * _BLOCK
        for item in lanes(_BLOCK):
            prefetch(where.items, start + item + _AHEAD)
            found[item] = where.bin_of(start + item, len(own) - 1)
        for run in range(_BLOCK // 16):
            for item in range(16):
                own[found[16 * run + item]] += 1 if weights is None else weights[start + 16 * run + item]
    rest = first + whole * _BLOCK
    for item in lanes(stop - rest):
        atomic_add(own, where.bin_of(rest + item, len(own) - 1), 1 if weights is None else weights[rest + item])


@kernel(checked=False, wraparound=False)
def _accumulate(out: Array, where: Any, weights: Array | None, n: int, parts: int) -> None:
    bins = len(out)
    if bins > min(4 * n // parts, _MOST_BINS):
        for part in teams(parts):
            _add_directly(out, where, weights, start_of(n, part, parts), start_of(n, part + 1, parts))
        return
    for part in teams(parts):
        own = scratch(bins + 1, out.dtype)
        for k in lanes(bins + 1):
            own[k] = 0
        _fill(own, where, weights, start_of(n, part, parts), start_of(n, part + 1, parts))
        for k in lanes(bins):
            if own[k] != 0:
                atomic_add(out, k, own[k])


@kernel(checked=False, wraparound=False)
def _first_stray(indices: Array, bins: int) -> int:
    first = len(indices)
    for i in parallel(len(indices)):
        if (indices[i] < 0) | (indices[i] >= bins):
            first = min(first, i)
    return first


@func
def _scatter_add_in_team(out: Array, indices: Array, values: Array | None = None) -> None:
    if checks_bounds() and values is not None:
        agree(values.shape, (len(indices),))
    for i in lanes(len(indices)):
        atomic_add(out, indices[i], 1 if values is None else values[i])


@routine(_scatter_add_in_team)
def scatter_add(out: Any, indices: Any, values: Any = None) -> None:
    """out[indices[i]] += values[i], or 1, for every i, however often an index recurs."""
    out, indices, values = vectors("scatter_add", out=out, indices=indices, values=values)
    require_alike("scatter_add", indices=indices, values=values)
    require_apart("scatter_add", out, indices, values)
    _require_addable("scatter_add", out, values)
    if getattr(indices.dtype, "kind", "") not in ("i", "u"):
        raise TypeError(f"ob.scatter_add needs integer indices, not {indices.dtype}")
    if (stray := _first_stray(indices, len(out))) < len(indices):
        raise IndexError(f"ob.scatter_add: indices[{stray}] is {indices[stray]}, but `out` has {len(out)} elements")
    _accumulate(out, _Listed(indices), values, len(indices), teams_for(indices))


@func
def _histogram_in_team(counts: Array, x: Array, low: float, high: float, weights: Array | None = None) -> None:
    if checks_bounds() and weights is not None:
        agree(weights.shape, (len(x),))
    _add_directly(counts, _Even(x, float(low), float(high)), weights, 0, len(x))


@routine(_histogram_in_team)
def histogram(counts: Any, x: Any, low: float, high: float, weights: Any = None) -> None:
    """Adds to `counts` what `np.histogram(x, len(counts), (low, high), weights=weights)` gives."""
    counts, x, weights = vectors("histogram", counts=counts, x=x, weights=weights)
    require_alike("histogram", x=x, weights=weights)
    require_apart("histogram", counts, x, weights)
    _require_addable("histogram", counts, weights)
    if not 0 < len(counts) <= _MOST_BINS:
        raise ValueError(f"ob.histogram takes 1 to {_MOST_BINS} bins, not {len(counts)}")
    low, high = float(low), float(high)
    if not (math.isfinite(high - low) and (high - low) / len(counts) > 4 * math.ulp(max(abs(low), abs(high)))):
        raise ValueError(f"ob.histogram cannot cut {low} to {high} into {len(counts)} bins; give a finite, wider range")
    _accumulate(counts, _Even(x, low, high), weights, len(x), teams_for(x))


def _require_addable(name: str, out: Any, values: Any) -> None:
    if values is not None and not np.can_cast(values.dtype, out.dtype, "same_kind"):
        raise TypeError(f"ob.{name} cannot add {values.dtype} to {out.dtype}; give the result a wider dtype")
