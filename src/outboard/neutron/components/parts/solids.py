"""Where a straight line meets a solid that is centred on the origin: whether it does, and the times in and out."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.components.site import Site

Crossing = tuple[bool, float, float]
_CREEP = 1e-100  # m²/s², so that a ray along the axis of a cylinder needs no case of its own


@ob.func
def _slab(position: float, velocity: float, thickness: float) -> tuple[float, float]:
    """Infinite times, for a ray that keeps its height, come out with the right signs."""
    slowness, half = 1 / velocity, math.copysign(thickness / 2, velocity)
    return (-half - position) * slowness, (half - position) * slowness


@ob.func
def _quadric(a: float, b: float, c: float) -> Crossing:
    """Where a t² + 2 b t + c is negative."""
    discriminant = b * b - a * c
    root, inverse = math.sqrt(discriminant), 1 / a
    return discriminant >= 0, (-b - root) * inverse, (-b + root) * inverse


@ob.func
def box(r: Vec, v: Vec, size: Vec) -> Crossing:
    x, y, z = _slab(r.x, v.x, size.x), _slab(r.y, v.y, size.y), _slab(r.z, v.z, size.z)
    enters, leaves = max(x[0], y[0], z[0]), min(x[1], y[1], z[1])
    return enters < leaves, enters, leaves


@ob.func
def cylinder(r: Vec, v: Vec, radius: float, height: float) -> Crossing:
    """Its axis is y."""
    sideways, outside = _CREEP + v.x * v.x + v.z * v.z, r.x * r.x + r.z * r.z - radius * radius
    meets, enters, leaves = _quadric(sideways, r.x * v.x + r.z * v.z, outside)
    below, above = _slab(r.y, v.y, height)
    enters, leaves = max(enters, below), min(leaves, above)
    return meets & (enters <= leaves), enters, leaves


@ob.func
def sphere(r: Vec, v: Vec, radius: float) -> Crossing:
    return _quadric(v @ v, r @ v, r @ r - radius * radius)


@ob.struct
class Solid:
    """A box of `size`, a sphere, or else a cylinder whose height is `size.y`."""

    size: Vec
    radius: float
    is_box: bool
    is_sphere: bool

    def crossing(self, r: Vec, v: Vec) -> Crossing:
        if self.is_box:
            return box(r, v, self.size)
        if self.is_sphere:
            return sphere(r, v, self.radius)
        return cylinder(r, v, self.radius, self.size.y)


def solid(site: Site, xwidth: float, yheight: float, zdepth: float, radius: float) -> Solid:
    is_box = bool(xwidth and yheight and zdepth)
    if not is_box and radius <= 0:
        raise site.error("it has no shape. Give a radius, with yheight for a cylinder, or xwidth, yheight and zdepth.")
    return Solid(Vec(xwidth, yheight, zdepth), radius, is_box, not is_box and not yheight)
