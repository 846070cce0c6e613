"""One ray's way through an instance: the change of frame, WHEN, the component, EXTEND, restoring, and GROUP."""

from __future__ import annotations

from typing import Any

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, chosen
from outboard.neutron.beam.vectors import Change
from outboard.neutron.engine.batches import LOST, resuming

_IN_PLANE = 1e-14  # metres: as in McStas, rounding does not put a ray behind the plane z = 0


@ob.struct
class Bound:
    """C that was translated, with what it has on the device: a WHEN, an EXTEND, or all that an instance does."""

    function: Any
    memory: Any
    may_diverge: bool = False  # whether it has loops, on a device whose lanes are a vector's
    cost: float = 1.0  # roughly, in visits to a native component

    def __call__(self, ray: Ray) -> Any:
        return self.function(ray, self.memory)


@ob.struct
class Weighing:
    """The first half of a component that has `weigh` and `act`.

    `weigh` gives the ray as it is unless chosen, and its chance to be chosen, which goes into the batch's last row.
    """

    component: Any

    def trace(self, ray: Ray) -> Ray:
        weighed: tuple[Ray, float] = self.component.weigh(ray)
        ray, chance = weighed
        return chosen(ray, chance)


@ob.struct
class Meeting:
    """The first half of a component that has `meets`, and leaves alone each ray for which that is false."""

    component: Any

    def trace(self, ray: Ray) -> Ray:
        return chosen(ray, 1.0 if self.component.meets(ray) else 0.0)


@ob.struct
class Acting:
    """The second half, for the rays that were chosen."""

    component: Any

    def trace(self, ray: Ray) -> Ray:
        acted: Ray = self.component.act(ray)
        return acted


@ob.struct
class Visit:
    """An instance. What it lacks is None, and so is not compiled."""

    component: Any
    when: Any
    extend: Any
    gravity: Any
    change: Change
    index: int
    seed: int
    group_end: Any  # the index after its GROUP's last member
    is_light: (
        Any  # a cheap component outside any GROUP, which draws no random numbers and leaves a finite flight finite
    )
    is_passive: Any  # it changes no velocity, spin or weight
    is_first: Any  # its rays are made here
    is_users: Any  # the component is not one of ours
    forgets: bool  # whether an instance that was left out before it has cleared SCATTERED
    is_alike: bool  # whether it treats a ray's copies alike, and so can take a bundle
    log: Any = None
    is_probe: Any = None  # it finishes the rays that it does not choose, and leaves the others as they arrived
    is_uneven: Any = None  # a few rays stay long in its loops
    is_serial: Any = None  # each team takes its rays one at a time


@ob.func
def _arriving(visit: Visit, ray: Ray) -> Ray:
    """`ray` has been turned already."""
    position = ray.position + visit.change.shift
    position = Vec(position.x, position.y, 0.0 if abs(position.z) < _IN_PLANE else position.z)
    context = ob.replace(ray.context, gravity=visit.gravity, seed=visit.seed, instance=visit.index, log=visit.log)
    scattered = 0.0 if visit.forgets else ray.scattered
    return Ray(position, ray.velocity, ray.time, ray.spin, ray.p, scattered, False, False, context)


@ob.func(checked=True, wraparound=True, fuse=False)
def _traced_with_defaults(component: Any, ray: Ray) -> Ray:
    """A user's component is compiled as any kernel of theirs is."""
    traced: Ray = component.trace(ray)
    return traced


@ob.func
def _traced(visit: Visit, ray: Ray) -> tuple[Ray, bool]:
    """The ray, and whether it is absorbed because its weight is no longer finite."""
    spoilt = False
    if isinstance(visit.component, Bound):
        ray = visit.component(ray)
    elif visit.component is not None or visit.extend is not None:
        ray = ob.replace(ray, scattered=0.0)
    if visit.is_users is not None:
        ray = _traced_with_defaults(visit.component, ray)
    elif visit.component is not None and not isinstance(visit.component, Bound):
        ray = visit.component.trace(ray)
    if visit.is_passive is None:
        spoilt = (ray.p * 0.0 != 0) & (not ray.absorbed)
        ray = ray.absorb(spoilt)
    if visit.is_light is None:
        r, v = ray.position, ray.velocity
        ray = ray.absorb((r.x + r.y + r.z + v.x + v.y + v.z + ray.time) * 0.0 != 0)
    if visit.extend is not None:
        if not (ray.absorbed or (visit.is_probe is not None and ray.context.chance > 0)):
            ray = visit.extend(ray)
            spoilt = (ray.p * 0.0 != 0) & (not ray.absorbed)
            ray = ray.absorb(spoilt)
    return ray, spoilt


@ob.func
def through(visit: Visit, ray: Ray) -> tuple[Ray, int, bool, bool]:
    """The ray and its mark afterwards, whether it was lost here, and whether that was for its weight."""
    before = after = _arriving(visit, ray)
    mark, spoilt = ray.context.mark, False
    enters = traced = mark < resuming(visit.index + 1)
    if visit.is_probe is not None:
        chosen(before, 0.0)
    if visit.when is not None:
        traced = enters and bool(visit.when(before))
    if visit.is_light is not None and visit.when is None and visit.extend is None:
        after, spoilt = _traced(visit, before.absorb(not enters))  # nothing need be kept of an empty slot
    elif traced:
        after, spoilt = _traced(visit, before)
    undone = after.restored
    dies = enters & after.absorbed & (not undone)
    if visit.group_end is not None:
        wins = after.scattered > 0
        undone, dies = undone | (not wins), dies if wins else enters & (visit.index + 1 == visit.group_end)
        mark = resuming(visit.group_end) if enters & wins else mark
    leaving = ob.replace(before, scattered=after.scattered) if undone else after
    if visit.is_probe is not None and visit.when is not None:
        leaving = before if before.context.chance > 0 else leaving
    if visit.log is not None:
        visit.log.note_leaving(leaving, enters, dies, undone)
    return leaving, LOST if dies else mark, dies, dies & spoilt
