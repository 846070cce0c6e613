"""Ctrl-C and small thread stacks. Each test has a process of its own, which a fault would hang or crash."""

import select
import signal
import subprocess
import sys
import time

import pytest

ENDLESS = """
import signal, sys
import outboard as ob

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for a job in the background

@ob.kernel
def steps(x, n):
    for _ in range(n):
        for i in ob.parallel(len(x)):
            x[i] = x[i] * 0.5 + 1

@ob.kernel
def spin(x, n):
    while n > 1:
        x[0] = x[0] * 0.5 + 1

@ob.kernel
def items(x, n):
    total = 0.0
    for i in ob.parallel(n):
        total += x[i & 7] * 0.5
    x[0] = total

device = ob.device(sys.argv[1])
x = device.zeros(64)
for kernel in map(globals().get, sys.argv[2:]):
    kernel(x, 1)
    device.synchronize()
    try:
        print("running", flush=True)
        kernel(x, 2**50)
        device.synchronize()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
x[:] = 0
steps(x, 2)
print(x[63])
"""

LARGE_LOCAL = """
import sys, threading
import numpy as np
import outboard as ob

@ob.kernel
def fill(out):
    for i in ob.parallel(len(out)):
        work = ob.local(8000, np.float64)
        for j in range(0, 8000, 100):
            work[j] = j + i
        out[i] = work[int(out[i])]

device = ob.device(sys.argv[1])
fill(device.zeros(1))
out = device.array(np.full(40, 7900.0))
threading.stack_size(128 * 1024)
thread = threading.Thread(target=lambda: (fill(out), device.synchronize()))
thread.start()
thread.join()
print((out.numpy() == 7900 + np.arange(40)).all())
"""


@pytest.fixture
def start(device, tmp_path):
    children = []

    def start(script, *args):
        (path := tmp_path / "script.py").write_text(script)
        children.append(subprocess.Popen([sys.executable, path, device.name, *args], stdout=subprocess.PIPE, bufsize=0))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def next_line(child, seconds):
    assert select.select([child.stdout], [], [], seconds)[0], f"no answer in {seconds} seconds"
    return child.stdout.readline().decode().strip()


def test_ctrl_c_ends_a_long_kernel_and_leaves_the_device_usable(device, start):
    kernels = (
        ["steps", "spin", "items"] if device.name in ("cpu", "debug") else ["steps"]
    )  # a GPU's grid runs to its end
    child = start(ENDLESS, *kernels)
    for _ in kernels:
        assert next_line(child, 120) == "running"
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        assert next_line(child, 5) == "interrupted"
    assert next_line(child, 120) == "1.5"


def test_a_legal_local_fits_a_small_thread_stack(start):
    assert next_line(start(LARGE_LOCAL), 120) == "True"
