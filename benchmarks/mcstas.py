"""`outboard neutron run` beside McStas: the same instruments, rays and cores, in alternating runs.

mcrun compiles each instrument with its own flags, and with fast math under each compiler named; the fastest program is
the baseline. Its trace time is its wall time less that of a run of a few rays. On several cores it runs under MPI.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

CASES = {"BNL_H8": "lambda=2.36", "ILL_H16": "m=1", "templateSANS": "lambda=6", "templateDIFF": "lambda=1"}
FAST_MATH = "-O3 -march=native -flto -ffast-math -fno-finite-math-only -DNDEBUG -D_POSIX_SOURCE -std=c99 -w -lm"
FEW_RAYS = 100


def timed(command, folder, **variables):
    """Wall seconds, and standard output."""
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - start, done.stdout


def outboard(instrument, rays, *flags):
    run = [sys.executable, "-m", "outboard", "neutron", "run", instrument, CASES[instrument.stem], "--device", "cpu"]
    return [*run, "-n", rays, "-s", 1, "--no-output-files", "--json", *flags]


def mcrun(instrument, *flags):
    return ["mcrun", "-c", instrument.name, CASES[instrument.stem], "-n", FEW_RAYS, "--no-output-files", *flags]


def programs(instrument, compilers, cores, work):
    """McStas's builds, by a name for each. They are kept in `work`."""
    built = {}
    for compiler in [None, *compilers]:
        name = f"{Path(compiler).name}, fast math" if compiler else "mcrun's flags"
        folder = work / re.sub(r"\W+", "_", f"{instrument.stem} {name} {'mpi' * (cores > 1)}")
        built[name] = folder / f"{instrument.stem}.out"
        if not built[name].exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(instrument, folder)
            chosen = {"MCSTAS_CC_OVERRIDE": compiler, "MCSTAS_CFLAGS_OVERRIDE": FAST_MATH} if compiler else {}
            if cores > 1:  # the system's MPI does not link with conda's compiler or linker
                system = Path(shutil.which(compiler or "gcc"))
                chosen |= {"OMPI_CC": f"{system} -B{system.parent}"}
            timed(mcrun(instrument, *[f"--mpi={cores}"] * (cores > 1)), folder, **chosen)
    return built


def peer_seconds(program, rays, cores):
    command = [*["mpirun", "-np", cores] * (cores > 1), program, CASES[program.stem], "-s", 1000, "--no-output-files"]
    return timed([*command, "-n", rays], program.parent)[0] - timed([*command, "-n", FEW_RAYS], program.parent)[0]


def spread(rates):
    return f"{statistics.median(rates):.2f} ({min(rates):.2f} to {max(rates):.2f})"


def compare(instrument, options, cores):
    builds, rates = programs(instrument, options.compilers, cores, options.work), defaultdict(list)
    ours = outboard(
        instrument, options.rays, "--host-only" if options.host_only else "--strict-device", "--threads", cores
    )
    timed(ours, options.work)  # fills the kernel cache
    for _ in range(options.repeats):
        for name, program in builds.items():
            rates[name].append(options.rays / 1e6 / peer_seconds(program, options.rays, cores))
        rates[None].append(options.rays / 1e6 / json.loads(timed(ours, options.work)[1])["seconds"]["trace"])
    if not rates:
        return 1
    mine = rates.pop(None)
    best = max(rates, key=lambda name: statistics.median(rates[name]))
    ratio = statistics.median(mine) / statistics.median(rates[best])
    print(
        f"| {instrument.stem} | {cores} | {spread(mine)} | {spread(rates[best])} | {best} | {ratio:.1f} |", flush=True
    )
    return ratio


def start_up(instrument, repeats):
    seconds = defaultdict(list)
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(instrument, folder)
            seconds["mcrun -c"].append(timed(mcrun(instrument), folder)[0])
            for cache in ("cold", "warm"):
                command = outboard(instrument, FEW_RAYS)
                seconds[cache].append(timed(command, folder, OUTBOARD_CACHE_DIR=f"{folder}/cache")[0])
    print(f"\nSeconds for a whole run of {instrument.stem} with {FEW_RAYS} rays:")
    for name, samples in seconds.items():
        print(f"  {name}: {spread(samples)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where McStas is installed; it holds bin/mcrun")
    parser.add_argument("--work", type=Path, help="a folder in which to keep McStas's programs")
    parser.add_argument("--compilers", nargs="*", default=["gcc"])
    parser.add_argument("--instruments", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rays", type=lambda text: int(float(text)), default=2_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--start-up", type=int, default=3, metavar="REPEATS")
    parser.add_argument("--host-only", action="store_true", help="time the C path, which uses one core")
    options = parser.parse_args()
    prefix = options.prefix.absolute()
    resources = prefix / "share" / "mcstas" / "resources"
    os.environ |= {"MCSTAS": str(resources), "CONDA_PREFIX": str(prefix), "PATH": f"{os.environ['PATH']}:{prefix}/bin"}
    found = {name: next((resources / "examples").rglob(f"{name}.instr")) for name in CASES}
    with tempfile.TemporaryDirectory() as folder:
        options.work = (options.work or Path(folder)).absolute()
        print(f"Million source rays a second: median (least to most) of {options.repeats} runs of {options.rays:,}.\n")
        print("| Instrument | Cores | outboard | McStas | Its best build | Ratio |\n" + "| --- " * 6 + "|")
        for cores in options.cores if options.instruments else ():
            ratios = [compare(found[name], options, cores) for name in options.instruments]
            print(f"| Geometric mean | {cores} | | | | {statistics.geometric_mean(ratios):.1f} |")
    if options.start_up:
        start_up(found["BNL_H8"], options.start_up)


if __name__ == "__main__":
    main()
