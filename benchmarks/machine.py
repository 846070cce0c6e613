"""This machine's bandwidth and arithmetic peak, as the best of several runs on one thread and on all."""

import json
import os
import platform
import re
from pathlib import Path

from measuring import alternate, stopwatch

import outboard as ob
from outboard.lattice.measure.timing import memory_bandwidth

CHAINS, STEPS, ITEMS = 6, 100_000, 512


@ob.kernel
def multiply_add(items, steps, factor):
    """With two registers to a value, twelve chains are in flight, which hides each one's latency."""
    total = 0.0
    for i in ob.parallel(len(items)):
        chains = tuple(items[i] + k for k in range(CHAINS))
        for _ in range(steps):
            chains = tuple(chain * factor + 1.0 for chain in chains)
        total += sum(chains)
    return total


def peaks():
    """Bytes read and float64 operations in a second, for each number of threads."""
    device, found = ob.device("cpu"), {}
    items = device.zeros(ITEMS)
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        ob.set_threads(threads)
        seconds = alternate({"": stopwatch(lambda: multiply_add(items, STEPS, 0.5))}, 5)[""].least
        found[threads] = {"bytes": memory_bandwidth(device), "flops": 2 * CHAINS * STEPS * ITEMS / seconds}
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or platform.machine()
    return {"device": f"{processor}, {device.description}", "peaks": found}


if __name__ == "__main__":
    print(json.dumps(peaks()))
