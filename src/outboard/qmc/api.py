"""The Python form of `outboard qmc vmc`, `optimize`, `dmc` and `twists`. Under MPI, every rank makes the call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.errors import InputError
from outboard.qmc.drivers import optimizer, records
from outboard.qmc.drivers.plan import Listener, Request, require_in_range
from outboard.qmc.drivers.results import Result
from outboard.qmc.drivers.session import Given, Session, continued
from outboard.qmc.drivers.twists import TwistAverage, Twists
from outboard.qmc.system.sources import Choice

EXAMPLE = Path(__file__).with_name("water.chk")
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


def _split(settings: dict[str, Any]) -> tuple[Choice, Request]:
    names = {field.name for field in fields(Choice)}
    choice = Choice(**{name: value for name, value in settings.items() if name in names})
    return choice, Request(**{name: value for name, value in settings.items() if name not in names})


def vmc(checkpoint: str | Path, **options: Any) -> Result:
    """Variational Monte Carlo of a PySCF checkpoint or a TREXIO file. Returns a `Result`.

    It takes `**options`, which are the command's flags. No file is written without `output`, `restart` or `profile`.
    """
    return _sample("vmc", checkpoint, **options)


def dmc(checkpoint: str | Path, **options: Any) -> Result:
    """Fixed-node diffusion Monte Carlo, with the options of `vmc`. Without `jastrow`, it first optimises one."""
    return _sample("dmc", checkpoint, **options)


def _sample(
    method: str,
    checkpoint: str | Path,
    *,
    jastrow: Given = "auto",
    device: ob.Device | str | None = None,
    threads: int | None = None,
    profile: str | Path | None = None,
    output: str | Path | None = None,
    restart: str | Path | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    listener: Listener = _SILENT,
    **settings: Any,
) -> Result:
    """The keywords of `vmc`, `dmc` and `twists`, which also take those of `**settings` and `**choice`.

    `jastrow` is "none", "default", "optimize", a file, or a result's `jastrow`; "auto" is "default" in VMC and
    "optimize" in DMC. `threads` holds for this call alone. `profile` names a Chrome trace, `output` a prefix or a
    folder for the run's files, and `restart` an earlier run's .h5 file, which is written every `checkpoint_seconds`.
    `listener` is silent by default.
    """
    require_in_range("checkpoint_seconds", checkpoint_seconds)
    (choice, request), prefix = _split(settings), Path(output) if output else None
    if prefix and prefix.is_dir():
        prefix /= Path(checkpoint).stem
    with _running(threads, profile):
        if restart:
            saved = records.read_run(Path(restart))
            session = Session(Path(checkpoint), continued(saved.choice, choice, Path(restart)), device, listener)
            return session.restart(method, jastrow, request, saved, Path(restart), checkpoint_seconds)
        return Session(Path(checkpoint), choice, device, listener).start(
            method, jastrow, request, [prefix] if prefix else [], checkpoint_seconds
        )


def twists(
    checkpoints: str | Path | Sequence[str | Path],
    *,
    method: str = "vmc",
    output: str | Path | None = None,
    restart: bool = False,
    **options: Any,
) -> TwistAverage:
    """Run `vmc` or `dmc` at every twist that the files have for one `supercell`, and return their `TwistAverage`.

    They share one Jastrow. `target_error` is for the average. `restart` finishes or extends the last series under
    `output`, if there is one. See docs/qmc-solids.md#twists.
    """
    paths = [Path(path) for path in ([checkpoints] if isinstance(checkpoints, str | Path) else checkpoints)]
    if method not in ("vmc", "dmc") or "twist" in options or (restart and not output):
        raise InputError("twists takes the method vmc or dmc and no `twist`, and needs `output` to restart")
    if not paths:
        raise InputError("twists needs at least one checkpoint")
    stem = (Path(output) / paths[0].stem if Path(output).is_dir() else Path(output)) if output else None
    require_in_range("checkpoint_seconds", interval := options.pop("checkpoint_seconds", CHECKPOINT_SECONDS))
    jastrow, device, listener = (
        options.pop("jastrow", "auto"),
        options.pop("device", None),
        options.pop("listener", _SILENT),
    )
    with _running(options.pop("threads", None), options.pop("profile", None)):
        choice, request = _split(options)
        return Twists(paths, stem, device, listener, interval).run(method, jastrow, choice, request, restart)


def optimize(
    checkpoint: str | Path,
    *,
    jastrow: Given = "default",
    iterations: int = optimizer.ITERATIONS,
    three_body: bool = False,
    device: ob.Device | str | None = None,
    threads: int | None = None,
    profile: str | Path | None = None,
    output: str | Path | None = None,
    listener: Listener = _SILENT,
    **settings: Any,
) -> Result:
    """Optimise a Jastrow factor, starting from `jastrow`, and return a VMC run of it. `output` is replaced by it.

    `three_body` adds that term. The largest CI coefficients are optimised too, and kept with the Jastrow.
    `settings` are as for `vmc`, but `blocks` is for each iteration, and `target_error` for the last run alone.
    """
    require_in_range("iterations", iterations)
    if output and (Path(output).is_dir() or Path(output).resolve() == Path(checkpoint).resolve()):
        raise InputError(f"--output {output} is a folder or the checkpoint itself. Name a file such as jastrow.json.")
    choice, request = _split(settings)
    with _running(threads, profile):
        session = Session(Path(checkpoint), choice, device, listener)
        return session.optimize(jastrow, request, iterations, three_body, Path(output) if output else None)
