"""The benchmark's cell, whose sides are at right angles."""

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import OpenSpace, Real


@ob.struct
class Box(OpenSpace):
    """A cell along the Cartesian axes. `inverse` is one over the distance between each pair of faces."""

    sides: Vec
    inverse: Vec
    IS_SKEWED = False

    def shortest(self, d: Vec) -> Vec:
        sides, inverse = self.sides, self.inverse
        return Vec(
            d.x - sides.x * np.rint(d.x * inverse.x),
            d.y - sides.y * np.rint(d.y * inverse.y),
            d.z - sides.z * np.rint(d.z * inverse.z),
        )

    def coordinates(self, r: Vec) -> Vec:
        """In cells."""
        return Vec(r.x * self.inverse.x, r.y * self.inverse.y, r.z * self.inverse.z)


def box_of(sides: np.ndarray, real: Real) -> Box:
    return Box(Vec(*sides.astype(real)), Vec(*(1 / sides).astype(real)))
