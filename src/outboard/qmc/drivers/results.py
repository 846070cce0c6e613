"""What a run found."""

import shlex
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.plumbing import statistics
from outboard.qmc.drivers.chain import ACCEPTANCE, SECONDS, RunState, Sampler
from outboard.qmc.hamiltonian import energy
from outboard.qmc.observables import output
from outboard.qmc.observables.estimators import Observable
from outboard.qmc.wavefunction.jastrow_form import Jastrow

_PARTS = {
    "kinetic": [energy.KINETIC],
    "electron_ion": [energy.ELECTRON_ION],
    "ecp": [energy.LOCAL_ECP, energy.NONLOCAL_ECP],
    "electron_electron": [energy.ELECTRON_ELECTRON],
}
_SIGNIFICANT = 5  # error bars
_LEAST_ACCEPTANCE = 0.85  # of DMC
_CAUSES = "a DFT functional, density fitting, a solvent, point charges or a field, and x2c"
_CAUSES_IN_CELLS = (
    '; in a cell also another exxdiv than "ewald", a CASSCF or CASCI energy that lacks the Madelung term, and k-points '
    "that symmetry has reduced"
)
_CAUSE_IN_CI = "; or a CI result of another pseudopotential, which a later SCF has left in the file"


@dataclass(frozen=True)
class Result:
    """What a run found, and how it ran. Energies are in hartree, for the molecule or the supercell.

    Attributes:
        energy, error, variance: The mean local energy, the mean's standard error, and the local energy's variance.
        reliable, notes: Whether the energy and its error can be trusted, and the run's remarks.
        parts, part_errors: By `kinetic`, `electron_ion`, `ecp`, `electron_electron` and `ion_ion`.
        hamiltonian: In words.
        scf_energy: What PySCF stored, under a Hamiltonian or functional that need not be `hamiltonian`.
        finite_size_correction, finite_size_error: Of a cell. `energy` lacks it.
        trace: The energy of each block that counts.
        observables: An `Observable` for each name.
        jastrow: The Jastrow factor, which another run may be given.
        method, precision, seed: As they were used.
        system, electrons, determinants, cells, twist: The system's fingerprint, its electrons of each spin, its counts
            of determinants and of primitive cells, and its twist.
        walkers, blocks, equilibration_blocks, steps, time_step: As they were given or chosen.
        acceptance, migrations: The share of moves accepted, and the walkers that went to another rank.
        walker_steps_per_second, seconds: The speed, and the time by `setup`, `compilation` and `sampling`.
        device, threads, ranks: Where it ran.
        files: The path of each file written, such as `checkpoint`.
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
    determinants: int
    cells: int
    twist: tuple[float, ...]
    finite_size_correction: float | None
    finite_size_error: float | None
    precision: str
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
    system: str = field(repr=False)
    jastrow: Jastrow | None = field(repr=False)
    trace: np.ndarray = field(repr=False, compare=False)
    observables: dict[str, Observable] = field(repr=False, compare=False)

    def figures(self) -> dict[str, Any]:
        """The command's JSON object."""
        plain = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr}
        return plain | {"observables": output.as_lists(self.observables)}

    def __str__(self) -> str:
        name = "DMC energy" if self.method == "dmc" else "VMC energy"
        stored = "as PySCF stored it, for its own method and Hamiltonian"
        before = "the optimisation" if self.method == "optimize" else f"{self.equilibration_blocks} of equilibration"
        lines = [
            f"{self.blocks} blocks of {self.steps} steps, after {before}; "
            f"time step {self.time_step:.4g}; acceptance {self.acceptance:.3f}",
            f"{self.walker_steps_per_second:.4g} walker-steps per second, for {self.seconds['sampling']:.1f} s",
            "",
            *(f"  {part:18}{mean:15.6f} +/- {self.part_errors[part]:.6f}" for part, mean in self.parts.items()),
            "",
            *([] if self.scf_energy is None else [f"{'Checkpoint energy':20}{self.scf_energy:15.6f} {stored}"]),
            f"{'Variance':20}{self.variance:15.6f}",
            *energy_lines(name, self),
        ]
        if dipole := self.observables.get("dipole"):
            parts = (f"{value:.5f} +/- {error:.5f}" for value, error in zip(dipole.value, dipole.error, strict=True))
            lines.append(f"{'Dipole':20}{', '.join(parts)} atomic units")
        return "\n".join(lines + [f"Wrote {' and '.join(self.files.values())}"] * bool(self.files))


def energy_lines(name: str, found: Any) -> list[str]:
    """For a result, or an average over twists."""
    rows = [(name, found.energy, found.error, "")]
    rows += [("A primitive cell", found.energy / found.cells, found.error / found.cells, "")] * (found.cells > 1)
    if found.finite_size_correction is not None:
        rows.append(
            ("Finite-size term", found.finite_size_correction, found.finite_size_error, ", from S(k); not added")
        )
    return [f"{label:20}{value:15.6f} +/- {error:.6f} hartree{more}" for label, value, error, more in rows]


def long_step(progress: RunState) -> list[str]:
    """Why DMC's time step is too long for its energy to be trusted, if it is."""
    tau, acceptance = progress.time_step, float(progress.counted[:, ACCEPTANCE].mean())
    if tau > progress.longest_step:
        unit = 10.0 ** (np.floor(np.log10(progress.longest_step)) - 1)
        most = np.floor(progress.longest_step / unit + 1e-9) * unit  # rounded down, so that the advice passes
        return [f"the time step {tau:g} is too long for this system. Use {most:.2g} or less"]
    if acceptance < _LEAST_ACCEPTANCE:
        return [f"the time step {tau:g} is too long: only {acceptance:.0%} of moves are accepted. Use a shorter one"]
    return []


def doubts(chain: Sampler, method: str, checkpoint: Path | None) -> list[str]:
    """What a user must hear besides the notes."""
    found, target, blocks = chain.progress.estimate(), chain.plan.target_error, len(chain.progress.counted)
    texts = ["--blocks ended the run before it met --target-error"] * bool(target and found.error > target)
    if not found.is_reliable:
        needed = statistics.length_needed(*chain.progress.counted[:, [energy.ENERGY, energy.WEIGHT]].T)
        way = f"continue it with --restart {shlex.quote(str(checkpoint))}" if checkpoint else "run it with"
        way = "give --target-error" if method == "optimize" else f"{way} --blocks {needed}"
        texts.append(
            f"the run is short for its correlation time, so its error bar is rough. It needs {needed} blocks or more, "
            f"{needed / blocks:.2g} times as many: {way}"
        )
    return texts


def _notes(chain: Sampler, jastrow: Jastrow | None, found: statistics.SeriesMean) -> list[str]:
    """Why the energy may not be the one that the checkpoint leads its owner to expect."""
    system = chain.population.system
    notes = [*system.notes, *long_step(chain.progress) * chain.is_dmc]
    if jastrow and jastrow.system not in ("", system.fingerprint):
        notes.append("the Jastrow file's CI coefficients are for other determinants, so the checkpoint's are used")
    if jastrow is None and not chain.is_dmc and system.scf_energy is not None:
        if abs(gap := found.mean - system.scf_energy) > _SIGNIFICANT * found.error:
            causes = _CAUSES + _CAUSES_IN_CELLS * (system.lattice is not None) + _CAUSE_IN_CI * bool(system.expansion)
            notes.append(
                f"with no Jastrow, VMC misses the checkpoint's energy by {gap:+.6f} +/- {found.error:.6f} hartree. "
                f"Only Hartree-Fock or CI under the same Hamiltonian agrees. The usual causes are {causes}"
                + "; or this run is too short"
                * (not found.is_reliable)
            )
    return notes


def summarise(chain: Sampler, jastrow: Jastrow | None, seconds: dict[str, float], files: dict[str, Path]) -> Result:
    plan, progress, population = chain.plan, chain.progress, chain.population
    rows, found, system = progress.counted, progress.estimate(), population.system
    weights = rows[:, energy.WEIGHT]
    parts = {name: statistics.estimate(rows[:, columns].sum(1), weights) for name, columns in _PARTS.items()}
    correction, correction_error = chain.estimators.correction(progress.observed)
    notes = _notes(chain, jastrow, found)
    if system.lattice is not None and correction is None and progress.observed.blocks > 1:
        notes.append("there is no finite-size term: S(k) is near 1 even at the shortest waves. Use a larger supercell")
    return Result(
        method=plan.method,
        energy=found.mean,
        error=found.error,
        variance=float(np.average(rows[:, energy.SQUARE], weights=weights)) - found.mean**2,
        reliable=found.is_reliable and not (chain.is_dmc and long_step(progress)),
        parts={name: part.mean for name, part in parts.items()} | {"ion_ion": population.ion_energy},
        part_errors={name: part.error for name, part in parts.items()} | {"ion_ion": 0.0},
        scf_energy=system.scf_energy,
        hamiltonian=system.hamiltonian,
        notes=notes,
        electrons=(system.up, system.down),
        determinants=system.determinants,
        cells=system.cells,
        twist=system.twist,
        finite_size_correction=correction,
        finite_size_error=correction_error,
        precision=population.precision,
        walkers=plan.walkers,
        blocks=len(rows),
        equilibration_blocks=len(progress.history) - len(rows),
        steps=plan.steps,
        time_step=progress.time_step,
        acceptance=float(rows[:, ACCEPTANCE].mean()),
        seed=plan.seed,
        migrations=progress.migrations,
        walker_steps_per_second=(plan.walkers * len(rows) + progress.surplus)
        * plan.steps
        / float(rows[:, SECONDS].sum()),
        seconds=seconds | {"sampling": float(sum(row[SECONDS] for row in progress.history))},
        device=population.device.name,
        threads=population.device.threads,
        ranks=ob.ranks().size,
        files={name: str(path) for name, path in files.items()},
        system=system.fingerprint,
        jastrow=jastrow,
        trace=rows[:, energy.ENERGY],
        observables={
            n: chain.estimators.observable(n, progress.observed, progress.variational) for n in plan.observables
        },
    )
