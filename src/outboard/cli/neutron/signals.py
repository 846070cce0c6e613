"""What signals do to a run, and how it outlives its terminal."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

_REQUESTS = signal.SIGUSR1, signal.SIGUSR2


@contextlib.contextmanager
def ignoring_requests() -> Iterator[None]:
    """Around a run, SIGUSR1 and SIGUSR2 have nothing to ask for. The programs that we start ignore them too."""
    earlier = {number: signal.signal(number, signal.SIG_IGN) for number in _REQUESTS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def leave_requests_to_main_thread() -> None:
    """So they miss the programs that this thread starts, though mpirun sends them to a rank's whole process group."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _REQUESTS)


@contextlib.contextmanager
def handled(stop: Callable[[int], None], tell: Callable[[], None], save: Callable[[], None]) -> Iterator[None]:
    """A run started by `nohup` goes on ignoring SIGHUP."""
    stopping = [signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)]
    earlier = {number: signal.signal(number, lambda number, frame: stop(number)) for number in stopping}
    earlier[signal.SIGUSR1] = signal.signal(signal.SIGUSR1, lambda *_: tell())
    earlier[signal.SIGUSR2] = signal.signal(signal.SIGUSR2, lambda *_: save())
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Outliving:
    """A stream that writes to nowhere once its reader has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)


@contextlib.contextmanager
def outliving_readers() -> Iterator[None]:
    """A closed terminal or pipe must not keep a run from writing its folder."""
    streams: list[Any] = [_Outliving(sys.stdout), _Outliving(sys.stderr)]
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        yield
