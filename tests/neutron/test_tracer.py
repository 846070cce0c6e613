"""Batches, SPLIT, GROUP, gates and the mix of native and C stretches."""

import math
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import outboard as ob
from outboard import neutron
from outboard.errors import InputError
from outboard.neutron import simulation
from outboard.neutron.engine import batches, kernels, tracer
from outboard.neutron.plan import native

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
        np.testing.assert_allclose(ours.error, theirs.error, rtol=1e-9)
        assert ours.ERR == pytest.approx(theirs.ERR, rel=1e-9, abs=0)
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


GENERAL = 'COMPONENT {} = Monitor_nD(xwidth=0.012, yheight=0.012, restore_neutron=1, options="{}") AT (0, 0, 0.5) RELATIVE out'  # noqa: E501
WATCHERS = {
    "sets": "multiple x bins=8 y bins=8",
    "auto": "x auto bins=12, per cm2",
    "early": "y auto bins=6, list 3000",  # its buffer fills, so it chooses its limits in mid-run
    "autos": "x auto bins=4, y auto bins=3",
    "listed": "list all x y lambda",
}
SMALL_BUFFERS = "INITIALIZE %{\n MONND_BUFSIZ = 100000;\n%}"
OWN = """DEFINE COMPONENT Own SETTING PARAMETERS (int mean=0)
DECLARE
%{
  double N[6], P[6], P2[6], X[6], X2[6], reach;
%}
TRACE
%{
  PROP_Z0;
  int k = floor(y / 0.002) + 3;
  if (k >= 0 && k < 6) N[k]++, P[k] += p, P2[k] += p * p, X[k] += p * y, X2[k] += p * y * y;
  reach += (reach < 1) * 0.0004;
%}
SAVE
%{
  for (int k = 0; k < 6 && mean; k++)
    if (N[k]) P2[k] = (X2[k] / P[k] - SQR(X[k] / P[k])) / N[k], P[k] = X[k] / P[k] - 0.002 * (k - 2.5);
  DETECTOR_OUT_1D("Its limits move at first", "y", "I", "y", 0, 1 + reach / 20, 6, N, P, P2, "own");
%}
END
"""


@pytest.fixture(scope="module")
def forty_seeds(tmp_path_factory, mcstas):
    """Each data set of each seed. A monitor is native unless it is marked CPU."""
    rings = "COMPONENT rings = PSD_monitor_rad(nr=4, rmax=0.01) AT (0, 0, 0.5) RELATIVE out"
    lines = *SPECTROMETER, rings, "CPU " + screen("marked", 0.5, "RELATIVE out", 0.02)
    lines += tuple(GENERAL.format(*watcher) for watcher in WATCHERS.items())
    lines += tuple(
        "CPU " + GENERAL.format(f"c_{name}", WATCHERS[name]) for name in ("auto", "early", "autos", "listed")
    )
    lines += tuple(f"COMPONENT {n} = Own(mean={k}) AT (0, 0, 0.5) RELATIVE out" for k, n in enumerate(["own", "means"]))
    path = tmp_path_factory.mktemp("seeds") / "test.instr"
    path.with_name("Own.comp").write_text(OWN)
    path.write_text("\n".join(["DEFINE INSTRUMENT test(n=60)", SMALL_BUFFERS, "TRACE", SOURCE, *lines, "END\n"]))
    instrument = neutron.Instrument(path, device="cpu")
    runs = [instrument.run(rays=2000, seed=seed) for seed in range(1, 41)]
    assert [s.name for s in runs[0].stations if s.native][-len(WATCHERS) :] == list(WATCHERS)
    sets = zip(*(run.data for run in runs), strict=True)
    return [runs for runs in sets if runs[0].axes or "early" not in runs[0].component]  # its list is cut short


def test_the_error_of_each_total_covers_the_scatter_of_seeds(forty_seeds):
    for runs in (runs for runs in forty_seeds if runs[0].component != "means"):
        totals, errors, formulas = np.transpose([(run.I, run.ERR, run.mcstas_ERR) for run in runs])
        assert 0.7 < errors.mean() / totals.std(ddof=1) < 1.55, runs[0].component  # 3.3 σ of a width from 40 samples
        assert (abs(totals - totals.mean()) < 2 * errors).sum() >= 34, runs[0].component  # of 38.2 ± 1.3
        assert formulas.mean() < totals.std(ddof=1) / 2.5


def test_the_error_of_each_bin_covers_the_scatter_of_seeds(forty_seeds):
    for runs in (runs for runs in forty_seeds if runs[0].axes):
        filled = np.mean([run.rays for run in runs], axis=0) > 500  # some twenty source rays
        bins, errors, formulas = (
            np.array([getattr(run, name)[filled] for run in runs]) for name in ("intensity", "error", "mcstas_error")
        )
        deviations, ratios = abs(bins - bins.mean(axis=0)), errors.mean(axis=0) / bins.std(axis=0, ddof=1)
        assert filled.sum() >= 4 and 0.68 < ratios.min() and ratios.max() < 1.65, runs[0].component  # 3.6 σ
        assert 0.57 < (deviations < errors).mean() < 0.8, runs[0].component  # 0.68 ± 0.037, in 160 samples
        assert (deviations < formulas).mean() < 0.4


@pytest.mark.parametrize("enough", [4e4, 6e5])  # each leaves the families unequal
def test_a_stopped_run_has_the_errors_of_its_rays(load, mcstas, enough):
    """Identical copies add nothing, so the errors are those of a run without the SPLIT."""
    lines = "SPLIT n " + screen("native", 1, size=0.01), "CPU " + screen("marked", 1, size=0.01)
    stop = threading.Event()
    result = load(*lines).run(
        {"n": 9}, rays=1e13, seed=1, stop=stop, progress=lambda done: done > enough and stop.set()
    )
    for monitor in result.data:
        share = monitor.rays / 9 / result.rays
        binomial = FLUX * np.sqrt(share * (1 - share) / result.rays)
        assert np.mean(monitor.error / binomial) == pytest.approx(1, abs=0.12)  # each of 30 is known to a fifth


@pytest.mark.parametrize("on_host", [False, True])
def test_a_ray_whose_weight_is_spoilt_is_lost_where_that_happens(load, mcstas, on_host):
    spoiler = "COMPONENT bad = Arm() AT (0, 0, 0) ABSOLUTE EXTEND %{\n if (x > 0) p *= sqrt(-x);\n%}"
    with pytest.warns(UserWarning, match=r"test.instr:6: bad \(Arm\) gave [\d,]+ rays a weight that is NaN"):
        result = load(spoiler, screen("all", 1), host_only=on_host).run(rays=4000, seed=1)
    bad, counted = result.stations[1], result.monitors["all"]
    assert bad.lost == bad.invalid == 4000 - counted.N and abs(bad.lost - 2000) < 130
    assert counted.I == pytest.approx(FLUX * counted.N / 4000, rel=2e-4)


def test_event_lists_that_name_one_file_share_it(load, mcstas, tmp_path):
    bank = 'COMPONENT {} = Monitor_nD(xwidth=0.1, yheight=0.1, options="list all x y t", filename="banks", restore_neutron=1)'  # noqa: E501
    lines = (f"{bank.format(name)} AT ({x}, 0, 1) ABSOLUTE" for name, x in [("left", 0.05), ("right", -0.05)])
    result = load(*lines).run(rays=300, seed=1, directory=tmp_path / "out")
    (file,) = (tmp_path / "out").glob("banks*")
    assert (file.name, np.loadtxt(file).shape) == ("banks_list.p.x.y.t", (300, 4))
    for made, read in zip(result.data, neutron.read_folder(tmp_path / "out").data, strict=True):
        np.testing.assert_allclose(read.events, made.events, rtol=1e-9)


def test_only_the_first_member_of_a_group_may_split(load):
    member = "SPLIT 20 COMPONENT {} = Slit(radius=1) AT (0, 0, 1) ABSOLUTE GROUP holes".format
    with pytest.raises(InputError, match="test.instr:7: second has a SPLIT, but only the first member of GROUP holes"):
        load(member("first"), member("second"))


def test_events_are_listed_as_mcstas_lists_them(load, mcstas, tmp_path):
    instrument = load(*SPECTROMETER, GENERAL.format("listed", "list all x y lambda").replace("0.012", "0.06"))
    result = instrument.run({"n": 20}, rays=4000, seed=1)
    native, listed = result.data
    theirs = mcstas.run(tmp_path / "test.instr", {"n": 20}, rays=4000).monitors["listed"]
    assert (listed.columns, len(listed.events)) == (theirs.columns, native.N)
    assert abs(listed.I - theirs.events[:, 0].sum()) < 4.5 * math.sqrt(2) * native.ERR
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


@pytest.mark.parametrize("host_only", [False, True])
def test_rays_that_a_member_of_a_group_took_still_arrive_at_the_later_ones(load, mcstas, host_only):
    result = load(*GROUP[:-1], screen("all", 2, size=9), host_only=host_only).run(rays=4000, seed=1)
    _, *members, monitor = result.stations
    assert [station.native for station in members] == [not host_only] * len(members)
    assert [station.arrived for station in members] == [4000] * len(members)
    assert 4000 - members[-1].lost == monitor.arrived == result.monitors["all"].N > 500


def test_a_stopped_run_is_normalised(load):
    stop = threading.Event()
    result = load(screen("all", 1)).run(rays=1e13, seed=1, stop=stop, progress=lambda done: done > 1e4 and stop.set())
    assert result.interrupted and result.monitors["all"].N == result.rays < 1e6
    assert result.monitors["all"].I == pytest.approx(FLUX, rel=2e-4)
    assert result.monitors["all"].squares.sum() * result.rays / FLUX**2 == pytest.approx(1, rel=1e-3)  # equal weights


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
        assert (ours.N, ours.mcstas_ERR) == pytest.approx((theirs.N, theirs.mcstas_ERR), rel=0.02)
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
        "CPU SPLIT 2 COMPONENT own = Halver() AT (0, 0, 0.5) ABSOLUTE ROTATED (10, 20, 30) ABSOLUTE",
        f"SPLIT 3 {screen('middle', 1)}",
        "COMPONENT copy = Slit(radius=1e-9) AT (0, 0, 1.5) ABSOLUTE",
        screen("last", 2, size=0.020001),
    )
    result = load(*lines).run(rays=30_000, seed=1)
    assert [station.native for station in result.stations] == [True, False, True, True, True]
    assert [station.translated for station in result.stations] == [False, False, False, True, False]
    assert [monitor.N for monitor in result.data] == [180_000] * 2
    assert [monitor.I for monitor in result.data] == pytest.approx([FLUX / 2, FLUX / 4], rel=2e-4)
    with pytest.raises(InputError, match=r"(?s)--strict-device.*test.instr:6: own: it is marked CPU"):
        load(*lines, strict_device=True)


def test_a_value_that_the_native_component_lacks_takes_its_c(load, mcstas):
    instrument = load("COMPONENT rod = V_sample(radius=0.01, yheight=n, rad_sphere=0.01) AT (0, 0, 1) ABSOLUTE")
    assert [instrument.run({"n": n}, rays=10, seed=1).stations[1].translated for n in (1, 0)] == [False, True]


def test_the_example_and_its_python_component_need_no_mcstas(monkeypatch, tmp_path):
    monkeypatch.setenv("MCSTAS", str(tmp_path / "absent"))
    instrument = neutron.Instrument(EXAMPLES / "vanadium.instr", device="cpu", strict_device=True)
    bare, foiled = (instrument.run({"foil": foil}, rays=1e5, seed=1).monitors["beam"] for foil in (0, 0.004))
    assert foiled.N == bare.N > 1000
    assert foiled.I / bare.I == pytest.approx(math.exp(-0.004 * 50 * 4), rel=2e-3)


def test_a_python_component_that_is_written_anew_is_read_anew(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for default in 1, 2:
        (file := tmp_path / "Own.py").write_text(f"def setup(site, width={default}): ...")
        os.utime(file, (1e9, 1e9 + default / 10))
        assert native.load(file).parameters["width"].default == default


def test_the_manual_quotes_the_python_component():
    manual = (Path(__file__).parents[2] / "docs" / "neutron-components.md").read_text(encoding="utf-8")
    assert (EXAMPLES / "Foil.py").read_text(encoding="utf-8").split("\n", 2)[2] in manual


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def setup", "def prepare", r"Foil.py:1: a component needs a function `setup"),
        ("thickness * attenuation", "thickness / 0", r"Foil.py:24: ZeroDivisionError"),
        ("import math", "import (", r"Foil.py:3: SyntaxError"),
        ("import math", "\0", r"Foil.py:1: .* null bytes"),
        (
            "attenuation: float",
            "attenuations: float",
            r"vanadium.instr:\d+: .* `attenuation`. Did you mean `attenuations`",
        ),
        ("site: Site, thickness: float, attenuation: float = 100", "", "Foil.py:1: a component needs a function"),
        ("attenuation: float = 100", "**rest", r"Foil.py:1: `setup` cannot take `\*\*rest`"),
        ("attenuation: float", "attenuation: 'Real'", r"Foil.py:\d+: NameError: name 'Real'"),
        ("attenuation: float", "attenuation: bool", "must annotate attenuation as float"),
        ("return Foil(", "site.monitor('', '', *[None] * 3)\n    return Foil(", "up to two axes, not 3"),
        ("thickness < 0", "thickness > 0", r"vanadium.instr:\d+: filter \(Foil\): its thickness"),
        ("return Foil(thickness * attenuation)", "return 1", "must return an @ob.struct"),
    ],
)
def test_a_fault_in_a_python_component_is_placed(tmp_path, old, new, message):
    shutil.copy(EXAMPLES / "vanadium.instr", tmp_path)
    (tmp_path / "Foil.py").write_text((EXAMPLES / "Foil.py").read_text(encoding="utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        neutron.run(tmp_path / "vanadium.instr", rays=10, device="cpu")


def test_families_get_the_rays_that_their_shares_assume(load):
    """Every ray has the same weight and bin, so any scatter between families is a miscount."""
    lone = "SPLIT 2 COMPONENT lone = PSD_monitor(nx=65, ny=65, xwidth=99, yheight=99) AT (0, 0, 1) ABSOLUTE"
    monitor = load(lone).run(rays=5e6, seed=1).monitors["lone"]
    assert monitor.N == monitor.rays.max() == 1e7
    assert monitor.error.max() < 1e-6 * monitor.I


@pytest.mark.parametrize("threads", [1, 3])
def test_copies_fare_alike_whether_side_by_side_or_apart(load, monkeypatch, request, threads):
    request.addfinalizer(lambda: ob.set_threads(None))
    ob.set_threads(threads)
    diffuse = "COMPONENT {} = V_sample(radius=0.02, yheight=0.05, focus_r=0.05, target_z=1) AT (0, 0, {}) ABSOLUTE"
    crystal = f"SPLIT n COMPONENT crystal = {CRYSTAL}"  # the copies that it lets through are part of a bundle
    lines = crystal, diffuse.format("first", 2.2), "SPLIT 3 " + diffuse.format("second", 2.3), screen("seen", 3.3)
    instrument, results = load(*lines), []
    for fewest in 1, 10**9:
        monkeypatch.setattr(tracer, "_FEWEST_FOR_A_SEGMENT", fewest)
        results.append(instrument.run({"n": 7}, rays=9001, seed=1).monitors["seen"])
    apart, together = results
    assert apart.N > 9001 and np.array_equal(apart.rays, together.rays)
    np.testing.assert_allclose([apart.intensity, apart.error], [together.intensity, together.error], rtol=1e-9)
