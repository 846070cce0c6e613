"""The C path on several cores must give what it gives on one."""

import os
import re
import threading
from pathlib import Path

import numpy as np
import pytest
from neutron.test_host import COMPONENTS, component

import outboard as ob
from outboard.errors import InputError
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.host import crew, sharing
from outboard.neutron.host.layout import ProgramLayout
from outboard.neutron.output import report
from outboard.neutron.parse import read_instrument
from outboard.neutron.parse.model import ComponentType
from outboard.neutron.simulation import Simulation, Watcher

RAYS = 3000
QUIRKS = "NONE REMEMBERS ROOT COUNTS WRITES HOLDS LISTS CRASHES WRITES_LATE OPENS_LATE COUNTS_LATE".split()
QUIRK = component(
    "Quirk",
    "how=0",
    share=f"#include <fcntl.h>\nenum {{ {', '.join(QUIRKS)} }};\ndouble blur(void) {{ return randpm1() / 100; }}",
    declare="double last; double count; double late; char mode[2];",
    initialize='mode[0] = 97; if (how == HOLDS) fopen("test.instr", "r");',
    trace="""
        int is_late = mcget_run_num() >= 2900;
        x += blur(), count++, late += is_late;
        if (how == REMEMBERS) { double now = x; x = last ? x : -9; last = now; }
        if (how == CRASHES && is_late) raise(SIGSEGV);
        if (how == WRITES_LATE && is_late) { FILE *file = fopen("log", mode); fputc(120, file); fclose(file); }
        if (how == OPENS_LATE && is_late) {
          int file = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
          write(file, "x", 1), close(file);
        }""",
    save="""
        puts("saved");
        if (how == ROOT) DETECTOR_OUT_0D("Root", count, sqrt(count), 0);
        if (how == LISTS)
          mcdetector_out_list("List", "", "n", -1, 1, &count, "list", "it", POS_A_CURRENT_COMP, 0, "", 1);
        DETECTOR_OUT_1D("Table", "x", "y", "x", 0, 1, 2, NULL, ((double[]){3, 4}), NULL, "table");""",
    finally_="""
        if (how == COUNTS) printf("%g rays\\n", count);
        if (how == COUNTS_LATE) printf("%g late\\n", late);
        if (how == WRITES) { FILE *file = fopen("log", mode); fprintf(file, "%g", count); fclose(file); }""",
)
BEAM = """DEFINE INSTRUMENT test(how=0, int copies=3)
TRACE
COMPONENT lamp = Lamp() AT (0, 0, 0) ABSOLUTE
COMPONENT it = Quirk(how=how) AT (0, 0, 0) ABSOLUTE
SPLIT copies COMPONENT gate = Gate(low=-0.5) AT (0, 0, 1) ABSOLUTE EXTEND %{
  y = rand01();
%}
COMPONENT screen = Screen() AT (0, 0, 2) ABSOLUTE
FINALLY %{
  puts("bye");
%}
END
"""
MIXED = """DEFINE INSTRUMENT test()
TRACE
CPU COMPONENT lamp = Lamp() AT (0, 0, 0) ABSOLUTE
CPU COMPONENT first = Screen(file="first") AT (0, 0, 1) ABSOLUTE
COMPONENT slit = Slit(xwidth=1.5, yheight=9) AT (0, 0, 2) ABSOLUTE
SPLIT 3 COMPONENT translated = Screen(file="translated") AT (0, 0, 3) ABSOLUTE
CPU COMPONENT it = Quirk() AT (0, 0, 3) ABSOLUTE
CPU COMPONENT last = Screen(file="last") AT (0, 0, 4) ABSOLUTE
END
"""


def write(folder, text):
    for name, source in (COMPONENTS | {"Quirk": QUIRK}).items():
        (folder / f"{name}.comp").write_text(source)
    (folder / "test.instr").write_text(text)
    return folder / "test.instr"


@pytest.fixture(scope="module")
def beam(tmp_path_factory):
    return Simulation(write(tmp_path_factory.mktemp("beam"), BEAM), device=ob.device("cpu"), host_only=True)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Every run counts as long."""
    for name, value in {"TRIAL_SECONDS": 0, "WORTH_SECONDS": 0, "WORKER_SECONDS": 1e-15, "BIN_SECONDS": 0}.items():
        monkeypatch.setattr(crew, f"_{name}", value)
    monkeypatch.chdir(tmp_path)
    Path("test.instr").touch()
    before = ob.device("cpu").threads

    def run(simulation, threads, rays=RAYS, watching=(), **values):
        ob.set_threads(threads)
        return simulation.run(Settings(values, rays, 1), *watching)

    yield run
    ob.set_threads(before)


def assert_same(ours, theirs):
    assert ours.stations == theirs.stations and ours.rays == theirs.rays
    for one, other in zip(ours.data, theirs.data, strict=True):
        np.testing.assert_array_equal(one.rays, other.rays)
        for name in ("intensity", "error", "ERR"):
            np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("threads", [2, 5])
def test_cores_give_the_monitors_errors_and_words_of_one(beam, run, capsys, threads):
    alone, shared = run(beam, 1), run(beam, threads)
    assert (alone.host_cores, shared.host_cores, shared.one_core) == (1, threads, "")
    assert_same(shared, alone)
    assert shared.monitors["it"].intensity.tolist() == [3, 4]
    assert shared.monitors["screen"].measured_error is not None
    assert capsys.readouterr() == ("saved\nbye\n" * 2, "")
    assert f"The C ran on {threads} cores." in report.stations(shared)


def test_a_short_run_keeps_to_one_core_without_a_word(beam, run, monkeypatch):
    monkeypatch.setattr(crew, "_WORTH_SECONDS", 1000)
    result = run(beam, 2)
    assert (result.host_cores, result.one_core) == (1, "")


def test_translated_tallies_count_once_between_shared_stretches(run, tmp_path):
    mixed = Simulation(write(tmp_path, MIXED), device=ob.device("cpu"))
    alone, shared = run(mixed, 1), run(mixed, 3)
    assert [each.name for each in shared.stations if each.translated] == ["translated"]
    assert (shared.host_cores, shared.one_core) == (3, "")
    assert_same(shared, alone)


def test_a_snapshot_and_a_stopped_run_hold_every_core_s_rays(beam, run):
    def stopped(threads):
        stop, snapshots = threading.Event(), []
        watcher = Watcher(snapshot=lambda result: (snapshots.append(result), stop.set()))
        result = run(beam, threads, 48_000, (lambda done: done == 2000 and watcher.wants_snapshot.set(), stop, watcher))
        assert result.interrupted and result.host_cores == threads
        return *snapshots, result

    for shared, alone in zip(stopped(3), stopped(1), strict=True):
        assert_same(shared, alone)


@pytest.mark.parametrize(
    ("quirk", "reason"),
    [
        ("REMEMBERS", "from lamp to screen, a ray's fate depends on earlier rays"),
        ("ROOT", r"it \(Quirk\) puts out data that do not add up"),
        ("COUNTS", r"it \(Quirk\) prints in FINALLY what depends on all the rays"),
        ("WRITES", r"it \(Quirk\) writes a file"),
        ("HOLDS", "INITIALIZE leaves .* open"),
        ("LISTS", r"it \(Quirk\) puts out a list"),
    ],
)
def test_what_cannot_be_shared_keeps_to_one_core(beam, run, capsys, monkeypatch, quirk, reason):
    monkeypatch.setattr(crew, "_FIRST_RAYS", 64)
    result, printed = run(beam, 2, how=QUIRKS.index(quirk)), capsys.readouterr()
    assert result.host_cores == 1
    assert re.search(f"The C kept to one core: .*({reason})", report.stations(result))
    assert quirk != "WRITES" or Path("log").read_text() == str(RAYS)
    assert_same(result, run(beam, 1, how=QUIRKS.index(quirk)))
    assert printed == capsys.readouterr()


def test_a_worker_that_writes_late_starts_the_run_again(beam, run):
    for quirk in ("WRITES_LATE", "OPENS_LATE")[: 1 + (os.uname().sysname == "Linux")]:
        with pytest.warns(UserWarning, match=r"it \(Quirk\) writes a file.*starts again"):
            result = run(beam, 2, 2910, how=QUIRKS.index(quirk))
        assert (result.host_cores, Path("log").read_text()) == (1, "x" * 10)
        assert "writes a file" in result.one_core
        Path("log").unlink()


def test_a_count_that_the_trial_missed_is_printed_for_each_core(beam, run, capsys):
    assert run(beam, 2, how=QUIRKS.index("COUNTS_LATE")).host_cores == 2
    printed = capsys.readouterr().out
    assert "it (Quirk) prints this of each core's own rays" in printed
    lines = re.findall(r"core ([\d, ]+) of 2: (\d+) late", printed)
    assert sum(len(cores.split()) * int(count) for cores, count in lines) == 100


def test_a_crash_in_a_worker_names_the_instance(beam, run):
    with pytest.raises(InputError, match=r"test.instr:4: it \(Quirk\), in TRACE, crashed \(Segmentation"):
        run(beam, 2, 2901, how=QUIRKS.index("CRASHES"))


@pytest.mark.parametrize(
    ("extend", "cause"),
    [
        ("if (++n > 1e6) ABSORB;", "keeps `n` from ray to ray"),
        ("static int seen = 0; seen += 1; p /= seen;", "keeps `seen` from ray to ray"),
        ("x = drand48();", "calls drand48(), whose numbers depend on earlier rays"),
        ("x = next();", "keeps `n` from ray to ray"),
        ('fclose(fopen("log", "a"));', "writes a file of its own"),
        ("if (x > 0) n++; else cells[x < y] += p;", None),
        ("for (n = 0; n < 2; n++) p *= n;", None),
    ],
)
def test_the_text_shows_state_that_a_short_trial_would_miss(tmp_path, extend, cause):
    text = f"""DEFINE INSTRUMENT test()
        DECLARE %{{\nint n; double cells[2]; int next(void) {{ return n++; }}\n%}}
        TRACE COMPONENT it = Mark() AT (0, 0, 0) ABSOLUTE EXTEND %{{\n{extend}\n%}}\nEND\n"""
    (folder := tmp_path / "share").mkdir()  # as McStas names the folder of its libraries, which are not read
    instrument = read_instrument(write(folder, text))
    layout = ProgramLayout(instrument, {"Mark": ComponentType("Mark", tmp_path)}, [range(1)])
    assert list(sharing.against_cores(layout, instrument.instances, {}, set())) == [(1, cause)] * bool(cause)
