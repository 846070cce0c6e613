"""Moves batches through the stages, and keeps them full.

Rays wait in a queue before each SPLIT and gate, and before a few other stages when most of their batch is lost. A queue
moves on when it is full, depth first, so memory does not depend on the number of rays.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from outboard.neutron.exchange import Columns
from outboard.neutron.tracing import batches
from outboard.neutron.tracing.batches import BLOCK, Batch, blocks_for, copy_found, find
from outboard.neutron.tracing.stages import Stage
from outboard.neutron.tracing.step import step

_POOLS = 4  # the most queues besides those of SPLITs
_SPARSE = 8  # a batch with less than this share of its capacity alive joins a pool
_LOOK_AHEAD = 3  # steps over which a compaction must pay for itself


@dataclass
class _Load:
    """A batch with `alive` rays somewhere in its first `blocks`."""

    batch: Batch
    blocks: int = 0
    alive: int = 0


class Tracer:
    def __init__(
        self,
        stages: list[Stage],
        new_batch: Callable[[], Batch],
        capacity: int,
        on_host: Callable[[range, Columns | range], Iterable[Columns]],
    ) -> None:
        self._stages, self._new_batch, self._on_host = stages, new_batch, on_host
        self._room = capacity // BLOCK
        self._queues: dict[int, _Load] = {}
        self._chosen: dict[int, _Load] = {}  # the rays that a gate picked from its queue
        self._inlets: dict[int, _Load] = {}  # where rays come from the source or from the host
        self._spare = new_batch()
        self._steps = [step.bind(stage.visit) for stage in stages]
        self._weighings = [step.bind(stage.weighing) for stage in stages]
        self._copies = [copy_found.bind(stage.gate, stage.split) for stage in stages]
        self._copy = copy_found.bind(None, 1)
        for position, stage in enumerate(stages):  # with no rays: a first launch does the binding
            for visit, launch in ((stage.visit, self._steps[position]), (stage.weighing, self._weighings[position])):
                if visit:
                    launch(self._spare, 0)
        active = [k for k, stage in enumerate(stages) if stage.visit]
        spacing = max(2 * _LOOK_AHEAD, len(active) // _POOLS)
        self._pools = set(active[spacing:-_LOOK_AHEAD:spacing])
        self._steps_left = [0] * (len(stages) + 1)  # from each stage, until the rays are copied anyway
        for k, stage in reversed(list(enumerate(stages))):
            if stage.split == 1 and not (stage.stretch or stage.gate):
                self._steps_left[k] = self._steps_left[k + 1] + bool(stage.visit)

    def trace(self, rays: range) -> None:
        """Start these source rays, which fit in a batch. Some may wait until `drain`."""
        if stretch := self._stages[0].stretch:
            self._receive(1, self._on_host(stretch, rays))
            return
        load = self._load(self._inlets, 0)
        batches.give_birth(load.batch, rays.start, len(rays))
        load.blocks, load.alive = blocks_for(len(rays)), len(rays)
        self._advance(0, load)

    def drain(self) -> None:
        for position in range(len(self._stages)):
            if position in self._queues:
                self._release(position)
            if position in self._chosen:
                self._release_chosen(position)

    def _load(self, loads: dict[int, _Load], position: int) -> _Load:
        if position not in loads:
            loads[position] = _Load(self._new_batch())
        return loads[position]

    def _advance(self, start: int, load: _Load, has_queued: bool = False) -> None:
        wasted = 0
        for position in range(start, len(self._stages)):
            stage = self._stages[position]
            if not load.alive:
                return
            is_sparse = position in self._pools and load.alive * _SPARSE < self._room * BLOCK
            if (stage.split != 1 or stage.gate or is_sparse) and not (has_queued and position == start):
                self._enqueue(position, load)
                return
            arrived, lost = load.alive, 0
            if stage.visit:
                idle = load.blocks * BLOCK - load.alive
                if idle >= BLOCK and wasted + idle * min(self._steps_left[position], _LOOK_AHEAD) > 2 * load.alive:
                    self._compact(load)
                    wasted = idle = 0
                wasted += idle
                arrived, lost = self._steps[position](load.batch, load.blocks)
            if stage.stretch:
                self._compact(load)
                self._receive(position + 1, self._on_host(stage.stretch, batches.download(load.batch, load.alive)))
                return
            stage.arrived += 0 if stage.gate else arrived
            stage.lost += lost
            load.alive -= lost

    def _compact(self, load: _Load) -> None:
        find(load.batch, load.blocks, False)
        self._copy(self._spare, 0, load.batch, 0, load.alive, 0, 1)
        load.batch, self._spare, load.blocks = self._spare, load.batch, blocks_for(load.alive)

    def _enqueue(self, position: int, load: _Load) -> None:
        stage = self._stages[position]
        if stage.weighing:
            lost = stage.split * self._weighings[position](load.batch, load.blocks)[1]
            stage.arrived, stage.lost = stage.arrived + lost, stage.lost + lost
        count, queue = find(load.batch, load.blocks, False), self._load(self._queues, position)
        self._append(queue, load.batch, count, stage.split, self._copies[position], partial(self._release, position))

    def _append(
        self,
        queue: _Load,
        source: Batch,
        found: int,
        split: int,
        copy: Callable[..., None],
        release: Callable[[], None],
    ) -> None:
        for first_copy in range(0, split, self._room):
            copies, first = min(self._room, split - first_copy), 0
            while first < found:
                if count := min(found - first, (self._room - queue.blocks) // copies * BLOCK):
                    copy(queue.batch, queue.blocks, source, first, count, first_copy, copies)
                    queue.blocks += blocks_for(count) * copies
                    queue.alive += count * copies
                    first += count
                if self._room - queue.blocks < copies:
                    release()

    def _release(self, position: int) -> None:
        queue, stage = self._queues[position], self._stages[position]
        if stage.gate:
            stage.arrived += queue.alive
            count, chosen = find(queue.batch, queue.blocks, True), self._load(self._chosen, position)
            self._append(chosen, queue.batch, count, 1, self._copy, partial(self._release_chosen, position))
            queue.alive -= count
            self._advance(position + 1, queue)
        else:
            self._advance(position, queue, has_queued=True)
        queue.blocks = queue.alive = 0

    def _release_chosen(self, position: int) -> None:
        chosen = self._chosen[position]
        self._advance(position, chosen, has_queued=True)
        chosen.blocks = chosen.alive = 0

    def _receive(self, position: int, pieces: Iterable[Columns]) -> None:
        for piece in pieces:
            load, capacity = self._load(self._inlets, position), self._room * BLOCK
            for first in range(0, len(piece.origin), capacity):
                load.alive = batches.upload(load.batch, piece, slice(first, first + capacity))
                load.blocks = blocks_for(load.alive)
                self._advance(position, load)
