"""The names that translated code calls. Every C number is a float here; integers are exact up to 2^53."""

import math

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.rays import Ray, normal

__all__ = ["math", "normal", "np"]


@ob.func
def _with(vector: Vec, axis: int, value: float) -> Vec:
    x, y, z = tuple(value if other == axis else vector[other] for other in range(3))
    return Vec(x, y, z)


@ob.func
def with_position(ray: Ray, axis: int, value: float) -> Ray:
    return ob.replace(ray, position=_with(ray.position, axis, value))


@ob.func
def with_velocity(ray: Ray, axis: int, value: float) -> Ray:
    return ob.replace(ray, velocity=_with(ray.velocity, axis, value))


@ob.func
def with_spin(ray: Ray, axis: int, value: float) -> Ray:
    return ob.replace(ray, spin=_with(ray.spin, axis, value))


@ob.func
def with_scattered(ray: Ray, value: float) -> Ray:
    return ob.replace(ray, scattered=ray.scattered if ray.absorbed else value)


@ob.func
def whole(value: float) -> float:
    """C's conversion to an integer, which has no negative zero."""
    return float(np.trunc(value)) + 0.0


@ob.func
def wrapped(value: float, span: float) -> float:
    """C's conversion to a signed type that has `span` values."""
    return whole(value) - span * float(np.floor(whole(value) / span + 0.5))


@ob.func
def rounded(value: float) -> float:
    """Halves go away from zero. The float just below 0.5 keeps 0.49999999999999994 from rounding up."""
    return float(np.trunc(value + math.copysign(0.49999999999999994, value)))


@ob.func
def fmin(a: float, b: float) -> float:
    return a if (a < b) | (b != b) else b


@ob.func
def fmax(a: float, b: float) -> float:
    return a if (a > b) | (b != b) else b


@ob.func
def unit_divisor(x: float, y: float, z: float) -> float:
    """NORM leaves a vector of length 0 as it is."""
    square = x * x + y * y + z * z
    return math.sqrt(square) if square != 0 else 1.0
