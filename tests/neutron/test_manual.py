"""The shipped instrument and the manual's snippet, on a machine without McStas."""

import re
import runpy
from pathlib import Path

import pytest

from outboard import neutron
from outboard.neutron import installation, selftests

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def without_mcstas(monkeypatch):
    monkeypatch.setenv("MCSTAS", str(ROOT / "absent"))
    monkeypatch.chdir(ROOT)
    assert installation.resources() is None


def test_the_example_gives_the_intensities_that_mcstas_gave():
    examples = selftests.examples_in(ROOT / "examples" / "monochromator.instr")
    outcomes = selftests.check(examples, lambda path: neutron.Instrument(path, strict_device=True), None, 1000)
    assert [outcome.verdict for outcome in outcomes] == ["pass", "pass"]


def test_the_manuals_snippet_runs(tmp_path):
    snippet = re.search(
        r"## From Python\s+```python\n(.*?)```", (ROOT / "docs" / "neutron.md").read_text("utf-8"), re.S
    )
    (tmp_path / "manual.py").write_text(snippet[1])
    assert runpy.run_path(str(tmp_path / "manual.py"))["result"].rays == 100_000
