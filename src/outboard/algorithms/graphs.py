"""Tasks in dependency order. They run in waves, so none ever waits for another, which no GPU promises to allow."""

import graphlib
import operator
from typing import Any

import numpy as np

from outboard.algorithms.operands import device_of
from outboard.compiler.language import parallel, teams
from outboard.errors import InputError
from outboard.runtime import devices
from outboard.runtime.devices import Array, arrays_in
from outboard.runtime.kernels import kernel

_SHOWN = 12  # tasks of a cycle


@kernel
def _by_items(task: Any, order: Array, starts: Array, args: tuple[Any, ...]) -> None:
    for wave in range(len(starts) - 1):
        first = starts[wave]
        for k in parallel(starts[wave + 1] - first):
            task(int(order[first + k]), *args)


@kernel
def _by_teams(task: Any, order: Array, starts: Array, args: tuple[Any, ...]) -> None:
    for wave in range(len(starts) - 1):
        first = starts[wave]
        for k in teams(starts[wave + 1] - first):
            task(int(order[first + k]), *args)


class WorkGraph:
    """Tasks 0 to `tasks - 1`. Each edge (a, b) says that a ends before b starts."""

    def __init__(self, tasks: int, edges: Any) -> None:
        if (tasks := operator.index(tasks)) < 0:
            raise InputError(f"a work graph cannot have {tasks} tasks")
        sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter(dict.fromkeys(range(tasks), ()))
        for before, after in _pairs(edges, tasks):
            sorter.add(after, before)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            path = " -> ".join(map(str, cycle if len(cycle) <= _SHOWN else [*cycle[:_SHOWN], "...", cycle[-1]]))
            raise InputError(f"these tasks wait for each other in a cycle: {path}. Remove one of its edges.") from None
        order: list[int] = []
        starts = [0]
        while ready := sorter.get_ready():
            order += sorted(ready)
            starts.append(len(order))
            sorter.done(*ready)
        self._schedule = np.array(order, np.int64), np.array(starts, np.int64)
        self._copies: dict[devices.Device, list[Array]] = {}

    def run(self, task: Any, *args: Any, teams: bool = False) -> None:
        """Calls the func `task(number, *args)` for each task, where the arrays are: as an item, or as a team."""
        arrays = list(arrays_in(args))
        device = device_of(*arrays) if arrays else devices.device()
        if device not in self._copies:
            self._copies[device] = [device.array(part) for part in self._schedule]
        order, starts = self._copies[device]
        (_by_teams if teams else _by_items)(task, order, starts, args)


def _pairs(edges: Any, tasks: int) -> Any:
    pairs = edges.numpy() if isinstance(edges, Array) else np.array(edges if hasattr(edges, "shape") else [*edges])
    if not pairs.size:
        return []
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise InputError(f"a work graph's edges must be pairs of integers, not {pairs.shape} of {pairs.dtype}")
    if len(strays := np.flatnonzero(((pairs < 0) | (pairs >= tasks)).any(axis=1))):
        edge = tuple(pairs[strays[0]].tolist())
        raise InputError(f"edge {strays[0]} is {edge}, but the tasks are numbered 0 to {tasks - 1}")
    return pairs.tolist()
