"""The mean of runs at several twists of one supercell."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.qmc.drivers.results import Result, energy_lines
from outboard.qmc.system.reading import read_system
from outboard.qmc.system.sources import Choice


@dataclass(frozen=True)
class TwistAverage:
    """Each of `runs` has the same weight. Energies are the supercell's, and `energy` lacks the correction."""

    method: str
    energy: float
    error: float
    reliable: bool
    cells: int
    finite_size_correction: float | None
    finite_size_error: float | None
    scf_energy: float | None
    runs: list[Result]

    def figures(self) -> dict[str, Any]:
        """All that JSON can hold."""
        own = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return own | {"runs": [run.figures() for run in self.runs]}

    def __str__(self) -> str:
        lines = [f"{'Twist, per bohr':26}{'Electrons':>10}{'Energy':>15}"]
        for run in self.runs:
            twist = "".join(f"{x:8.4f} " for x in run.twist)
            lines.append(f"{twist}{sum(run.electrons):9}{run.energy:15.6f} +/- {run.error:.6f}")
        return "\n".join([*lines, "", *energy_lines("Twist average", self)])


def list_twists(checkpoints: Sequence[Path], choice: Choice) -> list[tuple[Path, int]]:
    """Each file with each of its twists. All are read now, so that none fails after hours."""
    found, first = {}, None
    for path in checkpoints:
        for twist in range(read_system(path, choice).twists):
            system = read_system(path, replace(choice, twist=twist))
            if system.lattice is None:
                raise InputError(f"{path} is a molecule, which has no twists. Use `outboard qmc vmc` or `dmc`.")
            shape = np.concatenate([system.lattice, system.positions, system.charges], None)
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


def average(runs: list[Result]) -> TwistAverage:
    def mean(name: str, is_error: bool = False) -> Any:
        values = [getattr(run, name) for run in runs]
        return None if None in values else float(np.linalg.norm(values) if is_error else sum(values)) / len(runs)

    return TwistAverage(
        runs[0].method, mean("energy"), mean("error", True), all(run.reliable for run in runs), runs[0].cells,
        mean("finite_size_correction"), mean("finite_size_error", True), mean("scf_energy"), runs,
    )  # fmt: skip
