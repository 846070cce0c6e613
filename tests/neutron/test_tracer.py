"""Batches, SPLIT, GROUP, gates and the mix of native and C stretches."""

import math
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import outboard as ob
from outboard import neutron
from outboard.errors import InputError
from outboard.neutron import simulation
from outboard.neutron.tracing import batches, kernels, tracer

EXAMPLES = Path(neutron.__file__).with_name("examples")
BRAGG = math.degrees(math.asin(4 / 6.71))
SOURCE = """COMPONENT source = Source_simple(xwidth=0.02, yheight=0.02, dist=2, focus_xw=0.02, focus_yh=0.02,
    lambda0=4, dlambda=0.04) AT (0, 0, 0) ABSOLUTE"""
FLUX = 1e4 * 0.02**4 * 0.08 / 2**2  # flux · area · solid angle · band, to one part in 10^4
CRYSTAL = f"""Monochromator_flat(zwidth=0.1, yheight=0.1, DM=3.355, mosaich=40, mosaicv=20)
    AT (0, 0, 2) ABSOLUTE ROTATED (0, {BRAGG}, 0) ABSOLUTE"""
TAKE_OFF = f"COMPONENT out = Arm() AT (0, 0, 2) ABSOLUTE ROTATED (0, {2 * BRAGG}, 0) ABSOLUTE"


def screen(name, z, frame="ABSOLUTE", size=0.1, more=""):
    return f"COMPONENT {name} = PSD_monitor(xwidth={size}, yheight={size}, nx=6, ny=5{more}) AT (0, 0, {z}) {frame}"


@pytest.fixture
def load(tmp_path):
    def load(*lines, head="", device="cpu", **options):
        path = tmp_path / "test.instr"
        path.write_text("\n".join(["DEFINE INSTRUMENT test(n=3)", head, "TRACE", SOURCE, *lines, "END\n"]))
        return neutron.Instrument(path, device=device, **options)

    return load


SPECTROMETER = (
    "COMPONENT slit = Slit(radius=0.008) AT (0, 0, 1) ABSOLUTE",
    f"SPLIT n COMPONENT crystal = {CRYSTAL}",
    TAKE_OFF,
    screen("reflected", 0.5, "RELATIVE out", 0.06),
)


def assert_same(first, second):
    for ours, theirs in zip(first.data, second.data, strict=True):
        assert ours.N > 0
        np.testing.assert_array_equal(ours.rays, theirs.rays)
        np.testing.assert_allclose(ours.intensity, theirs.intensity, rtol=1e-9)
        assert ours.honest_error == pytest.approx(theirs.honest_error, rel=1e-9)
    assert [(s.arrived, s.lost) for s in first.stations] == [(s.arrived, s.lost) for s in second.stations]


def assert_agree(first, second):
    """Two independent runs, bin by bin, where both errors hold."""
    for ours, theirs in zip(first.data, second.data, strict=True):
        assert ours.N > 500
        assert abs(ours.I - theirs.I) < 4.5 * math.hypot(ours.ERR, theirs.ERR)
        filled = (ours.rays > 30) & (theirs.rays > 30)
        z = (ours.intensity - theirs.intensity)[filled] / np.hypot(ours.error, theirs.error)[filled]
        assert np.abs(z).max() < 5


def test_a_seed_gives_the_same_rays_on_every_device(load, device):
    rays = 60 if device.interpreted else 1500
    here, there = (load(*SPECTROMETER, device=each).run(rays=rays, seed=5) for each in ("cpu", device))
    assert there.device == device.name
    assert_same(here, there)


def test_neither_threads_nor_the_size_of_a_batch_matter(load, monkeypatch):
    slits = (f"COMPONENT s{k} = Slit(radius={0.012 * 0.9**k}) AT (0, 0, {0.5 + k / 40}) ABSOLUTE" for k in range(16))
    instrument, results = load(*slits, *SPECTROMETER), []
    for threads, batch in [(1, 16384), (3, 4096), (1, 64)]:  # the last splits a ray's copies over several batches
        monkeypatch.setattr(simulation, "_RAYS_FOR_EACH_TEAM", batch)
        ob.set_threads(threads)
        results.append(instrument.run({"n": 7}, rays=20_000, seed=2))
    ob.set_threads(None)
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])


def test_seeds_share_no_rays(load):
    """McStas's seeds 1 and 3 do. Here the totals of neighbouring seeds scatter as independent ones would."""
    instrument = load(screen("part", 2, size=0.01))
    counts = np.array([instrument.run(rays=4000, seed=seed).monitors["part"].N for seed in range(1, 41)])
    z = (counts - 1000) / math.sqrt(4000 * 0.25 * 0.75)
    assert abs(z.mean()) < 4 / math.sqrt(40) and 0.6 < z.std() < 1.4
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.55


@pytest.mark.parametrize("n", [1, 3, 40_000])
def test_splits_multiply_rays_and_keep_intensity(load, n):
    splits = f"SPLIT n {screen('first', 1)}", "SPLIT 2.9 COMPONENT arm = Arm() AT (0, 0, 1) ABSOLUTE"
    result = load(screen("whole", 0.5), *splits, screen("last", 2)).run({"n": n}, rays=37, seed=1)
    assert [monitor.N for monitor in result.data] == [37, 37 * n, 74 * n]
    assert [monitor.I for monitor in result.data] == pytest.approx([FLUX] * 3, rel=2e-4)


def test_the_honest_error_matches_the_scatter_of_seeds(load):
    instrument = load(*SPECTROMETER)
    runs = [instrument.run({"n": 60}, rays=2000, seed=seed).monitors["reflected"] for seed in range(1, 61)]
    scatter = np.std([run.I for run in runs], ddof=1)
    assert 0.72 < np.mean([run.honest_error for run in runs]) / scatter < 1.38  # 3.5 σ of a width from 60 samples
    assert np.mean([run.ERR for run in runs]) < scatter / 2.5


def test_monitors_that_run_as_c_have_the_honest_error_and_list_events_as_mcstas_does(load, mcstas, tmp_path):
    """The three see the same rays. The last divides by its area, so the rays that it counts cannot be told."""
    general = "COMPONENT {} = Monitor_nD(xwidth=0.06, yheight=0.06, restore_neutron=1, options={!r}) AT (0, 0, 0.5)"
    general = (general + " RELATIVE out").format
    lines = general("listed", "list all x y lambda"), general("dense", "x auto, per cm2")
    instrument = load(*SPECTROMETER, *(line.replace("'", '"') for line in lines))
    result = instrument.run({"n": 20}, rays=4000, seed=1)
    native, listed, dense = (result.monitors[name] for name in ("reflected", "listed", "dense"))
    assert [station.native for station in result.stations[-2:]] == [False, False]
    assert listed.honest_error == pytest.approx(native.honest_error, rel=1e-9) and native.honest_error > 2 * native.ERR
    assert dense.honest_error is None
    theirs = mcstas.run(tmp_path / "test.instr", {"n": 20}, rays=4000).monitors["listed"]
    assert (listed.columns, len(listed.events)) == (theirs.columns, native.N)
    assert abs(listed.I - theirs.events[:, 0].sum()) < 4.5 * math.sqrt(2) * native.honest_error
    spread = theirs.events[:, 1:].std(axis=0)  # of some 1,500 independent rays
    assert (abs(listed.events[:, 1:].mean(axis=0) - theirs.events[:, 1:].mean(axis=0)) < 0.2 * spread).all()


def test_the_losses_add_up(load):
    result = load(*SPECTROMETER).run(rays=50_000, seed=1)
    source, slit, crystal, out, monitor = result.stations
    assert (source.arrived, source.lost, slit.arrived) == (50_000, 0, 50_000)
    assert crystal.arrived == 3 * (slit.arrived - slit.lost)
    assert out.arrived == monitor.arrived == crystal.arrived - crystal.lost
    # Midway, x and y are each the mean of two uniform numbers: the density is a product of triangles.
    r = 0.8
    assert 1 - slit.lost / 50_000 == pytest.approx(math.pi * r**2 - 8 * r**3 / 3 + r**4 / 2, abs=0.008)


def test_a_stopped_run_is_normalised(load):
    stop = threading.Event()
    result = load(screen("all", 1)).run(rays=1e13, seed=1, stop=stop, progress=lambda done: done > 1e4 and stop.set())
    assert result.interrupted and result.monitors["all"].N == result.rays < 1e6
    assert result.monitors["all"].I == pytest.approx(FLUX, rel=2e-4)


def test_rays_beyond_32_bits_are_new_ones_and_memory_stays_flat(load, monkeypatch):
    instrument, made, start = load(*SPECTROMETER), [], 0
    new_batch, trace = batches.new_batch, tracer.Tracer.trace
    monkeypatch.setattr(batches, "new_batch", lambda *args: made.append(args[1]) or new_batch(*args))
    monkeypatch.setattr(tracer.Tracer, "trace", lambda self, r: trace(self, range(r.start + start, r.stop + start)))
    low = instrument.run(rays=100_000, seed=1)
    needed, start = list(made), 2**32
    made.clear()
    high = instrument.run(rays=100_000, seed=1)
    assert (low.data[0].rays != high.data[0].rays).any()
    assert abs(low.data[0].I - high.data[0].I) < 6 * low.data[0].honest_error
    made.clear()
    instrument.run(rays=1_000_000, seed=1)
    assert made == needed


def test_a_gate_and_its_bundles_give_what_a_plain_trace_gives(load):
    """The transmitted copies pass a monitor and a slit in bundles, and are parted by a second crystal."""

    def run(hook, seed):
        through = screen("through", 2.2), "COMPONENT slit = Slit(radius=0.01) AT (0, 0, 2.3) ABSOLUTE"
        second = CRYSTAL.replace("0, 2)", "0, 2.4)")
        lines = f"SPLIT 5 COMPONENT first = {CRYSTAL} {hook}", *through, f"COMPONENT second = {second} {hook}"
        return load(*lines, screen("last", 3)).run(rays=200_000, seed=seed)

    gated, plain = run("", 1), run("EXTEND %{\n p *= 1;\n%}", 2)
    for ours, theirs in zip(gated.data, plain.data, strict=True):
        assert abs(ours.I - theirs.I) < 4.5 * math.hypot(ours.honest_error, theirs.honest_error) < 0.04 * ours.I
        assert (ours.N, ours.ERR) == pytest.approx((theirs.N, theirs.ERR), rel=0.02)
        assert ours.honest_error == pytest.approx(theirs.honest_error, rel=0.15)
    counts = [[(s.arrived, s.lost) for s in result.stations] for result in (gated, plain)]
    np.testing.assert_allclose(*counts, rtol=0.03, atol=30)


@pytest.mark.parametrize("n", [3, 70])
def test_copies_that_miss_a_sample_travel_in_bundles_to_the_same_end(load, n):
    """A WHEN keeps the copies apart. Both routes number them alike, so the second rod draws the same numbers."""

    def run(hook):
        rod = "V_sample(radius=0.003, yheight=0.01, focus_xw=0.05, focus_yh=0.05, target_index=1)"
        lines = f"SPLIT n COMPONENT first = {rod} {hook} AT (0, 0, 1) ABSOLUTE", screen("between", 1.5, size=0.02)
        lines += f"COMPONENT second = {rod} AT (0, 0, 2) ABSOLUTE", screen("last", 3)
        return load(*lines).run({"n": n}, rays=3000, seed=1)

    assert_same(run(""), run("WHEN p > 0"))


GROUP = (
    "COMPONENT left = Slit(xmin=-1, xmax=-0.004, ymin=-1, ymax=1) AT (0, 0, 1) ABSOLUTE GROUP holes",
    "COMPONENT off = Slit(radius=1) WHEN n < 0 AT (0, 0, 1.1) ABSOLUTE GROUP holes",
    screen("between", 0.9, more=", restore_neutron=1"),
    "COMPONENT top = Slit(xmin=-1, xmax=1, ymin=0.002, ymax=1) AT (0, 0, 1) ABSOLUTE ROTATED (0, 0, 20) ABSOLUTE",
    "GROUP holes",
    screen("after", 1.5, size=0.03),
)


def test_a_group_and_gravity_act_as_in_mcstas(load, mcstas, tmp_path):
    instrument = load(*GROUP, screen("far", 60, size=0.8), strict_device=True)
    for gravity in (False, True):
        theirs = mcstas.run(tmp_path / "test.instr", {"n": 3}, rays=1e5, gravity=gravity)
        assert_agree(instrument.run(rays=1e5, seed=1, gravity=gravity), theirs)


def test_five_hundred_crystals_share_one_kernel(load):
    def crystals(count):
        for k in range(count):
            yield f"""COMPONENT c{k} = Monochromator_flat(zwidth=0.1, yheight={0.02 / count}, DM=3.355)
                AT (0, {0.02 * (k + 0.5) / count - 0.01}, 2) ABSOLUTE ROTATED (0, {BRAGG}, 0) ABSOLUTE GROUP g"""

    one = load(*crystals(1), *SPECTROMETER[2:]).run(rays=20_000, seed=1)
    compiled = len(kernels.step._launchers)
    assert_agree(one, load(*crystals(500), *SPECTROMETER[2:]).run(rays=20_000, seed=2))
    assert len(kernels.step._launchers) == compiled


HALVER = "DEFINE COMPONENT {} SETTING PARAMETERS (radius=0)\nTRACE\n%{{\n PROP_Z0; p *= 0.5; sy = 1;\n%}}\nEND\n"


def test_c_runs_between_native_stretches_and_a_local_copy_wins(load, tmp_path):
    for name in ("Halver", "Slit"):
        (tmp_path / f"{name}.comp").write_text(HALVER.format(name))
    lines = (
        "SPLIT 2 COMPONENT own = Halver() AT (0, 0, 0.5) ABSOLUTE ROTATED (10, 20, 30) ABSOLUTE",
        f"SPLIT 3 {screen('middle', 1)}",
        "COMPONENT copy = Slit(radius=1e-9) AT (0, 0, 1.5) ABSOLUTE",
        screen("last", 2, size=0.020001),
    )
    result = load(*lines).run(rays=30_000, seed=1)
    assert [station.native for station in result.stations] == [True, False, True, False, True]
    assert "local copy" in result.stations[3].reason
    assert [monitor.N for monitor in result.data] == [180_000] * 2
    assert [monitor.I for monitor in result.data] == pytest.approx([FLUX / 2, FLUX / 4], rel=2e-4)
    with pytest.raises(InputError, match=r"(?s)--strict-device.*test.instr:6: own: it has no native form"):
        load(*lines, strict_device=True)


def test_a_value_that_the_native_component_lacks_sends_it_to_c(load, mcstas):
    instrument = load("COMPONENT rod = V_sample(radius=0.01, yheight=n, rad_sphere=0.01) AT (0, 0, 1) ABSOLUTE")
    assert [instrument.run({"n": n}, rays=10, seed=1).stations[1].reason for n in (1, 0)] == [
        "",
        "the native one lacks a sphere",
    ]


def test_the_example_and_its_python_component_need_no_mcstas(monkeypatch, tmp_path):
    monkeypatch.setenv("MCSTAS", str(tmp_path / "absent"))
    instrument = neutron.Instrument(EXAMPLES / "vanadium.instr", device="cpu", strict_device=True)
    bare, foiled = (instrument.run({"foil": foil}, rays=1e5, seed=1).monitors["beam"] for foil in (0, 0.004))
    assert foiled.N == bare.N > 1000
    assert foiled.I / bare.I == pytest.approx(math.exp(-0.004 * 50 * 4), rel=2e-3)


def test_the_manual_quotes_the_python_component():
    manual = (Path(__file__).parents[2] / "docs" / "neutron-components.md").read_text(encoding="utf-8")
    assert (EXAMPLES / "Foil.py").read_text(encoding="utf-8").split("\n", 2)[2] in manual


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def setup", "def prepare", r"Foil.py:1: a component needs a function `setup"),
        ("thickness * attenuation", "thickness / 0", r"Foil.py:23: ZeroDivisionError"),
        ("import math", "import (", r"Foil.py:3: SyntaxError"),
        (
            "attenuation: float",
            "attenuations: float",
            r"vanadium.instr:\d+: .* `attenuation`. Did you mean `attenuations`",
        ),
        ("thickness < 0", "thickness > 0", r"vanadium.instr:\d+: filter \(Foil\): its thickness"),
        ("return Foil(thickness * attenuation)", "return 1", "must return an @ob.struct"),
    ],
)
def test_a_fault_in_a_python_component_is_placed(tmp_path, old, new, message):
    shutil.copy(EXAMPLES / "vanadium.instr", tmp_path)
    (tmp_path / "Foil.py").write_text((EXAMPLES / "Foil.py").read_text(encoding="utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        neutron.run(tmp_path / "vanadium.instr", rays=10, device="cpu")
