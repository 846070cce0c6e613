"""Makes a run's output folder. Rank 0 makes it and writes to it; every rank learns the outcome."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import outboard as ob
from outboard.errors import InputError

T = TypeVar("T")


def on_first_rank(work: Callable[[], T]) -> T:
    """Runs `work` on rank 0 alone, and gives every rank its value or its error."""
    outcome: T | InputError | None = None
    if ob.ranks().rank == 0:
        try:
            outcome = work()
        except InputError as error:
            outcome = error
        except OSError as error:
            outcome = InputError(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")
    outcome = ob.ranks().gather(outcome)[0]
    if isinstance(outcome, InputError):
        raise outcome
    return outcome  # type: ignore[return-value]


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
        folder.mkdir(parents=True)

    on_first_rank(make)
    try:
        yield
    finally:
        remove_if_empty(folder)
