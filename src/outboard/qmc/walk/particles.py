"""Where the electrons and ions are, in open space or a lattice, and which random numbers a walker gets."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Vec, vec_at

MOVE, TOSS, ROULETTE, ROTATION, JUMP = range(5)  # what a random number is for
_LINE = 8  # float64 numbers in a cache line


def per_walker(device: ob.Device, walkers: int, *shape: int, dtype: Any = np.float64) -> ob.Array:
    """Zeros [..., walker]. Rows are an odd number of cache lines apart, so that a walker's numbers share no set."""
    padded: ob.Array = device.zeros((*(max(n, 1) for n in shape), (-(-walkers // _LINE) | 1) * _LINE), dtype)
    rows: ob.Array = padded[..., :walkers]
    return rows


@ob.struct
class OpenSpace:
    def shortest(self, d: Vec) -> Vec:
        return d


@ob.struct
class Lattice:
    """A cell of any shape. `duals[a] @ edges[b]` is 1 if a is b, and else 0."""

    edges: tuple[Vec, Vec, Vec]
    duals: tuple[Vec, Vec, Vec]

    def fractions(self, r: Vec) -> Vec:
        return Vec(self.duals[0] @ r, self.duals[1] @ r, self.duals[2] @ r)

    def shortest(self, d: Vec) -> Vec:
        """The image inside the cell that is centred on zero: the nearest, if any is within the inscribed sphere."""
        u = self.fractions(d)
        cells = Vec(np.rint(u.x), np.rint(u.y), np.rint(u.z))
        return d - self.edges[0] * cells.x - self.edges[1] * cells.y - self.edges[2] * cells.z


def lattice_of(rows: np.ndarray) -> Lattice:
    edges, duals = ([Vec(*row) for row in matrix.tolist()] for matrix in (rows, np.linalg.inv(rows).T))
    return Lattice((edges[0], edges[1], edges[2]), (duals[0], duals[1], duals[2]))


@ob.struct
class Particles:
    """`electrons[3 i + axis, walker]`, the first `up` of them spin up; `ions[axis, a]`."""

    space: Any
    electrons: ob.Array
    up: int
    ions: ob.Array
    charges: ob.Array

    @property
    def count(self) -> int:
        return self.electrons.shape[0] // 3

    @property
    def walkers(self) -> int:
        return self.electrons.shape[1]

    def spin(self, i: int) -> int:
        return int(i >= self.up)

    def first(self, spin: int) -> int:
        return spin * self.up

    def number(self, spin: int) -> int:
        return self.count - self.up if spin else self.up

    def at(self, w: int, i: int) -> Vec:
        return vec_at(self.electrons[3 * i :], w)

    def from_electron(self, position: Vec, w: int, j: int) -> tuple[Vec, float]:
        """The displacement, and its length."""
        d = self.space.shortest(position - self.at(w, j))
        return d, math.sqrt(d @ d)

    def from_ion(self, position: Vec, a: int) -> tuple[Vec, float]:
        d = self.space.shortest(position - vec_at(self.ions, a))
        return d, math.sqrt(d @ d)


@ob.struct
class Dice:
    """The random numbers of one step. `first` numbers this rank's first walker among all ranks'."""

    seed: int
    first: int
    step: int

    def _key(self, w: int, i: int, purpose: int) -> tuple[int, int, int]:
        return self.seed, ((self.first + w) << 24) + 8 * int(i) + purpose, self.step

    def uniform(self, w: int, i: int, purpose: int) -> float:
        return ob.random.uniform(*self._key(w, i, purpose))

    def normals(self, w: int, i: int, purpose: int) -> tuple[float, float, float, float]:
        """Four from one draw, by the Box-Muller transform."""
        u = tuple((float(np.int32(word)) + 0.5) * 2.0**-32 for word in ob.random.bits(*self._key(w, i, purpose)))
        r, s = math.sqrt(-2 * math.log(u[0] + 0.5)), math.sqrt(-2 * math.log(u[1] + 0.5))
        a, b = math.tau * u[2], math.tau * u[3]
        return r * math.cos(a), r * math.sin(a), s * math.cos(b), s * math.sin(b)
