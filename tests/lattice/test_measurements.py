"""Sources, smearing, mesons, the flow and ensembles, against explicit matrices and closed forms."""

import itertools
from functools import partial, reduce

import h5py
import numpy as np
import pytest
from lattice.oracle import GAMMA, GAMMA5, Field, distance, noise, ordered_fields, random_links, su3
from scipy.linalg import expm, inv

from outboard import lattice
from outboard.errors import InputError
from outboard.lattice.fields.algebra import matrix
from outboard.lattice.gauge.flow import exponential
from outboard.lattice.measure.averages import jackknife
from outboard.lattice.measure.correlator import effective_mass
from outboard.lattice.measure.scale import t0_of
from outboard.lattice.measure.smearing import Smearer

SIZE, QUARK, MOMENTUM = (4, 4, 4, 4), {"kappa": 0.11, "csw": 1.2}, (1, 0, -1)


def structure(name):
    return reduce(np.matmul, [GAMMA5 if k == "5" else GAMMA[int(k)] for k in name.split("g")[1:]], np.eye(4))


@pytest.fixture(scope="module")
def flavours():
    """Two operators on a small field, and their whole inverses as [site, 12, site, 12]."""
    links = random_links(SIZE)
    dirac, field = lattice.Dirac(lattice.Gauge(links, device="cpu"), **QUARK), Field(links)
    inverses = (inv(field.matrix(**QUARK | {"kappa": kappa}).toarray().astype(np.complex64)) for kappa in (0.11, 0.1))
    return dirac, dirac.changed(kappa=0.1), *(each.reshape(256, 12, 256, 12) for each in inverses)


def wick(one, two, channel, y):
    """[momentum, t] from the site y, with the antiquark's own propagator from x to y: no γ₅-hermiticity."""
    sink, source = (np.kron(structure(name), np.eye(3)) for name in (channel.split("-") * 2)[:2])
    g0 = np.kron(GAMMA[0], np.eye(3))
    density = -np.einsum("xab,bxa->x", sink @ one[:, :, y] @ g0 @ source.conj().T @ g0, two[y]).reshape(SIZE)
    apart = np.indices(SIZE)[1:] - np.reshape(np.unravel_index(y, SIZE)[1:], (3, 1, 1, 1, 1))
    return np.array(
        [(density * np.exp(-0.5j * np.pi * np.tensordot(p, apart, 1))).sum((1, 2, 3)) for p in ((0, 0, 0), MOMENTUM)]
    )


def test_every_channel_is_its_wick_contraction(flavours):
    dirac, second, one, two = flavours
    found = lattice.mesons(dirac, second, source=lattice.Source(site=(1, 2, 3, 1)), momenta=[MOMENTUM])
    assert len(found.correlators) == 17
    assert np.linalg.matrix_rank([structure(name).ravel() for name in found.correlators if "-" not in name]) == 16
    for channel, correlator in found.correlators.items():
        expected = wick(one, two, channel, np.ravel_multi_index((1, 2, 3, 1), SIZE))
        assert abs(correlator - expected).max() < 1e-5 * found.correlators["g5"].real.max(), (
            channel
        )  # complex64's inverse


def test_noise_gives_the_mean_over_the_slice_of_point_sources(flavours):
    dirac, second, one, two = flavours
    source = lattice.Source("stochastic", (2, 1, 0, 0), hits=12, seed=5)
    found = lattice.mesons(dirac, second, source=source, momenta=[MOMENTUM], solver=lattice.Solver(tolerance=1e-4))
    for channel in ("g5", "g2", "g0g5-g5"):
        expected = np.mean([wick(one, two, channel, y) for y in range(128, 192)], 0)
        assert abs(found.correlators[channel] / expected - 1)[:, 1::2].max() < 0.06  # 3 / √(12 hits × 192 colours)


def test_a_wall_on_the_free_field_gives_twice_the_quarks_mass_and_pcac_its_sinh():
    dirac = lattice.Dirac(lattice.Gauge.unit((32, 4, 4, 4), device="cpu"), kappa=1 / 9)
    found = lattice.mesons(dirac, source=lattice.Source("wall"))
    energy = np.log(1 + 0.5)
    assert found.effective_mass()[2:6] == pytest.approx(2 * energy, rel=1e-4)
    assert found.pcac_mass()[[2, 5, 28]] == pytest.approx(np.sinh(2 * energy) / 2, rel=1e-4)
    assert found.pcac_mass(0.1)[4] - found.pcac_mass()[4] == pytest.approx(0.1 * (np.cosh(2 * energy) - 1), rel=1e-4)
    assert np.isnan(found.pcac_mass()[[31, 0, 1]]).all()


def test_a_pion_without_a_site_starts_at_the_first_slice_with_quarks():
    dirac = lattice.Dirac(lattice.Gauge(random_links(SIZE, "sf"), boundary="sf", device="cpu"), **QUARK)
    found = lattice.pion(dirac, None, tolerance=1e-3)  # as from an input file that names no source
    assert found.correlator.argmax() == 1 and found.effective_mass[1] > 0


def test_a_width_in_place_of_a_smearing_is_refused(system):
    dirac = lattice.Dirac(system.gauge, **QUARK)
    for work in (partial(lattice.mesons, dirac), partial(lattice.measure_fields, ["field"], "out.h5", QUARK)):
        with pytest.raises(InputError, match="sink is 3.0; give a Smearing"):
            work(sink=3.0)


def test_an_odd_correlator_gives_its_mass_up_to_the_middle():
    masses = effective_mass(np.roll(np.sinh(0.2 * (np.arange(16) - 8)), 3), 3, True, is_odd=True)
    assert np.roll(masses, -3)[[*range(7), *range(9, 15)]] == pytest.approx(0.2) and np.isnan(masses[10:12]).all()


def test_smearing_a_point_on_the_free_field_gives_its_width():
    gauge, smearing = lattice.Gauge.unit((4, 16, 4, 4), device="cpu"), lattice.Smearing(2.0, link_steps=1)
    point = lattice.Source(site=(1, 8, 0, 0)).vectors(gauge, [0])
    profile = Smearer(smearing, smearing.smooth(gauge), lattice.Dirac(gauge, kappa=0.1).quark)(point, 1)[0].real.sum(
        (2, 3, 4, 5)
    )
    assert profile[1].sum() == pytest.approx(profile.sum()) == 1
    assert profile[1] @ (np.arange(16) - 8) ** 2 == pytest.approx(2.0**2 / 2, rel=1e-5)


def test_smeared_mesons_do_not_depend_on_the_gauge():
    """Both fields are one in two gauges, of SU(3) and U(1), with C* boundaries."""
    plain = su3(1, (*SIZE, 4), 0.2), 0.2 * noise(2, *SIZE, 4).real
    smearing, found = lattice.Smearing(1.0, link_steps=2), []
    for fields in (plain, ordered_fields(SIZE, 2)):
        dirac = lattice.Dirac(lattice.Gauge(*fields, cstar=2, device="cpu"), **QUARK, charge=2)
        found.append(lattice.mesons(dirac, source=lattice.Source(smearing=smearing), sink=smearing).correlators["g1"])
    assert np.isnan(lattice.mesons(dirac, sink=smearing).pcac_mass()).all()
    assert distance(*found) < 1e-8 < 0.1 < distance(found[1], lattice.mesons(dirac).correlators["g1"])


def test_a_stout_step_is_the_exponential_of_the_staples_in_space():
    links, x = random_links(SIZE), (1, 2, 3, 0)
    field, smooth = Field(links), lattice.Smearing(1.0, 1, 0.12).smooth(lattice.Gauge(links, device="cpu"))
    loops = sum(field.loop(x, [(2, 1), (nu, s), (2, -1), (nu, -s)])[0] for nu, s in itertools.product((1, 3), (1, -1)))
    z = (loops.conj().T - loops) / 2
    assert distance(smooth.links[x][2], expm(0.12 * (z - np.trace(z) / 3 * np.eye(3))) @ links[x][2]) < 1e-14
    assert (smooth.links[..., 0, :, :] == links[..., 0, :, :]).all()
    large = 20 * (z - np.trace(z) / 3 * np.eye(3))
    assert distance(np.reshape(exponential(matrix(tuple(large.ravel()))).entries(), (3, 3)), expm(large)) < 1e-12


def test_a_constant_flux_has_its_charge_and_its_t0():
    """Abelian fluxes in the planes 01 and 23 do not flow. The clover measures the sine of each."""
    n, angle = 6, 2 * np.pi / 36
    t, x, y, z = np.indices((n,) * 4)
    phases = angle * np.stack([-n * x * (t == n - 1), t, -n * z * (y == n - 1), y], axis=-1)
    links = np.exp(1j * phases[..., None] * [1, -1, 0])[..., None] * np.eye(3)
    flow = lattice.wilson_flow(lattice.Gauge(links, device="cpu"), 0.1, step=0.05)
    assert flow.charge == pytest.approx(2 * (np.sin(angle) / angle) ** 2) and np.isnan(flow.t0)
    assert flow.energy == pytest.approx(4 * np.sin(angle) ** 2)
    assert t0_of(np.linspace(0, 3, 301), np.full(301, 0.075)) == pytest.approx(2, rel=1e-5)


def test_the_jackknife_of_a_mean_is_its_standard_error():
    rows = noise(1, 20, 3).real
    assert np.allclose(jackknife(rows), [rows.mean(0), rows.std(0, ddof=1) / 20**0.5])


def test_an_ensemble_resumes_and_refuses_other_settings(tmp_path):
    files, output = [tmp_path / f"n{k}" for k in range(3)], tmp_path / "out.h5"
    for k, file in enumerate(files):
        lattice.write_gauge(file, lattice.Gauge(random_links(SIZE, seed=k), device="cpu"))
    options = {"source": lattice.Source("stochastic"), "field": {"device": "cpu"}, "flow_time": 0.04}
    with pytest.raises(SystemExit):
        lattice.measure_fields(files, output, QUARK, **options, report=lambda *each: exit())
    seen = []
    resumed = lattice.measure_fields(
        [*files, files[1]], output, QUARK, **options, report=lambda *each: seen.append(bool(each[2]))
    )
    assert seen == [False, True, True, False] and resumed.files == list(map(str, files))
    saved, options["source"] = (
        output.read_bytes(),
        lattice.Source("stochastic", seed=resumed.settings["source"]["seed"]),
    )
    lattice.measure_fields(files, tmp_path / "whole.h5", QUARK, **options)
    with h5py.File(output) as file, h5py.File(tmp_path / "whole.h5") as whole:
        assert (rows := file["fields/correlators"][...]).tolist() == whole["fields/correlators"][...].tolist()
        assert np.allclose(file["averages/correlators"], [rows.real.mean(0), rows.real.std(0, ddof=1) / 3**0.5])
        assert file["channels"].asstr()[0] == "g5" and file["fields/flow_charge"].shape == (3, 2)
    with pytest.raises(InputError, match=r"--kappa 0\.11, not 0\.1\."):
        lattice.measure_fields(files, output, QUARK | {"kappa": 0.1}, **options)
    assert output.read_bytes() == saved
