"""MCPL files: read and written as McStas reads and writes them, by any ranks, and refused when they are damaged."""

import gzip
import os
import struct
import threading

import mcpl
import numpy as np
import pytest
from neutron.test_recording import on_ranks
from scipy.stats import ks_2samp

from outboard import neutron
from outboard.errors import InputError
from outboard.neutron import simulation
from outboard.neutron.components.parts import particles
from outboard.neutron.output import mcpl_files

TEXT = """DEFINE INSTRUMENT relay(string file="in", int repeats=1, smear=0, turn=1, string second="flagged")
USERVARS %{
  int flag;
%}
TRACE
COMPONENT source = MCPL_input(filename=file, Emin=2, Emax=40, repeat_count=repeats, v_smear=0.1*smear,
  pos_smear=0.03*smear, dir_smear=20*smear*turn) AT (0, 0, 0) ABSOLUTE
EXTEND %{
  flag = 1000 * x;
%}
COMPONENT plain = MCPL_output() AT (0, 0, 0) ABSOLUTE
SPLIT 2 COMPONENT full = MCPL_output(filename=second, weight_mode=1, polarisationuse=1, doubleprec=1,
  userflag="flag", userflagcomment="mm") AT (0.1, 0, 1) ABSOLUTE ROTATED (10, 20, 30) ABSOLUTE
COMPONENT total = Monitor_nD(options="previous") AT (0, 0, 0) ABSOLUTE
END
"""
COUNT = 2000
FIELDS = ("x", "y", "z", "ux", "uy", "uz", "ekin", "time", "weight", "polx", "poly", "polz", "userflags")


def handmade(count=COUNT, started=50.0):
    """By MCPL's description of its format. A tenth are photons, and some neutrons are too slow or too fast."""
    random = np.random.default_rng(1)
    rows = np.zeros(count, [("numbers", "<f4", 11), ("code", "<i4")])
    spin_and_place, sideways = random.uniform(-0.5, 0.5, (count, 6)), random.uniform(-0.1, 0.1, (count, 2))
    energy, time_and_weight = random.uniform(1e-9, 45e-9, count), random.uniform(1, 2, (count, 2))
    rows["numbers"] = np.column_stack([spin_and_place, sideways, energy, time_and_weight])
    rows["code"] = np.where(random.random(count) < 0.1, 22, 2112)
    texts = b"a test", mcpl.encode_stat_sum("initial_ray_count", started).encode()
    head = b"MCPL003L" + struct.pack("<Q5Ii2I", count, 1, 0, 0, 1, 1, 0, rows.itemsize, 0)
    return head + b"".join(struct.pack("<I", len(text)) + text for text in texts) + rows.tobytes()


def read(path):
    with mcpl.MCPLFile(path, 10**6) as file:
        block = file.read_block()
        about = file.comments, dict(file.stat_sum), list(file.blobs), file.particlesize, file.opt_universalpdgcode
        return about, {field: np.array(getattr(block, field), float) for field in FIELDS}


def assert_same(ours, theirs, rtol=1e-6):
    for name in ("plain.mcpl.gz", "flagged.mcpl.gz"):
        (about, columns), (their_about, their_columns) = read(ours / name), read(theirs / name)
        assert (sorted(about[0]), *about[1:]) == (sorted(their_about[0]), *their_about[1:])
        for field in FIELDS:
            np.testing.assert_allclose(columns[field], their_columns[field], rtol=rtol, err_msg=field)


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    (path := tmp_path_factory.mktemp("relay") / "relay.instr").write_text(TEXT)
    path.with_name("in.mcpl").write_bytes(handmade())
    return neutron.Instrument(path, device="cpu", strict_device=True)


def run_mcstas(mcstas, relay, folder, *values):
    mcstas.call([mcstas.build(TEXT, "-O0"), "-s", "7", "-d", folder, "file=in", *values], relay.path.parent)
    return neutron.read_folder(folder)


def test_a_file_passes_through_as_in_mcstas(relay, mcstas, tmp_path):
    ours = relay.run(rays=5, seed=1, directory=tmp_path / "ours")
    theirs = run_mcstas(mcstas, relay, tmp_path / "theirs")
    assert (ours.rays, ours.data[0].N, ours.data_files) == (
        COUNT,
        theirs.data[0].N,
        (str(relay.path.parent / "in.mcpl"),),
    )
    assert 1.4 * COUNT < ours.data[0].N < 1.7 * COUNT and ours.data[0].I == pytest.approx(theirs.data[0].I, rel=1e-5)
    assert_same(tmp_path / "ours", tmp_path / "theirs")
    assert sorted(os.listdir(tmp_path / "ours")) == ["flagged.mcpl.gz", "mccode.sim", "plain.mcpl.gz", "total.dat"]
    again = relay.run({"file": str(tmp_path / "ours" / "flagged.mcpl")}, seed=1)
    assert (again.rays, again.data[0].I) == (ours.data[0].N, pytest.approx(ours.data[0].I, rel=1e-12))


def changes(folder, repeats):
    """Of each later pass through the file, from the first."""
    columns = {name: column.reshape(repeats, -1) for name, column in read(folder / "plain.mcpl.gz")[1].items()}
    shifts = [columns[name][1:] - columns[name][0] for name in "xyz"]
    turn = np.sqrt(sum((columns[name][1:] - columns[name][0]) ** 2 for name in ("ux", "uy", "uz")))
    return [each.ravel() for each in (*shifts, columns["ekin"][1:] / columns["ekin"][0], turn)]


def test_repeats_are_smeared_as_in_mcstas(relay, mcstas, tmp_path):
    ours = relay.run({"repeats": 4, "smear": 1}, seed=1, directory=tmp_path / "ours")
    theirs = run_mcstas(mcstas, relay, tmp_path / "theirs", "repeats=4", "smear=1")
    assert (ours.rays, ours.data[0].I) == (4 * COUNT, pytest.approx(theirs.data[0].I, rel=1e-5))
    for one, other in zip(changes(tmp_path / "ours", 4), changes(tmp_path / "theirs", 4), strict=True):
        assert one.std() > 0 and ks_2samp(one, other).pvalue > 1e-4
    relay.run({"repeats": 2, "smear": 1, "turn": 0}, seed=1, directory=tmp_path / "straight")
    assert changes(tmp_path / "straight", 2)[-1].max() < 1e-6  # McStas would send these in all directions
    with pytest.warns(UserWarning, match="relay.instr:6: source .* read only once"):
        assert relay.run({"repeats": 3}).rays == COUNT


def test_neither_ranks_nor_blocks_nor_compression_matter(relay, tmp_path, monkeypatch):
    (tmp_path / "packed.mcpl.gz").write_bytes(gzip.compress(handmade()))
    values = {"repeats": 3, "smear": 1, "file": str(tmp_path / "packed")}
    relay.run(values | {"file": "in"}, seed=1, directory=tmp_path / "usual")
    program = f"""import sys
from outboard import neutron
from outboard.neutron.components.parts import particles
particles._BLOCK = 300
neutron.run(sys.argv[1], {values}, seed=1, directory=sys.argv[2], device="cpu")
"""
    on_ranks(2, program, relay.path, tmp_path / "ranks")
    monkeypatch.setattr(particles, "_BLOCK", 50)
    monkeypatch.setattr(simulation, "_RAYS_FOR_EACH_TEAM", 64)
    relay.run(values, seed=1, directory=tmp_path / "blocks")
    for other in ("ranks", "blocks"):
        assert_same(tmp_path / other, tmp_path / "usual", rtol=1e-12)


@pytest.mark.thorough("debug", "omp", "cuda-emulator")
def test_every_device_passes_on_the_same_particles(relay, device, tmp_path):
    (tmp_path / "few.mcpl").write_bytes(handmade(30))
    for name, each in ("here", relay), ("there", neutron.Instrument(relay.path, device=device, strict_device=True)):
        each.run({"file": str(tmp_path / "few"), "repeats": 2, "smear": 1}, seed=1, directory=tmp_path / name)
    assert_same(tmp_path / "here", tmp_path / "there")


def test_a_stopped_run_writes_the_whole_intensity(relay, tmp_path):
    (stop := threading.Event()).set()
    result = relay.run(seed=1, directory=tmp_path, stop=stop)
    (_, plain), ((_, counts, *_), full) = read(tmp_path / "plain.mcpl.gz"), read(tmp_path / "flagged.mcpl.gz")
    assert counts == {"initial_ray_count": result.rays} and result.rays < COUNT
    assert [plain["weight"].sum(), full["weight"].sum() / result.rays] == pytest.approx([result.data[0].I] * 2)


def test_once_sets_the_ray_count_of_c_too(relay, mcstas, tmp_path):
    (path := tmp_path / "once.instr").write_text(f"""DEFINE INSTRUMENT once() TRACE
COMPONENT source = MCPL_input_once(filename="{relay.path.parent}/in.mcpl.gz") AT (0, 0, 0) ABSOLUTE
CPU COMPONENT other = Source_simple(radius=0.01, dist=1, focus_xw=0.01, focus_yh=0.01, lambda0=4, dlambda=1)
  AT (0, 0, 0) ABSOLUTE
CPU COMPONENT total = Monitor() AT (0, 0, 1) ABSOLUTE
END""")
    result = neutron.run(path, seed=1, device="cpu")
    assert result.stations[0].native and result.rays == COUNT
    assert result.data[0].I == pytest.approx(2 * np.pi * 1e-4 * result.data[0].N / COUNT, rel=1e-3)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({}, "cannot find the data file .*bad.mcpl.gz"),
        ({"mcpl": b"", "mcpl.gz": b""}, "both .*bad.mcpl and .*bad.mcpl.gz exist"),
        ({"mcpl": b"1 2 3\n" * 9}, "not an MCPL file"),
        ({"mcpl": handmade()[:-9]}, "cut short"),
        ({"mcpl.gz": gzip.compress(handmade())[:-999]}, "cannot read .*bad.mcpl.gz"),
        ({"mcpl": handmade(started=-1)}, "did not finish"),
    ],
    ids=["absent", "twice", "text", "short", "short_gz", "unfinished"],
)
def test_a_bad_file_is_refused_with_its_place(relay, tmp_path, written, said):
    for ending, content in written.items():
        (tmp_path / f"bad.{ending}").write_bytes(content)
    with pytest.raises(InputError, match=f"relay.instr:6: source .*{said}"):
        relay.run({"file": str(tmp_path / "bad")})


def test_an_empty_file_loses_every_ray_and_writes_empty_ones(relay, tmp_path):
    (tmp_path / "none.mcpl").write_bytes(handmade(0))
    with pytest.warns(UserWarning, match="holds no particles"):
        result = relay.run({"file": str(tmp_path / "none"), "second": "plain"}, rays=9, directory=tmp_path / "out")
    assert result.stations[0].lost == 9
    assert [mcpl.MCPLFile(tmp_path / "out" / f"{name}.mcpl.gz").nparticles for name in ("plain", "plain_1")] == [0, 0]


def test_a_file_that_cannot_be_written_costs_no_monitor(relay, tmp_path):
    with pytest.raises(InputError, match="relay.instr:12: full .*cannot write in"):
        relay.run({"second": str(tmp_path / "absent" / "a")}, directory=tmp_path / "out")
    (tmp_path / "taken.mcpl.gz").mkdir()
    with pytest.warns(UserWarning, match="cannot write .*taken.mcpl.gz.*monitors are kept"):
        relay.run({"second": str(tmp_path / "taken")}, directory=tmp_path / "out")
    assert neutron.read_folder(tmp_path / "out").data[0].N > COUNT
    header = mcpl_files.Header("", "", "", (), False, False, False)
    with pytest.raises(InputError, match="MCPL ERROR.*direction"):
        mcpl_files.write(tmp_path / "a.mcpl.gz", header, [np.zeros(10_000, mcpl_files.PARTICLE)] * 3)
    assert sorted(os.listdir(tmp_path)) == ["out", "taken.mcpl.gz"]
