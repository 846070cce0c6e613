"""Source_div: a rectangle with a given divergence, flat or Gaussian as its spectrum is."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, normal
from outboard.neutron.components.site import Site
from outboard.neutron.constants import FWHM2RMS, K2V, SE2V


@ob.struct
class DivergentSource:
    size: tuple[float, float]
    angles: tuple[float, float]  # full widths
    has_gaussian_angles: bool
    in_wavelength: bool
    is_gaussian: bool
    centre: float
    spread: float
    weight: float

    def trace(self, ray: Ray) -> Ray:
        across, upward, first, second = ray.random(0)
        third, fourth, _, _ = ray.random(1)
        level, upright, colour = first - 0.5, second - 0.5, 2 * third - 1
        if self.has_gaussian_angles:
            size, turn = FWHM2RMS * math.sqrt(-2 * math.log(first)), 2 * math.pi * second
            level, upright = size * math.cos(turn), size * math.sin(turn)
        if self.is_gaussian:
            colour = normal(third, fourth)
        drawn = self.centre + self.spread * colour
        speed = 2 * math.pi * K2V / drawn if self.in_wavelength else SE2V * math.sqrt(drawn)
        direction = Vec(math.tan(level * self.angles[0]), math.tan(upright * self.angles[1]), 1.0).unit()
        start = Vec(self.size[0] * (across - 0.5), self.size[1] * (upward - 0.5), 0.0)
        return ob.replace(ray, position=start, velocity=direction * speed, time=0.0, p=self.weight)


def setup(
    site: Site,
    xwidth: float,
    yheight: float,
    focus_aw: float,
    focus_ah: float,
    E0: float = 0,
    dE: float = 0,
    lambda0: float = 0,
    dlambda: float = 0,
    gauss: float = 0,
    flux: float = 1,
) -> DivergentSource:
    if min(xwidth, yheight) < 0 or min(focus_aw, focus_ah) <= 0:
        raise site.error("xwidth, yheight, focus_aw and focus_ah must be positive.")
    centre, spread = (lambda0, dlambda) if lambda0 else (E0, dE)
    if not 0 <= spread < centre:
        raise site.error("its spectrum must be positive. Give lambda0 above dlambda, or E0 above dE.")
    width, height = math.radians(focus_aw), math.radians(focus_ah)
    weight = flux * 1e4 * xwidth * yheight * 2 * abs(width * math.sin(height / 2)) * (2 * (dlambda or dE) or 1)
    site.draw.rectangle(xwidth, yheight)
    return DivergentSource(
        (xwidth, yheight), (width, height), gauss == 1, bool(lambda0), bool(gauss), centre, spread, weight / site.rays
    )
