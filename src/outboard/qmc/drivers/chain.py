"""A VMC or DMC run, block by block. Every rank keeps the same history, and so takes the same decisions."""

import math
import time
import warnings
from dataclasses import dataclass, field, replace

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.errors import OutboardError
from outboard.plumbing import statistics
from outboard.qmc.drivers import branching, moves
from outboard.qmc.drivers.plan import VMC_STEPS, RunPlan, own_walkers
from outboard.qmc.drivers.population import COUNTS, Population
from outboard.qmc.hamiltonian import energy
from outboard.qmc.hamiltonian.energy import ENERGY, WEIGHT
from outboard.qmc.observables.estimators import Estimators
from outboard.qmc.observables.series import GroupedSums

PARTS = "kinetic", "electron_electron", "electron_ion", "local_ecp", "nonlocal_ecp"
COLUMNS = *PARTS, "energy", "energy_squared", "weight", "acceptance", "seconds"  # of the history
ACCEPTANCE, SECONDS = COUNTS, COUNTS + 1
_WANTED_ACCEPTANCE = 0.6
_LONGEST_VMC_STEP = 0.27  # with more, drift overshoots nuclei, and electrons stick there however many others move
_LEAST_VMC_BLOCKS, _LEAST_DMC_TIME = 20, 5.0  # of equilibration; the time is per hartree
_PATIENCE = 20  # times the least equilibration
_FEEDBACK_TIME = 5.0  # per hartree
_FIRST_CHECK = 128  # blocks, before an error bar may end a run
_VARIATIONAL_BLOCKS = 256  # at most, for extrapolated estimates
_DAMPING = 0.25  # of a time step; a whole one would also damp the smooth drift of a core electron
_LONGEST_DMC_STEP = 0.1  # that is trusted; and no more than 1/Z² for a bare nucleus
_COMB = 2**62  # an item of `ob.random` that no walker has


@dataclass
class RunState:
    """With the walkers, all that the next block depends on. `start` is the first block that counts, once known."""

    time_step: float
    step: int = 0
    start: int | None = None
    next_check: int = _FIRST_CHECK
    reference: float = 0.0  # DMC's best estimate of the energy
    weight: float = 1.0  # of each walker after branching
    diffusion: float = 1.0  # the accepted share of it, by which the time step is effectively shorter
    migrations: int = 0
    settling: int = 0  # blocks to run and forget, while copied walkers part from each other
    surplus: int = 0  # walkers beyond today's number, summed over the blocks that count
    longest_step: float = _LONGEST_DMC_STEP
    history: list[np.ndarray] = field(default_factory=list)
    observed: GroupedSums = field(default_factory=GroupedSums)  # the estimators' sums, in the blocks that count
    variational: GroupedSums = field(default_factory=GroupedSums)  # and in the VMC run before DMC

    @property
    def counted(self) -> np.ndarray:
        """[block, column], after equilibration."""
        return np.reshape([] if self.start is None else self.history[self.start :], (-1, len(COLUMNS)))

    def estimate(self) -> statistics.SeriesMean:
        counted = self.counted
        return statistics.estimate(counted[:, ENERGY], counted[:, WEIGHT])


class Sampler:
    def __init__(self, population: Population, plan: RunPlan, progress: RunState | None = None) -> None:
        self.population, self.plan, self.is_dmc = population, plan, plan.method == "dmc"
        self.estimators = Estimators(population.system, plan.observables, plan.grid_spacing)
        self._sums = population.device.zeros(max(1, self.estimators.size))
        self._observing = self.estimators.launches(population.particles, population.weights, self._sums)
        self.progress = progress or self._begin()
        self._expected = plan.blocks or _FIRST_CHECK
        population.step = self.progress.step
        bare = (1 / ion.charge**2 for ion in population.system.ions if ion.has_cusp)
        self.progress.longest_step = min([_LONGEST_DMC_STEP, *bare])

    def inherit(self, walkers: np.ndarray) -> None:
        """Go on from a checkpoint's walkers, which may be more or fewer than the plan's."""
        now, before, own = self.progress, walkers.shape[1], own_walkers(self.plan.walkers)
        parents = branching.comb(np.ones(before), 0.5, self.plan.walkers)
        self.population.restore(walkers[:, parents[own.start : own.stop]])
        now.surplus += (before - self.plan.walkers) * len(now.counted)
        if self.plan.walkers > before:
            now.settling = max(now.start or 0, self._usual_equilibration)

    def _begin(self) -> RunState:
        """DMC starts from the walkers of an equilibrated VMC run, which also measures its observables."""
        plan = self.plan
        progress = RunState(plan.time_step or _LONGEST_VMC_STEP, start=0 if plan.equilibration == 0 else None)
        if self.is_dmc:
            blocks = None if plan.equilibration is None else max(1, min(plan.equilibration, _LEAST_VMC_BLOCKS))
            steps = min(plan.steps, VMC_STEPS) if blocks else VMC_STEPS
            vmc = Sampler(
                self.population, replace(plan, method="vmc", time_step=None, steps=steps, equilibration=blocks)
            )
            vmc.equilibrate()
            for _ in range(min(plan.blocks or _VARIATIONAL_BLOCKS, _VARIATIONAL_BLOCKS) if plan.observables else 0):
                vmc.advance()
            end = vmc.progress
            return replace(progress, step=end.step, reference=float(end.history[-1][ENERGY]), variational=end.observed)
        self.population.scatter()
        return progress

    def equilibrate(self) -> None:
        while self.progress.start is None:
            self.advance()

    def advance(self) -> None:
        """One block."""
        population, plan, now, began = self.population, self.plan, self.progress, time.perf_counter()
        electrons, tau = population.system.electrons, now.time_step
        # The limit on the local energy is that of Zen, Sorella, Gillan, Michaelides and Alfè.
        limit, has_nuclei = 0.2 * math.sqrt(electrons / tau), any(ion.has_cusp for ion in population.system.ions)
        growth = energy.Growth(tau * now.diffusion, now.reference, limit, _DAMPING * tau * has_nuclei)
        observing = [] if now.start is None or now.settling else self._observing
        own = population.block(plan.steps, tau, growth if self.is_dmc else None, observing)
        everyone = ob.ranks().gather((own, population.weights.numpy() if self.is_dmc else None))
        totals, now.step = np.sum([sums for sums, _ in everyone], axis=0), population.step
        if not np.isfinite(totals).all() or not totals[WEIGHT]:
            advice = "Check the Jastrow file, or use a smaller --time-step or --steps."
            raise OutboardError(f"the local energy or a weight is not finite in block {len(now.history)}. {advice}")
        row, counts = np.empty(len(COLUMNS)), totals[COUNTS:]
        row[:WEIGHT], row[WEIGHT] = totals[:WEIGHT] / totals[WEIGHT], totals[WEIGHT] * now.weight
        row[ACCEPTANCE] = counts[moves.ACCEPTED] / (plan.walkers * plan.steps * electrons)
        now.history.append(row)
        if observing:
            now.observed.add(np.r_[row[WEIGHT], summed(self._sums.numpy()) * now.weight])
            self._sums[...] = 0
        if self.is_dmc:
            self._control(np.hstack([weights for _, weights in everyone if weights is not None]), counts)
        elif now.start is None and plan.time_step is None:
            now.time_step = min(_LONGEST_VMC_STEP, tau * math.exp(2 * (row[ACCEPTANCE] - _WANTED_ACCEPTANCE)))
        if now.settling:
            now.settling -= 1
            now.history.pop()
        elif now.start is None and self._is_equilibrated():
            now.start = len(now.history)
        row[SECONDS] = time.perf_counter() - began

    def _control(self, weights: np.ndarray, counts: np.ndarray) -> None:
        """Branch. The common weight relaxes toward 1, as under the usual feedback on the trial energy."""
        now, blocks = self.progress, len(self.progress.history)
        parents = branching.comb(weights, ob.random.uniform(self.population.seed, _COMB, now.step))
        now.migrations += sum(ob.ranks().gather(branching.branch(self.population, parents)))
        share = 2 / (blocks + 1)  # so a block counts in proportion to its number, and the transient fades
        now.reference += share * float(now.history[-1][ENERGY] - now.reference)
        now.diffusion += share * float(counts[moves.ACCEPTED_SQUARES] / counts[moves.TRIED_SQUARES] - now.diffusion)
        if now.start is not None:
            now.weight = now.weight ** math.exp(-self._block_time / _FEEDBACK_TIME) * float(weights.mean())

    @property
    def _block_time(self) -> float:
        return self.plan.steps * self.progress.time_step

    @property
    def _usual_equilibration(self) -> int:
        return max(_LEAST_VMC_BLOCKS, round(_LEAST_DMC_TIME / self._block_time) if self.is_dmc else 0)

    @property
    def _least_equilibration(self) -> int:
        return self._usual_equilibration if self.plan.equilibration is None else self.plan.equilibration

    def _is_equilibrated(self) -> bool:
        """Once the transient is at most half of the trace. All of that is dropped, so the choice biases nothing."""
        blocks, least = len(self.progress.history), self._least_equilibration
        if blocks < least or self.plan.equilibration is not None:
            return blocks >= least
        if blocks >= _PATIENCE * least:
            warnings.warn(f"the energy still drifts after {blocks} blocks; see `outboard qmc plot`", stacklevel=1)
            return True
        return statistics.transient(np.array(self.progress.history)[:, ENERGY]) <= blocks // 2

    def is_done(self) -> bool:
        """The error bar is consulted rarely, and with its own uncertainty added, lest a lucky one end the run."""
        now, plan = self.progress, self.plan
        blocks = 0 if now.start is None else len(now.history) - now.start
        if plan.blocks is not None and blocks >= plan.blocks:
            return True
        if plan.target_error is None or blocks < now.next_check:
            return False
        found = now.estimate()
        shortfall = (found.error * (1 + found.level.uncertainty) / plan.target_error) ** 2
        if found.is_reliable and shortfall <= 1:
            return True
        now.next_check = math.ceil(blocks * min(2, max(1.25, shortfall)))
        self._expected = min(plan.blocks or 2**62, max(now.next_check, round(blocks * shortfall)))
        return False

    @property
    def fraction_done(self) -> float:
        blocks, start = len(self.progress.history), self.progress.start
        return blocks / ((max(blocks, self._least_equilibration) if start is None else start) + self._expected)
