"""Histograms that rays add to on the device.

The copies of a SPLIT ray are not independent, but source rays are. So after a SPLIT, source rays are dealt into
*families* by their numbers, weights are also summed by family, and the scatter of those sums gives the error. With F
families the error is known to one part in sqrt(2 F).

Each family has its own copy of the bins. Rays are dealt to these in runs of neighbours, so that few copies are in use
at a time and stay in cache. A run is never longer than each family already is, so that a small or stopped simulation
fills them all, and none gets over twice as many rays as another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.neutron.beam.memory import KEPT, PASSING
from outboard.neutron.beam.rays import Ray
from outboard.neutron.results import Numbers

FAMILIES = 1024  # for a tally's total
_BIN_FAMILIES = ((2**7, 256), (2**10, 128), (2**12, 64), (2**18, 32))  # for each bin, by the most bins
_FEWEST_FAMILIES = 16
_SHORT, _DOUBLINGS = 9, (4, 2, 1)  # runs have 1 ray, then 2**_SHORT, and then double as often as these add up to
_SUMS = 3
_CACHED = 2**11  # bins; more are fetched ahead
_MOST_COPIED = 2**24  # numbers


@ob.struct
class Tally:
    """A histogram, from `Site.monitor`. Teams add to separate copies of it, so that they need no locks."""

    sums: ob.Array  # [copy, ...]: the count, Σp and Σp² of each bin, then Σp of each of the total's families
    by_family: ob.Array  # [copy, family * bins + bin]: after a SPLIT, Σp is here instead
    bins: int
    families: int  # of each bin; 0 with no SPLIT above
    is_shared: Any  # None if each team has a copy to itself

    def add(self, ray: Ray, bin: Any, weight: float) -> None:
        """Count a ray, unless it is absorbed, `bin` is out of range or `weight` is not finite."""
        if (bin >= 0) & (bin < self.bins) & (not ray.absorbed) & (weight * 0.0 == 0):
            team, alone = ray.context.team, self.is_shared is None
            copy, at = team if alone else team % len(self.sums), _SUMS * int(bin)
            sums, rays, origin = self.sums[copy], ray.context.copies, ray.context.origin
            if self.families > 0:  # each side has all its additions, so that one loop over the lanes does them
                run = origin >> _SHORT
                for power in _DOUBLINGS:
                    run = run >> power if run >= self.families << power else run
                run = origin if origin < self.families << _SHORT else run
                own = (run & self.families - 1) * self.bins + int(bin)
                if self.bins > _CACHED:
                    ob.prefetch(sums, at)
                    ob.prefetch(self.by_family[copy], own)
                ob.atomic_add(sums, at, rays, team_only=alone)
                ob.atomic_add(sums, at + 2, rays * weight * weight, team_only=alone)
                ob.atomic_add(sums, _SUMS * self.bins + (origin & FAMILIES - 1), rays * weight, team_only=alone)
                ob.atomic_add(self.by_family[copy], own, rays * weight, team_only=alone)
            else:
                if self.bins > _CACHED:
                    ob.prefetch(sums, at)
                ob.atomic_add(sums, at, rays, team_only=alone)
                ob.atomic_add(sums, at + 1, rays * weight, team_only=alone)
                ob.atomic_add(sums, at + 2, rays * weight * weight, team_only=alone)


def _family_sizes(traced: range, families: int) -> Numbers:
    """How many of these source rays `Tally.add` deals to each family of a bin."""

    def below(end: int, run: int) -> Numbers:
        rounds, rest = divmod(end, run * families)
        return np.asarray(rounds * run + np.clip(rest - run * np.arange(families), 0, run))

    runs, sizes = [2 ** (_SHORT + more) for more in range(sum(_DOUBLINGS) + 1)], np.zeros(families)
    starts = [run * families for run in runs]
    for low, high, run in zip([0, *starts], [*starts, 2**62], [1, *runs], strict=True):
        sizes += below(min(max(traced.stop, low), high), run) - below(min(max(traced.start, low), high), run)
    return sizes


def _family_error(sums: Numbers, shares: Numbers) -> Numbers:
    """The standard error of the sum over families, the first axis. It goes row by row, to need no second table."""
    total, freedom = sums.sum(axis=0), 1 - shares @ shares
    if not freedom:  # one source ray
        return np.asarray(np.abs(total))
    return np.asarray(
        np.sqrt(sum((row - share * total) ** 2 for row, share in zip(sums, shares, strict=True)) / freedom)
    )


@dataclass(frozen=True, eq=False)
class Sums:
    """A tally's bins at the end of a run. After a SPLIT, it has their intensities by family too."""

    rays: Numbers
    intensity: Numbers
    squares: Numbers
    by_family: Numbers | None = None  # [family, bin]
    shares: Numbers | None = None  # [family]: its part of the source rays
    total_error: float | None = None  # where more families are known for the total than for the bins

    def mapped(self, pick: Callable[[Numbers], Numbers], factor: Numbers | float = 1.0) -> "Sums":
        """Bins that `pick` selects or adds up along its argument's last axis, with their weights times `factor`."""
        by_family = None if self.by_family is None else pick(self.by_family) * factor
        return Sums(
            pick(self.rays), pick(self.intensity) * factor, pick(self.squares) * factor**2, by_family, self.shares
        )

    def errors(self) -> tuple[Numbers, float] | None:
        """Of each bin and of their total, after a SPLIT."""
        if self.by_family is None or self.shares is None:
            return None
        total = self.total_error
        if total is None:
            total = float(_family_error(self.by_family.sum(axis=1), self.shares))
        return _family_error(self.by_family, self.shares) if self.rays.size > 1 else np.array([total]), total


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


def read_out(tally: Tally, scale: float, traced: range) -> Sums:
    """Collective: the sums of every rank, with each weight multiplied by `scale`. This one `traced` these rays."""
    total = summed(tally.sums.numpy().sum(axis=0))
    rays, intensity, squares = total[:-FAMILIES].reshape(-1, _SUMS).T
    if not tally.families:
        return Sums(rays.copy(), intensity * scale, squares * scale**2)
    by_family = np.empty((tally.families, tally.bins))
    step = max(1, _MOST_COPIED // 16 // tally.bins)
    for first in range(0, tally.families, step):  # in pieces, to need no second table
        piece = tally.by_family[:, first * tally.bins : (first + step) * tally.bins].numpy().sum(axis=0)
        by_family[first : first + step] = summed(piece).reshape(-1, tally.bins) * scale
    evenly = (traced.stop - 1 - np.arange(FAMILIES)) // FAMILIES - (traced.start - 1 - np.arange(FAMILIES)) // FAMILIES
    of_total, of_bins = (sizes / sizes.sum() for sizes in map(summed, (evenly, _family_sizes(traced, tally.families))))
    error = float(_family_error(total[-FAMILIES:], of_total)) * scale
    return Sums(rays.copy(), by_family.sum(axis=0), squares * scale**2, by_family, of_bins, error)
