"""PowderN: a powder, solid or hollow. A ray passes, or scatters once: incoherently, or onto a Debye-Scherrer cone."""

import math
from pathlib import PurePath
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, normal
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts import reflections as lists
from outboard.neutron.components.parts.aiming import Patch, patch
from outboard.neutron.components.parts.curves import Ladder, ladder
from outboard.neutron.components.parts.solids import Solid, solid
from outboard.neutron.components.parts.tables import read_table
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import K2V, V2K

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
    table: ob.Array  # [line, (that speed, μ v²)]
    totals: ob.Array  # of μ v² over the first so many lines
    widths: ob.Array
    are_broadened: bool
    any: bool

    def draw(self, ray: Ray, count: Any, pick: float) -> tuple[float, float]:
        """One of the first `count` lines: its v sin θ, and `count` times its μ v²."""
        line = np.int32(pick * float(count))
        least, strength = self.table[line, 0], self.table[line, 1]
        if self.are_broadened:
            first, second, _, _ = ray.random(1)
            least *= 1 + self.widths[line] * normal(first, second)
        return least, float(count) * strength


@ob.struct
class Cones:
    """The arcs of the cones that rays are sent to."""

    reach: float  # sin(d_phi / 2), or 0 for whole cones
    side: float  # the sign of 2θ, or 0 for both
    turn: float
    toward: Vec  # a direction that the arcs are centred on
    is_aimed: bool

    def arc(self, square: float) -> tuple[float, float, float]:
        """For sin² 2θ: the arc's middle and length, and the share of the cone that it stands for."""
        if self.reach == 0:
            return 0.0, 2 * math.pi, 1.0
        spare = square - self.reach**2
        length = 2 * math.atan2(abs(self.reach), math.sqrt(spare))
        share = length * ((1.0 if self.side == 0 else 0.5) / math.pi)
        return (self.turn, length, share) if spare >= 0 else (0.0, 2 * math.pi, 1.0)

    def axis(self, v: Vec) -> Vec:
        """The normal to the plane of the arcs' middles."""
        axis = Vec(0.0, v.z, -v.y) if abs(v.x) < abs(v.z) else Vec(v.y, -v.x, 0.0)
        if self.is_aimed:
            aimed = v.cross(self.toward)
            axis = aimed if aimed @ aimed >= 1e-4 * (v @ v) else axis
        return axis.unit()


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

    def _turned(self, ray: Ray, count: Any, is_bragg: bool, pick: float, along: float) -> tuple[Vec, float]:
        """The new direction, and the cross-section per metre over the chance of the event.

        A circle of latitude is a cone too, so one sine and cosine serve both kinds of scattering.
        """
        slowness, mirrored, patch = 1 / ray.speed, pick < 0.5, self.patch
        least, strength = self.lines.draw(ray, count, 2 * pick if mirrored else 2 * pick - 1)
        forward = 1 - 2 * (least * slowness) ** 2 if is_bragg else (2 * pick - 1) * patch.rise
        square = (1 - forward) * (1 + forward)
        middle, length, share = self.cones.arc(square)
        turn = middle + length * (along - 0.5) if is_bragg else patch.width * (along - 0.5)
        side = self.cones.side if self.cones.side != 0 else -1.0 if mirrored else 1.0
        pole, second = ray.velocity * slowness, self.cones.axis(ray.velocity)
        first, weight = second.cross(pole), strength * slowness**2 * share * (1 / (1 - self.p_inc - self.p_transmit))
        if not is_bragg:
            pole, first, second, side = patch.pole, patch.ahead, patch.level, 1.0
            weight = self.incoherent * patch.solid_angle / (4 * math.pi * self.p_inc)
        return pole * forward + (first * math.cos(turn) + second * math.sin(turn)) * (side * math.sqrt(square)), weight

    def meets(self, ray: Ray) -> bool:
        return self.vessel.outside.crossing(ray.position, ray.velocity)[0]

    def trace(self, ray: Ray) -> Ray:
        """As in McStas, the near and far walls are equally likely, and the hollow attenuates on the way in."""
        speed = ray.speed
        count = self.lines.speeds.count(speed)
        meets, enters, opens, closes, leaves = self.vessel.walls(ray.position, ray.velocity, True)
        if not meets & (leaves >= 0):
            return ray
        kind, depth, pick, along = ray.random(0)
        stay, rate = leaves - closes + opens - enters, self.absorption + self.incoherent * speed
        if self.bragg_attenuates:
            rate += self.lines.totals[count] * (1 / speed)
        depth = -depth if self.vessel.is_concentric else 2 * depth - 1
        path = depth * (enters - opens) if depth < 0 else depth * (leaves - closes) + closes - enters
        passes, is_bragg = kind < self.p_transmit, kind >= self.p_transmit + self.p_inc
        turns = (not passes) & (self.lines.any | (not is_bragg))
        direction, weight = self._turned(ray, count, is_bragg, pick, along)
        ray = ray.fly(leaves if passes else enters + path).scatter(not passes)
        meets, enters, opens, closes, leaves = self.vessel.walls(ray.position, direction * speed, False)
        path = path + leaves - closes + opens - enters if turns else stay if passes else 0.0
        weight = weight * speed * stay if turns else 1 / self.p_transmit if passes else 1.0
        ray = ob.replace(ray, velocity=direction * speed if turns else ray.velocity)
        return ray.absorb(turns & (not meets)).weighted(weight * math.exp(-rate * path))


def _vessel(site: Site, size: Vec, radius: float, thickness: float, concentric: bool) -> Vessel:
    """A negative thickness adds the wall outside. A cylinder's hollow is open at both ends."""
    given = solid(site, size.x, size.y, size.z, radius)
    if given.is_box and thickness and (radius or 2 * thickness >= min(size.x, size.y, size.z)):
        raise Unsupported("a hollow box that has a radius, or no room inside")
    if radius and abs(thickness) > radius:
        site.warn("its walls are thicker than it is, so it is solid. Lower thickness.")
        thickness = 0.0
    outlines.body(site, given, thickness)
    other = ob.replace(
        given, size=given.size - Vec(2.0, 2.0, 2.0) * (thickness * given.is_box), radius=radius - thickness
    )
    outside, inside = (given, other) if thickness >= 0 else (other, given)
    return Vessel(outside, inside, bool(thickness), concentric and bool(thickness))


def _lines(site: Site, found: lists.Reflections, factor: float) -> Lines:
    speeds, strengths = found.q * (K2V / 2), factor * found.strengths / found.q
    return Lines(
        ladder(site, speeds),
        site.device.array(np.column_stack([np.r_[speeds, math.nan], np.r_[strengths, 0.0]])),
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
            toward,
            bool(target_index),
        ),
        patch(toward, site.up, math.radians(d_omega or 360), math.radians(d_phi)),
        per_barn * max(material.incoherent, 0),
        per_barn * max(material.absorption, 0) * 2200,
        bool(order),
        chances[0] / sum(chances),
        chances[1] / sum(chances),
    )
