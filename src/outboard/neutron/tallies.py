"""Histograms that rays add to on the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.neutron.rays import Ray
from outboard.neutron.results import FAMILIES, Numbers, family_error

_SUMS = 3
_MOST_COPIED_BINS = 2**22


@ob.struct
class Tally:
    """Teams add to separate copies, so that they need no locks and do not fight over cache lines."""

    sums: ob.Array  # [copy, ...]: the count, Σp and Σp² of each bin, then Σp of each family
    bins: int
    is_split: bool
    is_shared: Any  # None if each team has a copy to itself

    def add(self, ray: Ray, bin: Any, weight: float) -> None:
        """Count a ray, unless it is absorbed or `bin` is out of range."""
        if (bin >= 0) & (bin < self.bins) & (not ray.absorbed):
            team, alone = ray.context.team, self.is_shared is None
            sums, at = self.sums[team if alone else team % len(self.sums)], _SUMS * int(bin)
            rays, family = float(np.int32(ray.context.mark)) + 1, ray.context.origin & FAMILIES - 1
            ob.atomic_add(sums, at, rays, team_only=alone)
            ob.atomic_add(sums, at + 1, rays * weight, team_only=alone)
            ob.atomic_add(sums, at + 2, rays * weight * weight, team_only=alone)
            ob.atomic_add(sums, _SUMS * self.bins + family, rays * weight, team_only=alone)


@dataclass(frozen=True, eq=False)
class Sums:
    """A tally's bins at the end of a run, and the error of their total where SPLIT makes the usual one too small."""

    rays: Numbers
    intensity: Numbers
    squares: Numbers
    honest_error: float | None


def new_tally(device: ob.Device, bins: int, is_split: bool) -> Tally:
    copies = max(1, min(device.concurrency, _MOST_COPIED_BINS // bins))
    return Tally(device.zeros((copies, _SUMS * bins + FAMILIES)), bins, is_split, copies < device.concurrency or None)


def read_out(tally: Tally, scale: float) -> Sums:
    """Collective: the sums of every rank, with each weight multiplied by `scale`."""
    total = summed(tally.sums.numpy().sum(axis=0))
    rays, intensity, squares = total[:-FAMILIES].reshape(-1, _SUMS).T
    error = scale * family_error(total[-FAMILIES:]) if tally.is_split else None
    return Sums(rays.copy(), intensity * scale, squares * scale**2, error)
