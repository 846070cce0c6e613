"""Guide_gravity: its walls are found along the ray's parabola. It may have channels, chamfers and waviness."""

import math

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, first_root
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.mirrors import MeasuredMirror, Supermirror, measured_mirror, supermirror
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import FWHM2RMS, GRAVITY, V2K

_LEFT, _RIGHT, _TOP, _BOTTOM, _EXIT = range(5)
_SOONEST = 1e-10  # seconds. An earlier crossing is the bounce that the ray has just made.
_MOST_BOUNCES = 1000


@ob.struct
class Channels:
    """Along x or along y."""

    half: float  # of the whole entry
    widening: float  # of the whole, on each side, per metre
    each: float  # half of one channel's entry
    pitch: float

    def channel(self, u: float) -> tuple[float, bool]:
        """The centre of the channel at `u`, and whether `u` is in it."""
        centre = np.floor((u + self.half) / self.pitch) * self.pitch + self.each - self.half
        return centre, (abs(u) <= self.half) & (u - centre <= self.each)

    def slope(self, centre: float, side: float) -> float:
        """How fast the wall on one side of a channel moves outward. Blades fan out evenly."""
        return self.widening * (side * centre + self.pitch / 2) / (self.half + self.pitch / 2 - self.each)


@ob.func
def _leaning(spread: float, first: float, second: float) -> tuple[float, float]:
    """The cosine of one normal angle, and the sine of another."""
    size, turn = spread * math.sqrt(-2 * math.log(first)), 2 * math.pi * second
    return math.cos(size * math.cos(turn)), math.sin(size * math.sin(turn))


@ob.struct
class Waviness:
    """RMS tilts of the walls, in radians: along the guide, and about z for the sides and for the lids."""

    along: float
    sides: float
    lids: float

    def __call__(self, n: Vec, is_lid: bool, numbers: tuple[float, float, float, float]) -> Vec:
        """McStas draws an angle anew for its sine, so a steep tilt changes the normal's length too."""
        c, s = _leaning(self.along, numbers[0], numbers[1])
        n = n * c + Vec(n.y, -n.x, 0.0).unit().cross(n) * s
        c, s = _leaning(self.lids if is_lid else self.sides, numbers[2], numbers[3])
        return Vec(n.x * c - n.y * s, n.x * s + n.y * c, n.z)


@ob.struct
class Chamfers:
    """Strips that absorb: at each end of an element, and along the edges of the sides and of the lids."""

    element: float
    ends: float
    sides: float
    lids: float

    def absorbs(self, z: float, from_edge: float, is_lid: bool) -> bool:
        along, strip = z - np.floor(z / self.element) * self.element, self.lids if is_lid else self.sides
        at_end = (self.ends != 0) & ((along < self.ends) | (along > self.element - self.ends))
        absorbs: bool = at_end | ((strip != 0) & (from_edge < strip))
        return absorbs


@ob.struct
class GravityGuide:
    across: Channels
    upward: Channels
    length: float
    gravity: Vec
    falls: bool
    mirrors: tuple[Supermirror, ...]  # by wall
    table: MeasuredMirror | None
    waviness: Waviness | None
    chamfers: Chamfers
    is_chamfered: bool

    def _time_to(self, normal: Vec, height: float, v: Vec) -> tuple[bool, float]:
        """For a plane that the ray is `height` above."""
        if self.falls:
            return first_root(normal @ self.gravity / 2, normal @ v, height)
        return normal @ v != 0, -height / (normal @ v)

    def _next_wall(self, r: Vec, v: Vec, centre: Vec) -> tuple[int, float, Vec]:
        """Which it is, when it comes, and its outward normal."""
        wall, soonest, facing = _EXIT, math.inf, Vec(0.0, 0.0, 1.0)
        found, dt = self._time_to(facing, r.z - self.length, v)
        if found & (dt > _SOONEST):
            soonest = dt
        for other in range(_EXIT):
            side = 1.0 if other in (_LEFT, _TOP) else -1.0
            if other < _TOP:
                normal, offset = Vec(side, 0.0, -self.across.slope(centre.x, side)), self.across.each
            else:
                normal, offset = Vec(0.0, side, -self.upward.slope(centre.y, side)), self.upward.each
            found, dt = self._time_to(normal, normal @ (r - centre) - offset, v)
            if found & (dt > _SOONEST) & (dt < soonest):
                wall, soonest, facing = other, dt, normal
        return wall, soonest, facing

    def _reflectivity(self, wall: int, q: float) -> float:
        left, right, top, bottom = self.mirrors
        mirror = (left if wall == _LEFT else right) if wall < _TOP else (top if wall == _TOP else bottom)
        return mirror(q) if self.table is None else self.table(q) if mirror.R0 != 0 else 0.0

    def trace(self, ray: Ray) -> Ray:
        """The ray is left at the exit. One that starts past the entry goes on from where it is."""
        found, dt = self._time_to(Vec(0.0, 0.0, -1.0), -ray.position.z, ray.velocity)
        ray = ray.absorb(not found).moved(dt if dt > 0 else 0.0, self.gravity)
        (x, in_column), (y, in_row) = self.across.channel(ray.position.x), self.upward.channel(ray.position.y)
        ray = ray.scatter((abs(ray.position.x) <= self.across.half) & (abs(ray.position.y) <= self.upward.half))
        ray, bounces = ray.absorb(not in_column & in_row), 0
        while not ray.absorbed:
            wall, dt, normal = self._next_wall(ray.position, ray.velocity, Vec(x, y, 0.0))
            ray = ray.absorb(dt == math.inf).moved(dt, self.gravity)
            if wall == _EXIT:
                return ray.scatter()
            r, is_lid, normal = ray.position, wall >= _TOP, normal.unit()
            if self.is_chamfered:
                edge = self.across if is_lid else self.upward
                from_edge = edge.half + edge.widening * r.z - abs(r.x if is_lid else r.y)
                ray = ray.absorb(self.chamfers.absorbs(r.z, from_edge, is_lid))
            if self.waviness is not None:
                normal = self.waviness(normal, is_lid, ray.random(bounces))
            speed = ray.velocity @ normal
            reflectivity, bounces = self._reflectivity(wall, 2 * V2K * abs(speed)), bounces + 1
            ray = ob.replace(ray, velocity=ray.velocity - normal * (2 * speed)).weighted(reflectivity)
            ray = ray.absorb(not reflectivity > 0).scatter().absorb(bounces > _MOST_BOUNCES)
        return ray


def _channels(entry: float, exit: float, length: float, count: float, blade: float) -> Channels:
    pitch = (entry + blade) / count
    return Channels(entry / 2, ((exit or entry) - entry) / (2 * length), (pitch - blade) / 2, pitch)


def _by_wall(whole: float, along: float, sides: float, lids: float) -> tuple[float, float, float]:
    return (along, sides, lids) if along or sides or lids else (whole, whole, whole)


def setup(
    site: Site,
    w1: float,
    h1: float,
    l: float,  # noqa: E741
    w2: float = 0,
    h2: float = 0,
    R0: float = 0.995,
    Qc: float = 0.0218,
    alpha: float = 4.38,
    m: float = 1,
    W: float = 0.003,
    nslit: float = 1,
    d: float = 0.0005,
    mleft: float = -1,
    mright: float = -1,
    mtop: float = -1,
    mbottom: float = -1,
    nhslit: float = 1,
    G: float = 0,
    aleft: float = -1,
    aright: float = -1,
    atop: float = -1,
    abottom: float = -1,
    wavy: float = 0,
    wavy_z: float = 0,
    wavy_tb: float = 0,
    wavy_lr: float = 0,
    chamfers: float = 0,
    chamfers_z: float = 0,
    chamfers_lr: float = 0,
    chamfers_tb: float = 0,
    nelements: float = 1,
    nu: float = 0,
    phase: float = 0,
    reflect: str = "",
) -> GravityGuide | None:
    """`G` is an acceleration along the absolute y axis that acts in this guide alone, when the run has no gravity."""
    if min(W, R0, Qc) < 0 and not reflect:
        raise site.error("W, R0 and Qc cannot be negative.")
    if min(nslit, nhslit) <= 0 or not w1 or not h1 or d < 0 or d * (nslit - 1) > w1:
        raise site.error("it has no opening. Give positive w1, h1, nslit and nhslit, and thinner blades d.")
    if min(l, nelements) <= 0:
        return None
    if nu or phase:
        raise Unsupported("nu or phase")
    outlines.duct(site, (w1, h1), (w2, h2), l, nslit)
    mirrors = []
    for own_m, own_alpha in ((mleft, aleft), (mright, aright), (mtop, atop), (mbottom, abottom)):
        wall_m, wall_alpha = own_m if own_m >= 0 else m, own_alpha if own_alpha >= 0 else alpha
        if reflect or not wall_m:  # only whether it reflects at all
            mirrors.append(Supermirror(float(bool(wall_m and Qc and R0)), math.inf, 0.0, 0.0, 0.0, 0.0))
        else:
            mirrors.append(supermirror(R0, Qc, wall_alpha, wall_m, W))
    acceleration = -GRAVITY if site.has_gravity else G
    tilts = [math.radians(tilt) * FWHM2RMS for tilt in _by_wall(wavy, wavy_z, wavy_lr, wavy_tb)]
    strips = _by_wall(chamfers, chamfers_z, chamfers_lr, chamfers_tb)
    return GravityGuide(
        _channels(w1, w2, l, nslit, d),
        _channels(h1, h2, l, nhslit, d),
        l,
        site.up * acceleration,
        bool(acceleration),
        tuple(mirrors),
        measured_mirror(site, reflect) if reflect else None,
        Waviness(*tilts) if any(tilts) else None,
        Chamfers(l / nelements, *strips),
        any(strips),
    )
