"""The operator against an explicit matrix, and its symmetries."""

import numpy as np
import pytest
from lattice.oracle import GAMMA, GAMMA5, Field, distance, noise, random_angles, random_links, su3, times

from outboard import lattice
from outboard.errors import InputError

SIZE = 4, 4, 4, 4
CHARGED = {"charge": -2, "u1csw": 0.9}
CASES = {
    "Wilson, with no half extent even": ((6, 6, 6, 6), {}, {"csw": 0, "mu": 0.1}),
    "theta and twisted mass": ((4, 6, 4, 4), {}, {"theta": (0.4, -1.1, 2.3), "mu": 0.07}),
    "exponential": ((6, 4, 4, 4), {"boundary": "open"}, {"cf": 0.9, "clover": "exponential", "mu": 0.2, "eoflg": 1}),
    "open Wilson": (SIZE, {"boundary": "open"}, {"csw": 0, "cf": 1.2}),
    "sf": (SIZE, {"boundary": "sf", "phi_prime": (0.9, 0.1)}, {"cf": 0.8}),
    "open-sf": (SIZE, {"boundary": "open-sf", "phi_prime": (-0.5, 1.3)}, {"cf": 0.8, "cf_prime": 1.2}),
    "U(1)": (SIZE, {}, CHARGED | {"theta": (0.3, 0, 0)}),
    "C* in x": (SIZE, {"cstar": 1}, CHARGED),
    "C* in x and y, sf": (SIZE, {"cstar": 2, "boundary": "sf"}, CHARGED),
    "C* in x, y and z, open": ((4, 4, 4, 6), {"cstar": 3, "boundary": "open"}, CHARGED | {"charge": 4}),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_operator_plaquette_and_solve_agree_with_the_explicit_matrix(case):
    size, boundaries, quark = CASES[case]
    quark = {"kappa": 0.12, "csw": 1.3} | quark
    fields = random_links(size, boundaries.get("boundary")), random_angles(size) if "charge" in quark else None
    field, gauge = Field(*fields, **boundaries), lattice.Gauge(*fields, **boundaries, device="cpu")
    dirac, matrix, psi = lattice.Dirac(gauge, **quark), field.matrix(**quark), noise(3, *field.size, 4, 3)
    assert gauge.plaquette() == pytest.approx(field.plaquette(), abs=1e-13)
    assert distance(dirac.apply(psi), times(matrix, psi)) < 1e-14
    assert distance(dirac.solve(times(matrix, psi), tolerance=1e-13).psi, field.living(psi)) < 1e-11


def test_the_even_odd_operator_is_the_schur_complement(system):
    is_even = np.repeat(np.indices(system.size).sum(0).ravel() % 2 == 0, 12)
    matrix, psi = system.matrix.tocsr(), system.eta.ravel()[is_even]
    blocks = matrix[~is_even][:, ~is_even].tobsr((12, 12)).data
    odd = np.linalg.solve(blocks, (matrix[~is_even][:, is_even] @ psi).reshape(-1, 12, 1)).ravel()
    expected = np.zeros(system.eta.size, complex)
    expected[is_even] = matrix[is_even][:, is_even] @ psi - matrix[is_even][:, ~is_even] @ odd
    found = lattice.Dirac(system.gauge, **system.quark).apply_even_odd(system.eta)
    assert distance(found.ravel(), expected) < 1e-14


def test_it_is_covariant_under_su3_and_u1():
    links, angles, psi = random_links(SIZE), random_angles(SIZE), noise(3, *SIZE, 4, 3)
    g, alpha = su3(4, SIZE, spread=9), 3 * noise(5, *SIZE).real
    turned = [g @ links[..., mu, :, :] @ np.roll(g, -1, mu).conj().swapaxes(-1, -2) for mu in range(4)]
    shifted = angles + np.stack([alpha - np.roll(alpha, -1, mu) for mu in range(4)], -1)
    rotation = (np.exp(1j * CHARGED["charge"] * alpha)[..., None, None] * g).swapaxes(-1, -2)
    dirac = lattice.Dirac(lattice.Gauge(links, angles, device="cpu"), kappa=0.13, csw=1.7, **CHARGED)
    other = dirac.changed(lattice.Gauge(np.stack(turned, 4), shifted, device="cpu"))
    assert distance(other.apply(psi @ rotation), dirac.apply(psi) @ rotation) < 1e-14


@pytest.mark.parametrize("cstar", [0, 3])
def test_gamma5_hermiticity_and_the_antisymmetry_of_cstar(cstar):
    gauge = lattice.Gauge(random_links(SIZE), random_angles(SIZE), cstar=cstar, device="cpu")
    dirac = lattice.Dirac(gauge, kappa=0.13, csw=1.7, mu=0.2, **CHARGED)
    psi, chi = noise(3, 2, *gauge.lattice.extents, 4, 3)
    adjoint = GAMMA5 @ dirac.changed(mu=-0.2).apply(GAMMA5 @ chi)
    assert np.vdot(chi, dirac.apply(psi)) == pytest.approx(np.vdot(adjoint, psi), rel=1e-12)
    if cstar:
        conjugated = 1j * GAMMA[0] @ GAMMA[2] @ np.roll(dirac.changed(mu=0).apply([psi, chi]), SIZE[1], 2)
        assert (chi * conjugated[0]).sum() == pytest.approx(-(psi * conjugated[1]).sum(), rel=1e-12)


def test_a_plane_wave_on_a_free_field_spanning_several_tiles():
    size, theta = (4, 20, 4, 18), np.array([0, 0.3, -0.2, 0.5])
    wave_numbers = np.pi * np.array([3, 2, -2, 8]) / size
    wave = np.exp(1j * np.tensordot(wave_numbers, np.indices(size), 1))[..., None, None] * noise(1, 4, 3)
    p = wave_numbers + theta / size
    symbol = (4 - np.cos(p).sum()) * np.eye(4) + 1j * np.tensordot(np.sin(p), GAMMA, 1)
    dirac = lattice.Dirac(lattice.Gauge.unit(size, device="cpu"), kappa=0.125, csw=1, theta=theta[1:], compression=18)
    assert distance(dirac.apply(wave), symbol @ wave) < 1e-13


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kappa": 0}, "kappa"),
        ({"kappa": float("nan")}, "kappa"),
        ({"precision": "quarter"}, "double, single, half"),
        ({"compression": 10}, "18, 12, 8"),
        ({"charge": 1}, r"no U\(1\)"),
        ({"theta": (1, 2)}, "3 numbers"),
        ({"clover": "exponential", "csw": 50}, "lower csw"),
    ],
)
def test_bad_couplings_are_refused(system, arguments, cause):
    with pytest.raises(InputError, match=cause):
        lattice.Dirac(system.gauge, **(system.quark | arguments))


def test_bad_fields_are_refused(system):
    links = system.links.copy()
    for value, cause in ((2.0, "3,2,1,0 in direction 1 is not in SU"), (np.nan, "not finite")):
        links[3, 2, 1, 0, 1, 2, 2] = value
        with pytest.raises(InputError, match=cause):
            lattice.Gauge(links, device="cpu")
    with pytest.raises(InputError, match="extent 5 in z .* is odd"):
        lattice.Gauge(system.links[:, :, :, :5], device="cpu")
    with pytest.raises(InputError, match="open boundaries need zero links"):
        lattice.Gauge(system.links, boundary="open", device="cpu")
    with pytest.raises(InputError, match="theta = 0"):
        lattice.Dirac(lattice.Gauge.unit(SIZE, cstar=1, device="cpu"), kappa=0.1, theta=(1, 0, 0))
    with pytest.raises(InputError, match=r"shape \(4, 4, 4, 6, 4, 3\)"):
        lattice.Dirac(system.gauge, **system.quark).apply(system.eta[..., 0])
