"""Runs a Python module with all the code that outboard builds under the address and undefined-behaviour sanitizers.

    PYTHONPATH=tests python -m stress.sanitizers pytest -s tests/conformance --only-device=cpu
    PYTHONPATH=tests python -m stress.sanitizers outboard lattice check

The first fault ends the process with a report.
"""

import ctypes
import os
import runpy
import subprocess
import sys
import weakref

import numpy as np

from outboard.runtime import memory

FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
_LIBC = ctypes.CDLL(None)


def exact_allocation(size, zeroed):
    """Without the slack that aligning leaves, in which a short overrun would go unseen."""
    address = ctypes.c_void_p()
    if _LIBC.posix_memalign(ctypes.byref(address), ctypes.c_size_t(memory.ALIGNMENT), ctypes.c_size_t(size)):
        raise MemoryError(f"cannot allocate {size} bytes")
    owner = (ctypes.c_uint8 * size).from_address(address.value)
    weakref.finalize(owner, _LIBC.free, address).atexit = False
    if zeroed:
        ctypes.memset(address, 0, size)
    return np.ctypeslib.as_array(owner)


def restart_with_the_runtime():
    """It has to be the first library in the process. The compilers are quicker without it."""
    settings = {
        "LD_PRELOAD": subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip(),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python leaks by design
        "OUTBOARD_CXX": "env -u LD_PRELOAD g++",
        "OUTBOARD_CC": "env -u LD_PRELOAD gcc " + FLAGS,
        "OUTBOARD_CXXFLAGS": f"{os.environ.get('OUTBOARD_CXXFLAGS', '')} {FLAGS}",
    }
    os.execve(sys.executable, sys.orig_argv, os.environ | settings)


if __name__ == "__main__":
    if not hasattr(_LIBC, "__asan_init"):
        restart_with_the_runtime()
    memory.allocate = exact_allocation
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
