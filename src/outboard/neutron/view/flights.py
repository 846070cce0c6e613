"""Choosing the rays to draw, and making a line of each one's entries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from outboard.neutron.beam import trails
from outboard.neutron.beam.trails import INSTANCE, KIND, POSITION, TIME, VELOCITY, Indices, Trail
from outboard.neutron.constants import K2V
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Numbers

_THROUGH = 2**31  # the depth of a ray that is not lost
_APART = 1e-7  # metres
_TAIL = 0.3  # metres, to show where a ray is heading at the end


@dataclass
class RayChoice:
    """Half are those that got furthest, since few may. The rest are spread over the instances that lose rays."""

    count: int
    stories: list[Numbers] = field(default_factory=list)
    _depths: Numbers = field(default_factory=lambda: np.zeros(0))
    _keys: Numbers = field(default_factory=lambda: np.zeros(0))

    @property
    def through(self) -> int:
        """How many of them are not lost."""
        return int((self._depths == _THROUGH).sum())

    def consider(self, trail: Trail) -> None:
        """Of a source ray's copies that end in one place, only one is a candidate."""

        def depths(ends: Indices) -> Numbers:
            return np.where(trail.entries[ends, KIND] == trails.LOST, trail.entries[ends, INSTANCE], _THROUGH)

        ends = trail.ends()
        origins = trail.entries[ends, trails.ORIGIN]
        ends = trail.furthest(ends, (origins - origins.min(initial=np.inf)) * 2 * _THROUGH + depths(ends))
        depth, keys = np.append(self._depths, depths(ends)), np.append(self._keys, trail.shuffled(ends))
        order = np.lexsort((keys, -depth))
        far, rest = order[: (self.count + 1) // 2], order[(self.count + 1) // 2 :]
        turn = np.arange(len(rest)) - np.searchsorted(-depth[rest], -depth[rest])
        chosen = np.sort(np.append(far, rest[np.lexsort((keys[rest], turn))][: self.count // 2]))
        old, new = chosen[chosen < len(self.stories)], chosen[chosen >= len(self.stories)] - len(self.stories)
        self.stories = [*(self.stories[k] for k in old), *trail.stories(ends[new])]
        self._depths, self._keys = depth[chosen], keys[chosen]


@dataclass(frozen=True, eq=False)
class Flight:
    """A ray's corners, in absolute coordinates, with the instance, time and length flown at each.

    `lost_in` is an instance, or None.
    """

    points: Numbers
    instances: Indices
    times: Numbers
    lengths: Numbers
    wavelength: float  # at the source
    lost_in: int | None
    meets_chopper: bool


def flight(story: Numbers, parts: Sequence[PlacedInstance], choppers: Sequence[int]) -> Flight | None:
    """Times are those of its flight, set by its clock at the first chopper: that one may have changed the clock."""
    end, is_lost = int(story[-1, INSTANCE]), story[-1, KIND] == trails.LOST
    speeds = np.linalg.norm(story[:, VELOCITY], axis=1)
    is_real = np.isfinite(story[:, : TIME + 1]).all(axis=1) & (np.abs(speeds - 1) > 1e-9) & (speeds > 0)  # 1 at birth
    exits = np.flatnonzero(story[:, KIND] > trails.SCATTERED)
    is_undone = story[exits[np.searchsorted(exits, np.arange(len(story)))], KIND] == trails.RESTORED
    hits = story[is_real & is_undone & (story[:, KIND] == trails.SCATTERED)]
    if not len(story := story[is_real & ~is_undone]):
        return None
    r, v = _absolute(story, parts)
    moves = np.append(True, np.linalg.norm(np.diff(r, axis=0), axis=1) > _APART)
    leaving = np.append(moves[1:], True)  # the last entry at each place has the velocity from there
    r, v, instances, clock = r[moves], v[leaving], story[moves, INSTANCE].astype(np.int64), story[leaving, TIME]
    if not is_lost or instances[-1] != end:
        hits = hits[hits[:, INSTANCE] > instances[-1]]
        ahead = [*_absolute(hits, parts)[0], *([parts[end].position] if is_lost else [])]
        reach = max((float((place - r[-1]) @ v[-1]) for place in ahead), default=0.0) / float(np.linalg.norm(v[-1]))
        has_turned = len(r) < 2 or not np.allclose(v[-1], v[-2])
        if reach := max(reach, 0.0) or _TAIL * (has_turned and not is_lost):
            r, v = np.vstack([r, r[-1] + reach * v[-1] / np.linalg.norm(v[-1])]), np.vstack([v, v[-1]])
            instances = np.append(instances, hits[-1, INSTANCE] if len(hits) else end).astype(np.int64)
    speeds = np.linalg.norm(v, axis=1)
    steps = (np.diff(r, axis=0) * v[:-1]).sum(axis=1) / speeds[:-1]
    times, lengths = np.append(0.0, np.cumsum(steps / speeds[:-1])), np.append(0.0, np.cumsum(steps))
    chopped = np.isin(instances[: len(clock)], choppers)
    times += (clock - times[: len(clock)])[chopped.argmax()]
    wavelength = 2 * math.pi * K2V / float(speeds[0])
    meets_chopper = bool(chopped.any() or (is_lost and end in choppers))  # a GROUP's losses leave no corner
    return Flight(r, instances, times, lengths, wavelength, end if is_lost else None, meets_chopper)


def _absolute(entries: Numbers, parts: Sequence[PlacedInstance]) -> tuple[Numbers, Numbers]:
    """Positions and velocities."""
    owners = [parts[int(index)] for index in entries[:, INSTANCE]]
    turns = np.reshape([part.rotation for part in owners], (-1, 3, 3))
    r, v = (np.einsum("ki,kij->kj", entries[:, fields], turns) for fields in (POSITION, VELOCITY))
    return r + np.reshape([part.position for part in owners], (-1, 3)), v
