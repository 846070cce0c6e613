"""What a launch of a stage will be: its shape, and the build of the stage that suits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outboard.backends.gpu.geometry import Geometry, Limits, Variant, geometry, team_memory
from outboard.compiler.ir.gpu_program import (
    ALIGNED,
    FEW_ITEMS,
    MAX_TEAM_SIZE,
    ON_CHIP,
    ONE_ROUND,
    READ_ONLY,
    Build,
    Launchable,
)

# A quarter of what a multiprocessor holds. Threads that wait at barriers need other teams to take their turn.
_ROOM_FOR_TEAMS = 512


@dataclass(frozen=True, eq=False)
class CallFacts:
    """What matters of a kernel's call to all its launches. Arrays go by their places among the kernel's parameters."""

    aligned: frozenset[int]
    apart: dict[int, frozenset[int]]  # for each array, those that may be written and lie elsewhere
    team_size: int  # 0, unless one is forced
    tunes: bool

    def facts(self, stage: Launchable) -> frozenset[str]:
        unwritten = (array for array, others in self.apart.items() if others.issuperset(stage.writes))
        return frozenset([*map(ALIGNED, self.aligned), *map(READ_ONLY, unwritten)]).intersection(stage.facts)


class LaunchPlan(NamedTuple):
    build: Build
    shape: Geometry
    places: list[int]


def plan(
    stage: Launchable, items: int, bounds: Sequence[int], array_facts: frozenset[str], limits: Limits, variant: Variant
) -> LaunchPlan:
    memory = team_memory(stage, bounds, limits, variant)
    shape = geometry(stage, items, memory, limits, variant)
    facts = {*array_facts, *(ON_CHIP(k) for k, is_on_chip in enumerate(memory.on_chip) if is_on_chip)}
    if items < 2**31:
        facts.add(FEW_ITEMS)
    if shape.teams * (1 if stage.shares_items else shape.team_size) >= items:
        facts.update([ONE_ROUND] * (not variant.resident and not shape.global_bytes))  # or size would decide the build
    room = variant.room or (_ROOM_FOR_TEAMS if stage.shares_items and stage.kind != "serial" else 0)
    bound = MAX_TEAM_SIZE // 2 if room % MAX_TEAM_SIZE and shape.team_size <= MAX_TEAM_SIZE // 2 else MAX_TEAM_SIZE
    return LaunchPlan(Build(frozenset(facts.intersection(stage.facts)), bound, room // bound), shape, memory.places)
