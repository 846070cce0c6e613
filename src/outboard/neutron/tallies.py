"""Histograms that rays add to on the device.

The copies of a SPLIT ray are not independent, but source rays are. So after a SPLIT, source rays are dealt into
*families* by their numbers, weights are also summed by family, and the scatter of those sums gives the error. With F
families the error is known to one part in sqrt(2 F).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.neutron.memory import KEPT, PASSING
from outboard.neutron.rays import Ray
from outboard.neutron.results import Numbers

FAMILIES = 1024  # for a tally's total
_BIN_FAMILIES = ((2**10, 256), (2**14, 64), (2**18, 32))  # for each bin, by the most bins
_FEWEST_FAMILIES = 16
_SUMS = 3
_MOST_COPIED = 2**24  # numbers


@ob.struct
class Tally:
    """Teams add to separate copies, so that they need no locks and do not fight over cache lines."""

    sums: ob.Array  # [copy, ...]: the count, Σp and Σp² of each bin, then Σp of each family
    by_family: ob.Array  # [copy, family * bins + bin]: Σp
    bins: int
    families: int  # of each bin; 0 with no SPLIT above
    is_shared: Any  # None if each team has a copy to itself

    def add(self, ray: Ray, bin: Any, weight: float) -> None:
        """Count a ray, unless it is absorbed, `bin` is out of range or `weight` is not finite."""
        if (bin >= 0) & (bin < self.bins) & (not ray.absorbed) & (weight * 0.0 == 0):
            team, alone = ray.context.team, self.is_shared is None
            copy, at = team if alone else team % len(self.sums), _SUMS * int(bin)
            sums, rays, origin = self.sums[copy], float(np.int32(ray.context.mark)) + 1, ray.context.origin
            ob.atomic_add(sums, at, rays, team_only=alone)
            ob.atomic_add(sums, at + 1, rays * weight, team_only=alone)
            ob.atomic_add(sums, at + 2, rays * weight * weight, team_only=alone)
            if self.families > 0:
                own = (origin & self.families - 1) * self.bins + int(bin)
                ob.atomic_add(sums, _SUMS * self.bins + (origin & FAMILIES - 1), rays * weight, team_only=alone)
                ob.atomic_add(self.by_family[copy], own, rays * weight, team_only=alone)


def _family_error(sums: Numbers) -> Numbers:
    """The standard error of the sum over the first axis. It goes row by row, to need no second table."""
    mean = sums.mean(axis=0)
    return np.asarray(np.sqrt(sum((row - mean) ** 2 for row in sums) * (len(sums) / (len(sums) - 1))))


@dataclass(frozen=True, eq=False)
class Sums:
    """A tally's bins at the end of a run. After a SPLIT, it has their intensities by family too."""

    rays: Numbers
    intensity: Numbers
    squares: Numbers
    by_family: Numbers | None = None  # [family, bin]
    totals: Numbers | None = None  # [family], of all bins together, where more families are known for that

    def mapped(self, pick: Callable[[Numbers], Numbers], factor: Numbers | float = 1.0) -> "Sums":
        """Bins that `pick` selects or adds up along its argument's last axis, with their weights times `factor`."""
        by_family = None if self.by_family is None else pick(self.by_family) * factor
        return Sums(pick(self.rays), pick(self.intensity) * factor, pick(self.squares) * factor**2, by_family)

    def errors(self) -> tuple[Numbers, float] | None:
        """Of each bin and of their total, after a SPLIT."""
        if self.by_family is None:
            return None
        totals = self.by_family.sum(axis=1) if self.totals is None else self.totals
        total = _family_error(totals)
        return _family_error(self.by_family) if self.rays.size > 1 else total.reshape(1), float(total)


def _shape(device: ob.Device, bins: int, is_split: bool) -> tuple[int, int]:
    """The copies of a tally, and the families of each bin."""
    families = next((count for most, count in _BIN_FAMILIES if bins <= most), _FEWEST_FAMILIES) * is_split
    return max(1, min(device.concurrency, _MOST_COPIED // ((_SUMS + families) * bins))), families


def numbers_needed(device: ob.Device, bins: int, is_split: bool) -> tuple[int, int, int]:
    """As `Room.shortage` takes them."""
    copies, families = _shape(device, bins, is_split)
    return copies * (_SUMS + families) * bins, KEPT * bins, (PASSING + _SUMS * (copies - 1) + families) * bins


def new_tally(device: ob.Device, bins: int, is_split: bool) -> Tally:
    copies, families = _shape(device, bins, is_split)
    sums, by_family = device.zeros((copies, _SUMS * bins + FAMILIES)), device.zeros((copies, families * bins or 1))
    return Tally(sums, by_family, bins, families, copies < device.concurrency or None)


def read_out(tally: Tally, scale: float) -> Sums:
    """Collective: the sums of every rank, with each weight multiplied by `scale`."""
    total = np.sum(ob.ranks().gather(tally.sums.numpy().sum(axis=0)), axis=0)
    rays, intensity, squares = total[:-FAMILIES].reshape(-1, _SUMS).T
    if not tally.families:
        return Sums(rays.copy(), intensity * scale, squares * scale**2)
    by_family = np.empty((tally.families, tally.bins))
    step = max(1, _MOST_COPIED // 16 // tally.bins)
    for first in range(0, tally.families, step):  # in pieces, to need no second table
        piece = tally.by_family[:, first * tally.bins : (first + step) * tally.bins].numpy().sum(axis=0)
        by_family[first : first + step] = summed(piece).reshape(-1, tally.bins) * scale
    return Sums(rays.copy(), intensity * scale, squares * scale**2, by_family, total[-FAMILIES:] * scale)
