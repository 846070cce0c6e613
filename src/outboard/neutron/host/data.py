"""What components put out with DETECTOR_OUT, as monitors."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.beam import events
from outboard.neutron.results import Axis, Monitor

Name = tuple[str, str]  # of an event list: its component and file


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
    return replace(listed, events=table)


class Gathering:
    """The data sets that one rank has put out. An event list comes in parts, and long ones wait in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self.histograms: list[DataSet] = []
        self._folder = folder
        self._lists: dict[Name, tuple[DataSet, events.Spool]] = {}

    def add(self, found: DataSet) -> None:
        if (rows := found.monitor.events) is None:
            self.histograms.append(found)
            return
        if (name := _name(found)) not in self._lists:
            self._lists[name] = _emptied(found), events.Spool(rows.shape[1], self._folder)
        self._lists[name][1].add(rows)

    def row_counts(self) -> dict[Name, int]:
        return {name: spool.rows for name, (_, spool) in self._lists.items()}

    def lists(self) -> list[DataSet]:
        """Without their totals."""
        return [
            replace(each, monitor=replace(each.monitor, events=rows.table())) for each, rows in self._lists.values()
        ]


def _name(listed: DataSet) -> Name:
    return listed.monitor.component, listed.monitor.filename


def _emptied(listed: DataSet) -> DataSet:
    return replace(listed, monitor=replace(listed.monitor, events=None))


def merge(histograms: Sequence[DataSet], lists: Sequence[DataSet], folder: Path | None) -> list[DataSet]:
    """Collective. Histograms are sums over the ranks already. The parts of an event list are joined."""
    known = {_name(each): each for rank in ob.ranks().gather(list(map(_emptied, lists))) for each in rank}
    joined = [
        replace(each, monitor=_joined(each.monitor, [part.monitor for part in lists if _name(part) == name], folder))
        for name, each in known.items()
    ]
    return sorted([*joined, *histograms], key=lambda each: each.author or sys.maxsize)


def _joined(listed: Monitor, parts: Sequence[Monitor], folder: Path | None) -> Monitor:
    tables = [part.events for part in parts if part.events is not None]
    if ob.ranks().size == len(tables) == 1:
        return events.with_events(listed, tables[0])
    return events.joined(listed, (piece for table in tables for piece in events.pieces(table)), folder)


def check_axes(ranks: Sequence[Sequence[tuple[str, tuple[Axis, ...]]]]) -> None:
    for first, *others in zip(*ranks, strict=True):
        if any(repr(other) != repr(first) for other in others):
            raise InputError(f"{first[0]} chose different limits on each rank. Give it limits, or run on one rank.")


def scaled(monitor: Monitor, factor: float, folder: Path | None) -> Monitor:
    monitor = replace(
        monitor,
        honest_error=monitor.honest_error and monitor.honest_error * factor,
        measured_error=None if monitor.measured_error is None else monitor.measured_error * factor,
    )
    monitor = replace(monitor, intensity=monitor.intensity * factor, squares=monitor.squares * factor**2)
    if monitor.events is None or (column := events.weight_column(monitor)) is None:
        return monitor
    spool = events.Spool(len(monitor.columns), folder)
    for piece in events.pieces(monitor.events):
        spool.add(piece * np.where(np.arange(piece.shape[1]) == column, factor, 1.0))
    return replace(monitor, events=spool.table())
