"""Al_window: a sheet of aluminium, which only attenuates."""

import math

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.site import Site

_PER_METRE_AND_BARN = 2.7 / 27 * 6.022
_ABSORPTION = 10 * _PER_METRE_AND_BARN * 0.231 * 2200  # per second
_FIT = (3.74731e-6, -3.25895e-5, 0.01078, 0.12409, 1.34722)  # McStas's total cross-section, by falling powers of λ


@ob.struct
class Sheet:
    thickness: float

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        dt, wavelength, barns = self.thickness / ray.velocity.z, math.sqrt(81.81 / ray.energy), 0.0
        for coefficient in _FIT:
            barns = barns * wavelength + coefficient
        return ray.weighted(math.exp(-(_PER_METRE_AND_BARN * barns * ray.speed + _ABSORPTION) * dt)).fly(dt)


def setup(site: Site, thickness: float = 0.001) -> Sheet:
    site.draw.box(0.2, 0.2, thickness, (0, 0, thickness / 2))  # it has no edge
    return Sheet(thickness)
