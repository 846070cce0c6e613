"""The kernel that takes a batch through one instance. It is compiled once for each type of component."""

from __future__ import annotations

from typing import Any

import outboard as ob
from outboard.neutron.rays import Context, Ray
from outboard.neutron.tracing.batches import (
    BLOCK,
    LOST,
    ORIGIN,
    RESUME,
    SCATTERED,
    STREAM,
    SX,
    TIME,
    VX,
    WEIGHT,
    Batch,
    X,
)
from outboard.neutron.vectors import Change, Vec

_IN_PLANE = 1e-14  # metres: as in McStas, rounding does not put a ray behind the plane z = 0


@ob.struct
class Bound:
    """A WHEN or an EXTEND, with the values of its constants."""

    function: Any
    values: tuple[float, ...]

    def __call__(self, ray: Ray) -> Any:
        return self.function(ray, self.values)


@ob.struct
class Weighing:
    """The first half of a component that has `weigh` and `act`.

    `weigh` gives the ray as it is unless chosen, and its chance to be chosen, which goes into the batch's last row.
    """

    component: Any

    def trace(self, ray: Ray) -> Ray:
        weighed: tuple[Ray, float] = self.component.weigh(ray)
        ray, chance = weighed
        ray.set_variable(len(ray.context.state) - 1, chance)
        return ray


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
    full: Any  # None if there is no GROUP, and spins and SCATTERED are not carried
    change: Change
    index: int
    seed: int
    group_end: int  # the index after its GROUP's last member, or 0
    forgets: bool  # whether an instance that was left out before it has cleared SCATTERED


@ob.func
def _vec(state: ob.Array, row: int, slot: int) -> Vec:
    return Vec(state[row, slot], state[row + 1, slot], state[row + 2, slot])


@ob.func
def _put(state: ob.Array, row: int, slot: int, v: Vec) -> None:
    state[row, slot], state[row + 1, slot], state[row + 2, slot] = v.x, v.y, v.z


@ob.func
def _arriving(visit: Visit, batch: Batch, slot: int, share: float) -> Ray:
    state, labels, change = batch.state, batch.labels, visit.change
    position, velocity = _vec(state, X, slot), _vec(state, VX, slot)
    spin = Vec(0.0, 0.0, 0.0) if visit.full is None else _vec(state, SX, slot)
    if change.turns:
        position, velocity = change.turn(position), change.turn(velocity)
        if visit.full is not None:
            spin = change.turn(spin)
    position += change.shift
    position = Vec(position.x, position.y, 0.0 if abs(position.z) < _IN_PLANE else position.z)
    context = Context(
        visit.gravity, visit.seed, labels[STREAM, slot], visit.index, labels[ORIGIN, slot], share, state, slot
    )
    scattered = 0.0 if visit.full is None or visit.forgets else state[SCATTERED, slot]
    time, p = state[TIME, slot], state[WEIGHT, slot]
    return Ray(position, velocity, time, spin, p, scattered, False, False, context)


@ob.func
def _traced(visit: Visit, ray: Ray) -> Ray:
    if visit.component is not None or visit.extend is not None:
        ray = ob.replace(ray, scattered=0.0)
    if visit.component is not None:
        ray = visit.component.trace(ray)
    r, v = ray.position, ray.velocity
    ray = ray.absorb((r.x + r.y + r.z + v.x + v.y + v.z + ray.time + ray.p) * 0.0 != 0)
    if visit.extend is not None:
        if not ray.absorbed:
            ray = visit.extend(ray)
    return ray


@ob.kernel
def step(visit: Visit, batch: Batch, blocks: int) -> tuple[int, int]:
    """Returns how many rays arrived, and how many of them were lost. Every slot is written: a mask would cost more."""
    arrived = lost = 0
    state, per_slot = batch.state, 1 / (blocks * BLOCK)
    for slot in ob.parallel(blocks * BLOCK):
        before = after = _arriving(visit, batch, slot, slot * per_slot)
        resume = batch.labels[RESUME, slot]
        enters = traced = resume <= visit.index
        if visit.when is not None:
            traced = enters and bool(visit.when(before))
        if traced:
            after = _traced(visit, before)
        undone = after.restored
        dies = after.absorbed & (not undone)
        if visit.full is not None and visit.group_end > 0:
            wins = after.scattered > 0
            undone, dies = undone | (not wins), dies if wins else enters & (visit.index + 1 == visit.group_end)
            resume = visit.group_end if enters & wins else resume
        _put(state, X, slot, before.position if undone else after.position)
        _put(state, VX, slot, before.velocity if undone else after.velocity)
        if visit.full is not None:
            _put(state, SX, slot, before.spin if undone else after.spin)
            state[SCATTERED, slot] = after.scattered
        state[TIME, slot] = before.time if undone else after.time
        state[WEIGHT, slot] = before.p if undone else after.p
        batch.labels[RESUME, slot] = LOST if dies else resume
        arrived += 1 if enters else 0
        lost += 1 if dies else 0
    return arrived, lost
