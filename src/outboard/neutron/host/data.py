"""What components put out with DETECTOR_OUT, as monitors."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from outboard.errors import InputError
from outboard.neutron.results import Axis, Monitor, Numbers


@dataclass(frozen=True)
class DataSet:
    """`author` is the instance that put it out, from 1, or 0 for the instrument. Only `sums` grow with the rays."""

    author: int
    monitor: Monitor
    sums: bool


class Outline(NamedTuple):
    """A data set but for its numbers. `batch` is the one after which it was drafted."""

    component: str
    filename: str
    columns: int
    rows: int
    author: int
    batch: int


def outline(items: Sequence[Any]) -> Outline:
    columns, rows, _, author, batch = map(int, items[7][7:])
    return Outline(items[0], _file_name(items[2]), columns, rows, author, batch)


def _file_name(given: str) -> str:
    return f"{given}.dat" if given and "." not in given else given


def read(kind: str, items: Sequence[Any], is_draft: bool = False) -> DataSet:
    component, title, filename, xvar, xlabel, yvar, ylabel, numbers, *arrays = items
    x, y, z, xmin, xmax, ymin, ymax = map(float, numbers[:7])
    nx, ny, transposed, author = map(int, numbers[7:11])
    filename = _file_name(filename)
    counts, weights, squares = (
        np.full((ny, nx), absent) if flat is None else flat.reshape(ny, nx) if transposed else flat.reshape(nx, ny).T
        for flat, absent in zip(arrays, (1.0, 0.0, 0.0), strict=True)
    )
    if kind == "events":
        return DataSet(author, _events(component, title, filename, (x, y, z), weights, ylabel.split()), True)
    if (broken := ~np.isfinite(counts + weights + squares)).any() and not is_draft:
        print(f"{component}: {broken.sum()} bins hold NaN or infinity, and count as empty.", file=sys.stderr)
    axes = tuple(a for a in (Axis(xvar, xlabel, xmin, xmax, nx), Axis(yvar, ylabel, ymin, ymax, ny)) if a.bins > 1)
    shape = tuple(axis.bins for axis in reversed(axes))
    counts, weights, squares = (np.where(broken, 0.0, each).reshape(shape) for each in (counts, weights, squares))
    label = ylabel if len(axes) == 1 else "Signal per bin" if axes else "Intensity"
    monitor = Monitor(component, title, filename, axes, counts, weights, squares, label, (x, y, z))
    return DataSet(author, monitor, arrays[0] is not None)


def _events(
    component: str, title: str, filename: str, position: tuple[float, float, float], table: Any, columns: list[str]
) -> Monitor:
    names = tuple(columns if len(columns) == table.shape[1] else (f"c{k}" for k in range(table.shape[1])))
    empty = np.zeros(())
    listed = Monitor(component, title, filename, (), empty, empty, empty, position=position, columns=names)
    return _with_events(listed, table)


def _weight_column(monitor: Monitor) -> int | None:
    return next((k for k, name in enumerate(monitor.columns) if name in ("p", "I")), None)


def _with_events(monitor: Monitor, table: Any) -> Monitor:
    column = _weight_column(monitor)
    p = np.zeros(0) if column is None else table[:, column]
    totals = [np.array(float(total)) for total in (len(table), p.sum(), (p**2).sum())]
    return replace(monitor, events=table, rays=totals[0], intensity=totals[1], squares=totals[2])


def merge(own: Sequence[DataSet], others: Sequence[Sequence[DataSet]]) -> list[DataSet]:
    """Histograms are sums over the ranks already. The parts of an event list, from any rank, are joined."""
    lists: dict[tuple[str, str], list[DataSet]] = {}
    for part in (part for rank in others for part in rank):
        lists.setdefault((part.monitor.component, part.monitor.filename), []).append(part)
    joined = [
        replace(parts[0], monitor=_with_events(parts[0].monitor, np.concatenate([_rows(p.monitor) for p in parts])))
        for parts in lists.values()
    ]
    return sorted([*joined, *own], key=lambda each: each.author or sys.maxsize)


def _rows(monitor: Monitor) -> Any:
    return monitor.events


def check_axes(ranks: Sequence[Sequence[tuple[str, tuple[Axis, ...]]]]) -> None:
    for first, *others in zip(*ranks, strict=True):
        if any(repr(other) != repr(first) for other in others):
            raise InputError(f"{first[0]} chose different limits on each rank. Give it limits, or run on one rank.")


def weights(monitor: Monitor) -> Numbers:
    """Of an event list's rows."""
    column = _weight_column(monitor)
    return np.zeros(len(_rows(monitor))) if column is None else _rows(monitor)[:, column]


def scaled(monitor: Monitor, factor: float) -> Monitor:
    monitor = replace(
        monitor,
        honest_error=monitor.honest_error and monitor.honest_error * factor,
        measured_error=None if monitor.measured_error is None else monitor.measured_error * factor,
    )
    if monitor.events is None:
        return replace(monitor, intensity=monitor.intensity * factor, squares=monitor.squares * factor**2)
    table = monitor.events.copy()
    if (column := _weight_column(monitor)) is not None:
        table[:, column] *= factor
    return _with_events(monitor, table)
