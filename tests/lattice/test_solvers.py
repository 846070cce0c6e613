"""Every storage format and solver, and the cases that have broken other codes."""

import warnings

import numpy as np
import pytest
from lattice.oracle import Field, distance, noise, random_angles, residual, su3, times

import outboard as ob
from outboard import lattice
from outboard.errors import InputError
from outboard.lattice.fields.compression import Links, encode

METHODS = "cg", "bicgstab", "gcr"
ROUNDING = {"double": 1e-14, "single": 1e-6, "half": 2e-4}  # a few units of 2⁻⁵², 2⁻²³ and 2⁻¹⁵


@pytest.fixture(scope="module")
def unit(system):
    gauge = lattice.Gauge.unit(system.size, device="cpu")
    return gauge, {kappa: Field(gauge.links).matrix(kappa) for kappa in (0.125, 0.11)}


@pytest.mark.parametrize("compression", [18, 12, 8])
@pytest.mark.parametrize("precision", ROUNDING)
def test_a_format_applies_and_solves_even_the_awkward_cases(system, unit, precision, compression, monkeypatch):
    """Index checks make the kernel five times as slow to compile. The test of phases has them for compressed links."""
    monkeypatch.setenv("OUTBOARD_CHECK", str(int(compression == 18)))
    dirac, eta = lattice.Dirac(system.gauge, **system.quark, precision=precision, compression=compression), system.eta
    assert (dirac.precision, dirac.compression) == (precision, compression)
    error = distance(dirac.apply(eta), times(system.matrix, eta))
    assert ROUNDING[precision] / 1000 < error < ROUNDING[precision]
    point = np.zeros_like(eta)
    point[1, 2, 3, 4, 0, 1] = 1
    wave = np.exp(1j * np.pi * np.indices(eta.shape)[0] / len(eta)) * point[1, 2, 3, 4]
    sources, free = np.stack([wave, 0 * eta, 1e-20 * eta, point]), dirac.changed(unit[0])
    for operator, matrix in ((dirac, system.matrix), (free, unit[1][0.125]), (free.changed(kappa=0.11), unit[1][0.11])):
        for method in METHODS if compression == 18 else METHODS[:2]:  # gcr's smoother is a second kernel to compile
            solution = operator.solve(sources, method=method)
            assert not solution.psi[1].any()
            worst = max(residual(matrix, solution.psi[k], sources[k]) for k in (0, 2, 3))
            assert worst <= 1e-10 and solution.residual == pytest.approx(worst, abs=1e-14)


@pytest.mark.parametrize(("precision", "asked", "kept"), [("double", 8, 9), ("half", 12, 13)])
def test_a_phase_takes_one_more_number(system, precision, asked, kept):
    angles, quark = 9 * random_angles(system.size), system.quark | {"charge": 3, "theta": (1, 2, 3)}
    matrix = Field(system.links, angles).matrix(**quark)
    dirac = lattice.Dirac(
        lattice.Gauge(system.links, angles, device="cpu"), **quark, precision=precision, compression=asked
    )
    assert dirac.compression == kept
    assert distance(dirac.apply(system.eta), times(matrix, system.eta)) < ROUNDING[precision]
    assert residual(matrix, dirac.solve(system.eta).psi, system.eta) <= 1e-10


@pytest.mark.parametrize("count", [12, 8, 13, 9])
def test_no_link_is_singular_when_compressed(count):
    permutations = [
        np.roll(np.eye(3), k, 0) * signs for k in range(3) for signs in ([1, 1, 1], [1, -1, -1], [-1, 1, -1])
    ]
    special = np.array([*permutations, [[0, 1, 0], [1, 0, 0], [0, 0, -1]], np.exp(2j * np.pi / 3) * np.eye(3)])
    links = np.concatenate([special, special @ su3(1, (11,), 1e-9), special @ su3(2, (11,), 1e-4), su3(3, (31,), 9)])
    links = links * (np.exp(1j * np.linspace(-np.pi, np.pi, 64))[:, None, None] if count % 2 else 1)
    numbers = encode(links, count)
    stored = Links(numbers.reshape(16, 4, count).transpose(0, 2, 1).ravel(), (None,) * 4, (None,) * count)
    found = [stored.unscaled(slot, lane).entries() for slot in range(16) for lane in range(4)]
    assert abs(numbers).max() <= 1 + 1e-15 and distance(np.reshape(found, (-1, 3, 3)), links) < 1e-14


@pytest.mark.parametrize("method", METHODS)
def test_mixed_precision_costs_few_iterations_and_a_batch_none(system, method):
    double = lattice.Dirac(system.gauge, **system.quark, mu=0.02, precision="double")
    sources = noise(7, 3, *system.size, 4, 3) * np.reshape([1, 1e200, 1e-200], (3, 1, 1, 1, 1, 1, 1))
    together, apart = double.solve(sources, method=method), double.changed(columns=1).solve(sources, method=method)
    assert together.iterations == apart.iterations
    assert all(distance(*pair) < 1e-9 for pair in zip(together.psi, apart.psi, strict=True))
    assert double.changed(precision="half").solve(sources, method=method).iterations < 1.2 * together.iterations


def test_a_source_that_waits_for_the_end_of_a_long_cycle_has_not_stalled(system):
    quark = system.quark | {"kappa": 0.162}
    is_odd = np.indices(system.size).sum(0)[..., None, None] % 2
    easy = times(Field(system.links).matrix(**quark), system.eta * is_odd) + 0.1 * system.eta
    dirac, options = lattice.Dirac(system.gauge, **quark, precision="single"), {"restart": 60, "tolerance": 0.01}
    assert dirac.solve(np.stack([system.eta, easy]), method="gcr", **options).method == "gcr"


def test_more_schwarz_work_means_fewer_gcr_steps(system):
    dirac = lattice.Dirac(system.gauge, **system.quark, precision="single")
    settings = {"steps": 1, "domain": (2, 2, 2, 2)}, {"domain": (2, 4, 4, 6)}, {"domain": (2, 4, 4, 6), "cycles": 3}
    weak, usual, strong = (dirac.solve(system.eta, method="gcr", **each).iterations for each in settings)
    assert weak > 1.3 * usual > 2.5 * strong
    with pytest.warns(UserWarning, match=r"2x3x8x4, of --domain or `\[SAP\] bs`, .* takes 2x4x4x6"):
        assert dirac.solve(system.eta, method="gcr", domain=(2, 3, 8, 4)).iterations == usual


@pytest.mark.unchecked
def test_a_solve_is_exact_for_links_that_compression_would_change(system):
    links = system.links.astype(np.complex64)
    dirac = lattice.Dirac(lattice.Gauge(links, device="cpu"), kappa=0.125, precision="double", compression=12)
    assert residual(Field(links.astype(complex)).matrix(0.125), dirac.solve(system.eta).psi, system.eta) <= 1e-10


def test_later_changes_to_the_callers_links_are_not_half_seen(system):
    links = system.links.copy()
    gauge = lattice.Gauge(links, device="cpu")
    links[...] = np.eye(3)
    dirac = lattice.Dirac(gauge, **system.quark, precision="single")
    assert residual(system.matrix, dirac.solve(system.eta).psi, system.eta) <= 1e-10


@pytest.mark.parametrize("method", METHODS)
def test_no_convergence_is_an_error(system, method):
    dirac = lattice.Dirac(system.gauge, **system.quark, precision="single")
    with pytest.raises(lattice.NotConverged, match="after 2 iterations"):
        dirac.solve(system.eta, method=method, max_iterations=2)
    with pytest.raises(lattice.NotConverged, match="looser tolerance"):
        dirac.solve(system.eta, method=method, tolerance=1e-19)


@pytest.mark.parametrize("precision", ROUNDING)
def test_a_nan_is_an_error(system, precision):
    dirac = lattice.Dirac(system.gauge, **system.quark, precision=precision)
    with pytest.raises(InputError, match="NaN"):
        dirac.solve(system.eta * np.nan)
    dirac._operators._diagonal = ob.replace(dirac._operators._diagonal, scale=float("nan"))
    with pytest.raises(lattice.NotConverged, match="NaN"), warnings.catch_warnings(action="ignore"):
        dirac.solve(system.eta)


def test_the_compression_is_tuned_once(monkeypatch):
    from outboard.lattice.dirac import precisions as module

    packed, pack = [], module.pack_links
    monkeypatch.setattr(module, "pack_links", lambda *args: packed.append(args[-1]) or pack(*args))
    gauge = lattice.Gauge.unit((10, 8, 8, 8), device="cpu")
    first, second = (lattice.Dirac(gauge, kappa=0.1, precision="single").compression for _ in range(2))
    assert packed == [18, 12, 8, first, first] and second == first
