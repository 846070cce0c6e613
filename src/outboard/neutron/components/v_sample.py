"""V_sample: an incoherent scatterer, as a box or as a solid or hollow cylinder. Each ray scatters once."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines, solids
from outboard.neutron.components.parts.aiming import Focus
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import SE2V


@ob.struct
class Vanadium:
    size: Vec  # of the box; its y is the cylinder's height too
    radius: float  # 0 for a box
    hole: float
    target: Vec
    focus: Focus
    scattering: float  # per metre
    absorption: float  # per second, since the cross-section goes as 1/v
    outward_scattering: float
    fraction: float
    quasielastic: float
    gamma: float

    def _outside(self, r: Vec, v: Vec) -> solids.Crossing:
        if self.radius > 0:
            return solids.cylinder(r, v, self.radius, self.size.y)
        return solids.box(r, v, self.size)

    def _hole(self, r: Vec, v: Vec) -> tuple[float, float]:
        """When the ray enters the hole, and how long it stays: 0 unless that lies ahead."""
        enters, stay = 0.0, 0.0
        if self.hole > 0:
            meets, start, end = solids.cylinder(r, v, self.hole, self.size.y)
            if meets & (end > 0):
                enters, stay = start, end - start
        return enters, stay

    def meets(self, ray: Ray) -> bool:
        return self._outside(ray.position, ray.velocity)[0]

    def trace(self, ray: Ray) -> Ray:
        """p is multiplied by L μs exp(-μa (li + lo) - μs li) Ω/4π, for a chord L with li before the event."""
        meets, enters, leaves = self._outside(ray.position, ray.velocity)
        if not meets:
            return ray
        if enters < 0:
            return ray.absorb()
        hollow, stay = self._hole(ray.position, ray.velocity)
        speed, chord = ray.speed, leaves - enters - stay
        rate = self.absorption + self.scattering * speed
        chance, depth, first, second = ray.random(0)
        if chance >= self.fraction:
            return ray.weighted(math.exp(-rate * chord) / (1 - self.fraction))
        inward = depth * chord
        ray = ray.fly(enters + inward + (stay if enters + inward > hollow else 0.0))
        aim = self.target - ray.position if self.target @ self.target > 0 else Vec(0.0, 0.0, 1.0)
        direction, solid_angle = self.focus(aim, first, second)
        if self.quasielastic > 0:
            chance, angle, _, _ = ray.random(1)
            if chance < self.quasielastic:
                energy = (speed / SE2V) ** 2 + self.gamma * math.tan(math.pi * (angle - 0.5))
                ray, speed = ray.absorb(energy <= 0), SE2V * math.sqrt(energy)
        velocity = direction * speed
        outward = self._outside(ray.position, velocity)[2] - self._hole(ray.position, velocity)[1]
        survival = math.exp(-rate * inward - (self.absorption + self.outward_scattering * speed) * outward)
        weight = speed * chord * survival * solid_angle * (self.scattering / (4 * math.pi * self.fraction))
        return ob.replace(ray, velocity=velocity, spin=ray.spin * (-1 / 3)).weighted(weight).scatter()


def setup(
    site: Site,
    radius: float = 0,
    thickness: float = 0,
    zdepth: float = 0,
    Vc: float = 13.827,
    sigma_abs: float = 5.08,
    sigma_inc: float = 5.08,
    radius_i: float = 0,
    radius_o: float = 0,
    h: float = 0,
    focus_r: float = 0,
    pack: float = 1,
    frac: float = 1,
    f_QE: float = 0,
    gamma: float = 0,
    target_x: float = 0,
    target_y: float = 0,
    target_z: float = 0,
    focus_xw: float = 0,
    focus_yh: float = 0,
    focus_aw: float = 0,
    focus_ah: float = 0,
    xwidth: float = 0,
    yheight: float = 0,
    zthick: float = 0,
    rad_sphere: float = 0,
    sig_a: float = 0,
    sig_i: float = 0,
    V0: float = 0,
    target_index: int = 0,
    multiples: float = 1,
) -> Vanadium:
    """`radius_o`, `h` and `zthick` are old names, which the new ones that every shape needs override."""
    is_box = bool(xwidth and yheight and zdepth)
    if not is_box and radius and not yheight:
        raise Unsupported("a sphere")
    if not is_box and radius <= 0:
        raise site.error("it has no shape. Give radius and yheight, or xwidth, yheight and zdepth.")
    if not (Vc or V0) or frac <= 0:
        raise site.error("Vc and frac must be positive.")
    per_barn = 100 * pack / (Vc or V0)
    scattering = per_barn * (sigma_inc or sig_i)
    outlines.body(site, solids.solid(site, xwidth, yheight, zdepth, radius), 0.0 if is_box else thickness)
    return Vanadium(
        Vec(xwidth, yheight, zdepth),
        0.0 if is_box else radius,
        0.0 if is_box else abs(radius - thickness if thickness else radius_i),
        site.position_of(target_index) if target_index else Vec(target_x, target_y, target_z),
        Focus(site.up, (math.radians(focus_aw), math.radians(focus_ah)), (focus_xw, focus_yh), focus_r),
        scattering,
        per_barn * (sigma_abs or sig_a) * 2200,
        0.0 if multiples else scattering,
        frac,
        f_QE,
        gamma,
    )
