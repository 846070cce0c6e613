"""Measures a list of fields into one file, which a later run takes up, and which runs may share."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from outboard.collective import fresh_seed, on_first_rank
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, spelled
from outboard.lattice.io import disk, results
from outboard.lattice.io.formats import read_gauge, size_of
from outboard.lattice.io.results import Results
from outboard.lattice.measure.averages import Averages
from outboard.lattice.measure.correlator import check_plot
from outboard.lattice.measure.meson import Mesons, checked_momenta
from outboard.lattice.measure.recipe import Recipe, differences, fingerprint
from outboard.lattice.measure.scale import flow_times
from outboard.lattice.measure.smearing import Smearing, check_smearing
from outboard.lattice.measure.sources import Source
from outboard.lattice.settings import Solver, real_number
from outboard.lattice.solvers.equation import Dirac
from outboard.plumbing import files as plain_files

_SAME_FIELD = 1e-5  # the distance of two fingerprints
_MOST_PLOTS, _MOST_NAMED = 100, 5
Report = Callable[[Path, Dirac, Mesons | None], None]


def _index(stored: Results, mark: Host) -> int | None:
    """Of the field with this fingerprint."""
    distances = abs(np.reshape(stored.rows.get("fingerprint", []), (-1, len(mark))) - mark).max(1)
    return next(iter(np.flatnonzero(distances < _SAME_FIELD).tolist()), None)


def _suffices(stored: Results, index: int | None, solver: Solver) -> bool:
    """A residual in the uniform norm bounds that in the square norm."""
    if index is None:
        return False
    return stored.rows["residual"][index] <= solver.tolerance and stored.rows["norm"][index] in (solver.norm, "uniform")


def _checksum(path: Path) -> str:
    def work() -> str:
        with plain_files.explained("read", path), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return on_first_rank(work)


class _Output:
    """It is read again, under a lock, for each change, so that runs which share it keep each other's fields."""

    def __init__(self, path: Path, force: bool, ca: float | None) -> None:
        self.path, self.is_void, self.ca = path, force, ca

    def read(self) -> Results | None:
        try:
            return None if self.is_void else results.read(self.path)
        except InputError as error:
            raise InputError(f"{error}. Choose another name, or give --force to replace it") from None

    def joined(self, settings: dict[str, Any], file: Path, takes_seed: bool) -> Results:
        """What it has, if its settings are these. A run that `takes_seed` agrees with any seed."""
        stored = self.read() or Results(settings | {"ca": 0.0})
        if takes_seed:
            settings = settings | {"source": settings["source"] | {"seed": stored.settings["source"]["seed"]}}
        if found := differences(stored.settings, settings):
            raise InputError(
                f"{file} cannot join {self.path}, whose fields have {'; '.join(found)}. Repeat those settings, "
                "or choose another output"
            )
        return stored

    def write(self, stored: Results, plot: Path | None = None) -> Averages:
        if self.ca is not None:
            stored.settings["ca"] = self.ca
        averages = Averages.of(stored)
        if plot:
            averages.plot(plot)
            stored.plots = [*stored.plots, _checksum(plot)][-_MOST_PLOTS:]
        results.write(self.path, stored, averages._datasets(), anew=self.is_void)
        self.is_void = False
        return averages

    def check_plot(self, plot: Path) -> None:
        """It may replace only one that was drawn from this output."""
        if os.path.realpath(plot) == os.path.realpath(self.path):
            raise InputError(f"{plot} is both the plot and the output; give each its own name")
        check_plot(plot, overwrite=True)
        if self.is_void or not on_first_rank(plot.exists):
            return
        if self.read():
            with results.locked(self.path):  # another run may be between drawing it and recording that
                if (stored := self.read()) and _checksum(plot) in stored.plots:
                    return
        raise InputError(f"{plot} exists, and is no plot of {self.path}; choose another name, or delete it")

    def finish(self, solver: Solver, plot: Path | None) -> Averages:
        with results.locked(self.path):
            if not (stored := self.read()):
                raise InputError(f"{self.path} was removed during the run; repeat the command")
            if loose := [k for k in range(len(stored.rows["file"])) if not _suffices(stored, k, solver)]:
                names = [
                    f"{stored.rows['file'][k]} ({stored.rows['residual'][k]:.1e} in the {stored.rows['norm'][k]} norm)"
                    for k in loose[:_MOST_NAMED]
                ] + [f"and {len(loose) - _MOST_NAMED} more"] * (len(loose) > _MOST_NAMED)
                raise InputError(
                    f"the fields given are stored, but {self.path} has others whose residuals miss the tolerance "
                    f"{solver.tolerance:g}: {', '.join(names)}. List those too, to measure them again, or repeat "
                    "their --tolerance"
                )
            return self.write(stored, plot)


def _measure(
    file: Path, gauge: Gauge, recipe: Recipe, output: _Output, takes_seed: bool, advance: Callable[[], None],
    report: Report,
) -> None:  # fmt: skip
    """Runs that begin an output together draw different seeds, so all but the first then measure twice."""
    mark, (dirac, second), found = fingerprint(gauge), recipe.flavours(gauge), None
    settings = recipe.settings(dirac, second)
    stored = output.joined(settings, file, takes_seed)
    while not _suffices(stored, _index(stored, mark), recipe.solver):
        seed = stored.settings["source"]["seed"]
        row, found = replace(recipe, source=replace(recipe.source, seed=seed)).row(dirac, second, advance)
        with results.locked(output.path):
            stored = output.joined(settings, file, takes_seed)
            index = _index(stored, mark)
            if stored.settings["source"]["seed"] == seed and not _suffices(stored, index, recipe.solver):
                stored.put({"file": str(file), "fingerprint": mark} | row, index)
                output.write(stored)
                break
    report(file, dirac, found)


def _check_fields(paths: list[Path], output: Path, size: Sequence[int] | None) -> None:
    """By their headers, before any work."""
    first = None
    for path in paths:
        disk.check_distinct(output, path, "a gauge field")
        found = size_of(path, size)
        if found != (first := first or found):
            raise InputError(
                f"{path} is a field on {spelled(found)}, and {paths[0]} on {spelled(first)}; list one ensemble"
            )


def measure_fields(
    files: Sequence[str | os.PathLike[str]], output: str | os.PathLike[str], quark: dict[str, Any], *,
    second: dict[str, Any] | None = None, source: Source | None = None, sink: Smearing | None = None,
    momenta: Sequence[Sequence[int]] = (), solver: Solver | None = None, ca: float | None = None,
    flow_time: float | None = None, flow_step: float = 0.04, field: dict[str, Any] | None = None,
    plot: str | os.PathLike[str] | None = None, force: bool = False, advance: Callable[[], None] = lambda: None,
    report: Report = lambda file, dirac, found: None,
) -> Averages:  # fmt: skip
    """What `lattice measure` does: adds the fields that `output` lacks, and gives the `Averages` of all that it has.

    `quark` has keywords for `Dirac`, `second` those that differ for the antiquark, and `field` those for `read_gauge`.
    `ca` is by default the output's, or 0. `advance` follows each solve. `report(file, dirac, mesons)` follows each
    file, with no result if its field was there already.
    """
    if isinstance(files, str | os.PathLike) or not (paths := list(map(Path, files))):
        raise InputError(f"give a list of gauge fields' files, not {files!r}")
    target = _Output(Path(output), force, None if ca is None else real_number(ca, "ca"))
    source, drawn = source or Source(), None if plot is None else Path(plot)
    field = dict[str, Any](solver=solver) | (field or {})
    check_smearing(sink, "sink")
    flow_times(flow_time or 0, flow_step)
    disk.check_target(target.path, overwrite=True)
    _check_fields(paths, target.path, field.get("size"))
    target.read()  # so that a foreign file is refused at once
    if drawn:
        target.check_plot(drawn)
    takes_seed = source.kind == "stochastic" and source.seed is None
    if takes_seed or source.kind != "stochastic":
        source = replace(source, seed=fresh_seed() if takes_seed else None)
    recipe = Recipe(quark, second, source, sink, checked_momenta(momenta), solver or Solver(), flow_time, flow_step)
    for path in paths:
        _measure(path, read_gauge(path, **field), recipe, target, takes_seed, advance, report)
    return target.finish(recipe.solver, drawn)
