"""Event lists of any length in bounded memory. A long one is a read-only map of a file that has no name."""

import contextlib
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

import outboard as ob
from outboard.collective import collected
from outboard.neutron.results import Monitor, Numbers
from outboard.plumbing import files

_PIECE = 2**19  # numbers
_MOST_HELD = 2**23
_GROWTH = 12


class Spool:
    """A table that grows by rows. Its file lies in `folder`, or else with the temporary files."""

    def __init__(self, columns: int, folder: Path | None = None) -> None:
        self.rows, self._columns, self._folder = 0, columns, folder
        self._held = np.zeros((0, columns))  # with room to spare, which takes no memory until it is written
        self._file: IO[bytes] | None = None

    def add(self, rows: Numbers) -> None:
        first, self.rows = self.rows, self.rows + len(rows)
        if is_long((self.rows, self._columns)):
            with files.explained("keep an event list in", self._folder or Path(tempfile.gettempdir())):
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)
                for part in (self._held[:first], rows):
                    self._file.write(np.ascontiguousarray(part, dtype=float).reshape(-1).data)
                self._file.flush()
            self._held = np.zeros((0, self._columns))
            return
        if self.rows > len(self._held):
            room = np.empty((min(_GROWTH * self.rows, _MOST_HELD // max(self._columns, 1)), self._columns))
            room[:first], self._held = self._held[:first], room
        self._held[first : self.rows] = rows

    def table(self) -> Numbers:
        """The rows so far."""
        return self._held[: self.rows] if self._file is None else mapped(self._file, 0, (self.rows, self._columns))

    def __del__(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()


def mapped(file: IO[bytes], offset: int, shape: tuple[int, int]) -> Numbers:
    return np.ndarray(shape, float, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), offset)


def is_long(shape: tuple[int, int]) -> bool:
    return shape[0] * shape[1] > _MOST_HELD


def slices(shape: tuple[int, ...]) -> Iterator[slice]:
    step = max(1, _PIECE // max(shape[1], 1))
    return (slice(first, min(first + step, shape[0])) for first in range(0, shape[0], step))


def release(table: Numbers) -> None:
    """A map gives back the memory of what has been read."""
    if isinstance(table.base, mmap.mmap):
        table.base.madvise(mmap.MADV_DONTNEED)


def pieces(table: Numbers) -> Iterator[Numbers]:
    """Its rows, some at a time."""
    for rows in slices(table.shape):
        yield table[rows]
        release(table)


def gathered(own: Iterable[Numbers]) -> Iterator[Numbers]:
    """Collective. On rank 0 the pieces of each rank in turn; on the others, nothing."""
    ranks, rest = ob.ranks(), iter(own)
    for rank in range(ranks.size):
        while ranks.gather((piece := next(rest, None) if rank == ranks.rank else None) is not None)[rank]:
            if received := collected(piece):
                yield np.asarray(received[rank])


def joined(listed: Monitor, own: Iterable[Numbers], folder: Path | None) -> Monitor:
    """Collective. Every rank gets the totals. Only rank 0 gets the events."""
    spool = Spool(len(listed.columns), folder)
    for piece in gathered(own):
        spool.add(piece)
    whole = with_events(listed, spool.table())
    rays, intensity, squares = ob.ranks().gather((whole.rays, whole.intensity, whole.squares))[0]
    return replace(whole, rays=rays, intensity=intensity, squares=squares)


def weight_column(monitor: Monitor) -> int | None:
    return next((k for k, name in enumerate(monitor.columns) if name in ("p", "I")), None)


def weights(monitor: Monitor) -> Iterator[Numbers]:
    """Of an event list's rows, in pieces."""
    column = weight_column(monitor)
    for piece in pieces(monitor.events) if monitor.events is not None else ():
        yield np.zeros(len(piece)) if column is None else piece[:, column]


def with_events(monitor: Monitor, table: Numbers) -> Monitor:
    """With the totals that go with them."""
    listed = replace(monitor, events=table)
    intensity, squares = sum((np.array([p.sum(), (p * p).sum()]) for p in weights(listed)), np.zeros(2))
    return replace(listed, rays=np.array(float(len(table))), intensity=np.array(intensity), squares=np.array(squares))
