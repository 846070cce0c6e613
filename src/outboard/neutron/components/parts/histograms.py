"""What monitors measure, chosen at run time so that they share kernels, and the bins that it falls in."""

import math
from collections.abc import Sequence

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.tallies import Tally
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site
from outboard.neutron.constants import V2K, VS2E
from outboard.neutron.results import Axis

POSITION, VELOCITY, SPIN, TIME_AND_WEIGHT = -1, -2, -3, -4
ALONG, SQUARE, LENGTH, INVERSE, BEARING, ELEVATION = range(6)
X, Y, Z, XYZ = Vec(1.0, 0.0, 0.0), Vec(0.0, 1.0, 0.0), Vec(0.0, 0.0, 1.0), Vec(1.0, 1.0, 1.0)
DEGREES = 180 / math.pi


@ob.struct
class Quantity:
    """offset + scale f(u), where u is a vector of the ray's, or has one of the USERVARS as its x.

    With a = u · `along`, and s = the sum of the squares that `across` picks, the forms f are in order: a, s, √s, 1/√s,
    atan2(a, u · `across`) and atan2(a, √s).
    """

    source: int  # one of the four above, or the row of a variable
    form: int
    along: Vec = X
    across: Vec = XYZ
    scale: float = 1.0
    offset: float = 0.0
    signed_by_x: bool = False
    absolute: bool = False
    logarithmic: bool = False

    def _vector(self, ray: Ray) -> Vec:
        if self.source == POSITION:
            return ray.position
        if self.source == VELOCITY:
            return ray.velocity
        if self.source == SPIN:
            return ray.spin
        if self.source == TIME_AND_WEIGHT:
            return Vec(ray.time, ray.p, 0.0)
        return Vec(ray.variable(self.source), 0.0, 0.0)

    def __call__(self, ray: Ray) -> float:
        u = self._vector(ray)
        value = u @ self.along
        if self.form != ALONG:
            size = u @ self.across if self.form == BEARING else Vec(u.x * u.x, u.y * u.y, u.z * u.z) @ self.across
            if self.form in (LENGTH, INVERSE, ELEVATION):
                size = math.sqrt(size)
            if self.form >= BEARING:
                value = math.atan2(value, size)
                if self.source == POSITION and self.form == BEARING:
                    value = 0.0 if size == 0 else value  # so a flat monitor's longitude is 0, as in McStas
            else:
                value = 1 / size if self.form == INVERSE else size
        value = self.offset + self.scale * value
        if self.signed_by_x:
            value = value if ray.position.x > 0 else -value
        if self.absolute:
            value = abs(value)
        if self.logarithmic:
            value = math.log(value) * (1 / math.log(10)) if value > 0 else -100.0
        return value


WAVELENGTH = Quantity(VELOCITY, INVERSE, scale=2 * math.pi / V2K)
ENERGY = Quantity(VELOCITY, SQUARE, scale=VS2E)
TIME = Quantity(TIME_AND_WEIGHT, ALONG)
MICROSECONDS = Quantity(TIME_AND_WEIGHT, ALONG, scale=1e6)
LONGITUDE = Quantity(POSITION, BEARING, X, Z, DEGREES)
LATITUDE = Quantity(POSITION, ELEVATION, Y, X + Z, DEGREES)


@ob.struct
class Scale:
    """Even bins of a quantity. With `clamps`, the end bins take all that lies beyond them."""

    quantity: Quantity
    low: float
    per_unit: float
    count: float
    clamps: bool


def scale(quantity: Quantity, axis: Axis, clamps: bool = False) -> Scale:
    return Scale(quantity, float(axis.low), axis.bins / (axis.high - axis.low), float(axis.bins), clamps)


@ob.struct
class Histogram:
    """`sets` data sets of `rank` axes each, one after another in the tally."""

    scales: ob.Array  # each set's slowest axis first
    sets: int
    rank: int
    tally: Tally

    def add(self, ray: Ray, weight: float) -> bool:
        """Returns whether every set has a bin for the ray. One that has none keeps it from those after it."""
        start, inside = 0.0, True
        for number in range(self.sets):
            bin, size = 0.0, 1.0
            for axis in range(number * self.rank, (number + 1) * self.rank):
                scale = self.scales[axis]
                place = (scale.quantity(ray) - scale.low) * scale.per_unit
                if scale.clamps:
                    place = min(max(place, 0.0), scale.count - 1)
                inside &= (place >= 0) & (place < scale.count)
                bin, size = bin * scale.count + np.floor(place), size * scale.count
            self.tally.add(ray, np.int32(start + bin if inside else -1.0), weight)
            start += size
        return inside


def histogram(site: Site, tally: Tally, scales: Sequence[Scale], separate: bool = False) -> Histogram:
    """`scales` are a data set's axes in order, or if `separate` each is a data set."""
    unused = Scale(TIME, 0.0, 0.0, 1.0, False)
    if separate:
        return Histogram(site.device.array(list(scales)), len(scales), 1, tally)
    return Histogram(site.device.array([*reversed(scales), unused]), 1, len(scales), tally)


@ob.struct
class FlatMonitor:
    """A window in the plane z = 0. Rays outside it go on."""

    across: Interval
    upward: Interval
    histogram: Histogram
    restores: bool
    scatters: bool = True

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        counted = self.across.holds(ray.position.x) & self.upward.holds(ray.position.y)
        if counted & (not ray.absorbed):
            counted = self.histogram.add(ray, ray.p)
        return ray.scatter(counted & self.scatters).restore(self.restores)
