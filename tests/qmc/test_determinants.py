"""Several determinants and the three-body term, against PySCF's CI vectors."""

import dataclasses
import functools
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from pyscf import fci, gto, lib, mcscf, scf
from qmc.support import FOLDER, jastrow_factor, log_psi, measured_at, positions, random_walkers, rough_jastrow, use_crew

import outboard as ob
from outboard import qmc
from outboard.errors import InputError
from outboard.qmc.hamiltonian.energy import KINETIC, Growth
from outboard.qmc.system import reading
from outboard.qmc.system.reading import read_system
from outboard.qmc.system.sources import Choice
from outboard.qmc.wavefunction.jastrow_form import parse_jastrow

pytestmark = pytest.mark.filterwarnings("ignore:the run is short")
ECP = {"basis": "ccecp-cc-pvdz", "ecp": "ccecp"}
CASES = {
    "h2": ({"atom": "H 0 0 0; H 0 0 2.5", "basis": "cc-pvdz"}, 2, 2),
    "nh2": ({"atom": "N 0 0 0; H 0.2 1.3 0.9; H 0 -1.1 0.8", "spin": 1, **ECP}, 7, 7),  # up to triples of a spin
    "bh": ({"atom": "B 0 0 0; H 0.3 0.4 1.9", **ECP}, 3, 2),  # with a core
}
SEEDED = {"seed": 1, "device": "cpu"}


@functools.cache
def active(name):
    settings, orbitals, electrons = CASES[name]
    mf = scf.RHF(gto.M(verbose=0, **settings)).run(chkfile=f"{FOLDER.name}/cas-{name}.chk")
    if name != "nh2":
        return mcscf.CASSCF(mf, orbitals, electrons).run(chk_ci=True)
    mc = mcscf.CASCI(mf, orbitals, electrons).run()
    mcscf.chkfile.dump_mcscf(mc, mf.chkfile, ci_vector=mc.ci, mo_occ=mf.mo_occ)
    return mc


def file_of(name):
    return Path(active(name)._scf.chkfile)


def psi(mc, r):
    values, up = mc.mol.eval_gto("GTOval", r) @ mc.mo_coeff, mc.ncore + mc.nelecas[0]
    determinants = [
        [
            np.linalg.det(rows[:, [*range(mc.ncore), *own + mc.ncore]])
            for own in fci.cistring.gen_occslst(range(mc.ncas), n)
        ]
        for rows, n in zip((values[:up], values[up:]), mc.nelecas, strict=True)
    ]
    return determinants[0] @ np.where(abs(mc.ci) < 1e-6, 0, mc.ci) @ determinants[1]


def test_vmc_gives_the_casscf_energy(monkeypatch):
    """The SCF determinant of stretched H₂ has −0.866, and CASSCF −1.003."""
    use_crew(monkeypatch, "lane")
    for name in ("h2", "nh2"):
        result, mc = qmc.vmc(file_of(name), jastrow="none", walkers=128, blocks=128, **SEEDED), active(name)
        assert abs(result.energy - mc.e_tot) < 4 * result.error < mc._scf.e_tot - mc.e_tot
        assert result.scf_energy == pytest.approx(mc.e_tot) and result.determinants > 1


def test_the_scf_determinant_can_be_asked_for():
    single = qmc.vmc(file_of("h2"), jastrow="none", determinants="scf", walkers=128, blocks=64, **SEEDED)
    assert abs(single.energy - active("h2")._scf.e_tot) < 4 * single.error < 0.06 and single.determinants == 1


FORMS = [
    ("nh2", "lane", "cpu", False),
    ("bh", "team", "debug", True),
    pytest.param("nh2", "lane", "cpu", True, marks=pytest.mark.thorough),
    *(pytest.param("nh2", "team", name, True, marks=pytest.mark.thorough) for name in ("cpu", "cuda-emulator", "omp")),
    *(pytest.param("bh", "lane", name, True, marks=pytest.mark.thorough) for name in ("debug", "cuda-emulator", "omp")),
]


@pytest.mark.parametrize(("name", "crew", "where", "three_body"), FORMS)
def test_the_sum_of_determinants_and_its_updates(name, crew, where, three_body, monkeypatch):
    use_crew(monkeypatch, crew)
    mc, system, h = active(name), read_system(file_of(name)), 1e-3
    jastrow = dataclasses.replace(rough_jastrow(system, three_body), system="", sizes=None)

    def whole(r):
        return psi(mc, r) * jastrow_factor(mc.mol, jastrow, r, system.up)

    start = random_walkers(system, 1 if where == "debug" else 5)
    population = measured_at(system, jastrow, start, ob.device(where))
    assert log_psi(population) == pytest.approx([np.log(abs(whole(r))) for r in start], abs=1e-9)
    population.block(2 if where == "debug" else 6, 0.1, Growth())
    r, steps = positions(population)[0], h * np.eye(3 * system.electrons).reshape(-1, system.electrons, 3)
    ahead, behind = (np.array([whole(moved) for moved in r + sign * steps]) / whole(r) for sign in (1, -1))
    assert (r != start[0]).mean() > 0.7
    found = population.measured.derivatives.numpy()[0, :3].T.ravel()
    assert found == pytest.approx((ahead - behind) / (2 * h), rel=1e-4, abs=1e-5)  # differences err by h²
    assert population.measured.parts[KINETIC, 0] == pytest.approx(-(ahead + behind - 2).sum() / (2 * h * h), rel=1e-4)
    spheres, checked = population.spheres, 0
    for i in np.flatnonzero(spheres.counts.numpy()[0]):
        sphere = spheres.sphere(population.particles, population._dice(), 0, int(i), 0)
        moved = np.vstack([r[:i], list(vars(sphere.point(2)).values()), r[i + 1 :]])
        wanted = spheres.weight(0, int(i), 0, sphere, 2) * whole(moved) / whole(r)
        assert spheres.amplitudes[0, 0, int(i), 2] == pytest.approx(wanted, rel=1e-7)
        checked += 1
    assert checked


@pytest.mark.parametrize(
    ("name", "where", "three_body"),
    [("nh2", "cpu", False), ("h2", "debug", True), pytest.param("nh2", "cpu", True, marks=pytest.mark.thorough)],
)
def test_parameter_derivatives_match_finite_differences(name, where, three_body, monkeypatch):
    use_crew(monkeypatch, "lane")
    system, h = read_system(file_of(name)), 1e-6
    jastrow = rough_jastrow(system, three_body)
    population = measured_at(system, jastrow, random_walkers(system, 6 if where == "cpu" else 1), ob.device(where))
    found = population.derivatives()

    def at(change):
        population.trial.set_parameters(jastrow.moved(change))
        population.measure()
        return np.array([log_psi(population), population.measured.energies.numpy()])

    assert found.shape[1] == jastrow.count == {"nh2": 40 + 104 * three_body + 100, "h2": 30 + 52 + 2}[name]
    for line in np.eye(jastrow.count) if where == "cpu" else np.random.default_rng(0).normal(size=(3, jastrow.count)):
        assert line @ found == pytest.approx((at(h * line) - at(-h * line)) / (2 * h), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("three_body", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_optimisation_mends_the_coefficients_and_keeps_them(three_body, tmp_path, monkeypatch):
    """At 2.5 Å the exact energy of H₂ is −1.0046. The file's second coefficient is spoilt."""
    use_crew(monkeypatch, "lane")
    path = shutil.copy(file_of("h2"), tmp_path / "h2.chk")
    with h5py.File(path, "r+") as file:
        file["mcscf/ci"][1, 1] *= 0.2
    options = {"walkers": 256, "blocks": 16} | SEEDED
    best = qmc.optimize(path, three_body=three_body, iterations=5, output=tmp_path / "j.json", **options)
    assert best.energy < -1.0 and best.energy > -1.0046 - 4 * best.error
    assert json.loads((tmp_path / "j.json").read_text())["version"] == 2
    again = qmc.vmc(path, jastrow=tmp_path / "j.json", **options)
    assert again.jastrow.text() == best.jastrow.text() and again.energy < -0.995 and not again.notes
    with pytest.warns(UserWarning, match="for other determinants"):
        qmc.vmc(file_of("h2"), jastrow=tmp_path / "j.json", **options)


def test_a_three_body_term_keeps_every_bit_and_its_cusps():
    path = file_of("h2")
    text = rough_jastrow(read_system(path), three_body=True).text()
    assert parse_jastrow(text, "j.json", read_system(path)).text() == text
    fields = json.loads(text)
    fields["electron_electron_ion"]["H"][1] += 0.1
    with pytest.raises(InputError, match="free of cusps"):
        parse_jastrow(json.dumps(fields), "j.json", read_system(path))


def test_an_expansion_is_cut_by_number_or_by_weight():
    path, weights = file_of("nh2"), np.cumsum(np.sort(active("nh2").ci.ravel() ** 2)[::-1])
    by_number, by_weight = (
        read_system(path, Choice(**how)) for how in ({"determinants": 7}, {"determinant_weight": 0.99})
    )
    assert (by_number.determinants, by_number.expansion.weight) == (7, pytest.approx(weights[6]))
    assert weights[by_weight.determinants - 2] < 0.99 <= weights[by_weight.determinants - 1]
    assert by_number.scf_energy is None and read_system(path, Choice(determinants=1)).expansion is None


def test_a_result_without_its_vector_or_from_another_geometry_is_refused(tmp_path):
    path = shutil.copy(file_of("h2"), tmp_path / "h2.chk")
    scf.RHF(gto.M(atom="H 0 0 0; H 0 0 1.5", basis="cc-pvdz", verbose=0)).run(chkfile=str(path))
    with pytest.raises(InputError, match="another geometry.*--determinants scf"):
        read_system(path)
    with h5py.File(path, "r+") as file:
        del file["mcscf/ci"]
    with pytest.raises(InputError, match="without its CI vector.*chk_ci = True.*--determinants scf"):
        qmc.vmc(path)
    assert read_system(path, Choice(determinants="scf")).determinants == 1


def test_a_result_for_other_electrons_than_the_scfs_is_refused_or_noted(tmp_path):
    path, settings = shutil.copy(file_of("bh"), tmp_path / "bh.chk"), CASES["bh"][0] | {"verbose": 0}
    for change in ({"charge": 1, "spin": 1}, {"charge": 2}, {"ecp": {}}):
        scf.RHF(gto.M(**settings | change)).run(chkfile=str(path), max_cycle=1)
        with pytest.raises(InputError, match="for 4 electrons beside a system of [236]"):
            read_system(path)
    scf.RHF(gto.M(spin=2, **settings)).run(chkfile=str(path), max_cycle=1)
    assert "2 up and 2 down electrons, and the SCF has 3 and 1" in read_system(path).notes[0]


def test_a_result_of_another_pseudopotential_shows_without_a_jastrow(tmp_path, monkeypatch):
    """Water's energies under these two differ by 0.05 hartree."""
    use_crew(monkeypatch, "lane")
    path, water = str(tmp_path / "w.chk"), {"atom": "O 0 0 0; H 0 0.76 0.59; H 0 -0.76 0.59", "verbose": 0, **ECP}
    mcscf.CASSCF(scf.RHF(gto.M(**water)).run(chkfile=path), 2, 2).run(chk_ci=True)
    scf.RHF(gto.M(**water | {"ecp": "bfd"})).run(chkfile=path, max_cycle=1)
    with pytest.warns(UserWarning, match="misses the checkpoint's energy.*CI result of another pseudopotential"):
        qmc.vmc(path, jastrow="none", walkers=256, blocks=128, **SEEDED)


def test_pyqmcs_layout_and_a_file_of_its_own_read_alike(tmp_path):
    mc, wanted = active("bh"), read_system(file_of("bh"))
    own, plain = (shutil.copy(file_of("bh"), tmp_path / name) for name in ("own.chk", "plain.chk"))
    with h5py.File(own, "r+") as first, h5py.File(plain, "r+") as second:
        stored = {name: first["mcscf"][name][()] for name in ("ncas", "nelecas", "ci", "mo_coeff")}
        del first["scf"], second["mcscf"]
    lib.chkfile.dump(str(tmp_path / "ci.chk"), "ci", stored)
    with pytest.raises(InputError, match="without its molecule") as caught:
        read_system(tmp_path / "ci.chk")
    exec(str(caught.value).split("`")[1], {"mf": SimpleNamespace(chkfile=str(plain))})
    assert read_system(own).fingerprint == read_system(plain).fingerprint == wanted.fingerprint
    assert read_system(own).scf_energy == pytest.approx(mc.e_tot)


def test_of_a_mix_of_spins_the_first_state_is_used(tmp_path):
    mf = scf.RHF(gto.M(verbose=0, **CASES["h2"][0])).run(chkfile=str(tmp_path / "mix.chk"))
    solvers = [fci.direct_spin1.FCI(mf.mol).set(spin=spin) for spin in (2, 0)]
    mcscf.state_average_mix_(mcscf.CASSCF(mf, 3, 2), solvers, [0.5, 0.5]).run(chk_ci=True)
    system = read_system(tmp_path / "mix.chk")
    assert (system.up, system.down, system.scf_energy) == (2, 0, None) and "has 2 states" in system.notes[0]


def test_a_huge_expansion_must_be_asked_for(monkeypatch):
    monkeypatch.setattr(reading, "MOST_DETERMINANTS", 50)
    with pytest.raises(InputError, match="over 50 .*--determinants all"):
        read_system(file_of("nh2"))
    assert read_system(file_of("nh2"), Choice(determinants="all")).determinants > 50


def test_a_run_of_version_1_keeps_its_scf_determinant(tmp_path):
    options = {"walkers": 8, "equilibration": 2, "determinants": "scf"} | SEEDED
    qmc.vmc(file_of("h2"), blocks=4, output=tmp_path / "old", **options)
    with h5py.File(tmp_path / "old.s000.h5", "r+") as file:
        del file.attrs["choice"], file["observed"], file["variational"]
        progress = {k: v for k, v in json.loads(file.attrs["progress"]).items() if k not in ("observed", "variational")}
        file.attrs.update(version=1, progress=json.dumps(progress))
        file["walkers"] = file.pop("walkers")[:-1]
    longer = qmc.vmc(file_of("h2"), restart=tmp_path / "old.s000.h5", blocks=8, device="cpu")
    assert longer.energy == qmc.vmc(file_of("h2"), blocks=8, **options).energy
