"""The C path by itself, with components of the tests' own."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from launching import mpirun

from outboard.errors import DeviceUnavailable, InputError
from outboard.neutron import host
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.host import build
from outboard.neutron.parse import read_component, read_instrument
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import Code, FileLine
from outboard.plumbing import store


def component(name, parameters="", **sections):
    blocks = "".join(f"{key.upper().strip('_')}\n%{{\n{text}\n%}}\n" for key, text in sections.items())
    return f"DEFINE COMPONENT {name}\nSETTING PARAMETERS ({parameters})\n{blocks}END\n"


COMPONENTS = {
    "Mark": component("Mark"),
    "Lamp": component("Lamp", trace="x = randpm1(); y = rand01(); vz = 1000; p = 1.0 / mcget_ncount(); SCATTER;"),
    "Gate": component("Gate", "low=-1, high=1", trace="PROP_Z0; if (x < low || x > high) ABSORB; SCATTER;"),
    "Screen": component(
        "Screen",
        'string file="screen"',
        declare="DArray2d N; DArray2d I; DArray2d I2;",
        initialize="N = create_darr2d(4, 2); I = create_darr2d(4, 2); I2 = create_darr2d(4, 2);",
        trace="PROP_Z0; int i = floor((x + 1) * 2), j = y > 0.25;\n"
        "if (i >= 0 && i < 4) { N[i][j]++; I[i][j] += p; I2[i][j] += p * p; }",
        save='DETECTOR_OUT_2D("Screen", "x [m]", "y [m]", -1, 1, 0, 1, 4, 2, N[0], I[0], I2[0], file);',
    ),
    "Mean": component(
        "Mean",
        declare="double sum; double weight;",
        trace="sum += p * y; weight += p;",
        save='sum /= weight; DETECTOR_OUT_0D("Mean", 2, sum, 0);',
    ),
}


class Bench:
    def __init__(self, folder):
        self.folder = folder
        for name, text in COMPONENTS.items():
            (folder / f"{name}.comp").write_text(text)

    def read(self, trace, head="", parameters="", tail=""):
        text = f"DEFINE INSTRUMENT test({parameters})\n{head}\nTRACE\n{textwrap.dedent(trace)}\n{tail}\nEND\n"
        text = re.sub(r" *%\}", "\n%}", text.replace("%{ ", "%{\n"))
        (path := self.folder / "test.instr").write_text(text)
        self.installation = Installation(path)
        return read_instrument(path)

    def kind(self, name):
        if (path := self.installation.component_path(name)) is None:
            raise InputError(f"no {name}")
        return read_component(path, self.installation)

    def program(self, instrument, stretches=None, constants=(), **options):
        stretches = [range(len(instrument.instances))] if stretches is None else stretches
        types = {name: self.kind(name) for name in {instrument.instances[i].type for s in stretches for i in s}}
        codes = [Code(text, FileLine(instrument.path, 1)) for text in constants]
        return host.Program(instrument, self.installation, types, stretches, codes, **options)

    def line_of(self, words):
        lines = (self.folder / "test.instr").read_text().splitlines()
        return f"test.instr:{next(n for n, line in enumerate(lines, 1) if words in line)}:"


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def simulate(program, batches=(range(1000),), seed=1, values=None, asked=None, gravity=False):
    stretches, count = program.layout.stretches, sum(map(len, batches))

    def onwards(number, rays):
        for survivors in run.trace(stretches[number], rays):
            onwards(number + 1, survivors)

    with program.start(Settings(values or {}, asked or count, seed, gravity)) as run:
        run.initialise()
        for batch in batches:
            onwards(0, batch)
        return {monitor.component: monitor for monitor in run.finish(count)}, run.traffic()


def test_a_native_instrument_gets_its_arguments_frames_and_constants(bench, capsys, monkeypatch):
    monkeypatch.setenv("MCSTAS", str(bench.folder / "absent"))
    instrument = bench.read(
        """
        COMPONENT a = Unknown(w=twice, n=count, name=label, none=NULL, v={1, t}, table=numbers)
          AT (1, 0, 0) ABSOLUTE ROTATED (0, 90, 0) ABSOLUTE
        COMPONENT b = Unknown(w=COMP_GETPAR(a, w) + 1) AT (0, 0, t) RELATIVE a
        """,
        head='DECLARE %{ double twice, numbers[3]; %}\nINITIALIZE %{ twice = 2 * t; count++; puts("hello"); %}',
        parameters='t=1, int count=4, string label="x"',
        tail='FINALLY %{ printf("bye %g\\n", t); %}',
    )
    program = bench.program(instrument, [], ["twice + t", "INSTRUMENT_GETPAR(count) / 2"])
    with program.start(Settings({"t": 3.0, "label": 'a "b" é'}, 2**40 + 1, 1)) as run:
        assert run.setup.parameters == {"t": 3.0, "count": 5, "label": 'a "b" é'}
        given = {"w": 6.0, "n": 5.0, "name": 'a "b" é', "none": 0.0, "v": (1.0, 3.0), "table": None}
        assert run.setup.arguments == {0: given, 1: {"w": 7.0}}
        np.testing.assert_allclose(run.setup.positions, [[1, 0, 0], [4, 0, 0]], atol=1e-15)
        np.testing.assert_allclose(run.setup.rotations[1], [[0, 0, -1], [0, 1, 0], [1, 0, 0]], atol=1e-15)
        assert capsys.readouterr().out == ""
        assert run.initialise() == (2**40 + 1, [9.0, 2.0])
        assert run.finish(0) == []
    assert capsys.readouterr().out == "hello\nbye 3\n"


BEAM = """
COMPONENT lamp = Lamp() AT (0, 0, 0) ABSOLUTE
EXTEND %{ side = x > 0; %}
SPLIT copies COMPONENT gate = Gate(low=-0.5) AT (0, 0, 1) ABSOLUTE
COMPONENT mean = Mean() AT (0, 0, 1) ABSOLUTE
SPLIT 2 COMPONENT blur = Mark() AT (0, 0, 1) ABSOLUTE
EXTEND %{ y = rand01(); %}
COMPONENT screen = Screen() WHEN side AT (0, 0, 2) ABSOLUTE
"""


@pytest.fixture(scope="module")
def beam(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("beam"))
    instrument = bench.read(BEAM, head="USERVARS %{ int side; %}", parameters="int copies=50")
    return bench.program(instrument, [range(2), range(2, 4), range(4, 5)])


def test_rays_cross_stretches_in_pieces_with_their_variables(beam):
    monitors, traffic = simulate(beam, [range(4000)])
    screen = monitors["screen"]
    assert (screen.filename, screen.position, [axis.bins for axis in screen.axes]) == ("screen.dat", (0, 0, 2), [4, 2])
    expected = np.outer([0.25, 0.75], [0, 0, 0.25, 0.25])
    np.testing.assert_allclose(screen.intensity, expected, rtol=0.14)  # five errors of a quarter of 4000 rays
    assert traffic[1][0] == 200_000 and traffic[1][1] == pytest.approx(50_000, rel=0.14)
    assert traffic[4] == (2 * (traffic[1][0] - traffic[1][1]), 0, 0)


def test_batches_do_not_matter_and_seeds_do(beam):
    def counts(batches, seed):
        return simulate(beam, batches, seed, {"copies": 3})[0]["screen"].rays.tolist()

    far = 2**33
    assert counts([range(far, far + 900)], 1) == counts([range(far + 7, far + 900), range(far, far + 7)], 1)
    assert counts([range(far, far + 900)], 1) != counts([range(900)], 1) != counts([range(900)], 2)


def test_an_interrupted_run_scales_sums_but_not_averages(beam):
    whole, cut = simulate(beam)[0], simulate(beam, asked=8000)[0]
    np.testing.assert_allclose(cut["screen"].intensity, whole["screen"].intensity)
    np.testing.assert_allclose(cut["screen"].error, whole["screen"].error)
    assert cut["mean"].I == pytest.approx(whole["mean"].I) == pytest.approx(0.5, abs=0.06)


def test_a_split_count_below_one_is_refused(beam):
    with pytest.raises(InputError, match=r"(?s)gate \(Gate\).*SPLIT count is 0"):
        simulate(beam, values={"copies": 0})


def test_exit_and_crashes_name_the_instance(bench):
    failing = 'if (how == 1) { puts("too wide"); exit(0); }\nif (how == 3) fputs("Could not open input file \'Mean.com\'", stderr), exit(1);'  # noqa: E501
    text = component("Frail", "how=0", initialize=failing, trace="if (how == 2) raise(SIGSEGV);")
    (bench.folder / "Frail.comp").write_text(text)
    trace = "COMPONENT lamp = Lamp() AT (0, 0, 0) ABSOLUTE\nCOMPONENT weak = Frail(how=how) AT (0, 0, 1 / how) ABSOLUTE"
    program = bench.program(bench.read(trace, parameters="how"))
    for how, words in [
        (0, "weak's AT or ROTATED is not a finite number"),
        (1, r"weak \(Frail\), in INITIALIZE, stopped .* exit\(0\).*\n  too wide"),
        (2, r"weak \(Frail\), in TRACE, crashed \(Segmentation"),
        (3, "cannot find the data file `Mean.com`. Did you mean `Mean.comp`"),
    ]:
        with pytest.raises(InputError, match=f"{bench.line_of('weak')} .*{words}"):
            simulate(program, values={"how": how})
    with pytest.raises(InputError, match="`how` has no default"):
        simulate(program)


def test_a_crash_in_finally_keeps_the_monitors(bench, capsys):
    trace = "COMPONENT lamp = Lamp() AT (0, 0, 0) ABSOLUTE\nCOMPONENT screen = Screen() AT (0, 0, 1) ABSOLUTE"
    monitors, _ = simulate(bench.program(bench.read(trace, tail="FINALLY %{ abort(); %}")))
    assert monitors["screen"].N == 1000
    assert "the instrument's FINALLY crashed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rest", "culprit", "words"),
    [
        ("AT (0, 0, 0) ABSOLUTE\nROTATED (0, angel, 0) ABSOLUTE", "angel", "Did you mean `angle`"),
        ("AT (0, 0, 0) ABSOLUTE\nCOMPONENT b = Monitor(xwidth=m.dat) AT (0, 0, 1) ABSOLUTE", "m.dat", "double quotes"),
        ("AT (0, 0, 0) ABSOLUTE\nEXTEND %{ p *= angle; %}", "p *= angle", r"INSTRUMENT_GETPAR\(angle\)"),
        ("AT (0, 0, 0) ABSOLUTE\nEXTEND %{ PROP_DT(later); %}", "later", "later"),
        ("AT (0, 0, 0) ABSOLUTE\nEXTEND %{ p = sqroot(p); %}", "sqroot", "sqroot"),
    ],
)
def test_compiler_errors_name_the_line(bench, rest, culprit, words):
    instrument = bench.read(f"COMPONENT lamp = Lamp()\n{rest}", parameters="angle=1")
    with pytest.raises(InputError, match=f"{bench.line_of(culprit)} the C compiler says: .*{words}"):
        bench.program(instrument)


def test_an_error_in_a_component_names_its_line_and_its_user(bench):
    (bench.folder / "Typo.comp").write_text(component("Typo", trace="x = 1;\ny = = 2;"))
    instrument = bench.read("COMPONENT bad = Typo() AT (0, 0, 0) ABSOLUTE")
    with pytest.raises(InputError, match=r"Typo.comp:6: .* used by bad at .*test.instr:4"):
        bench.program(instrument)


def test_the_cache_follows_headers_and_survives_damage(tmp_path):
    (folder := tmp_path / "Ångström's #1 at $2").mkdir()
    bench = Bench(folder)
    instrument = bench.read("COMPONENT a = Unknown() AT (0, 0, 0) ABSOLUTE", head='DECLARE %{ #include "own.h" %}')

    def constant():
        program = bench.program(instrument, [], ["OWN"])
        with program.start(Settings({}, 1, 1)) as run:
            entry = store.path_of("instruments", program.built.key)
            return run.initialise()[1][0], entry, entry.stat().st_mtime_ns

    (bench.folder / "own.h").write_text("#define OWN 1\n")
    first = constant()
    assert constant() == first and first[0] == 1
    (bench.folder / "own.h").write_text("#define OWN 2\n")
    value, entry, _ = constant()
    entry.write_bytes(b"damaged")
    assert constant()[0] == value == 2


def test_the_cache_follows_what_a_dependency_brings(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    head = 'DEPENDENCY "tens.c -L. -lunits"\nDECLARE %{ int tens(void), units(void); %}'
    instrument = bench.read("COMPONENT a = Unknown() AT (0, 0, 0) ABSOLUTE", head=head)
    Path("tens.c").write_text('#include "tens.h"\nint tens(void) { return TENS; }\n')
    for tens, units in (10, 1), (20, 1), (20, 2):
        Path("tens.h").write_text(f"#define TENS {tens}\n")
        Path("units.c").write_text(f"int units(void) {{ return {units}; }}\n")
        subprocess.run([*build.compiler(), "-c", "units.c"], check=True)
        subprocess.run(["ar", "rcD", "libunits.a", "units.o"], check=True)
        with bench.program(instrument, [], ["tens() + units()"]).start(Settings({}, 1, 1)) as run:
            assert run.initialise()[1] == [tens + units]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_the_preprocessor_keeps_the_letters_of_a_files_name(monkeypatch, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("OUTBOARD_CC", compiler)
    assert '\n# 7 "Ångström.comp"' in build.preprocessed('#line 7 "Ångström.comp"\nint a;\n', [], False)


def test_a_program_starts_again_after_the_cache_dropped_it(bench):
    instrument = bench.read("COMPONENT a = Unknown() AT (0, 0, 0) ABSOLUTE")
    program = bench.program(instrument, [], ["6 * 7"])
    store.path_of("instruments", program.built.key).unlink()
    with program.start(Settings({}, 1, 1)) as run:
        assert run.initialise()[1][0] == 42


def test_a_missing_compiler_is_reported(bench, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CC", "no-such-cc")
    with pytest.raises(DeviceUnavailable, match="OUTBOARD_CC"):
        bench.program(bench.read("COMPONENT a = Unknown() AT (0, 0, 0) ABSOLUTE"), [])


@pytest.mark.parametrize("variable", ["OUTBOARD_CC", "OUTBOARD_CFLAGS"])
def test_an_open_quotation_in_a_variable_is_reported(bench, monkeypatch, variable):
    monkeypatch.setenv(variable, '"gcc')
    with pytest.raises(InputError, match=f"{variable}=.* cannot be read as a command line"):
        bench.program(bench.read("COMPONENT a = Mark() AT (0, 0, 0) ABSOLUTE"))


def test_cmd_in_a_dependency_needs_permission(bench):
    witness = bench.folder / "ran"
    head = f'DEPENDENCY "CMD(touch {witness}; echo -DGIVEN=7)"'
    instrument = bench.read("COMPONENT a = Unknown(w=GIVEN) AT (0, 0, 0) ABSOLUTE", head=head)
    with pytest.raises(InputError, match="--allow-shell"):
        bench.program(instrument, [])
    assert not witness.exists()
    with bench.program(instrument, [], allow_shell=True).start(Settings({}, 1, 1)) as run:
        assert run.setup.arguments[0] == {"w": 7.0}


def test_the_instrument_may_use_the_share_of_a_native_component(bench):
    (bench.folder / "Rich.comp").write_text(component("Rich", share="double triple(double a) { return 3 * a; }"))
    instrument = bench.read("COMPONENT a = Rich() AT (0, 0, triple(2)) ABSOLUTE")
    for _ in range(2):
        with bench.program(instrument, []).start(Settings({}, 1, 1)) as run:
            assert run.setup.positions[0, 2] == 6


def script(bench, body):
    return f"""
import sys
sys.path[:0] = {[str(folder) for folder in Path(__file__).parents[:2]]}
from test_host import *
import outboard
bench = Bench.__new__(Bench)
bench.folder = Path({str(bench.folder)!r})
bench.installation = Installation(bench.folder / "test.instr")
instrument = read_instrument(bench.folder / "test.instr")
{textwrap.dedent(body)}"""


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="this Python was built without pidfd_open")
def test_the_child_ignores_ctrl_c_and_dies_with_its_parent(bench):
    head = "INITIALIZE %{ kill(getpid(), SIGINT); %}"
    tail = 'FINALLY %{ printf("%d\\n", getpid()); for (;;) sleep(1); %}'
    bench.read("COMPONENT a = Unknown() AT (0, 0, 0) ABSOLUTE", head=head, tail=tail)
    body = "run = bench.program(instrument, []).start(Settings({}, 1, 1)); run.initialise(); run.finish(1)"
    with subprocess.Popen([sys.executable, "-c", script(bench, body)], stdout=subprocess.PIPE) as parent:
        child = os.pidfd_open(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    assert select.select([child], [], [], 60)[0]
    os.close(child)


def test_two_ranks_give_the_sums_of_one_and_refuse_averages(bench):
    instrument = bench.read(BEAM, head="USERVARS %{ int side; %}", parameters="int copies=2")
    body = """
        try:
            bench.program(instrument)
        except InputError as error:
            assert "mean (Mean) puts out averages" in str(error)
            (bench.folder / "refused").touch()
        rank = outboard.ranks().rank
        instrument = read_instrument(bench.folder / "sums.instr")
        with bench.program(instrument).start(Settings({}, 1000, 1)) as run:
            run.initialise()
            list(run.trace(range(5), range(500 * rank, 500 * rank + 500)))
            np.save(bench.folder / f"{rank}.npy", run.finish(1000)[0].intensity)
    """
    (bench.folder / "sums.instr").write_text(instrument.path.read_text().replace("Mean()", "Mark()"))
    subprocess.run([*mpirun(2), sys.executable, "-c", script(bench, body)], check=True, timeout=600)
    alone = simulate(bench.program(instrument))[0]["screen"].intensity
    assert (bench.folder / "refused").exists()
    for rank in range(2):
        np.testing.assert_allclose(np.load(bench.folder / f"{rank}.npy"), alone, rtol=1e-12)


def marks(bench, clauses, head="", on_host=(), types=None):
    """Seven instances, m0 to m6; `clauses` maps a number to what follows `Type()`, around the placement."""
    lines = []
    for k in range(7):
        before, _, after = clauses.get(k, "").rpartition("|")
        lines.append(f"COMPONENT m{k} = {(types or {}).get(k, 'Mark()')} {before} AT (0, 0, {k}) ABSOLUTE {after}")
    return host.couplings(bench.read("\n".join(lines), head=head), bench.kind, set(on_host))


SHARED = """DECLARE %{ double flag, other, cells[2], *alias = &other; struct { int n; } box;
void note(double a) { flag = a; }
#define BUMP(counter) counter++ %}"""


@pytest.mark.parametrize(
    ("extend", "condition", "expected"),
    [
        ("flag = x;", "flag", [1, 2, 3, 4]),
        ("if (x > 0) ++flag;", "flag", [1, 2, 3, 4]),
        ("note(x);", "flag", [1, 2, 3, 4]),
        ("BUMP(flag);", "flag", [1, 2, 3, 4]),
        ("NORM(flag, x, y);", "flag", [1, 2, 3, 4]),
        ("frexp(x, &box.n);", "box.n", [1, 2, 3, 4]),
        ("cells[x > 0] += p;", "cells[0]", [1, 2, 3, 4]),
        ("memset(cells, 0, 16);", "cells[0]", [1, 2, 3, 4]),
        ("{ double flag = 1; } flag = 2;", "flag", [1, 2, 3, 4]),
        ("*alias = x;", "other", [1, 2, 3, 4]),
        ("flag = x;", "other", [1]),
        ("if (flag == 1) p *= cells[1] * flag;", "flag", []),
        ("double a = 1, flag = x; /* other = 1; */", "flag + other", []),
    ],
)
def test_a_shared_variable_ties_its_writers_to_its_readers(bench, extend, condition, expected):
    assert sorted(marks(bench, {1: f"EXTEND %{{ {extend} %}}", 4: f"WHEN ({condition}) |"}, SHARED)) == expected


def test_a_folder_of_the_users_may_be_named_as_that_of_mcstas_libraries(tmp_path):
    (folder := tmp_path / "share").mkdir()
    assert sorted(marks(Bench(folder), {1: "EXTEND %{ flag = x; %}", 4: "WHEN (flag) |"}, SHARED)) == [1, 2, 3, 4]


def test_what_else_passes_between_instances_ties_them(bench):
    assert sorted(marks(bench, {4: "JUMP m2 ITERATE 2"})) == [2, 3, 4]
    assert marks(bench, {1: "GROUP g", 3: "GROUP g"}) == {}
    assert sorted(marks(bench, {1: "GROUP g", 3: "GROUP g"}, on_host=[2])) == [1, 3]
    arrays = {2: "EXTEND %{ seen[0] = 1; %}", 5: "WHEN (seen[0]) |"}
    assert sorted(marks(bench, arrays, "USERVARS %{ double seen[2]; %}")) == [2, 3, 4, 5]
    assert sorted(marks(bench, {1: "EXTEND %{ ALLOW_BACKPROP; %}"}, types={3: "Gate()"})) == [1, 2, 3]
    assert sorted(marks(bench, {4: "EXTEND %{ mcgravitation = 0; %}"})) == [4, 5, 6]
    reader = "Gate(low=COMP_GETPAR(m1, low))"
    assert marks(bench, {}, types={1: "Gate(low=0)", 3: reader}) == {}
    assert sorted(marks(bench, {}, types={1: "Gate()", 3: reader})) == [1]
    (bench.folder / "Tag.comp").write_text(component("Tag", uservars="int row;"))
    assert sorted(marks(bench, {3: "WHEN (row_2 > 0) |"}, types={1: "Tag()"})) == [1, 2, 3]


def test_mcstas_components_that_work_together_are_tied(bench, mcstas):
    field = {1: "Pol_Bfield()", 4: "Pol_Bfield_stop()"}
    assert sorted(marks(bench, {}, on_host=field, types=field)) == [2, 3]
    turning = {2: "Rotator()", 5: 'Derotator(rotator="m2")'}
    assert sorted(marks(bench, {}, on_host=turning, types=turning)) == [3, 4]


def test_a_backward_jump_below_a_split_is_refused(bench):
    trace = (
        "SPLIT COMPONENT a = Mark() AT (0, 0, 0) ABSOLUTE\nCOMPONENT b = Mark() AT (0, 0, 0) ABSOLUTE JUMP b ITERATE 2"
    )
    with pytest.raises(InputError, match="b has a backward JUMP below the SPLIT at a"):
        host.couplings(bench.read(trace), bench.kind, set())


def test_the_names_that_the_native_side_may_use(bench):
    head = """DECLARE %{ double a = 1, b[2] = {1, 2}; enum { ON, OFF }; double f(double q) { return q; }
        #define WIDE (2 * a * PI)
        #define LEFT (x < 0) %}
        USERVARS %{ int n, m; double list[3]; unsigned long big; Coords place; %}"""
    instrument = bench.read("COMPONENT first = Mark() AT (0, 0, 0) ABSOLUTE", head=head)
    assert host.declared_names(instrument) == {"a", "b", "ON", "OFF", "WIDE"}
    assert host.user_variables(instrument) == {"n": "int", "m": "int", "big": "unsigned long"}
