"""The shipped instrument, on a machine without McStas."""

from pathlib import Path

import pytest

from outboard import neutron
from outboard.neutron import selftests
from outboard.neutron.parse import installation

ROOT = Path(__file__).parents[2]
EXAMPLES = Path(neutron.__file__).with_name("examples")


@pytest.fixture(autouse=True)
def without_mcstas(monkeypatch):
    monkeypatch.setenv("MCSTAS", str(ROOT / "absent"))
    assert installation.resources() is None


def test_the_example_gives_the_intensities_that_mcstas_gave():
    examples = selftests.examples_in(EXAMPLES / "monochromator.instr")
    outcomes = selftests.check(examples, lambda path: neutron.Instrument(path, strict_device=True), None, 1000)
    assert [outcome.verdict for outcome in outcomes] == ["pass", "pass"]
