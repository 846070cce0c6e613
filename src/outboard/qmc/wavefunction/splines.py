"""Orbitals as periodic three-dimensional cubic B-splines."""

from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import Real, fractions, rounded_vec

Weights = tuple[float, ...]  # four of them
_LINE_BYTES, _SETS = 64, 64  # of a first-level cache
_X_SETS, _Y_SETS = 4, 16  # from one run to the next


@ob.struct
class AxisWeights:
    """Along one axis: the first of the four table entries that count, their weights, and those weights' derivatives."""

    first: int
    value: Weights
    slope: Weights
    curve: Weights


@ob.func
def spline_axis(fraction: float, intervals: int, inverse_side: float, real: Real) -> AxisWeights:
    u, per_bohr = fraction * intervals, real.type(inverse_side * intervals)
    first = max(0, min(int(u), intervals - 1))
    t = real.type(u - first)
    s = 1 - t
    value = s**3 / 6, (3 * t**3 - 6 * t**2 + 4) / 6, (3 * s**3 - 6 * s**2 + 4) / 6, t**3 / 6
    slope = -0.5 * s**2, 1.5 * t**2 - 2 * t, 2 * s - 1.5 * s**2, 0.5 * t**2
    curve = s, 3 * t - 2, 3 * s - 2, t
    return AxisWeights(first, value, tuple(w * per_bohr for w in slope), tuple(w * per_bohr**2 for w in curve))


@ob.struct
class Splines:
    """`table[tile, x, y, z, j]` spans `cell`, with 3 entries of overlap. A spin's orbitals fill one tile after another,
    from tile 0 for up and from tile `down` for down. Arithmetic is in the table's precision.

    A point needs 16 runs of four rows. It reads them side by side, since one core draws the most from memory so.
    """

    table: ob.Array
    cell: Any
    down: int = 0

    def axes(self, position: Vec) -> tuple[AxisWeights, AxisWeights, AxisWeights]:
        u, inverse, shape, real = fractions(self.cell, position), self.cell.inverse, self.table.shape, self.table.dtype
        return (
            spline_axis(u.x, shape[1] - 3, inverse.x, real),
            spline_axis(u.y, shape[2] - 3, inverse.y, real),
            spline_axis(u.z, shape[3] - 3, inverse.z, real),
        )

    def evaluate(self, crew: Any, w: int, spin: int, position: Vec, out: ob.Array) -> None:
        """`out[k, orbital]` gets the value, the three parts of the gradient and the Laplacian."""
        (x, y, z), size, tile = self.axes(position), self.table.shape[4], spin * self.down
        for first in range(0, out.shape[1], size):
            block, sums = self.table[tile, x.first :, y.first :, z.first :], out[:, first : first + size]
            for k, j in ob.spread(5, sums.shape[1]):
                sums[k, j] = 0
            for c in range(4):
                for j in ob.spread(sums.shape[1]):
                    shares = self._shares(block[:, :, c, j], x, y, (z.value[c], z.slope[c], z.curve[c]))
                    for k, share in enumerate(shares):
                        sums[k, j] += share
            tile += 1

    def _shares(self, plane: ob.Array, x: AxisWeights, y: AxisWeights, z: Weights) -> tuple[float, ...]:
        """What 16 entries add to an orbital and its derivatives, given their z's value, slope and curve."""
        plain = along_x = along_y = across = curve = self.table.dtype.type(0)
        for a in range(4):
            rows = tuple(plane[a, b] for b in range(4))
            value, slope = weighted(y.value, rows), weighted(y.slope, rows)
            plain += x.value[a] * value
            along_x += x.slope[a] * value
            along_y += x.value[a] * slope
            across += x.slope[a] * slope
            curve += x.curve[a] * value + x.value[a] * weighted(y.curve, rows)
        gradient, laplacian = Vec(z[0] * along_x, z[0] * along_y, z[1] * plain), z[0] * curve + z[2] * plain
        if self.cell.IS_SKEWED:
            p, q, r = tuple(rounded_vec(normal, self.table) for normal in self.cell.normals)
            gradient = p * gradient.x + q * gradient.y + r * gradient.z
            laplacian += 2 * (p @ q) * z[0] * across + 2 * z[1] * ((p @ r) * along_x + (q @ r) * along_y)
        return z[0] * plain, gradient.x, gradient.y, gradient.z, laplacian

    def plane(self, block: ob.Array, x: AxisWeights, y: AxisWeights, j: int) -> float:
        """The value of column j in `block[x, y]`."""
        return weighted(x.value, tuple(weighted(y.value, tuple(block[a, b, j] for b in range(4))) for a in range(4)))

    def dot(self, spin: int, position: Vec, row: ob.Array) -> Any:
        """The real part of Σ_j row[j] φ_j(position)."""
        (x, y, z), size, tile = self.axes(position), self.table.shape[4], spin * self.down
        total = self.table.dtype.type(0)
        for first in range(0, len(row), size):
            for c, j in ob.spread(4, min(size, len(row) - first)):
                plane = self.plane(self.table[tile, x.first :, y.first :, z.first + c], x, y, j)
                total += z.value[c] * plane * self.table.dtype.type(row[first + j])
            tile += 1
        return total

    def bucket(self, position: Vec, bits: int) -> np.int32:
        """A number below 8**bits along a space-filling curve: points with near numbers read the same rows."""
        u, key = fractions(self.cell, position), np.int32(0)
        steps = tuple(np.int32(fraction * 2**bits) for fraction in (u.x, u.y, u.z))
        for bit in range(bits):
            for axis in range(3):
                key |= (steps[axis] >> bit & 1) << 3 * bit + 2 - axis
        return key


@ob.func
def weighted(weights: Weights, values: tuple[float, ...]) -> float:
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2] + weights[3] * values[3]


def padded_sizes(shape: tuple[int, ...], real: Real) -> tuple[int, int]:
    """The elements from one y to the next in a table, and from one x to the next.

    The gaps put a point's 16 runs in different sets of the cache. Without them, reading takes half as long again.
    """
    *_, ny, nz, size = shape
    per_line = _LINE_BYTES // np.dtype(real).itemsize
    line = -(-nz * size // per_line)
    line += (_Y_SETS - line) % _SETS
    plane = ny * line + (_X_SETS - ny * line) % _SETS
    return line * per_line, plane * per_line


def empty_table(device: ob.Device, shape: tuple[int, ...], real: Real) -> ob.Array:
    tiles, nx, ny, nz, size = shape
    line, plane = padded_sizes(shape, real)
    lines = device.zeros((tiles, nx, plane), real)[..., : ny * line].reshape(tiles, nx, ny, line)
    table: ob.Array = lines[..., : nz * size].reshape(shape)
    return table
