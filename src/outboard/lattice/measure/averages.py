"""Means over an ensemble's fields, and what follows from them, each with its jackknife error."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from outboard.lattice.geometry.lattice import Host
from outboard.lattice.io.results import Results
from outboard.lattice.measure.correlator import drawing, effective_mass, pcac_mass
from outboard.lattice.measure.meson import AXIAL_PSEUDOSCALAR, CHANNELS
from outboard.lattice.measure.scale import t0_of

_MOST_BINS = 50
_DRAWN = {"g5": "pseudoscalar", "g1": "vector"}


class Estimate(NamedTuple):
    """An average over fields.

    Attributes:
        value, error: The error is the jackknife's. It is NaN with one field, or where a sample has no value.
    """

    value: Any
    error: Any


def jackknife(rows: Host, function: Callable[[Host], Any] = lambda mean: mean) -> Estimate:
    """Of a function of the rows' mean. Beyond 50 rows, neighbours are left out together."""
    value, count = np.asarray(function(rows.mean(0))), min(len(rows), _MOST_BINS)
    if count < 2:
        return Estimate(value[()], np.full(value.shape, math.nan)[()])
    total = rows.sum(0)
    samples = np.array(
        [function((total - left.sum(0)) / (len(rows) - len(left))) for left in np.array_split(rows, count)]
    )
    return Estimate(value[()], np.sqrt((count - 1) * samples.var(0)))


@dataclass(frozen=True)
class Averages:
    """What `measure_fields` found.

    Attributes:
        files, settings: The fields, and how they were measured.
        correlators, effective_masses: For each channel, an `Estimate` of the real parts [momentum, t].
        pcac_mass, plaquette, t0: Each an `Estimate`. `t0` needs a flow.
        charges: Each field's topological charge, at the last flow time.
    """

    files: list[str]
    settings: dict[str, Any]
    correlators: dict[str, Estimate]
    effective_masses: dict[str, Estimate]
    pcac_mass: Estimate
    plaquette: Estimate
    t0: Estimate | None
    charges: Host | None

    @staticmethod
    def of(results: Results) -> "Averages":
        settings, rows = results.settings, {name: np.array(values) for name, values in results.rows.items()}
        about = settings["source"]["site"][0], settings["boundary"] == "periodic"
        real = dict(zip(CHANNELS, rows["correlators"].real.swapaxes(0, 1), strict=True))
        currents = np.stack([real[AXIAL_PSEUDOSCALAR][:, 0], real["g5"][:, 0]], axis=1)
        has_flow = "flow_times" in rows
        is_odd = np.reshape([name == AXIAL_PSEUDOSCALAR for name in CHANNELS], (-1, 1, 1))
        masses = jackknife(rows["correlators"].real, lambda mean: effective_mass(mean, *about, is_odd))
        if settings["sink"]:  # a smeared current obeys no Ward identity
            currents[...] = math.nan
        return Averages(
            rows["file"].tolist(),
            settings,
            {name: jackknife(each) for name, each in real.items()},
            dict(zip(CHANNELS, map(Estimate, *masses), strict=True)),
            jackknife(currents, lambda mean: pcac_mass(mean[0], mean[1], about[0], settings["ca"])),
            jackknife(rows["plaquette"]),
            jackknife(rows["flow_energy"], lambda mean: t0_of(rows["flow_times"][0], mean)) if has_flow else None,
            rows["flow_charge"][:, -1] if has_flow else None,
        )

    def _datasets(self) -> dict[str, Any]:
        """As the file has them, each with its value and then its error along the first axis."""
        found = {
            name: np.stack(list(getattr(self, name).values()), axis=1) for name in ("correlators", "effective_masses")
        }
        found |= {
            name: np.array(getattr(self, name)) for name in ("pcac_mass", "plaquette", "t0") if getattr(self, name)
        }
        axes = {"channels": list(CHANNELS), "momenta": np.array(self.settings["momenta"])}
        return axes | {f"averages/{name}": values for name, values in found.items()}

    def plot(self, path: str | Path) -> None:
        """Draws them. The suffix names the format, such as .png, .pdf or .svg."""
        with drawing(Path(path), 2 if self.settings["sink"] else 3) as axes:
            upper, middle, *rest = axes
            times = np.arange(len(self.pcac_mass.value))
            for name, label in _DRAWN.items():
                value, error = (each[0] for each in self.correlators[name])
                upper.errorbar(times, np.where(value, abs(value), np.nan), error, fmt="o-", label=f"{label}, {name}")
                middle.errorbar(times + 0.5, *(each[0] for each in self.effective_masses[name]), fmt="s")
            for lower in rest:
                lower.errorbar(times, *self.pcac_mass, fmt="d")
                lower.set(ylabel="PCAC mass, a m")
            upper.set(
                title=f"Mesons at rest, on {len(self.files)} field{'s' * (len(self.files) > 1)}",
                ylabel="|C(t)|",
                yscale="log",
            )
            upper.legend()
            middle.set(ylabel="effective mass, a m")
            axes[-1].set(xlabel="t / a")
