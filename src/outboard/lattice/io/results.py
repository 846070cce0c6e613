"""The HDF5 file of an ensemble's measurements. It is replaced whole after each field, so a crash loses only one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.io import disk
from outboard.plumbing import files, hdf5

FORMAT, VERSION = "outboard-lattice-measurements", 1
_ROWS = "file", "digest", "fingerprint", "plaquette", "correlators", "iterations", "residual", "norm", "seconds"
_FLOW_ROWS = "flow_times", "flow_energy", "flow_charge"
_AXES = {"fingerprint": 1, "correlators": 3} | dict.fromkeys(_FLOW_ROWS, 1)  # of a field's item, where it has any
_SETTINGS = {"size", "group", "boundary", "quark", "second", "source", "sink", "momenta", "flow_time", "ca"}
_SOURCE, _SMEARING = {"kind", "site", "hits", "seed", "smearing"}, {"width", "link_steps", "rho"}


@dataclass
class Results:
    """`rows[name]` has an item for each field, in the order in which they were first measured."""

    settings: dict[str, Any]
    rows: dict[str, list[Any]] = field(default_factory=dict)
    plots: list[str] = field(default_factory=list)  # the SHA-256 of those that were drawn from it

    def put(self, row: dict[str, Any], index: int | None) -> None:
        """At `index`, or with None after the last."""
        for name, value in row.items():
            if index is None:
                self.rows.setdefault(name, []).append(value)
            else:
                self.rows[name][index] = value


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Whoever reads the file in order to write it holds this lock."""
    import filelock  # slow to import

    with ExitStack() as first_rank:

        def acquire() -> None:
            with files.explained("lock", path):
                first_rank.enter_context(filelock.FileLock(f"{disk.destination(path)}.lock"))

        on_first_rank(acquire)
        yield


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with hdf5.reading(path) as file:
            yield file
    except hdf5.Unreadable as error:
        raise InputError(f"{path} is not a whole file of `outboard lattice measure` ({error})") from None


def _has_all_parts(settings: Any) -> bool:
    if not (_SETTINGS <= settings.keys() and _SOURCE <= settings["source"].keys()):
        return False
    quark, smearings = settings["quark"], (settings["source"]["smearing"], settings["sink"])
    is_alike = (settings["second"] or quark).keys() == quark.keys()
    return is_alike and all(each is None or _SMEARING <= each.keys() for each in smearings)


def read(path: Path) -> Results | None:
    """None if there is no file."""

    def load() -> Results | None:
        if not path.exists():
            return None
        with _opened(path) as file:
            if (found := (file.attrs["format"], file.attrs["version"])) != (FORMAT, VERSION):
                raise ValueError(f"it is {found[0]} of version {found[1]}, and this outboard reads version {VERSION}")
            settings, rows = json.loads(file.attrs["settings"]), {}
            if not _has_all_parts(settings):
                raise ValueError("some of its settings are missing")
            for name in _ROWS + _FLOW_ROWS * (settings["flow_time"] is not None):
                if (data := file["fields"][name]).ndim != 1 + _AXES.get(name, 0):
                    raise ValueError(f"`{data.name}` has the shape {data.shape}")
                rows[name] = list((data.asstr() if data.dtype.kind == "O" else data)[...])
            if len({len(each) for each in rows.values()}) != 1:
                raise ValueError("some of its rows are missing")
            return Results(settings, rows, file.attrs["plots"].split())

    return on_first_rank(load)


def _carry_over(old: Any, new: Any) -> None:
    """Whatever a group or a dataset has that the new one lacks, which is what its user added."""
    import h5py

    for name in old.attrs.keys() - new.attrs.keys():
        new.attrs.create(name, old.attrs[name], dtype=old.attrs.get_id(name).dtype)
    for name in old if isinstance(old, h5py.Group) and isinstance(new, h5py.Group) else ():
        if name in new:
            _carry_over(old[name], new[name])
        elif isinstance(link := old.get(name, getlink=True), h5py.HardLink):
            old.copy(name, new)
        else:
            new[name] = link


def write(path: Path, results: Results, summary: dict[str, Host | list[str]], *, anew: bool) -> None:
    """Unless it starts `anew`, the file keeps all else that it has."""
    import h5py

    def store() -> None:
        with (
            files.explained("write", path),
            files.replacing(disk.destination(path)) as draft,
            hdf5.writing(draft) as file,
        ):
            file.attrs.update(format=FORMAT, version=VERSION, settings=json.dumps(results.settings))
            file.attrs["plots"] = " ".join(results.plots)
            for name, values in ({f"fields/{name}": rows for name, rows in results.rows.items()} | summary).items():
                is_text = np.asarray(values).dtype.kind == "U"
                file.create_dataset(name, data=values, dtype=h5py.string_dtype() if is_text else None)
            if path.exists() and not anew:
                shutil.copymode(path, draft)
                with _opened(path) as old:
                    _carry_over(old, file)

    on_first_rank(store)
