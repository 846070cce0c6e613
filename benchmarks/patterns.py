"""Triad, dot, scan, histogram, a 3D stencil and Monte Carlo, beside Kokkos's OpenMP back end and parallel Numba.

Each peer is a process that answers a case's name with seconds and a checksum, so that all take turns on the same
cores. Where a peer has several versions of a case, its fastest counts.
"""

import contextlib
import functools
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import Row, alternate, command, fastest, parser_for, report

import outboard as ob

HERE = Path(__file__).absolute().parent
BINS, HISTORIES = 1024, 256
DEPTH, ALBEDO, ANISOTROPY = 4.0, 0.9, 0.7  # of a slab, whose depth is in mean free paths
TARGETS = {"photons": 4, "neutrons": 4}  # else 1
MODELS = {  # bytes for an element, and what they are
    "triad": (24, "two read, one written"), "dot": (16, "two read"), "scan": (16, "one read, one written"),
    "histogram": (8, "one read"), "stencil": (16, "one read, one written"),
}  # fmt: skip


@ob.kernel
def fill(b, c):
    for i in ob.parallel(len(b)):
        b[i] = (i * 2654435761 & 0xFFFFFFFF) * 2.0**-32
        c[i] = 1 - b[i]


@ob.kernel
def triad(a, b, c):
    for i in ob.parallel(len(a)):
        ob.streaming_store(a, i, b[i] + 3.0 * c[i])


@ob.kernel
def dot(b, c):
    total = 0.0
    for i in ob.parallel(len(b)):
        total += b[i] * c[i]
    return total


@ob.kernel
def stencil(out, u):
    for i, j, k in ob.parallel(*out.shape):
        across = u[i, j + 1, k + 1] + u[i + 2, j + 1, k + 1] + u[i + 1, j, k + 1] + u[i + 1, j + 2, k + 1]
        along = u[i + 1, j + 1, k] + u[i + 1, j + 1, k + 2]
        ob.streaming_store(out, (i, j, k), 0.4 * u[i + 1, j + 1, k + 1] + 0.1 * (across + along))


@ob.kernel
def photons(seed, histories):
    """How many cross the slab, scattering as Henyey and Greenstein have it."""
    through = 0
    for history in ob.parallel(histories):
        z, mu, draw = 0.0, 1.0, 0
        while True:
            path, fate, polar, azimuth = tuple(float(word) for word in ob.random.bits(seed, history, draw))
            draw += 1
            z -= mu * math.log((path + 0.5) * 2.0**-32)
            if z < 0 or z > DEPTH or fate * 2.0**-32 > ALBEDO:
                break
            ratio = (1 - ANISOTROPY**2) / (1 - ANISOTROPY + 2 * ANISOTROPY * 2.0**-32 * polar)
            cosine = (1 + ANISOTROPY**2 - ratio * ratio) * (0.5 / ANISOTROPY)
            sines = math.sqrt(abs((1 - mu * mu) * (1 - cosine * cosine)))
            mu = mu * cosine + sines * math.cos(math.pi * 2.0**-32 * azimuth)
        through += z > DEPTH
    return through


@ob.kernel
def neutrons(seed, histories):
    """How many cross layers of fuel and moderator, in two energy groups, by Woodcock's delta tracking."""
    through = 0
    for history in ob.parallel(histories):
        z, mu, fast, draw = 0.0, 1.0, True, 0
        while True:
            path, hit, fate, polar = tuple(float(word) * 2.0**-32 for word in ob.random.bits(seed, history, draw))
            draw += 1
            z -= mu * math.log(path + 2.0**-33)
            if z < 0 or z > DEPTH:
                break
            in_fuel = z % 1 < 0.4
            if hit < (0.5 if fast else 1.0 if in_fuel else 0.7):
                if in_fuel:
                    if fate < (0.05 if fast else 0.4):
                        break
                    mu = 2 * polar - 1
                elif fast and fate < 0.5:
                    fast, mu = False, 2 * polar - 1
                else:
                    mu = math.copysign(polar, mu)
        through += z > DEPTH
    return through


class Ours:
    def __init__(self, device, side):
        n, self.device = side**3, device
        a, b, c, counts = device.zeros(n), device.empty(n), device.empty(n), device.zeros(BINS, int)
        grid = a.reshape(side, side, side)
        fill(b, c)
        inner, cube, histories = grid[1:-1, 1:-1, 1:-1], b.reshape(side, side, side), n // 64
        histories, self.elements = max(histories, HISTORIES), n
        self.histories = histories

        def histogram():
            counts[...] = 0
            ob.histogram(counts, b, 0, 1)

        self.cases = {  # what to time, and a checksum of its result
            "triad": (lambda: triad(a, b, c), lambda _: a[n // 3]),
            "dot": (lambda: dot(b, c), float),
            "scan": (lambda: ob.scan(a, b), lambda _: a[n - 2]),
            "histogram": (histogram, lambda _: counts.numpy() @ np.arange(BINS)),
            "stencil": (lambda: stencil(inner, cube), lambda _: inner[1, 2, 3]),
        }
        for kernel in (photons, neutrons):
            self.cases[kernel.__name__] = functools.partial(kernel, 1, histories), lambda count: count / histories

    def __call__(self, case):
        """Like a peer's answer: the better of two runs, and a checksum."""
        run, checksum = self.cases[case]
        seconds = []
        for _ in range(2):
            began = time.perf_counter()
            result = run()
            self.device.synchronize()
            seconds.append(time.perf_counter() - began)
        return [(min(seconds), float(checksum(result)))]


@contextlib.contextmanager
def peer(words, settings):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, words)), env=os.environ | settings, text=True, **pipes) as process:

        def ask(case):
            print(case, file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise SystemExit(f"{words[0]} ended without an answer")
            numbers = [float(word) for word in line.split()]
            return list(zip(numbers[::2], numbers[1::2], strict=True))

        yield ask


def with_kokkos(prefix, folder):
    program, source = folder / "patterns_kokkos", HERE / "patterns_kokkos.cpp"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        flags = "-std=c++17 -O3 -march=native -ffast-math -fopenmp -DNDEBUG".split()
        libraries = [f"-L{prefix}/lib", f"-L{prefix}/lib64", "-lkokkoscontainers", "-lkokkoscore", "-ldl"]
        command(["g++", *flags, f"-I{prefix}/include", source, *libraries, "-o", program])
    return program


def compare(runners, case, rounds):
    """Each runner's times, of its fastest version. A peer that lacks the case is left out."""
    answers, runs = {name: run(case) for name, run in runners.items()}, {}

    def turn(name, version):
        if not version:  # one answer holds every version
            time.sleep(0.01)  # until the threads of the one before stop spinning
            answers[name] = runners[name](case)
        return answers[name][version][0]

    for name, versions in answers.items():
        for version, (_, checksum) in enumerate(versions):
            # Another generator draws other histories: 5 standard deviations.
            tolerance = 9 / math.sqrt(runners["outboard"].histories) if case in TARGETS else 1e-9
            np.testing.assert_allclose(checksum, answers["outboard"][0][1], rtol=tolerance, err_msg=name)
            runs[name, version] = functools.partial(turn, name, version)
    times = alternate(runs, rounds)
    return {name: fastest({key: each for key, each in times.items() if key[0] == name})[1] for name, _ in times}


def rows(runners, options):
    ours = runners["outboard"]
    larger = Ours(ours.device, round((10 * ours.elements) ** (1 / 3))) if options.growth else None
    for case in options.cases or ours.cases:
        times, threads = compare(runners, case, options.rounds), ours.device.threads
        size = f"{ours.histories:,} histories" if case in TARGETS else f"{ours.elements:,} elements"
        peers = {name: times.get(name) for name in ("Numba", "Kokkos")[: 1 if case in TARGETS else 2]}
        row = Row(f"{case}, {size}", times["outboard"], peers, TARGETS.get(case, 1), threads=threads)
        if case in MODELS:
            row.bytes, row.model = MODELS[case][0] * ours.elements, "{} bytes an element: {}".format(*MODELS[case])
        if larger:
            both = alternate({run: lambda run=run, case=case: run(case)[0][0] for run in (ours, larger)}, 3)
            row.growth = both[larger].median / both[ours].median
        yield row


def main():
    parser = parser_for(__doc__, rounds=7, growth=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kokkos", type=Path, help="an installation with the OpenMP back end")
    parser.add_argument("--numba", type=Path, help="a Python that has Numba")
    parser.add_argument("--build", type=Path, help="a folder that keeps the peers' compiled cases between runs")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--side", type=int, default=256, help="an array has its cube of float64")
    parser.add_argument("--cases", nargs="+")
    options = parser.parse_args()
    ob.set_threads(options.threads)
    device = ob.device(options.device)
    side = 8 if device.slow else options.side
    runners = {"outboard": Ours(device, side)}
    with contextlib.ExitStack() as stack:
        folder = (options.build or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        settings = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(options.threads))
        if options.kokkos:
            binding = {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}
            words = [with_kokkos(options.kokkos.absolute(), folder), side]
            runners["Kokkos"] = stack.enter_context(peer(words, settings | binding))
        if options.numba:
            words = [options.numba, HERE / "patterns_numba.py", side]
            runners["Numba"] = stack.enter_context(peer(words, settings | {"NUMBA_CACHE_DIR": str(folder)}))
        report(rows(runners, options), options)


if __name__ == "__main__":
    main()
