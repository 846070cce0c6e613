"""Some of McStas's examples, run unchanged, against the intensities in their headers, by McStas's rule of 20%."""

import pytest

from outboard import neutron
from outboard.neutron import selftests

# Between them: JUMP, GROUP, SPLIT, data files, OFF geometry, magnetic fields, and outside libraries.
RAYS = {
    "mini": 1e6,
    "Test_GROUP": 1e6,
    "Unittest_JUMP_ITERATE": 1e6,
    "Unittest_JUMP_WHEN": 1e6,
    "Test_Jump_Iterate": 1e5,
    "Test_Selectors": 3e5,
    "Test_Pol_FieldBox": 1e5,
    "Test_FZP_simple": 3e5,
    "Samples_Incoherent_off": 1e5,
    "templateLaue": 1e5,
    "Test_MCPL_output": 3e5,
}


@pytest.mark.parametrize("name", RAYS)
def test_an_example_gives_its_recorded_intensity(mcstas, monkeypatch, name):
    monkeypatch.setenv("OUTBOARD_CFLAGS", "-Og")  # compiling is most of the time here
    first = selftests.examples_in(mcstas.example(name))[:1]
    (outcome,) = selftests.check(first, lambda path: neutron.Instrument(path, device="cpu"), int(RAYS[name]), seed=1)
    assert outcome.verdict == "pass", outcome
