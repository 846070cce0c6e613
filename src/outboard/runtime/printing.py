"""Where the lines that kernels print go."""

from collections.abc import Iterator
from contextlib import contextmanager

_trials: list[None] = []  # one for each of the autotuner's that is running


def say(text: str) -> None:
    if not _trials:
        print(text, end="", flush=True)


@contextmanager
def silenced() -> Iterator[None]:
    _trials.append(None)
    try:
        yield
    finally:
        _trials.pop()
