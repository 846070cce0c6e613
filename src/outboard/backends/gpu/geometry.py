"""The shape of a launch: how many teams, of how many threads, and where their scratch lies."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from outboard.compiler.ir.gpu_program import DEFAULT_SHARED_BYTES, MAX_PARTIALS, MAX_TEAM_SIZE, Launchable


@dataclass(frozen=True)
class Limits:
    warp: int  # a team's size is a multiple of this
    team_size: int  # for `ob.teams`, until the autotuner knows better
    block_size: int  # the same for `ob.parallel`
    teams: int  # the most in a launch
    resident_teams: int  # about as many as can run at once
    shared_bytes: int  # the most that a team can have, with scratch in it; 0 keeps all scratch in global memory


@dataclass(frozen=True)
class Variant:
    """One way to launch a kernel. All give the same answer, but for the order of a reduction."""

    team_size: int = 0  # 0 is the device's default
    global_scratch: bool = False  # even if it fits in shared memory, which then holds more teams at once
    resident: bool = False  # start no more teams than can run at once, each taking many items

    def __str__(self) -> str:
        size = f"{self.team_size} threads" if self.team_size else "default"
        return size + ", global scratch" * self.global_scratch + ", resident teams" * self.resident


class Geometry(NamedTuple):
    teams: int
    team_size: int
    shared_bytes: int
    global_bytes: int = 0  # of scratch, for each team


class TeamMemory(NamedTuple):
    places: list[int]  # as `Stage` describes them
    shared_bytes: int
    global_bytes: int


def team_memory(stage: Launchable, bounds: list[int], limits: Limits, variant: Variant) -> TeamMemory:
    """`bounds` are where each scratch array starts, then where the last ends.

    If not all fit in shared memory, the smallest take what a block has without opting in to more, and the rest are
    global: an application's small arrays tend to be its busiest.
    """
    if not bounds:
        return TeamMemory([], stage.shared_bytes, 0)
    end = bounds[-1] % 2**64  # sizes wrap, so a negative one was too large
    edges = sorted({*bounds[:-1], end})
    sizes = {start: stop - start for start, stop in itertools.pairwise(edges)} | {end: stage.local_bytes}
    room = 0 if variant.global_scratch else limits.shared_bytes
    if stage.shared_bytes + sum(sizes.values()) > room:
        room = min(room, DEFAULT_SHARED_BYTES)
    places, on_chip, off_chip = {}, stage.shared_bytes, 0
    for start in sorted(sizes, key=sizes.__getitem__):
        if stage.always_on_chip or (room and on_chip + sizes[start] <= room):
            places[start], on_chip = on_chip, on_chip + sizes[start]
        else:
            places[start], off_chip = ~off_chip, off_chip + sizes[start]
    return TeamMemory([*(places[start] for start in bounds[:-1]), places[end], off_chip], on_chip, off_chip)


def geometry(stage: Launchable, items: int, memory: TeamMemory, limits: Limits, variant: Variant) -> Geometry:
    """A team that has run its items goes on to those of the teams that were not started."""
    wanted = variant.team_size or (limits.team_size if stage.shares_items else limits.block_size)
    size = -(-min(wanted, stage.widest if stage.shares_items else items) // limits.warp) * limits.warp
    teams = min(items if stage.shares_items else -(-items // size), MAX_PARTIALS if stage.reduces else limits.teams)
    if variant.resident or memory.global_bytes:
        teams = min(teams, limits.resident_teams)
    return Geometry(min(teams, limits.teams), size, memory.shared_bytes, memory.global_bytes)


def variants(stages: list[Launchable], limits: Limits) -> list[Variant]:
    """Those that may make a difference to a kernel, the default first."""
    loops = [stage for stage in stages if stage.kind != "serial"]
    widest = max((stage.widest for stage in loops), default=0)
    sizes = [size for size in (MAX_TEAM_SIZE >> k for k in (3, 2, 1, 0)) if size < 2 * widest]
    found = [Variant(), *map(Variant, sizes)]
    if limits.shared_bytes and any(stage.places and not stage.always_on_chip for stage in loops):
        found += [Variant(size, global_scratch=True) for size in sizes[-2:]]
    if any(not stage.shares_items for stage in loops):
        found.append(Variant(resident=True))
    return found
