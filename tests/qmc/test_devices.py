"""VMC and DMC on every device. The systems are made up, so that this needs no PySCF."""

import numpy as np
import pytest
from backends.support import counting

import outboard as ob
from outboard.qmc.drivers.branching import branch
from outboard.qmc.drivers.population import Population
from outboard.qmc.hamiltonian.energy import Growth
from outboard.qmc.system import basis
from outboard.qmc.system.model import LOCAL, Ion, Shell, System, Term
from outboard.qmc.wavefunction.jastrow_form import default_jastrow

TERMS = Term(LOCAL, 1, 3.0, 2.0), Term(0, 2, 0.9, -3.0), Term(1, 2, 1.0, 2.0)
IONS = Ion("He", np.zeros(3), 2, TERMS), Ion("H", np.array([0.5, 0.9, -0.7]), 1, ())
LATTICE = np.array([[4.0, 0, 0], [1.0, 4.0, 0], [0.3, -0.5, 4.2]])


def made_up(lattice, up):
    random, shells = np.random.default_rng(0), []
    for ion, degree in [(0, 0), *((1, degree) for degree in range(5))]:
        coefficients = random.normal(size=(len(basis.powers(degree)), up + 1)) / 4**degree
        shells.append(Shell(ion, IONS[ion].position, degree, np.array([0.5, 0.9]), np.ones(2), coefficients))
    return System(IONS, tuple(shells), up, 1, up, lattice, None)


def scattered(system, device):
    population = Population(system, default_jastrow(system), device, 2, seed=7, precision="double")
    population.scatter()
    return population


@pytest.fixture(autouse=True)
def untuned(monkeypatch):
    monkeypatch.setenv("OUTBOARD_TUNE", "0")


@pytest.mark.thorough("omp")
def test_every_device_takes_the_same_steps(device):
    def walked(population):
        totals = population.block(2, 0.5, Growth(0.5, -2.0, 5.0))
        return totals, population.state.numpy(), population.weights.numpy(), population.derivatives()

    population, on_cpu = (scattered(made_up(None, 2), where) for where in (device, ob.device("cpu")))
    found = walked(population)
    for ours, wanted in zip(found, walked(on_cpu), strict=True):
        assert ours == pytest.approx(wanted, rel=1e-8, abs=1e-10)
    branch(population, np.array([1, 1]))
    assert np.array_equal(population.state.numpy(), found[1][:, [1, 1]])
    if device.name not in ("cpu", "debug"):  # a step copies nothing
        with counting(device) as short:
            population.block(1, 0.1, Growth())
        with counting(device) as long:
            population.block(2, 0.1, Growth())
        assert long - short == {"launch": 9}


@pytest.mark.thorough("debug", "cuda-emulator")
def test_every_device_measures_a_cell_alike(device):
    population, on_cpu = (scattered(made_up(LATTICE, 1), where) for where in (device, ob.device("cpu")))
    population.measure()
    on_cpu.measure()
    assert population.measured.parts.numpy() == pytest.approx(on_cpu.measured.parts.numpy(), rel=1e-8)
    assert population.measured.parts.numpy()[-1].any()
