"""Look-ups in sorted numbers, and functions that are given as tables."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.neutron.components.parts.tables import read_table
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.results import Numbers

_BUCKETS_PER_RUNG = 8
_MOST_RESAMPLED_ROWS = 10**6


@ob.struct
class Ladder:
    """Rising numbers. Even buckets say where a search starts, so that it seldom takes a step."""

    rungs: ob.Array  # ends with NaN, which stops any search
    starts: ob.Array
    low: float
    per_unit: float

    def count(self, value: float) -> Any:
        """How many of the numbers are at most `value`."""
        place = (value - self.low) * self.per_unit
        last = len(self.starts) - 1.0
        passed = self.starts[np.int32(last if place > last else place if place > 0 else 0.0)]
        while self.rungs[passed] <= value:
            passed += 1
        return passed


def ladder(site: Site, rungs: Numbers) -> Ladder:
    low, extent = (float(rungs[0]), float(rungs[-1] - rungs[0]) or 1.0) if len(rungs) else (0.0, 1.0)
    buckets = _BUCKETS_PER_RUNG * len(rungs) + 1
    edges = low + (np.arange(buckets + 2) - 0.01) * (extent / buckets)  # a little early, for the sake of rounding
    starts = np.searchsorted(rungs, edges).astype(np.int32)
    return Ladder(site.device.array(np.append(rungs, math.nan)), site.device.array(starts), low, buckets / extent)


@ob.struct
class Curve:
    """Straight between its points, and level beyond them."""

    knots: Ladder
    pieces: ob.Array  # [knots passed, (x, y, slope)]

    def __call__(self, x: float) -> float:
        piece = self.pieces[self.knots.count(x)]
        y: float = piece[1] + piece[2] * (x - piece[0])
        return y


def curve(site: Site, x: Numbers, y: Numbers) -> Curve:
    widths = np.diff(x)
    slopes = np.divide(np.diff(y), widths, out=np.zeros_like(widths), where=widths > 0)
    pieces = np.column_stack([np.r_[x[0], x], np.r_[y[0], y], np.r_[0.0, slopes, 0.0]])
    return Curve(ladder(site, x), site.device.array(pieces))


def read_points(site: Site, name: str) -> tuple[Numbers, Numbers]:
    """A file's first two columns."""
    rows = read_table(site, name).rows
    if min(rows.shape) < 2:
        raise Unsupported("a table of one row or one column")
    if (np.diff(rows[:, 0]) < 0).any():
        raise Unsupported("a table whose first column does not rise")
    return rows[:, 0], rows[:, 1]


def resampled(x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """At the least step throughout, unless the steps are even to 4 percent already. This rounds off some corners."""
    steps = np.diff(x)
    least = steps[steps > 0].min(initial=(x[-1] - x[0]) / len(steps))
    if least == 0 or (np.abs(steps - least) <= 0.04 * least).all():
        return x, y
    count = math.ceil((x[-1] - x[0]) / least) + 1
    if count > _MOST_RESAMPLED_ROWS:
        return x, y
    even = x[0] + np.arange(count) * least
    return even, np.interp(even, x, y)
