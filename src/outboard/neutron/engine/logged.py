"""A tracer that records where each ray went."""

from collections.abc import Callable
from typing import Any

import numpy as np

import outboard as ob
from outboard.neutron.beam import trails
from outboard.neutron.beam.trails import Log, Trail
from outboard.neutron.engine.batches import BLOCK
from outboard.neutron.engine.stages import Role
from outboard.neutron.engine.tracer import Tracer, _Load
from outboard.neutron.engine.visits import Visit
from outboard.neutron.results import Numbers

CAPACITY = 2048  # rays in a batch
_ENTRIES = 256 * CAPACITY  # of one launch at most, and of a lot roughly


def new_log(device: ob.Device, row: int) -> Log:
    return Log(device.zeros((trails.FIELDS, _ENTRIES)), device.zeros(2, np.int64), row)


class LoggedTracer(Tracer):
    """Takes each lot of a run's `rays` to the end, and gives its trail to `tell`. `from_host` fetches C's entries."""

    def __init__(
        self, log: Log, rays: int, from_host: Callable[[], list[Numbers]], tell: Callable[[Trail], None], *tracing: Any
    ) -> None:
        super().__init__(*tracing)
        self._log, self._rays, self._from_host, self._tell = log, rays, from_host, tell
        self._pieces: list[Numbers] = []
        self._logged = self._told = self._told_of_host = 0
        self._lot = 4  # source rays

    def trace(self, rays: range) -> None:
        while rays:
            some, rays = rays[: self._lot], rays[self._lot :]
            super().trace(some)
            self.drain()
            trail = self._trail(len(some) / self._rays)
            self._lot = max(1, min(4 * self._lot, CAPACITY, len(some) * _ENTRIES // (len(trail.entries) + 1)))
            self._tell(trail)

    def _trail(self, share: float) -> Trail:
        entries = np.concatenate([np.zeros((0, trails.FIELDS)), *self._pieces, *self._from_host()])
        own, self._pieces = self._logged - self._told, []
        number = np.where(entries[:, trails.KIND] == trails.EMPTY, 0, entries[:, trails.EARLIER]).astype(np.int64)
        earlier = np.where(number > 0, number - self._told, np.where(number, own - number - self._told_of_host, 0)) - 1
        earlier[(earlier < 0) | (earlier >= len(entries))] = -1  # a component has brought back a ray of another lot
        self._told, self._told_of_host = self._logged, self._told_of_host + len(entries) - own
        return Trail(share, entries, earlier)

    def _step(self, position: int, load: _Load, role: Role = "whole", born: range = range(0)) -> None:
        self._log.cursor[:] = np.array([load.blocks * BLOCK, self._logged + 1])
        super()._step(position, load, role, born)
        if isinstance(stage := self._stages[position], Visit) and stage.log is not None:
            self._pieces.append(self._log.entries[:, : min(int(self._log.cursor[0]), _ENTRIES)].numpy().T)
            self._logged += len(self._pieces[-1])
