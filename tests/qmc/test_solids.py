"""k-points, twists and compact orbitals, against PySCF's Bloch functions and Hartree-Fock energies."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest
from pyscf import lib, scf
from pyscf.pbc import gto as pbc_gto
from pyscf.pbc import scf as pbc_scf
from pyscf.pbc import tools
from qmc.support import FOLDER, measured_at, positions, random_walkers, rough_jastrow, use_crew

import outboard as ob
from outboard import qmc
from outboard.errors import InputError
from outboard.qmc.drivers import twists
from outboard.qmc.drivers.plan import Listener
from outboard.qmc.hamiltonian.coulomb import ion_energy
from outboard.qmc.hamiltonian.energy import KINETIC, Growth
from outboard.qmc.system import basis
from outboard.qmc.system.reading import read_system
from outboard.qmc.system.sources import Choice
from outboard.qmc.wavefunction import spline_fit

pytestmark = pytest.mark.filterwarnings("ignore:the run is short")
LATTICE = [[3.6, 0, 0], [0.9, 4.0, 0], [0.3, -0.5, 4.2]]
SEEDED = {"seed": 1, "device": "cpu"}
BASIS = [[0, [0.9, 0.5], [0.3, 0.6]]]
SHIFT = [0.21, 0.13, -0.3]


@functools.cache
def hartree_fock(name):
    cell = pbc_gto.M(atom="H 0 0 0; H 1.3 0.5 0.3", a=LATTICE, unit="bohr", basis=BASIS, ke_cutoff=30, verbose=0)
    mf = {
        "twist": lambda: pbc_scf.RHF(cell, cell.get_abs_kpts(SHIFT)),
        "mesh": lambda: pbc_scf.KRHF(cell, cell.make_kpts([4, 1, 1])),
        "shifted": lambda: pbc_scf.KUHF(cell, cell.make_kpts([4, 1, 1], scaled_center=SHIFT)),
    }[name]()
    return mf.run(chkfile=f"{FOLDER.name}/k-{name}.chk")


def use_compact(monkeypatch, crew):
    """Tight primitives stay out of even a small table. Most tests then share the kernels of one form."""
    use_crew(monkeypatch, crew)
    monkeypatch.setattr(spline_fit, "SMALL_TABLE", 0)
    monkeypatch.setattr("outboard.qmc.wavefunction.trial.delay_for", lambda electrons: 3)


@pytest.mark.parametrize(
    ("name", "cells", "crew"),
    [("shifted", 4, "team")]
    + [pytest.param(*case, "lane", marks=pytest.mark.thorough) for case in (("mesh", 4), ("twist", 1))],
)
def test_vmc_gives_the_hartree_fock_energy(name, cells, crew, monkeypatch):
    use_compact(monkeypatch, crew)
    mf = hartree_fock(name)
    result = qmc.vmc(mf.chkfile, jastrow="none", walkers=64, blocks=64, **SEEDED)
    assert (result.cells, result.electrons, result.scf_energy) == (
        cells,
        (cells, cells),
        pytest.approx(cells * mf.e_tot),
    )
    assert abs(result.energy - cells * mf.e_tot) < 4 * result.error < 0.05
    assert ("A primitive cell" in str(result)) == (cells > 1)


def made_up(folder, is_real):
    """A cell with a pseudopotential and a tight shell, and any orbitals: [spin][k][function, orbital]."""
    shells = {"C": [[0, [4.0, -0.3], [0.35, 1.0]], [1, [3.0, 0.2], [0.4, 1.0]]], "H": [[0, [0.4, 1.0]]]}
    cell = pbc_gto.M(
        atom="C 0 0 0; H 1.3 0.5 0.9", a=LATTICE, unit="bohr", basis=shells, ecp="ccecp", spin=1, verbose=0
    )
    points = cell.make_kpts([3, 1, 1], scaled_center=[0, 0.5, 0] if is_real else SHIFT)
    orbitals = np.random.default_rng(0).normal(size=(2, 3, 5, 2, 2)) @ [0.3, 0.3j]
    if is_real:  # but for a phase
        orbitals[:, 0], orbitals[:, 2] = orbitals[:, 0].real * np.exp(0.7j), orbitals[:, 1].conj() * np.exp(0.2j)
    occupations = np.array([[[1, 1], [1, 0], [1, 0]], [[1, 0], [1, 0], [1, 0]]], float)
    scf.chkfile.dump_scf(cell, str(folder / "k.chk"), 0.0, occupations, orbitals, occupations)
    lib.chkfile.dump(str(folder / "k.chk"), "scf/kpts", points)

    def matrices(r):
        """For each spin, [value x y z Laplacian, electron, orbital]."""
        for spin, own in enumerate((r[:4], r[4:])):
            shifts = np.floor(own @ np.linalg.inv(LATTICE)) @ LATTICE  # PySCF sums the images of the first cell only
            functions = cell.pbc_eval_gto("GTOval_sph_deriv2", own - shifts, kpts=points)
            functions = functions * np.exp(1j * points @ shifts.T)[:, None, :, None]
            f = np.concatenate([functions[k] @ orbitals[spin, k][:, occupations[spin, k] > 0] for k in range(3)], -1)
            yield np.array([*f[:4], f[4] + f[7] + f[9]])

    return cell, matrices


FORMS = [(True, "lane", "debug"), (False, "team", "cpu")]
FORMS += [
    pytest.param(is_real, crew, where, marks=pytest.mark.thorough)
    for is_real, crew, where in [
        (True, "team", "cpu"), (True, "lane", "cpu"), (False, "lane", "cpu"), (False, "team", "debug"),
        (False, "team", "cuda-emulator"), (False, "lane", "cuda-emulator"), (False, "team", "omp"),
    ]
]  # fmt: skip


@pytest.mark.parametrize(("is_real", "crew", "where"), FORMS)
def test_a_supercell_has_pyscfs_bloch_functions(is_real, crew, where, tmp_path, monkeypatch):
    """After some steps, and with the tight primitives outside the table."""
    use_compact(monkeypatch, crew)
    (cell, matrices), system = made_up(tmp_path, is_real), read_system(tmp_path / "k.chk")
    assert (system.is_complex, system.up, system.down, any(system.twist)) == (not is_real, 4, 3, True)
    assert ion_energy(system) == pytest.approx(tools.super_cell(cell, [3, 1, 1]).energy_nuc(), abs=1e-7)
    start = random_walkers(system, 1) + 3 * system.lattice[1]
    population = measured_at(system, None, start, ob.device(where))
    assert population.trial.psi.determinants.orbitals.sharp is not None
    population.block(1 if where == "debug" else 8, 0.15, Growth())
    r = positions(population)[0]
    shares = np.hstack([np.einsum("kij,ji->ki", a[1:], np.linalg.inv(a[0])).real for a in matrices(r)])
    assert (r != start[0]).mean() > 0.5
    # A spline's gradient and Laplacian err by about h³ and h².
    assert population.measured.derivatives.numpy()[0, :3] == pytest.approx(shares[:3], rel=5e-3, abs=5e-3)
    assert population.measured.parts[KINETIC, 0] == pytest.approx(-shares[3].sum() / 2, rel=0.02)
    spheres, electrons = population.spheres, np.flatnonzero(population.spheres.counts.numpy()[0]).tolist()
    for i in electrons:
        sphere = spheres.sphere(population.particles, population._dice(), 0, i, 0)
        moved = np.vstack([r[:i], list(vars(sphere.point(2)).values()), r[i + 1 :]])
        ratio = np.prod(
            [np.linalg.det(a[0]) / np.linalg.det(b[0]) for a, b in zip(matrices(moved), matrices(r), strict=True)]
        )
        assert spheres.amplitudes[0, 0, i, 2] / spheres.weight(0, i, 0, sphere, 2) == pytest.approx(
            ratio.real, abs=2e-3
        )
    assert electrons


def test_a_team_and_a_lane_take_the_same_steps(tmp_path, monkeypatch):
    """With a Jastrow, in a skewed cell that is too small for the team's lists of neighbours to be exact."""
    made_up(tmp_path, False)
    system, found = read_system(tmp_path / "k.chk"), []
    for crew, where in (("team", "cpu"), ("lane", "debug")):
        use_compact(monkeypatch, crew)
        population = measured_at(system, rough_jastrow(system), random_walkers(system, 1, 4), ob.device(where))
        found.append(np.concatenate([population.block(1, 0.1, Growth()), population.saved()], None))
    assert found[0] == pytest.approx(found[1], rel=2e-4, abs=2e-4)  # the orbitals are float32


def test_a_mesh_divides_into_twists():
    path = Path(hartree_fock("mesh").chkfile)
    whole, halves = read_system(path), [read_system(path, Choice(supercell=(2, 1, 1), twist=k)) for k in range(2)]
    assert not whole.is_complex and not any(whole.twist) and (whole.cells, whole.electrons) == (4, 8)
    turns = [abs(half.twist @ np.array(LATTICE[0])) / np.pi for half in halves]
    assert turns == pytest.approx([0, 0.5]) and [half.electrons for half in halves] == [4, 4]
    for choice, words in {"must divide": {"supercell": (3, 1, 1)}, "from 0 to 0": {"twist": 1}}.items():
        with pytest.raises(InputError, match=choice):
            read_system(path, Choice(**words))
    with pytest.raises(InputError, match="has 2 twists"):
        qmc.vmc(path, supercell="2 1 1")
    with pytest.raises(InputError, match="another supercell"):
        qmc.twists([path, hartree_fock("twist").chkfile])


def test_k_points_that_are_no_mesh_are_refused(tmp_path):
    cell = made_up(tmp_path, False)[0]
    lib.chkfile.dump(str(tmp_path / "k.chk"), "scf/kpts", cell.get_abs_kpts([[0, 0, 0], [0.5, 0, 0], [0.5, 0.5, 0]]))
    with pytest.raises(InputError, match="not a whole, even mesh"):
        read_system(tmp_path / "k.chk")


def test_a_twist_average_has_the_meshs_kinetic_energy_and_restarts(tmp_path, monkeypatch):
    use_compact(monkeypatch, "team")
    mf, options = hartree_fock("shifted"), {"supercell": (2, 1, 1), "jastrow": "none", "walkers": 64} | SEEDED
    average = qmc.twists(mf.chkfile, blocks=30, output=tmp_path / "h", **options)
    kinetic = np.einsum("kij,skji->", mf.cell.pbc_intor("int1e_kin", kpts=mf.kpts), mf.make_rdm1()).real / 2
    found, errors = np.transpose([(run.parts["kinetic"], run.part_errors["kinetic"]) for run in average.runs])
    assert abs(found.mean() - kinetic) < 2 * np.linalg.norm(errors) < 0.05 * kinetic
    assert average.energy == pytest.approx(np.mean([run.energy for run in average.runs]))
    assert 0 < average.finite_size_error < average.finite_size_correction and "Twist average" in str(average)
    (tmp_path / "h.t000.s000.h5").unlink()
    with pytest.raises(InputError, match="would replace .*h.t000.s000.scalar.dat"):
        qmc.twists(mf.chkfile, output=tmp_path / "h", restart=True, **options)
    (tmp_path / "h.t000.s000.scalar.dat").unlink()
    longer = qmc.twists(mf.chkfile, blocks=40, output=tmp_path / "h", restart=True, **options)
    assert longer.figures()["runs"][0]["files"]["checkpoint"].endswith("h.t000.s000.h5")
    whole = qmc.twists(mf.chkfile, blocks=40, **options)
    assert (longer.energy, longer.finite_size_correction) == (whole.energy, whole.finite_size_correction)


def test_a_target_error_is_that_of_the_average_over_twists(monkeypatch):
    use_compact(monkeypatch, "team")
    options = {"supercell": (2, 1, 1), "jastrow": "none", "walkers": 4, "steps": 2, "equilibration": 10} | SEEDED
    assert 0.007 < qmc.twists(hartree_fock("shifted").chkfile, target_error=0.014, **options).error <= 0.014


@pytest.mark.filterwarnings("ignore:there is no finite-size term")
def test_a_restart_finishes_the_last_series_of_twists_as_it_began(tmp_path, monkeypatch):
    def die_at_the_second(line):
        if line.startswith("Twist 2"):
            raise KeyboardInterrupt

    use_compact(monkeypatch, "team")
    path, where = hartree_fock("shifted").chkfile, {"output": tmp_path / "h", "device": "cpu"}
    short = {"supercell": "2 1 1", "walkers": 64, "blocks": 4, "equilibration": 2, "seed": 1} | where
    later = {"jastrow": "default", "time_step": 0.04, "observables": "sk"} | short
    earlier = qmc.twists(path, jastrow="none", **short)
    with pytest.raises(KeyboardInterrupt):
        qmc.twists(path, listener=Listener(die_at_the_second), **later)
    with pytest.raises(InputError, match="was run with --method vmc"):
        qmc.twists(path, method="dmc", restart=True, **where)
    resumed, whole = qmc.twists(path, restart=True, **where), qmc.twists(path, **later)
    assert resumed.energy == whole.energy and "are 2 of 2 twists" in str(resumed)
    assert [run.files["checkpoint"][-12:] for run in resumed.runs] == ["t000.s001.h5", "t001.s001.h5"]
    first, second = (run.observables["sk"] for run in resumed.runs)
    assert resumed.observables["sk"].value == pytest.approx((first.value + second.value) / 2)
    assert resumed.observables["sk"].error == pytest.approx(np.hypot(first.error, second.error) / 2)
    assert resumed.files["observables"].endswith("h.twists.s001.observables.json")
    as_dmc = [dataclasses.replace(run, method="dmc") for run in whole.runs]
    for words, change in {"Jastrow": {"jastrow": earlier.runs[0].jastrow}, "time step": {"time_step": 0.01}}.items():
        with pytest.raises(InputError, match=f"differ in their {words}"):
            twists.average([as_dmc[0], dataclasses.replace(as_dmc[1], **change)])


def test_a_meshs_fingerprint_is_free_of_rounding(monkeypatch):
    path, exact = Path(hartree_fock("mesh").chkfile), basis.contracted
    here = read_system(path)
    monkeypatch.setattr(basis, "contracted", lambda functions, orbitals: exact(functions, orbitals * (1 + 1e-15)))
    there, halves = read_system(path), [read_system(path, Choice(supercell=(2, 1, 1), twist=k)) for k in range(2)]
    assert here.fingerprint == there.fingerprint and here.contents != there.contents
    assert len({system.fingerprint for system in (here, *halves)}) == 3


def test_a_mesh_that_symmetry_has_reduced_is_not_taken_for_a_smaller_one(tmp_path):
    def solve(name, is_symmetric, **reduction):
        settings = {"unit": "bohr", "basis": BASIS, "ke_cutoff": 10, "verbose": 0, "space_group_symmetry": is_symmetric}
        cell = pbc_gto.M(atom="He 0 0 0", a=3.6 * np.eye(3), symmorphic=True, **settings)
        points = cell.make_kpts([2, 2, 2], with_gamma_point=False, **reduction)
        return pbc_scf.KRHF(cell, points).run(chkfile=str(tmp_path / name), max_cycle=1)

    mf = solve("k.chk", True, space_group_symmetry=True)
    with pytest.raises(InputError, match="`space_group_symmetry` may have reduced") as caught:
        read_system(tmp_path / "k.chk")
    mf.to_khf().dump_chk(str(tmp_path / "flagged.chk"))
    exec(str(caught.value).split("`")[-2].replace("'whole.chk'", "path"), {"mf": mf, "path": str(tmp_path / "w.chk")})
    for whole in map(read_system, (tmp_path / "w.chk", tmp_path / "flagged.chk")):
        assert (whole.cells, whole.scf_energy, whole.notes) == (8, pytest.approx(8 * mf.e_tot), ())
    solve("half.chk", False, time_reversal_symmetry=True)
    assert "time_reversal_symmetry" in read_system(tmp_path / "half.chk").notes[0]
