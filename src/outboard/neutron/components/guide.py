"""Guide: four flat mirrors, straight or tapered. Walls are found along straight lines, even under gravity."""

import math

import outboard as ob
from outboard.neutron.components.parts.mirrors import MeasuredMirror, Supermirror, measured_mirror, supermirror
from outboard.neutron.constants import V2K
from outboard.neutron.rays import Ray
from outboard.neutron.site import Site, Unsupported
from outboard.neutron.vectors import Vec


@ob.struct
class Walls:
    """The two planes |u| = half + z tan(flare)."""

    half: float
    cosine: float
    sine: float

    def approach(self, u: float, z: float, du: float, dz: float, sign: float) -> tuple[float, float]:
        """The distance to the wall on the side of `sign`, and the speed toward it."""
        return (self.half - sign * u) * self.cosine + z * self.sine, sign * du * self.cosine - dz * self.sine

    def first_hit(self, u: float, z: float, du: float, dz: float) -> tuple[float, float, float]:
        """The distance, speed and side of the wall that comes first. The speed is positive only if one comes."""
        sign = math.copysign(1.0, du)
        gap, speed = self.approach(u, z, du, dz, sign)
        if self.sine != 0:  # in a taper, a ray can drift away from a wall that still overtakes it
            other_gap, other_speed = self.approach(u, z, du, dz, -sign)
            if (other_speed > 0) & (other_gap * speed < gap * other_speed):
                return other_gap, other_speed, -sign
        return gap, speed, sign


@ob.struct
class Guide:
    sides: Walls
    lids: Walls
    length: float
    mirror: Supermirror | MeasuredMirror
    lid_mirror: Supermirror | None = None  # where the lids differ from the sides

    def trace(self, ray: Ray) -> Ray:
        return self.carry(ray.to_plane().scatter())

    def carry(self, ray: Ray) -> Ray:
        """From the entry. The ray is left at its last bounce."""
        ray = ray.absorb((abs(ray.position.x) >= self.sides.half) | (abs(ray.position.y) >= self.lids.half))
        while not ray.absorbed:
            r, v = ray.position, ray.velocity
            gap, speed, sign = self.sides.first_hit(r.x, r.z, v.x, v.z)
            lid_gap, lid_speed, lid_sign = self.lids.first_hit(r.y, r.z, v.y, v.z)
            is_lid = (lid_speed > 0) & ((speed <= 0) | (lid_gap * speed < gap * lid_speed))
            gap, speed = (lid_gap, lid_speed) if is_lid else (gap, speed)
            # Times are compared as cross products, which leaves one division for each bounce.
            if not (speed > 0) & (gap * abs(v.z) < math.copysign(1.0, v.z) * (self.length - r.z) * speed):
                break
            outward = (
                Vec(0.0, lid_sign * self.lids.cosine, -self.lids.sine)
                if is_lid
                else Vec(sign * self.sides.cosine, 0.0, -self.sides.sine)
            )
            ray = ray.fly(gap / speed)
            mirror = self.mirror if self.lid_mirror is None else self.lid_mirror if is_lid else self.mirror
            reflectivity = mirror(2 * V2K * speed)
            ray = ob.replace(ray, velocity=ray.velocity - outward * (2 * speed))
            ray = ray.weighted(reflectivity).absorb(not reflectivity > 0).scatter()
        return ray


def walls(entry: float, exit: float, length: float) -> Walls:
    flare = math.atan2(((exit or entry) - entry) / 2, length)
    return Walls(entry / 2, math.cos(flare), math.sin(flare))


def setup(
    site: Site,
    w1: float,
    h1: float,
    l: float,  # noqa: E741
    reflect: str = "",
    w2: float = 0,
    h2: float = 0,
    R0: float = 0.99,
    Qc: float = 0.0219,
    alpha: float = 6.07,
    m: float = 2,
    W: float = 0.003,
) -> Guide:
    if l <= 0:
        raise Unsupported("a length that is not positive")
    if min(W, R0, Qc, m) < 0 and not reflect:
        raise site.error("W, R0, Qc and m cannot be negative.")
    if site.has_gravity:
        site.warn("it gives wrong results under gravity, here as in McStas. Use Guide_gravity.")
    mirror = measured_mirror(site, reflect) if reflect and m else supermirror(R0 if m else 0.0, Qc, alpha, m, W)
    return Guide(walls(w1, w2, l), walls(h1, h2, l), l, mirror)
