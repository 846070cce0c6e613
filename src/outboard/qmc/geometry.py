"""Points and distances in a periodic box. Lengths are in bohr, along the box's own axes."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

import outboard as ob

Real: TypeAlias = Any  # np.float32 or np.float64, as a dtype and as a conversion
FAR = 1e6  # the distance of an electron from itself, beyond every cut-off
_STRANDS = 32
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
    electrons: ob.Array
    ions: ob.Array
    species: ob.Array

    @property
    def count(self) -> int:
        return self.electrons.shape[2]

    def spin(self, i: int) -> int:
        return int(i >= self.count // 2)


@ob.struct
class Site:
    """A position for one electron, with rows x, y, z and length of its displacement from every other particle."""

    position: Vec
    electrons: ob.Array
    ions: ob.Array


@ob.func
def locate(particles: Particles, walker: int, i: int, position: Vec) -> Site:
    """Team code. Each place that calls this has scratch of its own."""
    real = particles.electrons.dtype
    site = Site(position, ob.scratch((4, particles.count), real), ob.scratch((4, particles.ions.shape[1]), real))
    for others, rows in ((particles.electrons[walker], site.electrons), (particles.ions, site.ions)):
        for j in ob.lanes(others.shape[1]):
            d = particles.box.shortest(position - vec_at(others, j))
            put_vec(rows, j, d)
            rows[3, j] = math.sqrt(d @ d)
    site.electrons[3, i] = FAR
    return site


@ob.struct
class Neighbours:
    """Some of a walker's electrons: `positions[axis, k]` and `spins[k]`, for k below `count`."""

    count: int
    positions: ob.Array
    spins: ob.Array


@ob.func
def neighbours(particles: Particles, walker: int, i: int, centre: Vec, radius: float) -> Neighbours:
    """Team code: the electrons other than i within `radius` of `centre`, in an order that never varies."""
    n, electrons = particles.count, particles.electrons[walker]
    inside, tallies = ob.scratch(n, np.int32), ob.scratch(_STRANDS, np.int32)
    chosen, positions, spins = ob.scratch(n, np.int32), ob.scratch((3, n), electrons.dtype), ob.scratch(n, np.int32)
    for j in ob.lanes(n):
        d = particles.box.shortest(centre - vec_at(electrons, j))
        inside[j] = d @ d < radius * radius and j != i
    # Strand s holds electrons s, s + 32, ... It counts its own, then lists them after those of the strands before it.
    count = np.int32(0)
    for strand in ob.lanes(_STRANDS):
        tally = np.int32(0)
        for first in range(0, n, _STRANDS):
            if first + strand < n:
                tally += inside[first + strand]
        tallies[strand] = tally
        count += tally
    for strand in ob.lanes(_STRANDS):
        place = np.int32(0)
        for earlier in range(_STRANDS):
            place += tallies[earlier] * (earlier < strand)
        for first in range(0, n, _STRANDS):
            if first + strand < n and inside[first + strand]:
                chosen[place] = first + strand
                place += 1
    for k in ob.lanes(int(count)):
        put_vec(positions, k, vec_at(electrons, chosen[k]))
        spins[k] = chosen[k] >= n // 2
    return Neighbours(int(count), positions, spins)
