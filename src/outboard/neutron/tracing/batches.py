"""Rays in device memory, as columns, and the kernels that create, copy and compact them."""

from __future__ import annotations

from typing import Any

import numpy as np

import outboard as ob
from outboard.neutron.exchange import ROWS, Columns

BLOCK = 16  # slots are used in whole blocks, so that no kernel needs a ragged end
X, VX, TIME, SX, WEIGHT, SCATTERED = (ROWS.index(name) for name in ("x", "vx", "t", "sx", "p", "SCATTERED"))
ORIGIN, STREAM, RESUME = range(3)  # RESUME is the first instance that the ray may enter, or one of these:
LOST, CHOSEN = 2**62, 2**62 + 1
_VARIABLES = len(ROWS)
_OPTIONAL = (SX, SX + 1, SX + 2, SCATTERED)
_ALWAYS = tuple(row for row in range(len(ROWS)) if row not in _OPTIONAL)
_FIRST_CHOICE = 2**30  # the draw of `Ray.random` that chooses among a ray's first four copies
_PART = 1024  # slots that one team searches
_SKEW = 24  # numbers between rows, to spread them over the cache's sets


@ob.struct
class Batch:
    state: ob.Array  # [row, slot]: `exchange.ROWS`, the USERVARS, and last a gate's chance
    labels: ob.Array  # [ORIGIN, STREAM or RESUME, slot]
    found: ob.Array  # slots, after `find`, which counts in the last
    is_full: bool  # whether spins and SCATTERED are carried


@ob.struct
class Gate:
    """Chooses each copy of a ray with the chance that the ray's last row holds."""

    seed: int
    index: int


def blocks_for(count: int) -> int:
    return -(-count // BLOCK)


def new_batch(device: ob.Device, capacity: int, variables: int, is_full: bool) -> Batch:
    rows, pitch = _VARIABLES + variables + 1, capacity + _SKEW
    return Batch(
        device.zeros((rows, pitch)), device.zeros((3, pitch), np.int64), device.zeros(pitch, np.int64), is_full
    )


@ob.kernel
def give_birth(batch: Batch, first: int, count: int) -> None:
    for slot in ob.parallel((count + BLOCK - 1) // BLOCK * BLOCK):
        for row in _ALWAYS:
            batch.state[row, slot] = 1.0 if row in (VX + 2, WEIGHT) else 0.0
        if batch.is_full:
            for row in _OPTIONAL:
                batch.state[row, slot] = 0.0
        for row in range(_VARIABLES, len(batch.state) - 1):
            batch.state[row, slot] = 0.0
        batch.labels[ORIGIN, slot] = batch.labels[STREAM, slot] = first + slot
        batch.labels[RESUME, slot] = 0 if slot < count else LOST


@ob.kernel
def find(batch: Batch, blocks: int, chosen: bool) -> int:
    """List the slots of the living rays, or of the chosen ones, and count them."""
    total, tally = 0, batch.found[-1:]
    tally[0] = 0
    for part in ob.teams((blocks * BLOCK + _PART - 1) // _PART):
        marks = batch.labels[RESUME, part * _PART : min((part + 1) * _PART, blocks * BLOCK)]
        flags, slots = ob.scratch(_PART, np.int64), ob.scratch(_PART, np.int64)
        for k in ob.lanes(len(marks)):
            flags[k] = marks[k] == CHOSEN if chosen else marks[k] < LOST
        count = ob.compact(slots, flags[: len(marks)])
        at = ob.atomic_add(tally, 0, count)
        for k in ob.lanes(count):
            batch.found[at + k] = part * _PART + slots[k]
        total += count
    return total


@ob.kernel
def copy_found(
    gate: Any, split: int, target: Batch, at: int, source: Batch, first: int, count: int, first_copy: int, copies: int
) -> None:
    """Put `copies` of the `split` copies of `count` found rays into blocks from `at` on."""
    blocks, state, share = (count + BLOCK - 1) // BLOCK, source.state, 1 / split
    for block, lane in ob.parallel(blocks, BLOCK):
        number = block * BLOCK + lane
        slot = source.found[first + min(number, count - 1)]
        numbers = tuple(state[row, slot] * share if row == WEIGHT else state[row, slot] for row in _ALWAYS)
        origin, stream, resume = tuple(source.labels[row, slot] for row in (ORIGIN, STREAM, RESUME))
        resume = LOST if number >= count else 0 if resume == CHOSEN else resume
        if gate is not None:
            threshold = state[len(state) - 1, slot] * 2.0**32 if resume <= gate.index else 0.0
            words = tuple(np.uint32(0) for _ in range(4))
        for copy in range(first_copy, first_copy + copies):
            to, mark = (at + block * copies + copy - first_copy) * BLOCK + lane, resume
            if gate is not None:
                if copy == first_copy or copy & 3 == 0:
                    words = ob.random.bits(gate.seed, stream, gate.index << 32 | _FIRST_CHOICE + (copy >> 2))
                mark = CHOSEN if float(int(words[copy & 3])) + 0.5 < threshold else resume
            for row, value in zip(_ALWAYS, numbers):  # noqa: B905 - kernels have no `strict`
                target.state[row, to] = value
            if source.is_full:
                for row in _OPTIONAL:
                    target.state[row, to] = state[row, slot]
            for row in range(_VARIABLES, len(state) - 1):
                target.state[row, to] = state[row, slot]
            labels = target.labels
            labels[ORIGIN, to], labels[STREAM, to], labels[RESUME, to] = origin, stream * split + copy, mark


def download(batch: Batch, count: int) -> Columns:
    """The first `count` slots, which must be alive."""
    labels = batch.labels[:RESUME, :count].numpy()
    return Columns(batch.state[:-1, :count].numpy(), labels[ORIGIN], labels[STREAM])


def upload(batch: Batch, columns: Columns, part: slice) -> int:
    count = len(columns.origin[part])
    labels = np.zeros((3, blocks_for(count) * BLOCK), np.int64)
    labels[ORIGIN, :count], labels[STREAM, :count], labels[RESUME, count:] = (
        columns.origin[part],
        columns.stream[part],
        LOST,
    )
    batch.state[:-1, :count] = columns.state[:, part]
    batch.labels[:, : labels.shape[1]] = labels
    return count
