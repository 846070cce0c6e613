"""Delivers the ghosts: neighbours on other ranks or across a C* boundary. Only half of a spinor travels."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import start_exchange, swap
from outboard.lattice.fields.accessors import Numbers, Spinors
from outboard.lattice.fields.algebra import Spinor
from outboard.lattice.fields.field import Field
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import HOPS, Layout, Width

GHOST_NUMBERS = 12  # at a site


@ob.kernel(checked=False, wraparound=False, fuse=True)
def pack(packets: Any, psi: Spinors, parity: int, places: Any, hops: Any, columns: int) -> None:
    """A packet has a row of 12 `Numbers` for each column, for sites that are wanted by one kind of hop."""
    lanes = psi.lanes
    for packet, column, lane in ob.parallel(len(hops), columns, lanes):
        place, hop = int(places[packet * lanes + lane]), int(hops[packet])
        row, there = psi.row(column, parity, place // lanes), place % lanes
        value = psi.unscaled(row, there)
        signed = Spinor(value.upper, value.lower * float(2 * (hop % 2) - 1))
        half = signed.upper
        for mu in range(4):
            if mu == hop // 2:
                half = signed.projected(mu, 1)
        half = half * psi.scale(row, there)
        for k, z in enumerate(half.entries()):
            Numbers(packets, lanes, GHOST_NUMBERS, packet * columns + column, lane).put_pair(2 * k, z)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def unpack(ghosts: Any, packets: Any, sources: Any, columns: int, width: Width) -> None:
    lanes = len(width)
    for ghost, column, lane in ob.parallel(len(sources) // lanes, columns, lanes):
        source = int(sources[ghost * lanes + lane])
        packed = Numbers(packets, lanes, GHOST_NUMBERS, source // lanes * columns + column, source % lanes)
        for k, number in enumerate(tuple(packed.real(k) for k in range(GHOST_NUMBERS))):
            Numbers(ghosts, lanes, GHOST_NUMBERS, ghost * columns + column, lane).put(k, number)


class Exchange:
    """The ghosts of the blocks of one parity, numbered from `first` in `numbers[block, hop]`."""

    def __init__(self, device: ob.Device, layout: Layout, parity: int, numbers: Host, first: int) -> None:
        self.device, self.parity, self.first, lanes = device, parity, first, layout.lanes
        blocks, hops = np.nonzero(layout.is_ghost[parity * layout.half : (parity + 1) * layout.half])
        blocks += parity * layout.half
        ranks, sites = np.empty((2, len(blocks), lanes), np.int32)
        for hop in range(len(HOPS)):
            owners = layout.lattice.owners(layout.neighbours(hop, blocks[hops == hop]))
            ranks[hops == hop], sites[hops == hop] = (each.reshape(-1, lanes) for each in owners)
        order = np.lexsort((hops, ranks[:, 0]))
        self.count = len(order)
        numbers[blocks[order], hops[order]] = first + np.arange(self.count)
        kinds, sites = (ranks[order] * len(HOPS) + hops[order, None]).ravel(), sites[order].ravel()

        # Requests go in whole packets, each for one rank and one hop.
        sources, packets = np.empty(len(kinds), np.int32), 0
        requests: list[list[tuple[int, Host]]] = [[] for _ in range(ob.ranks().size)]
        for kind in np.unique(kinds):
            wanted = np.flatnonzero(kinds == kind)
            sources[wanted] = packets * lanes + np.arange(len(wanted))
            padded = np.pad(sites[wanted], (0, -len(wanted) % lanes), "edge")
            requests[kind // len(HOPS)].append((kind % len(HOPS), padded))
            packets += len(padded) // lanes
        asked = swap(requests)
        self.incoming, self.outgoing = _spans(requests, lanes), _spans(asked, lanes)
        self.is_in_order = packets == self.count and bool((sources == np.arange(len(sources))).all())
        self.sources = device.array(sources)
        served = [(0, sites[:0]), *(request for each in asked for request in each)]
        self.hops = device.array(np.concatenate([np.full(len(s) // lanes, hop, np.int32) for hop, s in served]))
        places = np.concatenate([layout.places[s] for _, s in served])
        self.places = device.array(places % np.int32(layout.half * lanes))

    def start(self, psi: Field, ghosts: Any) -> Callable[[], None]:
        """Send this rank's share of `psi`. The function returned waits for the others', and fills `ghosts`."""
        size, comm = psi.columns * GHOST_NUMBERS * psi.layout.lanes, ob.ranks().comm
        mine = ghosts[self.first * size : (self.first + self.count) * size]
        packets = self.device.empty(len(self.hops) * size, ghosts.dtype)
        pack(packets, psi.spinors, 1 - self.parity, self.places, self.hops, psi.columns)
        if comm is None:
            return lambda: unpack(mine, packets, self.sources, psi.columns, psi.layout.width)
        received = mine if self.is_in_order else self.device.empty(self.incoming[-1][2] * size, ghosts.dtype)
        out, into = (
            {rank: slice(a * size, b * size) for rank, a, b in spans} for spans in (self.outgoing, self.incoming)
        )
        wait = start_exchange(packets, received, out, into, tag=self.parity)

        def finish() -> None:
            wait()
            if not self.is_in_order:
                unpack(mine, received, self.sources, psi.columns, psi.layout.width)

        return finish


def _spans(requests: list[list[tuple[int, Host]]], lanes: int) -> list[tuple[int, int, int]]:
    """Each rank that has packets, with the first and the end of them."""
    ends = np.cumsum([0, *(sum(len(sites) // lanes for _, sites in each) for each in requests)]).tolist()
    return [(rank, start, stop) for rank, (start, stop) in enumerate(pairwise(ends)) if stop > start]
