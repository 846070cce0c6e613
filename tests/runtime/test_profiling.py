"""Regions, the timer tree, Chrome traces and NVTX ranges."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from runtime.support import python

import outboard as ob


@ob.kernel
def double(x):
    for i in ob.parallel(len(x)):
        x[i] *= 2


def test_the_tree_counts_kernels_within_regions(device):
    x = device.zeros(100)
    double(x)

    @ob.region("inner")
    def twice():
        double(x)
        double(x)

    with ob.profile() as profile, ob.region("outer"):
        for _ in range(3):
            twice()
        double(x)
    double(x)
    timers = profile.timers
    calls = {("outer",): 1, ("outer", "double"): 1, ("outer", "inner"): 3, ("outer", "inner", "double"): 6}
    assert {path: count for path, (_, count) in timers.items()} == calls
    assert timers["outer",][0] >= timers["outer", "inner"][0] >= timers["outer", "inner", "double"][0] > 0
    assert [line[:10].rstrip() for line in str(profile).splitlines()[1:]] == [
        "outer",
        "  double",
        "  inner",
        "    double",
    ]


def test_the_trace_has_kernels_copies_and_regions_even_after_an_error(tmp_path):
    emulator, name = ob.device("cuda-emulator"), 'a "quoted"\nname'
    double(emulator.zeros(100))
    with pytest.raises(KeyError), ob.profile(tmp_path / "run.json"), ob.region(name):
        x = emulator.array(np.ones(100))
        double(x)
        assert x.numpy().sum() == 200
        raise KeyError
    *inner, outer = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    expected = [("copy", "copy to device", 800), ("kernel", "double", None), ("copy", "copy to host", 800)]
    assert [(event["cat"], event["name"], event["args"].get("bytes")) for event in inner] == expected
    assert (outer["cat"], outer["name"]) == ("region", name)
    for event in inner:  # a viewer nests complete events of one thread by their times
        assert (event["ph"], event["pid"], event["tid"]) == ("X", outer["pid"], outer["tid"])
        assert outer["ts"] <= event["ts"] <= event["ts"] + event["dur"] <= outer["ts"] + outer["dur"]


def test_only_an_earlier_trace_is_replaced(tmp_path):
    for _ in range(2):
        with ob.profile(tmp_path / "run.json"):
            pass
    (tmp_path / "thesis.json").write_text("years of work")
    with pytest.raises(ValueError, match="not an earlier trace"), ob.profile(tmp_path / "thesis.json"):
        pytest.fail("the work must not start")
    assert (tmp_path / "thesis.json").read_text() == "years of work"


def test_regions_reach_an_nvtx_tool(tmp_path):
    pytest.importorskip("nvtx")
    listener = tmp_path / "listener.so"
    source = Path(__file__).with_name("nvtx_listener.c")
    subprocess.run(["cc", "-w", "-shared", "-fPIC", source, "-o", listener], check=True)
    program = "import outboard as ob\nwith ob.region('step'), ob.region('sweep'): pass"
    heard = python("-c", program, NVTX_INJECTION64_PATH=listener).stdout
    assert heard.splitlines() == ["push step", "push sweep", "pop", "pop"]
