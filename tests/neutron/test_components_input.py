"""What the native components accept, hand to C and refuse. No ray is traced here."""

import math
from pathlib import Path

import numpy as np
import pytest

import outboard as ob
from outboard.errors import InputError
from outboard.neutron import components, parse
from outboard.neutron.beam.exchange import Setup
from outboard.neutron.beam.memory import Room
from outboard.neutron.components.parts import reflections, tables
from outboard.neutron.components.parts.curves import curve
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import FileLine, Instance
from outboard.neutron.plan.native import Native

LIST = """# Vc 66.4 in cubic Å
# sigma_abs 0.231
# multiplicity 4
# column_j 4
# column_d 5
# column_F 6
1 1 1 8 2.338 1.3
2 0 0 6 2.025 1.2
2 2 0 12 1.432 1.1
"""
CAN = {"radius": 0.01, "yheight": 0.02}
GUIDE = {"w1": 0.03, "h1": 0.03, "l": 1}
WINDOW = {"xwidth": 0.1, "yheight": 0.1}
BAND = {"lambda0": 4, "dlambda": 1}


def site_in(folder, kind="PowderN"):
    instance = Instance(0, "it", kind, FileLine(Path("my.instr"), 7), {}, None, None)
    setup = Setup({}, np.array([[0.0, 0, 0], [0, 0, 1]]), np.array([np.eye(3)] * 2), {})
    find = Installation(folder / "my.instr").data_file
    return Site(ob.device("cpu"), 1000, False, instance, setup, find, {"a": 12}, False, Room(ob.device("cpu")))


def build(folder, kind, arguments):
    return Native(components.setup_of(kind)).build(site_in(folder, kind), arguments)


def read_list(folder, text):
    (folder / "my.laz").write_bytes(text.encode() if isinstance(text, str) else text)
    site = site_in(folder)
    table = tables.read_table(site, "my.laz")
    material = reflections.completed(reflections.Material(0, 0, 0, 1, 0, 0, 0, 0, 0), table)
    return material, reflections.reflections(site, table, material, ())


def stock_default(parameter):
    text = parameter.default.text.replace(" ", "")
    if parameter.kind == "string":
        return "" if text in ("0", '"NULL"', '""') else text.strip('"')
    if parameter.kind == "vector":
        return tuple(map(float, text.strip("{}").split(",")))
    return float({"UNSET": math.nan, "FLT_MAX": np.finfo(np.float32).max}.get(text, text))


@pytest.mark.parametrize("name", components.NAMES)
def test_parameters_are_those_of_mcstas(mcstas, tmp_path, name):
    installation = Installation(tmp_path / "my.instr")
    stock = parse.read_component(installation.component_path(name), installation).parameters
    ours = Native(components.setup_of(name)).parameters
    assert ours.keys() == stock.keys()
    for key, parameter in stock.items():
        kind = {"double": float, "int": int, "string": str, "vector": tuple[float, ...]}[parameter.kind]
        assert ours[key].annotation == kind, key
        wanted = stock_default(parameter) if parameter.default else ours[key].empty
        np.testing.assert_equal(ours[key].default, wanted, err_msg=key)


@pytest.mark.parametrize(
    ("kind", "arguments", "reason"),
    [
        *(
            ("Monitor_nD", WINDOW | {"options": options}, reason)
            for options, reason in (
                ("x AUTO y pixel", "auto"),
                ("list all x, signal=energy", "signal"),
                ("x pressure", "pressure"),
                ("x y log", "log"),
                ("x " * 200, "words"),
            )
        ),
        ("Monitor_nD", WINDOW | {"options": "user2", "user2": "b"}, "user2"),
        ("Monitor_nD", WINDOW | {"geometry": "cube.off"}, "geometry"),
        ("Source_gen", BAND | {"xdiv_file": "a.dat"}, "xdiv_file"),
        ("PowderN", CAN | {"reflections": "Al_sg225.ncmat;temp=20K"}, "NCrystal"),
        ("PowderN", CAN | {"reflections": "mine.CIF"}, "structure file"),
        ("PowderN", {"geometry": "cube.off"}, "geometry"),
        ("Incoherent", CAN | {"order": 2}, "order"),
        ("Guide_gravity", GUIDE | {"nu": 100}, "nu"),
        ("Guide_channeled", GUIDE | {"phase": 10}, "phase"),
        ("Sqw_monitor", {"vix": "a", "viy": "a", "viz": "b"}, "USERVARS"),
        ("Sqw_monitor", {"vix": "a", "viy": "a", "viz": "a", "nq": 10}, "nq"),
    ],
)
def test_what_is_lacking_goes_to_c(tmp_path, kind, arguments, reason):
    with pytest.raises(Unsupported, match=reason):
        build(tmp_path, kind, arguments)


@pytest.mark.parametrize(
    ("kind", "arguments", "advice"),
    [
        ("Source_gen", {}, "Give lambda0"),
        ("Source_gen", {"E0": 2, "dE": 3}, "Raise the lower end"),
        ("Source_gen", BAND | {"flux_file": "absent.dat"}, "cannot find the data file 'absent.dat'"),
        ("Sans_spheres", {}, "Give a radius"),
        ("Guide_channeled", GUIDE | {"nslit": 2, "w2": 0.01}, "Use Guide_gravity"),
        ("L_monitor", {"Lmin": 1, "Lmax": 2, "nL": 0}, "at least one bin"),
        ("Monitor_nD", WINDOW | {"options": "x y", "bins": 10**6}, "Change its bin counts"),
    ],
)
def test_nonsense_is_refused_with_its_place(tmp_path, kind, arguments, advice):
    with pytest.raises(InputError, match=rf"my.instr:7: it \({kind}\): .*{advice}"):
        build(tmp_path, kind, arguments)


@pytest.mark.parametrize(
    "saved",
    [
        LIST,
        "\ufeff" + LIST,
        LIST.replace("\n", "\r\n"),
        LIST.replace("\n", "\r"),
        LIST.replace("\n", " \n\n"),
        LIST.replace(" ", "\t"),
        LIST.replace(" ", "\u00a0"),
        LIST.upper(),
        LIST.encode("latin-1"),
        LIST.replace("# column_F 6\n", "# column_F 6\nh k l j d F\n") + "END\n",
    ],
    ids=["clean", "BOM", "CRLF", "CR", "blank", "tabs", "no-break", "upper", "Latin-1", "titles"],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, saved):
    material, found = read_list(tmp_path, saved)
    assert (material.volume, material.absorption, material.formulas) == (66.4, 0.231, 4)
    assert found.q == pytest.approx(2 * math.pi / np.array([2.338, 2.025, 1.432]))
    assert found.strengths == pytest.approx([8 * 1.3**2, 6 * 1.2**2, 12 * 1.1**2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIST.replace("1.432 1.1", "1.432"), "my.laz:9: this row has 5 numbers"),
        (LIST.replace("2.025", "2.O25"), "my.laz:8: '2.O25' is not a number"),
        (LIST.replace("# column_d 5\n", ""), "Name its columns"),
        ("# nothing\n", "no rows of numbers"),
    ],
)
def test_a_damaged_list_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_list(tmp_path, text)


def test_a_family_that_is_listed_in_full_counts_once(tmp_path):
    rows = "0 0 0 2 3.0 1\n" * 2 + "0 0 0 4 2.0 2\n" * 4
    _, found = read_list(tmp_path, LIST.partition("1 1 1")[0] + rows)
    assert found.strengths.tolist() == [1, 1, 4, 4, 4, 4]


def test_a_curve_is_numpys(tmp_path):
    rng = np.random.default_rng(1)
    x, y = np.sort(rng.random(200) ** 6), rng.random(200)
    made, at = curve(site_in(tmp_path), x, y), [*x, *rng.random(300) ** 6, -1.0, 2.0]
    assert [made(float(value)) for value in at] == pytest.approx(np.interp(at, x, y))
