"""Where a program's time goes: named regions, with the kernels and copies inside them."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from outboard.compiler import language

REGION, KERNEL, COPY, COMPILATION = "region", "kernel", "copy", "compilation"
running: list["Profile"] = []  # a list, so that a launch can test it at no cost


class _Open(threading.local):
    path: tuple[str, ...] = ()


@dataclass
class _Counted:
    """What a kernel's regions have counted, as `language.TIMERS` has it. It stays on the device until needed."""

    timers: Any
    collected: np.ndarray[Any, Any]


Names = tuple[str, ...]
_open = _Open()
_counted: dict[tuple[Names, tuple[Names, ...], object, int], _Counted] = {}  # by kernel, regions, device and thread
_collecting = threading.Lock()


class Profile:
    """What was recorded inside `with ob.profile()`. `str()` gives the timer tree. See docs/profiling.md."""

    def __init__(self, event_limit: int, inside_kernels: bool) -> None:
        self._inside_kernels = inside_kernels
        self._began, self._event_limit, self._lock = time.perf_counter_ns(), event_limit, threading.Lock()
        self._totals: dict[tuple[str, ...], tuple[float, int]] = {}
        self._events: list[dict[str, Any]] = []

    @property
    def timers(self) -> dict[tuple[str, ...], tuple[float, int]]:
        """Inclusive seconds and calls, by the names that lead to a region, kernel or copy."""
        if self in running:
            _collect(running)
        with self._lock:
            return dict(sorted(self._totals.items()))

    def _count(self, path: tuple[str, ...], seconds: float, calls: int) -> None:
        with self._lock:
            before = self._totals.get(path, (0.0, 0))
            self._totals[path] = before[0] + seconds, before[1] + calls

    def _add(self, path: tuple[str, ...], category: str, began: int, ended: int, details: dict[str, Any]) -> None:
        self._count(path, (ended - began) / 1e9, 1)
        with self._lock:
            if len(self._events) < self._event_limit:
                when = {"ts": (began - self._began) / 1000, "dur": (ended - began) / 1000}
                where = {"pid": os.getpid(), "tid": threading.get_native_id()}
                self._events.append({"ph": "X", "cat": category, "name": path[-1], **when, **where, "args": details})

    def __str__(self) -> str:
        timers = self.timers
        names = {path: "  " * sum(path[:k] in timers for k in range(1, len(path))) + path[-1] for path in timers}
        width = max(map(len, ["Timer", *names.values()]))
        lines = [f"{'Timer':{width}}  Inclusive_time  Exclusive_time       Calls  Time_per_call"]
        for path, (seconds, calls) in timers.items():
            own = max(0, seconds - sum(inner for other, (inner, _) in timers.items() if other[:-1] == path))
            lines.append(f"{names[path]:{width}}  {seconds:14.4f}  {own:14.4f}  {calls:10d}  {seconds / calls:13.9f}")
        return "\n".join(lines)


@contextmanager
def span(category: str, name: str, **details: Any) -> Iterator[None]:
    """Charge the time inside to `name`, in every running profile."""
    outer, began = _open.path, time.perf_counter_ns()
    path = _open.path = (*outer, name)
    try:
        yield
    finally:
        _open.path, ended = outer, time.perf_counter_ns()
        for each in tuple(running):
            each._add(path, category, began, ended, details)


def looks_inside_kernels() -> bool:
    return any(each._inside_kernels for each in running)


def new_timers(device: Any) -> Any:
    return device.zeros(2 * language.MAX_REGIONS, np.int64)


def timers_for(kernel: str, regions: tuple[Names, ...], device: Any) -> Any:
    """The array to which a launch from here adds the times of its regions."""
    key = (*_open.path, kernel), regions, device, threading.get_ident()
    if (counted := _counted.get(key)) is None:
        counted = _counted[key] = _Counted(new_timers(device), np.zeros((len(regions), 2), np.int64))
    return counted.timers


def _collect(profiles: list[Profile]) -> None:
    """Charge to them what kernels have counted since the last time."""
    with _collecting:
        for (kernel, regions, *_), counted in _counted.copy().items():
            news = counted.timers.numpy().reshape(-1, 2)[: len(regions)] - counted.collected
            for slot in np.flatnonzero(news[:, 1]):
                counted.collected[slot] += news[slot]
                nanoseconds, calls = news[slot].tolist()
                for each in tuple(profiles):
                    if each._inside_kernels:
                        each._count((*kernel, *regions[slot]), nanoseconds / 1e9, calls)
        if not looks_inside_kernels():
            _counted.clear()


@cache
def _nvtx() -> Any:
    try:
        import nvtx
    except ImportError:  # it comes with the cuda extras
        return None
    return nvtx


@contextmanager
def region(name: str) -> Iterator[None]:
    """Name a stretch of code in `ob.profile`. On the host it is an NVTX range too, and may be a decorator."""
    if nvtx := _nvtx():
        nvtx.push_range(str(name))
    try:
        with span(REGION, str(name)):
            yield
    finally:
        if nvtx:
            nvtx.pop_range()


language.REGIONS.append(region)


@contextmanager
def profile(path: str | os.PathLike[str] | None = None, *, inside_kernels: bool = False) -> Iterator[Profile]:
    """Record regions, kernels and copies in all threads. Meanwhile, each launch waits for its device.

    With `path`, also write a Chrome trace, even after an error. Under `mpirun` each rank adds its number to the name.
    With `inside_kernels`, a kernel that has regions of its own is compiled again, to time them.
    """
    from outboard.runtime import timeline

    file = None if path is None else timeline.destination(Path(path).absolute())
    recorded = Profile(timeline.EVENT_LIMIT if file else 0, inside_kernels)
    _collect(running)
    running.append(recorded)
    try:
        yield recorded
    finally:
        running.remove(recorded)
        if file:
            timeline.write(file, recorded._events)
        _collect([*running, recorded])
