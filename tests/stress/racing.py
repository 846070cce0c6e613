"""Python threads that all start at once in a new process, so that each first use is a race.

python racing.py DEVICE...
"""

import gc
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import outboard as ob

THREADS, LAUNCHES = 6, 40
together = threading.Barrier(THREADS, timeout=300)


@ob.func
def twice(x):
    return 2 * x


@ob.kernel
def shared_by_all(out, x):
    total = 0
    for row in ob.teams(len(x)):
        own = 0
        for j in ob.lanes(x.shape[1]):
            own += twice(x[row, j])
        out[row] = own
        total += own
    return total


def adding(step):
    @ob.kernel
    def different_for_each(x):
        for i in ob.parallel(len(x)):
            x[i] += twice(step)

    return different_for_each


def work(name, number):
    together.wait()
    device, rng = ob.device(name), np.random.default_rng(number)
    host = rng.integers(0, 99, (5, 20 + number)).astype([np.int64, np.int32][number % 2])
    x, out, own = device.array(host), device.zeros(5, np.int64), adding(number % 3)
    with ob.region(f"thread {number}"):
        for _ in range(LAUNCHES):
            assert shared_by_all(out, x) == 2 * host.sum()
            own(out)
            assert (out.numpy() == 2 * (host.sum(1) + number % 3)).all()
    return device


def race(name):
    with ThreadPoolExecutor(THREADS) as pool:
        devices = list(pool.map(work, [name] * THREADS, range(THREADS)))
    assert all(device is ob.device(name) for device in devices), "a name was opened as two devices"


sys.setswitchinterval(1e-5)
ob.set_threads(3)
for name in sys.argv[1:]:
    race(name)
    with ob.profile("trace.json") as recorded:
        race(name)
    for number in range(THREADS):
        for kernel in ("shared_by_all", "different_for_each"):
            assert recorded.timers[f"thread {number}", kernel][1] == LAUNCHES
    with open("trace.json") as file:
        events = [event for event in json.load(file)["traceEvents"] if event["cat"] == "kernel"]
    assert len(events) == 2 * THREADS * LAUNCHES and len({event["tid"] for event in events}) == THREADS
assert gc.isenabled()
print("done")
