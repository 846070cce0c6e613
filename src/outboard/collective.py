"""Sums over ranks, work that one does for all, and errors that all raise. Every rank must make the same calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from outboard.errors import InputError
from outboard.runtime.ranks import ranks

T = TypeVar("T")


@contextmanager
def failing_together() -> Iterator[None]:
    """An InputError on any rank is raised on all."""
    error = None
    try:
        yield
    except InputError as caught:
        error = caught
    if errors := [each for each in ranks().gather(error) if each]:
        raise errors[0]


def on_first_rank(work: Callable[[], T]) -> T:
    """Runs `work` on rank 0 alone, and gives every rank its value or its InputError."""
    with failing_together():
        outcome = [work()] if ranks().rank == 0 else []
    return ranks().gather(outcome)[0][0]


def swap(outgoing: list[Any]) -> list[Any]:
    """Send item r to rank r, and return what each rank sent here."""
    comm = ranks().comm
    return outgoing if comm is None else list(comm.alltoall(outgoing))


def summed(values: Any) -> NDArray[Any]:
    """The sum over ranks, with the same bits on each."""
    mine, comm = np.array(values, ndmin=1), ranks().comm
    if comm is None:
        return mine
    each = np.empty((comm.size, *mine.shape), mine.dtype)
    comm.Allgather(np.ascontiguousarray(mine), each)
    return np.asarray(each.sum(0))


def largest(value: float) -> float:
    """The maximum over ranks; NaN if any is."""
    return float(np.max(ranks().gather(value)))
