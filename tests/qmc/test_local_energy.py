"""The trial wave function and its local energy at fixed positions, against PySCF and finite differences."""

import numpy as np
import pytest
from pyscf.dft.gen_grid import MakeAngularGrid
from pyscf.pbc import gto as pbc_gto
from qmc.support import log_psi, measured_at, positions, psi, random_walkers, rough_jastrow, solved, system_of
from scipy.special import eval_legendre

import outboard as ob
from outboard.qmc.hamiltonian import energy
from outboard.qmc.hamiltonian.spheres import choose_jumps, make_spheres
from outboard.qmc.system.crews import Lanes, WalkerArrays
from outboard.qmc.system.particles import Dice
from outboard.qmc.wavefunction.jastrow_form import default_jastrow


@pytest.mark.parametrize("name", ["h2o-ccecp", "o2-uhf"])
def test_log_psi_is_the_determinants_times_the_jastrow(name):
    system = system_of(name)
    jastrow, walkers = rough_jastrow(system), random_walkers(system, 11)
    wanted = [np.log(abs(psi(solved(name), jastrow, r))) for r in walkers]
    assert log_psi(measured_at(system, jastrow, walkers)) == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize("name", ["lih", "o2-rohf", "h2-triplet", "diamond-gamma", "h-cell"])
def test_gradients_and_laplacians_match_finite_differences(name):
    system, h = system_of(name), 1e-4
    r = random_walkers(system, 1)[0]
    r[0] = system.positions[0] + [0.11, -0.07, 0.05]  # within reach of the cusp
    steps = h * np.eye(r.size).reshape(-1, *r.shape)
    population = measured_at(system, rough_jastrow(system), [r, *(r + steps), *(r - steps)], precision="double")
    logs = log_psi(population)
    ahead, behind = logs[1:].reshape(2, -1) - logs[0]
    gradient, laplacian = (ahead - behind) / (2 * h), (ahead + behind).sum() / h**2
    assert population.measured.derivatives.numpy()[0, :3].T.ravel() == pytest.approx(gradient, rel=1e-4, abs=1e-6)
    kinetic = population.measured.parts[energy.KINETIC, 0]
    assert -2 * kinetic - gradient @ gradient == pytest.approx(laplacian, rel=1e-4)


@pytest.mark.parametrize("name", ["lih", "hbr-ccecp", "diamond-gamma"])
def test_parameter_derivatives_match_finite_differences(name):
    system, h = system_of(name), 1e-5
    jastrow = rough_jastrow(system)
    population = measured_at(system, jastrow, random_walkers(system, 10), precision="double")
    found = population.derivatives()

    def at(change):
        population.trial.set_parameters(jastrow.moved(change))
        population.measure()
        return np.array([log_psi(population), population.measured.energies.numpy()])

    for k, unit in enumerate(np.eye(jastrow.parameters.size)):
        assert found[:, k] == pytest.approx((at(h * unit) - at(-h * unit)) / (2 * h), rel=1e-6, abs=1e-6)
    assert (abs(found).max((0, 2)) > 0).mean() > 0.8


@pytest.mark.parametrize("name", ["lih", "h-cell"])
@pytest.mark.parametrize("target", ["nucleus", "other nucleus", "like spin", "unlike spin"])
def test_the_cusps_keep_the_local_energy_finite(name, target):
    system = system_of(name)
    r = random_walkers(system, 1)[0]
    places = {"nucleus": system.positions[0], "other nucleus": system.positions[1], "like spin": r[1]}
    walkers = np.array([r] * 4)
    walkers[:, 0] = places.get(target, r[-1]) + np.outer([1e-4, -1e-4, 1e-5, -1e-5], [0.6, 0, 0.8])
    without, mended = (
        measured_at(system, jastrow, walkers, precision="double").measured.energies.numpy().reshape(2, 2).mean(1)
        for jastrow in (None, default_jastrow(system))
    )
    assert abs(without[1] - without[0]) > 80_000  # 1/r changes by 90,000
    assert abs(mended[1] - mended[0]) < 1e-4 * abs(without[1] - without[0])


@pytest.mark.parametrize("name", ["o2-uhf", "diamond-gamma"])
def test_moves_and_t_moves_update_what_a_rebuild_would_find(name):
    system = system_of(name)
    jastrow = rough_jastrow(system)
    population = measured_at(system, jastrow, start := random_walkers(system, 21), precision="double")
    population.block(12, 0.1, energy.Growth())
    fresh = measured_at(system, jastrow, positions(population), precision="double")
    assert (positions(population) != start).mean() > 0.95
    kept, rebuilt = (each.trial.psi.determinants.inverse.numpy() for each in (population, fresh))
    assert kept == pytest.approx(rebuilt, rel=1e-7, abs=1e-8)
    assert population.measured.parts[:3].numpy() == pytest.approx(fresh.measured.parts[:3].numpy(), rel=1e-7)


def test_dmc_never_crosses_a_node_but_vmc_does():
    system, mf = system_of("h2-triplet"), solved("h2-triplet")
    start, crossed = random_walkers(system, 400), []
    for growth in (energy.Growth(), None):
        population = measured_at(system, None, start)
        population.block(10, 0.5, growth)
        crossed.append(
            sum(psi(mf, None, a) * psi(mf, None, b) < 0 for a, b in zip(start, positions(population), strict=True))
        )
    assert crossed[0] == 0 and crossed[1] > 20


@pytest.mark.parametrize("name", ["h2o-ccecp", "hbr-ccecp"])
def test_the_random_quadrature_averages_to_a_dense_one(name):
    system, mf, grid = system_of(name), solved(name), MakeAngularGrid(194)
    jastrow, r, wanted = rough_jastrow(system), random_walkers(system, 1, seed=2)[0], np.zeros(2)
    for a, centre in enumerate(mf.mol.atom_coords()):
        for i, radius in enumerate(np.linalg.norm(r - centre, axis=1)):
            moved = [np.vstack([r[:i], centre + radius * point, r[i + 1 :]]) for point in grid[:, :3]] if a == 0 else []
            ratios = np.array([psi(mf, jastrow, m) for m in moved]) / psi(mf, jastrow, r)
            for n, by_power in mf.mol._ecp[mf.mol.atom_symbol(a)][1]:
                v = sum(c * radius ** (k - 2) * np.exp(-e * radius**2) for k, ts in enumerate(by_power) for e, c in ts)
                legendre = eval_legendre(n, grid[:, :3] @ (r[i] - centre) / radius)
                wanted += (v, 0) if n < 0 else (0, (2 * n + 1) * v * (grid[:, 3] * legendre) @ ratios)
    local, samples = measured_at(system, jastrow, [r] * 20_000).measured.parts[energy.LOCAL_ECP :].numpy()
    error = samples.std() / len(samples) ** 0.5
    assert local[0] == pytest.approx(wanted[0], abs=1e-6)
    assert abs(samples.mean() - wanted[1]) < 4 * error < 0.03 * abs(wanted[1])


def test_a_t_move_picks_each_negative_point_in_proportion():
    system, count, tau = system_of("o2-rohf"), 40_000, 0.5
    r = random_walkers(system, 1)[0]
    population, cpu = measured_at(system, None, [r] * count), ob.device("cpu")
    arrays = WalkerArrays(cpu, Lanes(), count)
    spheres, jumps = make_spheres(arrays, system.electrons, 2, 1), arrays.zeros(4, system.electrons)
    spheres.counts[:, 3], spheres.offsets[:, :, 0, 3] = 2, [0.5, 10.0]
    spheres.amplitudes[:, :, 3, :3] = [[-1.0, 2.0, -0.5], [4.0, -3.0, -1.0]]
    choose_jumps(spheres, population.particles, Dice(1, 0, 0), tau, jumps)
    flags, far = jumps.numpy()[:, 3].T, np.linalg.norm(jumps.numpy()[:, :3, 3] - r[3], axis=1) > 1.001
    assert flags.sum() == flags[3].sum()
    shares = [(flags[3] * ~far).mean(), (flags[3] * far).mean()]
    assert shares == pytest.approx(tau * np.array([1.5, 4]) / (1 + tau * 5.5), abs=0.01)


@pytest.mark.parametrize("name", ["diamond-gamma", "h-cell"])
def test_ewald_sums_match_pyscfs(name):
    system, cell = system_of(name), solved(name).mol
    r = 3 * random_walkers(system, 1)[0]
    inside = r @ np.linalg.inv(cell.lattice_vectors()) % 1 @ cell.lattice_vectors()

    def positive(atoms):
        basis = [[0, [1.0, 1.0]]]
        return pbc_gto.M(atom=atoms, a=cell.lattice_vectors(), unit="bohr", basis=basis, spin=None, verbose=0).ewald()

    protons, ions = [("H", x) for x in inside], [(int(ion.charge), ion.position) for ion in system.ions]
    wanted = positive(protons), positive(protons) + positive(ions) - positive(protons + ions)
    assert measured_at(system, None, [r], precision="double").measured.parts.numpy()[1:3, 0] == pytest.approx(
        wanted, abs=1e-5
    )
