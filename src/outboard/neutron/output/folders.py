"""Makes a run's output folder. Rank 0 makes it and writes to it; every rank learns the outcome."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.plumbing import files


def require_new(folder: Path) -> None:
    if os.path.lexists(folder):
        raise InputError(f"{folder} already exists, and a run never writes over one. Name a new folder with -d.")


def dated_folder(prefix: str, suffix: str | None = None) -> Path:
    """`prefix_date_time`, numbered if another run took that in the same second."""
    if suffix is not None:
        return Path(f"{prefix}_{suffix}")
    name = stem = f"{prefix}_{time.strftime('%Y%m%d_%H%M%S')}"
    number = 0
    while os.path.lexists(name):
        number += 1
        name = f"{stem}_{number}"
    return Path(name)


def remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


@contextlib.contextmanager
def new_folder(folder: Path | None) -> Iterator[None]:
    """If the run fails before it has written anything, the folder is removed again."""
    if folder is None:
        yield
        return

    def make() -> None:
        require_new(folder)
        with files.explained("write", folder, "Name another folder with -d."):
            folder.mkdir(parents=True)

    on_first_rank(make)
    try:
        yield
    finally:
        remove_if_empty(folder)
