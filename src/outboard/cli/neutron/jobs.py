"""What `outboard neutron run` does with its flags: one run, a scan or a search."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.cli.neutron import signals
from outboard.cli.neutron.stepping import Stepping
from outboard.cli.output import Output, warn
from outboard.cli.running import run_long
from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.neutron.optimisation import Goal, optimise
from outboard.neutron.output import report
from outboard.neutron.output.folders import Claim, Dated, claimed, require_free
from outboard.neutron.output.saving import Format
from outboard.neutron.output.traces import TracePrinter
from outboard.neutron.plan import values
from outboard.neutron.plan.values import Point
from outboard.neutron.results import Result
from outboard.neutron.runner import Runner, shared_seed
from outboard.neutron.series import Series
from outboard.neutron.simulation import Simulation, Watcher
from outboard.plumbing import files

_TICKS = 1000


@dataclass
class Errand:
    output: Output
    rays: int
    seed: int | None
    gravity: bool
    folder: Path | Dated | None
    table: str
    format: Format
    appends: bool
    buffer_size: int
    exit_status: int = 0
    _watcher: Watcher = field(default_factory=Watcher)
    _stop: threading.Event = field(default_factory=threading.Event)
    _claim: Claim | None = None
    _done: int = 0  # rays, of all the runs
    _has_begun: bool = False

    def print_trace(self, simulation: Simulation, has_rays: bool) -> None:
        printer = TracePrinter(simulation.instrument, sys.stdout, has_rays)
        self._watcher = Watcher(printer.placed, printer.drawn, printer.traced)

    def run(
        self, simulation: Simulation, given: Mapping[str, str], stepping: Stepping, goal: Goal | None
    ) -> dict[str, Any]:
        """Returns the command's JSON object."""
        definition, device = simulation.instrument, simulation.device
        ranges = {
            name: value.split(",")
            for name, value in given.items()
            if "," in value and (stepping.listed or values.parameter(definition, name).kind != "string")
        }
        fixed = {name: value for name, value in given.items() if name not in ranges}
        if goal and stepping.is_scan:
            raise InputError("--optimize chooses its own points. Remove -N, -L, -M and --seeds.")
        if stepping.seeds is not None and not values.is_seed(definition, values.SEED):
            place = values.parameter(definition, values.SEED).place
            raise InputError(f"{place}: --seeds needs the name `{values.SEED}` for its column. Rename this parameter.")
        is_scan = not goal and (stepping.is_scan or ranges)
        points = values.scan_points(definition, stepping.columns(ranges), stepping.grid) if is_scan else []
        values.checked(definition, fixed | {name: listed[0] for name, listed in ranges.items()})
        appends = self.appends and not (goal or points)
        if self.appends and not appends and isinstance(folder := self.folder, Path):
            on_first_rank(lambda: _require_no_runs(folder))
        runner = Runner(simulation, fixed, self.rays, shared_seed(self.seed), self.gravity, stop=self._stop)
        watcher = replace(self._watcher, snapshot=self._saved)
        runner = replace(runner, format=self.format, buffer_size=self.buffer_size, watcher=watcher)
        scan = runner.scan_settings(points, self.table) if points else None
        total, ranks = self.rays * (100 if goal else len(points) or 1), ob.ranks().size

        def work(advance: Callable[[], None]) -> dict[str, Any]:
            signals.leave_requests_to_main_thread()
            with claimed(self.folder, runner.seed, self.seed is not None, scan, appends) as self._claim:
                seed = self._claim.seed if self._claim else runner.seed
                self._announce(definition.name, seed, device)
                ours = replace(runner, seed=seed, progress=lambda done: self._progress(done, total, advance))
                figures = self._series(ours, points, ranges, goal) if goal or points else self._single(ours)
                self._close(simulation.path)
            return figures | {"directory": self._claim and str(self._claim.path)}

        with signals.handled(self._on_signal, self._tell, self._save):
            return run_long("Tracing", _TICKS, work) | {"threads": device.threads, "ranks": ranks}

    def _announce(self, name: str, seed: int, device: ob.Device) -> None:
        ranks = ob.ranks().size
        self.output.say(
            f"{name}: {self.rays:,} rays, seed {seed}{', with gravity' * self.gravity}. "
            f"Device: {device.description}{f', on {ranks} ranks' * (ranks > 1)}."
        )
        if self._claim and self._claim.resumes:
            self.output.say(f"Resuming the scan in {self._claim.path}.")
        if self._claim and self._claim.aside:
            self.output.say(f"What an unfinished run left in {self._claim.path} is now in {self._claim.aside}.")

    def _close(self, source: Path) -> None:
        if self._claim is None or ob.ranks().rank > 0:
            return
        folder = self._claim.path
        if not (copy := folder / source.name).exists():
            with contextlib.suppress(OSError, InputError):  # the results are whole without it
                files.write(copy, source.read_bytes())
        self.output.say(f"Wrote {folder}.")
        if not self._claim.is_finished:
            self.output.say(f"To resume the scan, repeat the command with -d {folder}.")

    def _single(self, runner: Runner) -> dict[str, Any]:
        runner = replace(runner, show=lambda point, result: self._show(result, with_stations=True))
        return report.summary(runner.run({}, self._claim.path if self._claim else None))

    def _series(
        self, runner: Runner, points: list[Point], ranges: Mapping[str, list[str]], goal: Goal | None
    ) -> dict[str, Any]:
        def show(point: Point, result: Result) -> None:
            self.output.say(f"\nPoint {len(series.points)}: {_pairs(point)}")
            self._show(result, with_stations=len(series.points) == series.reused)

        def progress(done: int) -> None:
            if runner.progress:
                runner.progress(len(series.points) * self.rays + done)

        run_point = replace(runner, show=show, progress=progress).run
        series, best = Series(run_point, self._claim, runner.simulation.path, self.table, self.format.is_nexus), None
        with series.tabled():
            if goal:
                best = optimise(runner.simulation.instrument, ranges, goal, series.run)
            for result in series.scan(points, self._stop.is_set):
                if not result.seconds:
                    number = len(series.points) - 1
                    self.output.say(f"\nPoint {number}: {_pairs(points[number])}, from its files")
                    self.output.say(report.detectors(result))
        runs = [report.summary(result) for result in series.totals]
        figures = runs[series.points.index(best) if best else -1] | {
            "rays": sum(result.rays for result in series.totals),
            "seconds": {key: sum(run["seconds"].get(key, 0.0) for run in runs) for key in ("setup", "trace")},
            "interrupted": self._stop.is_set(),
            "resumed": series.reused,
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

    def _progress(self, done: int, total: int, advance: Callable[[], None]) -> None:
        for _ in range(done * _TICKS // total - self._done * _TICKS // total):
            advance()
        self._done, self._has_begun = done, True

    def _on_signal(self, number: int) -> None:
        """Saves what has been traced. With nothing traced yet, or at a second Ctrl-C, it leaves at once."""
        if not self._has_begun or (self._stop.is_set() and number == signal.SIGINT):
            if self._claim:
                self._claim.release(is_finished=False)
            raise KeyboardInterrupt
        self.exit_status = 128 + number
        self._stop.set()

    def _tell(self) -> None:
        print(
            f"{self._done:,} rays traced so far. SIGUSR2 saves the monitors; SIGTERM saves and stops.", file=sys.stderr
        )

    def _save(self) -> None:
        if self.folder is None:
            self._tell()
        else:
            self._watcher.wants_snapshot.set()

    def _saved(self, so_far: Result) -> None:
        self.output.say(f"Saved the monitors after {so_far.rays:,} rays. The run goes on.")


def _require_no_runs(folder: Path) -> None:
    try:
        require_free(folder)
    except InputError:
        raise InputError(f"a scan or search cannot be appended to {folder}. Name a new folder with -d.") from None


def _pairs(point: Point) -> str:
    return " ".join(f"{name}={value}" for name, value in point.items())
