"""Set_pol: gives each ray a spin, where the ray is."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.site import Site


@ob.struct
class Polariser:
    spin: Vec
    is_random: bool
    is_whole: bool

    def trace(self, ray: Ray) -> Ray:
        spin = self.spin
        if self.is_random:
            around, height, length, _ = ray.random()
            z, turn = 2 * height - 1, 2 * math.pi * around
            aside = math.sqrt(1 - z * z)
            spin = Vec(aside * math.cos(turn), aside * math.sin(turn), z) * (1.0 if self.is_whole else length)
        return ob.replace(ray, spin=spin).scatter()


def setup(
    site: Site, px: float = 0, py: float = 0, pz: float = 0, randomOn: float = 0, normalize: float = 0
) -> Polariser:
    site.polarises = True
    spin = Vec(px, py, pz)
    if is_too_long := abs(spin) > 1 + 2.0**-23:
        site.warn("(px, py, pz) is longer than 1, so it is scaled to 1.")
    return Polariser(spin.unit() if is_too_long or (normalize and abs(spin)) else spin, bool(randomOn), bool(normalize))
