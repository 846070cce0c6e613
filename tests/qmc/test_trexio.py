"""TREXIO files, written here from PySCF by the format's specification, must read as the checkpoints do."""

import sys

import numpy as np
import pytest
from pyscf import fci, gto, scf
from qmc.support import solved, system_of
from qmc.test_determinants import active, file_of
from stress.support import forked

from outboard import qmc
from outboard.errors import InputError
from outboard.qmc.system import basis
from outboard.qmc.system.reading import read_system

trexio = pytest.importorskip("trexio")


def written(path, mf, determinants=None, **changes):
    mol = mf.mol
    shells = [(s, c) for s in range(mol.nbas) for c in range(mol.bas_nctr(s))]
    degrees, order, norms, owners = [mol.bas_angular(s) for s, _ in shells], [], [], []
    for shell, n in enumerate(degrees):
        spherical = [2, 0, 1] if n == 1 else [n + m for k in range(n + 1) for m in (k, -k)][1:]
        own = range((n + 1) * (n + 2) // 2) if mol.cart else spherical
        order += [len(order) + k for k in own]
        owners += [shell] * len(own)
        norms += [1.0 if mol.cart and n > 1 else np.sqrt((2 * n + 1) / (4 * np.pi))] * len(own)
    orbitals = np.hstack(np.reshape(mf.mo_coeff, (-1, *np.shape(mf.mo_coeff)[-2:])))
    fields = {
        "nucleus_num": mol.natm, "nucleus_charge": mol.atom_charges() * 1.0, "nucleus_coord": mol.atom_coords(),
        "nucleus_label": mol.elements, "electron_up_num": mol.nelec[0], "electron_dn_num": mol.nelec[1],
        "basis_type": "Gaussian", "basis_shell_num": len(shells),
        "basis_prim_num": int(sum(mol.bas_nprim(s) for s, _ in shells)),
        "basis_nucleus_index": [mol.bas_atom(s) for s, _ in shells], "basis_shell_ang_mom": degrees,
        "basis_shell_factor": np.full(len(shells), 0.5),
        "basis_shell_index": [k for k, (s, _) in enumerate(shells) for _ in range(mol.bas_nprim(s))],
        "basis_exponent": np.hstack([mol.bas_exp(s) for s, _ in shells]),
        "basis_coefficient": np.hstack([2 * mol.bas_ctr_coeff(s)[:, c] for s, c in shells]),
        "basis_prim_factor": np.hstack([gto.gto_norm(mol.bas_angular(s), mol.bas_exp(s)) for s, _ in shells]),
        "ao_cartesian": int(mol.cart), "ao_num": int(mol.nao), "ao_normalization": norms,
        "ao_shell": owners,
        "mo_num": orbitals.shape[1], "mo_coefficient": orbitals[order].T.copy(),
    }  # fmt: skip
    if not determinants:
        fields |= {
            "mo_occupation": np.ravel(mf.mo_occ),
            "mo_spin": np.arange(orbitals.shape[1]) // np.shape(mf.mo_occ)[-1],
        }
    if hasattr(mol, "a"):
        fields |= {"pbc_periodic": 1} | dict(zip(("cell_a", "cell_b", "cell_c"), mol.lattice_vectors(), strict=True))
    if mol._ecp:
        channels = [mol._ecp[element][1] for element in mol.elements]
        local = [max(n for n, _ in own) + 1 for own in channels]
        terms = [
            (a, local[a] if n < 0 else n, power - 2, *term)
            for a, own in enumerate(channels) for n, by_power in own for power, ts in enumerate(by_power) for term in ts
        ]  # fmt: skip
        names = "ecp_nucleus_index", "ecp_ang_mom", "ecp_power", "ecp_exponent", "ecp_coefficient"
        fields |= {"ecp_num": len(terms), "ecp_max_ang_mom_plus_1": local} | dict(
            zip(names, zip(*terms, strict=True), strict=True)
        )
        fields["ecp_z_core"] = [int(mol.atom_nelec_core(a)) for a in range(mol.natm)]
    with trexio.File(str(path), "w", trexio.TREXIO_HDF5 if path.suffix else trexio.TREXIO_TEXT) as file:
        for name, value in (fields | changes).items():
            if value is not None:
                getattr(trexio, f"write_{name}")(file, value)
        if determinants:
            trexio.write_determinant_list(file, 0, len(determinants[0]), determinants[0])
            trexio.write_determinant_coefficient(file, 0, len(determinants[0]), determinants[1])
    return path


def assert_alike(found, wanted):
    def orbitals(system):
        return basis.values(system, system.shells, np.zeros(3), np.random.default_rng(0).normal(size=(9, 3)), True)

    def ions(system):
        return [(ion.element, ion.charge, sorted(map(str, ion.terms))) for ion in system.ions]

    assert (found.up, found.down, found.first_down, ions(found)) == (
        wanted.up,
        wanted.down,
        wanted.first_down,
        ions(wanted),
    )
    assert found.positions == pytest.approx(wanted.positions) and found.volume == pytest.approx(wanted.volume)
    assert orbitals(found) == pytest.approx(orbitals(wanted), abs=1e-10)


@pytest.mark.parametrize("name", ["lih", "o2-rohf", "o2-uhf", "hbr-ccecp", "h-cell"])
@pytest.mark.parametrize("file", ["x.h5", "folder"])
def test_a_file_reads_as_the_checkpoint(name, file, tmp_path):
    assert_alike(read_system(written(tmp_path / file, solved(name))), system_of(name))


def test_cartesian_functions_bare_charges_and_no_occupations(tmp_path):
    mol = gto.M(atom="O 0 0 0; H 0.2 0.8 0.6; H 0 -0.8 0.6", basis="ccecp-cc-pvdz", ecp="ccecp", cart=True, verbose=0)
    mf = scf.RHF(mol).run(chkfile=str(tmp_path / "w.chk"))
    path = written(tmp_path / "w.h5", mf, nucleus_charge=[8.0, 1.0, 1.0], mo_occupation=None)
    assert_alike(read_system(path), read_system(tmp_path / "w.chk"))
    with pytest.warns(UserWarning, match="the run is short"):
        runs = [
            qmc.vmc(each, walkers=4, blocks=2, equilibration=1, seed=1, device="cpu") for each in (path, mf.chkfile)
        ]
    assert runs[0].energy == pytest.approx(runs[1].energy, abs=1e-6)


def test_determinants_read_as_the_ci_vector(tmp_path):
    mc, wanted = active("bh"), read_system(file_of("bh"))
    up, down = (fci.cistring.make_strings(range(mc.ncas), n) << mc.ncore | 2**mc.ncore - 1 for n in mc.nelecas)
    found = read_system(written(tmp_path / "x.h5", mc, ([[a, b] for a in up for b in down], mc.ci.ravel())))
    assert_alike(found, wanted)
    assert found.expansion.coefficients == pytest.approx(wanted.expansion.coefficients)
    for spin in range(2):
        assert np.array_equal(*(s.expansion.strings[spin][s.expansion.pairs[:, spin]] for s in (found, wanted)))


@pytest.mark.parametrize("is_numbered_by_spin", [False, True])
def test_a_determinant_takes_each_spins_own_orbitals(is_numbered_by_spin, tmp_path):
    mf = solved("li-down")
    n = mf.mol.nao
    terms = [[0b1, 0b11 << (0 if is_numbered_by_spin else n)]], [1.0]
    path = written(tmp_path / "x.h5", mf, terms, mo_spin=[0] * n + [1] * n)
    assert_alike(read_system(path), system_of("li-down"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"basis_type": "Slater"}, "other than plain Gaussians"),
        ({"mo_coefficient": None}, "has no `mo.coefficient`"),
        ({"electron_up_num": 2}, "do not fit the numbers of electrons"),
        ({"mo_occupation": [1.9, 0.1] + [0.0] * 12}, "natural orbitals.*`determinant` group"),
        ({"ao_cartesian": 1}, "does not fit the shells"),
    ],
)
def test_a_wrong_file_is_refused(changes, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read_system(written(tmp_path / "x.h5", solved("he"), **changes))


def test_a_damaged_heap_does_not_reach_the_library(tmp_path):
    path = written(tmp_path / "x.h5", solved("he"))
    head, heap = path.read_bytes().split(b"GCOL")
    path.write_bytes(head + b"GCOL" + heap[:12] + bytes(100) + heap[112:])
    assert "heap of strings" in forked(f"qmc vmc {path} --device cpu").said


def test_without_the_library_the_message_names_the_extra(tmp_path, monkeypatch):
    path = written(tmp_path / "x.h5", solved("he"))
    monkeypatch.setitem(sys.modules, "trexio", None)
    with pytest.raises(InputError, match=r"outboard\[trexio\]"):
        read_system(path)
