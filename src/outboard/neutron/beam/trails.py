"""A record of where rays went, for views and `--trace`.

Each entry is a ray's state in one instance's frame, and names the entry before it. A ray carries the number of its
latest entry as the last of its USERVARS, so the copies of a SPLIT share their past, and C and kernels continue each
other's records. Kernels number their entries 1, 2, ..., and C -1, -2, ...; `host/c/ray.h` is the other half of this.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import outboard as ob
from outboard.neutron.parse.model import Code, FileLine, ParsedInstrument
from outboard.neutron.results import Numbers

VARIABLE = "_ob_trail"
MOST_COPIES = 10
EMPTY, SCATTERED, LEFT, RESTORED, LOST = range(5)  # the kinds of entry. Each visit ends with one of the last three.
POSITION, VELOCITY, TIME, WEIGHT = slice(0, 3), slice(3, 6), 6, 10
KIND, INSTANCE, EARLIER, ORIGIN, FIELDS = range(11, 16)
Indices = NDArray[np.int64]


def prepared(instrument: ParsedInstrument) -> ParsedInstrument:
    """With VARIABLE, and with few copies at each SPLIT: thousands would tell no more of where rays go."""

    def capped(count: Code | None) -> Code | None:
        return count and replace(count, text=f"(({count.text}) > {MOST_COPIES} ? {MOST_COPIES} : ({count.text}))")

    own = Code(f"double {VARIABLE};", FileLine(instrument.path, 1))
    instances = tuple(replace(each, split=capped(each.split)) for each in instrument.instances)
    return replace(instrument, uservars=(*instrument.uservars, own), instances=instances)


@ob.struct
class Log:
    """The entries of one kernel launch: first one for each slot, on its way out, and then those for scatterings."""

    entries: ob.Array  # [field, entry]
    cursor: ob.Array  # the first free entry, and the number of entry 0
    row: int  # of VARIABLE

    def put_state(self, at: int, ray: Any) -> None:
        r, v, s = ray.position, ray.velocity, ray.spin
        state = r.x, r.y, r.z, v.x, v.y, v.z, ray.time, s.x, s.y, s.z, ray.p
        for field in range(KIND):
            self.entries[field, at] = state[field]

    def link(self, at: int, ray: Any, kind: int) -> None:
        context = ray.context
        self.entries[KIND, at], self.entries[INSTANCE, at] = kind, context.instance
        self.entries[EARLIER, at], self.entries[ORIGIN, at] = context.state[self.row, context.slot], context.origin
        context.state[self.row, context.slot] = self.cursor[1] + at

    def note_scattering(self, ray: Any) -> None:
        """One that finds no room is left out."""
        at = ob.atomic_add(self.cursor, 0, 1)
        if at < self.entries.shape[1]:
            self.put_state(at, ray)
            self.link(at, ray, SCATTERED)

    def note_leaving(self, ray: Any, enters: bool, dies: bool, undone: bool) -> None:
        """An absorbed ray has put its state there already."""
        slot = ray.context.slot
        self.entries[KIND, slot] = EMPTY
        if enters:
            if not ray.absorbed:
                self.put_state(slot, ray)
            self.link(slot, ray, LOST if dies else RESTORED if undone else LEFT)


@dataclass(frozen=True, eq=False)
class Trail:
    """All entries of a `share` of a run's source rays. `earlier` is the index of the entry before each, or -1."""

    share: float
    entries: Numbers
    earlier: Indices

    def ends(self) -> Indices:
        """The last entry of each ray, and of each copy of one."""
        is_last = np.append(self.entries[:, KIND] > SCATTERED, False)
        is_last[self.earlier] = False
        return np.flatnonzero(is_last)

    def stories(self, ends: Indices) -> list[Numbers]:
        """The entries that lead to each of these, in order."""
        steps = [ends]
        while (steps[-1] >= 0).any():
            steps.append(np.where(steps[-1] >= 0, self.earlier[steps[-1]], -1))
        return [self.entries[way[way >= 0]] for way in np.array(steps[::-1]).T]

    def shuffled(self, ends: Indices) -> Numbers:
        """Keys that order rays as if at random, and alike however threads happened to order their entries."""
        mixed = np.nan_to_num(self.entries[ends, : TIME + 1]) @ np.array([1e5, 1e5, 1e5, 1e3, 1e3, 1e3, 1e7])
        return np.asarray(mixed % 1)

    def furthest(self, ends: Indices, each: Numbers) -> Indices:
        """For each value of `each`, the one of its `ends` that got furthest."""
        lost, instance = self.entries[ends, KIND] == LOST, self.entries[ends, INSTANCE]
        order = np.lexsort((self.shuffled(ends), lost, -instance, each))
        return ends[order[np.unique(each[order], return_index=True)[1]]]
