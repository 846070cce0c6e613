"""The benchmark's table: random coefficients, and a plain way to read them."""

from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.wavefunction.splines import AxisWeights, Splines, Weights


@ob.struct
class PlainSplines(Splines):
    """The same orbitals, straight from the definition."""

    def evaluate(self, crew: Any, w: int, spin: int, position: Vec, out: ob.Array) -> None:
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

    def dot(self, spin: int, position: Vec, row: ob.Array) -> Any:
        x, y, z = self.axes(position)
        total = 0.0
        for tile, j in ob.lanes(self.table.shape[0], self.table.shape[4]):
            weight = self.table.dtype.type(row[tile * self.table.shape[4] + j])
            total += weight * self._term(tile, j, x, y, z, x.value, y.value, z.value)
        return total

    def bucket(self, position: Vec, bits: int) -> np.int32:
        return np.int32(0)

    def _term(
        self, tile: int, j: int, x: AxisWeights, y: AxisWeights, z: AxisWeights, wx: Weights, wy: Weights, wz: Weights
    ) -> float:
        total = 0.0
        for entry in range(64):
            a, b, c = entry // 16, entry // 4 % 4, entry % 4
            total += wx[a] * wy[b] * wz[c] * self.table[tile, x.first + a, y.first + b, z.first + c, j]
        return total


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
