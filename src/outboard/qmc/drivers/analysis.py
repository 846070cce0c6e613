"""Reads finished runs: draws a trace and its reblocking, and extrapolates DMC in the time step."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import files, statistics
from outboard.qmc.drivers import records
from outboard.qmc.drivers.results import Result, long_step
from outboard.qmc.drivers.scalars import read_scalars
from outboard.qmc.hamiltonian.energy import ENERGY, WEIGHT

_PICTURES = ".png", ".pdf", ".svg"
_LEAST_TO_JUDGE = 32  # blocks, for a transient to be told from noise
_SHORT = ["it is short for its correlation time, so its error bar is rough. Make it longer"]


@dataclass(frozen=True)
class Plot:
    """What a picture shows.

    Attributes:
        energy, error: The mean, and its standard error.
        blocks, equilibration_blocks: How many count, and how many were dropped.
        reblocking: The error for each size of group.
        file: The picture's path.
    """

    energy: float
    error: float
    blocks: int
    equilibration_blocks: int
    reblocking: list[statistics.Level]
    file: str


@dataclass(frozen=True)
class Extrapolation:
    """A straight line through the energies at several time steps.

    Attributes:
        energy, error: Its value at a time step of zero.
        slope, chi_squared: Of the fit.
        points: Each a time step, an energy and its error.
        reliable, notes: Whether every run is reliable, and which is not.
    """

    energy: float
    error: float
    slope: float
    chi_squared: float
    points: list[tuple[float, float, float]]
    reliable: bool
    notes: list[str]


def _trace(path: Path) -> tuple[np.ndarray, np.ndarray, int]:
    """Energies, weights, and how many of them are equilibration."""
    if path.suffix.lower() == ".h5":
        progress = records.read_run(path).progress
        energies, weights = (np.array([row[k] for row in progress.history]) for k in (ENERGY, WEIGHT))
        start = progress.start
    else:
        (energies, weights), start = read_scalars(path), None
    if len(energies) < 2:
        raise InputError(f"{path} has fewer than two blocks, so there is nothing to draw yet")
    if start is None or start > len(energies) - 2:
        start = statistics.transient(energies) if len(energies) >= _LEAST_TO_JUDGE else 0
        rest = statistics.estimate(energies[start:], weights[start:])
        noise = rest.error * ((len(energies) - start) / max(1, start)) ** 0.5
        if start and abs(energies[:start].mean() - rest.mean) < 4 * noise:  # it is no more than a fluctuation
            start = 0
    return energies, weights, start


def plot(run: str | Path, output: str | Path | None = None) -> Plot:
    """Draw a run's energies and their reblocking, from its checkpoint or any scalar.dat, as PNG, PDF or SVG.

    Returns a `Plot`.
    """
    path = Path(run)
    energies, weights, start = _trace(path)
    picture = Path(output) if output else path.with_name(path.stem.removesuffix(".scalar") + ".png")
    if picture.suffix.lower() not in _PICTURES:
        raise InputError(f"--output {picture} must end in one of {', '.join(_PICTURES)}")
    counted = energies[start:], weights[start:]
    found, levels = statistics.estimate(*counted), statistics.reblock(*counted)
    records.require_writable(picture)
    image = _draw(path.name, energies, start, found, levels, picture.suffix[1:].lower())
    files.write(picture, image, records.ELSEWHERE)
    return Plot(found.mean, found.error, len(energies) - start, start, levels, str(picture))


def _draw(
    title: str,
    energies: np.ndarray,
    start: int,
    found: statistics.SeriesMean,
    levels: list[statistics.Level],
    kind: str,
) -> bytes:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(11, 4), layout="constrained"), io.BytesIO()
    figure.suptitle(f"{title}: {found.mean:.6f} ± {found.error:.6f} hartree", parse_math=False)
    trace, errors = figure.subplots(1, 2, width_ratios=(2, 1))
    trace.plot(energies, linewidth=0.7, label="block energy")
    trace.axhline(found.mean, color="black", linewidth=1, label="mean")
    if start:
        trace.axvspan(0, start, color="0.9", label="equilibration")
    trace.set(xlabel="Block", ylabel="Energy (hartree)")
    trace.ticklabel_format(useOffset=False)
    sizes, values = [level.size for level in levels], np.array([level.error for level in levels])
    errors.errorbar(sizes, values, values * [level.uncertainty for level in levels], marker="o", capsize=3)
    errors.axhline(found.error, color="black", linewidth=1, label="quoted error")
    errors.axvline(found.level.size, color="0.5", linestyle=":", label="chosen size")
    errors.set_xscale("log", base=2)
    errors.set(xlabel="Blocks in a group", ylabel="Error of the mean (hartree)", ylim=(0, None))
    trace.legend()
    errors.legend()
    figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def extrapolate(runs: Sequence[Result | str | Path]) -> Extrapolation:
    """The `Extrapolation` to a time step of zero, from DMC results or their checkpoints."""
    points: list[tuple[float, float, float]] = []
    kinds, notes = set(), []
    for run in runs:
        if isinstance(run, Result):
            method, point = run.method, (run.time_step, run.energy, run.error)
            kinds.add((run.system, run.jastrow.text() if run.jastrow else ""))
            reasons = [] if run.reliable else [note for note in run.notes if note.startswith("the time step")] or _SHORT
        else:
            saved = records.read_run(Path(run))
            if len(saved.progress.counted) < 2:
                raise InputError(f"{run} has not got past equilibration. Continue it with --restart {run}.")
            found = saved.progress.estimate()
            method, point = saved.plan.method, (saved.progress.time_step, found.mean, found.error)
            kinds.add((saved.system, saved.jastrow))
            reasons = long_step(saved.progress) or _SHORT * (not found.is_reliable)
        if method != "dmc":
            raise InputError(f"run {len(points) + 1} is from {method}, and only DMC has a time-step error")
        if point in points:
            raise InputError(f"run {len(points) + 1} repeats an earlier one. Give each once, or rerun without --seed.")
        points.append(point)
        notes += [f"the extrapolation is unreliable, since run {len(points)} is: {reason}" for reason in reasons]
    if len(kinds) > 1:
        raise InputError(
            "the runs differ in their system or their Jastrow factor. "
            "Give each the same --jastrow, which may be the .h5 file of the first."
        )
    if len({point[0] for point in points}) < 2:
        raise InputError("an extrapolation needs runs at two or more values of --time-step")
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Extrapolation(*statistics.line_at_zero(*np.transpose(points)), sorted(points), not notes, notes)
