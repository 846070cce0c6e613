"""Vectors, and the change from one instance's frame to another's."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

import outboard as ob
from outboard import Vec

ABSOLUTE = -1  # the frame in which rays are born
_ROUNDING = 4 * np.finfo(float).eps


def vec(numbers: Iterable[float]) -> Vec:
    """On the host: plain floats, so that every instance has the same kernel types."""
    return Vec(*map(float, numbers))


@ob.struct
class Change:
    """r' = rows r + shift."""

    rows: tuple[Vec, Vec, Vec]
    shift: Vec
    turns: bool

    def turn(self, v: Vec) -> Vec:
        return Vec(self.rows[0] @ v, self.rows[1] @ v, self.rows[2] @ v)


def change_between(positions: NDArray[np.float64], rotations: NDArray[np.float64], old: int, new: int) -> Change:
    """What is only rounding is dropped, so that a ray in one instance's plane is not behind the next one in it."""
    origin, axes = (np.zeros(3), np.eye(3)) if old == ABSOLUTE else (positions[old], rotations[old])
    rotation = rotations[new] @ axes.T
    rotation[np.abs(rotation) < _ROUNDING] = 0
    shift = rotations[new] @ (origin - positions[new])
    shift[np.abs(shift) < _ROUNDING * np.abs([origin, positions[new]]).max()] = 0
    turns = bool(np.abs(rotation - np.eye(3)).max() >= _ROUNDING)
    return Change((vec(rotation[0]), vec(rotation[1]), vec(rotation[2])), vec(shift), turns)
