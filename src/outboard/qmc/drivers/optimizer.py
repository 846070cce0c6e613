"""Minimises the VMC energy over the Jastrow's parameters and the CI coefficients, by the linear method.

That is of Umrigar, Toulouse and others. Each iteration samples H and the overlap S in the basis of ψ and its
derivatives, and moves to their lowest eigenvector. H is left unsymmetric, which cancels most of its noise.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.plumbing import statistics
from outboard.qmc.drivers.chain import Sampler
from outboard.qmc.drivers.plan import Listener, RunPlan
from outboard.qmc.drivers.population import Population
from outboard.qmc.hamiltonian.energy import ENERGY, SQUARE, WEIGHT
from outboard.qmc.observables.series import GroupedSums
from outboard.qmc.wavefunction.jastrow_form import Jastrow

ITERATIONS = 10
STEPS = 4  # between samples
_SHIFT = 0.05  # hartree, on the diagonal; it grows until a step is safe
_FLOOR = 0.02  # of a parameter's overlap under the shift, which holds still those that few samples reach
_LONGEST = 0.5  # the largest norm of a step, against ψ's
_SIGNIFICANT = 5  # error bars


def default_blocks(jastrow: Jastrow, walkers: int) -> int:
    return max(8, min(64, -(-600 * jastrow.count // walkers)))


def linear_step(overlap: np.ndarray, hamiltonian: np.ndarray, shift: float) -> np.ndarray:
    """The change of the parameters. Row and column 0 are for ψ, and the others for its derivatives."""
    orthogonal = np.eye(len(overlap))
    orthogonal[0, 1:] = -overlap[0, 1:]
    s, h = (orthogonal.T @ matrix @ orthogonal for matrix in (overlap, hamiltonian))
    s, excited = s[1:, 1:], h[1:, 1:] - h[0, 0] * s[1:, 1:]
    for size in shift * 2.0 ** np.arange(40):
        shifted = excited + size * (s + _FLOOR * np.eye(len(s)))
        if np.linalg.eigvalsh(shifted + shifted.T)[0] > 0:
            change = np.zeros(len(s))
            for _ in range(20):  # the eigenvector is (1, change), and its eigenvalue is h[0] @ (1, change)
                change = -np.linalg.solve(shifted - min(0, h[0, 1:] @ change) * s, h[1:, 0])
            if change @ s @ change <= _LONGEST**2:
                return change
    return np.zeros(len(s))


def _step(jastrow: Jastrow, overlap: np.ndarray, hamiltonian: np.ndarray, shift: float) -> np.ndarray:
    """ψ is linear in the CI coefficients, so the share of ψ that left their derivatives is put back exactly."""
    change = linear_step(overlap, hamiltonian, shift)
    if jastrow.sizes is not None:
        own = slice(-len(jastrow.sizes), None)
        change[own] /= max(0.5, 1 - overlap[0, own] @ change[own])
    return change


def _sample(chain: Sampler, blocks: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """S, H and the blocks' history."""
    population, sums = chain.population, np.zeros(())
    chain.advance()  # to settle under new parameters
    for _ in range(blocks):
        chain.advance()
        logs, slopes = population.derivatives()
        basis = np.vstack([np.ones(population.count), logs])
        applied = basis * population.measured.energies.numpy() + np.vstack([np.zeros(population.count), slopes])
        sums = sums + np.array([basis @ basis.T, basis @ applied.T])
    overlap, hamiltonian = summed(sums) / (blocks * chain.plan.walkers)
    return overlap, hamiltonian, np.array(chain.progress.history[-blocks:])


def optimize(
    population: Population,
    jastrow: Jastrow,
    plan: RunPlan,
    iterations: int,
    listener: Listener,
    keep: Callable[[Jastrow], None],
) -> tuple[Jastrow, Sampler]:
    """Returns the mean of the last third of the iterates, and a VMC run of it that has counted no block yet."""
    assert plan.blocks
    chain, shift, start = Sampler(population, replace(plan, steps=max(plan.steps, 2 * STEPS))), _SHIFT, jastrow
    iterates = [np.zeros(jastrow.count)]  # as changes from the start
    chain.equilibrate()
    chain.plan, last = plan, None
    listener.say("Iteration        Energy      Error   Variance")
    for iteration in range(iterations):
        overlap, hamiltonian, rows = _sample(chain, plan.blocks)
        found = statistics.estimate(rows[:, ENERGY], rows[:, WEIGHT])
        variance = rows[:, SQUARE].mean() - found.mean**2
        listener.say(f"{iteration:9} {found.mean:13.6f} {found.error:10.6f} {variance:10.4f}")
        if last is None or found.mean < last[0].mean + _SIGNIFICANT * np.hypot(found.error, last[0].error):
            last, shift = (found, overlap, hamiltonian), max(_SHIFT, shift / 4)
        else:  # go back, and take a shorter step
            shift, iterates = 16 * shift, iterates[:-1]
        # Rank 0 decides, since unlike nodes may round the solution differently.
        iterates.append(iterates[-1] + ob.ranks().gather(_step(start, last[1], last[2], shift))[0])
        count = max(1, (len(iterates) - 1) // 3) if iteration == iterations - 1 else 1
        jastrow = start.moved(np.mean(iterates[-count:], axis=0))
        population.trial.set_parameters(jastrow)
        keep(jastrow)
        listener.progress((iteration + 1) / (iterations + 2))
    chain.advance()
    chain.progress.start, chain.progress.observed = len(chain.progress.history), GroupedSums()
    return jastrow, chain
