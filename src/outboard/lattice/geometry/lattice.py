"""The lattice, its division among ranks, and who owns which site. Coordinates are (t, x, y, z), with z fastest."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import outboard as ob
from outboard.collective import swap
from outboard.errors import InputError, OutOfMemory
from outboard.lattice.settings import Solver, blocks_of

Host: TypeAlias = np.ndarray[Any, Any]
Extents: TypeAlias = tuple[int, ...]
AXES = "txyz"
MAX_EXTENT = 4096
_TRIFLE = 1 << 26  # bytes that are not worth asking about
MAX_LOCAL_SITES = 2**27  # tables hold 32-bit indices


def spelled(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents))


def four_integers(values: Sequence[int], what: str) -> Extents:
    try:
        t, x, y, z = map(operator.index, values)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be four integers in the order t, x, y, z, not {values!r}") from None
    return t, x, y, z


def checked_extents(values: Sequence[int]) -> Extents:
    extents = four_integers(values, "a lattice's size")
    for axis, n in zip(AXES, extents, strict=True):
        if n % 2 or not 4 <= n <= MAX_EXTENT:
            cause = "is odd" if n % 2 else "is out of range"
            raise InputError(
                f"the extent {n} in {axis} of the lattice {spelled(extents)} {cause}; "
                f"each must be even, from 4 to {MAX_EXTENT}"
            )
    return extents


def box(extents: Sequence[int]) -> Host:
    """The coordinates [axis, site] of a box at the origin."""
    return np.indices(extents, np.int32).reshape(4, -1)


def column(values: Sequence[int]) -> Host:
    """Four numbers, shaped to combine with coordinates."""
    return np.array(values, np.int32)[:, None]


def step(mu: int, length: int = 1) -> Host:
    return column([length * (axis == mu) for axis in range(4)])


def best_grid(extents: Extents, ranks: int, solver: Solver) -> Extents:
    """The one that fits the solver's blocks on most axes; then that has least surface; then that cuts the slowest."""
    options = ([n for n in range(1, extent // 2 + 1) if extent // 2 % n == 0 and ranks % n == 0] for extent in extents)
    grids = [grid for grid in itertools.product(*options) if math.prod(grid) == ranks]
    if not grids:
        raise InputError(
            f"no grid of {ranks} ranks divides the lattice {spelled(extents)} into parts with even extents; "
            f"use a number of ranks that divides {math.prod(extents) // 16}"
        )

    def cost(grid: Extents) -> list[float]:
        local = np.floor_divide(extents, grid)
        misfits = [int(np.count_nonzero(local % block)) for block in blocks_of(solver)]
        return [*misfits, sum(1 / length for length, n in zip(local, grid, strict=True) if n > 1)]

    return min(reversed(grids), key=cost)


@dataclass(frozen=True)
class Lattice:
    """With C* boundaries in `cstar` directions, `extents` is the lattice doubled in x."""

    extents: Extents
    grid: Extents
    cstar: int = 0

    @staticmethod
    def of(
        size: Sequence[int], grid: Sequence[int] | None = None, cstar: int = 0, solver: Solver | None = None
    ) -> "Lattice":
        """`size` is the physical lattice. The default grid suits `solver`."""
        t, x, y, z = checked_extents(size)
        if cstar not in range(4):
            raise InputError(f"cstar is {cstar}; it counts the C* directions, from 0 to 3")
        extents, ranks = (t, 2 * x if cstar else x, y, z), ob.ranks().size
        chosen = best_grid(extents, ranks, solver or Solver()) if grid is None else four_integers(grid, "the rank grid")
        for axis, extent, n in zip(AXES, extents, chosen, strict=True):
            if n < 1 or extent % (2 * n):
                raise InputError(
                    f"the rank grid {spelled(chosen)} does not divide the lattice {spelled(extents)}: "
                    f"the {extent} sites in {axis} do not make {n} parts of one even length"
                )
        if math.prod(chosen) != ranks:
            raise InputError(f"the rank grid {spelled(chosen)} needs {math.prod(chosen)} ranks; this job has {ranks}")
        if math.prod(extents) > MAX_LOCAL_SITES * ranks:
            raise InputError(f"the lattice {spelled(extents)} has over {MAX_LOCAL_SITES} sites a rank; use more ranks")
        return Lattice(extents, chosen, cstar)

    @property
    def size(self) -> Extents:
        """The physical lattice."""
        t, x, y, z = self.extents
        return t, x // 2 if self.cstar else x, y, z

    @property
    def local(self) -> Extents:
        return tuple(extent // n for extent, n in zip(self.extents, self.grid, strict=True))

    @property
    def has_ghosts(self) -> tuple[bool, ...]:
        """For each axis, whether a step out of a rank's part does anything but wrap around."""
        return tuple(self.grid[mu] > 1 or 2 <= mu <= self.cstar for mu in range(4))

    @property
    def origin(self) -> Extents:
        position = np.unravel_index(ob.ranks().rank, self.grid)
        return tuple(int(p) * n for p, n in zip(position, self.local, strict=True))

    @property
    def region(self) -> tuple[slice, ...]:
        """This rank's part of an array of the whole lattice."""
        return tuple(slice(first, first + n) for first, n in zip(self.origin, self.local, strict=True))

    @property
    def volume(self) -> int:
        return math.prod(self.extents)

    @property
    def local_volume(self) -> int:
        return math.prod(self.local)

    def require_memory(self, device: ob.Device, what: str, bytes_for_a_site: int) -> None:
        needed = bytes_for_a_site * self.local_volume
        if needed > _TRIFLE and needed > (free := device.free_memory()):
            raise OutOfMemory(
                f"{what} needs {needed / 1e9:.1f} GB for the {spelled(self.local)} sites of a rank, and {device.name} "
                f"has {free / 1e9:.1f} GB free; use a smaller lattice, or ranks on more machines"
            )

    def sites(self) -> Host:
        return np.add(box(self.local), column(self.origin))

    def wrapped(self, sites: Host) -> Host:
        """The same sites, inside the lattice. Crossing a C* boundary in y or z leads to the other half in x."""
        turns, inside = np.divmod(sites, column(self.extents))
        if self.cstar > 1:
            inside[1] = (inside[1] + turns[2 : self.cstar + 1].sum(0) * self.size[1]) % self.extents[1]
        return inside

    def physical(self, sites: Host) -> tuple[Host, Host]:
        """The site of the physical lattice that each stands for, and whether it is that one's mirror image."""
        inside = self.wrapped(sites)
        halves, inside[1] = np.divmod(inside[1], self.size[1])
        return inside, halves == 1

    def owners(self, sites: Host) -> tuple[Host, Host]:
        """The rank of each site, and its number there."""
        position, within = np.divmod(self.wrapped(sites), column(self.local))
        ranks, numbers = np.ravel_multi_index(position, self.grid), np.ravel_multi_index(within, self.local)
        return np.asarray(ranks, np.int32), np.asarray(numbers, np.int32)

    def fetch(self, values: Host, sites: Host) -> Host:
        """The rows for any `sites`, where each rank holds `values` for its own. Every rank must call it."""
        ranks, numbers = self.owners(sites)
        if ob.ranks().size == 1:
            return values[numbers]
        mine = ranks == ob.ranks().rank
        found: Host = values[np.where(mine, numbers, 0)]
        places = [np.flatnonzero((ranks == rank) & ~mine) for rank in range(ob.ranks().size)]
        asked = swap([numbers[where] for where in places])
        for where, rows in zip(places, swap([values[wanted] for wanted in asked]), strict=True):
            found[where] = rows
        return found

    def assemble(self, part: Host) -> Host:
        """The array of the whole lattice, on every rank, from each one's part."""
        whole = np.empty((*self.extents, *part.shape[4:]), part.dtype)
        for region, values in ob.ranks().gather((self.region, part)):
            whole[region] = values
        return whole

    def part_of(self, array: Any, tail: Extents, what: str) -> Host:
        """This rank's part of `array`, which covers the lattice or just that part, with `tail` at each site."""
        values = np.asarray(array)
        if values.shape not in ((*self.extents, *tail), (*self.local, *tail)) or values.dtype.kind not in "iufc":
            raise InputError(
                f"{what} must be numbers of shape {(*self.extents, *tail)}, not {values.dtype} of shape {values.shape}"
            )
        return values if values.shape[:4] == self.local else values[self.region]
