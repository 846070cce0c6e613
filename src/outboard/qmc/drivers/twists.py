"""Runs at several twists of one supercell, and their mean."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.qmc.drivers import records
from outboard.qmc.drivers.plan import Listener, Request
from outboard.qmc.drivers.results import Result, energy_lines
from outboard.qmc.drivers.session import Given, Session, continued
from outboard.qmc.observables import output
from outboard.qmc.observables.estimators import Estimators, Observable
from outboard.qmc.system.reading import read_system
from outboard.qmc.system.sources import Choice

_SEEDS = 2**63


@dataclass(frozen=True)
class TwistAverage:
    """The average over twists. Energies are the supercell's.

    Attributes:
        runs: Each twist's `Result`. All have the same weight.
        method, cells, scf_energy, files: As in a `Result`.
        energy, error, observables: The averages.
        finite_size_correction, finite_size_error: `energy` lacks it.
        reliable: Whether every run is.
    """

    method: str
    energy: float
    error: float
    reliable: bool
    cells: int
    finite_size_correction: float | None
    finite_size_error: float | None
    scf_energy: float | None
    runs: list[Result]
    files: dict[str, str]
    observables: dict[str, Observable] = field(repr=False, compare=False)

    def figures(self) -> dict[str, Any]:
        """The command's JSON object."""
        own = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return own | {"runs": [run.figures() for run in self.runs], "observables": output.as_lists(self.observables)}

    def __str__(self) -> str:
        lines = [f"{'Twist, per bohr':26}{'Electrons':>10}{'Energy':>15}"]
        for run in self.runs:
            twist = "".join(f"{x:8.4f} " for x in run.twist)
            mark = "" if run.reliable else "  unreliable"
            lines.append(f"{twist}{sum(run.electrons):9}{run.energy:15.6f} +/- {run.error:.6f}{mark}")
        lines += ["", *energy_lines("Twist average", self)]
        if count := sum(not run.reliable for run in self.runs):
            lines.append(f"The average is unreliable, as are {count} of {len(self.runs)} twists: see their warnings")
        return "\n".join(lines + [f"Wrote {' and '.join(self.files.values())}"] * bool(self.files))


@dataclass(frozen=True)
class Twists:
    """One twist leads: it settles the plan, the Jastrow and the number of the series, and the others follow it."""

    checkpoints: Sequence[Path]
    stem: Path | None
    device: ob.Device | str | None
    listener: Listener
    interval: float

    def _prefix(self, twist: int) -> Path:
        return Path(f"{self.stem}.t{twist:03}")

    def _last_lead(self) -> tuple[int, Path] | None:
        """The first twist with a checkpoint in the last series, and that checkpoint."""
        assert self.stem
        names = self.stem.parent.glob(f"{glob.escape(self.stem.name)}.t*.h5")
        found = (
            re.fullmatch(r"\.t(\d{3,9})\.s(\d{3,9})\.h5", each.name.removeprefix(self.stem.name)) for each in names
        )
        if not (taken := [(-int(each[2]), int(each[1])) for each in found if each]):
            return None
        series, twist = min(taken)
        return twist, records.in_series(self._prefix(twist), -series)

    def run(self, method: str, jastrow: Given, choice: Choice, request: Request, restart: bool) -> TwistAverage:
        first, path = (on_first_rank(self._last_lead) if restart else None) or (0, None)
        if saved := path and records.read_run(path):
            if saved.plan.method != method:
                advice = "Give that too, or leave --restart out to start a new series."
                raise InputError(f"{path} was run with --method {saved.plan.method}. {advice}")
            choice = replace(continued(saved.choice, choice, path), twist=None)
        found, runs = list_twists(self.checkpoints, choice), dict[int, Result]()
        if first >= len(found):
            raise InputError(f"{path} is of a twist that these files lack. Give the files that it was run with.")

        def session(k: int) -> Session:
            self.listener.say(f"Twist {k + 1} of {len(found)}")
            own = Listener(self.listener.say, lambda done: self.listener.progress((len(runs) + done) / len(found)))
            return Session(found[k][0], replace(choice, twist=found[k][1]), self.device, own)

        target = request.target_error and request.target_error * len(found) ** 0.5
        request = replace(
            request, target_error=target, seed=None if request.seed is None else (request.seed + first) % _SEEDS
        )
        lead = session(first)
        if path and saved:
            runs[first] = lead.restart(method, jastrow, request, saved, path, self.interval)
        else:
            prefixes = [self._prefix(k) for k in range(len(found)) if self.stem]
            runs[first] = lead.start(method, jastrow, request, prefixes, self.interval)
        series = records.series_of(Path(runs[first].files["checkpoint"])) if self.stem else 0
        for k in (k for k in range(len(found)) if k != first):
            plan = replace(lead.recipe.plan, seed=(lead.recipe.plan.seed + k - first) % _SEEDS)
            own = records.in_series(self._prefix(k), series) if self.stem else None
            if own and saved and on_first_rank(own.exists):
                end = Request(plan.walkers, plan.blocks, target_error=plan.target_error)
                runs[k] = session(k).restart(method, "auto", end, records.read_run(own), own, self.interval)
            else:
                runs[k] = session(k).follow(replace(lead.recipe, plan=plan), own, self.interval)
        mean, plan = average([runs[k] for k in sorted(runs)]), lead.recipe.plan
        if self.stem:
            stem = Path(f"{self.stem}.twists.s{series:03}")
            estimators = Estimators(lead.system, plan.observables, plan.grid_spacing)
            written = on_first_rank(lambda: output.write(stem, estimators, mean.observables, records.ELSEWHERE))
            mean.files.update({name: str(path) for name, path in written.items()})
        return mean


def list_twists(checkpoints: Sequence[Path], choice: Choice) -> list[tuple[Path, int]]:
    """Each file with each of its twists. All are read now, so that none fails after hours."""
    found, first = {}, None
    for path in checkpoints:
        for twist in range(read_system(path, choice).twists):
            system = read_system(path, replace(choice, twist=twist))
            if system.lattice is None:
                raise InputError(f"{path} is a molecule, which has no twists. Use `outboard qmc vmc` or `dmc`.")
            shape = np.concatenate([system.lattice, system.positions, system.charges, system.cells], None)
            first = shape if first is None else first
            if shape.shape != first.shape or not np.allclose(shape, first, atol=1e-6):
                raise InputError(f"{path} has another supercell than {checkpoints[0]}, so they cannot be averaged")
            if system.fingerprint in found:
                raise InputError(f"{path} repeats an earlier twist. Give each file once.")
            found[system.fingerprint] = path, twist
    if len(found) < 2:
        raise InputError(
            "an average needs two or more twists. Give a --supercell that is smaller than the mesh of k-points, "
            "or a file for each twist."
        )
    return list(found.values())


def _kind(run: Result) -> dict[str, object]:
    return {
        "method": run.method,
        "Jastrow factor": run.jastrow and run.jastrow.text(),
        "time step": run.method == "dmc" and run.time_step,
        "precision": run.precision,
        "observables": {name: found.value.shape for name, found in run.observables.items()},
    }


def _mean(parts: Sequence[Any], name: str, is_error: bool = False) -> Any:
    """Of an attribute, or the error of such a mean from independent ones."""
    values = [getattr(part, name) for part in parts]
    if any(value is None for value in values):
        return None
    return (sum(value**2 for value in values) ** 0.5 if is_error else sum(values)) / len(parts)


def average(runs: list[Result]) -> TwistAverage:
    for k, run in enumerate(runs):
        if unlike := [name for name, value in _kind(run).items() if value != _kind(runs[0])[name]]:
            raise InputError(
                f"twists 0 and {k} differ in their {unlike[0]}, so they cannot be averaged. "
                "Move the files of one away, and restart."
            )
    observables = {}
    for name, own in runs[0].observables.items():
        parts = [run.observables[name] for run in runs]
        means = (_mean(parts, key, "error" in key) for key in ("value", "error", "mixed", "mixed_error"))
        observables[name] = Observable(own.points, *means)
    # The twists share most of the finite-size term's error, which is its model's, so it does not shrink.
    return TwistAverage(
        runs[0].method, _mean(runs, "energy"), _mean(runs, "error", True), all(run.reliable for run in runs),
        runs[0].cells, _mean(runs, "finite_size_correction"), _mean(runs, "finite_size_error"),
        _mean(runs, "scf_energy"), runs, {}, observables,
    )  # fmt: skip
