"""A supercell's orbitals as e^(i k·r) u(r), where a table over the primitive cell holds u."""

import cmath
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import is_complex, rounded_vec, vec_at
from outboard.qmc.wavefunction.splines import Splines


@ob.struct
class Bloch:
    """The methods are those of `Splines`, and the orbitals those of `Bands`.

    A spin's table has the real parts of its `counts[spin]` functions u, and then their imaginary parts.
    """

    splines: Splines
    counts: tuple[int, int]
    waves: ob.Array  # [spin, axis, function]
    periodic: ob.Array  # room for [value x y z Laplacian, column of the table]

    def _phase(self, spin: int, j: int, position: Vec) -> Any:
        """The angle is reduced in float64, since a walker may be many cells away."""
        turns = vec_at(self.waves[spin], j) @ position * (1 / cmath.tau)
        real = self.splines.table.dtype.type
        return cmath.rect(real(1), real(turns - np.rint(turns)) * cmath.tau)

    def evaluate(self, crew: Any, w: int, spin: int, position: Vec, out: ob.Array) -> None:
        m = self.counts[spin]
        u = crew.room(self.periodic, w)[:, : 2 * m]
        self.splines.evaluate(crew, w, spin, position, u)
        for j in ob.spread(m):
            k, phase = rounded_vec(vec_at(self.waves[spin], j), u), self._phase(spin, j, position)
            a, b, da, db = u[0, j], u[0, m + j], vec_at(u[1:], j), vec_at(u[1:], m + j)
            p, q = da - k * b, db + k * a  # ∇u + i k u
            real = a, p.x, p.y, p.z, u[4, j] - 2 * (k @ db) - (k @ k) * a
            imaginary = b, q.x, q.y, q.z, u[4, m + j] + 2 * (k @ da) - (k @ k) * b
            for row, (x, y) in enumerate(zip(real, imaginary, strict=True)):
                value = phase * complex(x, y)
                if is_complex(out):
                    out[row, j] = value
                else:
                    out[row, j] = value.real
                    if m + j < out.shape[1]:
                        out[row, m + j] = value.imag

    def dot(self, spin: int, position: Vec, row: ob.Array) -> Any:
        m, (x, y, z), total = self.counts[spin], self.splines.axes(position), 0.0
        block = self.splines.table[spin * self.splines.down, x.first :, y.first :, z.first :]
        for j in ob.spread(m):
            weight = row[j] if is_complex(row) else complex(row[j], -row[m + j] if m + j < len(row) else 0.0)
            weight *= self._phase(spin, j, position)
            real = imaginary = block.dtype.type(0)
            for c in ob.rolled(4):
                real += z.value[c] * self.splines.plane(block[:, :, c], x, y, j)
                imaginary += z.value[c] * self.splines.plane(block[:, :, c], x, y, m + j)
            total += weight.real * real - weight.imag * imaginary
        return total

    def bucket(self, position: Vec, bits: int) -> np.int32:
        return self.splines.bucket(position, bits)
