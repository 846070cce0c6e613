"""The Python form of `outboard qmc vmc`, `optimize` and `dmc`. Under MPI, every rank calls, and gets the result."""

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


def vmc(checkpoint: str | Path, **options: Any) -> Result:
    """Variational Monte Carlo of a PySCF checkpoint.

    The options are the command's: `jastrow` ("none", "default", "optimize", a file, or a result's `jastrow`),
    `walkers`, `blocks`, `steps`, `time_step`, `target_error`, `equilibration`, `seed`, `device`, `output`, `restart`
    and `checkpoint_seconds`. No file is written without `output` or `restart`.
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
    output: str | Path | None = None,
    restart: str | Path | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    listener: Listener = _SILENT,
    **settings: Any,
) -> Result:
    require_in_range("checkpoint_seconds", checkpoint_seconds)
    request, session = Request(**settings), Session(Path(checkpoint), device, listener)
    if restart:
        return session.restart(method, jastrow, request, Path(restart), checkpoint_seconds)
    return session.start(method, jastrow, request, Path(output) if output else None, checkpoint_seconds)


def optimize(
    checkpoint: str | Path,
    *,
    jastrow: Choice = "default",
    iterations: int = optimizer.ITERATIONS,
    device: ob.Device | str | None = None,
    output: str | Path | None = None,
    listener: Listener = _SILENT,
    **settings: Any,
) -> Result:
    """Optimise a Jastrow factor, starting from `jastrow`, and return a VMC run of it. `output` is replaced by it.

    `settings` are as for `vmc`, but `blocks` is for each iteration, and `target_error` for the last run alone.
    """
    require_in_range("iterations", iterations)
    request, session = Request(**settings), Session(Path(checkpoint), device, listener)
    return session.optimize(jastrow, request, iterations, Path(output) if output else None)
