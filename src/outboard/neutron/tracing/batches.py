"""Rays in device memory, as columns, and the kernels that create, copy and compact them."""

from __future__ import annotations

import numpy as np

import outboard as ob
from outboard.neutron.exchange import ROWS, Columns

BLOCK = 16  # slots are used in whole blocks, so that no kernel needs a ragged end
LOST = 2**62
X, VX, TIME, SX, WEIGHT, SCATTERED = (ROWS.index(name) for name in ("x", "vx", "t", "sx", "p", "SCATTERED"))
ORIGIN, STREAM, RESUME = range(3)  # RESUME is the first instance that the ray may enter, or LOST
_VARIABLES = len(ROWS)
_ALWAYS = tuple(row for row in range(len(ROWS)) if not SX <= row < SX + 3)
_SKEW = 24  # numbers between rows, to spread them over the cache's sets


@ob.struct
class Batch:
    state: ob.Array  # [row, slot]
    labels: ob.Array  # [ORIGIN, STREAM or RESUME, slot]
    kept: ob.Array  # the living slots, after `find_living`
    has_spin: bool


def blocks_for(count: int) -> int:
    return -(-count // BLOCK)


def new_batch(device: ob.Device, capacity: int, variables: int, has_spin: bool) -> Batch:
    rows, pitch = len(ROWS) + variables, capacity + _SKEW
    return Batch(
        device.zeros((rows, pitch)), device.zeros((3, pitch), np.int64), device.zeros(pitch, np.int64), has_spin
    )


@ob.kernel
def give_birth(batch: Batch, first: int, count: int) -> None:
    for slot in ob.parallel((count + BLOCK - 1) // BLOCK * BLOCK):
        for row in _ALWAYS:
            batch.state[row, slot] = 1.0 if row in (VX + 2, WEIGHT) else 0.0
        for row in range(SX, SX + 3 * batch.has_spin):
            batch.state[row, slot] = 0.0
        for row in range(_VARIABLES, len(batch.state)):
            batch.state[row, slot] = 0.0
        batch.labels[ORIGIN, slot] = batch.labels[STREAM, slot] = first + slot
        batch.labels[RESUME, slot] = 0 if slot < count else LOST


@ob.kernel
def find_living(batch: Batch, blocks: int) -> int:
    count = 0
    for slot in range(blocks * BLOCK):
        batch.kept[count] = slot
        count += batch.labels[RESUME, slot] != LOST
    return count


@ob.kernel
def copy_living(
    target: Batch, at: int, source: Batch, first: int, count: int, first_copy: int, copies: int, split: int
) -> None:
    """Put `copies` of the `split` copies of `count` kept rays into blocks from `at` on, one copy after another."""
    blocks = (count + BLOCK - 1) // BLOCK
    for number in ob.parallel(blocks * BLOCK):
        slot = source.kept[first + min(number, count - 1)]
        numbers = tuple(
            source.state[row, slot] / split if row == WEIGHT else source.state[row, slot] for row in _ALWAYS
        )
        origin, stream = source.labels[ORIGIN, slot], source.labels[STREAM, slot] * split + first_copy
        resume = source.labels[RESUME, slot] if number < count else LOST
        for copy in range(copies):
            to = (at + copy * blocks) * BLOCK + number
            for row, value in zip(_ALWAYS, numbers):  # noqa: B905 - kernels have no `strict`
                target.state[row, to] = value
            for row in range(SX, SX + 3 * source.has_spin):
                target.state[row, to] = source.state[row, slot]
            for row in range(_VARIABLES, len(source.state)):
                target.state[row, to] = source.state[row, slot]
            target.labels[ORIGIN, to], target.labels[STREAM, to], target.labels[RESUME, to] = (
                origin,
                stream + copy,
                resume,
            )


def download(batch: Batch, count: int) -> Columns:
    """The first `count` slots, which must be alive."""
    labels = batch.labels[:RESUME, :count].numpy()
    return Columns(batch.state[:, :count].numpy(), labels[ORIGIN], labels[STREAM])


def upload(batch: Batch, columns: Columns, part: slice) -> int:
    count = len(columns.origin[part])
    labels = np.zeros((3, blocks_for(count) * BLOCK), np.int64)
    labels[ORIGIN, :count], labels[STREAM, :count], labels[RESUME, count:] = (
        columns.origin[part],
        columns.stream[part],
        LOST,
    )
    batch.state[:, :count] = columns.state[:, part]
    batch.labels[:, : labels.shape[1]] = labels
    return count
