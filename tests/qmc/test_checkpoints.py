"""Reading PySCF's checkpoints, and the orbitals that come of them."""

import json
import shutil

import h5py
import numpy as np
import pytest
from pyscf import gto, scf
from pyscf.pbc import gto as pbc_gto
from qmc.support import SYSTEMS, checkpoint, measured_at, occupied, orbitals, random_walkers, solved, system_of

import outboard as ob
from outboard import qmc
from outboard.errors import InputError
from outboard.qmc.hamiltonian.coulomb import ion_energy
from outboard.qmc.system.reading import read_system
from outboard.qmc.wavefunction import spline_fit


def orbital_errors(mf, system):
    """The largest in the values, the gradients and the Laplacians."""
    walkers = random_walkers(system, 9)
    found, errors = measured_at(system, None, walkers).trial.psi.determinants.values.numpy(), np.zeros(5)
    for first, coefficients in zip((0, system.up), occupied(mf), strict=True):
        for i in range(first, first + (n := coefficients.shape[1])):
            wanted = orbitals(mf, coefficients, walkers[:, i])
            errors = np.maximum(errors, abs(found[:, i, :, :n].swapaxes(0, 1) - wanted).max((1, 2)))
    return errors[0], errors[1:4].max(), errors[4]


@pytest.mark.parametrize("name", [name for name in SYSTEMS if "a" not in SYSTEMS[name]])
def test_a_molecule_has_pyscfs_orbitals(name):
    mf, system = solved(name), system_of(name)
    assert sorted((system.up, system.down)) == sorted(mf.mol.nelec)
    assert (ion_energy(system), system.scf_energy) == pytest.approx((mf.energy_nuc(), mf.e_tot), abs=1e-12)
    assert max(orbital_errors(mf, system)) < 1e-10


@pytest.mark.parametrize("cart", [False, True])
def test_every_function_up_to_g_has_pyscfs_order_sign_and_norm(cart, tmp_path):
    basis = [[degree, [1.3, 0.4, -0.7], [0.4, 0.6, 0.9]] for degree in range(5)]
    mf = scf.RHF(gto.M(atom="Be 0.1 0.2 0.3; He -0.5 0.4 1", basis=basis, cart=cart))
    mf.mo_coeff, mf.mo_occ = np.random.default_rng(1).normal(size=(mf.mol.nao, 3)), np.full(3, 2.0)
    scf.chkfile.dump_scf(mf.mol, str(tmp_path / "g.chk"), 0.0, np.zeros(3), mf.mo_coeff, mf.mo_occ)
    assert max(orbital_errors(mf, read_system(tmp_path / "g.chk"))) < 1e-10


@pytest.mark.parametrize("name", ["diamond-gamma", "h-cell"])
def test_a_cells_splines_follow_pyscfs_orbitals(name):
    mf, system = solved(name), system_of(name)
    assert ion_energy(system) == pytest.approx(mf.energy_nuc(), abs=1e-7)
    value, gradient, laplacian = orbital_errors(mf, system)
    assert value < 1e-4 and gradient < 3e-3 and laplacian < 0.15  # of order h⁴, h³ and h², for h near 0.1 bohr


def test_mixed_precision_moves_no_energy_by_a_tenth_of_a_millihartree_an_atom():
    """The bound holds for each walker, and so for any mean."""
    system = system_of("h-cell")
    mixed, double = (
        measured_at(system, None, random_walkers(system, 2), ob.device(where), precision).measured.energies.numpy()
        for where, precision in (("cpu", "mixed"), ("debug", "double"))
    )
    assert 0 < abs(mixed - double).max() < 1e-4 * len(system.ions)


def fitted(system):
    return spline_fit.fit(ob.device("cpu"), system, spline_fit.choose_grid(system, np.float32), np.float32).numpy()


def test_a_table_that_the_device_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(ob.device("cpu"), "free_memory", lambda: 2**18)
    with pytest.raises(InputError, match="need a table of"):
        fitted(system_of("diamond-gamma"))


def test_a_table_is_fitted_once(monkeypatch, tmp_path):
    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(tmp_path))
    first, transform = fitted(system := system_of("h-cell")), spline_fit._transform
    grid = spline_fit.choose_grid(system, np.float32)
    monkeypatch.setattr(spline_fit, "_transform", None)
    assert np.array_equal(spline_fit.fit(ob.device("cpu"), system, grid, np.float32).numpy()[0], first[0])
    monkeypatch.setattr(spline_fit, "_transform", transform)
    next(tmp_path.glob("*/orbital-tables-*")).write_bytes(b"damaged")
    assert np.array_equal(fitted(system), first)


def edited(folder, name, mol=(), **datasets):
    path = shutil.copy(checkpoint(name), folder / "edited.chk")
    with h5py.File(path, "r+") as file:
        text = json.dumps(json.loads(file.pop("mol")[()]) | dict(mol))
        file["mol"] = text
        for key, change in datasets.items():
            old = file["scf"].pop(key, None)
            if change:
                file["scf"][key] = change(old and old[()])
    return path


def test_one_k_point_at_gamma_reads_like_none(tmp_path):
    changes = {
        "mo_coeff": lambda c: c[:, None] + 0j,
        "mo_occ": lambda n: n[:, None],
        "kpts": lambda _: np.zeros((1, 3)),
    }
    assert read_system(edited(tmp_path, "h-cell", kpt=None, **changes)).fingerprint == system_of("h-cell").fingerprint


def test_orbitals_stored_as_lists_read_like_arrays(tmp_path):
    mf = solved("o2-uhf")
    orbitals, occupations = [mf.mo_coeff[0], mf.mo_coeff[1][:, :9]], [mf.mo_occ[0], mf.mo_occ[1][:9]]
    scf.chkfile.dump_scf(mf.mol, str(tmp_path / "lists.chk"), mf.e_tot, mf.mo_energy, orbitals, occupations)
    assert read_system(tmp_path / "lists.chk").fingerprint == system_of("o2-uhf").fingerprint


def test_no_text_in_a_checkpoint_is_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'evaluated')!r}, 'w')"
    path = edited(tmp_path, "he", dict.fromkeys(("atom", "basis", "ecp", "pseudo"), code))
    assert read_system(path).fingerprint == system_of("he").fingerprint
    assert not (tmp_path / "evaluated").exists()


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("he", {"mo_coeff": lambda c: np.vstack([c, c])}, "GHF"),
        ("he", {"mo_coeff": lambda c: c[1:]}, "do not fit 14 basis functions"),
        ("he", {"mo_coeff": lambda c: c * np.nan}, "not finite"),
        ("he", {"mo_coeff": None}, "cannot be read as a PySCF checkpoint"),
        ("he", {"mo_occ": lambda n: n * 0.75}, "fractional occupations"),
        ("he", {"mo_occ": lambda n: n * 0}, "0 electrons"),
        ("he", {"mol": {"_bas": "text"}}, "cannot be read as a PySCF checkpoint"),
        ("h-cell", {"kpts": lambda _: np.zeros((3, 3))}, "k-points do not fit"),
        ("h-cell", {"mol": {"dimension": 2}}, "periodic in 2 dimensions"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(tmp_path, name, changes, words):
    with pytest.raises(InputError, match=f"edited.chk .*{words}"):
        read_system(edited(tmp_path, name, **changes))


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (gto.M, {"atom": "Xe", "basis": "crenbl", "ecp": "crenbl"}, "spin-orbit"),
        (gto.M, {"atom": "He", "basis": [[5, [1.0, 1.0]]]}, "beyond g"),
        (gto.M, {"atom": "He", "nucmod": "G"}, "finite size"),
        (pbc_gto.M, {"atom": "He", "a": 3 * np.eye(3), "basis": "gth-szv", "pseudo": "gth-pade"}, "GTH"),
    ],
)
def test_unsupported_hamiltonians_and_bases_are_refused_by_name(tmp_path, make, settings, words):
    mol = make(verbose=0, **settings)
    scf.chkfile.dump_scf(mol, str(tmp_path / "x.chk"), 0.0, np.zeros(1), np.ones((mol.nao, 1)), np.full(1, 2.0))
    with pytest.raises(InputError, match=words):
        read_system(tmp_path / "x.chk")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("He 0 0 0")
    (tmp_path / "cut").write_bytes(qmc.EXAMPLE.read_bytes()[:9000])
    h5py.File(tmp_path / "bare", "w").close()
    for name, words in {"text": "not an HDF5", "cut": "cannot be read", "bare": "no `mol`", "no": "no such"}.items():
        with pytest.raises(InputError, match=words):
            read_system(tmp_path / name)


def test_the_example_is_the_reference_water():
    assert read_system(qmc.EXAMPLE).scf_energy == pytest.approx(solved("h2o-ccecp").e_tot, abs=1e-8)
