"""What outboard costs besides the kernels themselves: a launch, a first compile, and the import."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import outboard as ob


@ob.kernel
def axpy(a, x, y):
    for i in ob.parallel(len(x)):
        y[i] += a * x[i]


@ob.kernel
def dot(x, y):
    total = 0.0
    for i in ob.parallel(len(x)):
        total += x[i] * y[i]
    return total


def report(name, samples, unit, limit):
    middle = statistics.median(samples)
    figures = f"{middle:.3g} {unit} ({min(samples):.3g} to {max(samples):.3g}, {len(samples)} runs)"
    print(f"{name:46}{figures:40}limit {limit} {unit}: {'met' if middle <= limit else 'MISSED'}", flush=True)


def fresh(*args):
    """The output of a new Python with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"OUTBOARD_CACHE_DIR": folder, "PYTHONPATH": str(Path(__file__).parent.absolute())}
        done = subprocess.run([sys.executable, *args], cwd=folder, env=environment, capture_output=True, check=True)
    return json.loads(done.stdout)


def timed(setup, statement):
    return fresh("-c", f"import time; {setup}; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)")


def main():
    device = ob.device("cpu")
    print(device.description)
    for kind, make in (("NumPy arrays", np.array), ("device arrays", device.array)):
        x, y = make(np.ones(64)), make(np.zeros(64))
        axpy(2.0, x, y)
        assert dot(x, y) == 128
        for call in ("axpy(2.0, x, y)", "dot(x, y)"):
            seconds = timeit.repeat(call, globals={**globals(), "x": x, "y": y}, number=100_000, repeat=7)
            report(f"Launch of {call}, {kind}", [10 * total for total in seconds], "µs", 3)
    first = [timed("import overheads as o; x = o.np.ones(64)", "o.dot(x, x)") for _ in range(7)]
    report("First call of dot, empty cache", first, "s", 0.5)
    bench = "-m", "outboard", "qmc", "bench", "--device", "cpu", "-j", "--json"
    report(
        "Compiling QMC with -j -t fine, empty cache",
        [fresh(*bench)["seconds"]["compilation"] for _ in range(3)],
        "s",
        30,
    )
    report("import outboard, after NumPy", [timed("import numpy", "import outboard") for _ in range(7)], "s", 0.1)


if __name__ == "__main__":
    main()
