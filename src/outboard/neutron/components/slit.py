"""Slit: a rectangular or round hole in an absorbing plane."""

import math

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site
from outboard.neutron.constants import UNSET

_ENDLESS = Interval(-math.inf, math.inf)


@ob.struct
class Slit:
    across: Interval
    upward: Interval
    radius: float

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        x, y = ray.position.x, ray.position.y
        beside = (x < self.across.low) | (x > self.across.high) | (y < self.upward.low) | (y > self.upward.high)
        return ray.absorb(beside | (x * x + y * y > self.radius**2)).scatter()


def _side(site: Site, low: float, high: float, width: float, names: tuple[str, str, str]) -> Interval:
    if not math.isnan(low + high) and (math.isnan(width) or width == high - low):
        return Interval(low, high)
    if math.isnan(low) and not math.isnan(width):
        return Interval(-width / 2, width / 2)
    raise site.error("give either {2}, or {0} and {1}.".format(*names))


def setup(
    site: Site,
    xmin: float = UNSET,
    xmax: float = UNSET,
    ymin: float = UNSET,
    ymax: float = UNSET,
    radius: float = UNSET,
    xwidth: float = UNSET,
    yheight: float = UNSET,
) -> Slit:
    if math.isnan(radius):
        across = _side(site, xmin, xmax, xwidth, ("xmin", "xmax", "xwidth"))
        upward = _side(site, ymin, ymax, yheight, ("ymin", "ymax", "yheight"))
        outlines.window(site, across, upward)
        return Slit(across, upward, math.inf)
    if not all(map(math.isnan, (xmin, xmax, ymin, ymax, xwidth, yheight))):
        raise site.error("give either a radius, or a width and a height.")
    site.draw.circle(radius)
    return Slit(_ENDLESS, _ENDLESS, radius)
