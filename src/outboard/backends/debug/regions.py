"""`with ob.region(name)` in a kernel on the debug device, which keeps its times as a compiled kernel does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from outboard.backends.debug.conflicts import watch
from outboard.runtime.layouts import HostArray


class Regions:
    """For one launch. Without `timers` it times nothing."""

    def __init__(self, paths: list[tuple[str, ...]], timers: HostArray | None) -> None:
        self._paths, self._timers = paths, timers
        self._open: tuple[str, ...] = ()

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        if self._timers is None or any(loop.kind != "teams" for loop in watch.get().loops):
            yield
            return
        outer, self._open, began = self._open, (*self._open, name), time.monotonic_ns()
        yield
        self._timers.reshape(-1, 2)[self._paths.index(self._open)] += time.monotonic_ns() - began, 1
        self._open = outer
