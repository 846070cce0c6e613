"""A full disk gives a short error, leaves no half-written file, and costs nothing that was there before.

A limit on the size of files stands for the disk, since setting one needs no privileges.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from diagnostics import support as toolchain
from runtime.support import python, script
from stress import samples
from stress.support import forked, limit_files, warm_up

from outboard import neutron
from outboard.neutron.output import write_folder
from outboard.plumbing import zig
from outboard.qmc.drivers import records
from outboard.qmc.drivers.scalars import read_scalars

TRACE = "neutron run slits.instr -n 1000 -s 1"
VMC = f"qmc vmc he.chk {samples.SHORT}"
PROGRAM = "/bin/true"


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(command, file_bytes, status=2, **options):
    """The last line, which must be the error."""
    outcome = forked(command, file_bytes, **options)
    assert not outcome.crashed and outcome.status == status, outcome.said
    assert outcome.said.count("error: ") == 1, outcome.said
    return outcome.said[outcome.said.index("error: ") :].strip()


def assert_names(error, name, place=""):
    assert re.fullmatch(rf"error: {place}cannot write \S*{name}: File too large. Free some space, .*", error), error


def neutron_folder():
    samples.instruments()
    warm_up(f"{TRACE} -d out")


# What writes the inputs, a command that replaces its own earlier output, and that output.
REPLACING = {
    "qmc example": (None, "qmc example", "water.chk"),
    "qmc jastrow": (samples.helium, f"qmc optimize he.chk -n 8 --iterations 1 {samples.SHORT} -o j --force", "j"),
    "qmc plot": (samples.helium, "qmc plot he.s000.h5 -o he.svg", "he.svg"),
    "qmc report": (None, "qmc bench -n 1 -w 1 -t coarse", "info_1_1_1.xml"),
    "neutron plot": (neutron_folder, "neutron plot out", "out/screen.dat.png"),
    "lattice field": (None, "lattice generate new --size 4x4x4x4 --sweeps 2 --force", "new"),
    "lattice solution": (samples.gauge_fields, "lattice solve field --kappa 0.1 -o psi.npy --force", "psi.npy"),
    "lattice plot": (samples.gauge_fields, "lattice pion field --kappa 0.1 --plot pion.png --force", "pion.png"),
    "lattice measurements": (samples.gauge_fields, f"{samples.MEASURE} --force", "out.h5"),
    "profile": (None, "lattice generate new --size 4x4x4x4 --sweeps 2 --force --profile p.json", "p.json"),
    "trace": (None, f"trace --chrome t.json -- {PROGRAM}", "t.json"),
}
SLOW = "qmc jastrow", "qmc report", "lattice plot", "lattice solution"


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.thorough] * (case in SLOW)) for case in REPLACING]
)
def test_an_earlier_output_survives(case):
    make, command, output = REPLACING[case]
    if make:
        make()
    warm_up(command)
    before = contents()
    for room in (10, len(before[output]) * 3 // 4):
        assert_names(refusal(command, room), output)
        assert contents() == before


def test_a_qmc_run_keeps_its_last_checkpoint_and_continues_from_it():
    samples.helium()
    restart = "qmc vmc he.chk --restart he.s000.h5 -n 400 --checkpoint-seconds"
    before = contents()
    assert_names(refusal(f"{restart} 0", 300), "he.s000.scalar.dat")
    assert contents() == before
    room = len(before["he.s000.h5"]) + 1000
    assert_names(refusal(f"{restart} 0", room), "he.s000.h5")
    assert len(records.read_run(Path("he.s000.h5")).progress.counted) >= 4
    assert_names(refusal(f"{restart} 1000", room), "he.s000.scalar.dat")
    assert Path("he.s000.scalar.dat").read_text().endswith("\n") and set(contents()) == set(before)

    warm_up(f"{restart} 1000")
    warm_up(f"{VMC} -n 400")
    stopped, straight = (read_scalars(Path(f"he.s00{k}.scalar.dat"))[0] for k in (0, 1))
    assert len(stopped) == 400 and (stopped == straight).all()


def test_a_qmc_run_that_cannot_begin_leaves_nothing():
    samples.helium()
    before = contents()
    for room, name in ((10, "he.s001.scalar.dat"), (1000, "he.s001.h5")):
        assert_names(refusal(f"{VMC} -n 4", room), name)
        assert contents() == before


@pytest.mark.parametrize(("flags", "place"), [("", ""), ("-N 2 width=0.01,0.02", "at point 0, width=0.01: ")])
def test_a_neutron_folder_is_not_left_looking_whole(flags, place, monkeypatch):
    """The disk fills after the trace, since the limit would also bind the memory shared with the instrument's C."""

    def write_to_a_full_disk(*arguments):
        limit_files(room)
        write_folder(*arguments)

    neutron_folder()
    before = contents()
    monkeypatch.setattr("outboard.neutron.output.write_folder", write_to_a_full_disk)
    for room in (500, len(before["out/screen.dat"]) // 2):  # noqa: B007
        assert_names(refusal(f"{TRACE} {flags} -d again", None), "screen.dat", place)
        assert contents() == before and not os.path.exists("again")
    assert neutron.read_folder("out").data


@pytest.mark.parametrize("command", [f"inspect {PROGRAM} --all", f"inspect {PROGRAM} --json", "doctor --explain log"])
def test_standard_output(command):
    Path("log").write_text("nothing of note")
    warm_up(command)
    assert_names(refusal(command, 10, output="printed"), "the output")


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.parametrize("room", [10, 3000])
@pytest.mark.parametrize("command", [TRACE, f"trace -- {PROGRAM}", "doctor --compiler gcc"])
def test_commands_that_compile(cold_cache, command, room):
    toolchain.need("gcc")
    samples.instruments()
    outcome = forked(command, room)
    assert not outcome.crashed and outcome.status in (2, 3), outcome.said
    assert re.search(r"error: .*(TMPDIR|OUTBOARD_CACHE_DIR)", outcome.said) and len(outcome.said) < 700, outcome.said
    assert not [name for name in contents() if "partial" in name]


LAUNCH = """
    import resource, sys
    sys.dont_write_bytecode = True
    if sys.argv[1:]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    try:
        print(total(np.ones(5)))
    except ob.DeviceUnavailable as error:
        print(error)
    """


def test_a_kernel_runs_though_the_cache_is_full(cold_cache, tmp_path):
    """The compiler lifts the limit for itself, as if its temporary files were on another disk."""
    toolchain.need("g++")
    compiler = toolchain.script(tmp_path / "roomy", 'ulimit -S -f unlimited; exec g++ "$@"')
    done = python(script(tmp_path, LAUNCH), "full", OUTBOARD_CXX=compiler)
    assert done.stdout == "5.0\n" and re.search("cannot keep kernels in .* Set OUTBOARD_CACHE_DIR", done.stderr)
    assert not any(content for name, content in contents().items() if "/kernels-" in name)


@pytest.mark.parametrize("compiler", [None, shlex.join(zig.command())], ids=["default", "wheel"])
def test_a_kernel_that_has_no_room_to_be_built(cold_cache, tmp_path, compiler):
    said = python(script(tmp_path, LAUNCH), "full", OUTBOARD_CXX=compiler).stdout
    assert re.fullmatch(r"cannot .* Free some space, or point TMPDIR .*\n", said), said
    assert python(script(tmp_path, LAUNCH)).stdout == "5.0\n"
