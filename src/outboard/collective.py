"""Work that one rank does for all, or that may fail on some ranks only. Every rank must make the same calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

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
