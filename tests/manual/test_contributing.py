"""CONTRIBUTING.md's pass, device and component, each plugged in as the page says."""

import runpy
import sys
import types

import numpy as np
import pytest
from manual import pages

import outboard as ob
from outboard import neutron
from outboard.compiler import pipeline
from outboard.neutron import components
from outboard.runtime import devices

INSTRUMENT = """DEFINE INSTRUMENT beam()
TRACE
COMPONENT source = Source_simple(radius=0.01, dist=1, focus_xw=0.04, focus_yh=0.04, lambda0=4, dlambda=1)
AT (0, 0, 0) ABSOLUTE
COMPONENT strips = PSDlin_monitor(nbins=6, xmin=-0.01, xmax=0.05, yheight=0.02) AT (0, 0, 1) ABSOLUTE
END
"""


@pytest.fixture
def example(tmp_path):
    def load(word):
        """The block that holds the word, as a module."""
        (block,) = (block for block in pages.blocks("CONTRIBUTING.md") if word in block.text)
        (path := tmp_path / f"line_{block.line}.py").write_text(block.text, encoding="utf-8")
        return types.SimpleNamespace(**runpy.run_path(str(path)))

    return load


def test_the_pass_does_its_work_and_keeps_every_number(example, monkeypatch):
    added, run_passes = example("def absorb_negations").absorb_negations, pipeline.run_passes

    def with_it(kernel, *passes):
        return run_passes(kernel, *[added] * (pipeline.expand_powers in passes), *passes)

    monkeypatch.setattr(pipeline, "run_passes", with_it)
    monkeypatch.setenv("OUTBOARD_VERIFY_IR", "1")
    example("def test_").test_only_a_sum_with_a_negation_becomes_a_difference()

    def parts(x):
        return (-x + x * x) * (3 + -x)

    x = np.append(np.random.default_rng(0).normal(size=33), [0, 1, 3])
    np.testing.assert_array_equal(ob.kernel(parts)(x), parts(x))


def test_the_device_runs_the_kernels_whose_arrays_it_holds(example, monkeypatch):
    monkeypatch.setitem(sys.modules, "outboard.backends.plain.device", example("class Plain"))
    monkeypatch.setitem(devices._BACKENDS, "plain", ("plain", ""))
    monkeypatch.setattr(devices, "_DEVICES", dict(devices._DEVICES))

    @ob.kernel
    def total(x):
        s = 0.0
        for i in ob.parallel(len(x)):
            s += x[i]
            x[i] = 1 / x[i]
        return s

    x = ob.device("plain").array([1.0, 2.0, 4.0])
    assert total(x) == 7 and x.numpy().tolist() == [1, 0.5, 0.25]
    assert total.show(x) == "# total runs as it is written"
    with ob.profile() as profile:
        assert total(x) == 1.75
        assert total(ob.device("debug").array([2.0])) == 2
    assert profile.timers["compile total",][1] == 1  # for debug alone


def test_the_component_counts_an_even_beam(example, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, f"{components.__name__}.psdlin_monitor", example("class Strips"))
    monkeypatch.setattr(components, "NAMES", (*components.NAMES, "PSDlin_monitor"))
    (tmp_path / "beam.instr").write_text(INSTRUMENT)
    result = neutron.run(tmp_path / "beam.instr", rays=80_000, seed=1, device="cpu")
    assert result.stations[1].native and not result.stations[1].translated
    # Each of three strips has an eighth of the beam, to five standard deviations. The rest lie beside it.
    np.testing.assert_allclose(result.monitors["strips"].rays, [10_000] * 3 + [0] * 3, rtol=0.05)
