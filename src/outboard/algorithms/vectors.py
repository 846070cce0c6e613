"""`ob.Vec`: a point or a direction in space."""

from __future__ import annotations

import math
from typing import Any

from outboard.compiler.structs import struct


@struct
class Vec:
    """A point or a direction in space. `@` is the scalar product, and `abs` the length.

    Attributes:
        x, y, z: They keep the precision that they are given.
    """

    x: float
    y: float
    z: float

    def __add__(self, other: Vec) -> Vec:
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vec) -> Vec:
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __neg__(self) -> Vec:
        return Vec(-self.x, -self.y, -self.z)

    def __mul__(self, factor: float) -> Vec:
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def __rmul__(self, factor: float) -> Vec:
        return self * factor

    def __truediv__(self, divisor: float) -> Vec:
        return Vec(self.x / divisor, self.y / divisor, self.z / divisor)

    def __matmul__(self, other: Vec) -> float:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def __rmatmul__(self, matrix: Any) -> Vec:
        first, second, third = matrix
        return Vec(Vec(*first) @ self, Vec(*second) @ self, Vec(*third) @ self)

    def __abs__(self) -> float:
        return math.sqrt(self @ self)

    def __getitem__(self, axis: int) -> float:
        return (self.x, self.y, self.z)[axis]

    def cross(self, other: Vec) -> Vec:
        """The vector product."""
        return Vec(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )

    def unit(self) -> Vec:
        """The same direction, with a length of 1."""
        return self * (1 / abs(self))
