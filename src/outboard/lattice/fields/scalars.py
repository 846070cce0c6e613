"""A number for each column of a field, which stays on the device. Arithmetic on them never waits for a launch."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.lattice.fields.algebra import conjugate_product, squared
from outboard.lattice.geometry.lattice import Host


@ob.kernel(checked=False, wraparound=False)
def quotients(out: Any, tops: tuple[Any, ...], bottoms: tuple[Any, ...]) -> None:
    for k in ob.parallel(len(out)):
        top, bottom = complex(math.prod(each[k] for each in tops)), complex(math.prod(each[k] for each in bottoms))
        out[k] = conjugate_product(bottom, top) / squared(bottom) if squared(bottom) != 0 and top != 0 else 0j


@ob.kernel(checked=False, wraparound=False)
def map_numbers(out: Any, function: Any, arguments: tuple[Any, ...]) -> None:
    for k in ob.parallel(len(out)):
        out[k] = function(*tuple(each[k] for each in arguments))


@lru_cache(maxsize=64)
def ones(device: ob.Device, count: int) -> Any:
    return device.array(np.ones(count, np.complex128))


class Scalars:
    """`factor` times the product of `tops` over that of `bottoms`, which are arrays of complex128.

    A chain of products and quotients is one launch, made when its value is first needed. A quotient by 0 is 0, so a
    solver stands still in a column that has nothing left to solve.
    """

    def __init__(self, tops: tuple[Any, ...], bottoms: tuple[Any, ...] = (), factor: complex = 1) -> None:
        self.tops, self.bottoms, self.factor = tops, bottoms, factor

    @staticmethod
    def of(device: ob.Device, values: Any) -> "Scalars":
        return Scalars((device.array(np.asarray(values, np.complex128)),))

    @staticmethod
    def mapped(function: Callable[..., Any], *arguments: "Scalars") -> "Scalars":
        """A func of each column's numbers."""
        arrays = tuple(each.array() for each in arguments)
        map_numbers(out := arrays[0].device.empty(len(arrays[0]), np.complex128), function, arrays)
        return Scalars((out,))

    def unscaled(self, out: Any = None) -> Any:
        """The array without `factor`. It is kept, in `out` if that is given."""
        if out is not None or self.bottoms or len(self.tops) > 1:
            out = self.tops[0].device.empty(len(self.tops[0]), np.complex128) if out is None else out
            quotients(out, self.tops, self.bottoms)
            self.tops, self.bottoms = (out,), ()
        return self.tops[0]

    def array(self, out: Any = None) -> Any:
        assert self.factor == 1
        return self.unscaled(out)

    def numpy(self) -> Host:
        """Waits for the device."""
        return np.asarray(self.factor * self.unscaled().numpy())

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Scalars):
            return Scalars(self.tops + other.tops, self.bottoms + other.bottoms, self.factor * other.factor)
        if isinstance(other, int | float | complex):
            return self if other == 1 else Scalars((self.unscaled(),), (), self.factor * other)
        return NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: "Scalars") -> "Scalars":
        return Scalars(self.tops + other.bottoms, self.bottoms + other.tops, self.factor / other.factor)


@ob.func
def _remainder(step: complex, xy: complex, xx: complex, yy: complex) -> float:
    return abs(yy.real - 2 * conjugate_product(step, xy).real + squared(step) * xx.real)


class Products:
    """x†y, x†x and y†y over all ranks, from this rank's `sums[3, column]`. Ranks add them through their hosts."""

    def __init__(self, sums: Any) -> None:
        if ob.ranks().size > 1:
            sums[...] = summed(sums.numpy())
        self.xy, self.xx, self.yy = (Scalars((sums[k],)) for k in range(3))

    @property
    def projection(self) -> Scalars:
        """The multiple of x that is nearest to y."""
        return self.xy / self.xx

    def remainder(self, step: Scalars) -> Scalars:
        """|y − step x|²"""
        return Scalars.mapped(_remainder, step, self.xy, self.xx, self.yy)
