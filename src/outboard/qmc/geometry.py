"""Points and distances in a periodic box. Lengths are in bohr, along the box's own axes."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

import outboard as ob

Real: TypeAlias = Any  # np.float32 or np.float64, as a dtype and as a conversion
_CAP = np.array([[5**0.5, 0, 0], *([1, 2 * math.cos(a), 2 * math.sin(a)] for a in np.arange(5) * 0.4 * math.pi)])
ICOSAHEDRON = np.vstack([_CAP, -_CAP]) / math.sqrt(5)  # [corner, axis]


@ob.struct
class Vec:
    x: float
    y: float
    z: float

    def __add__(self, other: Vec) -> Vec:
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vec) -> Vec:
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: float) -> Vec:
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def __matmul__(self, other: Vec) -> float:
        return self.x * other.x + self.y * other.y + self.z * other.z


@ob.func
def vec_at(a: ob.Array, j: int) -> Vec:
    """Column j of a[axis, j]."""
    return Vec(a[0, j], a[1, j], a[2, j])


@ob.func
def put_vec(a: ob.Array, j: int, v: Vec) -> None:
    a[0, j], a[1, j], a[2, j] = v.x, v.y, v.z


@ob.func
def rotation(a: float, b: float, c: float, d: float) -> tuple[Vec, Vec, Vec]:
    """The rows of a quaternion's rotation. With normal components, it is uniformly random."""
    s = 2 / (a * a + b * b + c * c + d * d)
    return (
        Vec(1 - s * (c * c + d * d), s * (b * c - a * d), s * (b * d + a * c)),
        Vec(s * (b * c + a * d), 1 - s * (b * b + d * d), s * (c * d - a * b)),
        Vec(s * (b * d - a * c), s * (c * d + a * b), 1 - s * (b * b + c * c)),
    )


@ob.struct
class Box:
    """An orthogonal cell."""

    sides: Vec
    inverse: Vec

    def shortest(self, d: Vec) -> Vec:
        """The minimum image of a displacement."""
        sides, inverse = self.sides, self.inverse
        return Vec(
            d.x - sides.x * np.rint(d.x * inverse.x),
            d.y - sides.y * np.rint(d.y * inverse.y),
            d.z - sides.z * np.rint(d.z * inverse.z),
        )

    def fractions(self, r: Vec) -> Vec:
        """Coordinates modulo 1. Rounding may give 1 itself."""
        return Vec(r.x * self.inverse.x % 1.0, r.y * self.inverse.y % 1.0, r.z * self.inverse.z % 1.0)


def box_of(sides: np.ndarray, real: Real) -> Box:
    return Box(Vec(*sides.astype(real)), Vec(*(1 / sides).astype(real)))


@ob.struct
class Particles:
    """`electrons[walker, axis, i]`, the first half spin up; `ions[axis, a]`, of species `species[a]`."""

    box: Box
    reach: float  # beyond which a pair of electrons has no Jastrow term
    electrons: ob.Array
    ions: ob.Array
    species: ob.Array

    @property
    def count(self) -> int:
        return self.electrons.shape[2]

    def spin(self, i: int) -> int:
        return int(i >= self.count // 2)

    def pair_kind(self, i: int, j: np.int32) -> np.int32:
        """0 for like spins and 1 for unlike."""
        return np.int32(j >= np.int32(self.count // 2)) ^ np.int32(self.spin(i))


@ob.func
def _within(particles: Particles, walker: int, i: int, centre: Vec, radius: float) -> ob.Array:
    """Team code: the numbers of the electrons other than i within `radius` of `centre`, in order."""
    inside, chosen = ob.scratch(particles.count, np.int32), ob.scratch(particles.count, np.int32)
    for j in ob.lanes(particles.count):
        d = particles.box.shortest(centre - vec_at(particles.electrons[walker], j))
        inside[j] = d @ d < radius * radius
    inside[i] = 0
    found: ob.Array = chosen[: ob.compact(chosen, inside)]
    return found


@ob.struct
class Site:
    """A position for one electron, with rows x, y, z and length of its displacement from other particles.

    Those are all the ions, and the electrons within reach, which `partners` numbers.
    """

    position: Vec
    partners: ob.Array
    electrons: ob.Array
    ions: ob.Array


@ob.func
def _displace(rows: ob.Array, k: int, d: Vec) -> None:
    put_vec(rows, k, d)
    rows[3, k] = math.sqrt(d @ d)


@ob.func
def locate(particles: Particles, walker: int, i: int, position: Vec) -> Site:
    """Team code. Each place that calls this has scratch of its own."""
    real, box, ions = particles.electrons.dtype, particles.box, particles.ions
    partners = _within(particles, walker, i, position, particles.reach)
    site = Site(position, partners, ob.scratch((4, particles.count), real), ob.scratch((4, ions.shape[1]), real))
    for k in ob.lanes(len(partners)):
        _displace(site.electrons, k, box.shortest(position - vec_at(particles.electrons[walker], partners[k])))
    for a in ob.lanes(ions.shape[1]):
        _displace(site.ions, a, box.shortest(position - vec_at(ions, a)))
    return site


@ob.struct
class Neighbours:
    """Some of a walker's electrons: their `numbers[k]` and `positions[axis, k]`."""

    numbers: ob.Array
    positions: ob.Array


@ob.func
def neighbours(particles: Particles, walker: int, i: int, centre: Vec, radius: float) -> Neighbours:
    """Team code: the electrons other than i within `radius` of `centre`."""
    numbers, electrons = _within(particles, walker, i, centre, radius), particles.electrons[walker]
    positions = ob.scratch((3, particles.count), electrons.dtype)
    for k in ob.lanes(len(numbers)):
        put_vec(positions, k, vec_at(electrons, numbers[k]))
    return Neighbours(numbers, positions)
