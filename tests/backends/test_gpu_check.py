"""`make gpu-check`, rehearsed on the emulator."""

import subprocess
import sys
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
    expected = {"Packages": "ok", "Triad": "rehearsed", "QMC check, double": "ok", "QMC speed, double": "rehearsed"}
    expected |= {"Lattice check, double": "ok", "Lattice speed, double": "rehearsed"}
    expected |= {"Patterns": "ok", "Linear algebra": "ok"}
    assert (status, verdicts) == (0, expected | {"VMC of water": "ok", "Neutrons": "ok", "Conformance": "ok"}), report
    assert " passed" in report


def test_it_goes_on_past_failures_and_reports_their_cause(tmp_path):
    status, verdicts, report = gpu_check(
        tmp_path, "cuda:99", "--precisions double --tests tests/backends/test_memory.py"
    )
    assert status != 0
    assert list(verdicts.values()) == ["ok", *["FAILED"] * 10]
    assert "DeviceUnavailable" in report
