"""mccode.h5 against the one that McStas writes, in others' readers, and with event lists that outgrow memory."""

import errno
import math
import os
import subprocess
import sys
import threading
from dataclasses import replace
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from outboard import neutron
from outboard.errors import InputError
from outboard.neutron.beam import events
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.output import digits, nexus, read_scan
from outboard.neutron.simulation import Simulation, Watcher

LIST = "neutron pixel min={} t, list all neutrons"
MANTID = f"""DEFINE INSTRUMENT banks(lambda=2.5, int copies=1, string s="abc", first=100)
DEPENDENCY "@NEXUSFLAGS@"
DECLARE %{{
  char banana[256];
%}}
INITIALIZE %{{
  sprintf(banana, "mantid banana theta limits=[-4 2] bins=6 y limits=[-0.1 0.1] bins=5, {LIST.format("%g")}", first);
%}}
TRACE
COMPONENT sourceMantid = Source_simple(radius=0.01, dist=1, focus_xw=0.1, focus_yh=0.05, lambda0=lambda, dlambda=1)
  AT (0, 0, 0) ABSOLUTE
SPLIT copies COMPONENT sampleMantid = Arm() AT (0, 0, 0.5) ABSOLUTE
COMPONENT total = Monitor(xwidth=1, yheight=1) AT (0, 0, 0.6) ABSOLUTE
COMPONENT line = Monitor_nD(xwidth=1, yheight=1, options="k limits=[1 5] bins=7", filename="k.dat")
  AT (0, 0, 0.7) ABSOLUTE
COMPONENT plane = PSD_monitor(nx=5, ny=3, xwidth=0.2, yheight=0.1, filename="a.psd") AT (0.03, 0.01, 1.2) ABSOLUTE
COMPONENT nD_Mantid_1 = Monitor_nD(xwidth=0.4, yheight=0.3, restore_neutron=1, filename="flat",
  options="mantid square x limits=[-0.2 0.2] bins=8 y limits=[-0.15 0.15] bins=6, {LIST.format(0)}")
  AT (0.01, 0, 1.5) ABSOLUTE ROTATED (10, 20, 30) ABSOLUTE
COMPONENT nD_Mantid_2 = Monitor_nD(radius=2, yheight=0.2, options=banana, filename="round")
  AT (0, 0, 0) RELATIVE sampleMantid
END
"""
RAYS = 2000


@pytest.fixture(scope="module")
def banks(mcstas, tmp_path_factory):
    (path := tmp_path_factory.mktemp("banks") / "banks.instr").write_text(MANTID)
    return neutron.Instrument(path, device="cpu")


@pytest.fixture(scope="module")
def ours(banks):
    folder = banks.path.with_name("ours")
    return folder, banks.run(rays=RAYS, seed=1, directory=folder, format="NeXus", idf=True)


@pytest.fixture(scope="module")
def theirs(mcstas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    mcstas.call([mcstas.build(MANTID, "-O0"), "-n", str(RAYS), "-s", "5", "-d", "out", "--format=NeXus", "-y"], folder)
    return folder / "out"


def layout(group, path=""):
    """Each item's class or shape, and each attribute's name. Counts of events and lengths of texts are left out."""
    for name, item in group.items():
        is_group = isinstance(item, h5py.Group)
        yield (
            f"{path}/{name}",
            item.attrs["NX_class"] if is_group else (item.shape[name == "events" :], item.dtype.kind),
        )
        yield from ((f"{path}/{name}", key) for key in item.attrs)
        yield from layout(item, f"{path}/{name}") if is_group else ()


def assert_alike(read, made):
    assert [(m.component, m.filename, m.axes, m.columns) for m in read.data] == [
        (m.component, m.filename, m.axes, m.columns) for m in made.data
    ]
    for one, other in zip(read.data, made.data, strict=True):
        for part in ("intensity", "error", "mcstas_error", "rays", "ERR", *["events"] * bool(one.columns)):
            np.testing.assert_allclose(getattr(one, part), getattr(other, part), rtol=1e-9)


def test_we_have_all_that_mcstas_writes(ours, theirs):
    """Its other attributes of BINS are "None", or whatever was in memory."""
    with h5py.File(ours[0] / "mccode.h5") as mine, h5py.File(theirs / "mccode.h5") as reference:
        missing = set(layout(reference)) - set(layout(mine))
        said = {"component", "filename", "signal", "xlabel", "xvar", "ylabel", "yvar", b"NXdata"}
        assert not {(path, key) for path, key in missing if not path.endswith("/BINS") or key in said}
        for name in ("0003_line", "0006_nD_Mantid_2"):  # a histogram, and a list
            path = f"entry1/instrument/components/{name}/Geometry"
            assert dict(mine[path].attrs) == dict(reference[path].attrs)
        for field in ("Position", "Rotation", "output/BINS/pixels", "output/BINS/x__m_"):
            path = f"entry1/instrument/components/0005_nD_Mantid_1/{field}"
            np.testing.assert_allclose(mine[path], reference[path], atol=1e-12)
        assert mine["entry1/instrument/description"][0].decode() == MANTID
        assert mine["entry1/instrument/components/0000_sourceMantid/parameters/lambda0"].attrs["value"] == b"2.5"


def test_a_native_monitor_has_the_geometry_of_its_c_form(mcstas, tmp_path):
    shapes = ['radius=0.1, options="x"', 'radius=0.1, yheight=0.3, options="theta y incoming"', 'options="previous t"']
    shapes += [f'xmin=-0.1, xmax=0.2, yheight=0.3, zdepth=0.4, options="{w} y"' for w in ("box", "disk", "cylinder")]
    lines = (f"COMPONENT c{k} = Monitor_nD({shape}) AT (0, 0, {k}) ABSOLUTE" for k, shape in enumerate(shapes))
    (path := tmp_path / "all.instr").write_text("\n".join(["DEFINE INSTRUMENT all()", "TRACE", *lines, "END"]))

    def stop(parts):
        raise StopIteration([part.notes["MONITOR_SHAPE"] for part in parts])

    def described(**where):
        with pytest.raises(StopIteration) as stopped:
            Simulation(path, purpose="describe", **where).run(Settings({}, 1, 1), watcher=Watcher(drawn=stop))
        return stopped.value.value

    assert described(strict_device=True) == described(host_only=True)


def test_texts_of_any_length_are_kept(ours, tmp_path):
    """HDF5 has a limit of 64 KiB for an ordinary attribute."""
    values = {"long": "é" * 40_000, "empty": ""}
    nexus.write(replace(ours[1], parameters=values), tmp_path, tmp_path / "absent")
    assert neutron.read_folder(tmp_path).parameters == values


def test_we_read_both(ours, theirs):
    read, reference = neutron.read_folder(ours[0]), neutron.read_folder(theirs)
    assert_alike(read, ours[1])
    assert (read.rays, read.seed, reference.rays, reference.seed) == (RAYS, 1, RAYS, 5)
    assert read.parameters == reference.parameters == {"lambda": 2.5, "copies": 1, "s": "abc", "first": 100}
    for mine, other in zip(read.data, reference.data, strict=True):  # the plane is off centre, so a transposition shows
        assert (mine.component, mine.columns, mine.rays.shape) == (other.component, other.columns, other.rays.shape)
        assert (np.abs(mine.rays - other.rays) <= 5 * np.sqrt(mine.rays + other.rays)).all()


def test_mcstasscript_and_nexusformat_load_ours(ours):
    from mcstasscript.helper.managed_mcrun import load_results
    from nexusformat.nexus import nxload

    folder, made = ours[0], ours[1].monitors
    loaded = {data.name: data for data in load_results(str(folder))}
    for name in ("total", "line", "plane"):
        np.testing.assert_allclose(
            [loaded[name].Intensity, loaded[name].Error], [made[name].intensity, made[name].error]
        )
    np.testing.assert_array_equal(loaded["line"].xaxis, made["line"].axes[0].centres)
    np.testing.assert_array_equal(loaded["nD_Mantid_2"].Events, made["nD_Mantid_2"].events)
    plane = nxload(folder / "mccode.h5")["entry1/data/a_psd"]
    np.testing.assert_array_equal(plane.nxsignal.nxvalue, made["plane"].intensity.T)
    assert [axis.nxname for axis in plane.nxaxes] == ["X_position__cm_", "Y_position__cm_"]


def pixels(root, component):
    """The centres that Mantid's rules give a component's pixels, in the order of their numbers."""
    kind, found = root.find(f"type[@name='{component.get('type')}']"), []
    if kind.get("is") == "RectangularDetector":
        x, y = (
            float(kind.get(f"{c}start")) + float(kind.get(f"{c}step")) * np.arange(int(kind.get(f"{c}pixels")))
            for c in "xy"
        )
        inside = [(across, up, 0) for up in y for across in x]
    else:
        inside = [point for part in kind.findall("component") for point in pixels(root, part)] or [(0, 0, 0)]
    for location in component.findall("location"):
        axis = np.array([float(location.get(f"axis-{c}", 0)) for c in "xyz"])
        turned = Rotation.from_rotvec(float(location.get("rot", 0)) * axis, degrees=True).apply(inside)
        found += list(turned + [float(location.get(c)) for c in "xyz"])
    return found


def test_mantids_pixels_are_where_their_events_fell(ours):
    with h5py.File(ours[0] / "mccode.h5") as file:
        root = ElementTree.fromstring(file["entry1/instrument/instrument_xml/data"][0])
    flat, banana, source = (
        pixels(root, root.find(f"component[@name='{n}']")) for n in ("nD_Mantid_1", "nD_Mantid_2", "sourceMantid")
    )
    assert (len(flat), len(banana), list(source[0])) == (48, 30, [0, 0, -0.5])
    _, x, y, _, number, _ = ours[1].monitors["nD_Mantid_1"].events.T
    hits = Rotation.from_euler("XYZ", (10, 20, 30), degrees=True).apply(np.column_stack([x, y, 0 * x])) + (0.01, 0, 1)
    assert np.linalg.norm(np.array(flat)[number.astype(int)] - hits, axis=1).max() <= math.hypot(0.025, 0.025)
    _, angle, y, _, number, _ = ours[1].monitors["nD_Mantid_2"].events.T
    centres = np.array(banana)[number.astype(int) - int(root.find("idlist/id").get("start"))]
    assert np.abs(np.degrees(np.arctan2(centres[:, 0], centres[:, 2])) - angle).max() <= 0.5
    assert np.abs(centres[:, 1] - y).max() <= 0.02


def test_pixels_that_share_numbers_are_refused_before_the_run(banks, tmp_path):
    with pytest.raises(InputError, match=r"banks.instr:\d+: nD_Mantid_2's pixels, 40 to 69.*pixel min=48"):
        banks.run({"first": 40}, rays=1e15, directory=tmp_path / "out", format="NeXus", idf=True)
    assert not os.listdir(tmp_path)


def test_a_scan_is_one_file_with_an_entry_for_each_point(banks, tmp_path):
    made = banks.scan({"lambda": [2, 3]}, {"copies": 2}, rays=300, seed=1, directory=tmp_path, format="NeXus")
    assert sorted(os.listdir(tmp_path)) == ["mccode.dat", "mccode.h5"]
    for entry, point in enumerate(made, 1):
        assert_alike(neutron.read_folder(tmp_path, entry), point)
    assert read_scan(tmp_path).values.ravel().tolist() == [2, 3]
    with h5py.File(tmp_path / "mccode.h5") as file:
        assert file[file["entry2/data/a_psd"].attrs["target"]] == file["entry2/data/a_psd"]
        assert file["entry2/data/a_psd"].attrs.get_id("target").dtype.kind == "S"  # of fixed length, for Mantid


def test_a_folder_is_plotted_and_a_damaged_one_is_named(ours, tmp_path):
    assert len(neutron.plot_folder(ours[0], tmp_path)) == 5
    (tmp_path / "mccode.h5").write_bytes((ours[0] / "mccode.h5").read_bytes()[:9000])
    with pytest.raises(InputError, match="mccode.h5 is damaged"):
        neutron.read_folder(tmp_path)
    with pytest.raises(InputError, match="no entry 2. Give a number from 1 to 1"):
        neutron.read_folder(ours[0], 2)


def test_a_full_disk_leaves_the_file_as_it_was(ours, tmp_path):
    before = (ours[0] / "mccode.h5").read_bytes()
    (tmp_path / "mccode.h5").write_bytes(before)
    program = f"""import resource, signal, sys
from pathlib import Path
from outboard import errors, neutron
from outboard.neutron.output import nexus
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for room in (100, 50_000, {len(before)} + 3000, {len(before)} + 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    try:
        nexus.write(neutron.read_folder("."), Path(), Path("absent"), number=2)
    except errors.InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count(f"cannot write mccode.h5: {os.strerror(errno.EFBIG)}. Free some space") == 4
    assert os.listdir(tmp_path) == ["mccode.h5"] and (tmp_path / "mccode.h5").read_bytes() == before


def test_a_snapshot_is_the_run_so_far_and_changes_nothing(banks, ours, monkeypatch):
    """The lists are on disk here, and the run is one that stops early, so that they are scaled too."""
    monkeypatch.setattr(events, "_MOST_HELD", 100)
    monkeypatch.setattr(events, "_PIECE", 1000)
    simulation, taken, wanted = banks._simulation.made_to("describe"), [], threading.Event()
    wanted.set()
    settings = Settings({}, RAYS, 1)
    final = simulation.run(settings, watcher=Watcher(wants_snapshot=wanted, snapshot=taken.append))
    wanted.set()
    assert_alike(taken[0], simulation.run(settings, stop=wanted))
    assert 0 < taken[0].rays < RAYS and taken[0].monitors["nD_Mantid_1"].I == pytest.approx(final.data[0].I, rel=0.01)
    assert not final.monitors["nD_Mantid_1"].events.flags.writeable
    assert_alike(replace(final, data=final.data[1:]), replace(ours[1], data=ours[1].data[1:]))


def test_long_tables_are_spelt_as_printf_spells_them():
    random = np.random.default_rng(1)
    table = random.normal(size=(50_000, 5)) * 10.0 ** random.integers(-12, 14, (50_000, 5))
    table[:, 1], table[:, 2] = random.integers(0, 10**6, 50_000), np.round(table[:, 2] % 1000, 3)
    table[:4] = np.reshape([0, -0.0, 1e-5, 1e-4, 0.00099999999999, 1e10, 9999999999.7, 1e9, 1e-200, -1e200] * 2, (4, 5))
    ours, printed = (
        "".join(digits.spelt(table)).split(" "),
        "".join("%.10g " * 5 % tuple(row) + "\n" for row in table).split(" "),
    )
    differing = [(float(one), float(other)) for one, other in zip(ours, printed, strict=True) if one != other]
    assert len(differing) < 5 and all(one == pytest.approx(other, rel=2e-9) for one, other in differing)  # near ties
