"""The Python form of `outboard neutron run` and `view`."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.output.folders import claimed
from outboard.neutron.output.keys import SCAN_TABLE
from outboard.neutron.output.saving import Format
from outboard.neutron.plan import values
from outboard.neutron.results import Result
from outboard.neutron.runner import Runner, shared_seed
from outboard.neutron.series import Series
from outboard.neutron.simulation import Simulation

if TYPE_CHECKING:
    from outboard.neutron.view import View

DEFAULT_RAYS = 1_000_000


def _checked_folders(given: str | Path | Iterable[str | Path]) -> list[str | Path]:
    """If a missing folder were passed over, McStas's components and data would stand in for the user's."""
    folders = [given] if isinstance(given, str | Path) else list(given)
    for folder in folders:
        if not os.path.isdir(folder):
            raise InputError(
                f"`folders` names {Path(folder).absolute()}, but there is no such folder. Mend or remove it."
            )
    return folders


class Instrument:
    """A McStas .instr file, compiled once for any number of runs.

    `folders` are searched for components and data, as McStas's -I folders are. `allow_shell` lets the file's SHELL
    lines and CMD() calls run. `strict_device` refuses an instrument of which any part would run as C on the host, and
    `host_only` runs all of it so.

    Attributes:
        path: The file.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        device: ob.Device | str | None = None,
        folders: str | Path | Iterable[str | Path] = (),
        allow_shell: bool = False,
        strict_device: bool = False,
        host_only: bool = False,
    ) -> None:
        self.path = Path(path)
        self._simulation = Simulation(
            self.path,
            device=ob.device(device) if isinstance(device, str) else device,
            folders=_checked_folders(folders),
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
        format: str | None = None,
        idf: bool = False,
        append: bool = False,
    ) -> Result:
        """Traces `rays` rays, and returns a `Result`. Parameters that are left out take their defaults.

        `directory`, which must be new, empty or an unfinished run's, receives McStas's files; with none, nothing is
        written. `progress` is called with the count of rays done so far. Setting `stop` ends the run early, with
        correctly normalised monitors. `format`, `idf` and `append` are the command's --format, --IDF and --append.
        """
        values.checked(self.definition, parameters or {})
        earlier = Path(directory) if append and directory is not None else None
        chosen = Format.named(format, idf, earlier)
        runner = replace(self._runner(parameters, rays, seed, gravity, chosen), progress=progress, stop=stop)
        if earlier:
            chosen.require_alike(earlier)
        with claimed(None if directory is None else Path(directory), runner.seed, appends=append) as claim:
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
        format: str = "McCode",
        idf: bool = False,
    ) -> list[Result]:
        """A `Result` for each point, all with one seed.

        The `scanned` parameters move together, or with `grid` in all combinations. If `directory` holds this scan
        unfinished, its whole points are read and the rest are run.
        """
        points = values.scan_points(self.definition, scanned, grid)
        folder = None if directory is None else Path(directory)
        runner = self._runner(parameters, rays, seed, gravity, Format.named(format, idf))
        with claimed(folder, runner.seed, seed is not None, runner.scan_settings(points, SCAN_TABLE)) as claim:
            run_point = replace(runner, seed=claim.seed if claim else runner.seed).run
            series = Series(run_point, claim, self.path, is_nexus=runner.format.is_nexus)
            with series.tabled():
                return list(series.scan(points))

    def view(
        self,
        parameters: Mapping[str, object] | None = None,
        *,
        rays: float | None = None,
        shown: int = 200,
        seed: int | None = None,
        gravity: bool = False,
    ) -> "View":
        """A `View` of its components and `shown` of its rays. It traces `rays`, or else for a few seconds."""
        from outboard.neutron.view import watch

        given, count = (
            values.checked(self.definition, parameters or {}),
            None if rays is None else values.ray_count(rays),
        )
        return watch(self._simulation.made_to("follow"), given, count, shown, shared_seed(seed), gravity)

    def _repr_html_(self) -> str:
        from outboard.neutron.output import notebook

        return notebook.of_instrument(self.definition, lambda: self.view(seed=1)._repr_html_())

    def _runner(
        self, given: Mapping[str, object] | None, rays: float, seed: int | None, gravity: bool, chosen: Format
    ) -> Runner:
        count = values.ray_count(rays)
        simulation = self._simulation.made_to("describe" if chosen.is_nexus else "run")
        return Runner(simulation, given or {}, count, shared_seed(seed), gravity, format=chosen)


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
    """Runs an instrument once, and returns a `Result`. `Instrument` has more settings, and serves many runs."""
    return Instrument(path, device=device).run(parameters, rays=rays, seed=seed, gravity=gravity, directory=directory)
