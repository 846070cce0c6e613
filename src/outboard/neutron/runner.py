"""One run after another of an instrument, each shown and then saved."""

import hashlib
import json
import secrets
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.beam.exchange import BUFFER_SIZE, Settings
from outboard.neutron.output.folders import INCLUDED
from outboard.neutron.output.saving import Format, Saver
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.plan import values
from outboard.neutron.plan.values import Point
from outboard.neutron.results import Result
from outboard.neutron.simulation import Simulation, Watcher


def shared_seed(seed: object) -> int:
    """The given seed, or else a fresh one that all ranks agree on."""
    return values.seed_number(seed) if seed is not None else ob.ranks().gather(1 + secrets.randbelow(2**31 - 1))[0]


@dataclass(frozen=True)
class Runner:
    """What the runs of one command share. `show` gets each result before it is written, since writing may fail.

    The `watcher` hears of a snapshot once it is saved.
    """

    simulation: Simulation
    fixed: Mapping[str, object]
    rays: int
    seed: int
    gravity: bool
    progress: Callable[[int], None] | None = None
    stop: threading.Event | None = None
    show: Callable[[Point, Result], None] = lambda point, result: None
    format: Format = Format()
    buffer_size: int = BUFFER_SIZE
    watcher: Watcher = field(default_factory=Watcher)

    def _values(self, point: Point) -> Point:
        instrument = self.simulation.instrument
        scanned = {name: value for name, value in point.items() if not values.is_seed(instrument, name)}
        return values.checked(instrument, {**self.fixed, **scanned})

    def run(self, point: Point, folder: Path | None) -> Result:
        """`folder` exists, and is this run's."""
        instrument, device = self.simulation.instrument, self.simulation.device.name
        seed = next((int(value) for name, value in point.items() if values.is_seed(instrument, name)), self.seed)
        saver = Saver(instrument, folder, self.format)

        def drawn(parts: tuple[PlacedInstance, ...]) -> None:
            saver.describe(parts)
            self.watcher.drawn(parts)

        def snapshot(so_far: Result) -> None:
            try:
                saver.save(replace(so_far, device=device))
            except InputError as error:
                warnings.warn(f"{error} The run goes on.", stacklevel=1)
            else:
                self.watcher.snapshot(so_far)

        watcher = replace(self.watcher, drawn=drawn, snapshot=snapshot)
        with saver.place_for_components() as place:
            settings = Settings(self._values(point), self.rays, seed, self.gravity, place, self.buffer_size)
            result = replace(self.simulation.run(settings, self.progress, self.stop, watcher), device=device)
        named = saver.named(result)
        try:
            self.show(point, named)
        finally:
            saver.save(result)
        return named

    def scan_settings(self, points: Sequence[Point], table: str) -> dict[str, Any]:
        """All that the results of a scan depend on, but for the seed and data files."""
        fingerprint = self.simulation.fingerprint()
        return {
            "instrument or components": fingerprint.sources,
            INCLUDED: fingerprint.included,
            "parameters": json.dumps(self._values(points[0]), sort_keys=True),
            "points": hashlib.sha256(json.dumps(points, sort_keys=True).encode()).hexdigest(),
            "ray count": self.rays,
            "gravity": self.gravity,
            "table's name": table,
            **({"format": list(astuple(self.format))} if self.format.is_nexus else {}),
            **({"buffer size": self.buffer_size} if self.buffer_size != BUFFER_SIZE else {}),
        }
