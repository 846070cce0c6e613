"""Measures a list of fields into one file, which a later run takes up."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from outboard.collective import fresh_seed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.io import disk, results
from outboard.lattice.io.chain_records import digest
from outboard.lattice.io.formats import read_gauge
from outboard.lattice.io.results import Results
from outboard.lattice.measure.averages import Averages
from outboard.lattice.measure.meson import Mesons, Momentum, checked_momenta, mesons
from outboard.lattice.measure.scale import flow_times, wilson_flow
from outboard.lattice.measure.smearing import Smearing
from outboard.lattice.measure.sources import Source, checked_site
from outboard.lattice.settings import Solver, real_number
from outboard.lattice.solvers.equation import Dirac


def _identity(gauge: Gauge) -> int:
    """48 bits that tell one field from another, whatever its file is called."""
    return digest(gauge) if gauge.angles is None else (digest(gauge) + 3 * digest(gauge, gauge.angles)) % 2**48


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    found = []
    for name, new in wanted.items():
        if isinstance(old := stored.get(name), dict) and isinstance(new, dict):
            found += [f"{name} {each}" for each in _differences(old, new)]
        elif old != new:
            found.append(f"{name} {json.dumps(old)}, not {json.dumps(new)}")
    return found


@dataclass(frozen=True)
class _Recipe:
    """What is measured on each field."""

    quark: dict[str, Any]
    second: dict[str, Any] | None
    source: Source
    sink: Smearing | None
    momenta: tuple[Momentum, ...]
    solver: Solver
    flow_time: float | None
    flow_step: float

    def flavours(self, gauge: Gauge) -> tuple[Dirac, Dirac | None]:
        dirac = Dirac(gauge, **self.quark)
        return dirac, dirac.changed(**self.second) if self.second else None

    def settings(self, dirac: Dirac, second: Dirac | None) -> dict[str, Any]:
        """All that a result depends on, beyond the solver's tolerance."""
        gauge = dirac.gauge
        found = {
            "size": gauge.size, "boundary": gauge.boundary, "phi_prime": gauge.phi_prime, "cstar": gauge.lattice.cstar,
            "quark": asdict(dirac.quark), "second": second and asdict(second.quark),
            "source": asdict(replace(self.source, site=checked_site(gauge, self.source.site))),
            "sink": self.sink and asdict(self.sink), "momenta": self.momenta, "flow_time": self.flow_time,
            "flow_step": self.flow_time and self.flow_step,
        }  # fmt: skip
        return dict(json.loads(json.dumps(found, default=lambda number: number.item())))

    def row(
        self, dirac: Dirac, second: Dirac | None, identity: int, advance: Callable[[], None]
    ) -> tuple[dict[str, Any], Mesons]:
        """Each field has noise of its own."""
        source = self.source if self.source.seed is None else replace(self.source, seed=self.source.seed ^ identity)
        found = mesons(
            dirac, second, source=source, sink=self.sink, momenta=self.momenta, solver=self.solver, advance=advance
        )
        row = {
            "digest": identity,
            "plaquette": dirac.gauge.plaquette(),
            "correlators": np.array([*found.correlators.values()]),
        }
        row |= {"iterations": found.iterations, "residual": found.residual, "seconds": found.seconds}
        if self.flow_time is not None:
            flow = wilson_flow(dirac.gauge, self.flow_time, step=self.flow_step)
            row |= {"flow_times": flow.times, "flow_energy": flow.energy, "flow_charge": flow.charge}
        return row, found


class _Output:
    """It is read again before each addition, so that runs which share it keep each other's fields."""

    def __init__(self, path: Path, force: bool) -> None:
        self.path, self.is_void = path, force

    def read(self) -> Results | None:
        try:
            return None if self.is_void else results.read(self.path)
        except InputError as error:
            raise InputError(f"{error}. Choose another name, or give --force to replace it") from None

    def matching(self, settings: dict[str, Any], file: Path) -> Results:
        stored = self.read() or Results(settings)
        if differences := _differences(stored.settings, settings):
            raise InputError(
                f"{file} cannot join {self.path}, whose fields have {'; '.join(differences)}. Repeat those settings, "
                "or choose another output"
            )
        return stored

    def write(self, stored: Results) -> None:
        results.write(self.path, stored, {})
        self.is_void = False


Report = Callable[[Path, Dirac, Mesons | None], None]


def _measure(
    file: Path, gauge: Gauge, recipe: _Recipe, output: _Output, advance: Callable[[], None], report: Report
) -> None:
    identity, (dirac, second), found = _identity(gauge), recipe.flavours(gauge), None
    settings = recipe.settings(dirac, second)
    if identity not in output.matching(settings, file).rows.get("digest", []):
        row, found = recipe.row(dirac, second, identity, advance)
        if identity not in (stored := output.matching(settings, file)).rows.get("digest", []):
            stored.add({"file": str(file)} | row)
            output.write(stored)
    report(file, dirac, found)


def measure_fields(
    files: Sequence[str | os.PathLike[str]], output: str | os.PathLike[str], quark: dict[str, Any], *,
    second: dict[str, Any] | None = None, source: Source | None = None, sink: Smearing | None = None,
    momenta: Sequence[Sequence[int]] = (), solver: Solver | None = None, ca: float = 0.0,
    flow_time: float | None = None, flow_step: float = 0.04, field: dict[str, Any] | None = None, force: bool = False,
    advance: Callable[[], None] = lambda: None, report: Report = lambda file, dirac, found: None,
) -> Averages:  # fmt: skip
    """Adds the fields that `output` lacks, and gives the averages over all that it has.

    `quark` has keywords for `Dirac`, `second` those that differ for the antiquark, and `field` those for `read_gauge`.
    `advance` follows each solve. `report` follows each file, with no result if its field was there already.
    """
    if isinstance(files, str | os.PathLike) or not (paths := list(map(Path, files))):
        raise InputError(f"give a list of gauge fields' files, not {files!r}")
    target, source, ca = _Output(Path(output), force), source or Source(), real_number(ca, "ca")
    flow_times(flow_time or 0, flow_step)
    disk.check_target(target.path, overwrite=True)
    for path in paths:
        disk.beginning(path, 0)
        if target.path.exists() and path.samefile(target.path):
            raise InputError(f"{output} is both a gauge field and the output; give the output another name")
    earlier = stored.settings["source"]["seed"] if (stored := target.read()) else None
    if source.kind != "stochastic":
        source = replace(source, seed=None)
    elif source.seed is None:
        source = replace(source, seed=fresh_seed() if earlier is None else earlier)
    recipe = _Recipe(quark, second, source, sink, checked_momenta(momenta), solver or Solver(), flow_time, flow_step)
    for path in paths:
        _measure(path, read_gauge(path, **field or {}), recipe, target, advance, report)
    stored = target.read()
    assert stored
    stored.settings["ca"] = ca
    results.write(target.path, stored, (averages := Averages.of(stored))._datasets())
    return averages
