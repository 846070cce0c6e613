"""The autotuner's search among the ways to launch a stage. It changes one thing at a time, and keeps what gains."""

import itertools
from collections.abc import Callable

from outboard.backends.gpu.geometry import Limits, Variant
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE, ON_CHIP, Launchable
from outboard.runtime import choices

_SIZES = [MAX_TEAM_SIZE >> k for k in (3, 2, 1, 0)]
_ROOMS = 256, 384, 512, 768, 1024
_MOST_REGISTERS = 255  # of a thread
_FEW_REGISTERS = 40  # an item is then so small that starting its thread counts
LATENCY_SECONDS = 25e-6  # a launch and a wait take most of this, so a quicker stage shows only noise
_WORTH_A_BUILD_SECONDS = 60e-6

BY_NAME = {
    str(variant): variant
    for variant in itertools.starmap(Variant, itertools.product([0, *_SIZES], *[(False, True)] * 2, [0, *_ROOMS]))
}


def search(
    stage: Launchable, limits: Limits, registers: int, seconds: Callable[[list[Variant]], list[float]]
) -> dict[str, float]:
    """The time of each variant tried, the default first. `registers` are those of the default build, if known."""
    found: dict[str, float] = {}

    def best_with(variants: list[Variant]) -> Variant:
        fresh = [variant for variant in variants if str(variant) not in found]
        found.update(zip(map(str, fresh), seconds(fresh), strict=True))
        return BY_NAME[choices.least(found)]

    sizes = [size for size in _SIZES if limits.warp <= size < 2 * max(stage.widest, limits.warp)]
    best = best_with([Variant()])
    if found[str(best)] < LATENCY_SECONDS:
        return found
    best = best_with([Variant(size) for size in sizes])
    if found[str(best)] < _WORTH_A_BUILD_SECONDS:
        return found
    others = [best._replace(room=room) for room in _rooms(stage, limits, registers) if registers]
    if any(ON_CHIP(place) in stage.facts for place in range(stage.places)):
        others.append(best._replace(global_scratch=True))
    if not stage.shares_items and registers <= _FEW_REGISTERS:
        others.append(best._replace(resident=True))
    if (better := best_with(others)) != best:
        best_with([better._replace(team_size=size) for size in sizes])
    return found


def _rooms(stage: Launchable, limits: Limits, registers: int) -> list[int]:
    """Those that take up to half of a thread's registers, or give it more where it has all that it may."""
    shares = {room: min(limits.registers // room, _MOST_REGISTERS) for room in _ROOMS}
    is_pressed = stage.shares_items and registers > shares[512] - 8
    return [room for room, share in shares.items() if registers / 2 <= share < registers or is_pressed and room < 512]
