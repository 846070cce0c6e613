"""`outboard show` and `kernel.show`."""

import json
import runpy

import numpy as np
import pytest
from runtime.support import python

MODULE = """\
import numpy as np
import outboard as ob
print("imported")

@ob.struct
class Range:
    low: float
    high: float

@ob.kernel
def pick(out, table, index, scale):
    for i in ob.parallel(len(out)):
        if index[i] >= 0:
            out[i] = scale * table[index[i], 0]

@ob.kernel
def clip(a: ob.Array[np.float32, 2], limits: Range, repeats=2):
    for row in ob.teams(a.shape[0]):
        for j in ob.lanes(a.shape[1]):
            a[row, j] = min(max(a[row, j], limits.low), limits.high)
"""


@pytest.fixture
def show(tmp_path):
    (tmp_path / "sample.py").write_text(MODULE)
    return lambda *args, status=0: python("-P", "-m", "outboard", "show", *args, cwd=tmp_path, status=status)


def test_types_come_from_annotations(show):
    text = show("sample:clip", "--device", "cpu").stdout
    assert "f32x" in text and "// sample.py:20: a[row, j] = min(" in text and "Guessed" not in text
    assert "sample.py:18: ob.teams runs on threads" in text
    assert "sample.py:19: ob.lanes runs on" in text and "no gathers, scatters or masks" in text


def test_gathers_and_masks_are_reported_by_line(show):
    flags = ["--arg", "float32[:]", "--arg", "float32[:, :]", "--arg", "index=int16[:]"]
    report = json.loads(show("sample.py:pick", *flags, "--device", "cpu", "--json").stdout)
    assert (report["device"], report["guessed"]) == ("cpu", {"scale": "float"})
    assert "i16x" in report["source"] and "ob::gather<f32x" in report["source"]
    assert report["loops"][0].splitlines()[1:] == [
        "    masks: sample.py:13",
        "    bounds checks: sample.py:14",
        "    gathers: sample.py:14",
    ]


def test_missing_types_are_guessed_and_said_to_be(show):
    text = show("sample:pick", "--device", "debug").stdout
    assert "Guessed: out=float64[:], table=float64[:,:], index=int64[:], scale=float." in text
    assert text.startswith("@ob.kernel\ndef pick(") and "Device: debug" in text


@pytest.mark.parametrize(
    "args, status, words",
    [
        (["sample"], 2, "MODULE:KERNEL"),
        (["absent:pick"], 2, "No module named 'absent'"),
        (["absent.py:pick"], 2, "no file absent.py"),
        (["sample:Range"], 2, "Its kernels are: pick, clip"),
        (["sample:pick", "--arg", "real[:]"], 2, "is not a type"),
        (["sample:pick", "--arg", "size=int"], 2, "out, table, index, scale"),
        (["sample:pick", "--arg", "index=float64[:]"], 2, "sample.py:14: an index must be an integer"),
        (["sample:pick", "--device", "abacus"], 3, "no device named"),
    ],
)
def test_bad_input_is_explained(show, args, status, words):
    done = show(*args, "--json", status=status)
    assert words in json.loads(done.stdout)["error"] and "Traceback" not in done.stderr


def test_a_kernel_shows_itself_without_running(tmp_path):
    (tmp_path / "sample.py").write_text(MODULE)
    out, table = np.zeros(3), np.ones((3, 2))
    text = runpy.run_path(str(tmp_path / "sample.py"))["pick"].show(out, table, np.arange(3), 1.0)
    assert "kernel_pick" in text and "//     gathers: sample.py:14" in text and not out.any()
