"""What is measured on each field of an ensemble, and what tells fields and settings apart."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.io.chain_records import digest
from outboard.lattice.measure.meson import Mesons, Momentum, mesons
from outboard.lattice.measure.scale import wilson_flow
from outboard.lattice.measure.smearing import Smearing
from outboard.lattice.measure.sources import Source, checked_site
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac

_PRIME = 1_000_003  # squares modulo it are as good as random
_SPELLINGS = {
    "group": "the gauge group", "size": "the size", "momenta": "--momentum", "source kind": "--source-kind",
    "source site": "--source", "source width": "--smear-source", "sink width": "--smear-sink",
    "second kappa": "--second-kappa", "second mu": "--second-mu", "second charge": "--second-charge",
}  # fmt: skip


def fingerprint(gauge: Gauge) -> Host:
    """Four sums of links with erratic weights. They differ by about 1 between fields, and by 1e-7 after rounding to
    single precision, so they know a field in any format.
    """
    lattice = gauge.lattice
    places = np.asarray(np.ravel_multi_index(lattice.sites(), lattice.extents), np.int64) % _PRIME
    numbers = gauge.links.reshape(-1, 4, 9) @ np.sqrt(np.arange(1, 10) / 9)
    if gauge.angles is not None:
        numbers += np.exp(1j * gauge.angles.reshape(-1, 4))
    return np.asarray(summed(np.cos(places**2 % _PRIME) @ numbers) / math.sqrt(lattice.volume))


def _digest(gauge: Gauge) -> int:
    return digest(gauge) if gauge.angles is None else (digest(gauge) + 3 * digest(gauge, gauge.angles)) % 2**48


def _group(gauge: Gauge) -> str:
    """A field of U(1) alone has unit links, or the zeros of an open boundary."""
    if gauge.angles is None:
        return "SU(3)"
    return "SU(3)xU(1)" if summed(np.isin(np.einsum("...ii", gauge.links), (0, 3), invert=True).sum())[0] else "U(1)"


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    """The antiquark's couplings are None where they are the quark's."""
    found = dict(settings)
    quark, source = found.pop("quark"), dict(found.pop("source"))
    parts = {
        "second": {
            name: None if value == quark[name] else value for name, value in (found.pop("second") or quark).items()
        },
        "source": (source.pop("smearing") or {"width": 0}) | source,
        "sink": found.pop("sink") or {"width": 0},
    }
    return {**found, **quark, **{f"{part} {name}": value for part in parts for name, value in parts[part].items()}}


def _written(value: Any) -> str:
    if isinstance(value, list):
        return (" " if isinstance(value[0], list) else ",").join(map(_written, value))
    return "unset" if value is None else str(int(value) if isinstance(value, bool) else value)


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Between two results of `Recipe.settings`, each under the name of its flag."""
    old, found = _flat(stored), []
    for name, new in _flat(wanted).items():
        if old.get(name, new) != new:
            part, _, last = name.rpartition(" ")
            flag = f"the antiquark's {last}" if part == "second" else f"--{last.replace('_', '-')}"
            found.append(f"{_SPELLINGS.get(name, flag)} {_written(old[name])}, not {_written(new)}")
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Recipe:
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
        try:
            return dirac, dirac.changed(**self.second) if self.second else None
        except InputError as error:
            raise InputError(f"for the antiquark, {error}") from None

    def settings(self, dirac: Dirac, second: Dirac | None) -> dict[str, Any]:
        """All that a result depends on, beyond the solver's tolerance."""
        gauge = dirac.gauge
        found = {
            "size": gauge.size, "group": _group(gauge), "boundary": gauge.boundary, "phi_prime": gauge.phi_prime,
            "cstar": gauge.lattice.cstar, "quark": asdict(dirac.quark), "second": second and asdict(second.quark),
            "source": asdict(replace(self.source, site=checked_site(gauge, self.source.site))),
            "sink": self.sink and asdict(self.sink), "momenta": self.momenta, "flow_time": self.flow_time,
            "flow_step": self.flow_time and self.flow_step,
        }  # fmt: skip
        return dict(json.loads(json.dumps(found, default=lambda number: number.item())))

    def row(self, dirac: Dirac, second: Dirac | None, advance: Callable[[], None]) -> tuple[dict[str, Any], Mesons]:
        """Each field has noise of its own."""
        identity = _digest(dirac.gauge)
        source = self.source if self.source.seed is None else replace(self.source, seed=self.source.seed ^ identity)
        found = mesons(
            dirac, second, source=source, sink=self.sink, momenta=self.momenta, solver=self.solver, advance=advance
        )
        row = {
            "digest": identity, "plaquette": dirac.gauge.plaquette(),
            "correlators": np.array([*found.correlators.values()]), "iterations": found.iterations,
            "residual": found.residual, "norm": self.solver.norm, "seconds": found.seconds,
        }  # fmt: skip
        if self.flow_time is not None:
            flow = wilson_flow(dirac.gauge, self.flow_time, step=self.flow_step)
            row |= {"flow_times": flow.times, "flow_energy": flow.energy, "flow_charge": flow.charge}
        return row, found
