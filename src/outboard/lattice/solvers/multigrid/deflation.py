"""Takes a few low modes U out of a coarse system S x = b, where they would cost most of the iterations.

With c(r) = (U† S U)⁻¹ U† r, the projection r − S U c(r) has no part along U. If y solves the projected system, then
x = y + U c(b − S y) solves the whole one (Lüscher, 2007).
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.lattice.fields.algebra import add_product, conjugate_product
from outboard.lattice.solvers.multigrid.coarse_field import LANES, ZERO, CoarseField, load, store

_RESOLVED = 1e-5  # of the largest singular value of U† S U; modes with less are left to the iteration


@ob.kernel(checked=False, wraparound=False, fuse=True)
def sum_overlaps(out: Any, modes: Any, psi: Any) -> None:
    """out[column, k] = modes[k]† ψ[column]"""
    columns, rows, _, components = psi.shape
    for column, k in ob.teams(columns, len(modes)):
        total = ZERO
        for row, chunk, lane in ob.lanes(rows, components // LANES, LANES):
            i = chunk * LANES + lane
            total += conjugate_product(load(modes, k, row, i), load(psi, column, row, i))
        out[column, k] = total


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_modes(psi: Any, factor: float, weights: Any, modes: Any) -> None:
    """ψ[column] += factor Σ_k weights[column, k] modes[k]"""
    columns, rows, _, components = psi.shape
    for row, column, chunk, lane in ob.parallel(rows, columns, components // LANES, LANES):
        i, total = chunk * LANES + lane, ZERO
        for k in range(len(modes)):
            total = add_product(total, weights[column, k], load(modes, k, row, i))
        store(psi, column, row, i, load(psi, column, row, i) + factor * total)


def _overlaps(modes: CoarseField, psi: CoarseField) -> Any:
    sum_overlaps(out := psi.device.empty((psi.columns, modes.columns), np.complex64), modes.data, psi.data)
    if ob.ranks().size > 1:
        out[...] = summed(out.numpy())
    return out


class Deflation:
    """For the `modes` U and their `images` S U."""

    def __init__(self, modes: CoarseField, images: CoarseField) -> None:
        self.modes, self.images, self.duals = modes, images, modes.like()  # c(r) = duals† r
        inverse = np.linalg.pinv(np.nan_to_num(_overlaps(modes, images).numpy().T), _RESOLVED)
        add_modes(self.duals.data, 1.0, modes.device.array(inverse.conj()), modes.data)

    def project(self, r: CoarseField) -> None:
        add_modes(r.data, -1.0, _overlaps(self.duals, r), self.images.data)

    def correct(self, x: CoarseField, r: CoarseField) -> None:
        """x += U c(r)"""
        add_modes(x.data, 1.0, _overlaps(self.duals, r), self.modes.data)
