"""NumPy functions as kernels on any device, checked against NumPy on the host and timed beside it."""

import sys
from functools import partial

import numpy as np
from measuring import Row, alternate, parser_for, report, stopwatch

import outboard as ob


@ob.kernel
def heat(start):
    u = start.copy()
    for _ in range(10):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


@ob.kernel
def softmax(a):
    weights = np.exp(a - a.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@ob.kernel
def potential(points):
    gaps = points[:, None] - points
    return (1 / np.sqrt((gaps**2).sum(axis=2) + 0.01)).sum(axis=1)


@ob.kernel
def power_iteration(a):
    x = np.ones(len(a))
    for _ in range(10):
        y = (a @ x) @ a
        x = y / np.linalg.norm(y)
    return x


def rows(device, side, rounds):
    rng = np.random.default_rng(0)
    for kernel, columns in ((heat, side), (softmax, side), (potential, 3), (power_iteration, side)):
        host = rng.random((side, columns))
        own = device.array(host)
        if not np.allclose(kernel(own).numpy(), kernel.__wrapped__(host), rtol=1e-10, atol=0):
            sys.exit(f"{kernel.__name__}: the answer on {device.name} is not NumPy's")
        runs = {"ours": stopwatch(partial(kernel, own), device.synchronize)}
        times = alternate(runs | {"NumPy": stopwatch(partial(kernel.__wrapped__, host))}, rounds)
        yield Row(kernel.__name__.replace("_", " "), times.pop("ours"), times, threads=device.threads)


def main():
    parser = parser_for(__doc__, rounds=5)
    parser.add_argument("--device")
    parser.add_argument("--side", type=int, default=3000)
    options = parser.parse_args()
    report(rows(ob.device(options.device), options.side, options.rounds), options)


if __name__ == "__main__":
    main()
