"""Moves batches through the stages, and keeps them full.

Rays wait in a queue where their bundles are opened, and before a few other stages when most of their batch is lost. A
queue moves on when it is full, depth first, so memory does not depend on the number of rays.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from outboard.neutron.beam.exchange import Columns
from outboard.neutron.beam.taps import Tap
from outboard.neutron.engine import batches, kernels
from outboard.neutron.engine.batches import BLOCK, Batch, blocks_for, shares
from outboard.neutron.engine.racing import Outlook, Race, Step
from outboard.neutron.engine.stages import MAX_SPLIT, Deal, Gate, Role, Split, Stage, visits_of
from outboard.neutron.engine.visits import Bound, Visit

_POOLS = 4  # the most stages that gather sparse batches
_SPARSE = 8  # a batch is sparse when its capacity is this many times its living rays
_LOOK_AHEAD = 3  # visits over which a compaction must pay for itself
_FEWEST_FOR_A_SEGMENT = 64  # rays
_MOST_LEAD = 256  # rays, past which a gate no longer probes single ones
_COMPACTION_COST = 2  # in visits
_SPLITS = Split, Deal
_Place = tuple[int, bool]  # of a queue: before a stage; or, with True, for the rays that it has chosen


@dataclass(slots=True)
class _Load:
    """A batch with `alive` slots in use, somewhere in the first `blocks` of its `segments`."""

    batch: Batch
    segments: int = 1
    blocks: int = 0
    alive: int = 0

    @property
    def span(self) -> tuple[Batch, int, int]:
        return self.batch, self.segments, self.blocks

    @property
    def idle(self) -> int:
        return self.segments * self.blocks * BLOCK - self.alive

    @property
    def extent(self) -> int:
        """The slots up to its last."""
        return (self.batch.start(self.segments - 1, self.segments) + self.blocks) * BLOCK


def most_batches(stages: list[Stage]) -> int:
    """One for the source, one to compact into, and the pools; and two for each stage that is no plain visit."""
    return 2 + _POOLS + 2 * sum(not isinstance(stage, Visit) for stage in stages)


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
        segments: int,
        on_host: Callable[[range, Columns | range], Iterable[Columns]],
    ) -> None:
        self._stages, self._new_batch, self._on_host = stages, new_batch, on_host
        self.lost, self.invalid, self.returned = Counter[int](), Counter[int](), Counter[int]()
        self.taps: dict[int, Tap] = {}
        self.outlook = Outlook()
        self._leads = Counter[int]()  # at a gate, of the single rays that it has chosen over those that it has not
        self._room, self._segments = capacity // BLOCK, segments
        self._idle = [new_batch()]  # the last was used last, and so is likeliest to be in a cache
        self._queues: dict[_Place, _Load] = {}
        self._steps: dict[tuple[int, Role], Step] = {}
        self._last_raced = -1  # the position
        visits_left, costs = [0] * (len(stages) + 1), [1.0] * len(stages)  # until the rays are copied anyway; in visits
        for position, stage in reversed(list(enumerate(stages))):
            for role, visit in visits_of(stage).items():
                is_raced = isinstance(visit.component, Bound) and visit.component.may_diverge
                step = Race(visit, teams, self.outlook) if is_raced else kernels.step.bind(visit, teams)
                self._steps[position, role] = step
                self._last_raced = max(self._last_raced, position if is_raced else -1)
                step(self._idle[0], 1, 0, 0, 0, 0)  # a first launch does the binding
                if role == "whole":
                    visits_left[position] = visits_left[position + 1] + 1
                    costs[position] = visit.component.cost if isinstance(visit.component, Bound) else 1.0
        self._costs_ahead = [sum(costs[at : at + min(left, _LOOK_AHEAD)]) for at, left in enumerate(visits_left)]
        self._indices = [stage.start if isinstance(stage, range) else stage.index for stage in stages]
        self._loss_factors = [  # a ray lost while it is weighed stands for all its copies
            after.count if isinstance(after, Deal) else 1 for after in [*stages[1:], None]
        ]
        spacing = max(2 * _LOOK_AHEAD, len(stages) // _POOLS)
        pools = range(spacing, len(stages) - _LOOK_AHEAD, spacing)
        self._pools = [  # fewer rays than this wait there
            capacity // _SPARSE * (at in pools and isinstance(stage, Visit | Gate)) for at, stage in enumerate(stages)
        ]

    def trace(self, rays: range) -> None:
        """Start these source rays, which fit in a batch. Some may wait until `drain`."""
        sources = {index: tap for index, tap in self.taps.items() if tap.rays is not None}
        for tap in sources.values():
            tap.feed(rays)
        if self._stages and isinstance(stretch := self._stages[0], range):
            self._receive(0, stretch, rays)
        elif self._stages:
            load = _Load(self._take(), self._segments, blocks_for(len(rays), self._segments), len(rays))
            self._step(0, load, born=rays)
            self._advance(1, load)
            self._idle.append(load.batch)
        if sources:
            self.drain(max(sources))

    def drain(self, last: float = math.inf) -> None:
        """Empty the queues, as far as the instance `last`."""
        for position, index in enumerate(self._indices):
            for place in (position, False), (position, True):
                if place in self._queues and index <= last:
                    self._release(place)

    def _take(self) -> Batch:
        return self._idle.pop() if self._idle else self._new_batch()

    def _advance(self, start: int, load: _Load, has_queued: bool = False) -> None:
        wasted, copies = 0, 1  # visits to empty slots since the last compaction; the most rays in a bundle
        for position in range(start, len(self._stages)):
            if not (alive := load.alive):
                return
            if copies > 1:
                must_wait = not self._takes_bundles(position, copies)
            else:
                must_wait = alive < self._pools[position] and not (has_queued and position == start)
            if must_wait:
                kernels.list_living(*load.span, False)
                self._queue((position, False), load.batch, alive, copies)
                return
            if isinstance(stage := self._stages[position], range):
                self._compact(load, 1)
                self._receive(position, stage, batches.download(load.batch, alive))
                return
            if isinstance(stage, _SPLITS):
                self._split(position, stage, load)
                copies *= stage.count
                continue
            idle = load.idle
            if idle >= load.segments * BLOCK and wasted + idle * self._costs_ahead[position] > _COMPACTION_COST * alive:
                self._tighten(load)
                wasted = idle = 0
            wasted += idle
            if isinstance(stage, Gate) and (copies > 1 or (stage.is_costly and self._leads[position] < _MOST_LEAD)):
                self._step(position, load, "probe")
                load.alive -= (chosen := kernels.list_living(*load.span, True))
                self._leads[position] += 2 * chosen - alive if copies == 1 else 0
                self._queue((position, True), load.batch, chosen, copies, chosen_from=1)
            else:
                self._step(position, load)

    def _takes_bundles(self, position: int, copies: int) -> bool:
        if isinstance(stage := self._stages[position], Split):
            return copies * stage.count <= MAX_SPLIT
        is_alike = isinstance(stage, Gate) or (isinstance(stage, Visit) and stage.is_alike)
        return is_alike and self._indices[position] not in self.taps

    def _step(self, position: int, load: _Load, role: Role = "whole", born: range = range(0)) -> None:
        step = self._steps[position, role]
        emptied, lost, invalid = step(load.batch, load.segments, 0, load.blocks, born.start, len(born))
        if (index := self._indices[position]) in self.taps:
            self.taps[index].collect(load.extent)
        if emptied:
            load.alive -= emptied
            self.lost[index] += lost * self._loss_factors[position]
        if invalid:
            self.invalid[index] += invalid * self._loss_factors[position]

    def _split(self, position: int, split: Split | Deal, load: _Load) -> None:
        if isinstance(split, Split):
            kernels.bundle(*load.span, split.count)
            return
        chosen, emptied = kernels.deal(*load.span, split.count, split.acting.seed, split.index)
        for first in range(0, chosen, self._room * BLOCK):
            listed = min(chosen - first, self._room * BLOCK)
            kernels.list_dealt(*load.span, first, listed)
            self._queue((position, True), load.batch, listed, chosen_from=split.count)
        load.alive -= emptied

    def _compact(self, load: _Load, segments: int) -> None:
        kernels.list_living(*load.span, False)
        kernels.copy_listed(target := self._take(), segments, 0, load.batch, 0, load.alive, 0, 1)
        self._idle.append(load.batch)
        load.batch, load.segments, load.blocks = target, segments, blocks_for(load.alive, segments)

    def _tighten(self, load: _Load) -> None:
        self._compact(load, self._segments if load.alive >= _FEWEST_FOR_A_SEGMENT * self._segments else 1)

    def _queue(self, place: _Place, source: Batch, listed: int, copies: int = 1, chosen_from: int = 0) -> None:
        """The listed slots are bundles of at most `copies`; or single rays, perhaps `chosen_from` so many copies.

        A list is cut only if no queue could hold it, since each piece of it then goes to other cores. Copies too few
        to fill a vector are slow to put side by side, so that is done only if loops lie ahead.
        """
        segments, room = self._segments, self._room // self._segments
        may_part = place[0] > self._last_raced and listed >= _FEWEST_FOR_A_SEGMENT * segments
        if copies == 1 or (may_part and copies < min(BLOCK, room)):
            for first in range(0, listed, most := room // copies * BLOCK * segments):
                count, split = min(most, listed - first), copies if copies > 1 else chosen_from
                blocks = blocks_for(count, segments) * copies
                self._append(place, blocks, kernels.copy_listed, source, first, count, split, copies)
            return
        for skipped in range(0, copies, room * BLOCK):
            own_copies = shares(1, some := min(room * BLOCK, copies - skipped), segments)[1]
            most = room * BLOCK // own_copies * (1 if own_copies < some else segments)
            for first in range(0, listed, most):
                blocks = blocks_for(math.prod(shares(count := min(most, listed - first), some, segments)))
                self._append(place, blocks, kernels.unbundle, source, first, count, copies, skipped, some)

    def _append(self, place: _Place, blocks: int, fill: Callable[..., int], *what: object) -> None:
        room = self._room // self._segments
        if place in self._queues and self._queues[place].blocks + blocks > room:
            self._release(place)
        load = self._queues[place] = self._queues.get(place) or _Load(self._take(), self._segments)
        load.alive += fill(*load.span, *what)
        load.blocks += blocks
        if load.blocks + blocks > room:  # while they are in cache
            self._release(place)

    def _release(self, place: _Place) -> None:
        (position, is_chosen), load = place, self._queues.pop(place)
        if is_chosen and load.alive:
            if load.idle > max(load.alive, load.segments * BLOCK):
                self._tighten(load)
            self._step(position, load, "acting")
        self._advance(position + is_chosen, load, has_queued=True)
        self._idle.append(load.batch)

    def _receive(self, position: int, stretch: range, rays: Columns | range) -> None:
        capacity = self._room * BLOCK
        for piece in self._on_host(stretch, rays):
            self.returned[stretch[-1]] += len(piece.origin)
            for first in range(0, len(piece.origin), capacity) if position + 1 < len(self._stages) else ():
                load = _Load(self._take())
                load.alive = batches.upload(load.batch, piece, slice(first, first + capacity))
                load.blocks = blocks_for(load.alive)
                self._advance(position + 1, load)
                self._idle.append(load.batch)
