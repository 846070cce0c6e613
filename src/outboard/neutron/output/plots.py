"""Draws an output folder to PNG files."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, FigureBase

from outboard.neutron.beam import events
from outboard.neutron.output.keys import INDEX, NEXUS
from outboard.neutron.output.reading import is_nexus, read_scan, runs_in, scan_table
from outboard.neutron.results import Monitor, Numbers, Result
from outboard.plumbing import files

_MAX_EVENT_PANELS = 16
_EVENT_BINS = 50
_MAX_IN_OVERVIEW = 24


def plot_folder(folder: str | Path, into: str | Path | None = None, *, log: bool = False) -> list[Path]:
    """Draws every monitor to `NAME.png` beside its data file, or under `into`. Returns the pictures' paths.

    For a scan it draws each monitor's intensity along the scan, and then the monitors of every point. Where
    one folder has several runs, the pictures of each go to `entry1`, `entry2` and so on.
    """
    source = Path(folder)
    target = source if into is None else Path(into)
    table = scan_table(source)
    has_rows = table and table.is_file() and table.stat().st_size  # McStas's NeXus scans have none
    written = _save(_scan_figures(source, log), target) if has_rows else []
    if table and not is_nexus(source):
        points = (child for child in source.iterdir() if child.name.isdecimal())
        for point in sorted(points, key=lambda child: int(child.name)):
            if (point / INDEX).is_file() or (point / NEXUS).is_file():
                written += plot_folder(point, target / point.name, log=log)
        return written
    runs = runs_in(source)
    for number, read in enumerate(runs, 1):
        written += _save(_monitor_figures(read(), log), target / f"entry{number}" if len(runs) > 1 else target)
    return written


def overview(result: Result) -> bytes:
    """A PNG picture of a run's first data sets."""
    shown = result.data[:_MAX_IN_OVERVIEW]
    columns = min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure, picture = Figure(figsize=(4.4 * columns, 3.4 * rows), dpi=80, layout="constrained"), io.BytesIO()
    for monitor, panel in zip(shown, figure.subfigures(rows, columns, squeeze=False).flat, strict=False):
        _draw_monitor(panel, monitor, log=False)
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _save(figures: Iterator[tuple[str, Figure]], target: Path) -> list[Path]:
    written: list[Path] = []
    for name, figure in figures:
        stem = re.sub(r"[^\w.,+-]", "_", name)
        path = target / f"{stem}.png"
        if path in written:
            path = target / f"{stem}_{len(written)}.png"
        with files.explained("write", path, "Name another folder with --output."):
            target.mkdir(parents=True, exist_ok=True)
            with files.replacing(path) as draft:
                figure.savefig(draft, format="png")
        written.append(path)
    return written


def _plain(text: str) -> str:
    """Keeps a user's `$` from starting Matplotlib's mathematics."""
    return text.replace("$", r"\$").replace("[AA", "[Å").replace("[Angs]", "[Å]").replace(r"\gms", "µs")


def _figure() -> Figure:
    figure = Figure(figsize=(6.4, 4.8), dpi=110)
    figure.subplots_adjust(left=0.15, top=0.86)
    return figure


def _curve(axes: Axes, x: Numbers, y: Numbers, error: Numbers, style: str, log: bool) -> None:
    axes.errorbar(x, y, np.abs(error), fmt=style, elinewidth=0.6, markersize=4)
    if log and (y > 0).any():
        axes.set_yscale("log")


def _monitor_figures(result: Result, log: bool) -> Iterator[tuple[str, Figure]]:
    for monitor in result.data:
        figure = _figure()
        if monitor.events is not None:
            figure.subplots_adjust(hspace=0.7, wspace=0.4)
        _draw_monitor(figure, monitor, log)
        yield monitor.filename or monitor.component, figure


def _draw_monitor(figure: FigureBase, monitor: Monitor, log: bool) -> None:
    if monitor.events is None:
        totals = f"I = {monitor.I:.4g} ± {monitor.ERR:.2g}, N = {monitor.N:g}"
        _draw(figure, monitor, log)
    else:
        totals = f"{len(monitor.events)} events"
        _draw_events(figure, monitor.events, monitor.columns)
    figure.suptitle(_plain(f"{monitor.component}: {monitor.title[:60]}\n{totals}"), fontsize=10)


def _draw(figure: FigureBase, monitor: Monitor, log: bool) -> None:
    axes, intensity = figure.add_subplot(), monitor.intensity
    if not monitor.axes:
        axes.bar([monitor.component], [monitor.I], yerr=[abs(monitor.ERR)], width=0.3)
        axes.set(xlim=(-1, 1), ylabel=_plain(monitor.label))
    elif len(monitor.axes) == 1:
        _curve(axes, monitor.axes[0].centres, intensity, monitor.error, "-", log)
        axes.set(xlabel=_plain(monitor.axes[0].label), ylabel=_plain(monitor.label))
    else:
        x, y = monitor.axes
        edges = (x.low, x.high, y.low, y.high)
        is_drawable = np.isfinite(edges).all() and x.low != x.high and y.low != y.high
        norm = LogNorm() if log and (intensity > 0).any() else None
        extent = edges if is_drawable else None
        image = axes.imshow(intensity, origin="lower", extent=extent, aspect="auto", norm=norm, interpolation="nearest")
        figure.colorbar(image, label=_plain(monitor.label))
        axes.set(xlabel=_plain(x.label), ylabel=_plain(y.label))


def _draw_events(figure: FigureBase, table: Numbers, columns: tuple[str, ...]) -> None:
    """A histogram of each column, weighted by p."""

    def finite() -> Iterator[Numbers]:
        return (rows for piece in events.pieces(table) if len(rows := piece[np.isfinite(piece).all(axis=1)]))

    shown = [k for k, name in enumerate(columns[: table.shape[1]]) if name != "p"][:_MAX_EVENT_PANELS]
    ends = np.array([end for rows in finite() for end in (rows.min(0), rows.max(0))] or np.zeros((1, table.shape[1])))
    margins = np.maximum(np.abs(ends).max(axis=0) * 1e-9, 1e-12)
    spans = {k: (ends[:, k].min() - margins[k], ends[:, k].max() + margins[k]) for k in shown}
    sums = {k: np.zeros(_EVENT_BINS) for k in shown}
    for rows in finite():
        weights = rows[:, columns.index("p")] if "p" in columns else None
        for k in shown:
            sums[k] += np.histogram(rows[:, k], _EVENT_BINS, spans[k], weights=weights)[0]
    side = int(np.ceil(np.sqrt(len(shown))))
    for panel, k in enumerate(shown, 1):
        axes, name = figure.add_subplot(-(-len(shown) // side), side, panel), columns[k]
        axes.stairs(sums[k], np.linspace(*spans[k], _EVENT_BINS + 1))
        axes.set_xlabel(_plain(name), fontsize=8)
        axes.tick_params(labelsize=6)
        axes.locator_params(axis="x", nbins=3)


def _scan_figures(folder: Path, log: bool) -> Iterator[tuple[str, Figure]]:
    scan = read_scan(folder)
    x, label = scan.values[:, 0], scan.variables[0]
    if len(np.unique(x)) < len(x):  # a grid
        x, label = np.arange(len(x), dtype=float), f"Point of the scan over {', '.join(scan.variables)}"
    order = np.argsort(x)
    for name, intensity, error in scan.curves:
        figure = _figure()
        axes = figure.add_subplot()
        _curve(axes, x[order], intensity[order], error[order], "o-", log)
        axes.set(xlabel=_plain(label), ylabel="Intensity", title=name)
        yield name, figure
