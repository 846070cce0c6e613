"""Runs each benchmark beside its peer, and writes the tables and the chart of docs/performance.md: `make bench`.

Groups that are not named keep their stored results, and so does one that fails. A peer with no path is absent.
"""

import argparse
import datetime
import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import page
from measuring import Row, command

HERE = Path(__file__).resolve().parent
VERSION = 1
TITLES = {
    "qmc": "QMC", "vmc": "VMC", "neutron": "Neutrons", "mpi": "Neutrons on all cores", "start": "Neutron start-up",
    "translated": "Translated components",
    "lattice": "Dirac operator", "solve": "Lattice solve", "multigrid": "Lattice propagators",
    "npbench": "NumPy programs", "patterns": "Patterns", "loops": "Loop nests",
    "linalg": "Linear algebra", "overheads": "Overheads", "diagnostics": "Diagnostics",
}  # fmt: skip
# Scripts choose their threads, an installed package has bytecode, and a peer's OpenBLAS picks its best kernels.
UNSET = "OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE"
PEERS = {
    "miniqmc-double": "miniQMC's executables in double precision", "miniqmc-mixed": "and in mixed precision",
    "pyqmc": "a Python that has PyQMC", "mcstas": "where McStas is installed", "kokkos": "where Kokkos is installed",
    "openqcd": "folders with openQCD's time1 and time2", "openqcd-avx512": "and with those of its AVX-512 port",
    "ms4": "openQCD's ms4, for 16^4 on one rank", "dd-alpha-amg": "DD-alphaAMG's program",
    "npbench": "a checkout of NPBench", "jax": "a Python that has JAX",
    "numba": "a Python that has Numba", "large-binary": "a file for `outboard inspect`",
}  # fmt: skip


def scripts(o):
    """For each group, its scripts with their arguments."""

    def given(flag, paths):
        return [flag, *paths] if paths else []

    def size(full, tiny=""):
        return (f"--rounds 1 {tiny}" if o.tiny else full).split()

    cores = len(os.sched_getaffinity(0))
    builds = given("--double", o.miniqmc_double) + given("--mixed", o.miniqmc_mixed)
    qmc = ["miniqmc", *builds, "--precisions", "double", "mixed", "--tilings", "1 1 1" if o.tiny else "2 1 1"]
    npbench = ["npbench", *o.npbench, *given("--numba", o.numba), "--work", o.work, "--summary"]
    neutron = ["mcstas", *o.mcstas, "--work", o.work / "mcstas", "--compilers", *o.mcstas_compilers, "--start-up", 0]
    return {
        "qmc": [
            [*qmc, "--threads", 1, "--growth", *size("--rounds 5")],
            [*qmc, "--threads", cores, "--no-check", *size("--rounds 3", "--precisions mixed")],
            [*qmc, "--threads", 1, "--no-check", "--walkers-per-thread", 16, *size("--rounds 3")],
        ][: 2 if o.tiny else 3],
        "vmc": [
            ["qmc_speed", *o.pyqmc, "--work", o.work / "vmc", "--backends", *o.pyqmc_backends, "--growth"]
            + size("--rounds 3 --walkers 8000", "--walkers 20 --blocks 2"),
            ["qmc_solids", *given("--double", o.miniqmc_double), "--work", o.work / "solids"]
            + ["--cases", "silicon", "nio", "determinants"],
        ][: 1 if o.tiny else 2],
        "neutron": [[*neutron, "--cores", 1, "--growth", *size("--rounds 3", "--rays 5e4")]],
        "mpi": [[*neutron, "--cores", cores, "--instruments", "BNL_H8", *size("--rounds 3", "--rays 3e5")]],
        "start": [[*neutron, "--instruments", "--start-up", 1 if o.tiny else 3]],
        "translated": [[*neutron, "--start-up", 1, "--rounds", 3, "--translated"]] if o.mcstas and not o.tiny else [],
        "lattice": [
            ["openqcd", *o.openqcd, *given("--avx512", o.openqcd_avx512), "--ways", 1, *size("--rounds 15 --growth")]
        ],
        "solve": [
            [
                "lattice_solve",
                "--device",
                "cpu",
                "--work",
                o.work,
                "--kappa",
                0.131,
                "--threads",
                1,
                *size("--rounds 7", "--side 4"),
            ]
        ],
        "multigrid": [
            ["lattice_multigrid", *given("--ms4", o.ms4), *given("--dd-alpha-amg", o.dd_alpha_amg), "--work", o.work]
            + size("--rounds 1", "--side 4 --cases open")
        ],
        "npbench": [
            [*npbench, *given("--jax", o.jax), *size("--rounds 3", "--only gemver")],
            [*npbench, "--threads", cores, "--rounds", 1],
            [*npbench, "--preset", "M", "--rounds", 1],
        ][: 0 if not o.npbench else 1 if o.tiny else 3],
        "patterns": [
            ["patterns", *given("--kokkos", o.kokkos), *given("--numba", o.numba), "--build", o.work, "--growth"]
            + size("--rounds 9", "--side 64")
        ],
        "loops": [["loops", *given("--numba", o.numba), *size("--rounds 9", "--side 32")]],
        "linalg": [["linalg", "--threads", 1, "--growth", *size("--rounds 15", "--sizes 4")]],
        "overheads": [["overheads", *size("--rounds 7", "--compilations 0")]],
        "diagnostics": [
            ["toolchain_doctor", *size("--rounds 3", "--compiler=gcc")],
            ["toolchain_inspect", *(o.large_binary or [Path(sys.executable).resolve()]), *size("--rounds 5")],
            ["toolchain_trace", *size("--rounds 7")],
        ],
    }


def machine():
    return json.loads(command([sys.executable, HERE / "machine.py"]).output)


def measure(calls):
    """A group's results, or None if a script failed. Its peaks are the better of those before and after it."""
    before, rows = machine(), []
    for script, *arguments in calls:
        words = [sys.executable, HERE / f"{script}.py", *map(str, arguments), "--json"]
        variables = {name: value for name, value in os.environ.items() if name not in UNSET}
        variables["OPENBLAS_NUM_THREADS"] = "1"
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=variables) as process:
            for line in process.stdout:
                rows.append(Row.read(json.loads(line)))
                print(f"  {rows[-1]}", flush=True)
        if process.returncode:
            return None
    after = machine()["peaks"]
    peaks = {n: {key: max(rate, after[n][key]) for key, rate in peak.items()} for n, peak in before["peaks"].items()}
    return {"date": str(datetime.date.today()), **before, "peaks": peaks, "rows": list(map(asdict, rows))}


def stored(path):
    results = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"version": VERSION, "groups": {}}
    if results.get("version") != VERSION:
        sys.exit(f"{path} has version {results.get('version')}, not {VERSION}; delete it and run every group")
    return results["groups"]


def write(groups, options):
    groups, picture = {name: groups[name] for name in TITLES if name in groups}, options.page.with_suffix(".svg")
    results = json.dumps({"version": VERSION, "groups": groups}, ensure_ascii=False)
    groups = json.loads(results, parse_float=lambda text: float(f"{float(text):.5g}"))["groups"]
    results = json.dumps({"version": VERSION, "groups": groups}, ensure_ascii=False).replace('{"name"', '\n{"name"')
    options.results.write_text(results + "\n", encoding="utf-8")
    text = page.rewritten(options.page.read_text(encoding="utf-8"), groups, TITLES, picture.name)
    options.page.write_text(text, encoding="utf-8")
    picture.write_text(page.chart(groups), encoding="utf-8")


def existing(text):
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist; give no path for a peer that is absent")
    return Path(text).absolute()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", choices=[*TITLES, "none"], help="`none` only writes the page again")
    for name, meaning in PEERS.items():
        parser.add_argument(f"--{name}", nargs="*", type=existing, default=[], metavar="PATH", help=meaning)
    parser.add_argument("--mcstas-compilers", nargs="*", default=["gcc"])
    parser.add_argument("--pyqmc-backends", nargs="+", default=["pyscf"])
    parser.add_argument("--work", type=Path, default=HERE.parent / ".bench", help="keeps what is slow to prepare")
    parser.add_argument("--results", type=Path, default=HERE / "results.json")
    parser.add_argument("--page", type=existing, default=HERE.parent / "docs/performance.md")
    parser.add_argument("--tiny", action="store_true", help="a rehearsal, whose page and results go to --work")
    options = parser.parse_args()
    options.work = options.work.absolute()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.tiny:
        (options.work / "tiny.md").write_bytes(options.page.read_bytes())
        options.page, options.results = options.work / "tiny.md", options.work / "tiny.json"
    groups, failed = stored(options.results), []
    write(groups, options)
    for name, calls in scripts(options).items():
        if calls and (not options.only or name in options.only):
            began = time.monotonic()
            print(TITLES[name], flush=True)
            if group := measure(calls):
                write(groups := stored(options.results) | {name: group}, options)
            failed += [name] * (not group)
            print(f"  took {time.monotonic() - began:.0f} s", flush=True)
    if failed:
        sys.exit(f'These failed, and keep their stored rows: ONLY="{" ".join(failed)}"')


if __name__ == "__main__":
    main()
