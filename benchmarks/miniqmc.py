"""`outboard qmc bench` beside miniQMC: the same flags, walkers, threads and precision, in alternating runs.

Give it every build of miniQMC that you have; for each case the fastest is the baseline.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path


def run(command, threads):
    """Standard output, and the peak resident memory in MB."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as log,
    ):
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{output.read()}{log.read()}")
        return output.read(), usage.ru_maxrss * 1024 / 1e6


def peer(binary, flags, threads, precision):
    text, memory = run([binary, *flags], threads)
    orbitals, table = (int(re.search(rf"{name} = (\d+)", text)[1]) for name in ("splines", "coefficients size"))
    if table != orbitals * 40**3 * (8 if precision == "double" else 4):
        sys.exit(f"{binary} is not a {precision}-precision build")
    return float(re.search(r"Total throughput .* = (\S+)", text)[1]), memory


def ours(flags, threads, precision, *more):
    command = [sys.executable, "-m", "outboard", "qmc", "bench", "--device", "cpu", "--precision", precision, "--json"]
    text, memory = run([*command, *flags, *more], threads)
    return json.loads(text)["throughput"]["total"], memory


def spread(samples):
    rates = [rate / 1e9 for rate, _ in samples]
    return f"{statistics.median(rates):.2f} ({min(rates):.2f} to {max(rates):.2f})"


def median(samples):
    return statistics.median(rate for rate, _ in samples)


def compare(binaries, precision, tiling, threads, walkers, repeats):
    flags, samples = ["-g", tiling, "-w", str(walkers), "-t", "coarse"], defaultdict(list)
    for _ in range(repeats):
        for binary in binaries:
            samples[binary].append(peer(binary.absolute(), flags, threads, precision))
        samples[None].append(ours(flags, threads, precision))
    mine = samples.pop(None)
    best = max(samples.values(), key=median)
    memory = " | ".join(f"{max(peak for _, peak in each):.0f}" for each in (mine, best))
    rates = f"{spread(mine)} | {spread(best)} | {median(mine) / median(best):.2f}"
    print(f"| {tiling} | {precision} | {threads} | {walkers} | {rates} | {memory} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for precision in ("double", "mixed"):
        parser.add_argument(f"--{precision}", nargs="+", type=Path, default=[], metavar="MINIQMC")
    parser.add_argument("--tilings", nargs="+", default=["2 1 1", "1 1 1", "2 2 1"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--walkers-per-thread", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    builds = {precision: binaries for precision in ("double", "mixed") if (binaries := getattr(options, precision))}
    if not builds:
        parser.error("name miniQMC's executable with --double, --mixed or both")
    for precision in builds:  # checks the answer, and fills the kernel cache
        ours(["-t", "coarse"], 1, precision, "--check")
    print(f"Total throughput / 1e9: median (least to most) of {options.repeats} runs. Peak memory in MB.\n")
    print("| -g | Precision | Threads | Walkers | outboard | miniQMC | Ratio | outboard MB | miniQMC MB |")
    print("| --- " * 9 + "|")
    for tiling in options.tilings:
        for precision, binaries in builds.items():
            for threads in options.threads:
                compare(binaries, precision, tiling, threads, threads * options.walkers_per_thread, options.repeats)


if __name__ == "__main__":
    main()
