"""Finds out whether an instance is faster one ray at a time.

A vector of rays stays in a loop until its last ray leaves. Where a few rays take many times as long as the rest, as in
a rejection loop, most lanes then wait. Only the rays can tell, so both forms are timed on them. They agree to the bit.
"""

import statistics
import time
from collections.abc import Callable

import outboard as ob
from outboard.neutron.engine import kernels
from outboard.neutron.engine.batches import Batch
from outboard.neutron.engine.visits import Visit

Step = Callable[[Batch, int, int, int], tuple[int, int, int]]
_SLOW = 16e-6  # seconds for a block on one thread, below which vectors cannot be waiting much
_WORTH_COMPILING = 0.3  # seconds spent at that pace
_HEATS = 3
_FEWEST_BLOCKS = 16  # in a launch that is timed


class Race:
    """Stands for the bound kernel of a visit."""

    def __init__(self, visit: Visit, teams: int) -> None:
        self._visit, self._teams = visit, teams
        self._forms: list[Step] = [kernels.step.bind(visit, teams)]
        self._paces: tuple[list[float], list[float]] = [], []
        self._slow_seconds = 0.0
        self._winner: Step | None = None

    def __call__(self, batch: Batch, blocks: int, first: int, count: int) -> tuple[int, int, int]:
        if self._winner:
            return self._winner(batch, blocks, first, count)
        form = int(len(self._paces[1]) < len(self._paces[0]))
        started = time.perf_counter()
        counts = self._forms[form](batch, blocks, first, count)
        if blocks >= _FEWEST_BLOCKS:
            self._note(form, time.perf_counter() - started, blocks, batch)
        return counts

    def _note(self, form: int, seconds: float, blocks: int, batch: Batch) -> None:
        if len(self._forms) > 1:
            self._paces[form].append(seconds / blocks)
            if len(self._paces[1]) == _HEATS:
                self._winner = self._forms[statistics.median(self._paces[1]) < statistics.median(self._paces[0])]
            return
        self._slow_seconds += seconds if seconds * self._teams > _SLOW * blocks else 0.0
        if self._slow_seconds > _WORTH_COMPILING:
            self._forms.append(kernels.step.bind(ob.replace(self._visit, is_serial=True), self._teams))
            self._forms[1](batch, 0, 0, 0)
