"""HDF5 files, opened so that a damaged heap does not hang the library, and a full disk does not crash it."""

import io
import os
import struct
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import OutboardError

MAX_BYTES = 2**31  # of a dataset, unless the file is as large
_HEAP = b"GCOL\1\0\0\0"
_HEADER = struct.Struct("<H6xQ")  # an object's number and size; the heap's own size stands likewise


class Unreadable(ValueError):
    pass


class _Watchful(io.BufferedReader):
    """Strings lie in heaps with no checksum. HDF5 steps through one by its objects' sizes, for ever if a step is 0."""

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer)
        if count >= _HEADER.size and memoryview(buffer)[: len(_HEAP)] == _HEAP:
            at, end = start + _HEADER.size, start + _HEADER.unpack_from(buffer)[1]
            while at + _HEADER.size <= end:
                number, size = _HEADER.unpack(os.pread(self.fileno(), _HEADER.size, at))
                step = _HEADER.size + -(-size // 8) * 8 if number else size  # object 0 is the free space
                if not 0 < step <= end - at:
                    raise OSError(f"the heap of strings at byte {start} is damaged")
                at += step
        return count


class _Forgiving(io.FileIO):
    """HDF5 crashes once a write has failed. So it is never told: the first failure is kept for afterwards."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


def _opened(stream: io.IOBase, mode: str, **options: Any) -> Any:
    """A failed opening leaves a handle on `stream` in h5py's frames. If that outlives Python, HDF5 crashes at exit."""
    import h5py

    try:
        return h5py.File(stream, mode, **options)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise


@contextmanager
def writing(draft: Path, **options: Any) -> Iterator[Any]:
    """An `h5py.File` in an empty file, as `files.replacing` gives one. Raises OSError."""
    with _Forgiving(draft, "r+") as stream:
        try:
            with _opened(stream, "w", **options) as file:
                yield file
        finally:
            if stream.failure:
                raise stream.failure


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """An `h5py.File`. Any failure in the block is taken for the file's, and becomes `Unreadable`."""
    import h5py

    try:
        with _Watchful(io.FileIO(path)) as stream:
            if not h5py.is_hdf5(path):
                raise ValueError("it is not an HDF5 file")
            with _opened(stream, "r") as file:
                yield file
    except OutboardError:
        raise
    except Exception as error:  # h5py raises every kind
        detail = str(error).strip("'\".") or type(error).__name__
        is_missing = isinstance(error, KeyError) and " " not in detail
        raise Unreadable(f"it has no `{detail}`" if is_missing else detail) from None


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

    with reading(path) as file:
        found = {name: file.attrs[name] for name in attributes if name in file.attrs}
        found = {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}
        for name in filter(file.__contains__, names):
            group, _, leaf = name.rpartition("/")
            (found.setdefault(group, {}) if group else found)[leaf] = content(file[name])
    return found
