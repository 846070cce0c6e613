"""The NumPy oracle of `--check`, held in turn against finite differences and the definitions."""

import numpy as np
import pytest

from outboard.qmc.bench import nio
from outboard.qmc.bench.nio import Crystal
from outboard.qmc.bench.reference import Reference, log_psi, radial
from outboard.qmc.wavefunction.three_body import cusp_free_basis

CRYSTAL = Crystal((1, 1, 1), sites=2, electrons_per_ion=6)


@pytest.fixture(scope="module")
def reference():
    periodic = np.random.default_rng(1).uniform(-0.5, 0.5, (5, 5, 5, 12))
    return Reference(CRYSTAL, np.pad(periodic, [(0, 3)] * 3 + [(0, 0)], "wrap"), three_body=True)


@pytest.fixture(scope="module")
def positions():
    return np.random.default_rng(2).random((24, 3)) @ CRYSTAL.cell


def jastrows(reference, positions):
    return np.array([reference.jastrow(positions, i) for i in range(len(positions))])


def log_at(reference, positions, i, shift):
    moved = positions.copy()
    moved[i] += shift
    return log_psi(reference.slater(moved), jastrows(reference, moved))


@pytest.mark.parametrize("i", [0, 17])
def test_gradient_and_laplacian_match_finite_differences(reference, positions, i):
    h = 1e-4  # central differences err by h² times a third derivative, and second ones by epsilon / h²
    ahead, behind = (np.array([log_at(reference, positions, i, s * h * e) for e in np.eye(3)]) for s in (1, -1))
    here = log_at(reference, positions, i, 0)
    found = reference.derivatives(reference.slater(positions), reference.jastrow(positions, i)[None], np.array([i]))[0]
    np.testing.assert_allclose(found[:3], (ahead - behind) / (2 * h), rtol=1e-5)
    np.testing.assert_allclose(found[3], (ahead + behind - 2 * here).sum() / h**2, rtol=1e-4)


def test_ratio_is_the_change_of_the_whole_wave_function(reference, positions):
    shift = np.array([0.4, -1.1, 0.7])
    ratio = reference.ratio(positions, reference.slater(positions), 5, positions[5] + shift)
    change = log_at(reference, positions, 5, shift) - log_at(reference, positions, 5, 0)
    assert np.log(abs(ratio)) == pytest.approx(change, abs=1e-10)


def test_wave_function_is_periodic(reference, positions):
    shifted = log_at(reference, positions, 3, CRYSTAL.cell[0] - 2 * CRYSTAL.cell[2])
    assert shifted == pytest.approx(log_at(reference, positions, 3, 0), abs=1e-10)


def test_radial_function_has_its_cusp_and_ends_smoothly():
    r = np.array([0, nio.ION_CUTOFF - 1e-9, nio.ION_CUTOFF + 1])
    f = radial(r, nio.ION_PARAMETERS[0], nio.ION_CUTOFF, nio.ION_CUSP)
    assert f[1, 0] == pytest.approx(nio.ION_CUSP)
    np.testing.assert_allclose(f[:, 1:], 0, atol=1e-9)


def test_three_body_function_has_26_free_coefficients_and_no_cusps():
    assert cusp_free_basis(nio.TRIPLET_REACH).shape == (26, 4, 4, 4)
    gamma, h, r = nio.triplet_coefficients()[1, 0], 1e-6, 1.3

    def f(r1, r2, r12):
        return ((r1 - nio.TRIPLET_REACH) * (r2 - nio.TRIPLET_REACH)) ** 3 * np.polynomial.polynomial.polyval3d(
            r1, r2, r12, gamma
        )

    assert abs(f(0.5, r, 1.0)) > 1e-3
    assert f(0.5, r, 1.0) == pytest.approx(f(r, 0.5, 1.0))
    assert (f(r, r, h) - f(r, r, -h)) / (2 * h) == pytest.approx(0, abs=1e-7)
    assert (f(h, r, r) - f(-h, r, r)) / (2 * h) == pytest.approx(0, abs=1e-7)


def test_cell_is_that_of_miniqmc():
    crystal = Crystal((2, 1, 1))
    assert (crystal.ion_count, crystal.electron_count, len(crystal.ions), crystal.species.sum()) == (64, 768, 64, 32)
    assert np.linalg.det(crystal.cell) == pytest.approx(1958.04, abs=0.01)
    assert [crystal.most_ions_within(radius) for radius in (1.7, 2.0, 100)] == [1, 7, 64]
