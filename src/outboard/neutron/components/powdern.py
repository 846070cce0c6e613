"""PowderN: a powder, solid or hollow. A ray passes, or scatters once: incoherently, or onto a Debye-Scherrer cone."""

import math
from pathlib import PurePath

import numpy as np

import outboard as ob
from outboard.neutron.components.parts import reflections as lists
from outboard.neutron.components.parts.aiming import Patch, patch
from outboard.neutron.components.parts.curves import Ladder, ladder
from outboard.neutron.components.parts.solids import Solid, solid
from outboard.neutron.components.parts.tables import read_table
from outboard.neutron.constants import K2V, V2K
from outboard.neutron.rays import Ray, normal
from outboard.neutron.site import Site, Unsupported
from outboard.neutron.vectors import Vec

_STRUCTURE_FILES = (".cif", ".pcr", ".cfl", ".shx", ".ins", ".res")
_AVOGADRO = 0.602214199  # 10²⁴ per mole


@ob.struct
class Vessel:
    outside: Solid
    inside: Solid
    is_hollow: bool
    is_concentric: bool  # only its near wall is here; a later instance is the far one

    def walls(self, r: Vec, v: Vec, halves: bool) -> tuple[bool, float, float, float, float]:
        """Whether it lies ahead, and when the near and far walls begin and end. A solid chord is cut in the middle.

        With `halves`, a concentric vessel has no far wall even on such a chord.
        """
        meets, enters, leaves = self.outside.crossing(r, v)
        meets &= leaves > 0
        opens = closes = (enters + leaves) / 2
        if self.is_hollow:
            through, start, end = self.inside.crossing(r, v)
            opens, closes = (start, end) if through else (opens, closes)
            if self.is_concentric & (through | halves):
                closes = leaves = opens
        return meets, max(enters, 0.0), max(opens, 0.0), max(closes, 0.0), leaves


@ob.struct
class Lines:
    speeds: Ladder  # the least speed that each line reflects
    strengths: ob.Array  # μ v²
    totals: ob.Array  # of the first so many strengths
    widths: ob.Array
    are_broadened: bool
    any: bool


@ob.struct
class Cones:
    """The arcs of the cones that rays are sent to."""

    reach: float  # sin(d_phi / 2), or 0 for whole cones
    side: float  # the sign of 2θ, or 0 for both
    turn: float
    toward: Vec  # a direction that the arcs are centred on, or 0

    def arc(self, sine: float) -> tuple[float, float, float]:
        """For sin 2θ: the arc's middle and length, and the share of the cone that it stands for."""
        if self.reach != 0:
            if abs(self.reach) <= abs(sine):
                length = 2 * abs(math.asin(self.reach / sine))
                return self.turn, length, length * (1 / math.pi) * (1.0 if self.side == 0 else 0.5)
        return 0.0, 2 * math.pi, 1.0

    def axis(self, ahead: Vec) -> Vec:
        """The normal to the plane of the arcs' middles."""
        axis = Vec(0.0, ahead.z, -ahead.y) if abs(ahead.x) < abs(ahead.z) else Vec(ahead.y, -ahead.x, 0.0)
        aimed = ahead.cross(self.toward)
        return (aimed if aimed @ aimed >= 1e-4 else axis).unit()


@ob.struct
class Powder:
    vessel: Vessel
    lines: Lines
    cones: Cones
    patch: Patch  # of incoherent scattering
    incoherent: float  # per metre
    absorption: float  # per second
    bragg_attenuates: bool
    p_transmit: float
    p_inc: float

    def _line(self, ray: Ray, count: int, slowness: float, pick: float) -> tuple[float, float]:
        """One of the first `count` lines: its sin θ, and `count` times its μ v²."""
        line = int(pick * count)
        sine = self.lines.speeds.rungs[line] * slowness
        if self.lines.are_broadened:
            first, second, _, _ = ray.random(1)
            sine *= 1 + self.lines.widths[line] * normal(first, second)
        return sine, count * self.lines.strengths[line]

    def _scatter(
        self, ray: Ray, speed: float, count: int, is_bragg: bool, pick: float, along: float
    ) -> tuple[Ray, float]:
        """The turned ray, and its cross-section per metre over the chance of the event."""
        slowness, mirrored = 1 / speed, pick < 0.5
        sine, strength = self._line(ray, count, slowness, 2 * pick if mirrored else 2 * pick - 1)
        forward, outward = 1 - 2 * sine * sine, 2 * sine * math.sqrt(1 - sine * sine)
        middle, length, share = self.cones.arc(outward)
        outward *= self.cones.side if self.cones.side != 0 else -1.0 if mirrored else 1.0
        pole = ray.velocity * slowness
        second = self.cones.axis(pole)
        first = second.cross(pole)
        weight = strength * slowness * slowness * share * (1 / (1 - self.p_inc - self.p_transmit))
        if not is_bragg:  # a circle of latitude is a cone too, so one sine and cosine serve both
            pole, first, second = self.patch.pole, self.patch.ahead, self.patch.level
            middle, length, forward = 0.0, self.patch.width, (2 * pick - 1) * self.patch.rise
            outward = math.sqrt(1 - forward * forward)
            weight = self.incoherent * self.patch.solid_angle / (4 * math.pi * self.p_inc)
        turn = middle + length * (along - 0.5)
        direction = pole * forward + (first * math.cos(turn) + second * math.sin(turn)) * outward
        return ob.replace(ray, velocity=direction * speed).absorb(is_bragg & (not abs(sine) <= 1)), weight

    def trace(self, ray: Ray) -> Ray:
        """As in McStas, the near and far walls are equally likely, and the hollow attenuates on the way in."""
        meets, enters, opens, closes, leaves = self.vessel.walls(ray.position, ray.velocity, True)
        if not meets & (leaves >= 0):
            return ray
        kind, depth, pick, along = ray.random(0)
        speed, stay = ray.speed, leaves - closes + opens - enters
        count = self.lines.speeds.count(speed)
        rate = self.absorption + self.incoherent * speed
        if self.bragg_attenuates:
            rate += self.lines.totals[count] / speed
        depth = -depth if self.vessel.is_concentric else 2 * depth - 1
        path = depth * (enters - opens) if depth < 0 else depth * (leaves - closes) + closes - enters
        passes, is_bragg = kind < self.p_transmit, kind >= self.p_transmit + self.p_inc
        ray = ray.fly(leaves if passes else enters + path).scatter(not passes)
        if passes:
            path, weight = stay, 1 / self.p_transmit
        elif is_bragg & (not self.lines.any):
            path, weight = 0.0, 1.0
        else:
            ray, weight = self._scatter(ray, speed, count, is_bragg, pick, along)
            meets, enters, opens, closes, leaves = self.vessel.walls(ray.position, ray.velocity, False)
            ray, path, weight = ray.absorb(not meets), path + leaves - closes + opens - enters, weight * speed * stay
        return ray.weighted(weight * math.exp(-rate * path))


def _vessel(site: Site, size: Vec, radius: float, thickness: float, concentric: bool) -> Vessel:
    """A negative thickness adds the wall outside. A cylinder's hollow is open at both ends."""
    given = solid(site, size.x, size.y, size.z, radius)
    if given.is_box and thickness and (radius or 2 * thickness >= min(size.x, size.y, size.z)):
        raise Unsupported("a hollow box that has a radius, or no room inside")
    if radius and abs(thickness) > radius:
        site.warn("its walls are thicker than it is, so it is solid. Lower thickness.")
        thickness = 0.0
    other = ob.replace(
        given, size=given.size - Vec(2.0, 2.0, 2.0) * (thickness * given.is_box), radius=radius - thickness
    )
    outside, inside = (given, other) if thickness >= 0 else (other, given)
    return Vessel(outside, inside, bool(thickness), concentric and bool(thickness))


def _lines(site: Site, found: lists.Reflections, factor: float) -> Lines:
    strengths = factor * found.strengths / found.q
    return Lines(
        ladder(site, found.q * (K2V / 2)),
        site.device.array(np.r_[strengths, 0.0]),
        site.device.array(np.r_[0.0, np.cumsum(strengths)]),
        site.device.array(np.r_[found.widths, 0.0]),
        bool(found.widths.any()),
        bool(len(found.q)),
    )


def setup(
    site: Site,
    reflections: str = "",
    geometry: str = "",
    format: tuple[float, ...] = (0, 0, 0, 0, 0, 0, 0, 0, 0),
    radius: float = 0,
    yheight: float = 0,
    xwidth: float = 0,
    zdepth: float = 0,
    thickness: float = 0,
    pack: float = 1,
    Vc: float = 0,
    sigma_abs: float = 0,
    sigma_inc: float = 0,
    delta_d_d: float = 0,
    p_inc: float = 0.1,
    p_transmit: float = 0.1,
    DW: float = 0,
    nb_atoms: float = 1,
    d_omega: float = 0,
    d_phi: float = 0,
    tth_sign: float = 0,
    p_interact: float = 0.8,
    concentric: float = 0,
    density: float = 0,
    weight: float = 0,
    barns: float = 1,
    Strain: float = 0,
    focus_flip: float = 0,
    target_index: int = 0,
    order: int = 1,
) -> Powder | None:
    """A line has μ = 4π³ pack j F² DW / (Vc² k² q). The three chances are scaled to sum to 1, and 0 counts as 0.01."""
    if geometry:
        raise Unsupported("geometry")
    if ".ncmat" in reflections or "::" in reflections or PurePath(reflections).suffix.lower() in _STRUCTURE_FILES:
        raise Unsupported("an NCrystal material or a structure file")
    vessel = _vessel(site, Vec(xwidth, yheight, zdepth), radius, thickness, bool(concentric))
    material = lists.Material(Vc, sigma_abs, sigma_inc, nb_atoms, density, weight, DW, delta_d_d, Strain)
    found = lists.Reflections(np.zeros(0), np.zeros(0), np.zeros(0))
    if reflections:
        table = read_table(site, reflections)
        material = lists.completed(material, table)
        found = lists.reflections(site, table, material, format)
    volume, formulas = material.volume, material.formulas if material.formulas > 0 else 1.0
    if not volume and min(material.formulas, material.weight, material.density) > 0:
        volume = formulas * material.weight / (material.density * _AVOGADRO)
    if volume <= 0 or not (reflections or pack * material.incoherent > 0):
        site.warn("it has no cell volume, or nothing to scatter by, so rays pass untouched. Give Vc and reflections.")
        return None
    per_barn = 100 * pack * formulas / volume
    chances = [chance or 0.01 for chance in (p_transmit, p_inc, p_interact)]
    toward = site.position_of(target_index).unit() if target_index else Vec(0.0, 0.0, 1.0)
    return Powder(
        vessel,
        _lines(site, found, 4 * math.pi**3 * pack * (100 if barns else 1) / (volume * V2K) ** 2),
        Cones(
            math.sin(math.radians(d_phi) / 2),
            float(np.sign(tth_sign)),
            math.pi / 2 if focus_flip else 0.0,
            toward * float(bool(target_index)),
        ),
        patch(toward, site.up, math.radians(d_omega or 360), math.radians(d_phi)),
        per_barn * max(material.incoherent, 0),
        per_barn * max(material.absorption, 0) * 2200,
        bool(order),
        chances[0] / sum(chances),
        chances[1] / sum(chances),
    )
