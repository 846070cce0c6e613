"""Source_simple: a uniform disc or rectangle, with a flat or Gaussian spectrum, aimed at a rectangle."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, normal
from outboard.neutron.components.parts.aiming import on_rectangle
from outboard.neutron.components.site import Site
from outboard.neutron.constants import K2V, SE2V


@ob.struct
class SimpleSource:
    radius: float  # 0 for a rectangle
    size: tuple[float, float]
    target: Vec
    up: Vec
    focus: tuple[float, float]
    in_wavelength: bool
    is_gaussian: bool
    centre: float
    spread: float
    weight: float

    def trace(self, ray: Ray) -> Ray:
        """p = flux · area · Δ · Ω / rays, with Ω = w h cos²θ / d²."""
        first, second, third, fourth = ray.random(0)
        start = Vec(self.size[0] * (first - 0.5), self.size[1] * (second - 0.5), 0.0)
        if self.radius > 0:
            r, turn = self.radius * math.sqrt(first), 2 * math.pi * second
            start = Vec(r * math.cos(turn), r * math.sin(turn), 0.0)
        path = on_rectangle(self.target, self.up, *self.focus, third, fourth) - start
        distance, inverse = abs(self.target), 1 / abs(path)
        solid_angle = self.focus[0] * self.focus[1] * (path @ self.target * inverse**2 / distance) ** 2
        first, second, _, _ = ray.random(1)
        drawn = self.centre + self.spread * (normal(first, second) if self.is_gaussian else 2 * first - 1)
        speed = 2 * math.pi * K2V / drawn if self.in_wavelength else SE2V * math.sqrt(drawn)
        velocity = Vec(path.x, path.y, distance) * (speed * inverse)
        return ob.replace(ray, position=start, velocity=velocity, time=0.0, p=self.weight * solid_angle)


def setup(
    site: Site,
    radius: float = 0.1,
    yheight: float = 0,
    xwidth: float = 0,
    dist: float = 0,
    focus_xw: float = 0.045,
    focus_yh: float = 0.12,
    E0: float = 0,
    dE: float = 0,
    lambda0: float = 0,
    dlambda: float = 0,
    flux: float = 1,
    gauss: float = 0,
    target_index: int = 1,
) -> SimpleSource:
    is_disc = not (xwidth or yheight)
    area = math.pi * radius**2 if is_disc else xwidth * yheight
    target = site.position_of(target_index) if target_index and not dist else Vec(0.0, 0.0, dist)
    centre, spread = (lambda0, dlambda) if lambda0 else (E0, dE)
    if area <= 0:
        raise site.error("it has no area. Give a radius, or both xwidth and yheight.")
    if min(dist or abs(target), focus_xw, focus_yh) <= 0:
        raise site.error("it has no target. Give a positive dist or a target_index, with focus_xw and focus_yh.")
    if not 0 <= spread < centre:
        raise site.error("its spectrum must be positive. Give lambda0 above dlambda, or E0 above dE.")
    weight = flux * 1e4 * area * (2 * (dlambda or dE) or 1) if flux else 1 / (4 * math.pi)
    if is_disc:
        site.draw.circle(radius)
    else:
        site.draw.rectangle(xwidth, yheight)
    return SimpleSource(
        abs(radius) if is_disc else 0.0,
        (xwidth, yheight),
        target,
        site.up,
        (focus_xw, focus_yh),
        bool(lambda0),
        bool(gauss and flux),
        centre,
        spread,
        weight / site.rays,
    )
