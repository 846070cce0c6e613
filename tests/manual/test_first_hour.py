"""What a newcomer runs first, with the system's compilers and with only the extra `compiler`."""

import re
import sys
from pathlib import Path

import pytest
from manual.pages import ROOT
from matplotlib.image import imread
from runtime.support import python, script

BARE = {"PATH": Path(sys.executable).parent, **dict.fromkeys(["CC", "CXX", "OUTBOARD_CC", "OUTBOARD_CXX"])}
INSTRUMENT = """DEFINE INSTRUMENT beam()
DECLARE %{
#include "factor.h"
int wrapped = 2147483647;
%}
INITIALIZE %{ wrapped += 1; %}
TRACE
COMPONENT source = Source_simple(radius=0.01, dist=1, focus_xw=0.01, focus_yh=0.01, lambda0=4, dlambda=1)
AT (0, 0, 0) ABSOLUTE
EXTEND %{ p = FACTOR; %}
COMPONENT all = Monitor(xwidth=1, yheight=1) AT (0, 0, 1) ABSOLUTE
END
"""


def test_the_wheel_compiles_a_kernel(tmp_path):
    text = "print(ob.device('cpu').description, total(np.arange(1e6)))"
    assert re.fullmatch(r"cpu \(.*Clang \d+\) 499999500000\.0\n", python(script(tmp_path, text), **BARE).stdout)


def test_the_wheel_compiles_an_instrument_and_sees_its_header_change(tmp_path):
    (tmp_path / "beam.instr").write_text(INSTRUMENT)
    text = "from outboard import neutron; print(neutron.run('beam.instr', rays=1000).monitors['all'].I)"
    for factor in (2, 3):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}\n")
        assert float(python("-c", text, cwd=tmp_path, timeout=600, **BARE).stdout) == 1000 * factor


@pytest.mark.parametrize("variables", [{}, pytest.param(BARE, marks=pytest.mark.thorough)], ids=["system", "wheel"])
def test_the_demo_gives_known_physics_and_pictures(tmp_path, variables):
    said = python(ROOT / "examples" / "demo.py", tmp_path, timeout=900, **variables).stdout
    energy, peak, plaquette = (float(re.search(rf"{word} (\S+\d)", said)[1]) for word in ("energy", "at", "plaquette"))
    assert -17.26 < energy < -16.93  # between the exact energy with ccECP and Hartree-Fock's
    assert peak == pytest.approx(4, abs=0.1)
    assert plaquette == pytest.approx(0.5937, abs=0.003)  # the published value at β = 6
    for name in ("potential", "water", "monochromator", "pion"):
        assert imread(tmp_path / f"{name}.png")[..., :3].std() > 0.05
