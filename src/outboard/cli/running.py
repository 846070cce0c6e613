"""What the commands that compute share: the device, the profile, progress, and ending promptly on Ctrl-C."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import outboard as ob

T = TypeVar("T")
DeviceOption = Annotated[
    str | None, typer.Option("--device", help="Where to run.", show_default="OUTBOARD_DEVICE, else the best usable")
]
ThreadsOption = Annotated[
    int | None, typer.Option("--threads", help="CPU threads.", show_default="OMP_NUM_THREADS, else the affinity mask")
]
ProfileOption = Annotated[
    Path | None, typer.Option("--profile", metavar="FILE", help="Write a Chrome trace, one file for each rank.")
]
_INTERRUPTED = 130


def open_device(name: str | None, threads: int | None) -> ob.Device:
    ob.set_threads(threads)
    return ob.device(name)


def profiled(path: Path | None) -> AbstractContextManager[object]:
    return ob.profile(path) if path else nullcontext()


@contextmanager
def _progress_bar(description: str, steps: int) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty() or ob.ranks().rank > 0:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=2) as progress:
        yield partial(progress.advance, progress.add_task(description, total=steps))


def run_long(description: str, steps: int, work: Callable[[Callable[[], None]], T]) -> T:
    """Run `work`, which calls its argument after each step.

    It runs in a thread of its own, since Python handles Ctrl-C only in the main thread, and not during a launch.
    """
    outcome: Future[T] = Future()

    def run(advance: Callable[[], None]) -> None:
        try:
            outcome.set_result(work(advance))
        except BaseException as error:
            outcome.set_exception(error)

    try:
        with _progress_bar(description, steps) as advance:
            threading.Thread(target=run, args=(advance,), daemon=True).start()
            return outcome.result()
    except KeyboardInterrupt:
        sys.stdout.flush()
        print("interrupted", file=sys.stderr, flush=True)
        os._exit(_INTERRUPTED)  # a launch may still be using arrays that a normal exit would free
