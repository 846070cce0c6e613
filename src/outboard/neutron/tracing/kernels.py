"""The kernels that create, move, list and copy rays. `step` is compiled once for each type of component."""

from __future__ import annotations

import numpy as np

import outboard as ob
from outboard.neutron.tracing.batches import (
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
from outboard.neutron.tracing.visits import Visit, through
from outboard.neutron.vectors import Vec

_FIRST_CHOICE = 2**30  # the draw of `Ray.random` that chooses among a ray's first four copies
_PART = 1024  # slots that one team searches


@ob.kernel
def give_birth(batch: Batch, first: int, count: int) -> None:
    for slot in ob.parallel((count + BLOCK - 1) // BLOCK * BLOCK):
        rest, forward = Vec(0.0, 0.0, 0.0), Vec(0.0, 0.0, 1.0)
        ray = ob.replace(
            batch.ray(slot, 0.0), position=rest, velocity=forward, time=0.0, spin=rest, p=1.0, scattered=0.0
        )
        batch.put(slot, ray, 0 if slot < count else LOST)
        batch.labels[ORIGIN, slot] = batch.labels[STREAM, slot] = first + slot
        for row in range(VARIABLES, len(batch.state) - 1):
            batch.state[row, slot] = 0.0


@ob.kernel
def step(visit: Visit, batch: Batch, blocks: int) -> tuple[int, int]:
    """Returns how many slots were emptied, and how many rays they held. Every slot is written: a mask costs more."""
    per_slot, emptied, further = 1 / (blocks * BLOCK), 0, 0
    for slot in ob.parallel(blocks * BLOCK):
        arriving = batch.ray(slot, slot * per_slot)
        ray, mark, dies = through(visit, arriving)
        batch.put(slot, ray, mark)
        emptied += 1 if dies else 0
        further += arriving.context.mark & LOWER_HALF if dies else 0
    return emptied, emptied + further


@ob.kernel
def list_living(batch: Batch, blocks: int) -> None:
    counter = batch.found[-1:]
    counter[0] = 0
    for part in ob.teams((blocks * BLOCK + _PART - 1) // _PART):
        marks = batch.labels[MARK, part * _PART : min((part + 1) * _PART, blocks * BLOCK)]
        flags, slots = ob.scratch(_PART, np.int32), ob.scratch(_PART, np.int32)
        for k in ob.lanes(len(marks)):
            flags[k] = marks[k] < LOST
        count = ob.compact(slots, flags[: len(marks)])
        at = ob.atomic_add(counter, 0, count)
        for k in ob.lanes(count):
            batch.found[at + k] = part * _PART + int(slots[k])


@ob.func
def _chosen(batch: Batch, slot: int, split: int, seed: int, index: int) -> int:
    """How many of a ray's copies draw a number below the chance in its last row."""
    threshold, count = (batch.state[len(batch.state) - 1, slot] - 0.5) * 2.0**32 - 0.5, 0
    for first in range(0, split, 4):
        words = ob.random.bits(seed, batch.labels[STREAM, slot], index << 32 | _FIRST_CHOICE + (first >> 2))
        for k in range(4):
            count += 1 if (float(np.int32(words[k])) < threshold) & (first + k < split) else 0
    return count


@ob.kernel
def deal(batch: Batch, blocks: int, split: int, seed: int, gate: int) -> tuple[int, int]:
    """Take copies out of each slot, and give them places in a list. Returns their number, and the slots emptied.

    At a `gate`, the index of an instance, each ray becomes `split` copies: the chosen are taken, and the rest stay as a
    bundle. With a `gate` of -1, whole bundles are taken.
    """
    counter, total, emptied = batch.found[-1:], 0, 0
    counter[0] = 0
    for slot in ob.parallel(blocks * BLOCK):
        mark = batch.labels[MARK, slot]
        taken = (mark & LOWER_HALF) + 1 if mark < LOST else 0
        if gate >= 0:
            enters = mark < resuming(gate + 1)
            taken = _chosen(batch, slot, split, seed, gate) if enters else 0
            batch.state[WEIGHT, slot] /= split
            batch.labels[MARK, slot] = (LOST if taken == split else split - taken - 1) if enters else mark
            emptied += 1 if taken == split else 0
        start = 0
        if taken > 0:
            start = ob.atomic_add(counter, 0, taken)
        batch.dealt[0, slot], batch.dealt[1, slot] = taken, start
        total += taken
    return total, emptied


@ob.kernel
def list_dealt(batch: Batch, blocks: int, first: int, count: int, last_copy: int) -> None:
    """Write a part of the list that `deal` laid out. Copies are numbered up from 0, or else down from a `last_copy`."""
    for slot in ob.parallel(blocks * BLOCK):
        start = batch.dealt[1, slot] - first
        for copy in range(max(-start, 0), min(batch.dealt[0, slot], count - start)):
            batch.found[start + copy] = (last_copy - copy if last_copy else copy) << 32 | slot


@ob.kernel
def copy_listed(
    split: int,
    share: float,
    target: Batch,
    at: int,
    source: Batch,
    first: int,
    count: int,
    first_copy: int,
    copies: int,
) -> None:
    """Put `copies` of the `split` copies of `count` listed rays, with a `share` of their weight, in blocks from `at`.

    A `split` of 0 moves each slot as it is, be it a bundle or a ray that is leaving a GROUP.
    """
    state = source.state
    for block, lane in ob.parallel((count + BLOCK - 1) // BLOCK, BLOCK):
        number = block * BLOCK + lane
        entry = source.found[first + min(number, count - 1)]
        slot = entry & LOWER_HALF
        ray = source.ray(slot, 0.0).weighted(share)
        mark = LOST if number >= count else ray.context.mark if split == 0 else 0
        stream = ray.context.stream * max(split, 1) + (entry >> 32) + first_copy
        for copy in range(copies):
            to = (at + block * copies + copy) * BLOCK + lane
            target.put(to, ray, mark)
            target.labels[ORIGIN, to], target.labels[STREAM, to] = ray.context.origin, stream + copy
            for row in range(VARIABLES, len(state) - 1):
                target.state[row, to] = state[row, slot]
