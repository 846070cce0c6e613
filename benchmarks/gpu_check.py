"""Everything that needs a real GPU, in under ten minutes, as one report: `make gpu-check`.

It uses only the standard library, runs the checkout under this Python, and needs no network: packages that are missing
come from the wheels in a local folder. It goes on past a failure, and writes the report after each step.
"""

import argparse
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import Row

ROOT = Path(__file__).resolve().parent.parent
MODULES = {
    "numpy": "numpy", "typer": "typer", "rich": "rich", "elftools": "pyelftools", "zstandard": "zstandard",
    "lz4": "lz4", "platformdirs": "platformdirs", "filelock": "filelock", "pytest": "pytest", "xdist": "pytest-xdist",
    "mpmath": "mpmath", "h5py": "h5py", "scipy": "scipy", "lark": "lark",
}  # fmt: skip
BUDGET_SECONDS = 570
TRIAD_TARGET = 0.9  # of CuPy's rate
QMC_TARGET = 100 * 1.2e8  # miniQMC's offload version is published at 1.2e8, for 384 electrons on a P100
LATTICE_TARGET = 0.7  # of peak bandwidth, at 32^4
WALKER_BYTES = 5_000_000  # at 384 electrons in double precision, with its scratch
MOST_WALKERS = 4096  # several for each block that a large GPU runs at once
QMC_TESTS = "tests/qmc/test_workload.py", "tests/qmc/test_devices.py"  # the others need PySCF, and no GPU


class Failed(Exception):
    pass


class Check:
    def __init__(self, options, folder):
        self.options, self.folder, self.began = options, folder, time.monotonic()
        self.rows, self.logs, self.facts = [], [], {}
        path = os.pathsep.join([str(ROOT / "src"), str(folder / "site"), os.environ.get("PYTHONPATH", "")])
        self.environment = os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)}

    def python(self, *args, limit):
        """Standard output, if it succeeds within `limit` seconds and what is left of the budget."""
        limit = max(0, min(limit, BUDGET_SECONDS - (time.monotonic() - self.began)))
        command, pipes = [sys.executable, *map(str, args)], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, process_group=0, **pipes
        ) as run:
            try:
                output, errors = run.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                os.killpg(run.pid, signal.SIGKILL)
                raise Failed(f"stopped after {limit:.0f} s", "".join(run.communicate())) from None
            except KeyboardInterrupt:
                os.killpg(run.pid, signal.SIGKILL)
                raise
        if run.returncode:
            raise Failed(f"exit status {run.returncode}", output + errors)
        return output

    def step(self, name, action, *args):
        began = time.monotonic()
        try:
            verdict, details = action(*args)
        except Failed as failure:
            verdict, details = "FAILED", failure.args[0]
            self.logs += [f"## {name}", "", *(f"    {line}" for line in failure.args[1].splitlines()[-150:]), ""]
        self.rows.append(f"| {name} | {verdict} | {time.monotonic() - began:.0f} | {details} |")
        print(self.rows[-1], flush=True)
        title = f"# outboard on {self.facts.get('device', self.options.device)}"
        table = ["| Step | Verdict | Seconds | Result |", "| --- | --- | --- | --- |", *self.rows]
        self.options.report.write_text("\n".join([title, "", *table, "", *self.logs]), encoding="utf-8")

    def packages(self):
        missing = [name for module, name in MODULES.items() if not importlib.util.find_spec(module)]
        if missing:
            source = "--no-index", "--find-links", self.options.wheels.absolute()
            self.python(
                "-m", "pip", "install", "--quiet", *source, "--target", self.folder / "site", *missing, limit=90
            )
        return "ok", f"Python {sys.version.split()[0]}; from wheels: {', '.join(missing) or 'nothing'}"

    def share_of_peak(self, rate):
        if peak := self.facts.get("peak"):
            return f"{rate / 1e9:.3g} GB/s, {rate / peak:.0%} of peak bandwidth"
        measured = max(self.facts.get("rate", 0), self.facts.get("peer_rate", 0))
        return f"{rate / 1e9:.3g} GB/s" + (
            f", {rate / measured:.0%} of the best triad (peak unknown)" if measured else ""
        )

    def against(self, reached, target):
        return "rehearsed" if self.facts.get("slow") else "ok" if reached >= target else "MISSED"

    def triad(self):
        self.facts = json.loads(self.python(ROOT / "benchmarks/triad.py", "--device", self.options.device, limit=60))
        ratio = self.facts["rate"] / self.facts["peer_rate"]
        details = (
            f"{self.share_of_peak(self.facts['rate'])}; {ratio:.2f} of {self.facts['peer']}'s, target {TRIAD_TARGET}"
        )
        return self.against(ratio, TRIAD_TARGET), details

    def benchmark(self, name, *flags):
        rounds = "--rounds", 1 if self.facts.get("slow") else 5
        script = ROOT / f"benchmarks/{name}.py"
        output = self.python(script, "--device", self.options.device, *rounds, *flags, "--json", limit=60)
        return [Row.read(json.loads(line)) for line in output.splitlines()]

    def patterns(self):
        return "ok", "; ".join(f"{row.name}: {row.ours.text()}" for row in self.benchmark("patterns"))

    def linalg(self):
        rows = self.benchmark("linalg", *("--sizes", 4) * bool(self.facts.get("slow")))
        return "ok", "; ".join(f"{r.name}: {r.ours.text()}, {min(r.ratios.values()):.3g} times the host" for r in rows)

    def tests(self):
        paths, workers = [ROOT / path for path in self.options.tests], min(8, len(os.sched_getaffinity(0)))
        flags = "-q", "-p", "no:cacheprovider", "--tb=short", "-n", workers, "--only-device", self.options.device
        return "ok", self.python("-m", "pytest", *paths, *flags, limit=240).strip().splitlines()[-1]

    def qmc(self, *flags):
        command = "-m", "outboard", "qmc", "bench", "--device", self.options.device, "-t", "coarse", "--json"
        return json.loads(self.python(*command, *flags, limit=120))

    def qmc_check(self, *flags):
        result = self.qmc("--check", "-w", 2, *flags)
        worst = max(result["check"]["comparisons"], key=lambda c: c["error"] / c["tolerance"])
        return "ok", f"{result['electrons']} electrons; nearest its tolerance: {worst['name']}, {worst['error']:.1e}"

    def qmc_speed(self, precision):
        walkers = max(1, min(MOST_WALKERS, self.facts.get("free_memory", 0) * 2 // 3 // WALKER_BYTES))
        size = ("-w", 1, "-m", 0.22, "-n", 1) if self.facts.get("slow") else ("-w", walkers)
        result = self.qmc("--precision", precision, *size)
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

    def vmc(self):
        self.python("-m", "outboard", "qmc", "example", limit=30)
        size = ("--blocks", 32, "--steps", 2, "--equilibration", 8) if self.facts.get("slow") else ("--blocks", 128)
        flags = "--device", self.options.device, "--jastrow", "none", "--seed", 1, *size, "--json"
        result = json.loads(self.python("-m", "outboard", "qmc", "vmc", "water.chk", *flags, limit=120))
        score = abs(result["energy"] - result["scf_energy"]) / result["error"]
        return "ok" if score < 4 else "FAILED", (
            f"{result['energy']:.4f} ± {result['error']:.4f} hartree, {score:.1f} error bars from Hartree-Fock; "
            f"{result['walkers']} walkers at {result['walker_steps_per_second']:.3g} walker-steps per second"
        )

    def neutron(self):
        """The same seed must give the same rays as on `cpu`."""

        def run(device, rays):
            flags = "--device", device, "-n", rays, "-s", 1, "--strict-device", "--no-output-files", "--json"
            instrument = ROOT / "src/outboard/neutron/examples/monochromator.instr"
            return json.loads(self.python("-m", "outboard", "neutron", "run", instrument, *flags, limit=120))

        rays = 2000 if self.facts.get("slow") else 100_000
        ours, host = (run(device, rays)["monitors"] for device in (self.options.device, "cpu"))
        worst = max(abs(ours[name]["I"] - host[name]["I"]) / host[name]["I"] for name in host if host[name]["I"])
        details = f"monitors within {worst:.1e} of cpu's"
        if not self.facts.get("slow"):
            result = run(self.options.device, 1e8)
            details += f"; {result['rays'] / result['seconds']['trace']:.3g} source rays per second"
        return "ok" if worst < 1e-8 else "FAILED", details

    def lattice(self, command, *flags):
        words = "-m", "outboard", "lattice", command, "--device", self.options.device, "--json"
        return json.loads(self.python(*words, *flags, limit=120))

    def lattice_check(self, precision):
        storage = ("--precision", "half", "--compression", 8) if precision == "mixed" else ()
        size = "4x4x4x4" if self.facts.get("slow") else "8x4x4x6"
        rows = self.lattice("check", "--size", size, *storage)["comparisons"]
        return "ok", "; ".join(f"{row['name']} {row['error']:.1e}" for row in rows)

    def lattice_speed(self, precision):
        size = ("--size", "4x4x4x4", "--seconds", 0) if self.facts.get("slow") else ("--size", "32x32x32x32")
        result = self.lattice("bench", *size, "--precision", "single" if precision == "mixed" else precision)
        share = result["bandwidth"] / (self.facts.get("peak") or result["measured_bandwidth"])
        return self.against(share, LATTICE_TARGET), (
            f"{result['ns_per_site']:.3g} ns per site, with links of {result['compression']} numbers; "
            f"{self.share_of_peak(result['bandwidth'])}, target {LATTICE_TARGET:.0%}"
        )

    def run(self):
        self.step("Packages", self.packages)
        self.step("Triad", self.triad)
        self.step("Patterns", self.patterns)
        self.step("Linear algebra", self.linalg)
        for precision in self.options.precisions:
            self.step(
                f"QMC check, {precision}", self.qmc_check, "--precision", precision, *["-j"] * (precision == "mixed")
            )
            self.step(f"QMC speed, {precision}", self.qmc_speed, precision)
        self.step("VMC of water", self.vmc)
        self.step("Neutrons", self.neutron)
        for precision in self.options.precisions:
            self.step(f"Lattice check, {precision}", self.lattice_check, precision)
            self.step(f"Lattice speed, {precision}", self.lattice_speed, precision)
        self.step("Conformance", self.tests)
        return not any(verdict in row for row in self.rows for verdict in ("| FAILED |", "| MISSED |"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--wheels", type=Path, default=ROOT / ".whl")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument(
        "--tests",
        nargs="+",
        default=[
            "tests/conformance",
            "tests/algorithms",
            "tests/backends",
            *QMC_TESTS,
            "tests/lattice/test_devices.py",
        ],
    )
    parser.add_argument("--precisions", nargs="*", choices=["double", "mixed"], default=["double", "mixed"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="outboard-") as folder:
        passed = Check(options, Path(folder)).run()
    print(f"The report is in {options.report}.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
