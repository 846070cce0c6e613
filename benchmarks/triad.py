"""Memory bandwidth: a = b + s c in float64, beside CuPy on its devices, else NumPy. Prints one JSON object."""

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
    wait = cupy.cuda.runtime.deviceSynchronize
    return {"peer": "CuPy", "peer_rate": rate(lambda: kernel(b, c, 3.0, a), wait, size, launches)}


def peak_bandwidth(device):
    """The memory clock is in kHz, and moves the width of the bus twice a cycle. 0 if it is not known."""
    facts = getattr(device, "_properties", {})
    return facts.get("memoryClockRate", 0) * 2e3 * facts.get("memoryBusWidth", 0) / 8


def with_numpy(size, launches):
    a, b, c = (np.ones(size) for _ in range(3))
    return {"peer": "NumPy", "peer_rate": rate(lambda: np.add(b, 3.0 * c, out=a), lambda: None, size, launches)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--facts", action="store_true", help="only describe the device")
    device = ob.device((options := parser.parse_args()).device)
    facts = {"device": device.description, "slow": device.slow, "free_memory": device.free_memory()}
    facts["peak"] = peak_bandwidth(device)
    if options.facts:
        print(json.dumps(facts))
        return
    size, launches = (2**14, 1) if device.slow else (min(2**27, device.free_memory() // 128), 10)
    a, b, c = device.zeros(size), device.array(np.arange(size, dtype=float)), device.array(np.full(size, 2.0))
    ours = rate(lambda: triad(a, b, c, 3.0), device.synchronize, size, launches)
    np.testing.assert_array_equal(a.numpy(), np.arange(size) + 6.0)
    peer = (with_cupy if device.name.split(":")[0] in ("cuda", "hip") else with_numpy)(size, launches)
    print(json.dumps({**facts, "elements": size, "rate": ours, **peer}))


if __name__ == "__main__":
    main()
