"""What an ensemble's output keeps, and what it takes for the same field or the same settings."""

import filelock
import h5py
import numpy as np
import pytest
from lattice.oracle import random_angles, random_links

from outboard import lattice
from outboard.errors import InputError
from outboard.lattice.io import results

SIZE = 4, 4, 4, 4


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Into out.h5, with the fields a, b and c at hand."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OUTBOARD_DEVICE", "cpu")
    for seed, name in enumerate("abc"):
        lattice.write_gauge(name, lattice.Gauge(random_links(SIZE, seed=seed)))

    def run(files, quark=(), **options):
        return lattice.measure_fields(files.split(), "out.h5", {"kappa": 0.11, "csw": 1.2, **dict(quark)}, **options)

    return run


def test_a_field_is_known_in_single_precision_but_not_with_another_link(measure):
    links = lattice.read_gauge("a").links.copy()
    lattice.write_gauge("rounded.lime", lattice.Gauge(links.astype(np.complex64)))
    links[1, 2, 3, 0, 1] = np.eye(3)
    lattice.write_gauge("changed", lattice.Gauge(links))
    assert measure("a rounded.lime changed").files == ["a", "changed"]


def test_an_output_that_lacks_a_part_is_refused(measure):
    measure("a")
    with h5py.File("out.h5", "r+") as file:
        file["fields/plaquette"] = file["fields"].pop("plaquette")[...][None]
    with pytest.raises(InputError, match="plaquette` has the shape"):
        measure("a")
    with h5py.File("out.h5", "r+") as file:
        file.attrs["settings"] = file.attrs["settings"].replace('"quark"', '"quirk"')
    with pytest.raises(InputError, match="settings are missing"):
        measure("a")


def test_gauge_groups_are_not_mixed(measure):
    lattice.write_gauge("both", lattice.Gauge(random_links(SIZE), random_angles(SIZE)))
    measure("both", {"charge": 0})
    for group in ("U(1)", "SU(3)"):
        with pytest.raises(InputError) as refusal:
            measure("both", {"charge": 0}, field={"group": group})
        assert f"have the gauge group SU(3)xU(1), not {group}." in str(refusal.value)


def test_a_tighter_tolerance_measures_again_or_is_refused(measure):
    measure("a b", solver=lattice.Solver(tolerance=0.1))
    with pytest.raises(InputError, match=r"miss the tolerance 1e-10: b \(\S+ in the square norm\)\. List"):
        measure("a c")
    seen, found = [], measure("b").correlators["g5"].value
    measure("a", solver=lattice.Solver(tolerance=0.1), report=lambda *each: seen.append(each[2]))
    assert seen == [None] and found == pytest.approx(measure("a b c", force=True).correlators["g5"].value, rel=1e-12)


def test_a_residual_in_the_square_norm_does_not_serve_for_the_uniform_one(measure):
    is_measured = []
    for norm in ("square", "uniform", "uniform", "square"):
        solver = lattice.Solver(tolerance=0.1, norm=norm)
        measure("a", solver=solver, report=lambda file, dirac, found: is_measured.append(found is not None))
    assert is_measured == [True, True, False, False]


def test_an_addition_keeps_all_that_the_output_has(measure, tmp_path):
    (tmp_path / "out.h5").symlink_to(kept := tmp_path / "kept.h5")
    measure("a", ca=-0.1)
    kept.chmod(0o640)
    with h5py.File(kept, "a") as file:
        file["fits/mass"], file["fields/weight"], file["alias"] = [0.5], [1, 2, 3], h5py.SoftLink("/fits")
        file.attrs["note"], file["fields/correlators"].attrs["unit"] = "mine", "a"
    saved = kept.read_bytes()
    (tmp_path / "cut").write_bytes((tmp_path / "c").read_bytes()[:5000])
    with pytest.raises(InputError, match="cut: it is truncated"):
        measure("b cut")
    assert kept.read_bytes() == saved
    with pytest.raises(SystemExit):
        measure("b c", report=lambda *each: exit())
    with h5py.File(kept) as file:
        assert file["averages/plaquette"][0] == pytest.approx(np.mean(file["fields/plaquette"]))
        assert (len(file["fields/file"]), len(file["channels"]), file["momenta"].shape) == (2, 17, (1, 3))
        assert (file["alias/mass"][0], file["fields/weight"][2]) == (0.5, 3)
        assert (file.attrs["note"], file["fields/correlators"].attrs["unit"]) == ("mine", "a")
    assert (tmp_path / "out.h5").is_symlink() and kept.stat().st_mode & 0o777 == 0o640
    assert measure("a").settings["ca"] == -0.1 and measure("a", ca=0).settings["ca"] == 0


def test_runs_that_share_an_output_lock_it_and_agree_on_a_seed(measure, monkeypatch):
    """The second run begins and ends while the first one solves."""

    def write(*args, write=results.write, **options):
        with pytest.raises(filelock.Timeout):
            filelock.FileLock("out.h5.lock").acquire(blocking=False)
        write(*args, **options)

    monkeypatch.setattr(results, "write", write)
    source, others = lattice.Source("stochastic"), ["b"]
    shared = measure("a", source=source, advance=lambda: others and measure(others.pop(), source=source))
    alone = measure("b a", source=lattice.Source("stochastic", seed=shared.settings["source"]["seed"]), force=True)
    assert shared.files == ["b", "a"] and (shared.correlators["g5"].value == alone.correlators["g5"].value).all()
