"""Reads HDF5 in a child process, since a damaged file can crash the HDF5 library, or keep it busy for ever."""

import faulthandler
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

MAX_BYTES = 2**31  # of a dataset, unless the file is as large
_CPU_SECONDS, _BYTES_PER_SECOND = 3, 10**7  # the patience: so long, and longer for a large file


class Unreadable(ValueError):
    pass


def read(path: Path, names: Sequence[str], attributes: Sequence[str] = ()) -> dict[str, Any]:
    """Those that exist. A dataset gives an array, a group a dictionary, and a name with slashes nested dictionaries."""
    import h5py  # noqa: F401 - here, so that it is imported once

    size = path.stat().st_size
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child needs no other thread
        child = os.fork()
    if not child:
        _answer(writing, path, size, names, attributes)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            found: dict[str, Any] | Unreadable = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        found = Unreadable("the HDF5 library cannot get through it")
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    if isinstance(found, Unreadable):
        raise found
    return found


def _answer(pipe: int, path: Path, size: int, names: Sequence[str], attributes: Sequence[str]) -> NoReturn:
    try:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI's and libc's reports of a crash
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS + size / _BYTES_PER_SECOND)
        found: object
        try:
            found = _read(path, max(size, MAX_BYTES), names, attributes)
        except Exception as error:  # h5py raises every kind
            found = Unreadable(str(error) or type(error).__name__)
        with open(pipe, "wb") as file:
            pickle.dump(found, file, protocol=5)
    finally:
        os._exit(0)


def _read(path: Path, most: int, names: Sequence[str], attributes: Sequence[str]) -> dict[str, Any]:
    import h5py

    def content(item: Any) -> Any:
        if isinstance(item, h5py.Group):
            return {name: content(item[name]) for name in item}
        if item.nbytes > most:
            raise ValueError(f"`{item.name}` is larger than {most} bytes")
        return np.asarray(item[()])

    if not h5py.is_hdf5(path):
        raise ValueError("it is not an HDF5 file")
    with h5py.File(path, "r", locking=False) as file:
        found = {name: file.attrs[name] for name in attributes if name in file.attrs}
        for name in filter(file.__contains__, names):
            group, _, leaf = name.rpartition("/")
            (found.setdefault(group, {}) if group else found)[leaf] = content(file[name])
    return found
