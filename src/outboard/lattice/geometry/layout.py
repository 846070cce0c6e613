"""Where a rank's sites lie in memory, and the tables that lead a kernel from a site to its neighbours.

A block is `lanes` sites of one parity, half a local lattice apart in two to four directions. Fields are stored block by
block, so that a CPU loads a vector, and eight threads of a GPU a whole line. The neighbours of a block's sites are
again a block: in the same order, or, where the step wraps, with lane `k` at `k ^ key`. Any other neighbours, which lie
on another rank or across a C* boundary, are ghosts, and `halo` delivers them.

A CPU's vector has 32 or 64 bytes, so blocks in double precision may be half as wide as the others. The narrow blocks
of a parity are then the first halves of its wide ones, followed by the second halves.
"""

from functools import cache, cached_property, lru_cache

import numpy as np

import outboard as ob
from outboard.collective import largest
from outboard.lattice.geometry.lattice import Extents, Host, Lattice, box, column, step

Width = tuple[None, ...]  # an item for each lane of a block: a kernel knows a tuple's length when it is compiled
EVEN, ODD, BOTH = (0,), (1,), (0, 1)
# Hop 2μ comes from x + μ, and hop 2μ + 1 from x − μ.
HOPS = tuple((mu, length) for mu in range(4) for length in (1, -1))
# The columns of a route, which has a row for each block that a launch visits.
PARITY, INDEX, MASK = 0, 1, 2  # the block, and the row of weights that is 0 where quarks vanish
NEIGHBOUR = 3  # for each hop: the index in the other parity, or −1 − the ghost's number
TWIST = 11  # for each hop: lanes × the row of weights + the key; 0 only if there is nothing to do
BACK_LINK = 19  # for each direction: the slot of U(x − μ, μ). That of U(x, μ) is 4 × the block's number + μ.
COLD_NEIGHBOUR = 23  # for prefetches: the two neighbours of a later visit that were read longest ago
LATER_LINK = 25  # for each hop: the slot that a later hop reads
WIDTH = 33
_LOOK_AHEAD = 2  # visits, which may alternate in parity
_CACHED_SITES = 16_384  # in single precision, and half as many in double: their links and clover terms take 9 MB
_HOPS_AHEAD = {False: 3, True: 8}  # how early a link is asked for: from a cache, and from memory
_TILE = 4096, 8, 8, 8  # blocks are stored tile by tile, so that a few slices of one fit in a cache


@ob.func
def narrow_block(wide_block: int, which: int, wide_half: int) -> int:
    """The number of a wide block's first or second half."""
    return wide_block + (wide_block // wide_half + which) * wide_half


def _lane_shifts(lattice: Lattice) -> list[tuple[int, Host]]:
    """The three or four even translations of order two, each with an axis that it alone moves along."""
    half = [n // 2 for n in lattice.local]
    odd = [mu for mu in range(4) if half[mu] % 2]
    axes = [(mu,) for mu in range(4) if mu not in odd] + [(mu, odd[0]) for mu in odd[1:]]
    # A shift along an axis with ghosts would mix them with other sites, and so double their number.
    axes.sort(key=lambda moved: (any(lattice.has_ghosts[mu] for mu in moved), -half[moved[0]], -moved[0]))
    return [(moved[0], column([half[mu] * (mu in moved) for mu in range(4)])) for moved in axes]


class Layout:
    """Blocks are numbered with the even ones first; `half` is the count of one parity."""

    def __init__(self, lattice: Lattice, lanes: int, wide: int, is_double: bool) -> None:
        self.lattice, self.lanes, self.wide, self.width = lattice, lanes, wide, (None,) * lanes
        self.half = lattice.local_volume // (2 * self.lanes)
        self.outgrows_cache = lattice.local_volume * (1 + is_double) > _CACHED_SITES
        shifts = _lane_shifts(lattice)[: wide.bit_length() - 1]
        halved = [axis for axis, _ in shifts]
        corner = box([n // 2 if mu in halved else n for mu, n in enumerate(lattice.local)])
        tiles = corner // column(_TILE)
        sites = corner[:, np.lexsort((*tiles[::-1], corner.sum(0) % 2)), None]
        for _, shift in shifts:
            sites = np.concatenate([sites, sites + shift[:, None]], axis=2)
        sites = sites.reshape(4, 2, -1, wide // lanes, lanes).swapaxes(2, 3).reshape(4, -1) % column(lattice.local)
        self.sites: Host = sites + column(lattice.origin)  # [axis, place], where a place is lanes × block + lane
        self.numbers = np.asarray(np.ravel_multi_index(sites, lattice.local), np.int32)  # of the site at each place
        self.places = np.argsort(self.numbers).astype(np.int32)  # of each site

    def neighbours(self, hop: int, blocks: Host) -> Host:
        """Coordinates [axis, place], not wrapped."""
        return np.add(self.sites.reshape(4, -1, self.lanes)[:, blocks].reshape(4, -1), step(*HOPS[hop]))

    def leaves(self, hop: int) -> Host:
        """[block, lane]: whether the neighbour is not the one that wrapping around on this rank would give."""
        (mu, length), lattice = HOPS[hop], self.lattice
        there = self.sites[mu].reshape(-1, self.lanes) + (length - lattice.origin[mu])
        return np.asarray((there // lattice.local[mu] != 0) & lattice.has_ghosts[mu])

    @cached_property
    def is_ghost(self) -> Host:
        """[block, hop]"""
        return np.stack([self.leaves(hop).any(1) for hop in range(len(HOPS))], axis=1)

    @cached_property
    def steps(self) -> tuple[Host, Host]:
        """[block, hop]: the neighbouring block, wrapping around on this rank; and the key."""
        first = self.sites[:, :: self.lanes] - column(self.lattice.origin)
        numbers = [np.ravel_multi_index(first + step(*hop), self.lattice.local, "wrap") for hop in HOPS]
        blocks, keys = np.divmod(self.places[np.stack(numbers, axis=1)], self.lanes)
        return blocks, keys

    @cached_property
    def back_links(self) -> Host:
        """[block, μ]: the slot of U(x − μ, μ). One that is not a neighbour's, lane for lane, is an extra copy."""
        blocks, keys = (table[:, 1::2] for table in self.steps)
        slots: Host = 4 * blocks + np.arange(4, dtype=np.int32)
        copied = self.is_ghost[:, 1::2] | (keys > 0)
        slots[copied] = 8 * self.half + np.arange(copied.sum())
        return slots

    def link_slots(self) -> tuple[Host, Host]:
        """Where the link of each slot and lane starts, as coordinates [axis, slot, lane]; and each slot's direction."""
        sites = self.sites.reshape(4, -1, self.lanes)
        blocks, mus = np.nonzero(self.back_links >= 8 * self.half)
        behind = sites[:, blocks] - np.eye(4, dtype=np.int32)[:, mus, None]
        directions = np.concatenate([np.tile(np.arange(4), 2 * self.half), mus])
        return np.concatenate([np.repeat(sites, 4, axis=1), behind], axis=1), directions

    def routes(self, ghosts: Host, alive: Host, domains: Extents | None) -> tuple[Host, Host]:
        """The route through all blocks, in order, and the weights that it refers to.

        `ghosts` numbers them, as [block, hop]. `alive[t]` says whether quarks live on a slice. Hops that leave a box of
        extents `domains` get the weight 0.
        """
        blocks, keys = self.steps
        weights = np.ones((2 * self.half, len(HOPS) + 1, self.lanes), np.int8)
        weights[:, -1] = alive[self.sites[0]].reshape(-1, self.lanes)
        for hop, (mu, length) in enumerate(HOPS):
            here = self.sites[mu].reshape(-1, self.lanes)
            if mu == 0:  # antiperiodic; with other boundaries these hops meet a slice of zeros
                weights[:, hop][(here + length) // self.lattice.extents[0] != 0] = -1
            if domains:
                there = (here + length) % self.lattice.extents[mu]
                weights[:, hop][self.leaves(hop) | (there // domains[mu] != here // domains[mu])] = 0
        digits = 3 ** np.arange(self.lanes, dtype=np.int32)
        codes = np.einsum("bhl,l", 1 - weights, digits)  # of the row of ones: 0, the first
        distinct, rows = np.unique(np.append(codes, codes.dtype.type(0)), return_inverse=True)
        rows = rows[:-1].reshape(-1, len(HOPS) + 1)
        route = np.empty((2 * self.half, WIDTH), np.int32)
        route[:, PARITY], route[:, INDEX] = np.divmod(np.arange(2 * self.half), self.half)
        route[:, MASK] = rows[:, -1]
        route[:, NEIGHBOUR:TWIST] = np.where(self.is_ghost & (not domains), -1 - ghosts, blocks % self.half)
        route[:, TWIST:BACK_LINK] = self.lanes * rows[:, :-1] + keys
        route[:, TWIST:BACK_LINK] |= route[:, NEIGHBOUR:TWIST] < 0  # a ghost ignores the key
        route[:, BACK_LINK:COLD_NEIGHBOUR] = self.back_links
        return route, 1 - distinct[:, None] // digits % 3

    def plan_prefetches(self, route: Host) -> None:
        """For a route whose order is final."""
        later = np.minimum(np.arange(len(route)) + _LOOK_AHEAD, len(route) - 1)
        first, indices = route[:, PARITY, None] * self.half, route[:, NEIGHBOUR:TWIST].clip(0)
        coldest = np.argsort(-_ages(first + indices), 1, "stable")[:, :2]
        route[:, COLD_NEIGHBOUR:LATER_LINK] = np.take_along_axis(indices, coldest, 1)[later]
        own, behind = 4 * (first + route[:, INDEX, None]) + np.arange(4), route[:, BACK_LINK:COLD_NEIGHBOUR]
        slots = np.stack([own, behind], 2).reshape(-1, len(HOPS))
        route[:, LATER_LINK:] = np.roll(slots, -_HOPS_AHEAD[self.outgrows_cache])


def _ages(reads: Host) -> Host:
    """For reads[visit, k]: how many reads ago the same thing was last read, or more than there are."""
    flat, ages = reads.ravel(), np.full(reads.size, reads.size)
    order = np.argsort(flat, kind="stable")
    again = np.diff(flat[order]) == 0
    ages[order[1:][again]] = np.diff(order)[again]
    return ages.reshape(reads.shape)


_layout = lru_cache(maxsize=4)(Layout)


@cache
def _common_vector_bytes(device: ob.Device) -> int:
    """Messages are in blocks, so ranks on unlike machines must agree."""
    return int(-largest(-device.vector_bytes))


@lru_cache(maxsize=12)
def layout_of(device: ob.Device, lattice: Lattice, precision: str) -> Layout:
    """Blocks grow to 64 bytes a number unless that takes a shift along an axis with ghosts, which costs more."""
    free = sum(not np.dot(shift.ravel(), lattice.has_ghosts) for _, shift in _lane_shifts(lattice))
    most = 1 << free if _common_vector_bytes(device) >= 64 else 0
    narrow, wide = 8 if most >= 8 or device.item_bytes else 4, 16 if most >= 16 else 8
    return _layout(lattice, narrow if precision == "double" else wide, wide, precision == "double")
