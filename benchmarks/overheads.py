"""What outboard costs besides the kernels themselves: a launch, a first compile, and the import."""

import json
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from measuring import Row, alternate, command, parser_for, report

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


def fresh(*args, folder=None):
    """The output of a new Python with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as cache:
        return json.loads(command([sys.executable, *args], folder, OUTBOARD_CACHE_DIR=cache).output)


def timed(setup, statement):
    script = f"import time; {setup}; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return fresh("-c", script, folder=Path(__file__).parent)


def launch(call, x, y, calls=50_000):
    return timeit.timeit(call, globals={**globals(), "x": x, "y": y}, number=calls) / calls


def compilation():
    return fresh("-m", "outboard", "qmc", "bench", "--device", "cpu", "-j", "--json")["seconds"]["compilation"]


def rows(options):
    launches = {}
    for kind, make in (("NumPy arrays", np.array), ("device arrays", ob.device("cpu").array)):
        x, y = make(np.ones(64)), make(np.zeros(64))
        axpy(2.0, x, y)
        assert dot(x, y) == 128
        for call in ("axpy(2.0, x, y)", "dot(x, y)"):
            launches[f"Launch of `{call}` on {kind}", 3e-6] = partial(launch, call, x, y)
    first_call = partial(timed, "import overheads as o; x = o.np.ones(64)", "o.dot(x, x)")
    starts = {
        ("First call of a small kernel, empty cache", 0.5): first_call,
        ("`import outboard`, after NumPy", 0.1): partial(timed, "import numpy", "import outboard"),
    }
    whole = {("Compiling all of QMC with `-j -t fine`", 30): compilation}
    for runs, rounds in ((launches, options.rounds), (starts, options.rounds), (whole, options.compilations)):
        for (name, limit), seconds in alternate(runs, rounds).items() if rounds else ():
            yield Row(name, seconds, limit=limit)


def main():
    parser = parser_for(__doc__, rounds=7)
    parser.add_argument("--compilations", type=int, default=2, help="how often to compile QMC")
    options = parser.parse_args()
    report(rows(options), options)


if __name__ == "__main__":
    main()
