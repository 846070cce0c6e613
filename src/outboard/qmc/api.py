"""The Python form of `outboard qmc vmc`, `optimize` and `dmc`. Under MPI, every rank calls, and gets the result."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.qmc.runs import optimizer
from outboard.qmc.runs.plan import Listener, Request, require_in_range
from outboard.qmc.runs.results import Result
from outboard.qmc.runs.session import Choice, Session

EXAMPLE = Path(__file__).with_name("water.chk")  # RHF, with ccECP and its cc-pVTZ basis
CHECKPOINT_SECONDS = 30.0
_SILENT = Listener()


@contextmanager
def _running(threads: int | None, profile: str | Path | None) -> Iterator[None]:
    """The threads are those of this call alone."""
    before = None if threads is None else ob.device("cpu").threads
    try:
        if before:
            ob.set_threads(threads)
        with ob.profile(profile) if profile else nullcontext():
            yield
    finally:
        if before:
            ob.set_threads(before)


def vmc(checkpoint: str | Path, **options: Any) -> Result:
    """Variational Monte Carlo of a PySCF checkpoint.

    The options are the command's: `jastrow` ("none", "default", "optimize", a file, or a result's `jastrow`),
    `walkers`, `blocks`, `steps`, `time_step`, `target_error`, `equilibration`, `seed`, `device`, `threads`,
    `profile`, `output`, `restart` and `checkpoint_seconds`. No file is written without `output` or `restart`.
    """
    return _sample("vmc", checkpoint, **options)


def dmc(checkpoint: str | Path, **options: Any) -> Result:
    """Fixed-node diffusion Monte Carlo, with the options of `vmc`. Without `jastrow`, it first optimises one."""
    return _sample("dmc", checkpoint, **options)


def _sample(
    method: str,
    checkpoint: str | Path,
    *,
    jastrow: Choice = "auto",
    device: ob.Device | str | None = None,
    threads: int | None = None,
    profile: str | Path | None = None,
    output: str | Path | None = None,
    restart: str | Path | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    listener: Listener = _SILENT,
    **settings: Any,
) -> Result:
    require_in_range("checkpoint_seconds", checkpoint_seconds)
    request, prefix = Request(**settings), Path(output) if output else None
    if prefix and prefix.is_dir():
        prefix /= Path(checkpoint).stem
    with _running(threads, profile):
        session = Session(Path(checkpoint), device, listener)
        if restart:
            return session.restart(method, jastrow, request, Path(restart), checkpoint_seconds)
        return session.start(method, jastrow, request, prefix, checkpoint_seconds)


def optimize(
    checkpoint: str | Path,
    *,
    jastrow: Choice = "default",
    iterations: int = optimizer.ITERATIONS,
    device: ob.Device | str | None = None,
    threads: int | None = None,
    profile: str | Path | None = None,
    output: str | Path | None = None,
    listener: Listener = _SILENT,
    **settings: Any,
) -> Result:
    """Optimise a Jastrow factor, starting from `jastrow`, and return a VMC run of it. `output` is replaced by it.

    `settings` are as for `vmc`, but `blocks` is for each iteration, and `target_error` for the last run alone.
    """
    require_in_range("iterations", iterations)
    request = Request(**settings)
    with _running(threads, profile):
        session = Session(Path(checkpoint), device, listener)
        return session.optimize(jastrow, request, iterations, Path(output) if output else None)
