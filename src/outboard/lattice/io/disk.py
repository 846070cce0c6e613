"""Files that all ranks share: each reads and writes only its own rows, and a new file appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import failing_together, on_first_rank
from outboard.errors import InputError
from outboard.lattice.geometry.lattice import Host
from outboard.plumbing import files

_ROWS_AT_ONCE = 1 << 14


@contextmanager
def _together(action: str, path: Path) -> Iterator[None]:
    """A failure of the system on any rank is an InputError on all."""
    with failing_together(), files.explained(action, path):
        yield


def beginning(path: Path, count: int) -> tuple[bytes, int]:
    """The first bytes, and the length."""
    with _together("read", path):
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        with path.open("rb") as file:
            found = file.read(count), file.seek(0, os.SEEK_END)
    return found


def mapped(path: Path, dtype: Any, offset: int, shape: tuple[int, ...]) -> Host:
    """Only the pages that are indexed are read."""
    return np.asarray(np.memmap(path, dtype, "r", offset, shape))


def destination(path: Path) -> Path:
    """The file that a write replaces, so that a symbolic link stays one."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def check_distinct(output: Path, source: Path, role: str) -> None:
    """Refuse an output that would replace a file that is read."""
    if output.exists() and source.exists() and source.samefile(output):
        raise InputError(f"{output} is both {role} and the output; give the output another name")


def check_target(path: Path, overwrite: bool) -> None:
    """Refuse, before any work, a path that cannot or must not be written."""
    with _together("write", path):
        if path.exists() and not (overwrite and path.is_file()):
            raise OSError("it exists; choose another name" + ", or give --force" * path.is_file())
        if not (folder := destination(path).parent).is_dir() or not os.access(folder, os.W_OK):
            raise OSError(f"{folder} is not a folder that can be written")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file beside `path`, which takes its place once every rank has finished."""
    with ExitStack() as first_rank:

        def begin() -> Path:
            with files.explained("write", path):
                return first_rank.enter_context(files.replacing(destination(path)))

        draft = on_first_rank(begin)
        try:
            with _together("write", path):
                yield draft
        except InputError as error:
            raise InputError(str(error).replace(str(draft), str(path))) from None
        with _together("write", path):
            first_rank.close()


def write_rows(path: Path, offset: int, numbers: Host, rows: Host) -> None:
    """Write each row at its number, counted from `offset`. The numbers ascend."""
    starts = np.flatnonzero((np.diff(numbers, prepend=-2) != 1) | (np.arange(len(numbers)) % _ROWS_AT_ONCE == 0))
    with _together("write", path), path.open("r+b") as file:
        for start, stop in zip(starts, [*starts[1:], len(numbers)], strict=False):
            file.seek(offset + int(numbers[start]) * rows[0].nbytes)
            file.write(rows[start:stop].tobytes())
        file.flush()
        os.fsync(file.fileno())


def write_once(path: Path, offset: int, content: bytes) -> None:
    """The first rank writes for all."""
    write_rows(path, offset, np.arange(int(ob.ranks().rank == 0)), np.frombuffer(content, np.uint8)[None])
