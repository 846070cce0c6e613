"""Fields as openQCD and openQxD hold them: in their order of the sites, on their map of the ranks."""

from collections.abc import Sequence

import numpy as np

import outboard as ob
from outboard.collective import failing_together, swap
from outboard.errors import InputError
from outboard.lattice.geometry.lattice import Host, Lattice, spelled, step


class Order:
    """`ipt[n]` is the caller's number of the n-th site of its part, which is at `cpr` in the grid."""

    def __init__(self, lattice: Lattice, ipt: Host, cpr: Sequence[int]) -> None:
        self.lattice, self.ipt, is_odd = lattice, ipt.copy(), lattice.sites().sum(0) % 2
        with failing_together():
            if (np.sort(ipt) != np.arange(len(ipt))).any() or (ipt // (len(ipt) // 2) != is_odd).any():
                raise InputError(
                    f"`ipt` does not number the {spelled(lattice.local)} sites of a rank with the even ones first; "
                    "call geometry() before, and check `size` and `grid`"
                )
        places = ob.ranks().gather(tuple(cpr))
        if sorted(places) != list(np.ndindex(lattice.grid)):
            raise InputError(f"the ranks' `cpr` are not the places of the grid {spelled(lattice.grid)}, each once")
        # Our ranks fill the grid with z fastest. A part goes to the rank that has its place there, and comes back.
        self.host = int(np.ravel_multi_index(tuple(cpr), lattice.grid))
        self.guest = places.index(sorted(places)[ob.ranks().rank])
        self.is_in_place = places == sorted(places)

    def _passed(self, part: Host, to: int, sender: int) -> Host:
        if self.is_in_place:
            return part
        return np.asarray(swap([part if rank == to else None for rank in range(ob.ranks().size)])[sender])

    def links(self, stored: Host) -> Host:
        """Ours, from theirs: U(x, μ) and U(x − μ, μ) at each odd site x, as [site, μ, 2, ...]."""
        lattice, sites = self.lattice, self.lattice.sites()
        is_even = 1 - sites.sum(0, np.int32) % 2
        odd = self._passed(stored[self.ipt[is_even == 0] - len(stored)], self.host, self.guest)
        found = np.empty((lattice.local_volume, 4, *stored.shape[3:]), stored.dtype)
        for mu in range(4):
            pairs = lattice.fetch(np.repeat(odd[:, mu], 2, axis=0), sites + step(mu) * is_even)
            found[:, mu] = pairs[np.arange(len(pairs)), is_even]
        return found.reshape(*lattice.local, *found.shape[1:])

    def ours(self, spinors: Host) -> Host:
        return self._passed(spinors[:, self.ipt], self.host, self.guest).reshape(-1, *self.lattice.local, 4, 3)

    def store(self, spinors: Host, ours: Host) -> None:
        spinors[:, self.ipt] = self._passed(ours, self.guest, self.host).reshape(len(ours), -1, 4, 3)
