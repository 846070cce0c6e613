"""What a run found."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.plumbing import statistics
from outboard.qmc.inputs.jastrow_form import Jastrow
from outboard.qmc.runs.chain import ACCEPTANCE, SECONDS, Chain
from outboard.qmc.walk import energy

_PARTS = {
    "kinetic": [energy.KINETIC],
    "electron_ion": [energy.ELECTRON_ION],
    "ecp": [energy.LOCAL_ECP, energy.NONLOCAL_ECP],
    "electron_electron": [energy.ELECTRON_ELECTRON],
}
_SIGNIFICANT = 5  # error bars


@dataclass(frozen=True)
class Result:
    """Energies are in hartree, for the molecule or the cell. `trace` is the energy of each block that counts.

    `scf_energy` is what PySCF stored, under a Hamiltonian or functional that need not be `hamiltonian`.
    """

    method: str
    energy: float
    error: float
    variance: float
    reliable: bool
    parts: dict[str, float]
    part_errors: dict[str, float]
    scf_energy: float | None
    hamiltonian: str
    notes: list[str]
    electrons: tuple[int, int]
    walkers: int
    blocks: int
    equilibration_blocks: int
    steps: int
    time_step: float
    acceptance: float
    seed: int
    migrations: int
    walker_steps_per_second: float
    seconds: dict[str, float]
    device: str
    threads: int
    ranks: int
    files: dict[str, str]
    system: str = field(repr=False)  # its fingerprint
    jastrow: Jastrow | None = field(repr=False)
    trace: np.ndarray = field(repr=False, compare=False)

    def figures(self) -> dict[str, Any]:
        """All that JSON can hold."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr}

    def __str__(self) -> str:
        name = "DMC energy" if self.method == "dmc" else "VMC energy"
        stored = "as PySCF stored it, for its own method and Hamiltonian"
        lines = [
            f"{self.blocks} blocks of {self.steps} steps, after {self.equilibration_blocks} of equilibration; "
            f"time step {self.time_step:.4g}; acceptance {self.acceptance:.3f}",
            f"{self.walker_steps_per_second:.4g} walker-steps per second, for {self.seconds['sampling']:.1f} s",
            "",
            *(f"  {part:18}{mean:15.6f} +/- {self.part_errors[part]:.6f}" for part, mean in self.parts.items()),
            "",
            *([] if self.scf_energy is None else [f"{'Checkpoint energy':20}{self.scf_energy:15.6f} {stored}"]),
            f"{'Variance':20}{self.variance:15.6f}",
            f"{name:20}{self.energy:15.6f} +/- {self.error:.6f} hartree",
        ]
        return "\n".join(lines + [f"Wrote {' and '.join(self.files.values())}"] * bool(self.files))


def _notes(chain: Chain, jastrow: Jastrow | None, found: statistics.Estimate) -> list[str]:
    """Why the energy may not be the one that the checkpoint leads its owner to expect."""
    system, notes = chain.population.system, []
    if system.has_mcscf:
        notes.append("the checkpoint's CASSCF or CASCI result (`mcscf`) is ignored; only its SCF determinant is used")
    if jastrow is None and not chain.is_dmc and system.scf_energy is not None:
        if abs(gap := found.mean - system.scf_energy) > _SIGNIFICANT * found.error:
            notes.append(
                f"the bare determinant misses the checkpoint's energy by {gap:+.6f} +/- {found.error:.6f} hartree. "
                "Only Hartree-Fock under the same Hamiltonian agrees. The usual causes are a DFT functional, a "
                'solvent, point charges or a field, x2c, and in a cell another exxdiv than "ewald"'
                + "; or this run is too short"
                * (not found.is_reliable)
            )
    return notes


def summarise(chain: Chain, jastrow: Jastrow | None, seconds: dict[str, float], files: dict[str, Path]) -> Result:
    plan, progress, population = chain.plan, chain.progress, chain.population
    rows, found, system = progress.counted, progress.estimate(), population.system
    weights = rows[:, energy.WEIGHT]
    parts = {name: statistics.estimate(rows[:, columns].sum(1), weights) for name, columns in _PARTS.items()}
    return Result(
        method=plan.method,
        energy=found.mean,
        error=found.error,
        variance=float(np.average(rows[:, energy.SQUARE], weights=weights)) - found.mean**2,
        reliable=found.is_reliable,
        parts={name: part.mean for name, part in parts.items()} | {"ion_ion": population.ion_energy},
        part_errors={name: part.error for name, part in parts.items()} | {"ion_ion": 0.0},
        scf_energy=system.scf_energy,
        hamiltonian=system.hamiltonian,
        notes=_notes(chain, jastrow, found),
        electrons=(system.up, system.down),
        walkers=plan.walkers,
        blocks=len(rows),
        equilibration_blocks=len(progress.history) - len(rows),
        steps=plan.steps,
        time_step=progress.time_step,
        acceptance=float(rows[:, ACCEPTANCE].mean()),
        seed=plan.seed,
        migrations=progress.migrations,
        walker_steps_per_second=plan.walkers * plan.steps / float(rows[:, SECONDS].mean()),
        seconds=seconds | {"sampling": float(sum(row[SECONDS] for row in progress.history))},
        device=population.device.name,
        threads=population.device.threads,
        ranks=ob.ranks().size,
        files={name: str(path) for name, path in files.items()},
        system=system.fingerprint,
        jastrow=jastrow,
        trace=rows[:, energy.ENERGY],
    )
