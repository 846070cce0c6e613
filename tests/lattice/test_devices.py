"""The kernels on every device. cuda-emulator also compiles each with NVRTC."""

import numpy as np
import pytest
from lattice.oracle import Field, distance, noise, random_angles, random_links, residual, times
from lattice.support import galerkin_error

from outboard import lattice
from outboard.lattice.gauge import heatbath

SIZE = 4, 4, 4, 4


@pytest.mark.thorough("debug", "omp")
def test_the_operator_and_a_solve(device):
    """debug, which is plain Python, only applies the Wilson operator on the smallest lattice."""
    boundaries = {"boundary": "open", "cstar": 0 if device.interpreted else 2}
    quark = {"kappa": 0.1, "charge": 2} | ({} if device.interpreted else {"csw": 1.3, "u1csw": 1.0, "cf": 0.9})
    fields = random_links(SIZE, "open"), random_angles(SIZE)
    field, gauge = Field(*fields, **boundaries), lattice.Gauge(*fields, **boundaries, device=device)
    matrix, eta = field.matrix(**quark), field.living(noise(3, *field.size, 4, 3))
    precision, rounding = ("double", 1e-14) if device.name.startswith("omp") else ("half", 2e-4)  # Clang is slow
    dirac = lattice.Dirac(gauge, **quark, precision=precision, compression=13)
    assert distance(dirac.apply(eta), times(matrix, eta)) < rounding
    if not device.interpreted:
        assert abs(gauge.plaquette() - field.plaquette()) < 1e-13
        assert residual(matrix, dirac.solve(eta, method="gcr", steps=2, tolerance=1e-6).psi, eta) <= 1e-6


@pytest.mark.thorough("cpu", "debug", "omp", "cuda-emulator")  # cpu has test_multigrid.py
def test_multigrid(device):
    if device.interpreted:
        pytest.skip("a set-up in plain Python takes hours")
    links = random_links(SIZE)
    dirac, eta = lattice.Dirac(lattice.Gauge(links, device=device), kappa=0.12, compression=18), noise(3, *SIZE, 4, 3)
    solution = dirac.solve(eta, method="multigrid", vectors=4, tolerance=1e-6)
    assert solution.iterations <= 4 and residual(Field(links).matrix(0.12), solution.psi, eta) <= 1e-6
    assert galerkin_error(dirac) < 1e-4


def test_the_heat_bath_draws_the_same_links(device):
    def updated(where):
        gauge = lattice.Gauge(random_links(SIZE), device=where)
        field, sites = gauge.on_device(*gauge.with_rim()), gauge.device.array([0, 5, 10, 255], np.int32)
        heatbath.update(field, sites, gauge.device.array([0, 1, 2, 3]), 2, 5.7, 1, 0)
        return field.links.numpy()

    found = updated(device)
    assert np.allclose(found, updated("cpu"), rtol=0, atol=1e-12)
    assert (found != random_links(SIZE).ravel()).sum() == 4 * 9
