"""An instrument ready to run: once, as a scan, or under an optimiser."""

import contextlib
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import outboard as ob
from outboard.collective import on_first_rank
from outboard.neutron import output, values
from outboard.neutron.exchange import Settings
from outboard.neutron.output.folders import new_folder
from outboard.neutron.results import Monitor, Result
from outboard.neutron.simulation import Simulation
from outboard.neutron.values import Point
from outboard.plumbing import files

DEFAULT_RAYS = 1_000_000


class Instrument:
    """A McStas .instr file, compiled once for any number of runs.

    `folders` are searched for components and data, as McStas's -I folders are. `allow_shell` lets the file's SHELL
    lines and CMD() calls run. `strict_device` refuses an instrument of which any part would run as C on the host, and
    `host_only` runs all of it so.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        device: ob.Device | str | None = None,
        folders: Iterable[str | Path] = (),
        allow_shell: bool = False,
        strict_device: bool = False,
        host_only: bool = False,
    ) -> None:
        self.path = Path(path)
        self._simulation = Simulation(
            self.path,
            device=ob.device(device) if isinstance(device, str) else device,
            folders=tuple(Path(folder) for folder in folders),
            allow_shell=allow_shell,
            strict_device=strict_device,
            host_only=host_only,
        )
        self.definition = self._simulation.instrument

    def run(
        self,
        parameters: Mapping[str, object] | None = None,
        *,
        rays: float = DEFAULT_RAYS,
        seed: int | None = None,
        gravity: bool = False,
        directory: str | Path | None = None,
        progress: Callable[[int], None] | None = None,
        stop: threading.Event | None = None,
    ) -> Result:
        """Traces `rays` rays. Parameters that are left out take their defaults.

        `directory`, which must be new, receives McStas's files; with none, nothing is written. `progress` is called
        with the count of rays done so far. Setting `stop` ends the run early, with correctly normalised monitors.
        """
        folder = None if directory is None else Path(directory)
        given = values.checked(self.definition, parameters or {})
        settings = Settings(given, values.ray_count(rays), shared_seed(seed), gravity, folder)
        with new_folder(folder):
            result = replace(self._simulation.run(settings, progress, stop), device=self._simulation.device.name)
            if folder is None:
                return output.with_file_names(result)

            def save() -> list[str]:
                with files.explained("write", folder):
                    taken = os.listdir(folder)
                    output.write_folder(result, folder, self.path)
                return taken

            return output.with_file_names(result, on_first_rank(save))

    def scan(
        self,
        scanned: Mapping[str, Sequence[object]],
        parameters: Mapping[str, object] | None = None,
        *,
        grid: bool = False,
        rays: float = DEFAULT_RAYS,
        seed: int | None = None,
        gravity: bool = False,
        directory: str | Path | None = None,
    ) -> list[Result]:
        """Runs each point with one seed. The `scanned` parameters move together, or with `grid` in all combinations."""
        points = values.scan_points(self.definition, scanned, grid)
        folder = None if directory is None else Path(directory)
        with Series(self, parameters or {}, rays, shared_seed(seed), gravity, folder).open() as series:
            return [series.run(point) for point in points]


def shared_seed(seed: object) -> int:
    """The given seed, or else a fresh one that all ranks agree on."""
    return values.seed_number(seed) if seed is not None else ob.ranks().gather(1 + secrets.randbelow(2**31 - 1))[0]


@dataclass
class Series:
    """Runs that differ in a few parameters. Run k writes to `folder/k`, and `table` gets a row for each."""

    instrument: Instrument
    fixed: Mapping[str, object]
    rays: float
    seed: int
    gravity: bool
    folder: Path | None
    table: str = "mccode.dat"
    progress: Callable[[int], None] | None = None
    stop: threading.Event | None = None
    points: list[Point] = field(default_factory=list)
    totals: list[Result] = field(default_factory=list)  # without histograms, so that a long scan stays small

    @contextlib.contextmanager
    def open(self) -> Iterator["Series"]:
        with new_folder(self.folder):
            try:
                yield self
            finally:
                if self.folder is not None and self.totals and ob.ranks().rank == 0:
                    output.write_scan(self.points, self.totals, self.folder, self.instrument.path, self.table)

    def run(self, point: Point) -> Result:
        given = {**self.fixed, **point}
        result = self.instrument.run(
            {name: value for name, value in given.items() if name != values.SEED},
            rays=self.rays,
            seed=int(point.get(values.SEED, self.seed)),
            gravity=self.gravity,
            directory=self.folder and self.folder / str(len(self.points)),
            progress=self.progress,
            stop=self.stop,
        )
        self.points.append(point)
        self.totals.append(_summed(result))
        return result


def _summed(result: Result) -> Result:
    def total(m: Monitor) -> Monitor:
        rays, intensity, squares = np.array(m.N), np.array(m.I), np.array(m.squares.sum())
        error = None if m.measured_error is None else np.array(m.ERR)
        return replace(m, axes=(), rays=rays, intensity=intensity, squares=squares, measured_error=error, events=None)

    return replace(result, data=tuple(map(total, result.data)))


def run(
    path: str | Path,
    parameters: Mapping[str, object] | None = None,
    *,
    rays: float = DEFAULT_RAYS,
    seed: int | None = None,
    gravity: bool = False,
    directory: str | Path | None = None,
    device: ob.Device | str | None = None,
) -> Result:
    """Runs an instrument once. `Instrument` has more settings, and serves many runs."""
    return Instrument(path, device=device).run(parameters, rays=rays, seed=seed, gravity=gravity, directory=directory)
