"""Whole runs against known energies. benchmarks/qmc_accuracy.py has the long versions."""

import numpy as np
import pytest
from qmc.support import REFERENCES, checkpoint, mean_field, solved, system_of

import outboard as ob
from outboard import qmc
from outboard.qmc.drivers.population import Population
from outboard.qmc.hamiltonian.energy import Growth
from outboard.qmc.wavefunction.jastrow_form import default_jastrow

pytestmark = pytest.mark.filterwarnings("ignore:the run is short")
HELIUM, HYDROGEN, WATER = -2.903724, -1.174476, -76.438
SEEDED = {"seed": 1, "device": "cpu"}


@pytest.mark.parametrize("name", [*REFERENCES, "h", "h2-triplet", "li-down", "h-cell"])
def test_vmc_of_the_bare_determinant_gives_the_hartree_fock_energy(name):
    mf = solved(name)
    walkers = max(64, 512 // mf.mol.nelectron)  # the smallest energies need the smallest error bars
    result = qmc.vmc(checkpoint(name), jastrow="none", walkers=walkers, blocks=64, **SEEDED)
    assert abs(result.energy - mf.e_tot) < 4 * result.error < 0.04 * abs(mf.e_tot)
    kinetic = (mf.mol.pbc_intor if "a" in vars(mf.mol) else mf.mol.intor)("int1e_kin")
    assert abs(result.parts["kinetic"] - (kinetic * mf.make_rdm1()).sum()) < 4 * result.part_errors["kinetic"]
    assert sum(result.parts.values()) == pytest.approx(result.energy)


@pytest.mark.parametrize(("name", "exact"), [("he", HELIUM), ("h2", HYDROGEN)])
def test_dmc_extrapolates_to_the_exact_energy(name, exact):
    trial = qmc.optimize(checkpoint(name), walkers=256, iterations=4, **SEEDED)
    options = {"jastrow": trial.jastrow, "walkers": 512, "blocks": 600} | SEEDED
    runs = [qmc.dmc(checkpoint(name), time_step=time_step, **options) for time_step in (0.04, 0.01)]
    line = qmc.extrapolate(runs)
    assert abs(line.energy - exact) < 4 * line.error < 0.003
    assert exact < trial.energy < exact + 0.008
    assert np.mean([run.energy for run in runs]) < trial.energy


def test_all_electron_dmc_stays_above_the_exact_energy_and_doubts_a_long_step(tmp_path):
    """Plain Gaussian moves give water −76.73 at this step."""
    mean_field("RHF", atom="O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587", basis="cc-pvdz").run(
        chkfile=str(tmp_path / "w")
    )
    with pytest.warns(UserWarning, match="too long for this system. Use 0.015 or less"):
        result = qmc.dmc(tmp_path / "w", jastrow="default", time_step=0.05, walkers=128, blocks=300, **SEEDED)
    assert WATER - 3 * result.error < result.energy < WATER + 0.1 and result.error < 0.025
    assert not result.reliable


def test_dmc_mends_a_poor_trial_function():
    result = qmc.dmc(checkpoint("h2"), jastrow="none", walkers=512, blocks=400, **SEEDED)
    assert abs(result.energy - HYDROGEN) < 4 * result.error < (result.scf_energy - HYDROGEN) / 3


def test_optimisation_recovers_from_a_bad_start_and_t_moves_go_lower():
    start = default_jastrow(system_of("h2o-ccecp"))
    start = start.moved(-start.parameters.ravel())
    before = qmc.vmc(qmc.EXAMPLE, jastrow=start, walkers=128, blocks=20, **SEEDED)
    after = qmc.optimize(qmc.EXAMPLE, jastrow=start, walkers=256, blocks=12, iterations=6, **SEEDED)
    assert after.energy < after.scf_energy - 0.25 < before.energy - 0.1
    assert after.variance < before.variance / 2
    dmc = qmc.dmc(qmc.EXAMPLE, jastrow=after.jastrow, walkers=128, blocks=300, time_step=0.02, **SEEDED)
    assert dmc.energy < after.energy - 4 * np.hypot(dmc.error, after.error)


def test_a_target_error_is_met_without_much_waste():
    result = qmc.vmc(checkpoint("he"), walkers=32, target_error=6e-4, **SEEDED)
    assert 3e-4 < result.error <= 6e-4
    assert result.reliable and result.blocks > 128
    with pytest.warns(UserWarning, match="before it met --target-error"):
        assert qmc.vmc(checkpoint("he"), walkers=32, target_error=1e-6, blocks=10, **SEEDED).blocks == 10


def test_error_bars_of_real_runs_cover_the_truth():
    options = {"jastrow": "none", "walkers": 16, "steps": 3, "blocks": 128, "device": "cpu"}
    runs = [qmc.vmc(checkpoint("h2"), seed=seed, **options) for seed in range(60)]
    scores = np.array([abs(run.energy - run.scf_energy) / run.error for run in runs])
    assert (scores < 1).mean() == pytest.approx(0.683, abs=0.18)  # three standard errors
    assert (scores < 2).mean() > 0.85


def test_a_walkers_bits_depend_on_neither_its_lane_nor_its_neighbours():
    """Threads list the pseudopotential's spheres in any order, so an exact restart relies on this."""
    system, states = system_of("hbr-ccecp"), []
    for first in (0, 5):
        population = Population(system, default_jastrow(system), ob.device("cpu"), 37 - first, seed=1, first=first)
        population.scatter()
        population.block(6, 0.05, Growth(0.05, system.scf_energy, 3.0))
        states.append(population.state.numpy())
    assert np.array_equal(states[0][:, 5:], states[1])
