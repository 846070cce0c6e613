"""Delivers the neighbours that an aggregate has on other ranks."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import start_exchange, swap
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.solvers.multigrid.coarse_field import CoarseField, load, store

_TAG = 7


@ob.kernel(checked=False, wraparound=False)
def pick_rows(out: Any, psi: Any, rows: Any) -> None:
    for n, column, i in ob.parallel(len(rows), len(psi), psi.shape[3]):
        store(out, column, n, i, load(psi, column, int(rows[n]), i))


def _slices(counts: list[int], size: int) -> dict[int, slice]:
    """For each rank that has any, from its count of rows."""
    ends = np.cumsum([0, *counts]).tolist()
    return {rank: slice(a * size, b * size) for rank, (a, b) in enumerate(pairwise(ends)) if b > a}


class CoarseHalo:
    """For the aggregates of one parity, whose neighbours [row, hop] are the `indices` of the other on `ranks`.

    `table` has those indices, or −1 − the number of a ghost.
    """

    def __init__(self, device: ob.Device, ranks: Host, indices: Host) -> None:
        is_ghost, half, table = ranks != ob.ranks().rank, len(indices), indices.copy()
        wanted, numbers = np.unique((ranks.astype(np.int64) * half + indices)[is_ghost], return_inverse=True)
        table[is_ghost] = -1 - numbers
        requests = [wanted[wanted // half == rank] % half for rank in range(ob.ranks().size)]
        asked = swap(requests)
        self.table, self.served = device.array(table, np.int32), device.array(np.concatenate(asked), np.int32)
        self.count, self.incoming, self.outgoing = len(wanted), [*map(len, requests)], [*map(len, asked)]

    def ghosts(self, psi: CoarseField) -> Any:
        """As a field's data."""
        if not self.count:
            return psi.data
        row = psi.columns, *psi.data.shape[2:]
        sent, received = (psi.device.empty((count, *row), np.float32) for count in (len(self.served), self.count))
        pick_rows(sent.transpose(1, 0, 2, 3), psi.data, self.served)
        outgoing, incoming = (_slices(counts, math.prod(row)) for counts in (self.outgoing, self.incoming))
        start_exchange(sent.reshape(-1), received.reshape(-1), outgoing, incoming, _TAG)()
        return received.transpose(1, 0, 2, 3)
