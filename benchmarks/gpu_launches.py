"""The host's time for a launch on a GPU device, beside that of the same launch on `cpu`.

On cuda-emulator, the default, the clock stops where the driver would begin. On a GPU it includes the driver, so
there only the launch with no items has a target.
"""

import timeit
from functools import partial

import numpy as np
from measuring import Row, alternate, parser_for, report
from triad import triad

import outboard as ob
from outboard import lattice
from outboard.lattice.dirac import operator

CALLS = 500  # fewer than a GPU's queue holds


def timed(device, call):
    call()
    device.synchronize()
    return min(timeit.repeat(call, device.synchronize, number=CALLS, repeat=3)) / CALLS


def triad_call(device, size):
    return partial(triad, *(device.zeros(size) for _ in range(3)), 3.0)


def operator_call(device):
    """The launch that applying the operator makes."""
    dirac, calls, kernel = (
        lattice.Dirac(lattice.Gauge.unit((4,) * 4, device=device), kappa=0.1),
        [],
        operator.wilson_clover,
    )
    operator.wilson_clover = lambda *args: calls.append(partial(kernel, *args))
    try:
        dirac.apply(np.ones((4, 4, 4, 4, 4, 3)))
    finally:
        operator.wilson_clover = kernel
    return calls[0]


def rows(options):
    device, cpu = ob.device(options.device), ob.device("cpu")
    if device.slow:
        device._start = lambda *_: None
    for name, size in (("Launch of triad with no items", 0), ("Launch of triad", 64)):
        runs = {each: partial(timed, each, triad_call(each, size)) for each in (device, cpu)}
        seconds = alternate(runs, options.rounds)
        yield Row(name, seconds[device], {"cpu": seconds[cpu]}, target=None if device.is_gpu and size else 1 / 3)
    seconds = alternate({device: partial(timed, device, operator_call(device))}, options.rounds)
    yield Row("Launch of the Dirac operator", seconds[device], limit=None if device.is_gpu else 15e-6)


def main():
    parser = parser_for(__doc__, rounds=9)
    parser.add_argument("--device", default="cuda-emulator")
    options = parser.parse_args()
    report(rows(options), options)


if __name__ == "__main__":
    main()
