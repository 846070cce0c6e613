"""Incoherent: an isotropic scatterer, solid or hollow, with multiple scattering."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.aiming import Focus, target
from outboard.neutron.components.parts.solids import Solid, solid
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import SE2V, VS2E

_THINNEST = 4e-7  # of a mean free path. A ray with less ahead of it goes straight on.


@ob.struct
class Chord:
    """The times that a ray has yet to spend: outside, in the near wall, in the hollow and in the far wall."""

    wait: float
    near: float
    hollow: float
    far: float
    leaves: float


@ob.struct
class Broadening:
    """A share of events has a Lorentzian energy change; or else all have an even one."""

    share: float
    gamma: float
    loss: float
    spread: float

    def __call__(self, speed: float, chance: float, which: float) -> float:
        """NaN where no energy is left."""
        if self.spread != 0:
            return SE2V * math.sqrt(VS2E * speed * speed - self.loss + self.spread * (2 * which - 1))
        if chance < self.share:
            return SE2V * math.sqrt(VS2E * speed * speed + self.gamma * math.tan(math.pi * (which - 0.5)))
        return speed


@ob.struct
class Incoherent:
    outside: Solid
    inside: Solid
    is_hollow: bool
    is_concentric: bool  # a ray from outside then sees only the near wall
    target: Vec
    focus: Focus
    scattering: float  # per metre
    absorption: float  # per second
    interacting: float  # the share of rays that are made to scatter, or 0 for nature's
    broadening: Broadening
    once: bool

    def _chord(self, ray: Ray, near_only: bool) -> tuple[Chord, bool]:
        meets, enters, leaves = self.outside.crossing(ray.position, ray.velocity)
        opens = closes = leaves
        if self.is_hollow:
            through, start, end = self.inside.crossing(ray.position, ray.velocity)
            opens, closes = (start, end) if through else (leaves, leaves)
        near_only |= self.is_concentric & meets & (enters >= 0)
        wait = enters if enters > 0 else closes if (opens <= 0) & (closes > 0) else 0.0
        near, hollow, far = opens - max(enters, 0.0), closes - max(opens, 0.0), leaves - max(closes, 0.0)
        if not meets:
            return Chord(0.0, 0.0, 0.0, 0.0, 0.0), near_only
        if near_only:
            return Chord(wait, max(near, 0.0), 0.0, 0.0, opens if opens > 0 else leaves), near_only
        return Chord(wait, max(near, 0.0), max(hollow, 0.0), max(far, 0.0), leaves), near_only

    def meets(self, ray: Ray) -> bool:
        return self.outside.crossing(ray.position, ray.velocity)[0]

    def trace(self, ray: Ray) -> Ray:
        """Each event takes its share of the weight, ws (1 - exp(-μ L)) Ω/4π, over the chance that it was given."""
        speed, near_only, total, draw = ray.speed, False, 0.0, 0
        while not ray.absorbed:
            chord, near_only = self._chord(ray, near_only)
            stay = chord.near + chord.far
            if self.once and draw > 0:
                return ray.weighted(math.exp(-total * speed * stay)).fly(chord.leaves)
            ray = ray.fly(chord.wait)
            if not stay > 0:
                break
            total = self.scattering + self.absorption / speed
            stopped = -math.expm1(-total * speed * stay)
            share = self.interacting / (4 * ray.scattered + 1) if self.interacting > 0 else stopped
            chance, depth, first, second = ray.random(draw)
            if (self.scattering * speed * stay <= _THINNEST) | (chance >= share):
                return ray.absorb(share == 1).weighted((1 - stopped) / (1 - share)).fly(stay)
            dt = -math.log1p(-depth * stopped) / (total * speed)
            ray = ray.fly(dt + chord.hollow if (chord.near > 0) & (dt > chord.near) else dt)
            direction, solid_angle = self.focus(self.target - ray.position, first, second)
            if self.broadening.share > 0 or self.broadening.spread != 0:
                chance, which, _, _ = ray.random(draw + 1)
                speed = self.broadening(speed, chance, which)
            ray = ob.replace(ray, velocity=direction * speed, spin=ray.spin * (-1 / 3)).absorb(not speed > 0)
            ray = ray.weighted(self.scattering * stopped * solid_angle / (4 * math.pi * total * share)).scatter()
            draw += 2
        return ray


def setup(
    site: Site,
    geometry: str = "",
    radius: float = 0,
    xwidth: float = 0,
    yheight: float = 0,
    zdepth: float = 0,
    thickness: float = 0,
    target_x: float = 0,
    target_y: float = 0,
    target_z: float = 0,
    focus_r: float = 0,
    focus_xw: float = 0,
    focus_yh: float = 0,
    focus_aw: float = 0,
    focus_ah: float = 0,
    target_index: int = 0,
    pack: float = 1,
    p_interact: float = 1,
    f_QE: float = 0,
    gamma: float = 0,
    Etrans: float = 0,
    deltaE: float = 0,
    sigma_abs: float = 5.08,
    sigma_inc: float = 5.08,
    Vc: float = 13.827,
    concentric: float = 0,
    order: float = 0,
) -> Incoherent:
    if geometry or order > 1:
        raise Unsupported("geometry" if geometry else "an order above 1")
    per_barn = 100 * pack / Vc
    if min(per_barn, sigma_abs, sigma_inc) < 0 or not per_barn * (sigma_abs + sigma_inc):
        raise Unsupported("a total cross-section that is not positive")
    outside = solid(site, xwidth, yheight, zdepth, radius)
    if 2 * thickness > (min(2 * radius, yheight or math.inf) if radius else min(xwidth, yheight, zdepth)):
        site.warn("its walls are thicker than it is, so it is solid. Lower thickness.")
        thickness = 0.0
    inside = ob.replace(outside, size=outside.size - Vec(2.0, 2.0, 2.0) * thickness, radius=radius - thickness)
    outlines.body(site, outside, thickness)
    return Incoherent(
        outside,
        inside,
        thickness > 0,
        bool(concentric) and thickness > 0 and not (outside.is_box or outside.is_sphere),
        target(site, target_index, Vec(target_x, target_y, target_z)),
        Focus(site.up, (math.radians(focus_aw), math.radians(focus_ah)), (focus_xw, focus_yh), focus_r),
        per_barn * sigma_inc,
        per_barn * sigma_abs * 2200,
        p_interact if 0 < p_interact <= 1 else 0.0,
        Broadening(f_QE, gamma, Etrans, deltaE),
        bool(order),
    )
