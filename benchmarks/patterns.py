"""Triad, dot, scan, histogram, a 3D stencil and Monte Carlo, beside Kokkos's OpenMP back end and parallel Numba.

Each peer is a process that answers a case's name with seconds and a checksum, so that all take turns on the same
cores. Where a peer has several versions of a case, its fastest counts.
"""

import argparse
import contextlib
import functools
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import outboard as ob

HERE = Path(__file__).parent
BINS, HISTORIES = 1024, 256
DEPTH, ALBEDO, ANISOTROPY = 4.0, 0.9, 0.7  # of a slab, whose depth is in mean free paths


@ob.kernel
def triad(a, b, c):
    for i in ob.parallel(len(a)):
        a[i] = b[i] + 3.0 * c[i]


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
        out[i, j, k] = 0.4 * u[i + 1, j + 1, k + 1] + 0.1 * (across + u[i + 1, j + 1, k] + u[i + 1, j + 1, k + 2])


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
        host = (np.arange(n, dtype=np.uint64) * 2654435761 % 2**32) * 2.0**-32
        a, b, c, counts = device.zeros(n), device.array(host), device.array(1 - host), device.zeros(BINS, int)
        inner, cube, histories = a.reshape(side, side, side)[1:-1, 1:-1, 1:-1], b.reshape(side, side, side), n // 64
        histories = max(histories, HISTORIES)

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
        run, checksum = self.cases[case]
        seconds = []
        for _ in range(2):
            began = time.perf_counter()
            result = run()
            self.device.synchronize()
            seconds.append(time.perf_counter() - began)
        return [(min(seconds), float(checksum(result)))]


@contextlib.contextmanager
def peer(command, settings):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), env=os.environ | settings, text=True, **pipes) as process:

        def ask(case):
            print(case.partition(",")[0], file=process.stdin, flush=True)
            numbers = [float(word) for word in process.stdout.readline().split()]
            return list(zip(numbers[::2], numbers[1::2], strict=True))

        yield ask


def with_kokkos(prefix, folder):
    program, source = folder / "patterns_kokkos", HERE / "patterns_kokkos.cpp"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        flags = "-std=c++17 -O3 -march=native -ffast-math -fopenmp -DNDEBUG".split()
        libraries = [f"-L{prefix}/lib", f"-L{prefix}/lib64", "-lkokkoscontainers", "-lkokkoscore", "-ldl"]
        subprocess.run(["g++", *flags, f"-I{prefix}/include", source, *libraries, "-o", program], check=True)
    return program


def measure(runners, case, rounds):
    """Each runner's timings, of its fastest version."""
    answers = {name: [] for name in runners}
    for _ in range(rounds + 1):
        for name, run in runners.items():
            answers[name].append(run(case))
            time.sleep(0.01)  # until its threads stop spinning
    expected, found = answers["outboard"][0][0][1], {}
    for name, history in answers.items():
        versions = list(zip(*history[1:], strict=True))
        for version in versions:  # another generator draws other histories: 5 standard deviations
            np.testing.assert_allclose(
                version[0][1], expected, rtol=0.02 if case in ("photons", "neutrons") else 1e-9, err_msg=name
            )
        if versions:
            found[name] = min(([seconds for seconds, _ in version] for version in versions), key=statistics.median)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kokkos", type=Path, help="an installation with the OpenMP back end")
    parser.add_argument("--numba", type=Path, help="a Python that has Numba")
    parser.add_argument("--build", type=Path, help="a folder that keeps the peers' compiled cases between runs")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    ob.set_threads(options.threads)
    device = ob.device(options.device)
    side = 8 if device.slow else 256
    runners = {"outboard": Ours(device, side)}
    with contextlib.ExitStack() as stack:
        folder = options.build or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(options.threads))
        if options.kokkos:
            binding = {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}
            runners["Kokkos"] = stack.enter_context(
                peer([with_kokkos(options.kokkos, folder), side], settings | binding)
            )
        if options.numba:
            command = [options.numba, HERE / "patterns_numba.py", side]
            runners["Numba"] = stack.enter_context(peer(command, settings | {"NUMBA_CACHE_DIR": str(folder)}))
        results = {case: measure(runners, case, options.rounds) for case in options.cases or runners["outboard"].cases}
    if options.json:
        print(json.dumps({case: statistics.median(found["outboard"]) for case, found in results.items()}))
        return
    print(f"{device.description}; {side**3:,} float64; ms as median (least to most), and the peer's time over ours")
    for case, found in results.items():
        medians = {name: statistics.median(seconds) for name, seconds in found.items()}
        cells = (
            f"{name} {1e3 * medians[name]:.3g} ({1e3 * min(seconds):.3g} to {1e3 * max(seconds):.3g})"
            + f" x{medians[name] / medians['outboard']:.2f}" * (name != "outboard")
            for name, seconds in found.items()
        )
        print(f"{case:24}{'   '.join(cells)}")


if __name__ == "__main__":
    main()
