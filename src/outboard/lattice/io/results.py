"""The HDF5 file of an ensemble's measurements. It is replaced whole after each field, so a crash loses only one."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.lattice.geometry.lattice import Host
from outboard.plumbing import files

FORMAT, VERSION = "outboard-lattice-measurements", 1


@dataclass
class Results:
    """`rows[name]` has an item for each field, in the order in which they were measured."""

    settings: dict[str, Any]
    rows: dict[str, list[Any]] = field(default_factory=dict)

    def add(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            self.rows.setdefault(name, []).append(value)


def read(path: Path) -> Results | None:
    """None if there is no file."""
    import h5py

    def load() -> Results | None:
        if not path.exists():
            return None
        try:
            with h5py.File(path, "r") as file:
                if (found := (file.attrs["format"], file.attrs["version"])) != (FORMAT, VERSION):
                    raise ValueError(
                        f"it is {found[0]} of version {found[1]}, and this outboard reads version {VERSION}"
                    )
                rows = {
                    name: list((data.asstr() if name == "file" else data)[...]) for name, data in file["fields"].items()
                }
                if len({len(each) for each in rows.values()}) != 1 or not rows.keys() >= {
                    "file",
                    "digest",
                    "correlators",
                }:
                    raise ValueError("some of its rows are missing")
                return Results(json.loads(file.attrs["settings"]), rows)
        except (OSError, LookupError, ValueError, TypeError) as error:
            raise InputError(f"{path} is not a whole file of `outboard lattice measure` ({error})") from None

    return on_first_rank(load)


def write(path: Path, results: Results, summary: dict[str, Host | list[str]]) -> None:
    import h5py

    def store() -> None:
        with files.explained("write", path), files.replacing(path) as draft, h5py.File(draft, "w") as file:
            file.attrs.update(format=FORMAT, version=VERSION, settings=json.dumps(results.settings))
            for name, values in ({f"fields/{name}": rows for name, rows in results.rows.items()} | summary).items():
                is_text = np.asarray(values).dtype.kind == "U"
                file.create_dataset(name, data=values, dtype=h5py.string_dtype() if is_text else None)

    on_first_rank(store)
