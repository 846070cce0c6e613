"""The kernels that create, move, list and copy rays. `step` is compiled once for each type of component."""

from __future__ import annotations

import numpy as np

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.engine.batches import (
    BLOCK,
    LOST,
    LOWER_HALF,
    MARK,
    ORIGIN,
    STREAM,
    VARIABLES,
    WEIGHT,
    Batch,
    resuming,
)
from outboard.neutron.engine.visits import Visit, through

Losses = tuple[int, int, int]  # slots emptied; the rays that they held; and those of them with no finite weight
_FIRST_CHOICE = 2**30  # the draw of `Ray.random` that chooses among a ray's first four copies
_PART = 1024  # slots that one team searches
_TEAM_BLOCKS = 32  # fewer are not worth another team


@ob.func
def _step_slot(visit: Visit, batch: Batch, slot: int, team: int, first: int, count: int) -> tuple[int, int, int]:
    """1 if it is emptied; the further rays that it held then; and how many of all had no finite weight."""
    if visit.is_first is not None:
        arriving = batch.newborn(slot, team, first + slot, 0 if slot < count else LOST)
        arriving = ob.replace(arriving, velocity=visit.change.turn(arriving.velocity))
    else:
        if visit.change.turns:
            batch.turn(slot, visit.change)  # through memory, which leaves the registers free
        arriving = batch.ray(slot, team)
    ray, mark, dies, spoilt = through(visit, arriving)
    if visit.is_passive is None:
        batch.put(slot, ray, mark)
    else:
        batch.put_place(slot, ray, mark)
    further = arriving.context.mark & LOWER_HALF
    return 1 if dies else 0, further if dies else 0, further + 1 if spoilt else 0


@ob.kernel(checked=False, wraparound=False, fuse=True)
def step(visit: Visit, most_teams: int, batch: Batch, at: int, blocks: int, first: int, count: int) -> Losses:
    """For the `blocks` from `at`.

    Every slot is written: a mask costs more. The first visit makes `count` source rays, numbered from `first`.
    """
    teams, emptied, further, invalid = min(most_teams, blocks // _TEAM_BLOCKS + 1), 0, 0, 0
    for team in ob.teams(teams):
        start, stop = at + blocks * team // teams, at + blocks * (team + 1) // teams
        own_emptied, own_further, own_invalid = 0, 0, 0
        if visit.is_serial is None:
            for lane in ob.lanes((stop - start) * BLOCK, uneven=visit.is_uneven is not None):
                dead, copies, spoilt = _step_slot(visit, batch, start * BLOCK + lane, team, first, count)
                own_emptied += dead
                own_further += copies
                own_invalid += spoilt
        else:
            for slot in range(start * BLOCK, stop * BLOCK):
                dead, copies, spoilt = _step_slot(visit, batch, slot, team, first, count)
                own_emptied, own_further, own_invalid = own_emptied + dead, own_further + copies, own_invalid + spoilt
        emptied += own_emptied
        further += own_further
        invalid += own_invalid
    return emptied, emptied + further, invalid


@ob.kernel(checked=False, wraparound=False, fuse=True)
def bundle(batch: Batch, blocks: int, split: int) -> None:
    """Each ray becomes `split` copies, in the slot that it has."""
    for slot in ob.parallel(blocks * BLOCK):
        mark, weight = batch.labels[MARK, slot], batch.state[WEIGHT, slot]
        batch.labels[MARK, slot] = ((mark & LOWER_HALF) + 1) * split - 1 if mark < LOST else LOST
        batch.state[WEIGHT, slot] = weight * (1 / split)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def list_living(batch: Batch, blocks: int, takes_chosen: bool) -> int:
    """Returns how many it lists. If it `takes_chosen`, it lists only those with a chance, and empties their slots."""
    counter, total = batch.found[-1:], 0
    counter[0] = 0
    for part in ob.teams((blocks * BLOCK + _PART - 1) // _PART):
        first, size = part * _PART, min(_PART // BLOCK, blocks - part * (_PART // BLOCK)) * BLOCK
        flags, slots = ob.scratch(_PART, np.int32), ob.scratch(_PART, np.int32)
        for k in ob.lanes(size):
            is_listed = batch.labels[MARK, first + k] < LOST
            if takes_chosen:
                mark = batch.labels[MARK, first + k]
                is_listed &= batch.state[len(batch.state) - 1, first + k] > 0
                batch.labels[MARK, first + k] = mark | LOST if is_listed else mark
            flags[k] = is_listed
        count = ob.compact(slots, flags[:size])
        at = ob.atomic_add(counter, 0, count)
        for k in ob.lanes(count):
            batch.found[at + k] = first + int(slots[k])
        total += count
    return total


@ob.func
def _chosen(batch: Batch, slot: int, split: int, seed: int, index: int) -> int:
    """How many of a ray's copies draw a number below the chance in its last row."""
    threshold, count = (batch.state[len(batch.state) - 1, slot] - 0.5) * 2.0**32 - 0.5, 0
    for first in range(0, split, 4):
        words = ob.random.bits(seed, batch.labels[STREAM, slot], index << 32 | _FIRST_CHOICE + (first >> 2))
        for k in range(4):
            count += 1 if (float(np.int32(words[k])) < threshold) & (first + k < split) else 0
    return count


@ob.kernel(checked=False, wraparound=False, fuse=True)
def deal(batch: Batch, blocks: int, split: int, seed: int, gate: int) -> tuple[int, int]:
    """At the instance `gate`, each ray becomes `split` copies. The chosen get places in a list; the rest are a bundle.

    Returns the number chosen, and the slots emptied.
    """
    counter, total, emptied = batch.found[-1:], 0, 0
    counter[0] = 0
    for slot in ob.parallel(blocks * BLOCK):
        mark = batch.labels[MARK, slot]
        enters, taken, start = mark < resuming(gate + 1), 0, 0
        if enters & (batch.state[len(batch.state) - 1, slot] > 0):
            taken = _chosen(batch, slot, split, seed, gate)
        batch.state[WEIGHT, slot] /= split
        batch.labels[MARK, slot] = (LOST if taken == split else split - taken - 1) if enters else mark
        emptied += 1 if taken == split else 0
        if taken > 0:
            start = ob.atomic_add(counter, 0, taken)
        batch.dealt[0, slot], batch.dealt[1, slot] = taken, start
        total += taken
    return total, emptied


@ob.kernel(checked=False, wraparound=False, fuse=True)
def list_dealt(batch: Batch, blocks: int, first: int, count: int) -> None:
    """Write a part of the list that `deal` laid out."""
    for slot in ob.parallel(blocks * BLOCK):
        start = batch.dealt[1, slot] - first
        for copy in range(max(-start, 0), min(batch.dealt[0, slot], count - start)):
            batch.found[start + copy] = copy << 32 | slot


@ob.func
def _put_copy(target: Batch, to: int, ray: Ray, mark: int, stream: int) -> None:
    state = ray.context.state
    target.put(to, ray, mark)
    target.labels[ORIGIN, to], target.labels[STREAM, to] = ray.context.origin, stream
    for row in range(VARIABLES, len(state) - 1):
        target.state[row, to] = state[row, ray.context.slot]


@ob.kernel(checked=False, wraparound=False, fuse=True)
def copy_listed(target: Batch, at: int, source: Batch, first: int, count: int, split: int) -> None:
    """Put `count` listed rays in the blocks from `at`. With a `split`, the list says which of its copies each is."""
    for block, lane in ob.parallel((count + BLOCK - 1) // BLOCK, BLOCK):
        number = block * BLOCK + lane
        entry = source.found[first + min(number, count - 1)]
        ray = source.ray(entry & LOWER_HALF)
        mark = LOST if number >= count else 0 if split else ray.context.mark
        _put_copy(target, at * BLOCK + number, ray, mark, ray.context.stream * max(split, 1) + (entry >> 32))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def unbundle(
    target: Batch, at: int, source: Batch, first: int, count: int, split: int, first_copy: int, copies: int
) -> int:
    """Put some of the `split` copies of `count` listed bundles in the blocks from `at`. Returns how many there are.

    A ray's copies are neighbours, so that a vector's lanes take the same branches and read the same tables.
    """
    filled = 0
    for number, copy in ob.parallel(count, copies):
        ray = source.ray(source.found[first + number])
        is_held = first_copy + copy >= split - 1 - (ray.context.mark & LOWER_HALF)
        stream = ray.context.stream * split + first_copy + copy
        _put_copy(target, at * BLOCK + number * copies + copy, ray, 0 if is_held else LOST, stream)
        filled += 1 if is_held else 0
    for spare in ob.parallel(-count * copies % BLOCK):
        target.labels[MARK, at * BLOCK + count * copies + spare] = LOST
    return filled
