"""An instrument ready to run: once, as a scan, or under an optimiser."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.collective import on_first_rank
from outboard.neutron import output, values
from outboard.neutron.exchange import Settings
from outboard.neutron.output.folders import claimed
from outboard.neutron.output.reading import SCAN_TABLE
from outboard.neutron.results import Result
from outboard.neutron.series import Series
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

        `directory`, which must be new, empty or an unfinished run's, receives McStas's files; with none, nothing is
        written. `progress` is called with the count of rays done so far. Setting `stop` ends the run early, with
        correctly normalised monitors.
        """
        values.checked(self.definition, parameters or {})
        runner = Runner(self, parameters or {}, values.ray_count(rays), shared_seed(seed), gravity, progress, stop)
        with claimed(None if directory is None else Path(directory), runner.seed) as claim:
            return runner.run({}, claim.path if claim else None)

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
        """Runs each point with one seed. The `scanned` parameters move together, or with `grid` in all combinations.

        If `directory` holds this scan unfinished, its whole points are read and the rest are run.
        """
        points = values.scan_points(self.definition, scanned, grid)
        folder = None if directory is None else Path(directory)
        runner = Runner(self, parameters or {}, values.ray_count(rays), shared_seed(seed), gravity)
        with claimed(folder, runner.seed, seed is not None, runner.scan_settings(points, SCAN_TABLE)) as claim:
            series = Series(replace(runner, seed=claim.seed if claim else runner.seed).run, claim, self.path)
            with series.tabled():
                return list(series.scan(points))


def shared_seed(seed: object) -> int:
    """The given seed, or else a fresh one that all ranks agree on."""
    return values.seed_number(seed) if seed is not None else ob.ranks().gather(1 + secrets.randbelow(2**31 - 1))[0]


@dataclass(frozen=True)
class Runner:
    """What the runs of one command share. `show` gets each result before it is written, since writing may fail."""

    instrument: Instrument
    fixed: Mapping[str, object]
    rays: int
    seed: int
    gravity: bool
    progress: Callable[[int], None] | None = None
    stop: threading.Event | None = None
    show: Callable[[Point, Result], None] = lambda point, result: None

    def _values(self, point: Point) -> Point:
        given = {name: value for name, value in {**self.fixed, **point}.items() if name != values.SEED}
        return values.checked(self.instrument.definition, given)

    def run(self, point: Point, folder: Path | None) -> Result:
        """`folder` exists, and is this run's."""
        simulation = self.instrument._simulation
        settings = Settings(
            self._values(point), self.rays, int(point.get(values.SEED, self.seed)), self.gravity, folder
        )
        result = replace(simulation.run(settings, self.progress, self.stop), device=simulation.device.name)

        def taken() -> list[str]:
            with files.explained("write", folder or Path()):
                return os.listdir(folder) if folder and folder.is_dir() else []

        def save() -> None:
            if folder:
                with files.explained("write", folder):
                    output.write_folder(result, folder, self.instrument.path)

        named = output.with_file_names(result, on_first_rank(taken))
        try:
            self.show(point, named)
        finally:
            on_first_rank(save)
        return named

    def scan_settings(self, points: Sequence[Point], table: str) -> dict[str, Any]:
        """All that the results of a scan depend on, but for the seed and data files."""
        texts = b"".join(path.read_bytes() for path in self.instrument._simulation.source_files())
        return {
            "instrument or components": hashlib.sha256(texts).hexdigest(),
            "parameters": json.dumps(self._values(points[0]), sort_keys=True),
            "points": hashlib.sha256(json.dumps(points, sort_keys=True).encode()).hexdigest(),
            "ray count": self.rays,
            "gravity": self.gravity,
            "table's name": table,
        }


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
