"""A neutron component in Python: a thin foil whose absorption grows with the wavelength."""

import math

import outboard as ob
from outboard.neutron import Ray, Site


@ob.struct
class Foil:
    depth: float  # in absorption lengths, at 1 Å

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        slant = ray.speed / abs(ray.velocity.z)
        return ray.weighted(math.exp(-self.depth * slant * ray.wavelength)).scatter()


def setup(site: Site, thickness: float, attenuation: float = 100) -> Foil:
    """`attenuation` is per metre, at 1 Å."""
    if thickness < 0:
        raise site.error("its thickness cannot be negative.")
    site.draw.box(0.05, 0.05, thickness)  # for `outboard neutron view`
    return Foil(thickness * attenuation)
