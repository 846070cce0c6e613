"""Runs that differ in a few parameters: the points of a scan, or the trials of a search."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import outboard as ob
from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.neutron import output
from outboard.neutron.output.folders import Claim, set_aside
from outboard.neutron.output.keys import NEXUS, SCAN_TABLE
from outboard.neutron.output.reading import is_whole
from outboard.neutron.plan.values import Point
from outboard.neutron.results import Monitor, Result
from outboard.plumbing import files

_ALWAYS_WRITTEN = 200  # rows; a longer table may take a tenth of the time
_TIME_SHARE = 0.1


@dataclass
class Series:
    """`run_point` writes point k to the folder `k` that it is given, and `table` gets a row as each one ends.

    In NeXus, the points' files become the entries of one, when the series ends.
    """

    run_point: Callable[[Point, Path | None], Result]
    claim: Claim | None
    source: Path
    table: str = SCAN_TABLE
    is_nexus: bool = False
    points: list[Point] = field(default_factory=list)
    totals: list[Result] = field(default_factory=list)  # without histograms, so that a long scan stays small
    reused: int = 0
    _written: int = 0
    _next_writing: float = 0.0

    @contextlib.contextmanager
    def tabled(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._write_table()
        if self.is_nexus:
            on_first_rank(self._join)

    def _join(self) -> None:
        """A scan that may be resumed keeps its points' own files too."""
        from outboard.neutron.output import nexus

        if not (self.claim and self.points):
            return
        folders = [self.claim.path / str(k) for k in range(len(self.points))]
        nexus.join(self.claim.path, self.totals[0].instrument, folders)
        for folder in folders if self.claim.is_finished else ():
            with contextlib.suppress(OSError):
                (folder / NEXUS).unlink()
                folder.rmdir()

    def scan(self, points: Sequence[Point], is_stopped: Callable[[], bool] = lambda: False) -> Iterator[Result]:
        """Points that an earlier run of this scan finished are read from its files."""
        for point in points:
            yield (result := self._reuse(point) or self.run(point))
            if result.interrupted or (len(self.points) < len(points) and any(ob.ranks().gather(is_stopped()))):
                if self.claim:
                    self.claim.is_finished = False
                return

    def _reuse(self, point: Point) -> Result | None:
        if not (self.claim and self.claim.resumes):
            return None
        folder = self.claim.path / str(len(self.points))
        if result := on_first_rank(lambda: output.read_folder(folder) if is_whole(folder) else None):
            self.points.append(point)
            self.totals.append(_summed(result))
            self.reused += 1
        return result

    def run(self, point: Point) -> Result:
        folder = on_first_rank(self._make_folder)
        try:
            result = self.run_point(point, folder)
        except InputError as error:
            values = " ".join(f"{name}={value}" for name, value in point.items())
            error.args = (f"at point {len(self.points)}, {values}: {error}",)
            raise
        finally:
            with contextlib.suppress(OSError):
                if folder and ob.ranks().rank == 0:
                    folder.rmdir()
        self.points.append(point)
        self.totals.append(_summed(result))
        if self.claim:
            self.claim.note_data_files(result.data_files)
        if len(self.points) <= _ALWAYS_WRITTEN or time.monotonic() > self._next_writing:
            self._write_table()
        return result

    def _make_folder(self) -> Path | None:
        if self.claim is None:
            return None
        folder = self.claim.path / str(len(self.points))
        with files.explained("write", folder):
            folder.mkdir(exist_ok=True)
        set_aside(folder, self.claim.path)
        return folder

    def _write_table(self) -> None:
        if self.claim and len(self.totals) > self._written and ob.ranks().rank == 0:
            begun, self._written = time.monotonic(), len(self.totals)
            output.write_scan(self.points, self.totals, self.claim.path, self.source, self.table, not self.is_nexus)
            self._next_writing = begun + (time.monotonic() - begun) / _TIME_SHARE


def _summed(result: Result) -> Result:
    def total(m: Monitor) -> Monitor:
        rays, intensity, squares = np.array(m.N), np.array(m.I), np.array(m.squares.sum())
        error = None if m.measured_error is None else np.array(m.ERR)
        return replace(m, axes=(), rays=rays, intensity=intensity, squares=squares, measured_error=error, events=None)

    return replace(result, data=tuple(map(total, result.data)))
