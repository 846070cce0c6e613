"""What `outboard neutron run` does with its flags: one run, a scan or a search."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import outboard as ob
from outboard.cli.neutron.stepping import Stepping
from outboard.cli.output import Output, warn
from outboard.cli.running import run_long
from outboard.errors import InputError
from outboard.neutron import values
from outboard.neutron.api import Instrument, Series
from outboard.neutron.optimisation import Goal, optimise
from outboard.neutron.output import report
from outboard.neutron.output.folders import remove_if_empty
from outboard.neutron.results import Result
from outboard.neutron.values import Point
from outboard.plumbing import files

T = TypeVar("T")
_TICKS = 1000


@dataclass
class Job:
    output: Output
    rays: int
    seed: int
    gravity: bool
    folder: Path | None
    table: str
    exit_status: int = 0
    _stop: threading.Event = field(default_factory=threading.Event)
    _done: int = 0  # rays of the current run
    _has_begun: bool = False

    def run(
        self, instrument: Instrument, device: ob.Device, given: Mapping[str, str], stepping: Stepping, goal: Goal | None
    ) -> dict[str, Any]:
        """Returns the command's JSON object."""
        definition = instrument.definition
        ranges = {
            name: value.split(",")
            for name, value in given.items()
            if "," in value and (stepping.listed or values.parameter(definition, name).kind != "string")
        }
        fixed = {name: value for name, value in given.items() if name not in ranges}
        if goal and stepping.is_scan:
            raise InputError("--optimize chooses its own points. Remove -N, -L, -M and --seeds.")
        is_scan = not goal and (stepping.is_scan or ranges)
        points = values.scan_points(definition, stepping.columns(ranges), stepping.grid) if is_scan else []
        values.checked(definition, fixed | {name: listed[0] for name, listed in ranges.items()})
        ranks = ob.ranks().size
        self.output.say(
            f"{definition.name}: {self.rays:,} rays, seed {self.seed}{', with gravity' * self.gravity}. "
            f"Device: {device.description}{f', on {ranks} ranks' * (ranks > 1)}."
        )
        if goal or is_scan:
            figures = self._series(instrument, fixed, points, ranges, goal)
        else:
            figures = self._single(instrument, fixed)
        if self.folder is not None and ob.ranks().rank == 0:
            if not (copy := self.folder / instrument.path.name).exists():
                with contextlib.suppress(OSError, InputError):  # the results are whole without it
                    files.write(copy, instrument.path.read_bytes())
            self.output.say(f"Wrote {self.folder}.")
        return figures | {"threads": device.threads, "ranks": ranks, "directory": self.folder and str(self.folder)}

    def _single(self, instrument: Instrument, fixed: Mapping[str, str]) -> dict[str, Any]:
        result = self._watched(
            self.rays,
            lambda progress: instrument.run(
                fixed,
                rays=self.rays,
                seed=self.seed,
                gravity=self.gravity,
                directory=self.folder,
                progress=progress,
                stop=self._stop,
            ),
        )
        self._show(result, with_stations=True)
        return report.summary(result)

    def _series(
        self,
        instrument: Instrument,
        fixed: Mapping[str, str],
        points: list[Point],
        ranges: Mapping[str, list[str]],
        goal: Goal | None,
    ) -> dict[str, Any]:
        series = Series(instrument, fixed, self.rays, self.seed, self.gravity, self.folder, self.table, stop=self._stop)

        def run_point(point: Point) -> Result:
            result = series.run(point)
            self.output.say(f"\nPoint {len(series.points) - 1}: {_pairs(point)}")
            self._show(result, with_stations=len(series.points) == 1)
            return result

        def work(progress: Callable[[int], None]) -> Point | None:
            series.progress = lambda done: progress(len(series.points) * self.rays + done)
            with series.open():
                if goal:
                    return optimise(instrument.definition, ranges, goal, run_point)
                for point in points:
                    if run_point(point).interrupted or any(ob.ranks().gather(self._stop.is_set())):
                        break
            return None

        best = self._watched(self.rays * (len(points) or 100), work)
        runs = [report.summary(result) for result in series.totals]
        figures = runs[series.points.index(best) if best else -1] | {
            "rays": sum(result.rays for result in series.totals),
            "seconds": {key: sum(run["seconds"][key] for run in runs) for key in runs[0]["seconds"]},
            "interrupted": self._stop.is_set(),
            "points": [{"scanned": point} | run for point, run in zip(series.points, runs, strict=True)],
        }
        if best:
            self.output.say(f"\nThe best of {len(runs)} trials is point {series.points.index(best)}: {_pairs(best)}")
            figures["best"] = best
        return figures

    def _show(self, result: Result, with_stations: bool) -> None:
        if with_stations:
            self.output.say(f"\n{report.stations(result)}\n")
        self.output.say(report.detectors(result) or "The instrument has no monitors.")
        self.output.say("\n" * with_stations + report.timing(result))
        if result.interrupted and ob.ranks().rank == 0:
            warn(f"stopped after {result.rays:,} of {self.rays:,} rays; the monitors are normalised to those traced")

    def _watched(self, total: int, work: Callable[[Callable[[int], None]], T]) -> T:
        """Runs `work`, which reports its count of rays, under a progress bar and our signal handlers."""

        def with_ticks(advance: Callable[[], None]) -> T:
            def progress(done: int) -> None:
                for _ in range(done * _TICKS // total - self._done * _TICKS // total):
                    advance()
                self._done, self._has_begun = done, True

            return work(progress)

        with self._signals():
            return run_long("Tracing", _TICKS, with_ticks)

    @contextlib.contextmanager
    def _signals(self) -> Iterator[None]:
        def finish(number: int, frame: object) -> None:
            """Saves what has been traced. With nothing traced yet, or at a second Ctrl-C, it leaves at once."""
            if not self._has_begun or (self._stop.is_set() and number == signal.SIGINT):
                if self.folder is not None:
                    remove_if_empty(self.folder / "0")
                    remove_if_empty(self.folder)
                raise KeyboardInterrupt
            self.exit_status = 128 + number
            self._stop.set()

        def tell(number: int, frame: object) -> None:
            print(f"{self._done:,} rays traced so far. SIGTERM saves the monitors and stops.", file=sys.stderr)

        handlers = {signal.SIGINT: finish, signal.SIGTERM: finish, signal.SIGUSR1: tell, signal.SIGUSR2: tell}
        earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


def _pairs(point: Point) -> str:
    return " ".join(f"{name}={value}" for name, value in point.items())
