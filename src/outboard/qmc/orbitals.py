"""Orbitals as periodic three-dimensional cubic B-splines."""

from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Box, Real, Vec

Weights = tuple[float, ...]  # four of them
_LINE_BYTES, _SETS = 64, 64  # of a first-level cache
_X_SETS, _Y_SETS = 4, 16  # from one run to the next


@ob.struct
class Axis:
    """Along one axis: the first of the four table entries that count, their weights, and those weights' derivatives."""

    first: int
    value: Weights
    slope: Weights
    curve: Weights


@ob.func
def spline_axis(fraction: float, intervals: int, inverse_side: float) -> Axis:
    u, per_bohr = fraction * intervals, inverse_side * intervals
    first = max(0, min(int(u), intervals - 1))
    t = u - first
    s = 1 - t
    value = s**3 / 6, (3 * t**3 - 6 * t**2 + 4) / 6, (3 * s**3 - 6 * s**2 + 4) / 6, t**3 / 6
    slope = -0.5 * s**2, 1.5 * t**2 - 2 * t, 2 * s - 1.5 * s**2, 0.5 * t**2
    curve = s, 3 * t - 2, 3 * s - 2, t
    return Axis(first, value, tuple(w * per_bohr for w in slope), tuple(w * per_bohr**2 for w in curve))


@ob.struct
class Splines:
    """`table[tile, x, y, z, j]` is orbital `tile * table.shape[4] + j` over `cell`, with 3 entries of overlap.

    A point needs 16 runs of four rows. It reads them side by side, since one core draws the most from memory so.
    """

    table: ob.Array
    cell: Box

    def axes(self, position: Vec) -> tuple[Axis, Axis, Axis]:
        u, inverse, shape = self.cell.fractions(position), self.cell.inverse, self.table.shape
        return (
            spline_axis(u.x, shape[1] - 3, inverse.x),
            spline_axis(u.y, shape[2] - 3, inverse.y),
            spline_axis(u.z, shape[3] - 3, inverse.z),
        )

    def evaluate(self, position: Vec, out: ob.Array) -> None:
        """Team code: `out[k, orbital]` gets the value, the three parts of the gradient and the Laplacian."""
        x, y, z = self.axes(position)
        tiles, size = self.table.shape[0], self.table.shape[4]
        for tile in range(tiles):
            block, sums = self.table[tile, x.first :, y.first :, z.first :], out[:, tile * size :]
            for k, j in ob.lanes(5, size):
                sums[k, j] = 0
            for c in range(4):
                z_value, z_slope, z_curve = z.value[c], z.slope[c], z.curve[c]
                for j in ob.lanes(size):
                    plain = along_x = along_y = curve = self.table.dtype.type(0)
                    for a in range(4):
                        rows = tuple(block[a, b, c, j] for b in range(4))
                        value = weighted(y.value, rows)
                        plain += x.value[a] * value
                        along_x += x.slope[a] * value
                        along_y += x.value[a] * weighted(y.slope, rows)
                        curve += x.curve[a] * value + x.value[a] * weighted(y.curve, rows)
                    sums[0, j] += z_value * plain
                    sums[1, j] += z_value * along_x
                    sums[2, j] += z_value * along_y
                    sums[3, j] += z_slope * plain
                    sums[4, j] += z_value * curve + z_curve * plain

    def dot(self, position: Vec, row: ob.Array) -> Any:
        """Team code: Σ_j row[j] φ_j(position), in the table's precision."""
        x, y, z = self.axes(position)
        size, total = self.table.shape[4], self.table.dtype.type(0)
        for tile, c, j in ob.lanes(self.table.shape[0], 4, size):
            block = self.table[tile, x.first :, y.first :, z.first + c]
            plane = weighted(
                x.value, tuple(weighted(y.value, tuple(block[a, b, j] for b in range(4))) for a in range(4))
            )
            total += z.value[c] * plane * self.table.dtype.type(row[tile * size + j])
        return total

    def bucket(self, position: Vec, bits: int) -> np.int32:
        """A number below 8**bits along a space-filling curve: points with near numbers read the same rows."""
        u, key = self.cell.fractions(position), np.int32(0)
        steps = tuple(np.int32(fraction * 2**bits) for fraction in (u.x, u.y, u.z))
        for bit in range(bits):
            for axis in range(3):
                key |= (steps[axis] >> bit & 1) << 3 * bit + 2 - axis
        return key


@ob.func
def weighted(weights: Weights, values: tuple[float, ...]) -> float:
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2] + weights[3] * values[3]


@ob.struct
class PlainSplines(Splines):
    """The same orbitals, straight from the definition."""

    def evaluate(self, position: Vec, out: ob.Array) -> None:
        x, y, z = self.axes(position)
        for tile, j in ob.lanes(self.table.shape[0], self.table.shape[4]):
            orbital = tile * self.table.shape[4] + j
            out[0, orbital] = self._term(tile, j, x, y, z, x.value, y.value, z.value)
            out[1, orbital] = self._term(tile, j, x, y, z, x.slope, y.value, z.value)
            out[2, orbital] = self._term(tile, j, x, y, z, x.value, y.slope, z.value)
            out[3, orbital] = self._term(tile, j, x, y, z, x.value, y.value, z.slope)
            out[4, orbital] = (
                self._term(tile, j, x, y, z, x.curve, y.value, z.value)
                + self._term(tile, j, x, y, z, x.value, y.curve, z.value)
                + self._term(tile, j, x, y, z, x.value, y.value, z.curve)
            )

    def dot(self, position: Vec, row: ob.Array) -> Any:
        x, y, z = self.axes(position)
        total = 0.0
        for tile, j in ob.lanes(self.table.shape[0], self.table.shape[4]):
            weight = self.table.dtype.type(row[tile * self.table.shape[4] + j])
            total += weight * self._term(tile, j, x, y, z, x.value, y.value, z.value)
        return total

    def bucket(self, position: Vec, bits: int) -> np.int32:
        return np.int32(0)

    def _term(self, tile: int, j: int, x: Axis, y: Axis, z: Axis, wx: Weights, wy: Weights, wz: Weights) -> float:
        total = 0.0
        for entry in range(64):
            a, b, c = entry // 16, entry // 4 % 4, entry % 4
            total += wx[a] * wy[b] * wz[c] * self.table[tile, x.first + a, y.first + b, z.first + c, j]
        return total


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
    lines = device.empty((tiles, nx, plane), real)[..., : ny * line].reshape(tiles, nx, ny, line)
    table: ob.Array = lines[..., : nz * size].reshape(shape)
    return table


@ob.kernel(checked=False, wraparound=False, fuse=True)
def fill_at_random(table: ob.Array, seed: int) -> None:
    """Independent coefficients in [-1/2, 1/2), periodic on each axis, and the same for any size of tile."""
    tiles, nx, ny, nz, size = table.shape
    quarter = (tiles * size + 3) // 4
    for x, y, z in ob.teams(nx, ny, nz):
        entry = (x % (nx - 3) * ny + y % (ny - 3)) * nz + z % (nz - 3)
        row = ob.scratch(4 * quarter, table.dtype)
        for j in ob.lanes(quarter):
            for k, word in enumerate(ob.random.bits(seed, entry, j)):
                row[k * quarter + j] = np.float32(np.int32(word) >> 8) * 2.0**-24
        for tile, j in ob.lanes(tiles, size):
            table[tile, x, y, z, j] = row[tile * size + j]
