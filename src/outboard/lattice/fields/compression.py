"""Links kept as 18, 12 or 8 real numbers, or as 13 or 9 with a U(1) phase. Every number lies in [−1, 1].

12 are the first two rows. 8 are coordinates on SU(3) in which the matrix is a smooth rational function everywhere, so
that no link, the unit one included, is singular or loses digits:

    first row     a = (c z, w), with |z| = 1 and c ≥ 0: one number for z, and v = w / (1 + c)
    second row    b = α (−w₁* z, e₁ − w₁* v) + β (−w₂* z, e₂ − w₂* v), with (α, β) on the 3-sphere: three numbers

A point (cos θ, n sin θ) of a circle or a sphere is kept as n tan(θ/4).
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.accessors import FULL_SCALE, Numbers, prefetch
from outboard.lattice.fields.algebra import (
    Matrix,
    Vector,
    add_conjugate_product,
    add_product,
    conjugate_product,
    squared,
)
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import Width

WITH_PHASE = {18: 18, 12: 13, 8: 9}


@ob.struct
class Links:
    """A row of `Numbers` for each slot. The length of `offsets`, and so the format, is known at compile time."""

    data: Any
    width: Width
    offsets: tuple[None, ...]

    @property
    def unit(self) -> float:
        return 1 / FULL_SCALE if self.data.dtype == np.int16 else 1.0

    @property
    def scale(self) -> float:
        """The factor that `unscaled` leaves out."""
        return self.unit if len(self.offsets) >= 12 else 1.0

    def prefetch(self, slot: int) -> None:
        prefetch(self.data, len(self.width), slot, len(self.offsets))

    def unscaled(self, slot: int, lane: int) -> Matrix:
        count = len(self.offsets)
        r = tuple(Numbers(self.data, len(self.width), count, slot, lane).real(k) for k in range(count))
        if count == 18:
            return Matrix(_row(r[:6]), _row(r[6:12]), _row(r[12:]))
        if count >= 12:
            a, b = _row(r[:6]), _row(r[6:12])
        else:
            a, b = _two_rows(tuple(value * self.unit for value in r))
        # A U(3) link has rows that are still orthonormal, and its determinant as the phase of the third.
        return Matrix(a, b, a.cross(b) * (_phase(r[-1] * self.unit) * self.scale if count % 2 else self.scale))


@ob.func
def _row(r: tuple[Any, ...]) -> Vector:
    return Vector(complex(r[0], r[1]), complex(r[2], r[3]), complex(r[4], r[5]))


@ob.func
def _on_sphere(s: float) -> tuple[float, float]:
    """cos θ and sin θ / tan(θ/4), from s = tan²(θ/4)."""
    inverse = 2 / (1 + s)
    half_cosine = inverse - 1
    return 2 * half_cosine * half_cosine - 1, 2 * half_cosine * inverse


@ob.func
def _phase(t: float) -> complex:
    cosine, factor = _on_sphere(t * t)
    return complex(cosine, factor * t)


@ob.func
def _two_rows(r: tuple[Any, ...]) -> tuple[Vector, Vector]:
    z, v1, v2 = _phase(r[0]), complex(r[1], r[2]), complex(r[3], r[4])
    stretch = 2 / (1 + squared(v1) + squared(v2))
    w1, w2 = v1 * stretch, v2 * stretch
    cosine, factor = _on_sphere(r[5] * r[5] + r[6] * r[6] + r[7] * r[7])
    alpha, beta = complex(cosine, factor * r[5]), complex(factor * r[6], factor * r[7])
    m = -add_conjugate_product(conjugate_product(w1, alpha), w2, beta)
    return Vector(z * (stretch - 1), w1, w2), Vector(m * z, add_product(alpha, m, v1), add_product(beta, m, v2))


def encode(links: Host, count: int) -> Host:
    """[..., count] numbers for unitary matrices [..., 3, 3]."""
    numbers = np.ascontiguousarray(links).reshape(*links.shape[:-2], 9).view(np.float64)
    if count == 18:
        return numbers
    a, b, c = np.moveaxis(links, -2, 0)
    parts = [numbers[..., :12] if count >= 12 else _coordinates(a, b)]
    if count % 2:
        parts.append(np.tan(np.angle((np.cross(a, b) * c).sum(-1, keepdims=True)) / 4))
    return np.concatenate(parts, axis=-1)


def _coordinates(a: Host, b: Host) -> Host:
    angle = np.angle(a[..., :1])
    w, v = a[..., 1:], a[..., 1:] / (1 + abs(a[..., :1]))
    along = b[..., :1] * np.exp(-1j * angle) + (b[..., 1:] * v.conj()).sum(-1, keepdims=True)
    sphere = np.ascontiguousarray(b[..., 1:] - along * w).view(np.float64)
    sine = np.linalg.norm(sphere[..., 1:], axis=-1, keepdims=True)
    axis = np.where(sine > 0, sphere[..., 1:] / np.where(sine > 0, sine, 1), [1.0, 0.0, 0.0])
    turn = np.tan(np.arctan2(sine, sphere[..., :1]) / 4)
    return np.concatenate([np.tan(angle / 4), np.ascontiguousarray(v).view(np.float64), axis * turn], axis=-1)
