"""Finds out which form of an instance's kernel is the fastest on a CPU.

A vector of rays stays in a loop until its last ray leaves. Where a few rays take many times as long as the rest, as in
a rejection loop, most lanes then wait. Setting those rays aside may be faster, or even taking rays one at a time. Only
the rays can tell, so the forms are timed on them. Each gives a ray the same bits.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import outboard as ob
from outboard.neutron.engine import kernels
from outboard.neutron.engine.batches import Batch
from outboard.neutron.engine.visits import Visit

Step = Callable[[Batch, int, int, int], tuple[int, int, int]]
_SLOW = 8e-6  # seconds for a block on one thread, below which vectors cannot be waiting much
_CHALLENGERS = {"is_uneven": 0.5, "is_serial": 10.0}  # and the seconds of work to come that repay compiling each
_HEATS, _CLEAR_LEAD = 4, 1.5
_FEWEST_BLOCKS = 64  # in a launch that is timed


@dataclass
class Outlook:
    """What a run's races share."""

    ahead: float = 0.0  # source rays still to come, for each that has been started
    compiling: float = 0.0  # seconds
    slow_seconds: dict[object, float] = field(default_factory=lambda: defaultdict(float))  # so far, by translation


class Race:
    """Stands for the bound kernel of a visit. A challenger takes turns with the fastest form so far."""

    def __init__(self, visit: Visit, teams: int, outlook: Outlook) -> None:
        self._visit, self._teams, self._outlook = visit, teams, outlook
        self._forms: list[Step] = [kernels.step.bind(visit, teams)]
        self._waiting = list(_CHALLENGERS.items())
        self._paces: list[float] = []  # for a block, in the order of the heats

    def __call__(self, batch: Batch, blocks: int, first: int, count: int) -> tuple[int, int, int]:
        started = time.perf_counter()
        counts = self._forms[len(self._paces) % 2 - 1](batch, blocks, first, count)
        seconds = time.perf_counter() - started
        if blocks >= _FEWEST_BLOCKS and len(self._forms) > 1:
            self._judge(seconds / blocks)
        elif blocks >= _FEWEST_BLOCKS and self._waiting and seconds * self._teams > _SLOW * blocks:
            self._outlook.slow_seconds[code := self._visit.component.function] += seconds
            if self._outlook.slow_seconds[code] * self._outlook.ahead >= self._waiting[0][1]:
                self._challenge(self._waiting.pop(0)[0], batch)
        return counts

    def _challenge(self, trait: str, batch: Batch) -> None:
        started = time.perf_counter()
        self._forms.append(kernels.step.bind(ob.replace(self._visit, **{trait: True}), self._teams))
        self._forms[1](batch, 0, 0, 0)
        self._outlook.compiling += time.perf_counter() - started

    def _judge(self, pace: float) -> None:
        self._paces.append(pace)
        is_clear = len(self._paces) == 2 and max(self._paces) > _CLEAR_LEAD * min(self._paces)
        if is_clear or len(self._paces) == _HEATS:
            self._forms, self._paces = [self._forms[min(self._paces[::2]) < min(self._paces[1::2])]], []
