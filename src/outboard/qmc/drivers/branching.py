"""Branching by a comb over the walkers of all ranks. The population never changes size, and ranks stay balanced."""

import numpy as np

import outboard as ob
from outboard.collective import swap
from outboard.qmc.drivers.plan import own_walkers
from outboard.qmc.drivers.population import Population, take_columns


def comb(weights: np.ndarray, shift: float, count: int | None = None) -> np.ndarray:
    """Each new walker's parent, in order. With `shift` uniform in [0, 1), children are in proportion to weight."""
    ends, count = np.cumsum(weights), count or len(weights)
    teeth = (np.arange(count) + shift) * (ends[-1] / count)
    return np.asarray(np.searchsorted(ends[:-1], teeth, side="right"))


def branch(population: Population, parents: np.ndarray) -> int:
    """Replace the walkers by their children. Returns how many of those came to this rank from another.

    Only they pass through the host. Since the comb keeps the order, they are at the two ends of a rank's share.
    """
    ranks, device, state, spare = ob.ranks(), population.device, population.state, population.spare
    shares = [own_walkers(len(parents), rank) for rank in range(ranks.size)]
    own = shares[ranks.rank]
    wanted = [parents[share.start : share.stop] - own.start for share in shares]
    take_columns(spare, state, device.array(wanted[ranks.rank].clip(0, len(own) - 1)))

    def parcel(rank: int) -> np.ndarray:
        columns = wanted[rank][(wanted[rank] >= 0) & (wanted[rank] < len(own))]
        if rank == ranks.rank or not len(columns):
            return np.empty((len(state), 0))
        packed = device.empty((len(state), len(columns)))
        take_columns(packed, state, device.array(columns))
        return packed.numpy()

    arrivals = 0
    if ranks.comm is not None:
        parcels = swap([parcel(rank) for rank in range(ranks.size)])
        before, after = np.hstack(parcels[: ranks.rank + 1]), np.hstack(parcels[ranks.rank :])
        for first, walkers in ((0, before), (len(own) - after.shape[1], after)):
            if count := walkers.shape[1]:
                spare[:, first : first + count] = walkers
                arrivals += count
    take_columns(state, spare, device.array(np.arange(len(own))))
    return arrivals
