"""Where the electrons and ions are, and which random numbers a walker gets."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import vec_at

MOVE, TOSS, ROULETTE, ROTATION, JUMP, CUSP = range(6)  # what a random number is for; a `Dice` has room for 8


@ob.struct
class Particles:
    """`electrons[walker, axis, i]`, the first `up` of them spin up; `ions[axis, a]`, of element `species[a]`."""

    crew: Any
    space: Any
    electrons: ob.Array
    up: int
    ions: ob.Array
    species: ob.Array

    @property
    def walkers(self) -> int:
        return self.electrons.shape[0]

    @property
    def count(self) -> int:
        return self.electrons.shape[2]

    def spin(self, i: int) -> int:
        return int(i >= self.up)

    def first(self, spin: int) -> int:
        return spin * self.up

    def number(self, spin: int) -> int:
        return self.count - self.up if spin else self.up

    def pair_kind(self, i: int, j: int) -> np.int32:
        """0 for like spins and 1 for unlike."""
        return np.int32(np.int32(j) >= np.int32(self.up)) ^ np.int32(self.spin(i))

    def at(self, w: int, i: int) -> Vec:
        return vec_at(self.electrons[w], i)

    def from_electron(self, position: Vec, w: int, j: int) -> tuple[Vec, float]:
        """The displacement, and its length."""
        d = self.space.shortest(position - self.at(w, j))
        return d, math.sqrt(d @ d)

    def from_ion(self, position: Vec, a: int) -> tuple[Vec, float]:
        d = self.space.shortest(position - vec_at(self.ions, a))
        return d, math.sqrt(d @ d)

    def electrons_near(self, w: int, i: int, centre: Vec, reach: float, margin: Any = None) -> Any:
        """At least those, other than i, within `reach` of a point that is within `margin` of `centre`."""
        return self.crew.near(self.space, self.electrons[w], i, centre, reach, margin)

    def ions_near(self, centre: Vec, reach: float, margin: Any = None) -> Any:
        return self.crew.near(self.space, self.ions, None, centre, reach, margin)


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

    def uniforms(self, w: int, i: int, purpose: int) -> tuple[float, ...]:
        """Four from one draw, between 0 and 1."""
        return tuple(u + 0.5 for u in self._centred(w, i, purpose))

    def _centred(self, w: int, i: int, purpose: int) -> tuple[float, ...]:
        return tuple((float(np.int32(word)) + 0.5) * 2.0**-32 for word in ob.random.bits(*self._key(w, i, purpose)))

    def normals(self, w: int, i: int, purpose: int) -> tuple[float, float, float, float]:
        """Four from one draw, by the Box-Muller transform."""
        u = self._centred(w, i, purpose)
        r, s = math.sqrt(-2 * math.log(u[0] + 0.5)), math.sqrt(-2 * math.log(u[1] + 0.5))
        a, b = math.tau * u[2], math.tau * u[3]
        return r * math.cos(a), r * math.sin(a), s * math.cos(b), s * math.sin(b)
