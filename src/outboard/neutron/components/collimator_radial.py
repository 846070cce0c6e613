"""Collimator_radial: blades that point at the y axis, between two cylinders, over a range of angles."""

import math

import numpy as np

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines, solids
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site
from outboard.neutron.constants import MIN2RAD


@ob.struct
class RadialCollimator:
    radii: tuple[float, float]
    heights: tuple[float, float]
    angles: Interval
    channels: float  # per radian, or 0 if the blades are one bank
    opening: float  # the share of a channel's width that is open
    slits: float  # per radian
    swing: float
    divergence: float  # of the triangle that stands in for the blades, or 0
    transmission: float
    inward: bool

    def _covers(self, angle: float) -> bool:
        return (angle >= self.angles.low) & (angle <= self.angles.high)

    def trace(self, ray: Ray) -> Ray:
        """A ray passes if it enters and leaves by one slit. One that misses either cylinder is absorbed."""
        meets, into_inner, out_of_inner = solids.cylinder(ray.position, ray.velocity, self.radii[0], self.heights[0])
        also, into_outer, out_of_outer = solids.cylinder(ray.position, ray.velocity, self.radii[1], self.heights[1])
        enters, leaves = (into_outer, into_inner) if self.inward else (out_of_inner, out_of_outer)
        crosses = (enters > 0) & (leaves > enters)
        turn = self.swing * (ray.random()[0] - 0.5) if self.swing != 0 else 0.0
        entry = ray.moved(enters, ray.context.gravity).position
        ray = ray.absorb(not meets & also).moved(leaves if crosses else 0.0, ray.context.gravity)
        first, last = math.atan2(entry.x, entry.z) + turn, math.atan2(ray.position.x, ray.position.z) + turn
        admitted, released = crosses & self._covers(first), crosses & self._covers(last)
        ray = ray.scatter(admitted)
        if self.channels != 0:
            channel = (first - self.angles.low) * self.channels
            ray = ray.absorb(admitted & (abs(channel - np.floor(channel) - 0.5) > self.opening / 2))
        blocked, share = np.floor(first * self.slits) != np.floor(last * self.slits), self.transmission
        if self.divergence != 0:
            aslant = last - turn - math.atan2(ray.velocity.x, ray.velocity.z)
            blocked, share = abs(aslant) > self.divergence, share * (1 - aslant / self.divergence)  # McStas's sign
        ray = ray.absorb(blocked | (not admitted) if released else crosses & self.inward)
        return ray.scatter(released).weighted(share if released else 1.0)


def setup(
    site: Site,
    xwidth: float = 0,
    yheight: float = 0.3,
    length: float = 0.35,
    divergence: float = 0,
    transmission: float = 1,
    theta_min: float = 5,
    theta_max: float = 165,
    nchan: float = 0,
    radius: float = 1.3,
    nslit: float = 0,
    roc: float = 0,
    verbose: float = 0,
    approx: float = 0,
    focusing: float = 0,
    yheight_inner: float = 0,
) -> RadialCollimator | None:
    if min(radius, length, transmission) <= 0 or transmission > 1:
        raise site.error("radius, length and transmission must be positive, and transmission at most 1.")
    angles, divergence = Interval(math.radians(theta_min), math.radians(theta_max)), divergence * MIN2RAD
    arc = radius * abs(angles.high - angles.low)
    nchan = nchan or (math.ceil(arc / xwidth) if xwidth else 0)
    pitch = arc / nchan if nchan else 0.0
    xwidth = xwidth or pitch
    has_channels = 0 < xwidth <= pitch
    slit = length * math.tan(divergence) if divergence else (xwidth if has_channels else arc) / nslit if nslit else 0.0
    for reach, height in ((radius, yheight_inner or yheight), (radius + length, yheight)):
        outlines.band(site, reach, Interval(-height / 2, height / 2), Interval(theta_min, theta_max))
    if not slit or not arc:
        site.warn("it has no slits, so rays pass untouched. Give divergence or nslit.")
        return None
    return RadialCollimator(
        (radius, radius + length),
        (yheight_inner or yheight, yheight),
        angles,
        radius / pitch if has_channels else 0.0,
        xwidth / pitch if has_channels else 1.0,
        radius / slit,
        math.radians(roc),
        (divergence or math.atan2(slit, length)) if approx else 0.0,
        transmission,
        bool(focusing),
    )
