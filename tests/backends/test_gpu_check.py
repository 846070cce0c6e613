"""`make gpu-check`, rehearsed on the emulator."""

import importlib
import re
import subprocess
import sys
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest
from backends.support import python

ROOT = Path(__file__).parents[2]


def gpu_check(folder, device, flags):
    report = folder / "report.md"
    settings = f"PYTHON={sys.executable}", f"DEVICE={device}", f"REPORT={report}", f"GPU_CHECK_FLAGS={flags}"
    done = subprocess.run(["make", "gpu-check", *settings], cwd=ROOT, capture_output=True, text=True)
    rows = [line.split(" | ") for line in report.read_text().splitlines() if line.startswith("| ")][2:]
    return done.returncode, {row[0][2:]: row[1] for row in rows}, report.read_text()


@pytest.mark.thorough
def test_a_rehearsal_goes_through_every_step(tmp_path):
    flags = "--precisions double --tests tests/backends/test_memory.py"
    status, verdicts, report = gpu_check(tmp_path, "cuda-emulator", flags)
    rehearsed = {"Triad", "Launches", "QMC speed, double", "Lattice speed, double"}
    assert status == 0 and verdicts == {step: "rehearsed" if step in rehearsed else "ok" for step in verdicts}, report
    assert verdicts.keys() >= {*rehearsed, "Tests", "VMC of silicon", "Neutrons, vanadium"} and " passed" in report


def test_it_goes_on_past_failures_and_reports_their_cause(tmp_path):
    status, verdicts, report = gpu_check(tmp_path, "cuda:99", f"--parts neutron --wheels {tmp_path}")
    assert status != 0 and "DeviceUnavailable" in report
    failed = dict.fromkeys(["Device", "Neutrons, monochromator", "Neutrons, vanadium"], "FAILED")
    assert verdicts == {"Packages": "ok", **failed}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("gpu_check")


def wheel(folder, name):
    """It has one empty module, in a folder that it shares with the others, as NVIDIA's packages do."""
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr(f"vendor/{name}.py", "")
        archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{name}-1.0.dist-info/RECORD", "")


FINDING_LIBRARIES = """
import site, vendor.first, vendor.second
from outboard.build import nvrtc
assert vendor.first.__file__.startswith(tuple(site.getsitepackages())) and nvrtc.version()
"""


def test_wheels_go_where_nvidias_packages_look_and_a_damaged_one_keeps_no_other_out(tmp_path, monkeypatch, script):
    monkeypatch.setattr(script, "requirements", lambda _=None: {name: name for name in ("damaged", "first", "second")})
    (tmp_path / "damaged-1.0-py3-none-any.whl").write_text("cut short")
    wheel(tmp_path, "first")
    wheel(tmp_path, "second")
    check = script.Check(Namespace(device="omp", wheels=tmp_path), tmp_path)
    with pytest.raises(script.Failed, match=r"no usable wheel of damaged\. .*make gpu-wheels FOR_PYTHON=3"):
        check.packages()
    check.python("-c", FINDING_LIBRARIES)


def test_a_machine_gets_what_its_cupy_and_its_path_lack(tmp_path, monkeypatch, script):
    check = script.Check(Namespace(device="cuda", wheels=tmp_path), tmp_path)
    monkeypatch.setattr(script.shutil, "which", lambda name: name)
    assert check.wanted()["cuda-bindings"] == "cuda-bindings" and not check.wanted().keys() & {"cupy", "ziglang"}
    (tmp_path / "cupy_cuda12x-14.2.0-py3-none-any.whl").touch()
    monkeypatch.setattr(script.shutil, "which", lambda name: None)
    assert check.wanted()["cupy"].startswith("cupy-cuda12x[ctk]") and "ziglang" in check.wanted()


def test_the_applications_tests_need_no_mcstas_and_no_cache(script):
    paths = [path for path in importlib.import_module("gpu_steps").APPLICATION_TESTS if "neutron" in path]
    done = python("-m", "pytest", "--setup-plan", "--only-device", "cuda", *(ROOT / path for path in paths))
    assert done.returncode == 0 and "SETUP    F device" in done.stdout
    assert not re.search(r"SETUP +\w (mcstas|pytestconfig)\b", done.stdout)


def test_wheels_are_fetched_for_the_other_machines_python(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script, commands = importlib.import_module("gpu_wheels"), []
    monkeypatch.setattr(script.subprocess, "call", commands.append)
    monkeypatch.setattr(sys, "argv", ["", "--python", "3.13.2", "--machine", "aarch64", "--has", "scipy"])
    with pytest.raises(SystemExit):
        script.main()
    words = " ".join(map(str, commands[0]))
    assert "--python-version=3.13 " in words and "--platform=manylinux_2_24_aarch64" in words
    assert "pytest-xdist" in words and "pycparser" in words and "scipy" not in words


@pytest.mark.parametrize("version", ["", "3.10"])
def test_a_python_that_outboard_cannot_use_is_refused(version):
    done = python(ROOT / "benchmarks/gpu_wheels.py", "--python", version)
    assert done.returncode == 2 and "3.11 or later, as in FOR_PYTHON=" in done.stderr
