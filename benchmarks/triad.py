"""Memory bandwidth: a = b + s c in float64, beside CuPy on `cuda` and NumPy elsewhere. Prints one JSON object."""

import argparse
import json

import numpy as np
from measuring import alternate, stopwatch

import outboard as ob


@ob.kernel
def triad(a, b, c, s):
    for i in ob.parallel(len(a)):
        a[i] = b[i] + s * c[i]


def rate(run, wait, size, launches):
    """The median of seven timings, in bytes a second."""
    several = stopwatch(lambda: [run() for _ in range(launches)], wait, per=launches)
    return 24 * size / alternate({run: several}, 7)[run].median


def with_cupy(size, launches):
    import cupy

    kernel = cupy.ElementwiseKernel("float64 b, float64 c, float64 s", "float64 a", "a = b + s * c", "triad")
    a, b, c = (cupy.ones(size) for _ in range(3))
    gpu = cupy.cuda.Device()
    # The memory clock is in kHz, and moves the width of the bus twice a cycle.
    peak = gpu.attributes.get("MemoryClockRate", 0) * 2e3 * gpu.attributes.get("GlobalMemoryBusWidth", 0) / 8
    return {
        "peer": "CuPy",
        "peer_rate": rate(lambda: kernel(b, c, 3.0, a), gpu.synchronize, size, launches),
        "peak": peak,
    }


def with_numpy(size, launches):
    a, b, c = (np.ones(size) for _ in range(3))
    return {
        "peer": "NumPy",
        "peer_rate": rate(lambda: np.add(b, 3.0 * c, out=a), lambda: None, size, launches),
        "peak": 0,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    device = ob.device(parser.parse_args().device)
    size, launches = (2**14, 1) if device.slow else (min(2**27, device.free_memory() // 128), 10)
    a, b, c = device.zeros(size), device.array(np.arange(size, dtype=float)), device.array(np.full(size, 2.0))
    ours = rate(lambda: triad(a, b, c, 3.0), device.synchronize, size, launches)
    np.testing.assert_array_equal(a.numpy(), np.arange(size) + 6.0)
    peer = (with_cupy if device.name.split(":")[0] == "cuda" else with_numpy)(size, launches)
    facts = {"device": device.description, "slow": device.slow, "free_memory": device.free_memory()}
    print(json.dumps({**facts, "elements": size, "rate": ours, **peer}))


if __name__ == "__main__":
    main()
