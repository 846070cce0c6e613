"""Guide: four flat mirrors, straight or tapered. Walls are found along straight lines, even under gravity."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.mirrors import MeasuredMirror, Supermirror, measured_mirror, supermirror
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import V2K


@ob.struct
class Walls:
    """Two planes, |u| = `half` at the entry and `exit` at the exit, that flare by an angle."""

    half: float
    exit: float
    cosine: float
    sine: float

    def ahead(self, u: float, z: float, du: float, dz: float, left: float) -> tuple[bool, float, float, float]:
        """Whether a ray with `left` to go meets a wall; then the wall's side, its distance, and the speed toward it.

        The channel is convex, so the ray meets the wall beyond which its straight line would end.
        """
        end = u * dz + du * left
        side = math.copysign(1.0, end)
        speed = side * du * self.cosine - dz * self.sine
        return (
            (abs(end) > self.exit * dz) & (speed > 0),
            side,
            (self.half - side * u) * self.cosine + z * self.sine,
            speed,
        )


@ob.struct
class Guide:
    sides: Walls
    lids: Walls
    length: float
    mirror: Supermirror | MeasuredMirror
    lid_mirror: Supermirror | None = None  # where the lids differ from the sides

    def trace(self, ray: Ray) -> Ray:
        return self.carry(ray.to_plane().scatter())

    def carry(self, ray: Ray, centre: float = 0.0) -> Ray:
        """From the entry, whose middle is at x = `centre`. The ray is left at its last bounce."""
        ray = ray.absorb((abs(ray.position.x - centre) >= self.sides.half) | (abs(ray.position.y) >= self.lids.half))
        while True:
            r, v = ray.position, ray.velocity
            meets, sign, gap, speed = self.sides.ahead(r.x - centre, r.z, v.x, v.z, self.length - r.z)
            meets_lid, lid_sign, lid_gap, lid_speed = self.lids.ahead(r.y, r.z, v.y, v.z, self.length - r.z)
            if ray.absorbed | (v.z <= 0) | (not meets | meets_lid):
                break
            is_lid = meets_lid & ((not meets) | (lid_gap * speed < gap * lid_speed))
            gap, speed = (lid_gap, lid_speed) if is_lid else (gap, speed)
            outward = (
                Vec(0.0, lid_sign * self.lids.cosine, -self.lids.sine)
                if is_lid
                else Vec(sign * self.sides.cosine, 0.0, -self.sides.sine)
            )
            ray = ray.moved(gap / speed) if ray.context.gravity is None else ray.fly(gap / speed)
            mirror = self.mirror if self.lid_mirror is None else self.lid_mirror if is_lid else self.mirror
            reflectivity = mirror(2 * V2K * speed)
            ray = ob.replace(ray, velocity=ray.velocity - outward * (2 * speed))
            ray = ray.weighted(reflectivity).absorb(not reflectivity > 0).scatter()
        return ray


def walls(entry: float, exit: float, length: float) -> Walls:
    flare = math.atan2(((exit or entry) - entry) / 2, length)
    return Walls(entry / 2, (exit or entry) / 2, math.cos(flare), math.sin(flare))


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
    outlines.duct(site, (w1, h1), (w2, h2), l)
    return Guide(walls(w1, w2, l), walls(h1, h2, l), l, mirror)
