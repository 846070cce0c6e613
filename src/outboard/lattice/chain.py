"""A run of the heat bath: where it starts, its checkpoints, and its files."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import fresh_seed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.heatbath import Sweeper
from outboard.lattice.geometry.lattice import Host, Lattice, spelled
from outboard.lattice.io import chain_records, disk
from outboard.lattice.io.chain_records import ChainRecord
from outboard.lattice.io.formats import format_for, read_gauge
from outboard.lattice.settings import real_number, whole_number
from outboard.plumbing import statistics

CHECKPOINT_SECONDS = 30.0
_FEWEST_SWEEPS = 10  # that give an error
_FOREIGN_SWEEPS = 2**40  # a field with no record starts at a sweep from here on, which no recorded chain reaches


@dataclass(frozen=True)
class Chain:
    """What `generate` made.

    Attributes:
        gauge: The last field.
        history: The plaquette after each sweep.
        seed: The one given, or the fresh one.
    """

    gauge: Gauge
    history: Host
    seed: int

    @property
    def plaquette(self) -> float:
        """The mean over the second half of `history`."""
        return float(self.history[len(self.history) // 2 :].mean())

    @property
    def error(self) -> float | None:
        """That of `plaquette`, by reblocking; None if the second half has fewer than ten sweeps."""
        kept = self.history[len(self.history) // 2 :]
        return statistics.estimate(kept, np.ones(len(kept))).error if len(kept) >= _FEWEST_SWEEPS else None


Start = Gauge | str | os.PathLike[str] | None


def _first_field(start: Start, size: Sequence[int] | None, place: dict[str, Any]) -> Gauge:
    if start is None:
        if size is None:
            raise InputError("give the lattice's size, or a field to start from")
        Lattice.of(size, place["grid"]).require_memory(ob.device("cpu"), "the gauge field", 4 * 576)
        return Gauge.unit(size, **place)
    gauge, name = (start, "the start") if isinstance(start, Gauge) else (read_gauge(start, size=size, **place), start)
    if gauge.boundary != "periodic" or gauge.lattice.cstar or gauge.angles is not None:
        raise InputError(f"{name} is not a periodic SU(3) field, and the heat bath makes no other; start from one")
    if size is not None and tuple(size) != gauge.size:
        raise InputError(f"{name} has the lattice {spelled(gauge.size)}, not {spelled(size)}; leave the size out")
    gauge.lattice.require_memory(ob.device("cpu"), "the gauge field", 3 * 576)
    if place["device"] is not None and gauge is start:
        return Gauge(gauge.links, size=gauge.size, grid=gauge.lattice.grid, device=place["device"])
    return gauge


class Generation:
    """Checks its settings, and takes up the checkpoint of `output` if the same run left one.

    Sweeps are numbered on from those that made `start`, so that one seed never applies the same random numbers twice.
    """

    def __init__(
        self, size: Sequence[int] | None, beta: float | None, *, sweeps: int, overrelaxations: int, seed: int | None,
        start: Start, output: Path | None, force: bool, checkpoint_seconds: float, **place: Any,
    ) -> None:  # fmt: skip
        self.sweeps, self.output, self.interval = whole_number(sweeps, "sweeps"), output, checkpoint_seconds
        if not checkpoint_seconds >= 0:
            raise InputError(f"the seconds between checkpoints are {checkpoint_seconds}; they must be 0 or more")
        overrelaxations = whole_number(overrelaxations, "overrelaxations", 0, 1000)
        chosen_seed = fresh_seed() if seed is None else whole_number(seed, "seed", 0, 2**63 - 1)
        if output:
            format_for(output, None)
            disk.check_target(output, force)
        self.gauge = _first_field(start, size, place)
        origin, first_sweep = None if start is None else chain_records.digest(self.gauge), 0
        if start is not None and origin is not None:
            earlier = None if isinstance(start, Gauge) else chain_records.record_of(Path(start), origin)
            first_sweep = earlier.next_sweep if earlier else _FOREIGN_SWEEPS + origin % _FOREIGN_SWEEPS
            beta = earlier.beta if earlier and beta is None else beta
        if beta is None:
            raise InputError("give --beta: nothing records the coupling of the field to start from")
        if not (beta := real_number(beta, "beta")) >= 1e-6:
            raise InputError(f"beta is {beta}; it must be positive, and is usually near 6")
        self.record = ChainRecord(list(self.gauge.size), beta, overrelaxations, chosen_seed, origin, first_sweep, [])
        if output:
            try:
                self._resume(chain_records.checkpoint_path(output), is_seeded=seed is not None)
            except InputError as error:
                if not force:
                    raise InputError(f"{error}. To start anew, give --force or delete it") from None

    def _resume(self, path: Path, is_seeded: bool) -> None:
        if not (saved := chain_records.checkpointed(path)):
            return
        wanted = replace(self.record, history=saved.history, seed=self.record.seed if is_seeded else saved.seed)
        if wanted != saved or len(saved.history) > self.sweeps:
            raise InputError(
                f"{path} holds {len(saved.history)} sweeps of an unfinished run with other settings, {saved}. "
                "Repeat those to finish it"
            )
        self.gauge, self.record = chain_records.read_checkpoint(path, self.gauge), saved

    def run(self, advance: Callable[[], None]) -> Chain:
        """`advance` follows each sweep."""
        record, sweeper, due = self.record, Sweeper(self.gauge), time.monotonic() + self.interval
        while len(record.history) < self.sweeps:
            record.history.append(sweeper.sweep(record.beta, record.overrelaxations, record.seed, record.next_sweep))
            if self.output and ob.ranks().gather(time.monotonic() >= due)[0]:
                chain_records.write_checkpoint(self.output, sweeper.gauge(), record)
                due = time.monotonic() + self.interval
            advance()
        self.gauge = sweeper.gauge()
        return Chain(self.gauge, np.array(record.history), record.seed)

    def save(self) -> None:
        if self.output:
            chain_records.write_result(self.output, self.gauge, self.record)


def generate(
    size: Sequence[int] | None = None, beta: float | None = None, *, sweeps: int = 100, overrelaxations: int = 3,
    seed: int | None = None, start: Start = None, output: str | os.PathLike[str] | None = None, force: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS, grid: Sequence[int] | None = None,
    device: ob.Device | str | None = None, advance: Callable[[], None] = lambda: None,
) -> Chain:  # fmt: skip
    """A `Chain` of quenched fields, from the unit field or from `start`, which is a file or a `Gauge`.

    A sweep is one heat bath and then `overrelaxations`; `advance` is called after each. With `output`, it writes the
    command's files: checkpoints, from which the same call resumes, and the last field.
    """
    generation = Generation(
        size, beta, sweeps=sweeps, overrelaxations=overrelaxations, seed=seed, start=start,
        output=Path(output) if output else None, force=force, checkpoint_seconds=checkpoint_seconds, grid=grid,
        device=device,
    )  # fmt: skip
    chain = generation.run(advance)
    generation.save()
    return chain
