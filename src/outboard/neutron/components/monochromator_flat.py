"""Monochromator_flat: a thin mosaic crystal in the plane x = 0. A ray that is not reflected is untouched."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, normal
from outboard.neutron.components.parts.mosaic import Mosaic, mosaic
from outboard.neutron.components.parts.windows import Interval, span
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import K2V, V2K


@ob.struct
class FlatMonochromator:
    along: Interval
    upward: Interval
    crystal: Mosaic
    peak: float

    def weigh(self, ray: Ray) -> tuple[Ray, float]:
        dt = -ray.position.x / ray.velocity.x
        hit, k = ray.position + ray.velocity * dt, ray.velocity * V2K
        sine = self.crystal.bragg_sine(k)
        if not (dt >= 0) & self.along.holds(hit.z) & self.upward.holds(hit.y) & (sine > 0):
            return ray, 0.0
        return ray, self.peak * self.crystal.acceptance(k, sine)

    def act(self, ray: Ray) -> Ray:
        ray, k = ray.moved(-ray.position.x / ray.velocity.x), ray.velocity * V2K
        first, second, _, _ = ray.random(0)
        k, weight = self.crystal.reflect(k, self.crystal.bragg_sine(k), normal(first, second))
        ray = ob.replace(ray, position=Vec(0.0, ray.position.y, ray.position.z), velocity=k * K2V)
        return ray.absorb(weight <= 0).weighted(min(weight, 1.0)).scatter()

    def trace(self, ray: Ray) -> Ray:
        _, chance = self.weigh(ray)
        if chance > 0 and ray.random(1)[0] < chance:
            return self.act(ray)
        return ray


def setup(
    site: Site,
    zmin: float = -0.05,
    zmax: float = 0.05,
    ymin: float = -0.05,
    ymax: float = 0.05,
    zwidth: float = 0,
    yheight: float = 0,
    mosaich: float = 30,
    mosaicv: float = 30,
    r0: float = 0.7,
    Q: float = 1.8734,
    DM: float = 0,
) -> FlatMonochromator:
    Q = 2 * math.pi / DM if DM else Q
    if min(Q, mosaich, mosaicv) <= 0:
        raise Unsupported("a Q or mosaic that is not positive")
    along, upward = span(site, zmin, zmax, zwidth, "z"), span(site, ymin, ymax, yheight, "y")
    centre = 0, (upward.low + upward.high) / 2, (along.low + along.high) / 2
    site.draw.rectangle(along.high - along.low, upward.high - upward.low, centre, (1, 0, 0))
    return FlatMonochromator(along, upward, mosaic(Q, mosaich, mosaicv), r0)
