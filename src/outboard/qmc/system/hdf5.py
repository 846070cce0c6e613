"""Reads parts of an HDF5 file into NumPy arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

MAX_BYTES = 2**31  # of a dataset, unless the file is as large


class Unreadable(ValueError):
    pass


def read(path: Path, names: Sequence[str], attributes: Sequence[str] = ()) -> dict[str, Any]:
    """Those that exist. A dataset gives an array, a group a dictionary, and a name with slashes nested dictionaries."""
    import h5py

    most = max(path.stat().st_size, MAX_BYTES)

    def content(item: Any) -> Any:
        if isinstance(item, h5py.Group):
            return {name: content(item[name]) for name in item}
        if item.nbytes > most:
            raise ValueError(f"`{item.name}` is larger than {most} bytes")
        return np.asarray(item[()])

    try:
        if not h5py.is_hdf5(path):
            raise ValueError("it is not an HDF5 file")
        with h5py.File(path, "r", locking=False) as file:
            found = {name: file.attrs[name] for name in attributes if name in file.attrs}
            found = {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}
            for name in filter(file.__contains__, names):
                group, _, leaf = name.rpartition("/")
                (found.setdefault(group, {}) if group else found)[leaf] = content(file[name])
    except Exception as error:  # h5py raises every kind
        raise Unreadable(str(error) or type(error).__name__) from None
    return found
