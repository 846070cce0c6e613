"""`outboard qmc bench`, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "outboard", "qmc", "bench"]
QUICK = ["-m", "0.3", "-n", "2", "--device", "cpu"]


def bench(folder, *flags, **options):
    return subprocess.run([*COMMAND, *flags], cwd=folder, capture_output=True, text=True, **options)


def rows_of(text):
    """Each row of the timer table, by its path, as (inclusive, exclusive, calls)."""
    lines = text.split("Time_per_call\n")[1].splitlines()
    rows, path = {}, []
    for line in lines[: next(k for k, line in enumerate(lines) if not line[-1:].isdigit())]:
        name, inclusive, exclusive, calls, _ = line.rsplit(maxsplit=4)
        path[(len(name) - len(name.lstrip())) // 2 :] = [name.strip()]
        rows["/".join(path)] = float(inclusive), float(exclusive), int(calls)
    return rows


@pytest.fixture(scope="module")
def fine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fine")
    trace = tmp_path_factory.mktemp("trace") / "run.json"
    done = bench(folder, *QUICK, "-w", "2", "-N", "2", "--threads", "1", "--check", "--json", "--profile", trace)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr, folder, json.loads(trace.read_text())["traceEvents"]


def test_json_has_the_promised_keys(fine):
    result = fine[0]
    assert (result["device"], result["threads"], result["electrons"], result["walkers"]) == ("cpu", 1, 384, 2)
    assert result["counts"]["moves"] == 2 * 2 * 2 * 384
    seconds = result["seconds"]
    assert seconds["total"] >= seconds["initialization"] + seconds["diffusion"] + seconds["pseudopotential"]
    for phase, power in (("total", 3), ("diffusion", 3), ("pseudopotential", 2)):
        assert result["throughput"][phase] == pytest.approx(2 * 384**power / seconds[phase])
    assert result["check"]["passed"]


def test_timer_tree_has_miniqmcs_rows_and_exact_counts(fine):
    result, text, *_ = fine
    rows, (moves, accepted, points) = rows_of(text), result["counts"].values()
    expected = {
        "Setup": 1,
        "Total/Diffusion": 2,
        "Total/Diffusion/Accept move": accepted,
        "Total/Diffusion/Complete Updates/Determinant::update": 2 * 2 * 2 * 2,
        "Total/Diffusion/Current Gradient/Determinant::ratio": moves,
        "Total/Diffusion/Kinetic Energy/TwoBodyJastrow": 2 * 2,
        "Total/Diffusion/Make move": moves,
        "Total/Diffusion/New Gradient/Determinant::spovgl/Single-Particle Orbitals": moves,
        "Total/Diffusion/Set active": moves,
        "Total/Diffusion/Update/OneBodyJastrow": accepted,
        "Total/Initialization/Determinant::inverse": 2 * 2,
        "Total/Initialization/Determinant::spovgl/Single-Particle Orbitals": 2 * 384,
        "Total/Pseudopotential/Make move": points,
        "Total/Pseudopotential/Value/Determinant::spoval/Single-Particle Orbitals": points,
    }
    assert {path: rows[path][2] for path in expected} == expected
    assert list(rows) == sorted(rows, key=lambda path: path.split("/"))
    assert rows["Total/Diffusion/New Gradient/Determinant::spovgl"][0] > 0
    for path, (inclusive, exclusive, _) in rows.items():
        children = [row[0] for other, row in rows.items() if other.rpartition("/")[0] == path]
        assert inclusive == pytest.approx(exclusive + sum(children), abs=1e-3)  # four decimals are printed


def test_rows_with_many_calls_have_time_but_for_the_quadratures_ratio(fine):
    timers = (t for t in xml.parse(fine[2] / "info_1_1_1.xml").iter("timer") if int(t.findtext("calls")) > 100)
    assert [t.findtext("name") for t in timers if not float(t.findtext("time_incl"))] == ["Determinant::ratio"]


def test_nothing_is_compiled_in_the_timed_part(fine):
    (total,) = (event for event in fine[3] if event["name"] == "Total")
    assert max(event["ts"] for event in fine[3] if event.get("cat") == "compilation") < total["ts"]


def test_info_file_is_laid_out_as_miniqmcs(fine):
    result, _, folder, _ = fine
    assert [path.name for path in folder.iterdir()] == ["info_1_1_1.xml"]
    root = xml.parse(folder / "info_1_1_1.xml").getroot()
    assert (root.tag, [child.tag for child in root]) == ("resources", ["hardware", "timing", "particles", "run"])
    assert [root.findtext(path) for path in ("particles/particle/size", "run/driver/substeps")] == ["384", "2"]
    total = root.find("timing/timer[name='Total']")
    assert float(total.findtext("time_incl")) == pytest.approx(result["seconds"]["total"], abs=1e-6)
    assert total.findtext("includes/timer[name='Diffusion']/calls") == "2"


def test_coarse_timers_keep_the_counts(tmp_path):
    done = bench(tmp_path, *QUICK, "-t", "coarse", "--threads", "2", "-c", "4", "-v")
    rows = rows_of(done.stdout)
    assert rows["Total/Diffusion/New Gradient"][2] == 2 * 2 * 384
    assert not [path for path in rows if "Determinant" in path or "Jastrow" in path]
    assert "Device = cpu (2 threads" in done.stdout
    assert "Total throughput ( N_walkers * N_elec^3 / Total time ) = " in done.stdout


def test_a_mismatch_exits_1(tmp_path):
    broken = "from outboard.qmc.bench import reference; reference._DERIVATIVES[2] *= 1.01; import outboard.__main__"
    flags = ["qmc", "bench", *QUICK, "-w", "1", "-t", "coarse", "--check", "--json"]
    done = subprocess.run([sys.executable, "-c", broken, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "MISMATCH" in done.stderr
    assert not json.loads(done.stdout)["check"]["passed"]


def test_check_on_debug_uses_a_reduced_system(tmp_path):
    done = bench(tmp_path, "--device", "debug", "--check", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["device"], result["check"]["passed"]) == (0, "debug", True)
    assert result["electrons"] < 384
    assert "reduced system" in done.stderr


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["-g", "2 1"], 2, 'as in -g "2 1 1"'),
        (["-g", "0 1 1"], 2, "three numbers"),
        (["-g", "8 8 8"], 2, "bytes"),
        (["-g", "1000 1000 1000"], 2, "bytes"),
        (["-w", "1000000"], 2, "bytes"),
        (["-w", "0"], 2, "-w 0"),
        (["-n", "-1"], 2, "-n -1"),
        (["-r", "nan"], 2, "probability"),
        (["-k", "500"], 2, "192"),
        (["-a", "50"], 2, "divisor"),
        (["-m", "0.01"], 2, "use -m 0.22"),
        (["-t", "medium"], 2, "coarse"),
        (["--threads", "0"], 2, "threads"),
        (["--device", "cpo"], 3, "Did you mean `cpu`"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, flags, status, said):
    done = bench(tmp_path, *flags)
    assert done.returncode == status
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("flags", "said"), [(["-n", "abc"], "--steps"), (["-n", "0"], "-n 0")])
def test_under_json_bad_input_is_one_object_too(tmp_path, flags, said):
    done = bench(tmp_path, "--json", *flags)
    assert done.returncode == 2
    assert said in json.loads(done.stdout)["error"]


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def test_ctrl_c_ends_a_launch_that_would_take_hours(tmp_path):
    flags = [*QUICK, "-t", "coarse", "-w", "2"]
    assert bench(tmp_path, *flags).returncode == 0  # which compiles
    before = sum(os.times()[2:4])
    bench(tmp_path, *flags)
    whole_run = sum(os.times()[2:4]) - before
    (tmp_path / "info_1_1_1.xml").unlink()
    with subprocess.Popen(
        [*COMMAND, *flags, "-N", "1000000"], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        try:
            assert any("delayed update rank" in line for line in process.stdout)
            while cpu_seconds(process.pid) < 2 * whole_run and process.poll() is None:  # until it must be in the launch
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == 130
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert not list(tmp_path.iterdir())
