"""Draws an output folder to PNG files."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from outboard.neutron.output.reading import INDEX, SCAN_TABLE, read_folder, read_scan
from outboard.neutron.results import Monitor, Numbers
from outboard.plumbing import files

_MAX_EVENT_PANELS = 16
_EVENT_BINS = 50


def plot_folder(folder: str | Path, into: str | Path | None = None, *, log: bool = False) -> list[Path]:
    """Draws every monitor to `NAME.png` beside its data file, or under `into`. Returns the pictures' paths.

    For a scan it draws each monitor's intensity along the scan, and then the monitors of every point.
    """
    source = Path(folder)
    target = source if into is None else Path(into)
    is_scan = (source / SCAN_TABLE).is_file()
    written: list[Path] = []
    for name, figure in _scan_figures(source, log) if is_scan else _monitor_figures(source, log):
        stem = re.sub(r"[^\w.,+-]", "_", name)
        path = target / f"{stem}.png"
        if path in written:
            path = target / f"{stem}_{len(written)}.png"
        with files.explained("write", path, "Name another folder with --output."):
            target.mkdir(parents=True, exist_ok=True)
            with files.replacing(path) as draft:
                figure.savefig(draft, format="png")
        written.append(path)
    points = (child for child in source.iterdir() if is_scan and child.name.isdecimal() and (child / INDEX).is_file())
    for point in sorted(points, key=lambda child: int(child.name)):
        written += plot_folder(point, target / point.name, log=log)
    return written


def _plain(text: str) -> str:
    """Keeps a user's `$` from starting Matplotlib's mathematics."""
    return text.replace("$", r"\$").replace("[AA", "[Å").replace("[Angs]", "[Å]")


def _figure() -> Figure:
    figure = Figure(figsize=(6.4, 4.8), dpi=110)
    figure.subplots_adjust(left=0.15, top=0.86)
    return figure


def _curve(axes: Axes, x: Numbers, y: Numbers, error: Numbers, style: str, log: bool) -> None:
    axes.errorbar(x, y, np.abs(error), fmt=style, elinewidth=0.6, markersize=4)
    if log and (y > 0).any():
        axes.set_yscale("log")


def _monitor_figures(folder: Path, log: bool) -> Iterator[tuple[str, Figure]]:
    for monitor in read_folder(folder).data:
        figure = _figure()
        if monitor.events is None:
            totals = f"I = {monitor.I:.4g} ± {monitor.ERR:.2g}, N = {monitor.N:g}"
            _draw(figure, monitor, log)
        else:
            totals = f"{len(monitor.events)} events"
            _draw_events(figure, monitor.events, monitor.columns)
        figure.suptitle(_plain(f"{monitor.component}: {monitor.title[:60]}\n{totals}"), fontsize=10)
        yield monitor.filename or monitor.component, figure


def _draw(figure: Figure, monitor: Monitor, log: bool) -> None:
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


def _draw_events(figure: Figure, events: Numbers, columns: tuple[str, ...]) -> None:
    """A histogram of each column, weighted by p."""
    named = dict(zip(columns, events[np.isfinite(events).all(axis=1)].T, strict=False))
    weights = named.pop("p", None)
    side = int(np.ceil(np.sqrt(min(len(named), _MAX_EVENT_PANELS))))
    figure.subplots_adjust(hspace=0.7, wspace=0.4)
    for panel, name in enumerate(list(named)[:_MAX_EVENT_PANELS], 1):
        axes = figure.add_subplot(side, side, panel)
        margin = max(np.abs(named[name]).max(initial=0.0) * 1e-9, 1e-12)
        span = (named[name].min() - margin, named[name].max() + margin) if len(named[name]) else None
        axes.hist(named[name], _EVENT_BINS, range=span, weights=weights, histtype="step")
        axes.set_xlabel(_plain(name), fontsize=8)
        axes.tick_params(labelsize=6)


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
