"""The steps of `make gpu-check`, part by part. Each gives its verdict and what it found."""

import json
import os
from functools import partial
from pathlib import Path

from measuring import Row

ROOT = Path(__file__).resolve().parent.parent
TRIAD_TARGET = 0.9  # of CuPy's rate
QMC_TARGET = 100 * 1.2e8  # miniQMC's offload version is published at 1.2e8, for 384 electrons on a P100
LATTICE_TARGET = 0.7  # of peak bandwidth, at 32^4
MOST_MULTIGRID_ITERATIONS = 40  # twice those of cpu
WALKER_BYTES = 5_000_000  # at 384 electrons in double precision, with its scratch
MOST_WALKERS = 4096  # several for each block that a large GPU runs at once
LANGUAGE_TESTS = [
    *("tests/conformance", "tests/backends"),
    *("tests/compiler/test_random_kernels.py", "tests/compiler/test_random_array_programs.py"),
]
APPLICATION_TESTS = [  # their other tests need PySCF or McStas
    *("tests/algorithms", "tests/test_examples.py"),
    *("tests/qmc/test_workload.py", "tests/qmc/test_devices.py", "tests/lattice/test_devices.py"),
    *("tests/neutron/test_tracer.py", "tests/neutron/test_translation.py", "tests/neutron/test_recording.py"),
]


class Steps:
    """`python` runs a program with a limit in seconds, and gives its output."""

    def __init__(self, options, python):
        self.options, self.python, self.facts = options, python, {}

    @property
    def is_rehearsal(self):
        return self.facts.get("slow", False)

    def parts(self):
        def in_each_precision(**steps):
            each = self.options.precisions
            return {f"{name.replace('_', ' ')}, {p}": partial(step, p) for p in each for name, step in steps.items()}

        benchmarks = {"Launches": self.launches, "Patterns": self.patterns, "Linear algebra": self.linalg}
        benchmarks["Array programs"] = self.array_programs
        runs = {"VMC of water": self.water, "VMC of silicon": self.silicon}
        return {
            "tests": {"Tests": partial(self.tests, LANGUAGE_TESTS)},
            "applications": {"Tests of the applications": partial(self.tests, APPLICATION_TESTS)},
            "kernels": {"Triad": self.triad, **benchmarks},
            "qmc": in_each_precision(QMC_check=self.qmc_check, QMC_speed=self.qmc_speed) | runs,
            "neutron": {f"Neutrons, {name}": partial(self.neutron, name) for name in ("monochromator", "vanadium")},
            "lattice": in_each_precision(Lattice_check=self.lattice_check, Lattice_speed=self.lattice_speed)
            | {"Multigrid": self.multigrid},
        }

    def device(self):
        self.facts = json.loads(self.python(ROOT / "benchmarks/triad.py", "--device", self.options.device, "--facts"))
        peak = f"; peak bandwidth {self.facts['peak'] / 1e9:,.0f} GB/s" * bool(self.facts["peak"])
        return "ok", self.facts["device"] + peak

    def outboard(self, *words, device=None):
        return json.loads(self.python("-m", "outboard", *words, "--device", device or self.options.device, "--json"))

    def share_of_peak(self, rate):
        peak = self.facts.get("peak")
        return f"{rate / 1e9:,.0f} GB/s" + (f", {rate / peak:.0%} of peak bandwidth" if peak else "")

    def against(self, reached, target):
        return "rehearsed" if self.is_rehearsal else "ok" if reached >= target else "MISSED"

    def tests(self, usual):
        paths, workers = [ROOT / path for path in self.options.tests or usual], min(16, len(os.sched_getaffinity(0)))
        flags = "-q", "-p", "no:cacheprovider", "--tb=short", "-n", workers, "--only-device", self.options.device
        return "ok", self.python("-m", "pytest", *paths, *flags, limit=540).strip().splitlines()[-1]

    def triad(self):
        found = json.loads(self.python(ROOT / "benchmarks/triad.py", "--device", self.options.device))
        ratio = found["rate"] / found["peer_rate"]
        details = f"{self.share_of_peak(found['rate'])}; {ratio:.2f} of {found['peer']}'s, target {TRIAD_TARGET}"
        return self.against(ratio, TRIAD_TARGET), details

    def benchmark(self, name, *flags):
        script, rounds = ROOT / f"benchmarks/{name}.py", 1 if self.is_rehearsal else 5
        output = self.python(script, "--device", self.options.device, "--rounds", rounds, *flags, "--json")
        return [Row.read(json.loads(line)) for line in output.splitlines()]

    def launches(self):
        rows = self.benchmark("gpu_launches")
        return self.against(all("MISSED" not in row.verdict for row in rows), 1), "; ".join(map(str, rows))

    def patterns(self):
        return "ok", "; ".join(f"{row.name}: {row.ours.text()}" for row in self.benchmark("patterns"))

    def linalg(self):
        rows = self.benchmark("linalg", *("--sizes", 4) * self.is_rehearsal)
        return "ok", "; ".join(f"{r.name}: {r.ours.text()}, {min(r.ratios.values()):.3g} times the host" for r in rows)

    def array_programs(self):
        rows = self.benchmark("array_programs", *("--side", 12) * self.is_rehearsal)
        return "ok", "; ".join(f"{row.name}: {row.ours.text()}, {row.ratios['NumPy']:.3g} times NumPy" for row in rows)

    def qmc_check(self, precision):
        flags = "--check", "-w", 2, "--precision", precision, *["-j"] * (precision == "mixed")
        result = self.outboard("qmc", "bench", "-t", "coarse", *flags)
        worst = max(result["check"]["comparisons"], key=lambda c: c["error"] / c["tolerance"])
        return "ok", f"{result['electrons']} electrons; nearest its tolerance: {worst['name']}, {worst['error']:.1e}"

    def qmc_speed(self, precision):
        walkers = max(1, min(MOST_WALKERS, self.facts.get("free_memory", 0) * 2 // 3 // WALKER_BYTES))
        size = ("-w", 1, "-m", 0.22, "-n", 1) if self.is_rehearsal else ("-w", walkers)
        result = self.outboard("qmc", "bench", "-t", "coarse", "--precision", precision, *size)
        counts, seconds, throughput = result["counts"], result["seconds"], result["throughput"]["total"]
        points = counts["moves"] + counts["quadrature_points"] + result["walkers"] * result["electrons"]
        table_bytes = points * 64 * result["electrons"] // 2 * (8 if precision == "double" else 4)
        phases = ", ".join(
            f"{name} {seconds[name]:.3g} s" for name in ("initialization", "diffusion", "pseudopotential")
        )
        return self.against(throughput, QMC_TARGET), (
            f"total throughput {throughput:.3g}, target {QMC_TARGET:.3g}; {result['walkers']} walkers; {phases}; "
            f"table reads, cached or not, at {self.share_of_peak(table_bytes / seconds['total'])}"
        )

    def vmc(self, checkpoint, blocks):
        """With no Jastrow, the energy must be Hartree-Fock's."""
        size = (32, "--steps", 2, "--equilibration", 8) if self.is_rehearsal else (blocks,)
        result = self.outboard(
            "qmc", "vmc", checkpoint, "-o", "vmc", "--jastrow", "none", "--seed", 1, "--blocks", *size
        )
        score = abs(result["energy"] - result["scf_energy"]) / result["error"]
        return "ok" if score < 4 else "FAILED", (
            f"{result['energy']:.4f} ± {result['error']:.4f} hartree, {score:.1f} error bars from Hartree-Fock; "
            f"{result['walkers']} walkers at {result['walker_steps_per_second']:.3g} walker-steps per second"
        )

    def water(self):
        return self.vmc(ROOT / "src/outboard/qmc/water.chk", 128)

    def silicon(self):
        """Two primitive cells, with the ccECP and a minimal basis, from PySCF's RHF."""
        return self.vmc(ROOT / "benchmarks/silicon.chk", 32)

    def neutron(self, name):
        """The same seed must give the same rays as on `cpu`."""

        def run(rays, device=None):
            flags = "-n", rays, "-s", 1, "--strict-device", "--no-output-files"
            return self.outboard(
                "neutron", "run", ROOT / f"src/outboard/neutron/examples/{name}.instr", *flags, device=device
            )

        ours, host = (run(2000 if self.is_rehearsal else 100_000, device)["monitors"] for device in (None, "cpu"))
        worst = max(abs(ours[name]["I"] - host[name]["I"]) / host[name]["I"] for name in host if host[name]["I"])
        details = f"monitors within {worst:.1e} of cpu's"
        if not self.is_rehearsal:
            result = [run(5e8) for _ in ("to tune", "to time")][-1]
            details += f"; {result['rays'] / result['seconds']['trace']:.3g} source rays per second"
        return "ok" if worst < 1e-8 else "FAILED", details

    def lattice_check(self, precision):
        storage = ("--precision", "half", "--compression", 8) if precision == "mixed" else ()
        result = self.outboard("lattice", "check", "--size", "4x4x4x4" if self.is_rehearsal else "8x4x4x6", *storage)
        return "ok", "; ".join(f"{row['name']} {row['error']:.1e}" for row in result["comparisons"])

    def lattice_speed(self, precision):
        size = ("4x4x4x4", "--seconds", 0) if self.is_rehearsal else ("32x32x32x32",)
        storage = "--precision", "single" if precision == "mixed" else precision
        result = self.outboard("lattice", "bench", "--size", *size, *storage)
        share = result["bandwidth"] / (self.facts.get("peak") or result["measured_bandwidth"])
        return self.against(share, LATTICE_TARGET), (
            f"{result['ns_per_site']:.3g} ns per site, with links of {result['compression']} numbers; "
            f"{self.share_of_peak(result['bandwidth'])}, target {LATTICE_TARGET:.0%}"
        )

    def multigrid(self):
        """A solve checks its own residual, so what can go wrong unseen is a stall, or many iterations."""
        size, sweeps = ("4x4x4x4", 2) if self.is_rehearsal else ("24x24x24x24", 50)
        field = "quenched.cnfg"
        self.outboard("lattice", "generate", field, "--size", size, "--sweeps", sweeps, "--seed", 0, "--force")
        if self.is_rehearsal:
            words, sources, methods = ("solve", field, "--kappa", 0.12, "--vectors", 4), 1, ["multigrid"]
        else:
            words, sources = ("pion", field, "--kappa", 0.1342, "--csw", 1.769), 12
            methods = ["multigrid", "bicgstab"] * 2  # the first turns tune the launches
        found = {method: self.outboard("lattice", *words, "--solver", method) for method in methods}
        is_sound = found["multigrid"]["solver"] == "multigrid"
        is_sound &= found["multigrid"]["iterations"] <= MOST_MULTIGRID_ITERATIONS * sources
        return "ok" if is_sound else "FAILED", "; ".join(
            f"{each['solver']}: {each['iterations'] / sources:.0f} iterations a source, {each['seconds']:.3g} s with "
            f"{each['setup_seconds']:.3g} s of set-up, residual {each['residual']:.1e}"
            for each in found.values()
        )
