"""Collimator_linear: a box of Soller blades, whose transmission is a triangle in the angle."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts.windows import Interval, span
from outboard.neutron.components.site import Site
from outboard.neutron.constants import MIN2RAD


@ob.struct
class Soller:
    across: Interval
    upward: Interval
    length: float
    sharpness: tuple[float, float]  # 1 / tan(divergence), or 0 where there are no blades
    transmission: float

    def _beside(self, r: Vec) -> bool:
        return (r.x < self.across.low) | (r.x > self.across.high) | (r.y < self.upward.low) | (r.y > self.upward.high)

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        ray = ray.absorb(self._beside(ray.position)).fly(self.length / ray.velocity.z)
        ray = ray.absorb(self._beside(ray.position))
        for axis in (0, 1):
            if self.sharpness[axis] > 0:
                share = 1 - abs(ray.velocity[axis] / ray.velocity.z) * self.sharpness[axis]
                ray = ray.absorb(share < 0).weighted(self.transmission * share).scatter()
        return ray


def setup(
    site: Site,
    xmin: float = -0.02,
    xmax: float = 0.02,
    ymin: float = -0.05,
    ymax: float = 0.05,
    xwidth: float = 0,
    yheight: float = 0,
    length: float = 0.3,
    divergence: float = 40,
    transmission: float = 1,
    divergenceV: float = 0,
) -> Soller:
    level, upright = (1 / math.tan(MIN2RAD * minutes) if minutes else 0.0 for minutes in (divergence, divergenceV))
    across, upward = span(site, xmin, xmax, xwidth, "x"), span(site, ymin, ymax, yheight, "y")
    size = across.high - across.low, upward.high - upward.low
    site.draw.box(*size, length, (across.low + size[0] / 2, upward.low + size[1] / 2, length / 2))
    return Soller(across, upward, length, (level, upright), transmission)
