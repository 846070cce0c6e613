"""Bragg reflection from a mosaic crystal whose planes are x = constant. Wave vectors are in 1/Å."""

from __future__ import annotations

import math

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.constants import MIN2RAD

_NODES, _WEIGHTS = (tuple(map(float, part[7:])) for part in np.polynomial.legendre.leggauss(15))
_WEIGHTS = (_WEIGHTS[0] / 2, *_WEIGHTS[1:])  # each node stands for its mirror image too
_REACH = 5.0  # standard deviations of φ that the integral covers


@ob.func
def _turn(angle: float) -> tuple[float, float]:
    """The cosine and sine. A mosaic's angles are nearly always small enough for a short series to be exact."""
    if abs(angle) > 0.1:
        return math.cos(angle), math.sin(angle)
    z = angle * angle
    cosine = 1 - z * (1 / 2 - z * (1 / 24 - z * (1 / 720 - z * (1 / 40320))))
    return cosine, angle * (1 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * (1 / 362880)))))


@ob.struct
class Cone:
    """The momentum transfers q(φ) = centre + a cos φ + b sin φ of one Bragg order."""

    centre: Vec
    a: Vec
    b: Vec

    def __call__(self, cosine: float, sine: float) -> Vec:
        return self.centre + self.a * cosine + self.b * sine


@ob.struct
class Mosaic:
    """`sharpness` is 1/σ for tilts that move q along y and along z."""

    Q: float
    sharpness: tuple[float, float]

    def bragg_sine(self, k: Vec) -> float:
        """sin θ of the order nearest to the ray's angle that its wavelength allows, or 0 if there is none."""
        step = self.Q / (2 * abs(k))
        order = max(np.floor(abs(k.x) * (2 / self.Q) + 0.5), 1.0)
        return (order - 1 if order * step > 1 else order) * step

    def acceptance(self, k: Vec, sine: float) -> float:
        """exp(-δ²/2σ²), for the ray's distance δ from the Bragg angle, and the mosaic σ in the plane of incidence."""
        along = k.y * k.y + k.z * k.z
        delta = math.asin((abs(k.x) * math.sqrt(1 - sine * sine) - math.sqrt(along) * sine) / abs(k))
        return math.exp(-0.5 * delta * delta * self._tilt(k) / along)

    def _tilt(self, q: Vec) -> float:
        return (q.y * self.sharpness[0]) ** 2 + (q.z * self.sharpness[1]) ** 2

    def _exponent(self, q: Vec) -> float:
        return -0.5 * self._tilt(q) / (q.x * q.x)

    def reflect(self, k: Vec, sine: float, deviate: float) -> tuple[Vec, float]:
        """The outgoing wave vector for a standard normal `deviate`, and its weight, which the caller caps at 1.

        φ is drawn from a Gaussian, and the weight turns that into the mosaic's own density on the cone.
        """
        size, cosine = abs(k), math.sqrt(1 - sine * sine)
        b = Vec(0.0, k.z, -k.y).unit() * math.copysign(2 * size * sine * cosine, -k.x)
        cone = Cone(k * (-2 * sine * sine), b.cross(k) * (1 / size), b)
        width = _REACH / (min(self.sharpness) * cosine)
        for _ in range(100):
            q = cone(*_turn(width))
            if self._tilt(q) < 37.5 * q.x * q.x:
                break
            width *= 2 / 3
        total, node = 0.0, 0
        while node < len(_NODES):  # a `for` would be unrolled, and take seconds to compile
            c, s = _turn(width * _NODES[node])
            density = mirrored = math.exp(self._exponent(cone(c, s)))
            if self.sharpness[0] != self.sharpness[1]:
                mirrored = math.exp(self._exponent(cone(c, -s)))
            total += _WEIGHTS[node] * (density + mirrored)
            node += 1
        turn = width * deviate * (1 / _REACH)
        q = cone(*_turn(turn))
        return k + q, math.exp(self._exponent(q) + 0.5 * deviate * deviate) * (math.sqrt(2 * math.pi) / _REACH) / total


def mosaic(Q: float, horizontal: float, vertical: float) -> Mosaic:
    """The mosaics are full widths at half maximum, in minutes of arc, and positive."""
    per_minute = math.sqrt(8 * math.log(2)) / MIN2RAD
    return Mosaic(Q, (per_minute / vertical, per_minute / horizontal))
