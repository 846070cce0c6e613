"""Sans_spheres: a dilute solution of hard spheres. Each ray that meets it scatters once, elastically."""

import math

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.aiming import Focus, target
from outboard.neutron.components.parts.solids import Solid, solid
from outboard.neutron.components.site import Site
from outboard.neutron.constants import V2K
from outboard.neutron.results import Numbers

_LONGEST = 30  # Å. The total cross-section is tabulated at each whole wavelength up to here.


@ob.struct
class HardSpheres:
    solid: Solid
    target: Vec
    focus: Focus
    radius: float  # of a sphere, in Å
    forward: float  # dΣ/dΩ at q = 0
    absorption: float  # per second
    totals: ob.Array  # 2π ∫ q dΣ/dΩ dq, by wavelength

    def _scattering(self, speed: float) -> float:
        """Per metre."""
        inverse = 1 / (V2K * speed)
        place = min(2 * math.pi * inverse, float(_LONGEST)) if 2 * math.pi * inverse > 1 else 1.0
        whole = np.floor(place)
        below, above = self.totals[np.int32(whole)], self.totals[1:][np.int32(whole)]
        total: float = below + (above - below) * (place - whole)
        return total * inverse * inverse

    def meets(self, ray: Ray) -> bool:
        return self.solid.crossing(ray.position, ray.velocity)[0]

    def trace(self, ray: Ray) -> Ray:
        """p is multiplied by L Ω dΣ/dΩ exp(-μ (li + lo)), for a chord L. The ray is left on the surface."""
        meets, enters, leaves = self.solid.crossing(ray.position, ray.velocity)
        if not meets:
            return ray
        depth, first, second, _ = ray.random()
        speed, inward = ray.speed, depth * (leaves - enters)
        ray = ray.absorb(enters < 0).fly(enters + inward)
        direction, solid_angle = self.focus(self.target - ray.position, first, second)
        velocity = direction * speed
        x = V2K * self.radius * abs(velocity - ray.velocity)
        form = 3 * (math.sin(x) - x * math.cos(x)) / x**3
        outward = self.solid.crossing(ray.position, velocity)[2]
        survival = math.exp(-(self.absorption + self._scattering(speed) * speed) * (inward + outward))
        weight = speed * (leaves - enters) * solid_angle * self.forward * form * form * survival
        return ob.replace(ray, velocity=velocity).fly(outward).weighted(weight).scatter()


def _totals(radius: float, forward: float) -> Numbers:
    """By the midpoint rule on McStas's grid, which is even in log q."""
    wavelengths = np.clip(np.arange(_LONGEST + 2), 1, _LONGEST)
    edges = np.vstack([np.zeros(len(wavelengths)), np.geomspace(1e-7, 4 * math.pi / wavelengths, 2701)])
    q = (edges[1:] + edges[:-1]) / 2
    x = q * radius
    form = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    totals: Numbers = 2 * math.pi * forward * (form**2 * q * np.diff(edges, axis=0)).sum(axis=0)
    return totals


def setup(
    site: Site,
    R: float = 100,
    Phi: float = 1e-3,
    Delta_rho: float = 0.6,
    sigma_abs: float = 0.05,
    xwidth: float = 0,
    yheight: float = 0,
    zdepth: float = 0,
    radius: float = 0,
    target_x: float = 0,
    target_y: float = 0,
    target_z: float = 6,
    target_index: int = 0,
    focus_xw: float = 0,
    focus_yh: float = 0,
    focus_aw: float = 0,
    focus_ah: float = 0,
    focus_r: float = 0,
) -> HardSpheres:
    if not R:
        raise site.error("the spheres have no size. Give a positive R.")
    forward = Phi * Delta_rho**2 * 4 * math.pi * R**3 / 3
    outside = solid(site, xwidth, yheight, zdepth, radius)
    outlines.body(site, outside)
    return HardSpheres(
        outside,
        target(site, target_index, Vec(target_x, target_y, target_z)),
        Focus(site.up, (math.radians(focus_aw), math.radians(focus_ah)), (focus_xw, focus_yh), focus_r),
        R,
        forward,
        sigma_abs * 2200,
        site.device.array(_totals(R, forward)),
    )
