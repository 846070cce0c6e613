"""Turns a plan and the values of one run into the stages that a batch passes through."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.exchange import Setup
from outboard.neutron.model import Code, Instance
from outboard.neutron.planning import Plan
from outboard.neutron.rays import Ray
from outboard.neutron.site import Site
from outboard.neutron.tracing.batches import Batch, Gate, copy_found, find, give_birth
from outboard.neutron.tracing.hooks import Hook
from outboard.neutron.tracing.step import Acting, Bound, Visit, Weighing, step
from outboard.neutron.vectors import change_between

MAX_SPLIT = 2**31 - 1
_COMPILERS = 3  # threads: while one waits for the C++ compiler, another runs ours


@dataclass(eq=False)
class Stage:
    """A native instance, with no `visit` if it does nothing; or a stretch of C, whose `visit` only changes frame.

    With a `gate`, all rays pass `weighing` before the SPLIT, and only the chosen copies pass `visit`.
    """

    index: int
    visit: Visit | None
    split: int = 1
    stretch: range | None = None
    gate: Gate | None = None
    weighing: Visit | None = None
    arrived: int = 0
    lost: int = 0


@ob.func
def _never(ray: Ray, values: tuple[float, ...]) -> bool:
    return False


def _bound(hook: Hook | None, values: Mapping[Code, float]) -> Bound | None:
    return Bound(hook.function, tuple(values[code] for code in hook.constants)) if hook and hook.function else None


def _split(instance: Instance, values: Mapping[Code, float]) -> int:
    if instance.split is None:
        return 1
    if not 1 <= values[instance.split] <= MAX_SPLIT:
        raise InputError(
            f"{instance.split.place}: SPLIT {values[instance.split]:g} makes no sense. Give 1 to {MAX_SPLIT:,}."
        )
    return int(values[instance.split])


def lay_out(
    instances: tuple[Instance, ...],
    plan: Plan,
    setup: Setup,
    built: Mapping[int, tuple[Site, Any]],
    values: Mapping[Code, float],
    seed: int,
    is_full: bool,
) -> list[Stage]:
    """`built` has each native instance's site and component. Rays stay in the frame of the last instance that acted."""
    group_ends = {each.group: each.index + 1 for each in instances if each.group}
    starts = {stretch.start: stretch for stretch in plan.stretches}
    stages, frame, forgets = [], 0, False

    def visit(index: int, *parts: Any, group_end: int = 0) -> Visit:
        change = change_between(setup.positions, setup.rotations, frame, index)
        component, when, extend, gravity = parts or (None,) * 4
        return Visit(component, when, extend, gravity, is_full or None, change, index, seed, group_end, forgets)

    for instance in instances:
        index = instance.index
        if stretch := starts.get(index):
            is_there = index == 0 or (frame == index - 1 and not forgets)
            stages.append(Stage(index, None if is_there else visit(index - 1), stretch=stretch))
            frame, forgets = stretch[-1], False
        if index not in built:
            continue
        (site, component), hooks = built[index], plan.natives[index]
        when, extend = _bound(hooks.when, values), _bound(hooks.extend, values)
        if hooks.when and not when and not values[hooks.when.constants[0]]:
            component, when, extend = None, Bound(_never, ()), None
        stages.append(Stage(index, None, _split(instance, values)))
        if hasattr(component, "weigh") and not (when or extend or instance.group):
            stages[-1].gate = Gate(seed, index)
            stages[-1].weighing = visit(index, Weighing(component), None, None, site.gravity)
            frame, forgets = index, False
            stages[-1].visit = visit(index, Acting(component), None, None, site.gravity)
        elif component is not None or extend or instance.group:
            end = group_ends.get(instance.group or "", 0)
            stages[-1].visit = visit(index, component, when, extend, site.gravity, group_end=end)
            frame, forgets = index, False
        elif instance.type == "Progress_bar" and not when:
            forgets = True
    return stages


def compile_kernels(stages: list[Stage], batch: Batch) -> None:
    visits = [visit for stage in stages for visit in (stage.visit, stage.weighing) if visit]
    kinds = {(type(v.component), *(hook and hook.function for hook in (v.when, v.extend))): v for v in visits}
    gates = {type(gate): gate for gate in (None, *(stage.gate for stage in stages))}
    jobs: list[tuple[Any, ...]] = [(step, visit, batch, 1) for visit in kinds.values()]
    jobs += [(copy_found, gate, 1, batch, 0, batch, 0, 1, 0, 1) for gate in gates.values()]
    jobs += [(give_birth, batch, 0, 1), (find, batch, 1, False)]
    with ThreadPoolExecutor(_COMPILERS) as pool:
        list(pool.map(lambda job: job[0].compile(*job[1:]), jobs))
    for visit in visits:  # one struct may hold fields of several types
        step.compile(visit, batch, 1)
