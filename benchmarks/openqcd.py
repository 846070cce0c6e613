"""The Wilson-clover operator against openQCD's own timing programs, on the same cores.

Each FOLDER holds `time1` and `time2` from openQCD 2.4's devel/dirac, built for one process with -DAVX -DFMA3. openQCD
fixes the lattice and the threads when it is compiled; both are read from its log. The two codes take turns.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

import outboard as ob
from outboard.lattice import Dirac, timing

PROGRAMS = {"single": "time1", "double": "time2"}
TARGET, GOAL = 1.5, 3


def peer(folder, precision):
    """Its nanoseconds for a site, its lattice and its threads."""
    program = PROGRAMS[precision]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([folder.absolute() / program, "-bc", "3"], cwd=scratch, check=True, capture_output=True)
        log = Path(scratch, f"{program}.log").read_text()
    if "Using AVX and FMA3" not in log:
        raise SystemExit(f"{folder / program} was built without -DAVX -DFMA3")
    size = tuple(map(int, re.search(r"(\d+)x(\d+)x(\d+)x(\d+) lattice", log).groups()))
    threads = math.prod(size) // math.prod(map(int, re.search(r"(\d+)x(\d+)x(\d+)x(\d+) thread-local", log).groups()))
    return 1000 * float(re.search(r"([\d.]+) micro sec", log)[1]) / threads, size, threads


def spread(times):
    return f"{statistics.median(times):.0f} ({min(times):.0f} to {max(times):.0f})"


def compare(folder, precision, options):
    first, size, threads = peer(folder, precision)
    ob.set_threads(threads)
    gauge, theirs = timing.random_gauge(size, device="cpu"), [first]
    ways = [(precision, 1), (precision, 12), *[("half", 1), ("half", 12)] * (precision == "single")][: options.ways]
    diracs = [Dirac(gauge, **timing.COUPLINGS, precision=stored, columns=columns) for stored, columns in ways]
    watches, ours = [timing.Stopwatch(dirac, dirac.columns) for dirac in diracs], [[] for _ in ways]
    for turn in range(options.rounds):
        theirs += [peer(folder, precision)[0]] if turn else []
        for watch, times in zip(watches, ours, strict=True):
            times.append(statistics.median(watch() for _ in range(max(1, 2_000_000 // watch.sites))))
    rate = timing.memory_bandwidth(gauge.device)
    print(f"{'x'.join(map(str, size))}, {gauge.device.description}, reads {rate / 1e9:.1f} GB/s")
    print(f"  openQCD, {precision}: {spread(theirs)} ns per site")
    for dirac, times in zip(diracs, ours, strict=True):
        ratio, moved = (
            statistics.median(theirs) / statistics.median(times),
            timing.bytes_for_a_site(dirac, dirac.columns),
        )
        name, aim = ("target", TARGET) if dirac is diracs[0] else ("goal", GOAL)
        print(
            f"  {dirac.precision}, {dirac.compression} numbers, {dirac.columns} at a time: {spread(times)}; "
            f"{1e9 * moved / statistics.median(times) / rate:.0%} of the bandwidth; "
            f"{ratio:.2f} times as fast, {name} {aim}{'' if ratio >= aim else ' MISSED'}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--precisions", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ways", type=int, default=4, help="1 leaves out several columns and 16-bit storage")
    parser.add_argument("--cores", type=int, nargs="+", help="pin both codes to these")
    options = parser.parse_args()
    if options.cores:
        os.sched_setaffinity(0, options.cores)
    for folder in options.folders:
        for precision in options.precisions:
            compare(folder, precision, options)


if __name__ == "__main__":
    main()
