"""Moves batches through the stages, and keeps them full.

Rays wait in a queue after each SPLIT and gate, and before a few other stages when most of their batch is lost. A queue
moves on when it is full, depth first, so memory does not depend on the number of rays.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from outboard.neutron.beam.exchange import Columns
from outboard.neutron.beam.taps import Tap
from outboard.neutron.engine import batches, kernels
from outboard.neutron.engine.batches import BLOCK, Batch, blocks_for
from outboard.neutron.engine.kernels import Copying
from outboard.neutron.engine.racing import Outlook, Race
from outboard.neutron.engine.stages import Split, Stage
from outboard.neutron.engine.visits import Bound, Visit

_POOLS = 4  # the most stages, besides SPLITs and gates, that gather sparse batches
_SPARSE = 8  # a batch is sparse when its capacity is this many times its living rays
_LOOK_AHEAD = 3  # visits over which a compaction must pay for itself
_COMPACTION_COST = 2  # in visits
_AS_IT_IS = Copying(0)


@dataclass
class _Load:
    """A batch with `alive` slots in use, somewhere in its first `blocks`."""

    batch: Batch
    blocks: int = 0
    alive: int = 0


def _treats_copies_alike(stage: Stage) -> bool:
    return isinstance(stage, Visit) and bool(stage.is_light) and not (stage.when or stage.extend)


class Tracer:
    """`lost` counts rays by instance, and `invalid` those of them whose weight was not finite.

    `returned` counts those that each stretch of C gave back, by its last index. `taps` are by instance.
    """

    def __init__(
        self,
        stages: list[Stage],
        new_batch: Callable[[], Batch],
        capacity: int,
        teams: int,
        on_host: Callable[[range, Columns | range], Iterable[Columns]],
    ) -> None:
        self._stages, self._new_batch, self._on_host = stages, new_batch, on_host
        self.lost, self.invalid, self.returned = Counter[int](), Counter[int](), Counter[int]()
        self.taps: dict[int, Tap] = {}
        self.outlook = Outlook()
        self._room, self._spare = capacity // BLOCK, new_batch()
        self._inlets: dict[int, _Load] = {}  # where rays come from the source or from the host
        self._queues: dict[tuple[int, bool], _Load] = {}  # before a stage; or, with True, past the SPLIT that it is
        self._steps: dict[int, Callable[..., tuple[int, int, int]]] = {}
        visits_left = [0] * (len(stages) + 1)  # from each stage, until the rays are copied anyway
        for position, stage in reversed(list(enumerate(stages))):
            if isinstance(visit := stage.acting if isinstance(stage, Split) else stage, Visit):
                is_raced = isinstance(visit.component, Bound) and visit.component.may_diverge
                self._steps[position] = (
                    Race(visit, teams, self.outlook) if is_raced else kernels.step.bind(visit, teams)
                )
                self._steps[position](self._spare, 0, 0, 0)  # a first launch does the binding
            visits_left[position] = visits_left[position + 1] + 1 if isinstance(stage, Visit) else 0
        components = (stage.component if isinstance(stage, Visit) else None for stage in stages)
        costs = [each.cost if isinstance(each, Bound) else 1.0 for each in components]  # in visits
        self._costs_ahead = [sum(costs[at : at + min(left, _LOOK_AHEAD)]) for at, left in enumerate(visits_left)]
        self._indices = [stage.start if isinstance(stage, range) else stage.index for stage in stages]
        self._loss_factors = [  # a ray lost at a gate's first half stands for all its copies
            after.count if isinstance(after, Split) and after.acting and isinstance(stage, Visit) else 1
            for stage, after in zip(stages, [*stages[1:], None], strict=False)
        ]
        spacing = max(2 * _LOOK_AHEAD, len(stages) // _POOLS)
        self._pools = range(spacing, len(stages) - _LOOK_AHEAD, spacing)

    def trace(self, rays: range) -> None:
        """Start these source rays, which fit in a batch. Some may wait until `drain`."""
        sources = {index: tap for index, tap in self.taps.items() if tap.rays is not None}
        for tap in sources.values():
            tap.feed(rays)
        if self._stages and isinstance(stretch := self._stages[0], range):
            self._receive(0, stretch, rays)
        elif self._stages:
            load = self._inlet(-1)
            load.blocks, load.alive = blocks_for(len(rays)), len(rays)
            self._step(0, load, rays)
            self._advance(1, load)
        if sources:
            self.drain(max(sources))

    def drain(self, last: float = math.inf) -> None:
        """Empty the queues, as far as the instance `last`."""
        for position, index in enumerate(self._indices):
            for place in (position, False), (position, True):
                if place in self._queues and index <= last:
                    self._release(place)

    def _inlet(self, position: int) -> _Load:
        if position not in self._inlets:
            self._inlets[position] = _Load(self._new_batch())
        return self._inlets[position]

    def _advance(self, start: int, load: _Load, has_queued: bool = False, bundles_of: int = 1) -> None:
        """A bundle stays one as far as the light components reach."""
        wasted = 0  # visits to empty slots since the last compaction
        for position in range(start, len(self._stages)):
            if not load.alive:
                return
            if self._hand_over(position, load, bundles_of, may_pool=not (has_queued and position == start)):
                return
            idle = load.blocks * BLOCK - load.alive
            if idle >= BLOCK and wasted + idle * self._costs_ahead[position] > _COMPACTION_COST * load.alive:
                self._compact(load)
                wasted = idle = 0
            wasted += idle
            self._step(position, load)

    def _step(self, position: int, load: _Load, born: range = range(0)) -> None:
        emptied, lost, invalid = self._steps[position](load.batch, load.blocks, born.start, len(born))
        if tap := self.taps.get(self._indices[position]):
            tap.collect(load.blocks * BLOCK)
        load.alive -= int(emptied)
        self.lost[self._indices[position]] += int(lost) * self._loss_factors[position]
        if invalid:
            self.invalid[self._indices[position]] += int(invalid) * self._loss_factors[position]

    def _hand_over(self, position: int, load: _Load, bundles_of: int, may_pool: bool) -> bool:
        """Whether the rays leave their batch before this stage, for a queue or the host. If so, they have gone on."""
        stage = self._stages[position]
        if bundles_of > 1 and (self._indices[position] in self.taps or not _treats_copies_alike(stage)):
            self._queue_living((position, False), load, Copying(bundles_of, is_bundled=True), bundles_of)
        elif isinstance(stage, range):
            self._compact(load)
            self._receive(position, stage, batches.download(load.batch, load.alive))
        elif isinstance(stage, Split):
            self._split(position, stage, load)
        elif may_pool and bundles_of == 1 and position in self._pools and load.alive * _SPARSE < self._room * BLOCK:
            self._queue_living((position, False), load, _AS_IT_IS)
        else:
            return False
        return True

    def _split(self, position: int, split: Split, load: _Load) -> None:
        place, count = (position, True), split.count
        if split.acting is None:
            self._queue_living(place, load, Copying(count, 1 / count), count)
            return
        if split.draws:
            chosen, emptied = map(int, kernels.deal(load.batch, load.blocks, count, split.acting.seed, split.index))
            for first in range(0, chosen, self._room * BLOCK):
                listed = min(chosen - first, self._room * BLOCK)
                kernels.list_dealt(load.batch, load.blocks, first, listed)
                self._queue(place, load.batch, listed, Copying(count))
        else:
            emptied = int(kernels.list_living(load.batch, load.blocks, count))
            self._queue(place, load.batch, emptied, Copying(count), count)
        load.alive -= emptied
        self._advance(position + 1, load, bundles_of=count)

    def _compact(self, load: _Load) -> None:
        kernels.list_living(load.batch, load.blocks, 0)
        kernels.copy_listed(_AS_IT_IS, self._spare, 0, load.batch, 0, load.alive, 0, 1)
        load.batch, self._spare, load.blocks = self._spare, load.batch, blocks_for(load.alive)

    def _queue_living(self, place: tuple[int, bool], load: _Load, how: Copying, copies: int = 1) -> None:
        kernels.list_living(load.batch, load.blocks, 0)
        self._queue(place, load.batch, load.alive, how, copies)

    def _queue(self, place: tuple[int, bool], source: Batch, listed: int, how: Copying, copies: int = 1) -> None:
        if place not in self._queues:
            self._queues[place] = _Load(self._new_batch())
        load = self._queues[place]
        for first_copy in range(0, copies, self._room):
            some, first = min(self._room, copies - first_copy), 0
            while first < listed:
                if count := min(listed - first, (self._room - load.blocks) // some * BLOCK):
                    filled = kernels.copy_listed(how, load.batch, load.blocks, source, first, count, first_copy, some)
                    load.blocks += blocks_for(count) * some
                    load.alive += int(filled)
                    first += count
                if self._room - load.blocks < some:
                    self._release(place)

    def _release(self, place: tuple[int, bool]) -> None:
        (position, is_past), load = place, self._queues[place]
        if is_past and position in self._steps and load.alive:
            self._step(position, load)
        self._advance(position + is_past, load, has_queued=True)
        load.blocks = load.alive = 0

    def _receive(self, position: int, stretch: range, rays: Columns | range) -> None:
        capacity = self._room * BLOCK
        for piece in self._on_host(stretch, rays):
            self.returned[stretch[-1]] += len(piece.origin)
            for first in range(0, len(piece.origin), capacity) if position + 1 < len(self._stages) else ():
                load = self._inlet(position)
                load.alive = batches.upload(load.batch, piece, slice(first, first + capacity))
                load.blocks = blocks_for(load.alive)
                self._advance(position + 1, load)
