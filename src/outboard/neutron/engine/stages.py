"""Turns a plan and the values of one run into the stages that a batch passes through."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.beam.exchange import Setup
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.trails import Log
from outboard.neutron.beam.vectors import ABSOLUTE, change_between
from outboard.neutron.components.site import Site
from outboard.neutron.engine.visits import Acting, Bound, Meeting, Visit, Weighing
from outboard.neutron.parse.model import Code, Instance
from outboard.neutron.plan.planning import Plan
from outboard.neutron.translate import Part, Placement

MAX_SPLIT = 2**31 - 1
_MOST_GATES = 4  # after a SPLIT, and as many for costly instances; each has a batch of its own
_COSTLY = 16  # visits
_MONITORS = ("Monitor", "Monitor_nD", "PSD_monitor", "PSD_monitor_rad", "L_monitor", "E_monitor", "TOF_monitor")
_PASSIVE = (*_MONITORS, "Slit", "Beamstop")
_OF_A_FLIGHT = ("vx", "vy", "vz", "sx", "sy", "sz", "p")
_LIGHT = (*_PASSIVE, "Guide", "Collimator_linear")


@dataclass(frozen=True, eq=False)
class Split:
    """Its copies go on in bundles."""

    index: int
    count: int


@dataclass(frozen=True, eq=False)
class Deal:
    """A SPLIT whose copies each draw against a chance. The chosen pass `acting`, and the others go on in bundles."""

    index: int
    count: int
    acting: Visit


@dataclass(frozen=True, eq=False)
class Gate:
    """Bundles pass `probe`, and the copies of those that it chooses pass `acting`.

    Single rays pass `whole`, unless it `is_costly` and few of them are chosen. Then those are gathered too.
    """

    index: int
    whole: Visit
    probe: Visit
    acting: Visit
    is_costly: bool


Stage = Visit | Split | Deal | Gate | range  # a range is a stretch of C
Role = Literal["whole", "probe", "acting"]


def visits_of(stage: Stage) -> dict[Role, Visit]:
    if isinstance(stage, Gate):
        return {"whole": stage.whole, "probe": stage.probe, "acting": stage.acting}
    return {"whole": stage} if isinstance(stage, Visit) else {"acting": stage.acting} if isinstance(stage, Deal) else {}


@ob.func
def _never(ray: Ray, memory: None) -> bool:
    return False


def _bound(placement: Placement, index: int, part: Part) -> Bound | None:
    """A WHEN that always holds is none."""
    if (resident := placement.residents.get((index, part))) is None or resident.translation.holds:
        return None
    return (
        Bound(resident.function, resident.memory, resident.may_diverge, resident.translation.cost)
        if resident.translation.holds is None
        else Bound(_never, None)
    )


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
    placement: Placement,
    setup: Setup,
    built: Mapping[int, tuple[Site, Any]],
    values: Mapping[Code, float],
    seed: int,
    log: Log | None = None,
) -> list[Stage]:
    """`built` has each native instance's site and component. Rays stay in the frame of the last instance that acted.

    With a `log`, every ray goes its own way: there are no gates and no bundles.
    """
    group_ends = {each.group: each.index + 1 for each in instances if each.group}
    grouped = {k for each in instances if each.group for k in range(each.index, group_ends[each.group])}
    starts = {stretch.start: stretch for stretch in placement.stretches}
    stages, frame, forgets, gates_left = list[Stage](), ABSOLUTE, False, 0

    costs = {k: each.translation.cost for (k, _), each in placement.residents.items() if each.opening}
    costly = {k for k in sorted(costs, key=costs.__getitem__)[-_MOST_GATES:] if costs[k] >= _COSTLY}

    def is_stock(index: int) -> bool:
        return index in plan.natives and plan.natives[index].file is None

    def are_alike(index: int, *parts: Part) -> bool:
        """Whether these parts of it, as far as it has them, treat a ray's copies alike."""
        residents = (placement.residents.get((index, part)) for part in parts)
        return log is None and index not in grouped and all(each.translation.is_alike for each in residents if each)

    def visit(index: int, *parts: Any, group_end: int | None = None) -> Visit:
        nonlocal frame, forgets
        change = change_between(setup.positions, setup.rotations, frame, index)
        component, when, extend, gravity = parts or (None,) * 4
        stock = instances[index].type if parts and is_stock(index) and index not in grouped else ""
        is_light, is_first = (stock in _LIGHT and log is None) or None, not stages or None
        if translated := placement.residents.get((index, "instance")) if parts else None:
            is_passive = translated.translation.changes.isdisjoint(_OF_A_FLIGHT)
        else:
            is_passive = not extend and (isinstance(component, Meeting) or (stock in _PASSIVE and not gravity))
        is_users = (component is not None and not is_stock(index) and not translated) or None
        is_alike = bool(is_light or translated or component is None) and are_alike(index, "instance", "when", "extend")
        traits = is_light, (is_passive and not is_first) or None, is_first, is_users, forgets, is_alike
        made = Visit(component, when, extend, gravity, change, index, seed, group_end, *traits, log if parts else None)
        frame, forgets = index, False
        return made

    def first_half(index: int, component: Any) -> Any:
        """Of a gate, or None. A WHEN is tested again in the second, so it must leave no mark."""
        when, translated = (placement.residents.get((index, part)) for part in ("when", "instance"))
        if not are_alike(index, "when", "extend") or (when and not when.translation.is_pure):
            return None
        if translated:
            return translated.opening and Bound(translated.opening, translated.memory)
        return Meeting(component) if is_stock(index) and hasattr(component, "meets") else None

    for instance in instances:
        index = instance.index
        if stretch := starts.get(index):
            stages += [visit(index - 1)] if index and (frame != index - 1 or forgets or not stages) else []
            stages.append(stretch)
            frame, forgets, gates_left = stretch[-1], False, 0
        if index in placement.reasons:
            continue
        component: Any = built[index][1] if index in built else _bound(placement, index, "instance")
        gravity, split = built[index][0].gravity if index in built else None, _split(instance, values)
        when, extend = _bound(placement, index, "when"), _bound(placement, index, "extend")
        if when and when.function is _never:
            component, extend = None, None
        is_plain = is_stock(index) and log is None and not (when or extend or instance.group)
        if is_plain and hasattr(component, "weigh"):
            stages.append(visit(index, Weighing(component), None, None, gravity))
            stages.append(Deal(index, split, visit(index, Acting(component), None, None, gravity)))
            gates_left = _MOST_GATES * (split > 1)
            continue
        stages += [visit(index)] if split > 1 and not stages else []
        stages += [Split(index, split)] if split > 1 else []
        gates_left = _MOST_GATES if split > 1 else gates_left
        if (gates_left or (index in costly and stages)) and (half := first_half(index, component)):
            probe = ob.replace(visit(index, half, when, extend, gravity), is_probe=True)
            acting = visit(index, component, when, extend, gravity)
            whole = ob.replace(acting, change=probe.change, forgets=probe.forgets)
            stages.append(Gate(index, whole, probe, acting, index in costly))
            gates_left = max(gates_left - 1, 0)
        elif component is not None or extend or instance.group:
            end = group_ends.get(instance.group or "")
            stages.append(whole := visit(index, component, when, extend, gravity, group_end=end))
            gates_left *= whole.is_alike
        elif instance.type == "Progress_bar" and not when:
            forgets = True
    return stages
