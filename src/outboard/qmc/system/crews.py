"""Who owns a walker: one lane, or a whole team.

Code about one walker is written once, with `ob.spread` for its loops over electrons, ions and orbitals. A lane runs
those in order, beside the lanes of other walkers, which fills the vectors even for two electrons. A team shares them
out, and keeps one walker's large matrices in its cache. A crew holds all that differs between the two.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import put_vec, vec_at

_LINE = 8  # float64 numbers in a cache line


@ob.struct
class Everyone:
    """The first `count` particles of `positions[axis, j]`, without `skipped`, as seen from `point`."""

    space: Any
    positions: ob.Array
    skipped: Any
    count: int
    point: Vec

    def number(self, k: int) -> int:
        return k if self.skipped is None else k + (k >= self.skipped)

    def seen_from(self, point: Vec, with_directions: bool) -> "Everyone":
        return ob.replace(self, point=point)

    def displacement(self, k: int) -> Vec:
        d: Vec = self.space.shortest(self.point - vec_at(self.positions, self.number(k)))
        return d

    def distance(self, k: int) -> float:
        return math.sqrt(self.displacement(k) @ self.displacement(k))


@ob.struct
class Listed:
    """The same for some particles, in a team's scratch. `rows` are x, y, z and length of their displacements."""

    space: Any
    positions: ob.Array
    numbers: ob.Array
    count: int
    rows: ob.Array

    def number(self, k: int) -> Any:
        return self.numbers[k]

    def seen_from(self, point: Vec, with_directions: bool) -> "Listed":
        """In a loop of its own, or each look-up in a Jastrow's table would wait for its square root."""
        for k in ob.lanes(self.count):
            d = self.space.shortest(point - vec_at(self.positions, k))
            self.rows[3, k] = math.sqrt(d @ d)
            if with_directions:
                put_vec(self.rows, k, d)
        return self

    def displacement(self, k: int) -> Vec:
        return vec_at(self.rows, k)

    def distance(self, k: int) -> Any:
        return self.rows[3, k]


@ob.struct
class Lanes:
    IS_TEAM = False

    def each(self, walkers: int, work: Any, *arguments: Any) -> None:
        """Kernel code: `work(walker, *arguments)` for every walker."""
        for w in ob.parallel(walkers):
            work(w, *arguments)

    def room(self, kept: ob.Array, w: int) -> Any:
        """A temporary array for the walker's owner, from `WalkerArrays.room`."""
        return kept[w]

    def small(self, shape: Any, dtype: Any) -> Any:
        """An unset temporary array of constant shape."""
        return ob.local(shape, dtype)

    def near(self, space: Any, positions: ob.Array, skipped: Any, centre: Vec, reach: float, margin: Any) -> Any:
        """A vector's walkers all have other neighbours, so it pays to take everyone."""
        count = positions.shape[1] - (skipped is not None)
        return Everyone(space, positions, skipped, count if reach > 0 else 0, centre)


@ob.struct
class Teams:
    IS_TEAM = True

    def each(self, walkers: int, work: Any, *arguments: Any) -> None:
        for w in ob.teams(walkers):
            work(w, *arguments)

    def room(self, kept: ob.Array, w: int) -> Any:
        return ob.scratch(kept.shape[1:], kept.dtype)

    def small(self, shape: Any, dtype: Any) -> Any:
        return ob.scratch(shape, dtype)

    def near(self, space: Any, positions: ob.Array, skipped: Any, centre: Vec, reach: float, margin: Any) -> Any:
        """`reach` is within the sphere inscribed in a cell, but with a margin it need not be."""
        n = positions.shape[1]
        inside, numbers, rows = ob.scratch(n, np.int32), ob.scratch(n, np.int32), ob.scratch((7, n), positions.dtype)
        for j in ob.lanes(n):
            d = centre - vec_at(positions, j)
            if margin is None:
                inside[j] = space.shortest(d) @ space.shortest(d) < reach * reach
            else:
                inside[j] = space.may_be_within(d, reach + margin) & (reach > 0)
        if skipped is not None:
            inside[skipped] = 0
        count = ob.compact(numbers, inside)
        for k in ob.lanes(count):
            put_vec(rows[4:], k, vec_at(positions, numbers[k]))
        return Listed(space, rows[4:], numbers, count, rows)


def across(device: ob.Device, walkers: int, *shape: int, dtype: Any = np.float64) -> ob.Array:
    """Zeros [..., walker]. Rows are an odd number of cache lines apart, so that a walker's numbers share no set."""
    padded: ob.Array = device.zeros((*(max(n, 1) for n in shape), (-(-walkers // _LINE) | 1) * _LINE), dtype)
    rows: ob.Array = padded[..., :walkers]
    return rows


@dataclass(frozen=True)
class WalkerArrays:
    """Makes arrays [walker, ...], laid out so that a crew's neighbouring lanes read neighbouring numbers."""

    device: ob.Device
    crew: Any
    walkers: int

    def zeros(self, *shape: int, dtype: Any = np.float64) -> ob.Array:
        if self.crew.IS_TEAM:
            return self.device.zeros((self.walkers, *(max(n, 1) for n in shape)), dtype)
        return across(self.device, self.walkers, *shape, dtype=dtype).transpose(len(shape), *range(len(shape)))

    def matrices(self, rows: int, columns: int, dtype: Any) -> ob.Array:
        """A team's rows are a cache line longer, so that they do not share cache sets."""
        padded: ob.Array = self.zeros(rows, columns + _LINE * self.crew.IS_TEAM, dtype=dtype)[..., : max(columns, 1)]
        return padded

    def room(self, *shape: int, dtype: Any = np.float64) -> ob.Array:
        """For a crew's `room`. A team takes only its shape and type."""
        return WalkerArrays(self.device, self.crew, 1 if self.crew.IS_TEAM else self.walkers).zeros(*shape, dtype=dtype)
