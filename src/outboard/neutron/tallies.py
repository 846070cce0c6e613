"""Histograms that rays add to on the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.neutron.rays import Ray
from outboard.neutron.results import Numbers

# Source rays are dealt into this many families. SPLIT copies stay in one, so the families' sums are independent, and
# their scatter gives the total's error to within 1 / sqrt(2 * _FAMILIES).
_FAMILIES = 1024
_SUMS = 3
_MOST_COPIED_BINS = 2**22


@ob.struct
class Tally:
    """Threads add to separate copies, so that they do not fight over cache lines."""

    sums: ob.Array  # [copy * pitch + ...]: the count, Σp and Σp² of each bin, then Σp of each family
    copies: int
    pitch: int
    bins: int
    is_split: bool

    def add(self, ray: Ray, bin: Any, weight: float) -> None:
        """Count a ray, unless it is absorbed or `bin` is out of range."""
        if (bin >= 0) & (bin < self.bins) & (not ray.absorbed):
            start = np.int32(ray.context.share * self.copies) * np.int32(self.pitch)
            at = start + np.int32(_SUMS) * np.int32(bin)
            rays = float(np.int32(ray.context.mark)) + 1
            ob.atomic_add(self.sums, at, rays)
            ob.atomic_add(self.sums[1:], at, rays * weight)
            ob.atomic_add(self.sums[2:], at, rays * weight * weight)
            if self.is_split:
                family = start + np.int32(ray.context.origin & _FAMILIES - 1)
                ob.atomic_add(self.sums[_SUMS * self.bins :], family, rays * weight)


@dataclass(frozen=True, eq=False)
class Sums:
    """A tally's bins at the end of a run, and the error of their total where SPLIT makes the usual one too small."""

    rays: Numbers
    intensity: Numbers
    squares: Numbers
    honest_error: float | None


def new_tally(device: ob.Device, bins: int, is_split: bool) -> Tally:
    copies = max(1, min(device.concurrency, _MOST_COPIED_BINS // bins))
    pitch = _SUMS * bins + _FAMILIES
    return Tally(device.zeros(copies * pitch), copies, pitch, bins, is_split)


def read_out(tally: Tally, scale: float) -> Sums:
    """Collective: the sums of every rank, with each weight multiplied by `scale`."""
    total = np.sum(ob.ranks().gather(tally.sums.numpy().reshape(tally.copies, -1).sum(axis=0)), axis=0)
    rays, intensity, squares = total[:-_FAMILIES].reshape(-1, _SUMS).T
    error = scale * float(np.sqrt(_FAMILIES) * total[-_FAMILIES:].std(ddof=1)) if tally.is_split else None
    return Sums(rays.copy(), intensity * scale, squares * scale**2, error)
