"""The shape of a launch: how many teams, of how many threads, and where their scratch lies."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outboard.compiler.ir.gpu_program import DEFAULT_SHARED_BYTES, MAX_PARTIALS, Launchable


@dataclass(frozen=True)
class Limits:
    warp: int  # a team's size is a multiple of this
    team_size: int  # for `ob.teams`, until the autotuner knows better
    block_size: int  # the same for `ob.parallel`
    teams: int  # the most in a launch
    resident_teams: int  # about as many as can run at once
    shared_bytes: int  # the most that a team can have, with scratch in it; 0 keeps all scratch in global memory
    registers: int = 0  # of a multiprocessor, if builds can be told to use fewer


class Variant(NamedTuple):
    """One way to launch a stage. All give the same answer, but for the order of a reduction. 0 is the default."""

    team_size: int = 0
    global_scratch: bool = False  # even if it fits in shared memory, which then holds more teams at once
    resident: bool = False  # start no more teams than can run at once, each taking many items
    room: int = 0  # the threads that a multiprocessor must have registers for

    def __str__(self) -> str:
        size = f"{self.team_size} threads" if self.team_size else "default"
        ways = ", global scratch" * self.global_scratch + ", resident teams" * self.resident
        return size + ways + f", room for {self.room}" * bool(self.room)


class Geometry(NamedTuple):
    teams: int
    team_size: int
    shared_bytes: int
    global_bytes: int = 0  # of scratch, for each team


class TeamMemory(NamedTuple):
    places: list[int]  # as `gpu_ir.Stage` describes them
    on_chip: list[bool]  # for each place
    shared_bytes: int
    global_bytes: int


def team_memory(stage: Launchable, bounds: Sequence[int], limits: Limits, variant: Variant) -> TeamMemory:
    """`bounds` are where each scratch array starts, then where the last ends.

    If not all fit in shared memory, the smallest take what a block has without opting in to more, and the rest are
    global: an application's small arrays tend to be its busiest.
    """
    if not bounds:
        return TeamMemory([], [], stage.shared_bytes, 0)
    end = bounds[-1] % 2**64  # sizes wrap, so a negative one was too large
    edges = sorted({*bounds[:-1], end})
    sizes = {start: stop - start for start, stop in itertools.pairwise(edges)} | {end: stage.local_bytes}
    room = 0 if variant.global_scratch else limits.shared_bytes
    if stage.shared_bytes + sum(sizes.values()) > room:
        room = min(room, DEFAULT_SHARED_BYTES)
    places, fits, taken = {}, {}, {True: stage.shared_bytes, False: 0}
    for start in sorted(sizes, key=sizes.__getitem__):
        is_on_chip = fits[start] = bool(limits.shared_bytes) and (
            taken[True] + sizes[start] <= room or not sizes[start]
        )
        places[start] = taken[is_on_chip]
        taken[is_on_chip] += sizes[start]
    starts = [*bounds[:-1], end]
    return TeamMemory([*map(places.__getitem__, starts), taken[False]], [fits[s] for s in starts], *taken.values())


def geometry(stage: Launchable, items: int, memory: TeamMemory, limits: Limits, variant: Variant) -> Geometry:
    """A team that has run its items goes on to those of the teams that were not started."""
    wanted = variant.team_size or (limits.team_size if stage.shares_items else limits.block_size)
    size = -(-min(wanted, stage.widest if stage.shares_items else items) // limits.warp) * limits.warp
    teams = min(items if stage.shares_items else -(-items // size), MAX_PARTIALS if stage.reduces else limits.teams)
    if variant.resident or memory.global_bytes:
        teams = min(teams, limits.resident_teams)
    return Geometry(min(teams, limits.teams), size, memory.shared_bytes, memory.global_bytes)
