"""The examples run."""

import runpy
from pathlib import Path

import pytest

import outboard as ob

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")


@pytest.fixture
def default_device(device, monkeypatch):
    monkeypatch.setenv("OUTBOARD_DEVICE", device.name)
    return device


@pytest.mark.parametrize(
    "name", ["distances", "mandelbrot", "softmax", "random_walk", "heat", "nbody", "conjugate_gradients"]
)
def test_an_example_checks_its_answer_and_names_its_device(default_device, name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    first, *timings = capsys.readouterr().out.splitlines()
    assert first == default_device.description
    assert [line.split()[0] for line in timings] == ["NumPy", "kernel"]


def test_the_manual_covers_every_public_name():
    assert [name for name in ob.__all__ if f"ob.{name}" not in MANUAL] == []
