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
from outboard.neutron.engine.kernels import Losses
from outboard.neutron.engine.visits import Visit

Step = Callable[[Batch, int, int, int, int, int], Losses]
_SLOW = 8e-6  # seconds for a block on one thread, below which vectors cannot be waiting much
_CHALLENGERS = {"is_uneven": 0.5, "is_serial": 10.0}  # and the seconds of work to come that repay compiling each
_HEATS, _CLEAR_LEAD = 4, 1.5
_HEAT_BLOCKS = 64  # for each team; and the fewest in a launch that is timed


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
        self._pace = 0.0  # the latest

    def __call__(self, batch: Batch, segments: int, at: int, blocks: int, born: int, births: int) -> Losses:
        """Heats are short, since a slow instance may have only one launch."""
        heat, stop, losses = _HEAT_BLOCKS * self._teams // segments, at + blocks, list[Losses]()
        while at < stop or not losses:
            ahead = self._seconds_ahead((stop - at) * segments)
            if len(self._forms) == 1 and self._waiting and ahead > self._waiting[0][1]:
                self._challenge(self._waiting.pop(0)[0], batch)
            is_heat = (len(self._forms) > 1 or not self._pace) and stop - at >= 2 * heat
            blocks, started = heat if is_heat else stop - at, time.perf_counter()
            losses.append(self._forms[len(self._paces) % 2 - 1](batch, segments, at, blocks, born, births))
            at += blocks
            if blocks * segments >= _HEAT_BLOCKS:
                self._note(time.perf_counter() - started, blocks * segments)
        emptied, lost, invalid = map(sum, zip(*losses, strict=True))
        return emptied, lost, invalid

    @property
    def _is_slow(self) -> bool:
        return self._pace * self._teams > _SLOW

    def _seconds_ahead(self, blocks: int) -> float:
        """For all the instances that share its kernel, and these blocks. It is 0 unless vectors may be waiting."""
        so_far = self._outlook.slow_seconds[self._visit.component.function]
        return (so_far * self._outlook.ahead + self._pace * blocks) * self._is_slow

    def _note(self, seconds: float, blocks: int) -> None:
        self._pace = seconds / blocks
        self._outlook.slow_seconds[self._visit.component.function] += seconds * self._is_slow
        if len(self._forms) > 1:
            self._judge(self._pace)

    def _challenge(self, trait: str, batch: Batch) -> None:
        started = time.perf_counter()
        self._forms.append(kernels.step.bind(ob.replace(self._visit, **{trait: True}), self._teams))
        self._forms[1](batch, 1, 0, 0, 0, 0)
        self._outlook.compiling += time.perf_counter() - started

    def _judge(self, pace: float) -> None:
        self._paces.append(pace)
        is_clear = len(self._paces) == 2 and max(self._paces) > _CLEAR_LEAD * min(self._paces)
        if is_clear or len(self._paces) == _HEATS:
            self._forms, self._paces = [self._forms[min(self._paces[::2]) < min(self._paces[1::2])]], []
