"""Rectangles in a plane, and even bins along an axis."""

import math

import numpy as np

import outboard as ob
from outboard.neutron.components.site import Site


@ob.struct
class Interval:
    low: float
    high: float

    def holds(self, value: float) -> bool:
        """Strictly inside."""
        return (value > self.low) & (value < self.high)


@ob.struct
class Bins:
    low: float
    per_unit: float
    count: int

    def __call__(self, value: float) -> int:
        """The bin of a value, or -1 outside the range."""
        place = (value - self.low) * self.per_unit
        return int(np.int32(place if (place >= 0) & (place < self.count) else -1.0))

    def within(self, value: float) -> float:
        """The bin of a value that is known to be in range."""
        place: float = np.floor((value - self.low) * self.per_unit)
        return place if place < self.count else self.count - 1.0


def span(site: Site, low: float, high: float, width: float, what: str) -> Interval:
    """A positive `width` is centred, and overrides the limits."""
    made = Interval(-width / 2, width / 2) if width > 0 else Interval(low, high)
    if made.low >= made.high:
        raise site.error(f"it has no extent along {what}. Give a width, or a lower limit below the upper one.")
    return made


def bins(low: float, high: float, count: int) -> Bins:
    return Bins(low, count / (high - low) if high != low else math.nan, count)
