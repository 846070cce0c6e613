"""Every native component against McStas itself, against closed formulas, and on every device.

They share a file so that they share the benches' runs.
"""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from neutron.benches.bench import exact_differences, probed, statistical_differences
from neutron.benches.formulas import EXPECTED
from neutron.benches.monitors import MONITORS
from neutron.benches.optics import OPTICS
from neutron.benches.runs import EVERYTHING, runs  # noqa: F401
from neutron.benches.scatterers import SCATTERERS

from outboard.neutron import components, output

BENCHES = (OPTICS, MONITORS, SCATTERERS)
CASES = [(bench, case) for bench in BENCHES for case in bench.cases]


def each(cases):
    return pytest.mark.parametrize(("bench", "case"), cases, ids=[case.name for _, case in cases])


def described(monitor):
    """All but the numbers. Monitor_nD puts the time into a file name that it makes up."""
    axes = [(axis.variable.strip(), axis.label, axis.bins, f"{axis.low:g} {axis.high:g}") for axis in monitor.axes]
    name = re.sub(r"_\d{10}", "_TIME", monitor.filename) if axes or monitor.columns else ""
    return monitor.title.strip(), name, axes, monitor.label if axes else "", monitor.columns


def is_alike(one, other, part):
    """mccode.sim has the only record of a single number, to six digits.

    With `auto`, McStas loses the event at each upper limit, and may count its last event twice.
    """
    ours, theirs = getattr(one, part), getattr(other, part)
    if one.columns:
        return one.events.shape == other.events.shape and np.allclose(one.events, other.events, rtol=1e-7, atol=1e-15)
    is_near = np.isclose(ours, theirs, rtol=1e-7 if one.axes else 1e-5, atol=0)
    if one.component.startswith("auto_"):
        return (~is_near).sum() <= len(one.axes) + 1 and abs(one.rays - other.rays).sum() <= len(one.axes) + 1
    return is_near.all()


def data_differences(ours, theirs, name):
    mine = [monitor for monitor in output.with_file_names(ours).data if monitor.component == name]
    peers = [monitor for monitor in theirs.data if monitor.component == name]
    if list(map(described, mine)) != list(map(described, peers)):
        return [f"{list(map(described, mine))} is not {list(map(described, peers))}"]
    return [
        f"{one.filename}: {part}"
        for one, other in zip(mine, peers, strict=True)
        for part in ("rays", "intensity", "error")
        if not is_alike(one, other, part)
    ]


def differences(bench, case, ours, theirs):
    compare = exact_differences if bench.is_exact else statistical_differences
    row = bench.row(case.name)
    return compare(probed(ours, row), probed(theirs, row)) + data_differences(ours, theirs, case.name)


def test_every_component_has_a_case_and_one_that_is_skewed():
    benched = {name for name in components.NAMES if not name.startswith("MCPL_")}  # test_mcpl.py has the rest
    assert {case.type for _, case in CASES} == benched
    skewed = {case.type for _, case in CASES if "skew" in case.component}
    assert benched - skewed == {"Arm", "Progress_bar", "Shape"}


def check(runs, bench, case, gravity):  # noqa: F811
    ours, theirs = runs.ours(bench, gravity), runs.theirs(bench, gravity)
    station = next(station for station in ours.stations if station.name == case.name)
    assert station.native, station.reason
    assert theirs.monitors["probe_x"].rays[bench.row(case.name)].sum() > 100
    assert not differences(bench, case, ours, theirs)


@each(CASES)
def test_agrees_with_mcstas(runs, bench, case):  # noqa: F811
    check(runs, bench, case, gravity=False)


@each([(bench, case) for bench, case in CASES if EVERYTHING or bench is OPTICS])
@pytest.mark.thorough
def test_agrees_with_mcstas_under_gravity(runs, bench, case):  # noqa: F811
    check(runs, bench, case, gravity=True)


@each([(bench, case) for bench, case in CASES if "skew" in case.component])
def test_a_wrong_parameter_is_noticed(runs, bench, case):  # noqa: F811
    skewed = runs.ours(bench, False, 1.01 if bench.is_exact else 1.2)
    assert differences(bench, case, skewed, runs.theirs(bench, False))


def outcome(runs, name, probe):  # noqa: F811
    bench = next(bench for bench, case in CASES if case.name == name)
    return bench, probed(runs.ours(bench, False), bench.row(name))[probe]


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: f"{expected.case}-{expected.events}")
def test_intensity_follows_the_formula(runs, expected):  # noqa: F811
    bench, (_, intensity, squares) = outcome(runs, expected.case, "scattered")
    chosen = slice(None) if expected.events is None else expected.events
    total, rays = intensity[chosen].sum(), bench.rays_each
    error = math.sqrt(abs(squares[chosen].sum() - total**2 / rays))
    wanted = expected.value / len(bench.cases) if expected.is_source else expected.value * rays
    assert error < 0.05 * wanted
    assert abs(total - wanted) < 4 * error + expected.approximation * wanted


def busiest(rays, low, high):
    return low + (np.argmax(rays) + np.array([0, 1])) * (high - low) / len(rays)


def test_a_powder_scatters_at_braggs_angle(runs):  # noqa: F811
    low, high = 10 ** busiest(outcome(runs, "powder", "angle")[1][0], -2.01, 2.3)
    assert low < 2 * math.degrees(math.asin(2 / (2 * 2.5))) < high


def test_a_ray_falls_freely_in_a_wide_guide(runs):  # noqa: F811
    low, high = busiest(outcome(runs, "heavy_fall", "vdiv")[1][0], -2.03, 2.01)
    assert low < -math.degrees(9.81 * 10 / (3956.03 / 40) ** 2) < high


def test_monitors_see_the_even_beam(runs):  # noqa: F811
    """Rays are even in 1 to 6 Å, in 0 to 5 ms, and over 4 by 4 cm, whose edge 0.1 m of flight blurs by 2 mm."""
    result, rays = runs.ours(MONITORS, False), MONITORS.rays_each
    window, energies = 0.03 * 0.025 / 0.04**2, np.linspace(3, 40, 12)
    rings = [monitor for monitor in result.data if monitor.component == "rings"][1]
    for monitor, wanted, bins in (
        (result.monitors["psd"], rays * 0.03 * 0.02 / 0.04**2 / 35, slice(None)),
        (result.monitors["colour"], rays * window * 3 / 5 / 13, slice(None)),
        (result.monitors["energy"], rays * window * -np.diff(np.sqrt(81.804 / energies)) / 5, slice(None)),
        (result.monitors["flight"], rays * window * 3.5 / 5 / 17, slice(None)),
        (rings, rays / 0.04**2, slice(2, 10)),
    ):
        z = ((monitor.intensity - wanted) / np.sqrt(monitor.squares))[bins]
        assert np.abs(z).max() < 4 and abs(z.sum()) < 3 * math.sqrt(z.size), monitor.component


def few(bench, rays_each, *names):
    cases = tuple(case for case in bench.cases if not names or case.name in names)
    return replace(bench, cases=cases, rays_each=rays_each)


def one_for_each_kernel(bench):
    variants = ("guide_table", "heavy_table", "gen_table", "gen_angles", "curved_thick", "banana")
    return few(bench, 3, *(case.name for case in bench.cases if "skew" in case.component or case.name in variants))


def test_a_curved_crystal_agrees_when_its_reflections_are_gathered(runs):  # noqa: F811
    """The tracer does that only for an instance with no WHEN."""
    alone = replace(few(SCATTERERS, SCATTERERS.rays_each, "curved_focus"), is_unconditional=True)
    theirs = probed(runs.theirs(SCATTERERS, False), SCATTERERS.row("curved_focus"))
    assert not statistical_differences(probed(runs.ours(alone, False), 0), theirs)


@pytest.mark.parametrize(
    "bench",
    list(map(one_for_each_kernel, BENCHES)) if EVERYTHING else [few(SCATTERERS, 48, "powder_can")],
    ids=lambda bench: bench.name,
)
@pytest.mark.thorough("debug", "omp")
def test_every_device_traces_the_same_rays(runs, device, bench):  # noqa: F811
    """On cuda-emulator, NVRTC compiles each kernel too."""
    here, there = runs.ours(bench, False), runs.ours(bench, False, device=device.name)
    assert there.device == device.description
    assert here.monitors["probe_x"].N > bench.rays / 2
    for one, other in zip(here.data, there.data, strict=True):
        assert np.array_equal(one.rays, other.rays), one.component
        assert np.allclose(one.intensity, other.intensity, rtol=1e-8, atol=0), one.component
