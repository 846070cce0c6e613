"""Rays in device memory, as columns.

A ray's mark holds, in its upper half, the first instance that it may enter. Its lower half counts the further copies
that the slot stands for: a *bundle* is the last copies of a SPLIT, which nothing has yet told apart.

The slots in use are the first few blocks of each of some equal *segments*. A CPU has one for each thread, and rays are
listed and copied in order. So nearly all stay with one core, for which another's cache can be as far as main memory.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.exchange import ROWS, Columns
from outboard.neutron.beam.rays import Context, Ray
from outboard.neutron.beam.vectors import Change

BLOCK = 16  # slots are used in whole blocks, so that no kernel needs a ragged end
ORIGIN, STREAM, MARK = range(3)
LOST = 2**62  # the least mark of an empty slot
LOWER_HALF = 2**32 - 1
VARIABLES = len(ROWS)
_X, _VX, _TIME, _SX, WEIGHT, _SCATTERED = (ROWS.index(name) for name in ("x", "vx", "t", "sx", "p", "SCATTERED"))
_SKEW = 24  # numbers between rows, to spread them over the cache's sets


@ob.struct
class Batch:
    state: ob.Array  # [row, slot]: `exchange.ROWS`, the USERVARS, a plan's `passed`, and last a gate's chance
    labels: ob.Array  # [ORIGIN, STREAM or MARK, slot]
    found: ob.Array  # a list of slots, with the number of a copy in the upper half
    dealt: ob.Array  # [slot]: how many of its copies to list
    counts: ob.Array  # [part]: the entries that each part of the slots gives a list
    full: Any  # None if spins and SCATTERED are not carried

    def start(self, segment: int, segments: int) -> int:
        """Its first block."""
        return segment * (len(self.counts) // segments)

    def carries(self, row: int) -> bool:
        return self.full is not None or not (_SX <= row < _SX + 3 or row == _SCATTERED)

    def _vec(self, row: int, slot: int) -> Vec:
        return Vec(self.state[row, slot], self.state[row + 1, slot], self.state[row + 2, slot])

    def _put_vec(self, row: int, slot: int, v: Vec) -> None:
        self.state[row, slot], self.state[row + 1, slot], self.state[row + 2, slot] = v.x, v.y, v.z

    def ray(self, slot: int, team: int = 0) -> Ray:
        state, labels = self.state, self.labels
        return Ray(
            self._vec(_X, slot),
            self._vec(_VX, slot),
            state[_TIME, slot],
            Vec(0.0, 0.0, 0.0) if self.full is None else self._vec(_SX, slot),
            state[WEIGHT, slot],
            0.0 if self.full is None else state[_SCATTERED, slot],
            False,
            False,
            Context(None, 0, labels[STREAM, slot], 0, labels[ORIGIN, slot], labels[MARK, slot], team, state, slot),
        )

    def newborn(self, slot: int, team: int, number: int, mark: int) -> Ray:
        """Source ray `number`, as McStas starts it. Only its labels and USERVARS are stored."""
        self.labels[ORIGIN, slot] = self.labels[STREAM, slot] = number
        for row in range(VARIABLES, len(self.state) - 1):
            self.state[row, slot] = 0.0
        rest, context = Vec(0.0, 0.0, 0.0), Context(None, 0, number, 0, number, mark, team, self.state, slot)
        return Ray(rest, Vec(0.0, 0.0, 1.0), 0.0, rest, 1.0, 0.0, False, False, context)

    def turn(self, slot: int, change: Change) -> None:
        for row in (_X, _VX) if self.full is None else (_X, _VX, _SX):
            self._put_vec(row, slot, change.turn(self._vec(row, slot)))

    def put_place(self, slot: int, ray: Ray, mark: int) -> None:
        """All that a straight flight can change."""
        self._put_vec(_X, slot, ray.position)
        self.state[_TIME, slot], self.labels[MARK, slot] = ray.time, mark
        if self.full is not None:
            self.state[_SCATTERED, slot] = ray.scattered

    def put(self, slot: int, ray: Ray, mark: int) -> None:
        self.put_place(slot, ray, mark)
        self._put_vec(_VX, slot, ray.velocity)
        self.state[WEIGHT, slot] = ray.p
        if self.full is not None:
            self._put_vec(_SX, slot, ray.spin)


@ob.func
def resuming(index: int) -> int:
    return index << 32


@ob.func
def blocks_for(count: int, segments: int = 1) -> int:
    """In each segment."""
    return (count + segments * BLOCK - 1) // (segments * BLOCK)


@ob.func
def shares(count: int, copies: int, segments: int) -> tuple[int, int]:
    """The rays, and the copies of each, that one segment takes. Segments divide the copies if those are many."""
    if copies >= BLOCK * segments:
        return count, (copies + segments - 1) // segments
    return (count + segments - 1) // segments, copies


def slot_bytes(variables: int) -> int:
    return 8 * (VARIABLES + variables + 7)


def new_batch(device: ob.Device, capacity: int, variables: int, is_full: bool) -> Batch:
    rows, pitch = VARIABLES + variables + 1, capacity + _SKEW
    shapes = (3, pitch), pitch, pitch, capacity // BLOCK
    labels, found, dealt, counts = (device.zeros(shape, np.int64) for shape in shapes)
    return Batch(device.zeros((rows, pitch)), labels, found, dealt, counts, is_full or None)


def download(batch: Batch, count: int) -> Columns:
    """The first `count` slots, which must be alive."""
    labels = batch.labels[:MARK, :count].numpy()
    return Columns(batch.state[:-1, :count].numpy(), labels[ORIGIN], labels[STREAM])


def upload(batch: Batch, columns: Columns, part: slice) -> int:
    count = len(columns.origin[part])
    labels = np.zeros((3, blocks_for(count) * BLOCK), np.int64)
    labels[ORIGIN, :count], labels[STREAM, :count], labels[MARK, count:] = (
        columns.origin[part],
        columns.stream[part],
        LOST,
    )
    batch.state[: len(columns.state), :count] = columns.state[:, part]
    if len(columns.state) < len(batch.state) - 1:
        batch.state[len(columns.state) : -1, :count] = 0.0
    batch.labels[:, : labels.shape[1]] = labels
    return count
