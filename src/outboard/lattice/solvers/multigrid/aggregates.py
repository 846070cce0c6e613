"""The division of a rank's sites into aggregates, which are the sites of the coarse lattice.

Each half of a rank's extent is cut alike, into pieces whose lengths differ by at most one. So any lattice can be
divided; the coarse lattice has even and odd sites; and the lanes of a block, which lie half an extent apart, are at the
same place in aggregates of one shape. Those aggregates are a bundle.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.geometry.lattice import Extents, Host, Lattice, box, column, step
from outboard.lattice.geometry.layout import HOPS, Layout


@ob.struct
class Members:
    """Some of the blocks of each bundle: those of bundle b are `blocks[starts[b] : starts[b + 1]]`."""

    blocks: Any
    starts: Any

    def block(self, n: int) -> tuple[int, int]:
        """Its parity and its index."""
        return int(self.blocks[n, 0]), int(self.blocks[n, 1])


def coarse_extents(lattice: Lattice, wanted: Sequence[int]) -> Extents:
    """Aggregates along each axis of a rank, whose extents are nearest to `wanted`."""
    counts = []
    for mu, (extent, length) in enumerate(zip(lattice.local, wanted, strict=True)):
        # Crossing a C* boundary in y or z shifts x by half the lattice, which must keep the coarse parity.
        unit = 4 if mu == 1 and lattice.cstar > 1 and lattice.grid[1] % 2 else 2
        counts.append(min(range(unit, extent + 1, unit), key=lambda n: abs(math.log(extent / n / length))))
    return tuple(counts)


class Aggregates:
    """Their rows are numbered with the even ones first; `half` is the count of one parity."""

    def __init__(self, device: ob.Device, layout: Layout, extents: Extents) -> None:
        self.device, self.layout, self.extents, self.half = device, layout, extents, math.prod(extents) // 2
        sites = layout.sites - column(layout.lattice.origin)
        rows = self._rows(sites).reshape(-1, layout.lanes)
        _, first, self._bundles = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        self.rows = device.array(rows[first].ravel(), np.int32)  # of each bundle and lane
        self.bundles = device.array(self._bundles, np.int32)  # of each block
        corners = sites[:, :: layout.lanes]
        # [μ, block]: whether x + μ is in another aggregate
        self.is_on_face = np.array([self._place(corners + step(mu))[mu] != self._place(corners)[mu] for mu in range(4)])
        blocks = np.arange(2 * layout.half)
        self.whole, self.even = self._members(blocks), self._members(blocks[: layout.half])
        self.faces = [self._members(blocks[chosen]) for chosen in self.is_on_face]

    def _place(self, sites: Host) -> Host:
        """The coarse coordinates of sites, both counted from the rank's origin."""
        return np.asarray(sites * column(self.extents) // column(self.layout.lattice.local))

    def _rows(self, sites: Host) -> Host:
        place = self._place(sites)
        return np.asarray(place.sum(0) % 2 * self.half + np.ravel_multi_index(place, self.extents) // 2)

    def _members(self, blocks: Host) -> Members:
        ordered = blocks[np.argsort(self._bundles[blocks], kind="stable")]
        starts = np.searchsorted(self._bundles[ordered], np.arange(self._bundles.max() + 2))
        pairs = np.stack(np.divmod(ordered, self.layout.half), axis=1)
        return Members(self.device.array(pairs, np.int32), self.device.array(starts, np.int32))

    def neighbours(self) -> tuple[Host, Host]:
        """[row, hop]: the rank of each aggregate's neighbour, and its row there."""
        lattice, place = self.layout.lattice, box(self.extents)
        lowest, beyond = (-(-(place + k) * column(lattice.local) // column(self.extents)) for k in range(2))
        order, ranks, rows = np.argsort(self._rows(lowest)), [], []
        for mu, length in HOPS:
            there = lowest.copy()
            there[mu] = beyond[mu] if length > 0 else lowest[mu] - 1
            rank, number = lattice.owners(there[:, order] + column(lattice.origin))
            ranks.append(rank)
            rows.append(self._rows(np.array(np.unravel_index(number, lattice.local))))
        return np.stack(ranks, axis=1), np.stack(rows, axis=1)
