"""A flat source whose wavelengths are drawn evenly and weighted by a spectrum."""

import math
from typing import Any

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts.aiming import Patch
from outboard.neutron.components.parts.curves import Curve
from outboard.neutron.components.site import Site
from outboard.neutron.constants import K2V

_KELVIN_AA2 = 949.0  # h² / 2 m k


@ob.struct
class Maxwellians:
    """level + Σ I 2 a² exp(-a/λ²) / λ⁵, per Å. A term holds a and 2 a² I."""

    level: float
    terms: tuple[tuple[float, float], ...]

    def __call__(self, wavelength: float) -> float:
        inverse, total = 1 / wavelength, 0.0
        for a, height in self.terms:
            total += height * math.exp(-a * inverse**2)
        return self.level + total * inverse**5


def maxwellians(level: float, *terms: tuple[float, float]) -> Maxwellians:
    """From temperatures and intensities. A term whose temperature is not positive is left out."""
    return Maxwellians(
        level, tuple((_KELVIN_AA2 / T, 2 * flux * (_KELVIN_AA2 / T) ** 2) if T > 0 else (0.0, 0.0) for T, flux in terms)
    )


@ob.struct
class MeasuredSpectrum:
    curve: Curve
    logarithmic: bool

    def __call__(self, wavelength: float) -> float:
        value = self.curve(wavelength)
        return math.exp(value) if self.logarithmic else value


@ob.struct
class FocusWindow:
    """A rectangle that faces the source across `distance`. Its sides are vectors."""

    distance: float
    width: Vec
    height: Vec
    area: float

    def __call__(self, start: Vec, first: float, second: float) -> tuple[Vec, float]:
        """The direction, which takes no account of the depth of `start`, and Ω = w h cos²θ / d², which does."""
        path = self.width * (first - 0.5) + self.height * (second - 0.5) - start
        aside, ahead = path.x * path.x + path.y * path.y, self.distance - start.z
        return Vec(path.x, path.y, self.distance).unit(), self.area * (ahead / (aside + ahead * ahead)) ** 2


def window(site: Site, distance: float, width: float, height: float) -> FocusWindow:
    ahead = Vec(0.0, 0.0, 1.0)
    level = ahead.cross(site.up).unit()
    return FocusWindow(distance, level * width, ahead.cross(level) * height, width * height)


@ob.struct
class Moderator:
    radius: float  # 0 for a rectangle
    size: Vec
    target: FocusWindow | Patch
    shortest: float
    band: float
    spectrum: Any
    weight: float
    restarts: bool  # True sets t to 0 and multiplies p; False keeps t, sets p and counts as scattering

    def trace(self, ray: Ray) -> Ray:
        first, second, third, fourth = ray.random(0)
        colour, depth, _, _ = ray.random(1)
        start = Vec(self.size.x * (first - 0.5), self.size.y * (second - 0.5), self.size.z * (depth - 0.5))
        if self.radius > 0:
            r, turn = self.radius * math.sqrt(first), 2 * math.pi * second
            start = Vec(r * math.cos(turn), r * math.sin(turn), start.z)
        direction, solid_angle = self.target(start, third, fourth)
        wavelength = self.shortest + self.band * colour
        p = self.weight * solid_angle * self.spectrum(wavelength) * (ray.p if self.restarts else 1.0)
        velocity, time = direction * (2 * math.pi * K2V * (1 / wavelength)), 0.0 if self.restarts else ray.time
        return ob.replace(ray, position=start, velocity=velocity, time=time, p=p).scatter(not self.restarts)
