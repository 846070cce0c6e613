"""Our files against McStas's own, and in the two loaders that users have."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from outboard import neutron
from outboard.errors import InputError
from outboard.neutron import output

KINDS = """DEFINE INSTRUMENT kinds(lambda=2.5, int k=3, string s="abc")
TRACE
COMPONENT source = Source_simple(radius=0.01, dist=1, focus_xw=0.1, focus_yh=0.05, lambda0=lambda, dlambda=1)
  AT (0, 0, 0) ABSOLUTE
COMPONENT total = Monitor(xwidth=1, yheight=1) AT (0, 0, 1) ABSOLUTE
COMPONENT line = L_monitor(nL=7, xwidth=1, yheight=1, Lmin=1, Lmax=4) AT (0, 0, 1.1) ABSOLUTE
COMPONENT plane = PSD_monitor(nx=5, ny=3, xwidth=0.2, yheight=0.1, filename="a.psd") AT (0.03, 0.01, 1.2) ABSOLUTE
COMPONENT dark = L_monitor(nL=2, xwidth=1, yheight=1, Lmin=10, Lmax=40) AT (0, 0, 1.3) ABSOLUTE
COMPONENT events = Monitor_nD(xwidth=1, yheight=1, options="x y lambda list 9", filename="e") AT (0, 0, 1.4) ABSOLUTE
END
"""
SOURCE = Path("kinds.instr")
STORED = Path(__file__).with_name("stored") / "0.1.0"


@pytest.fixture(scope="module")
def theirs(mcstas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcstas")
    mcstas.call([mcstas.build(KINDS, "-O0"), "-n", "1000", "-s", "5", "-d", "out", "k=4"], folder)
    return folder / "out"


@pytest.fixture
def ours(theirs, tmp_path):
    output.write_folder(neutron.read_folder(theirs), tmp_path, SOURCE)
    return tmp_path


@pytest.fixture
def mcplot(mcstas_tools):
    def load(folder):
        loader = mcstas_tools("mcplotloader").McCodeDataLoader(str(folder))
        loader.load()
        return loader.plot_graph

    return load


def test_reading_gives_arrays_axes_and_parameters(theirs):
    result = neutron.read_folder(theirs)
    assert (result.rays, result.seed, result.parameters) == (1000, 5, {"lambda": 2.5, "k": 4, "s": "abc"})
    plane = result.monitors["plane"]
    assert (plane.intensity.shape, plane.axes[0].low, plane.axes[1].high) == ((3, 5), -10, 5)
    assert result.monitors["total"].N == 1000
    assert result.monitors["events"].events.shape == (9, 4)


def test_a_text_list_is_read_in_pieces_and_a_long_one_is_mapped(theirs, tmp_path, monkeypatch):
    result = neutron.read_folder(theirs)
    first = replace(result.monitors["events"], events=np.arange(400.0).reshape(-1, 4))
    second = replace(first, component="other", events=-first.events[:30])
    output.write_folder(replace(result, data=(first, second)), tmp_path, SOURCE)
    monkeypatch.setattr("outboard.neutron.beam.events._MOST_HELD", 200)
    for size in (1, 100):
        monkeypatch.setattr("outboard.neutron.output.reading._PIECE", size)
        long, short = (each.events for each in neutron.read_folder(tmp_path).data)
        assert (long.tolist(), short.tolist()) == (first.events.tolist(), second.events.tolist())
        assert (long.flags.writeable, short.flags.writeable) == (False, True)
    (path := tmp_path / first.filename).write_text(path.read_text().replace("396 397 398 399", "396"))
    with pytest.raises(InputError, match=f"{first.filename} is damaged"):
        neutron.read_folder(tmp_path)


@pytest.mark.parametrize("name", ["total.dat", "line.dat", "a.psd", "dark.dat"])
def test_a_data_file_says_what_mcstas_says(theirs, ours, name):
    def split(folder):
        own = "Creator|Instrument|Device|Directory|Date|Source"
        text = re.sub(rf"^# ({own}):.*\n", "", (folder / name).read_text(), flags=re.MULTILINE)
        parts = re.split(r"(?<![\w.])(-?\d[\d.]*(?:e[-+]\d+)?)", text)
        return [words.split() for words in parts[::2]], [float(number) for number in parts[1::2]]

    assert split(ours)[0] == split(theirs)[0]
    np.testing.assert_allclose(split(ours)[1], split(theirs)[1], rtol=2e-5)  # headers have six digits


def test_mcplot_loads_our_folder_as_it_loads_its_own(theirs, ours, mcplot):
    mine, reference = (mcplot(folder).getdata_lst() for folder in (ours, theirs))
    assert [type(data).__name__ for data in mine] == ["Data0D", "Data1D", "Data2D", "Data1D", "Data0D"]
    assert (mine[1].xvals, mine[1].yvals, mine[1].xlabel) == (reference[1].xvals, reference[1].yvals, "Wavelength [AA]")
    assert (mine[2].zvals, mine[2].xlimits) == (reference[2].zvals, reference[2].xlimits)


def test_mcstasscript_loads_our_folder_as_it_loads_mcstas(theirs, ours):
    from mcstasscript.helper.managed_mcrun import load_results

    mine, reference = (load_results(str(folder)) for folder in (ours, theirs))
    assert [data.name for data in mine] == ["total", "line", "plane", "dark", "events"]
    for found, expected in zip(mine[:4], reference, strict=False):
        for field in ("Intensity", "Error", "Ncount"):
            np.testing.assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-8)
        assert found.metadata.parameters == expected.metadata.parameters
    np.testing.assert_array_equal(mine[4].Events, reference[4].Events)


def test_mcplot_loads_a_scan(theirs, tmp_path, mcplot):
    result = neutron.read_folder(theirs)
    result = replace(result, data=result.data[1:3])
    for point in "012":
        (tmp_path / point).mkdir()
        output.write_folder(result, tmp_path / point, SOURCE)
    output.write_scan([{"lambda": 1e10 * k, "s": f"name{k}"} for k in (1, 2, 4)], [result] * 3, tmp_path, SOURCE)
    graph = mcplot(tmp_path)
    line, _ = graph.getdata_lst()
    assert (line.xvals, line.yvar) == ([1e10, 2e10, 4e10], "line_I")
    assert line.yvals == pytest.approx([result.monitors["line"].I] * 3, rel=1e-5)
    assert len(graph.get_secondaries()[1].getdata_lst()) == 3
    assert output.read_scan(tmp_path).values.tolist() == [[1e10, 0], [2e10, 1], [4e10, 2]]


def test_files_stay_inside_the_folder_and_replace_nothing(theirs, tmp_path):
    result = neutron.read_folder(theirs)
    line = replace(result.monitors["line"], title="two\nlines")
    names = ("../escape", "same", "same.dat", "mccode.sim", "kept.dat", "")
    (tmp_path / "kept.dat").write_text("mine")
    output.write_folder(replace(result, data=tuple(replace(line, filename=name) for name in names)), tmp_path, SOURCE)
    written = [monitor.filename for monitor in neutron.read_folder(tmp_path).data]
    assert written == ["_escape.dat", "same.dat", "same_1.dat", "mccode_1.sim", "kept_1.dat", "line.dat"]
    assert (tmp_path / "kept.dat").read_text() == "mine"


def test_every_monitor_is_drawn(theirs, tmp_path):
    pictures = neutron.plot_folder(theirs, tmp_path, log=True)
    assert [path.name.split(".")[0] for path in pictures] == ["total", "line", "a", "dark", "e_list"]
    assert all(np.ptp(imread(path)[..., :3], axis=2).max() > 0.25 for path in pictures)  # only data have colour


def test_measured_errors_are_written_where_loaders_look_and_mcstass_stay_readable(theirs, tmp_path, mcplot):
    from mcstasscript.helper.managed_mcrun import load_results

    result = neutron.read_folder(theirs)
    data = [replace(m, measured_error=7 * m.error, honest_error=9 * m.ERR) for m in result.data[:3]]
    output.write_folder(replace(result, data=tuple(data)), tmp_path, SOURCE)
    for plain, read, loaded in zip(result.data, neutron.read_folder(tmp_path).data, load_results(str(tmp_path))):  # noqa: B905
        np.testing.assert_allclose([read.error, read.mcstas_error], [7 * plain.error, plain.error], rtol=1e-8)
        np.testing.assert_allclose([read.ERR, read.mcstas_ERR], [9 * plain.ERR, plain.ERR], rtol=1e-5)
        np.testing.assert_allclose(loaded.Error, read.error if plain.axes else read.ERR, rtol=1e-8)
    _, line, plane = mcplot(tmp_path).getdata_lst()
    np.testing.assert_allclose(line.y_err_vals, data[1].error, rtol=1e-8)
    np.testing.assert_allclose(plane.zvals, data[2].intensity, rtol=1e-8)


def test_folders_of_version_0_1_open_whole():
    """`expected.json` is what that version's own `read_folder` made of them."""
    for name, expected in json.loads((STORED / "expected.json").read_text()).items():
        result = neutron.read_folder(STORED / name)
        assert [result.rays, result.seed, result.parameters] == expected["run"]
        for monitor, (arrays, totals, events) in zip(result.data, expected["data"], strict=True):
            np.testing.assert_allclose([monitor.intensity, monitor.error, monitor.rays], arrays, rtol=1e-12)
            np.testing.assert_allclose([monitor.I, monitor.mcstas_ERR, monitor.ERR], totals, rtol=1e-12)
            np.testing.assert_equal(monitor.events, events and np.array(events))
    scan = output.read_scan(STORED / "scan")
    assert (scan.variables, scan.values.tolist(), len(scan.curves)) == (("lambda",), [[2], [3]], 4)
    assert scan.curves[1][1][1] == pytest.approx(neutron.read_folder(STORED / "scan/1").data[1].I, rel=1e-5)


def test_a_damaged_file_is_named(ours):
    (ours / "a.psd").write_text((ours / "a.psd").read_text()[:-20])
    with pytest.raises(InputError, match="a.psd is damaged"):
        neutron.read_folder(ours)
