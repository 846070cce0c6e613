"""The Wilson-clover operator against openQCD's own timing programs, on the same cores. A time is for one site.

Each FOLDER holds `time1` and `time2` from openQCD 2.4's devel/dirac, built for one process with -DAVX -DFMA3. openQCD
fixes the lattice and the threads when it is compiled; both are read from its log. Folders after --avx512 hold the same
programs from the port of openQCD 1.6 to AVX-512, which has no threads.
"""

import math
import os
import re
import statistics
import tempfile
from functools import partial
from pathlib import Path

from measuring import Row, alternate, command, parser_for, report

import outboard as ob
from outboard.lattice import Dirac
from outboard.lattice.measure import timing

PROGRAMS = {"single": "time1", "double": "time2"}
TARGET, GOAL = 1.5, 3
SIDES_WITHOUT_A_PEER = 8, 16
COUPLINGS = timing.COUPLINGS | {"theta": (0.35, -1.25, 0.78)}  # those of time1 and time2
SECONDS = 0.4  # of one turn


def peer(folder, precision, is_port=False):
    """Its seconds for a site, its lattice and its threads."""
    program = PROGRAMS[precision]
    with tempfile.TemporaryDirectory() as scratch:
        command([folder.absolute() / program, "-bc", "3"], scratch)
        log = Path(scratch, f"{program}.log").read_text()
    if is_port and not re.search(rb"deo_(dble_)?avx512", (folder / program).read_bytes()):  # its log does not say
        raise SystemExit(f"{folder / program} was built without -DAVX512, or stripped")
    if not is_port and "Using AVX and FMA3" not in log:
        raise SystemExit(f"{folder / program} was built without -DAVX -DFMA3")
    size = tuple(map(int, re.search(r"(\d+)x(\d+)x(\d+)x(\d+) lattice", log).groups()))
    share = re.search(r"(\d+)x(\d+)x(\d+)x(\d+) thread-local", log)
    threads = math.prod(size) // math.prod(map(int, share.groups())) if share else 1
    return 1e-6 * float(re.search(r"([\d.]+) micro sec", log)[1]) / threads, size, threads


def ours(watch):
    """A mean over a stretch of time, as theirs is."""
    times = []
    while sum(times) * watch.sites < SECONDS:
        times.append(1e-9 * watch())
    return statistics.mean(times)


def growth(dirac, watch):
    size = dirac.gauge.size
    gauge = timing.random_gauge((5 * size[0], 2 * size[1], *size[2:]), device="cpu")
    storage = {"precision": dirac.precision, "compression": dirac.compression}
    larger = timing.Stopwatch(Dirac(gauge, **COUPLINGS, **storage), 1)
    times = alternate({1: partial(ours, watch), 10: partial(ours, larger)}, 3)
    return 10 * times[10].median / times[1].median


def compare(folder, size, threads, port, precision, options):
    os.sched_setaffinity(0, options.cores[-threads:])
    ob.set_threads(threads)
    gauge = timing.random_gauge(size, device="cpu")
    ways = [(precision, 1), (precision, 12), *[("half", 1), ("half", 12)] * (precision == "single")][: options.ways]
    diracs = [Dirac(gauge, **COUPLINGS, precision=stored, columns=columns) for stored, columns in ways]
    watches = {dirac: timing.Stopwatch(dirac, dirac.columns) for dirac in diracs}
    runs = {"openQCD": lambda: peer(folder, precision)[0]} if folder else {}
    runs |= {"its AVX-512 port": lambda: peer(port, precision, is_port=True)[0]} if port else {}
    times = alternate(runs | {dirac: partial(ours, watch) for dirac, watch in watches.items()}, options.rounds)
    for dirac in diracs:
        moved, is_plain = timing.bytes_for_a_site(dirac, dirac.columns), dirac is diracs[0]
        columns = f", {dirac.columns} columns" * (dirac.columns > 1)
        yield Row(
            f"Dirac {'x'.join(map(str, size))}, {dirac.precision}{columns}, a site",
            times[dirac],
            {name: times.get(name) for name in ("openQCD", *runs)},
            TARGET,
            threads=threads,
            bytes=moved,
            flops=timing.FLOPS / (1 if precision == "double" else 2),
            model=f"{moved:,.0f} bytes, each number once; {timing.FLOPS:,} flops",
            growth=growth(dirac, watches[dirac]) if options.growth and is_plain else None,
            note=f"goal {GOAL}; links of {dirac.compression} numbers",
        )


def rows(options):
    cases = [(folder, *peer(folder, options.precisions[0])[1:]) for folder in options.folders]
    ports = {peer(folder, options.precisions[0], is_port=True)[1:]: folder for folder in options.avx512}
    cases = cases or [(None, (side,) * 4, 1) for side in SIDES_WITHOUT_A_PEER]
    for unmatched in ports.keys() - {case[1:] for case in cases}:
        raise SystemExit(f"no FOLDER has the lattice of {ports[unmatched]} on one thread; add one, or leave that out")
    for case in cases:
        for precision in options.precisions:
            yield from compare(*case, ports.get(case[1:]), precision, options)


def main():
    parser = parser_for(__doc__, rounds=11, growth=True)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--avx512", nargs="+", type=Path, default=[], metavar="FOLDER")
    parser.add_argument("--precisions", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--ways", type=int, default=4, help="1 leaves out several columns and 16-bit storage")
    parser.add_argument(
        "--cores",
        type=int,
        nargs="+",
        default=sorted(os.sched_getaffinity(0)),
        help="pin both codes to the last of these",
    )
    options = parser.parse_args()
    report(rows(options), options)


if __name__ == "__main__":
    main()
