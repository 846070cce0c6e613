"""What a newcomer runs first, with the system's compilers and with only the extra `compiler`."""

import json
import re
import sys
from pathlib import Path

import pytest
from manual import pages
from manual.pages import ROOT, TUTORIALS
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
EXTEND %{ p = strstr("beam", "am") ? FACTOR : 0; %}
COMPONENT all = Monitor(xwidth=1, yheight=1) AT (0, 0, 1) ABSOLUTE
END
"""


def test_the_wheel_compiles_a_kernel(tmp_path):
    text = "print(ob.device('cpu').description, total(np.arange(1e6)))"
    assert re.fullmatch(r"cpu \(.*Clang \d+\) 499999500000\.0\n", python(script(tmp_path, text), **BARE).stdout)


def test_the_wheel_needs_no_home_and_leaves_nothing(tmp_path):
    homeless = {"HOME": "/dev/null", "XDG_CACHE_HOME": None, "TMPDIR": tmp_path}
    assert (
        "Clang" in python("-c", "import outboard; print(outboard.device('cpu').description)", **BARE, **homeless).stdout
    )
    assert not list(tmp_path.iterdir())


def test_the_wheel_compiles_the_library_of_trace(tmp_path):
    said = python(
        "-m", "outboard", "trace", "--json", "/bin/true", status=1, OUTBOARD_CACHE_DIR=tmp_path, **BARE
    ).stdout
    assert json.loads(said)["verdict"] == "no-offload"


def test_the_wheel_compiles_an_instrument_and_sees_its_header_change(tmp_path):
    (tmp_path / "beam.instr").write_text(INSTRUMENT)
    text = "from outboard import neutron; print(neutron.Instrument('beam.instr', strict_device=True)"
    text += ".run(rays=1000).monitors['all'].I)"
    for factor in (2, 3):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}\n")
        assert float(python("-c", text, cwd=tmp_path, timeout=600, **BARE).stdout) == 1000 * factor


@pytest.mark.parametrize("variables", [{}, pytest.param(BARE, marks=pytest.mark.thorough)], ids=["system", "wheel"])
def test_the_demo_runs_the_tutorials_to_known_physics_and_pictures(tmp_path, variables):
    said = python(ROOT / "examples" / "demo.py", tmp_path, timeout=900, **variables).stdout

    def figure(label):
        return float(re.search(rf"(?m)^{label} +(\S+\d)", said)[1])

    assert -17.26 < figure("Jastrow") < -17.15  # the exact energy with ccECP is below the first
    assert figure("no Jastrow") == pytest.approx(figure("PySCF"), abs=0.03)
    assert [figure(f"order {n} is at") for n in (1, 2, 3)] == pytest.approx([4, 2, 4 / 3], abs=0.016)
    assert figure("plaquette") == pytest.approx(0.5937, abs=0.003)  # the published values at β = 6
    assert figure("critical κ") == pytest.approx(0.1352, abs=0.004)
    for page in TUTORIALS:
        assert imread(tmp_path / f"{Path(page).stem}.png")[..., :3].std() > 0.05


@pytest.mark.parametrize("page", TUTORIALS)
def test_a_tutorials_page_quotes_its_whole_file(page):
    _docstring, *code = pages.text_of(f"examples/tutorials/{Path(page).stem}.py").splitlines()
    assert list(filter(None, pages.program(page).splitlines())) == list(filter(None, code))
