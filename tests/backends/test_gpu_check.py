"""`make gpu-check`, rehearsed on the emulator."""

import importlib
import subprocess
import sys
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest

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
    status, verdicts, report = gpu_check(tmp_path, "cuda:99", "--parts neutron")
    assert status != 0 and "DeviceUnavailable" in report
    failed = dict.fromkeys(["Device", "Neutrons, monochromator", "Neutrons, vanadium"], "FAILED")
    assert verdicts == {"Packages": "ok", **failed}


def wheel(folder, name):
    """It has one empty module."""
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", "")
        archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{name}-1.0.dist-info/RECORD", "")


def test_a_damaged_wheel_does_not_keep_the_others_out(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script = importlib.import_module("gpu_check")
    monkeypatch.setattr(script, "requirements", lambda: {"damaged": "damaged", "whole": "whole"})
    (tmp_path / "damaged-1.0-py3-none-any.whl").write_text("cut short")
    wheel(tmp_path, "whole")
    with pytest.raises(script.Failed, match=r"no usable wheel of damaged\. .*make gpu-wheels FOR_PYTHON=3"):
        script.Check(Namespace(device="omp", wheels=tmp_path), tmp_path).packages()
    assert (tmp_path / "site/whole.py").exists()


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
