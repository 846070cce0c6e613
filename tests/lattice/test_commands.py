"""`outboard lattice`, run in this process, so that kernels compile once."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lattice.oracle import residual

from outboard import lattice
from outboard.cli.main import main
from outboard.lattice import check
from outboard.lattice.correlator import effective_mass

ROOT = Path(__file__).parents[2]
QUARK = "field --kappa 0.125 --csw 1.4"


@pytest.fixture
def outboard(system, tmp_path, monkeypatch, capsys):
    """Gives the JSON object, or without --json the text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OUTBOARD_DEVICE", "cpu")
    monkeypatch.setattr("warnings.showwarning", None)
    lattice.write_gauge("field", system.gauge)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["outboard", "lattice", *line.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        assert ending.value.code == status, printed
        return json.loads(printed.out) if "--json" in line else printed.out + printed.err

    return run


def test_plaquette(outboard, system):
    assert outboard("plaquette field --json")["plaquette"] == system.gauge.plaquette()
    assert re.search(r"Device: cpu .*\nLattice: 4x4x4x6, periodic\nPlaquette: 0\.\d+", outboard("plaquette field"))


def test_pion_sums_the_twelve_solutions(outboard, system):
    sources = np.zeros((12, *system.size, 12), complex)
    sources[:, 1, 2, 3, 4] = np.eye(12)
    sources = sources.reshape(12, *system.eta.shape)
    psi = lattice.Dirac(system.gauge, **system.quark).solve(sources, tolerance=1e-13).psi
    assert max(residual(system.matrix, *pair) for pair in zip(psi, sources, strict=True)) < 2e-13
    result = outboard(f"pion {QUARK} --boundary periodic --source 1,2,3,4 --columns 5 --plot c.svg --json")
    assert result["correlator"] == pytest.approx((abs(psi) ** 2).sum((0, 2, 3, 4, 5, 6)), rel=1e-9)
    assert result["residual"] <= 1e-10 and result["iterations"] > 12 and min(result["effective_mass"]) > 0
    assert "<svg" in Path("c.svg").read_text()


def test_effective_masses_of_exact_states():
    t = np.arange(16)
    assert effective_mass(np.cosh(0.3 * ((t - 5) % 16 - 8)), 5, True) == pytest.approx(np.full(16, 0.3))
    masses = effective_mass(np.exp(-0.3 * abs(t - 5)) * (t % 15 > 0), 5, False)
    assert masses[1:14] == pytest.approx(np.full(13, 0.3)) and np.isnan(masses[[0, 14, 15]]).all()


def test_solve_takes_an_input_file_which_flags_override(outboard, system):
    np.save("eta.npy", system.eta)
    Path("run.in").write_text("[Dirac operator]\nkappa 0.1\ncsw 1.4\n[Solver 0]\nsolver CGNE\nres 1e-12\n")
    result = outboard(
        "solve field --input run.in --kappa 0.125 --source-file eta.npy -o psi.npy --precision half --json"
    )
    assert (result["solver"], result["precision"]) == ("cg", "half")
    assert residual(system.matrix, np.load("psi.npy"), system.eta) <= 1e-12


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("plaquette absent", 2, "cannot read absent"),
        ("plaquette .", 2, "not a regular file"),
        ("plaquette field --grid 2x1x1x1", 2, "needs 2 ranks"),
        ("pion field", 2, "--kappa"),
        (f"pion {QUARK} --source 1,2", 2, "4 numbers"),
        (f"pion {QUARK} --source 4,0,0,0", 2, "outside the lattice"),
        (f"pion {QUARK} --plot c.txt", 2, ".png"),
        (f"pion {QUARK} --max-iterations 3", 1, "no convergence"),
        (f"solve {QUARK} --source-file field", 2, "not a whole .npy"),
        (f"solve {QUARK} -o field", 2, "--force"),
        ("generate field", 2, "--force"),
        ("generate new --size 8x8x8x7", 2, "odd"),
        ("generate new --beta -1", 2, "beta"),
        ("bench --size 4096x4096x4096x4096", 2, "sites a rank"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(outboard, system, line, status, cause):
    assert cause in outboard(f"{line} --json", status)["error"]
    assert [path.name for path in Path().iterdir()] == ["field"]
    assert (lattice.read_gauge("field").links == system.links).all()


def test_generate_reproduces_the_published_plaquette(outboard):
    result = outboard("generate new --size 8x8x8x8 --beta 6.0 --sweeps 160 --overrelaxations 1 --json")
    # 0.5937 is for a large lattice; 8⁴ lies about 0.0005 above it.
    assert abs(result["plaquette"] - (0.5937 + 0.0005)) < 3 * result["error"] < 0.002
    assert outboard("plaquette new --json")["plaquette"] == pytest.approx(result["history"][-1], abs=1e-13)


def test_the_heat_bath_follows_the_strong_coupling_series():
    chain = lattice.generate((4, 4, 4, 4), 1.0, sweeps=200, overrelaxations=0, device="cpu")
    assert abs(chain.plaquette - (1 / 18 + 1 / 216)) < 3 * chain.error < 0.003


def test_bench(outboard, monkeypatch):
    monkeypatch.setattr("outboard.lattice.timing.CYCLED_BYTES", 10**6)
    monkeypatch.setattr("outboard.lattice.timing._STREAMED_BYTES", 10**6)
    result = outboard("bench --size 4x4x4x8 --precision single --columns 2 --seconds 0 --json")
    assert 0 < result["fastest"] <= result["ns_per_site"] <= result["slowest"]
    assert (result["bytes_per_site"], result["rounds"]) == (4 * (144 / 2 + 48), 5)
    assert "ns per site" in outboard("bench --size 4x4x4x4 --seconds 0")


def test_check_passes_and_can_fail(outboard, monkeypatch):
    assert outboard("check --precision half --compression 8 --solver gcr --json")["passed"]
    monkeypatch.setattr(check.reference, "PLANES", [(0, 1)])
    assert re.findall(r"^(\w+).*MISMATCH", outboard("check", status=1), re.MULTILINE) == ["operator", "residual"]


def test_the_c_example_solves_and_reports_errors(outboard, monkeypatch):
    flags = outboard("c-flags --json")
    strict = ["-Wall", "-Wextra", "-Werror", *flags["compile"]]
    subprocess.run(
        ["gcc", "-std=c89", "-pedantic", *strict, "-include", "outboard_lattice.h", "-xc", "-c", "/dev/null"],
        check=True,
    )
    subprocess.run(["gcc", *strict, ROOT / "examples/lattice_solve.c", "-o", "solve", *flags["link"]], check=True)
    done = subprocess.run("./solve", capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("exact")) == (0, 3), done.stdout + done.stderr
    monkeypatch.setenv("OUTBOARD_DEVICE", "cuda:99")
    done = subprocess.run("./solve", capture_output=True, text=True)
    assert done.returncode == 3 and re.fullmatch(r"error: .*cuda.*\n", done.stderr)
