"""`outboard neutron view` and `--trace`: the shapes, the rays, and the page in a browser."""

import io
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import outboard as ob
from outboard import neutron
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.drawing import Shutter
from outboard.neutron.host import display
from outboard.neutron.simulation import Simulation, Watcher
from outboard.neutron.view import axis, choppers, watch
from outboard.neutron.view.scene import KINDS, LOST, THROUGH

MARKUP = "</script><img src=x onerror='window.ran=1'>"
FILES = {
    "Plate.py": """import outboard as ob

def setup(site, size: float = 0.1, note: str = ""):
    site.draw.box(size, size, 0.01)
""",
    "Shutter.py": """import outboard as ob

@ob.struct
class Shutter:
    period: float
    delay: float

    def trace(self, ray):
        ray = ray.to_plane()
        return ray.absorb(((ray.time - self.delay) / self.period + 0.25) % 1 > 0.5).scatter()

def setup(site, period: float, delay: float):
    site.draw.rectangle(0.1, 0.1)
    site.draw.chopper(period, period / 2, delay)
    return Shutter(period, delay)
""",
    "Bend.comp": """DEFINE COMPONENT Bend SETTING PARAMETERS (angle=30, crashes=0)
TRACE %{
  PROP_Z0;
  SCATTER;
  if (rand01() < 0.2) ABSORB;
  rotate(vx, vy, vz, vx, vy, vz, angle * DEG2RAD, 0, 1, 0);
%}
MCDISPLAY %{
  rectangle("xy", 0, 0, 0, 0.2, 0.1);
  if (crashes) abort();
  line(0, 0, 0, 0, 1, 0);
%}
END
""",
    "line.instr": f"""DEFINE INSTRUMENT line(crashes=0, string words="{MARKUP}")
TRACE
COMPONENT source = Source_simple(radius=0.01, dist=1, focus_xw=0.04, focus_yh=0.02, lambda0=5, dlambda=2)
  AT (0, 0, 0) ABSOLUTE
COMPONENT guide = Guide_channeled(w1=0.04, h1=0.02, l=160, nslit=2, d=0, m=1) AT (0, 0, 1) RELATIVE source
COMPONENT disc = Shutter(period=1.0/28, delay=0.01) AT (0, 0, 161.1) ABSOLUTE
COMPONENT plate = Plate(note=words) AT (0.02, 0, 161.2) ABSOLUTE
SPLIT 3 COMPONENT bend = Bend(crashes=crashes) AT (0, 0, 162) ABSOLUTE
COMPONENT arm = Arm() AT (0, 0, 0) RELATIVE bend ROTATED (0, 30, 0) RELATIVE bend
COMPONENT left = Slit(xmin=0.005, xmax=1, ymin=-1, ymax=1) AT (0, 0, 1) RELATIVE arm GROUP pair
COMPONENT right = Slit(xmin=-1, xmax=-0.005, ymin=-1, ymax=1) AT (0, 0, 1) RELATIVE arm GROUP pair
END
""",
}
# An instance of each kind of outline, where McStas draws the component and no more.
SHAPES = [
    "Guide(w1=0.03, h1=0.05, w2=0.06, h2=0.02, l=2)",
    "Guide_gravity(w1=0.03, h1=0.05, l=2)",
    "Collimator_linear(xmin=-0.01, xmax=0.03, yheight=0.1, length=0.4)",
    "Monochromator_flat(zmin=-0.01, zmax=0.05, yheight=0.08)",
    "Monochromator_curved(NH=3, NV=5, zwidth=0.02, yheight=0.03)",
    "Beamstop(radius=0.03)",
    "Sans_spheres(xwidth=0.01, yheight=0.02, zdepth=0.005)",
    "PSD_monitor(xmin=0, xmax=0.1, yheight=0.3)",
]
CHOPPERS = [
    "DiskChopper(radius=0.4, yheight=0.1, nu=-50, nslit=3, theta_0=20, phase=30)",
    'MultiDiskChopper(radius=0.4, delta_y=-0.3, nu=-70, nslits=2, slit_center="10 100", slit_width="20 40", phase=25)',
    'StatisticalChopper(nu=-100, sequence="1110100", delay=1e-3)',
    'StatisticalChopper(nu=100, sequence="1110100", phase=70)',
    "FermiChopper(nu=-100, phase=30, xwidth=0.03, nslit=10, length=0.02)",
    "FermiChopper(nu=100, delay=1e-3, w=0.003, nslit=10, length=0.02, curvature=2)",
    "FermiChopper_ILL(nu=100, phase=30, w=0.003, nslit=10, length=0.02)",
    "Fermi_chop2a(len=0.02, w=0.03, nu=100, delta=0, tc=1e-3, ymin=-1, ymax=1, nchan=9, bw=1e-4, blader=5)",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("view")
    for name, text in FILES.items():
        (made / name).write_text(text)
    return made


@pytest.fixture(scope="module", params=["without McStas", "with McStas"])
def view(request, folder):
    """Without McStas only `bend` is C. With it, all but `disc` and `plate` are."""
    with pytest.MonkeyPatch.context() as patch:
        root = request.getfixturevalue("mcstas").root if request.param == "with McStas" else folder / "absent"
        patch.setenv("MCSTAS", str(root))
        made = neutron.Instrument(folder / "line.instr", device="cpu").view(rays=5000, shown=60, seed=1)
    assert sum(piece.station.native for piece in made._scene.pieces) == (2 if request.param == "with McStas" else 7)
    return made


def pieces(view):
    return {piece.station.name: piece for piece in view._scene.pieces}


def test_rays_turn_at_walls_and_end_where_they_were_lost(view):
    flights, named = view._scene.flights, pieces(view)
    names = [*named, None]
    assert len(flights) == 60
    assert {names[-1 if each.flight.lost_in is None else each.flight.lost_in] for each in flights} == {
        None, "guide", "disc", "bend", "right"
    }  # fmt: skip
    shut = view._scene.shut(named["disc"])
    for each in flights:
        x, y, z, along, left, _, time, flown = each.points.T
        inside = (z > 1 + 1e-6) & (z < 161)
        on_wall = np.isclose(np.abs(y), 0.01) | np.isclose(np.abs(x), 0.02) | np.isclose(x, 0, atol=1e-9)
        assert on_wall[inside].all() and (z[0], time[0]) == (0, pytest.approx(0, abs=1e-9))
        np.testing.assert_allclose(flown, time * 3.956034 / each.flight.wavelength, rtol=1e-5, atol=1e-9)
        for at in np.interp(
            [161.1] * bool(z.max() > 161.09), z, time
        ):  # 0.6 ms is how long an edge takes to cross the beam
            margin = -0.6 if each.flight.lost_in == 2 else 0.6
            assert ((shut[:, 0] + margin < at) & (at < shut[:, 1] - margin)).any() == (each.flight.lost_in == 2)
        if each.flight.lost_in in (None, 7):
            assert inside.sum() > 0 and along[-1] == pytest.approx(163, abs=1e-3)
            assert (abs(left[-1]) > 0.005 - 1e-4) if each.flight.lost_in is None else (abs(left[-1]) < 0.005 + 1e-4)


def test_each_instance_has_its_shape_parameters_and_losses(view):
    named = pieces(view)

    def extent(name):
        points = np.vstack(named[name].lines)[:, 3:]
        return np.ravel([points.min(axis=0), points.max(axis=0)]).tolist()

    assert extent("guide") == pytest.approx([1, -0.02, -0.01, 161, 0.02, 0.01])
    assert extent("plate") == pytest.approx([161.195, -0.03, -0.05, 161.205, 0.07, 0.05])  # it stays off the axis
    assert extent("bend") == pytest.approx([162, -0.1, -0.05, 162, 0.1, 1])
    assert [named["bend"].part.settings[name].value for name in ("angle", "crashes")] == ["30", "0"]
    disc, bend = named["disc"], named["bend"]
    assert bend.station.arrived == 3 * (disc.station.arrived - disc.station.lost)
    assert named["source"].intensity == pytest.approx(1e4 * math.pi * 0.01**2 * 4 * 0.04 * 0.02, rel=1e-2)
    assert bend.intensity / disc.intensity == pytest.approx(0.8, abs=0.05)


def test_a_still_is_drawn(view, tmp_path):
    view.save(tmp_path / "still.png")
    flat_views = imread(tmp_path / "still.png")[420:820, :, :3]  # without the diagram of times and the legend
    for colour in (THROUGH, LOST, KINDS["Guides"][1]):
        assert (abs(flat_views - to_rgb(colour)).max(axis=2) < 0.1).sum() > 20, colour


def parts_of(path, **options):
    """No ray is traced, and so no kernel is compiled."""

    def stop(parts):
        raise StopIteration(parts)

    with pytest.raises(StopIteration) as stopped:
        Simulation(path, purpose="follow", **options).run(Settings({}, 1, 1), watcher=Watcher(drawn=stop))
    return stopped.value.value


def test_native_outlines_have_the_extent_that_mcdisplay_gives(mcstas, tmp_path):
    lines = (f"COMPONENT c{k} = {shape} AT (0, 0, {k}) ABSOLUTE" for k, shape in enumerate(SHAPES))
    (path := tmp_path / "all.instr").write_text("\n".join(["DEFINE INSTRUMENT all()", "TRACE", *lines, "END"]))
    for ours, theirs in zip(parts_of(path, strict_device=True), parts_of(path), strict=True):
        mine, reference = ([np.vstack(part.lines).min(0), np.vstack(part.lines).max(0)] for part in (ours, theirs))
        np.testing.assert_allclose(mine, reference, atol=0.01 * np.ptp(reference), err_msg=ours.instance.type)


def test_a_chopper_is_drawn_shut_when_no_ray_passes_it(mcstas, tmp_path):
    """Each gets a share of a steady, fast beam, and prints when a ray that it passed was at its centre."""
    lines = ["COMPONENT s = Arm() AT (0, 0, -1) ABSOLUTE EXTEND %{ z = 0; vz = 1e4; t = 0.02 * rand01();"]
    lines += [f"x = 0.003 * (rand01() - 0.5); which = {len(CHOPPERS)} * rand01(); %}}"]
    for k, chopper in enumerate(CHOPPERS):
        lines += [f"COMPONENT c{k} = {chopper} WHEN (floor(which) == {k}) AT (0, 0, 0) ABSOLUTE"]
        lines += [f'EXTEND %{{ fprintf(times, "{k} %.9g\\n", t - z / vz); %}}']
    head = "DEFINE INSTRUMENT all() DECLARE %{ FILE *times; %} USERVARS %{ double which; %}"
    head += f' INITIALIZE %{{ times = fopen("{tmp_path}/times", "w"); %}} TRACE'
    (path := tmp_path / "all.instr").write_text("\n".join([head, *lines, "END"]).replace("%}", "\n%}\n"))
    scene = watch(Simulation(path, device=ob.device("cpu"), purpose="follow"), {}, 40_000, 0, 1, False)._scene
    which, times = np.loadtxt(tmp_path / "times").T
    for k, piece in enumerate(scene.pieces[1:]):
        shut, passed = choppers.shut(choppers.shutters(piece.part), 0, 0.0201), times[which == k]
        gap = np.searchsorted(shut.ravel(), passed[passed < 0.02])  # an edge takes 2e-5 s to cross half the beam
        inside = (gap % 2 == 1) & (np.abs(passed[passed < 0.02, None] - shut.ravel()).min(axis=1) > 2e-5)
        is_open = 1 - np.diff(shut).sum() / 0.0201  # a Fermi chopper's triangle passes half, less its blades
        assert not inside.any() and 0.2 * is_open < len(passed) / 4e4 * len(CHOPPERS) < 1.1 * is_open, CHOPPERS[k]
    assert not len(choppers.shut([Shutter(1, 0.1, math.nan)], 0, 5))


def scene_of(path, lines):
    path.write_text("\n".join(["DEFINE INSTRUMENT one()", "TRACE", *lines, "END"]).replace("%}", "\n%}\n"))
    return watch(Simulation(path, device=ob.device("cpu"), purpose="follow"), {}, 200, 20, 1, False)._scene


def test_a_group_of_choppers_opens_for_each_and_one_that_is_off_is_left_out(mcstas, tmp_path):
    disc = "DiskChopper(radius=0.4, yheight=0.1, nu=10, nslit=1, theta_0=36, delay={}) {} AT (0, 0, 1) ABSOLUTE"
    lines = ["COMPONENT s = Arm() AT (0, 0, 0) ABSOLUTE EXTEND %{ vz = 1e3; t = 0.1 * rand01(); %}"]
    lines += [f"COMPONENT off = {disc.format(0, 'WHEN (0)')}"]
    lines += [f"COMPONENT c{k} = {disc.format(k / 100, 'WHEN (1)')} GROUP slits" for k in (2, 5)]
    scene = scene_of(tmp_path / "frames.instr", lines)
    assert [piece.is_chopper for piece in scene.pieces] == [False, False, True, True]
    assert {track.flight.lost_in for track in scene.timed} == {None, 3}
    for piece in scene.pieces[2:]:
        edges = scene.shut(piece).ravel()
        np.testing.assert_allclose(edges[(edges > 0) & (edges < 100)], [15, 25, 45, 55])


def test_a_ray_turns_where_the_beam_does_though_a_slight_turn_follows(mcstas, tmp_path):
    lines = [
        "COMPONENT s = Arm() AT (0, 0, 0) ABSOLUTE EXTEND %{ vz = 1e3; %}",
        "COMPONENT mirror = Arm() AT (0, 0, 1) ABSOLUTE EXTEND %{ PROP_Z0; vx = vz; vz = 0; SCATTER; %}",
        "COMPONENT arm = Arm() AT (0, 0, 1) ABSOLUTE ROTATED (0, 90, 0) ABSOLUTE",
        "COMPONENT bent = Arm() AT (0, 0, 2) RELATIVE arm ROTATED (0, 0.1, 0) RELATIVE arm",
        "COMPONENT end = Arm() AT (0, 0, 1) RELATIVE bent EXTEND %{ PROP_Z0; SCATTER; %}",
    ]
    along, left = scene_of(tmp_path / "arms.instr", lines).flights[0].points[:, 3:5].T
    assert along[-1] == pytest.approx(4, abs=1e-3) and np.abs(left).max() < 2e-3  # 0.1 degrees, over a metre


@pytest.mark.parametrize(
    ("x", "z", "turn", "left"), [(-0.04, 0.02, 0.5, 0), (0.06, 1, 1.5, 0), (0.1, 1, 11.4, -0.0995)]
)
def test_a_step_to_the_side_does_not_turn_the_axis_but_a_bend_does(tmp_path, x, z, turn, left):
    lines = ["COMPONENT a = Arm() AT (0, 0, 0) ABSOLUTE"]
    lines += [f"COMPONENT b = Arm() AT ({x}, 0, {z}) ABSOLUTE ROTATED (0, {turn}, 0) ABSOLUTE"]
    lines += ["COMPONENT c = Arm() AT (0, 0, 2) RELATIVE b"]
    (path := tmp_path / "step.instr").write_text("\n".join(["DEFINE INSTRUMENT step()", "TRACE", *lines, "END"]))
    first = axis.legs(parts_of(path, strict_device=True))[0]
    assert first.straightened(np.array([0, 0, 1]))[1] == pytest.approx(left, abs=1e-4)


def test_a_curved_guide_is_straightened(tmp_path):
    lines = ["COMPONENT g = Guide(w1=0.03, h1=0.03, l=1) AT (5, 0, 0) ABSOLUTE ROTATED (0, 40, 0) ABSOLUTE"]
    lines += ["COMPONENT COPY = COPY(g) AT (0, 0, 1) RELATIVE PREVIOUS ROTATED (0.01, 0.5, 0) RELATIVE PREVIOUS"] * 20
    (path := tmp_path / "arc.instr").write_text("\n".join(["DEFINE INSTRUMENT arc()", "TRACE", *lines, "END"]))
    parts = parts_of(path, strict_device=True)
    places = [leg.straightened(part.position) for leg, part in zip(axis.legs(parts), parts, strict=True)]
    np.testing.assert_allclose(places, [(k, 0, 0) for k in range(21)], atol=1e-9)


def test_drawing_calls_that_make_no_sense_are_passed_over():
    printed = """noise
MCDISPLAY: multiline(9,0,0,0,1,1,1)
MCDISPLAY: circle('ab',0,0,0,1)
MCDISPLAY: box(1,2)
MCDISPLAY: dashed_line(0,0,0,1,1,1,nan)
MCDISPLAY: polyhedron { "vertices": [[0, 0, 0], [1, 0, 0], [0, 2, 0]], "faces": [{ "face": [0, 1, 2]}]}
MCDISPLAY: polyhedron { "vertices": [
"""
    assert [line.tolist() for line in display.read(printed).drawing._lines] == [
        [[0, 0, 0], [1, 1, 1]],
        [[0, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 0]],
    ]


def test_the_command_survives_a_crash_in_mcdisplay_and_refuses_bad_input(command, mcstas, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.warns(UserWarning, match=r"line.instr:8: bend \(Bend\) failed in its MCDISPLAY"):
        neutron.Instrument("line.instr", device="cpu").view({"crashes": 1}, rays=10)
    figures = command("view line -n 500 --rays 7 -s 2 --json")
    assert (figures["file"], figures["rays"], figures["rays_drawn"]) == ("line.html", 500, 7)
    for words, cause in [
        ("-o line.pdf", ".html or .png"),
        ("-o absent/line.html", "no folder absent"),
        ("--rays -1", "Ask for 0 to"),
        ("crash=1", "Did you mean `crashes`"),
        ("--ray 5", "Did you mean `--rays`"),
    ]:
        assert cause in command(f"view line.instr {words}", status=2)


def test_mcstass_viewers_read_our_trace(command, mcstas_tools, folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # where its parser writes tables
    printed = command(f"run --trace {folder}/line.instr --no-output-files --ncount=40.0 -s 1")
    box = mcstas_tools("pipetools").TestTraceReader(printed).databox
    parsing = mcstas_tools("instrparser")
    drawn = parsing.InstrObjectConstructor(parsing.InstrTraceParser(box.get_instrdef()).parsetree).build_instr()
    assert [(each.name, each.pos.z) for each in drawn.components][:3] == [("source", 0), ("guide", 1), ("disc", 161.1)]
    assert [len(each.drawcalls) > 0 for each in drawn.components] == [True] * 8
    rays = mcstas_tools("fcparticleparser").FlowChartParticleTraceParser().execute(box.get_particles()).rays
    assert len(rays) == 40
    bounces = np.array(
        [event.args[:3] for ray in rays for group in ray.groups[1:2] for event in group.events[1:]], float
    )
    x, y, z = np.abs(bounces[bounces[:, 2] > 0]).T
    assert len(z) > 100 and z.max() < 160 and (np.isclose(y, 0.01) | np.isclose(x, 0.02) | (x < 1e-9)).all()


def test_notebooks_show_an_instrument_and_a_result(mcstas, folder, monkeypatch):
    monkeypatch.setattr("outboard.neutron.view._MOST_RAYS", 100)
    assert "<iframe" in (shown := neutron.Instrument(folder / "line.instr", device="cpu")._repr_html_())
    assert MARKUP not in shown
    stored = neutron.read_folder(Path(__file__).with_name("stored") / "0.1.0" / "run")._repr_html_()
    assert "<td>plane</td>" in stored and "data:image/png" in stored


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless no-sandbox disable-dev-shm-usage window-size=1200,900 enable-unsafe-swiftshader".split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.mark.parametrize("view", ["with McStas"], indirect=True)
def test_the_page_works_in_a_browser_with_no_network(view, browser, tmp_path):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.ui import WebDriverWait

    def until(script):
        return WebDriverWait(browser, 120).until(lambda _: browser.execute_script(f"return {script}"))

    def point(along, left):
        place = "const {xaxis: x, yaxis: y} = flat._fullLayout, box = flat.getBoundingClientRect(), [a, b] = arguments;"
        place += "return [box.left + x._offset + x.l2p(a), box.top + y._offset + y.l2p(b)]"
        actions = ActionChains(browser)
        actions.w3c_actions.pointer_action.move_to_location(*map(round, browser.execute_script(place, along, left)))
        return actions

    view.save(tmp_path / "line.html")
    browser.get((tmp_path / "line.html").as_uri())
    until("document.body.dataset.state")
    for panel in ("space", "timing", "flat"):
        picture = imread(io.BytesIO(browser.find_element("id", panel).screenshot_as_png))[..., :3]
        assert (np.ptp(picture, axis=2) > 0.25).mean() > 0.002, f"{panel} has no colour"
    ray = [[0, 0, 0], [1, 0.01, 0.02], [2, 0.02, 0], [1.5, 0.015, 0]]  # it bounces off the roof, and then turns back
    assert until(f"simplified({ray}, [0, 1])") == [ray[0], *ray[2:]] and until(f"simplified({ray}, [0, 2])") == ray
    point(60, 0.02).click().perform()
    assert f"{pieces(view)['guide'].station.lost:,}" in until(
        "details.innerText.includes('Guide_channeled') && details.innerText"
    )
    point(100, 0.01).click_and_hold().move_by_offset(40, 20).move_by_offset(40, 20).release().perform()
    assert until("space.layout.scene.xaxis.range[0] > 95")
    assert until("space.data.every((trace) => trace.mode === 'lines' || trace.x.every((z) => z > 95))")
    assert "z is compressed" in browser.find_element("id", "space").text
    browser.find_element("xpath", "//button[span='plate']").click()
    assert (
        MARKUP in browser.find_element("id", "details").text and MARKUP in browser.find_element("id", "parameters").text
    )
    assert browser.execute_script("return [window.ran, performance.getEntriesByType('resource').length]") == [None, 0]
    assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []
