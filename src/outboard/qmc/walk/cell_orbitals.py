"""A cell's orbitals: the benchmark's B-splines, along the edges of any cell. The methods are those of `Gaussians`."""

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Vec, box_of, vec_at
from outboard.qmc.orbitals import Splines, weighted
from outboard.qmc.walk.particles import Lattice


@ob.struct
class CellOrbitals:
    """`splines` has one tile, over the unit cube of fractional coordinates."""

    splines: Splines
    lattice: Lattice

    def evaluate(self, first: int, count: int, position: Vec, out: ob.Array) -> None:
        (x, y, z), (a, b, c) = self.splines.axes(self.lattice.fractions(position)), self.lattice.duals
        block = self.splines.table[0, x.first :, y.first :, z.first :, first:]
        for j in range(count):
            value = along_a = along_b = along_c = laplacian = 0.0
            for plane in range(4):
                rows = tuple(tuple(block[plane, m, n, j] for n in range(4)) for m in range(4))
                level, slope, curve = tuple(tuple(weighted(w, r) for r in rows) for w in (z.value, z.slope, z.curve))
                plain, by_b, by_c = weighted(y.value, level), weighted(y.slope, level), weighted(y.value, slope)
                value += x.value[plane] * plain
                along_a += x.slope[plane] * plain
                along_b += x.value[plane] * by_b
                along_c += x.value[plane] * by_c
                within = (b @ b) * weighted(y.curve, level) + (c @ c) * weighted(y.value, curve)
                laplacian += x.value[plane] * (within + 2 * (b @ c) * weighted(y.slope, slope))
                laplacian += 2 * x.slope[plane] * ((a @ b) * by_b + (a @ c) * by_c) + x.curve[plane] * (a @ a) * plain
            gradient = a * along_a + b * along_b + c * along_c
            for k, part in enumerate((value, gradient.x, gradient.y, gradient.z, laplacian)):
                out[k, j] = part

    def project(self, first: int, row: ob.Array, points: ob.Array, knots: int, out: ob.Array) -> None:
        for knot in range(knots):
            x, y, z = self.splines.axes(self.lattice.fractions(vec_at(points, knot)))
            block, total = self.splines.table[0, x.first :, y.first :, z.first :, first:], 0.0
            for plane in range(4):
                for j in range(len(row)):
                    level = tuple(weighted(z.value, tuple(block[plane, m, n, j] for n in range(4))) for m in range(4))
                    total += x.value[plane] * weighted(y.value, level) * row[j]
            out[knot] += total


def make_cell_orbitals(device: ob.Device, table: np.ndarray, lattice: Lattice) -> CellOrbitals:
    return CellOrbitals(Splines(device.array(table[None]), box_of(np.ones(3), np.float64)), lattice)
