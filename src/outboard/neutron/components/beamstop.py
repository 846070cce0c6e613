"""Beamstop: an absorbing disc or rectangle. A ray that misses it, or is past it, is untouched."""

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site


@ob.struct
class Beamstop:
    across: Interval
    upward: Interval
    radius: float  # 0 for the rectangle

    def trace(self, ray: Ray) -> Ray:
        there = ray.to_plane(2, True)
        x, y = there.position.x, there.position.y
        hits = x * x + y * y <= self.radius**2 if self.radius != 0 else self.across.holds(x) & self.upward.holds(y)
        hits &= there.time >= ray.time
        return there.scatter(hits).absorb(hits).restore()


def setup(
    site: Site,
    xmin: float = -0.05,
    xmax: float = 0.05,
    ymin: float = -0.05,
    ymax: float = 0.05,
    xwidth: float = 0,
    yheight: float = 0,
    radius: float = 0,
) -> Beamstop:
    across = Interval(-xwidth / 2, xwidth / 2) if xwidth > 0 else Interval(xmin, xmax)
    upward = Interval(-yheight / 2, yheight / 2) if yheight > 0 else Interval(ymin, ymax)
    if not any((across.low, across.high, upward.low, upward.high, radius)):
        raise site.error("it has no size. Give a radius, or xwidth and yheight.")
    if radius:
        site.draw.circle(radius)
    else:
        outlines.window(site, across, upward)
    return Beamstop(across, upward, radius)
