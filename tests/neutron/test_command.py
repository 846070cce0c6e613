"""`outboard neutron`, and the Python API beneath it."""

import errno
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import outboard as ob
from outboard import neutron
from outboard.cli.main import main
from outboard.errors import DeviceUnavailable, InputError
from outboard.neutron import output
from outboard.neutron.host import build
from outboard.neutron.merit import Merit
from outboard.neutron.output import folders, read_scan

BEAM = """/* %Example: beam.instr width=0.01 -n 1e4 Detector: psd_I=5e-5 */
DEFINE INSTRUMENT beam(width=0.02, shift=0, int copies=1, string words="hello")
INITIALIZE %{
  printf("It says %s\\n", words);
%}
TRACE
COMPONENT source = Source_simple(xwidth=1e-4, yheight=1e-4, dist=10, focus_xw=0.02, focus_yh=0.02,
  lambda0=3, dlambda=0.5, flux=2.5e5) AT (0, 0, 0) ABSOLUTE
SPLIT copies COMPONENT slit = Slit(xwidth=width, yheight=1) AT (shift, 0, 10) RELATIVE source
COMPONENT psd = PSD_monitor(xwidth=0.1, yheight=0.1, nx=6, ny=4) AT (0, 0, 10.01) RELATIVE source
METADATA "text/plain" note %{
a note
%}
END
"""
FULL = 2.5e5 * 1e4 * 1e-8 * 1.0 * 0.02**2 / 10**2  # flux, source area in cm², band, solid angle
COMMAND = [sys.executable, "-m", "outboard", "neutron", "run"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("beam.instr").write_text(BEAM)


def test_a_run_prints_and_writes_what_mcstas_users_expect(command):
    printed = command("run beam -n1e4 -s 3 -d out width=0.01 words=goodbye -c -y")
    found = re.search(r'^Detector: psd_I=(\S+) psd_ERR=(\S+) psd_N=(\S+) "psd.dat"$', printed, re.MULTILINE)
    intensity, error, count = map(float, found.groups())
    assert abs(intensity - FULL / 2) < 4 * error
    assert re.search(rf"^slit +Slit +cpu +10,000 +{10_000 - int(count):,} ", printed, re.MULTILINE)
    assert "It says goodbye" in printed
    saved = neutron.read_folder("out")
    assert (saved.rays, saved.seed, saved.monitors["psd"].N) == (10_000, 3, count)
    assert saved.parameters == {"width": 0.01, "shift": 0, "copies": 1, "words": "goodbye"}
    assert command("plot out --json") == {"pictures": ["out/psd.dat.png"]}


def test_json_is_one_object_and_agrees_with_the_api(command):
    figures = command("run beam.instr --ncount=2000 --seed=7 --no-output-files --json copies=16 width=0.01")
    result = neutron.run("beam.instr", {"copies": 16, "width": 0.01}, rays=2000, seed=7, device="cpu")
    psd = figures["monitors"]["psd"]
    assert (figures["rays"], figures["device"], figures["seconds"]["trace"] > 0) == (2000, "cpu", True)
    assert (psd["N"], psd["I"]) == (result.monitors["psd"].N, pytest.approx(result.monitors["psd"].I))
    assert psd["ERR"] == psd["honest_error"] > 2 * psd["mcstas_ERR"]  # the 16 copies of a ray are all alike
    assert result.monitors["psd"].intensity.shape == (4, 6)
    assert os.listdir() == ["beam.instr"]


def test_runs_without_a_folder_or_a_seed_get_new_ones(command):
    first, second = (command("run beam.instr -n 100 --json") for _ in range(2))
    assert first["seed"] != second["seed"] and first["directory"] != second["directory"]
    assert re.fullmatch(r"beam_\d{8}_\d{6}", first["directory"])
    assert set(os.listdir(second["directory"])) == {"beam.instr", "mccode.sim", "psd.dat"}


def test_a_scan_writes_each_point_and_a_table(command):
    figures = command("run beam.instr -n 1e4 -s 1 -N 3 width=0.005,0.015 words=a,b -d scan --json")
    scan = read_scan("scan")
    ((name, intensity, error),) = scan.curves
    assert (scan.variables, scan.values.ravel().tolist(), name) == (("width",), [0.005, 0.01, 0.015], "psd")
    assert (np.abs(intensity - FULL * np.array([0.25, 0.5, 0.75])) < 4 * error).all()
    assert neutron.read_folder("scan/2").parameters["words"] == "a,b"
    assert [point["monitors"]["psd"]["I"] for point in figures["points"]] == pytest.approx(intensity, rel=1e-5)
    assert len(command("plot scan -o pictures --json")["pictures"]) == 4


def test_a_scan_with_a_renamed_table_is_known_for_one(command):
    assert "Drew 3 pictures" in command("run beam.instr -n 100 -L width=1,2 -d scan --optimise-file own.dat --autoplot")
    assert read_scan("scan").values.ravel().tolist() == [1, 2]
    assert "no run can be appended" in command("run beam.instr -n 100 -d scan -a", status=2)
    with pytest.raises(InputError, match="holds a scan. Name one of its points, such as scan/0"):
        neutron.read_folder("scan")


@pytest.mark.parametrize(
    ("flags", "points"),
    [
        ("-L copies=1,5,2 words=a,b,c", [(1, "a"), (5, "b"), (2, "c")]),
        ("-M -N 2 copies=1,2 shift=0,1", [(1, 0), (1, 1), (2, 0), (2, 1)]),
        ("--seeds 4,6", [(4,), (5,), (6,)]),
        ("--seeds 10,20 -N 3", [(10,), (15,), (20,)]),
    ],
)
def test_kinds_of_scan(command, flags, points):
    runs = command(f"run beam.instr -n 100 --no-output-files --json {flags}")["points"]
    assert [tuple(run["scanned"].values()) for run in runs] == points
    assert all(run["scanned"].items() <= (run["parameters"] | {"random_seed": run["seed"]}).items() for run in runs)


def test_a_parameter_may_have_the_name_of_the_seeds_column(command):
    Path("beam.instr").write_text(BEAM.replace("shift", "random_seed"))
    line = "run beam.instr -n 100 -s 5 --no-output-files"
    assert command(f"{line} --json random_seed=7")["parameters"]["random_seed"] == 7
    runs = command(f"{line} --json -L random_seed=0.5,2")["points"]
    assert [(run["parameters"]["random_seed"], run["seed"]) for run in runs] == [(0.5, 5), (2, 5)]
    assert "beam.instr:2: --seeds needs the name" in command("run beam.instr --seeds 1,2", status=2)


@pytest.mark.parametrize("folders", ["nowhere", [".", Path("nowhere")], "beam.instr"])
def test_python_refuses_a_missing_folder(folders):
    with pytest.raises(InputError, match=r"`folders` names /.*(nowhere|beam.instr), but there is no such folder"):
        neutron.Instrument("beam.instr", folders=folders)


def test_python_takes_no_text_for_a_list_of_its_letters():
    Path("own").mkdir()
    Path("own/Slit.py").write_text("def setup(site, xwidth, yheight):\n    return None\n")
    beam = neutron.Instrument("beam.instr", folders="own")
    assert beam.run({"width": 1e-9}, rays=100).monitors["psd"].N == 100
    for column in "12", 12:
        with pytest.raises(InputError, match="cannot be scanned. Give a list"):
            beam.scan({"width": column}, rays=100)


def test_the_optimiser_centres_the_slit(command):
    best = command("run beam.instr -n 2000 -s 1 --no-output-files --json --optimize shift=-0.01,0.012,0.015")["best"]
    assert abs(best["shift"]) < 5e-4


def test_the_optimiser_takes_a_formula(command):
    """The count is 2000 width / 0.02, and the figure is least where it is 500."""
    flags = "--optimize width=0.001,0.019 --optimize-eval=(d.values[2]-500)**2+0*math.sqrt(d.dX) --optimize-minimize"
    best = command(f"run beam.instr -n 2000 -s 1 --no-output-files --json {flags}")["best"]
    assert best["width"] == pytest.approx(0.005, rel=0.15)


def test_a_formula_sees_the_moments_of_a_data_set():
    axes = neutron.Axis("x", "x", 0, 4, 2), neutron.Axis("y", "y", 0, 2, 1)
    bins = np.array([[1.0, 3.0]])  # at x = 1 and 3
    monitor = neutron.Monitor("m", "", "", axes, bins, bins, bins)
    figures = [Merit(text)(monitor) for text in ("d.X0", "d.dX**2", "d.Y0", "d.dY/d.dX", "-max(d.intensity, 1)", "1/0")]
    assert figures == pytest.approx([2.5, 0.75, 1, 1, -4, np.inf])


@pytest.mark.parametrize("form", ["McCode", "NeXus"])
def test_appending_keeps_every_run(command, form):
    counts = [
        command(f"run beam.instr -n 1000 -d out -a {flag} --json width={width}")["monitors"]["psd"]["N"]
        for width, flag in [(0.02, f"--format={form}"), (0.01, ""), (0.005, f"--format={form}")]
    ]
    assert [neutron.read_folder("out", entry).monitors["psd"].N for entry in (1, 2, 3)] == counts
    assert neutron.read_folder("out").parameters["width"] == 0.005 and not list(Path("out").glob("entry*"))
    other = {"McCode": "NeXus", "NeXus": "McCode"}[form]
    assert f"Give --format={form}" in command(f"run beam.instr -d out -a --format={other}", status=2)
    assert "cannot be appended" in command(f"run beam.instr -d out -a --format={form} -N 2 width=1,2", status=2)
    Path("out", folders.NOTE).write_text('{"version": 1, "seed": 1, "scan": null, "follows": true}\n')  # one was killed
    assert "already exists" in command("run beam.instr -d out", status=2)
    assert sorted(os.listdir()) == ["beam.instr", "out"] and neutron.read_folder("out", 1).monitors["psd"].N == 1000


def test_an_appended_run_writes_over_no_file_of_a_component(command):
    writing = 'FILE *own = fopen(mcfull_file("own", "txt"), "w"); fputs(words, own); fclose(own);\n printf('
    Path("beam.instr").write_text(BEAM.replace("printf(", writing))
    for words in ("first", "second"):
        command(f"run beam.instr -n 10 -d out -a words={words}")
    assert [Path("out", name).read_text() for name in ("own.txt", "entry2/own.txt")] == ["first", "second"]


def test_mcstasscript_runs_us_in_place_of_mcrun(mcstas, tmp_path):
    import mcstasscript

    script = mcstasscript.McStas_instr("scripted", package_path=str(mcstas.root))
    script.add_parameter("width", value=0.01)
    source = script.add_component("source", "Source_simple")
    source.set_parameters(xwidth=1e-4, yheight=1e-4, dist=10, focus_xw=0.02, focus_yh=0.02)
    source.set_parameters(lambda0=3, dlambda=0.5, flux=2.5e5)
    script.add_component("psd", "PSD_monitor", AT=[0, 0, 10]).set_parameters(xwidth="width", yheight=1, nx=6, ny=4)
    script.settings(executable="outboard-mcrun", executable_path=sysconfig.get_path("scripts"), ncount=1e4, seed=1)
    (psd,) = script.backengine()
    assert (psd.Intensity.shape, psd.Intensity.sum()) == ((4, 6), pytest.approx(FULL / 2, rel=0.04))
    assert "Creator: outboard" in Path(psd.original_data_location, "mccode.sim").read_text()


def test_a_librarys_config_program_needs_no_shell(command, mcstas):
    needs = 'DEPENDENCY "CMD(mcpl-config --show buildflags) -DV=CMD(ncrystal-config --intversion)"\n'
    head = f"{needs}DECLARE %{{\n#include <mcpl.h>\n%}}\nINITIALIZE"
    Path("beam.instr").write_text(
        BEAM.replace("INITIALIZE", head).replace("words);", 'V > 3000000 && mcpl_open_file ? "yes" : "no");')
    )
    assert "It says yes" in command("run beam.instr -n 10 --no-output-files")
    Path("beam.instr").write_text(BEAM.replace("INITIALIZE", head.replace("buildflags", "buildflags; touch ran")))
    assert "--allow-shell" in command("run beam.instr", status=2) and not os.path.exists("ran")


def test_a_parameter_file_yields_to_the_command_line(command):
    Path("values").write_bytes(b'\xef\xbb\xbfwidth = 0.5  # wide\r\nwords="two words" shift=1\r\n')
    figures = command("run beam.instr -n 10 -p values shift=2 --no-output-files --json")
    assert figures["parameters"] == {"width": 0.5, "shift": 2, "copies": 1, "words": "two words"}
    Path("values").write_text("width=1\nshift=1\nwidth=2\n")
    assert "values:3: `width` is given twice" in command("run beam.instr -p values", status=2)


def test_questions_run_nothing(command):
    assert "  int copies = 1\n" in command("run beam.instr --list-parameters")
    assert command("run beam.instr -i --json")["parameters"]["width"]["default"] == "0.02"
    assert command("run beam.instr --meta-data psd:note").strip() == "a note"
    assert os.listdir() == ["beam.instr"]


def test_examples_are_judged(command):
    assert command("test . --json")["counts"] == {"pass": 1}
    Path("wrong.instr").write_text(BEAM.replace("5e-5", "7e-5 \n %Example: widht=1 Detector: psd_I=1"))
    Path("shell.instr").write_text(BEAM.replace("INITIALIZE", 'SHELL "touch ran" INITIALIZE'))
    figures = command("test . --json", status=1)
    assert [row["verdict"] for row in figures["examples"]] == ["pass", "skipped", "fail", "error"]
    assert sorted(os.listdir()) == ["beam.instr", "shell.instr", "wrong.instr"]


def test_an_existing_folder_is_left_alone(command):
    os.mkdir("out")
    Path("out/psd.dat").write_text("mine")
    assert "out already exists" in command("run beam.instr -d out", status=2)
    assert (os.listdir("out"), Path("out/psd.dat").read_text()) == (["psd.dat"], "mine")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("beam.instr widht=1", r"beam.instr:2: .*no parameter `widht`. Did you mean `width`"),
        ("beam.instr width=wide", r"width=wide is not a number"),
        ("beam.instr copies=1.5", r"copies=1.5 is not a whole number"),
        ("beam.instr width=0,5", r"has a comma.*-N POINTS.*decimal point"),
        ("beam.instr width = 1", r"`width` is not a parameter"),
        ("beam.instr -N 3 copies=1,2", r"copies=1.5 is not a whole number"),
        ("beam.instr width=1 width=2", r"`width` is given twice, as 1 and as 2"),
        ("beam.instr -N 3", r"nothing to scan"),
        ("beam.instr -L width=1,2 shift=1,2,3", r"width has 2, shift has 3"),
        ("beam.instr -n 0", r"count of rays"),
        ("beam.instr -n 1e999999999", r"count of rays"),
        ("beam.instr -s one", r"seed, one,"),
        ("beam.instr --D1=X", r"--D1 is not supported"),
        ("beam.instr --format=HDF", r"no format `HDF`"),
        ("beam.instr --IDF", r"Add --format=NeXus"),
        ("beam.instr --format=NeXus --IDF", r"beam.instr: .*Name it `sourceMantid`"),
        ("beam.instr --bufsiz=0", r"--bufsiz=0 must be"),
        ("beam.instr --optimize-eval=d.dx", r"no `dx`. Did you mean `dX`"),
        ("beam.instr --optimize-eval=open('ran','w')", r"`open\('ran','w'\)` cannot be used"),
        ("beam.instr --optimize-eval=d.X0/", r"not a formula"),
        ("beam.instr --gravty", r"Did you mean `--gravity`"),
        ("beam.instr -I nowhere", r"nowhere: there is no such folder"),
        ("baem.instr", r"does not exist. Did you mean `beam.instr`"),
        (".", r"is not a file"),
        ("", r"Name an instrument"),
    ],
)
def test_a_bad_command_line_is_explained(command, words, message):
    assert re.search(message, command(f"run -d out {words}", status=2))
    assert os.listdir() == ["beam.instr"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("AT (shift", "AT shift", r"beam.instr:9: syntax error"),
        ("= Slit(", "= slit(", r"beam.instr:9: .*`slit`. Did you mean `Slit`"),
        ("ny=4", "yn=4, xwdith=1", r"beam.instr:10: .*no parameter `yn`"),
        ("Slit(xwidth=width,", "Annulus(xwdith=1,", r"beam.instr:9: Annulus has no parameter `xwdith`. Did you mean"),
        ("dlambda=", "dlamda=", r"beam.instr:8: .*Did you mean `dlambda`"),
        ("TRACE", 'TRACE\n%include "beam.instr"', r"beam.instr:7: circular"),
        (", words);", ", wrods);", r"(?s)beam.instr:4\b.*wrods"),
        ("xwidth=width", "xwidth=widht", r"(?s)beam.instr:9\b.*widht"),
        ("shift=0", "shift", r"beam.instr:2: `shift` has no default"),
        ("INITIALIZE", 'SHELL "touch ran"\nINITIALIZE', r"(?s)beam.instr:3: .*--allow-shell"),
        ("INITIALIZE", 'DEPENDENCY "CMD(touch ran)"\nINITIALIZE', r"(?s)beam.instr:3: .*--allow-shell"),
        ("Slit(xwidth=width, yheight=1)", 'Guide(w1=1, h1=1, l=1, reflect="no.rfl")', r"(?s)beam.instr:9: .*no.rfl"),
    ],
    ids=range(12),
)
def test_a_bad_instrument_is_named_with_its_line(command, mcstas, old, new, message):
    Path("beam.instr").write_text(BEAM.replace(old, new))
    assert re.search(message, command("run beam.instr -n 100 -d out", status=2))
    assert os.listdir() == ["beam.instr"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_saves_normalised_monitors(number):
    with open("log", "w") as log:
        line = [*COMMAND, "beam.instr", "-n", "1e13", "-d", "out", "--json"]
        process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=log, start_new_session=True)
    try:
        while process.poll() is None and not re.search(r"^[1-9].* rays traced", Path("log").read_text(), re.MULTILINE):
            if os.path.exists("out"):
                process.send_signal(signal.SIGUSR1)
            time.sleep(0.2)
        os.killpg(process.pid, number)  # as a terminal does
        figures = json.loads(process.communicate(timeout=120)[0])
    finally:
        process.kill()
    saved = neutron.read_folder("out")
    assert (process.returncode, figures["interrupted"]) == (128 + number, True)
    assert 0 < figures["rays"] == saved.rays < 1e13
    assert saved.monitors["psd"].I == pytest.approx(FULL, rel=0.03)


def test_sigusr2_saves_and_the_run_goes_on():
    def wait_for(count, number):
        while process.poll() is None and Path("log").read_text().count("Saved the monitors") < count:
            if "It says" in Path("log").read_text():
                process.send_signal(number)
            time.sleep(0.3)

    with open("log", "w") as log:
        process = subprocess.Popen([*COMMAND, "beam.instr", "-n", "1e13", "-d", "out"], stdout=log, stderr=log)
    try:
        wait_for(2, signal.SIGUSR2)
        early = neutron.read_folder("out")
        process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM
    finally:
        process.kill()
    late = neutron.read_folder("out")
    assert early.interrupted and 0 < early.rays < late.rays
    assert (early.monitors["psd"].I, late.monitors["psd"].I) == pytest.approx((FULL, FULL), rel=1e-3)
    assert sorted(os.listdir("out")) == ["beam.instr", "mccode.sim", "psd.dat"]


def test_signals_during_compilation(command, mcstas, monkeypatch):
    """This compiler signals its whole process group, as mpirun does, or is killed."""
    real = shlex.join(build.compiler())
    Path("cc").write_text(f'#!/bin/sh\n[ -n "$FATAL" ] && kill -9 $$\nkill -USR1 0; kill -USR2 0; exec {real} "$@"\n')
    Path("cc").chmod(0o755)
    monkeypatch.setenv("OUTBOARD_CC", os.path.abspath("cc"))
    with monkeypatch.context() as patch:
        patch.setenv("FATAL", "1")
        said = command("run beam.instr", status=DeviceUnavailable.exit_status)
    assert "stopped by a signal (Killed)" in said and "DEPENDENCY" not in said
    Path("beam.instr").write_text(BEAM.replace("PSD_monitor", "Monitor_nD").replace("nx=6, ny=4", 'options="x log"'))
    line = [*COMMAND, "beam.instr", "-n", "10", "--no-output-files"]  # it is compiled again once the run has begun
    done = subprocess.run(line, capture_output=True, text=True, start_new_session=True)
    assert done.returncode == 0 and "psd_N=10" in done.stdout, done.stderr


def test_a_closed_terminal_does_not_cost_the_monitors():
    Path("beam.instr").write_text(BEAM.replace("END", 'SAVE %{\n puts("saving");\n%}\nEND'))
    ours, terminal = os.openpty()
    line = [*COMMAND, "beam.instr", "-n", "1e13", "-d", "out"]
    with subprocess.Popen(line, stdout=terminal, stderr=terminal, start_new_session=True) as process:
        os.close(terminal)
        try:
            shown = b""
            while not re.search(rb"\b[1-9][\d,]* rays traced", shown):
                shown += os.read(ours, 4096)
                if b"It says" in shown:
                    process.send_signal(signal.SIGUSR1)
                    time.sleep(0.1)
            os.close(ours)
            os.killpg(process.pid, signal.SIGHUP)
            assert process.wait(120) == 128 + signal.SIGHUP
        finally:
            process.kill()
    assert neutron.read_folder("out").monitors["psd"].I == pytest.approx(FULL, rel=0.03)


def test_results_are_printed_though_they_cannot_be_written(command, monkeypatch, capsys):
    def fill_the_disk(result, folder, *more):
        (folder / "half.dat").write_text("1 2")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(output, "write_folder", fill_the_disk)
        patch.setattr("sys.argv", "outboard neutron run beam.instr -n 100 -d out".split())
        patch.setattr("warnings.showwarning", warnings.showwarning)
        with pytest.raises(SystemExit, match="2"):
            main()
    out, err = capsys.readouterr()
    assert "Detector: psd_I=" in out and "No space left" in err
    assert "now in" in command("run beam.instr -n 100 -d out")
    assert (sorted(os.listdir("out")), os.listdir("out.unfinished")) == (
        ["beam.instr", "mccode.sim", "psd.dat"],
        ["half.dat"],
    )


def test_a_killed_scan_has_its_table_and_resumes(command):
    killer = 'if (width > 0.012 && getenv("FATAL")) kill(getppid(), SIGKILL), pause();\n printf('
    Path("beam.instr").write_text(BEAM.replace("printf(", killer))
    flags = "beam.instr -n 2000 -N 4 width=0.005,0.02 copies=3 -d scan"
    killed = subprocess.run([*COMMAND, *flags.split()], env=os.environ | {"FATAL": "1"}, capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert read_scan("scan").values.ravel().tolist() == [0.005, 0.01]
    seed, first = neutron.read_folder("scan/0").seed, Path("scan/0/psd.dat").stat().st_mtime_ns
    assert "differs in its parameters, ray count" in command(f"run {flags.replace('2000', '99')} shift=1", status=2)
    assert "differs in its seed" in command(f"run {flags} -s {seed + 1}", status=2)
    assert "unfinished scan" in command("run beam.instr -d scan", status=2)
    figures = command(f"run {flags} --json")
    assert (figures["resumed"], figures["seed"], Path("scan/0/psd.dat").stat().st_mtime_ns) == (2, seed, first)
    command(f"run {flags}_whole -s {seed}")
    np.testing.assert_allclose(read_scan("scan").curves[0][1:], read_scan("scan_whole").curves[0][1:], rtol=1e-5)
    assert sorted(os.listdir("scan")) == sorted(os.listdir("scan_whole"))
    assert "already exists" in command(f"run {flags}", status=2)


def test_a_scan_resumes_from_python_unless_its_data_changed(monkeypatch):
    Path("data").write_text("1")
    Path("beam.instr").write_text(BEAM.replace("printf(", 'fclose(fopen("data", "r"));\n if (shift && getenv("FATAL")) exit(1);\n printf('))  # fmt: skip  # noqa: E501
    beam, scanned = neutron.Instrument("beam.instr", device="cpu"), {"shift": [0, 0.01]}
    monkeypatch.setenv("FATAL", "1")
    for folder in ("kept", "changed"):
        with pytest.raises(InputError, match=r"at point 1, shift=0.01: .*exit"):
            beam.scan(scanned, rays=4000, seed=1, directory=folder)
    monkeypatch.delenv("FATAL")
    read, run = beam.scan(scanned, rays=4000, directory="kept")
    assert (read.monitors["psd"].I, run.monitors["psd"].I) == pytest.approx((FULL, FULL / 2), rel=0.07)
    assert (read.stations, run.seed, read.data_files) == ((), 1, (os.path.realpath("data"),))
    Path("data").write_text("22")
    with pytest.raises(InputError, match="differs in its .*data"):
        beam.scan(scanned, rays=4000, directory="changed")


def test_a_scan_does_not_resume_once_an_included_file_is_edited(monkeypatch):
    included = {
        "inner.h": "#define INNER 1\n",
        "outer.h": '#include "inner.h"\n',
        "gain-lib.h": "double gain(void);\n",
        "gain-lib.c": "double gain(void) { return INNER; }\n",
        "step.c": "p *= gain();\n",
        "extend.c": "p *= 2;\n",
    }
    for name, text in included.items():
        Path(name).write_text(text)
    Path("Gain.comp").write_text(
        'DEFINE COMPONENT Gain\nSHARE %{\n#include "outer.h"\n%include "gain-lib"\n%}\n'
        'TRACE %{\n%include "step.c"\n%}\nEND\n'
    )
    gain = 'CPU COMPONENT gain = Gain() AT (0, 0, 10) RELATIVE source EXTEND %{\n%include "extend.c"\n%}'
    text = BEAM.replace("printf(", 'if (shift && getenv("FATAL")) exit(1);\n printf(')
    Path("beam.instr").write_text(text.replace("COMPONENT psd", f"{gain}\nCOMPONENT psd"))

    def scan(beam, folder):
        return beam.scan({"shift": [0, 1e-9]}, rays=100, seed=1, directory=folder)

    beam = neutron.Instrument("beam.instr", device="cpu")
    Path("inner.h").write_text("#define INNER 3\n")  # too late for `beam`, whose points are of the text before
    monkeypatch.setenv("FATAL", "1")
    with pytest.raises(InputError, match="exit"):
        scan(beam, "scan")
    monkeypatch.delenv("FATAL")
    for name, text in included.items():
        if name != "inner.h":
            Path(name).write_text(f"{text}/* edited */\n")
        with pytest.raises(InputError, match=f"differs in its included file {name}. Repeat"):
            scan(neutron.Instrument("beam.instr", device="cpu"), "scan")
        Path(name).write_text(text)

    note = Path(shutil.copytree("scan", "older"), folders.NOTE)
    settings = json.loads(note.read_text())
    del settings["scan"]["included files"]
    note.write_text(json.dumps(settings) + "\n")
    for folder in ("scan", "older"):
        read, run = scan(neutron.Instrument("beam.instr", device="cpu"), folder)
        assert not read.stations and run.stations
        assert (read.monitors["psd"].I, run.monitors["psd"].I) == pytest.approx((2 * FULL, 2 * FULL), rel=0.03)


def test_a_living_run_keeps_its_folder_and_runs_in_one_second_get_their_own(command, monkeypatch):
    with folders.claimed(Path("out"), 1):
        assert "another run is writing to out" in command("run beam.instr -n 10 -d out", status=2)
    monkeypatch.setattr("time.strftime", lambda form: "noon")
    with folders.claimed(folders.Dated("beam"), 1) as first, folders.claimed(folders.Dated("beam"), 1) as second:
        assert (first.path.name, second.path.name) == ("beam_noon", "beam_noon_1")
    assert os.listdir() == ["beam.instr"]


@pytest.mark.parametrize("where", ["", "--host-only"])
def test_a_monitor_that_cannot_fit_is_refused_before_tracing(command, mcstas, monkeypatch, where):
    monkeypatch.setattr(type(ob.device("cpu")), "free_memory", lambda self: 6 * 10**9)
    Path("beam.instr").write_text(BEAM.replace("nx=6, ny=4", "nx=8000, ny=8000").replace("SPLIT copies", ""))
    said = command(f"run beam.instr -n 1e13 -d out {where}", status=2)
    assert re.search(r"beam.instr:10: psd \(PSD_monitor\): .* GB of memory.* 6 GB free. Give it fewer bins", said)
    assert os.listdir() == ["beam.instr"]


def test_ranks_share_the_rays_and_only_one_speaks(command):
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun")
    flags = "beam.instr -n 1001 -s 2 --json -N 2 width=0.005,0.01"
    alone = command(f"run {flags} --no-output-files")
    done = subprocess.run([*COMMAND, "--mpi=2", *flags.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shared = json.loads(done.stdout)
    assert (shared["ranks"], done.stderr.count("It says hello")) == (2, 2)
    assert shared["monitors"]["psd"] == pytest.approx(alone["monitors"]["psd"])
    assert neutron.read_folder(Path(shared["directory"], "1")).monitors["psd"].N == alone["monitors"]["psd"]["N"]


def test_a_terminal_that_lacks_a_character_gets_its_escape():
    line = [*COMMAND, "beam.instr", "-n", "10", "-d", "Å"]
    done = subprocess.run(line, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, text=True)
    assert done.returncode == 0 and r"Wrote \xc5." in done.stdout, done.stderr


def test_the_command_line_starts_without_heavy_imports():
    check = (
        "import sys, outboard.cli.main as m; m.application(); sys.exit(bool({'lark', 'matplotlib'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
