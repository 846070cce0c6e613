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
            for k in range(5):
                out[k, j] = 0
        for run in range(16):  # as in `Splines.evaluate`, but the axes are not orthogonal
            m, n = run // 4, run % 4
            plain, across = x.value[m] * y.value[n], a * (x.slope[m] * y.value[n]) + b * (x.value[m] * y.slope[n])
            bent = (a @ a) * x.curve[m] * y.value[n] + (b @ b) * x.value[m] * y.curve[n]
            bent += 2 * (a @ b) * x.slope[m] * y.slope[n]
            for j in range(count):
                rows = tuple(block[m, n, k, j] for k in range(4))
                value, slope, curve = weighted(z.value, rows), weighted(z.slope, rows), weighted(z.curve, rows)
                gradient = across * value + c * plain * slope
                laplacian = bent * value + 2 * (across @ c) * slope + (c @ c) * plain * curve
                for k, part in enumerate((plain * value, gradient.x, gradient.y, gradient.z, laplacian)):
                    out[k, j] += part

    def project(self, first: int, row: ob.Array, points: ob.Array, knots: int, out: ob.Array) -> None:
        for knot in range(knots):
            x, y, z = self.splines.axes(self.lattice.fractions(vec_at(points, knot)))
            block = self.splines.table[0, x.first :, y.first :, z.first :, first:]
            for run in range(16):
                m, n, total = run // 4, run % 4, 0.0
                for j in range(len(row)):
                    total += row[j] * weighted(z.value, tuple(block[m, n, k, j] for k in range(4)))
                out[knot] += x.value[m] * y.value[n] * total


def make_cell_orbitals(device: ob.Device, table: np.ndarray, lattice: Lattice) -> CellOrbitals:
    return CellOrbitals(Splines(device.array(table[None]), box_of(np.ones(3), np.float64)), lattice)
