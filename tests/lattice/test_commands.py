"""`outboard lattice`, run in this process, so that kernels compile once."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lattice.oracle import Field, random_angles, random_links, residual, times

from outboard import lattice
from outboard.cli.main import main
from outboard.lattice.measure import check
from outboard.lattice.measure.correlator import effective_mass

ROOT = Path(__file__).parents[2]
QUARK = "field --kappa 0.125 --csw 1.4"
SMALL = "--size 4x4x4x4 --beta 5.5 --sweeps 4"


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


def test_measure_averages_draws_and_resumes(outboard, system):
    lattice.write_gauge("other.lime", lattice.Gauge(random_links(system.size, seed=7)))
    line = f"measure {QUARK} -o m.h5 --momentum 0,0,1 --second-kappa 0.125 --plot m.svg"
    assert "One field, so there are no errors" in outboard(line)
    result = outboard(f"{line} other.lime --json")
    pions = [outboard(f"pion {name} --kappa 0.125 --csw 1.4 --json")["correlator"] for name in ("field", "other.lime")]
    assert (result["files"], result["measured"]) == (["field", "other.lime"], ["other.lime"])
    assert result["correlators"]["g5"]["value"][0] == pytest.approx(np.mean(pions, 0), rel=1e-8)
    assert result["correlators"]["g5"]["error"][0] == pytest.approx(abs(np.subtract(*pions)) / 2, rel=1e-5)
    assert re.search(r"\n   2  \S+ ± \S+ +\S+ ± \S+ +\S+ ± ", outboard(line)) and "PCAC" in Path("m.svg").read_text()


def test_measure_replaces_only_its_own_plot(outboard):
    line = f"measure {QUARK} -o m.h5 --plot"
    outboard(f"{line} m.svg")
    for name in ("paper.pdf", "m.svg"):
        Path(name).write_text("mine")
        assert "is no plot of m.h5" in outboard(f"{line} {name} --json", 2)["error"]
        assert Path(name).read_text() == "mine"


def test_measure_states_its_settings_and_names_the_flags_that_differ(outboard):
    line = f"measure {QUARK} -o m.h5 --smear-sink 1 --momentum 0,0,1 --second-kappa"
    text = outboard(f"{line} 0.11 --plot m.svg")
    assert re.search(r"Antiquark: kappa 0.11, .*\n.*not smeared\nSink: .* width of 1,.*\nMomenta: 0,0,0 0,0,1", text)
    assert outboard(f"{line} 0.11 --json")["pcac_mass"]["value"] == [None] * 4
    assert "--second-kappa 0.11, not 0.12; --rho 0.1, not 0.05." in outboard(f"{line} .12 --rho .05 --json", 2)["error"]
    assert "with cA -0.1" in outboard(f"measure {QUARK} -o plain.h5 --ca -0.1")


def test_a_solver_for_quda_runs_as_ours_and_another_methods_limit_is_dropped(outboard):
    Path("run.in").write_text("[Solver]\nsolver QUDA\nmaxiter 2\ntol 1e-12\n[Solver 1]\nsolver SAP_GCR\nnmx 2\n")
    assert outboard(f"solve {QUARK} --input run.in --solver-section 1 --solver cg --json")["iterations"] > 2
    Path("run.in").write_text("[Solver]\nsolver QUDA\nmaxiter 2\ntol 1e-12\n")
    text = outboard(f"solve {QUARK} --input run.in")
    assert re.search("warning: run.in:2: .* in QUDA's place", text)
    assert float(re.search(r"residual (\S+)", text)[1]) <= 1e-12
    assert "QUDA" not in outboard("flow field --input run.in --time 0.04")


def test_flow_and_convert(outboard, system):
    assert outboard("convert field copy.ildg --json")["format"] == "ildg"
    result = outboard("flow copy.ildg --time 0.1 -o smooth --json")
    assert result["times"][-1] == 0.1 and result["energy"] == lattice.wilson_flow(system.gauge, 0.1).energy.tolist()
    assert lattice.read_gauge("smooth").plaquette() > system.gauge.plaquette() and "No t0" in outboard("flow field")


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


def test_an_input_files_group_source_and_norm_are_obeyed_and_stated(outboard, system):
    angles = random_angles(system.size)
    lattice.write_gauge("both", lattice.Gauge(system.links, angles))
    Path("run.in").write_text(
        "[Gauge group]\ngauge U(1)\n[Flavour 0]\nkappa 0.1\nqhat 2\ncsw 0.9\n[Source fields]\nx0 3\nnsrc 4\n"
        "[Solver 0]\nistop 1\nres 1e-6\n"
    )
    matrix = Field(lattice.Gauge.unit(system.size).links, angles).matrix(kappa=0.1, charge=2, u1csw=0.9)
    result, point = outboard("solve both --input run.in -o psi.npy --json"), np.zeros_like(system.eta)
    point[3, 0, 0, 0, 0, 0] = 1
    assert residual(matrix, np.load("psi.npy"), point) <= 1e-6
    stated = {"kappa": 0.1, "csw": 0, "u1csw": 0.9, "charge": 2, "cf": None, "source": [3, 0, 0, 0], "norm": "uniform"}
    stated |= {"gauge_group": "U(1)", "boundary": "periodic", "cstar": 0}
    assert {key: result[key] for key in stated} == stated
    np.save("eta.npy", system.eta)
    text = outboard("solve both --input run.in --source-file eta.npy -o psi.npy --force")
    assert re.search(r"gauge group U\(1\)\nOperator: kappa 0.1, csw 0.0, .*charge 2, u1csw 0.9\n", text)
    missed = times(matrix, np.load("psi.npy")) - system.eta
    assert np.linalg.norm(missed) <= 1e-6 * np.linalg.norm(system.eta, axis=(4, 5)).max()


def test_a_u1_field_needs_a_charge_which_may_be_0(outboard, system):
    charged = lattice.Gauge(system.links, random_angles(system.size))
    lattice.write_gauge("field", charged)
    assert "give --charge" in outboard(f"solve {QUARK} --json", 2)["error"]
    np.save("eta.npy", system.eta)
    assert outboard(f"solve {QUARK} --charge 0 --source-file eta.npy -o psi.npy --json")["charge"] == 0
    assert residual(system.matrix, np.load("psi.npy"), system.eta) <= 1e-10
    with pytest.raises(ValueError, match="needs a charge"):
        lattice.Dirac(system.gauge, **system.quark).changed(charged)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("plaquette absent", 2, "cannot read absent"),
        ("plaquette .", 2, "not a regular file"),
        ("plaquette field --grid 2x1x1x1", 2, "needs 2 ranks"),
        ("pion field", 2, "--kappa"),
        (f"pion {QUARK} --source 1,2", 2, "4 whole numbers"),
        (f"pion {QUARK} --source 4,0,0,0", 2, "outside the lattice"),
        (f"pion {QUARK} --plot c.txt", 2, ".png"),
        (f"pion {QUARK} --max-iterations 3", 1, "no convergence"),
        (f"solve {QUARK} --source-file field", 2, "not a whole .npy"),
        (f"solve {QUARK} -o field --force", 2, "both a gauge field and the output"),
        (f"solve {QUARK} -o psi --format hdf5", 2, "npy, openqcd"),
        (f"measure {QUARK} absent -o m.h5", 2, "cannot read absent"),
        (f"measure {QUARK} -o field", 2, "both a gauge field and the output"),
        (f"measure {QUARK} -o m.h5 --hits 4", 2, "only stochastic"),
        (f"measure {QUARK} -o m.h5 --momentum 0.5,0,0", 2, "3 whole numbers"),
        (f"measure {QUARK} -o m.h5 --second-kappa 0", 2, "--second-kappa is 0"),
        (f"measure {QUARK} -o m.h5 --second-charge 1", 2, "for the antiquark, the charge is 1"),
        ("convert field a.nersc", 2, "a format that is not written"),
        ("flow field -o a.NERSC", 2, "a format that is not written"),
        ("generate a.nersc", 2, "a format that is not written"),
        (f"measure {QUARK} -o m.h5 --smear-sink -1", 2, "width"),
        (f"measure {QUARK} -o m.h5 --flow-time -1", 2, "flow time"),
        ("flow field --step 0.5", 2, "at most 0.1"),
        ("convert field ./field", 2, "both a gauge field and the output"),
        ("plaquette field --boundary antiperiodic", 2, "already makes quarks antiperiodic"),
        ("generate field", 2, "--force"),
        ("generate new --size 8x8x8x7", 2, "odd"),
        ("generate new --beta -1", 2, "beta"),
        ("generate new --start field", 2, "give --beta"),
        ("generate new --start field --beta 6 --size 4x4x4x4", 2, "its lattice is 4x4x4x6"),
        (f"pion {QUARK} --flavour 1", 2, "give --input"),
        ("bench --size 4096x4096x4096x4096", 2, "sites a rank"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(outboard, system, line, status, cause):
    assert cause in outboard(f"{line} --json", status)["error"]
    assert [path.name for path in Path().iterdir()] == ["field"]
    assert (lattice.read_gauge("field").links == system.links).all()


@pytest.mark.parametrize("line", [f"solve {QUARK} -o", "convert field"])
def test_another_file_is_not_replaced_without_force(outboard, line):
    Path("old").write_text("kept")
    assert "--force" in outboard(f"{line} old --json", 2)["error"]
    assert Path("old").read_text() == "kept"


def test_generate_reproduces_the_published_plaquette(outboard):
    result = outboard("generate new --size 8x8x8x8 --beta 6.0 --sweeps 160 --overrelaxations 1 --seed 0 --json")
    # 0.5937 is for a large lattice; 8⁴ lies about 0.0005 above it.
    assert abs(result["plaquette"] - (0.5937 + 0.0005)) < 3 * result["error"] < 0.002
    assert outboard("plaquette new --json")["plaquette"] == pytest.approx(result["history"][-1], abs=1e-13)


def test_a_default_seed_is_fresh_and_stored_and_repeats_its_field(outboard):
    text, other = outboard(f"generate a {SMALL}"), outboard(f"generate b {SMALL} --json")
    seed = json.loads(Path("a.chain.json").read_text())["seed"]
    outboard(f"generate c {SMALL} --seed {seed}")
    assert f"seed {seed}" in text and other["seed"] != seed
    assert Path("c").read_bytes() == Path("a").read_bytes() != Path("b").read_bytes()


def test_a_chain_continues_from_its_field_and_never_reuses_random_numbers(outboard):
    whole = outboard(f"generate whole {SMALL} --seed 3 --sweeps 8 --json")
    outboard(f"generate half {SMALL} --seed 3")
    rest = outboard("generate rest --start half --seed 3 --sweeps 4 --json")
    assert (rest["beta"], rest["history"]) == (5.5, whole["history"][4:])
    assert Path("rest").read_bytes() == Path("whole").read_bytes()
    # With no record, the same numbers on the same sweeps would pull any two starts together.
    ends = [lattice.generate(start=lattice.read_gauge(name), beta=0.01, seed=3, sweeps=1) for name in ("half", "rest")]
    assert abs(np.vdot(*(end.gauge.links for end in ends))) < 0.1 * 3 * 4 * 4**4
    Path("half").write_bytes(Path("field").read_bytes())
    assert "give --beta" in outboard("generate new --start half --json", 2)["error"]


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(outboard):
    dies = iter([False, True])
    with pytest.raises(SystemExit):
        lattice.generate((4,) * 4, 5.5, output="cut", checkpoint_seconds=0, advance=lambda: next(dies) and sys.exit())
    saved = Path("cut.checkpoint").read_bytes()
    assert not Path("cut").exists()
    for flags in ("--beta 6", "--seed 1", "--sweeps 1", "--start field --size 4x4x4x6"):
        assert "--size 4x4x4x4 --beta 5.5" in outboard(f"generate cut {SMALL} {flags} --json", 2)["error"]
    assert Path("cut.checkpoint").read_bytes() == saved
    resumed = outboard(f"generate cut {SMALL} --json")
    whole = outboard(f"generate whole {SMALL} --seed {resumed['seed']} --json")
    assert (resumed["resumed_sweeps"], resumed["history"]) == (2, whole["history"])
    assert Path("cut").read_bytes() == Path("whole").read_bytes() and not Path("cut.checkpoint").exists()
    for damaged in (saved[:-1], saved[:99] + bytes([saved[99] ^ 1]) + saved[100:], b""):
        Path("new.checkpoint").write_bytes(damaged)
        assert re.match("new.checkpoint is .*--force", outboard(f"generate new {SMALL} --json", 2)["error"])
    assert outboard(f"generate new {SMALL} --force --json")["resumed_sweeps"] == 0


def test_the_heat_bath_follows_the_strong_coupling_series():
    chain = lattice.generate((4, 4, 4, 4), 1.0, sweeps=200, overrelaxations=0, seed=0, device="cpu")
    assert abs(chain.plaquette - (1 / 18 + 1 / 216)) < 3 * chain.error < 0.003


def test_bench(outboard, monkeypatch):
    monkeypatch.setattr("outboard.lattice.measure.timing.CYCLED_BYTES", 10**6)
    monkeypatch.setattr("outboard.lattice.measure.timing._STREAMED_BYTES", 10**6)
    monkeypatch.setattr("outboard.lattice.measure.timing._timed", lambda device, work: (work(), 0.5)[1])
    result = outboard("bench --size 4x4x4x8 --precision single --columns 2 --seconds 0 --json")
    sites = 6 * 2 * 512  # six pairs of fields, with two columns each, make a megabyte
    assert (result["ns_per_site"], result["gflops"]) == pytest.approx((0.5e9 / sites, 1920 * sites / 0.5e9))
    assert (result["bytes_per_site"], result["rounds"]) == (4 * (144 / 2 + 48), 5)
    assert "ns per site" in outboard("bench --size 4x4x4x4 --seconds 0")


def test_check_passes_and_can_fail(outboard, monkeypatch):
    assert outboard("check --precision half --compression 18 --solver gcr --json")["passed"]
    monkeypatch.setattr(check.reference, "PLANES", [(0, 1)])
    assert re.findall(r"^(\w+).*MISMATCH", outboard("check", status=1), re.MULTILINE) == ["operator", "residual"]


def test_a_program_of_version_1_runs_with_its_own_header_and_with_todays(outboard):
    """Its own header stands for a binary that was built then. Never change the files in `stored`."""
    flags, stored = outboard("c-flags --json"), Path(__file__).with_name("stored")
    for headers in ([f"-I{stored}"], []):
        building = [*headers, *flags["compile"], stored / "program.c", "-o", "program", *flags["link"], "-lm"]
        subprocess.run(["gcc", "-Wall", "-Werror", *building], check=True)
        done = subprocess.run("./program", capture_output=True, text=True)
        *solves, refusal = done.stdout.splitlines()
        assert np.loadtxt(solves) == pytest.approx(np.loadtxt(stored / "program.txt"), rel=1e-9), done.stderr
        assert refusal.startswith("2 the link at") and "not the conjugate of its mirror image" in refusal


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
