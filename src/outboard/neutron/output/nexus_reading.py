"""Reads mccode.h5, whether McStas wrote it or we did."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from outboard.errors import InputError
from outboard.neutron.beam import events
from outboard.neutron.output import keys
from outboard.neutron.results import Monitor, Numbers, Result
from outboard.plumbing import files, hdf5

_MOST_BINS = 2**28


@contextlib.contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Any failure in the block is the file's."""
    with files.explained("read", path, "Name the output folder of a run."):
        path.open("rb").close()
    try:
        with hdf5.reading(path) as file:
            yield file
    except hdf5.Unreadable as error:
        raise InputError(
            f"{path} is damaged or not in McStas's NeXus layout: {error}. Run the instrument again."
        ) from None


def entry_names(file: h5py.File) -> list[str]:
    if not (names := [name for name in file if re.fullmatch(r"entry\d+", name)]):
        raise KeyError("entry1")
    return sorted(names, key=lambda name: int(name[5:]))


def entries(path: Path) -> list[str]:
    with opened(path) as file:
        return entry_names(file)


def read(path: Path, name: str) -> Result:
    with opened(path) as file:
        entry = file[name]
        about, simulation = _keys(entry["instrument"]), entry["simulation"]
        owners = sorted(entry["instrument"].get("components", {}).items())
        groups = [data for _, owner in owners for data in owner.get("output", {}).values()]
        groups = [data for data in groups or entry["data"].values() if "type" in data.attrs]
        counts = (re.match(r"[^/]*", found.get("Ncount") or found.get("ratio", "0")) for found in map(_keys, groups))
        run = {"Ncount": next((count[0] for count in counts if count), "0"), "Seed": "0"} | _keys(simulation)
        given = {key: _text(field[()]) for key, field in simulation.get("Param", {}).items()}
        read = _text(simulation["Data_files"][()]).split("\n") if "Data_files" in simulation else []
        result = keys.result(about["name"], about, run, given, read)
        return replace(result, data=tuple(_monitor(data, path) for data in groups))


def _text(value: Any) -> str:
    first = np.ravel(value)[0] if np.size(value) and not isinstance(value, h5py.Empty) else ""
    return first.decode(errors="replace") if isinstance(first, bytes) else str(first)


def _keys(item: Any) -> dict[str, str]:
    return {name: _text(value).strip() for name, value in item.attrs.items()}


def _monitor(data: Any, path: Path) -> Monitor:
    found = _keys(data)
    monitor = keys.monitor(found)
    if "events" in data:
        listed = replace(monitor, columns=tuple(found["variables"].split()))
        return events.with_events(listed, _events(data["events"], path))
    if "data" not in data or found["type"].startswith("array_0d"):
        return monitor
    sizes = keys.sizes(found)
    if np.prod(sizes, dtype=float) > _MOST_BINS or data["data"].size != np.prod(sizes):
        raise ValueError(f"{data.name} has the shape {data['data'].shape}, but is said to be {found['type']}")
    tables = [
        np.asarray(data[name][()], float).reshape(sizes).T if name in data else np.zeros(sizes[::-1])
        for name in ("data", "errors", "ncount", keys.MCSTAS_ERRORS)
    ]
    return keys.with_bins(monitor, found, *tables)


def _events(stored: Any, path: Path) -> Numbers:
    rows, columns = stored.shape
    if events.is_long(stored.shape) and stored.dtype == float and (offset := stored.id.get_offset()) is not None:
        with path.open("rb") as file:
            return events.mapped(file, offset, (rows, columns))
    spool = events.Spool(columns)
    for part in events.slices(stored.shape):
        spool.add(stored[part])
    return spool.table()
