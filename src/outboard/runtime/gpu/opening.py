"""From a name to a GPU device, and which device to take when none is named."""

import ctypes
import os
import re
import threading
import warnings
from functools import cache

from outboard.errors import DeviceUnavailable
from outboard.runtime.devices import Device
from outboard.toolchain import job

NVIDIA_FILE, AMD_FILE = "/dev/nvidiactl", "/dev/kfd"
_opened: dict[int, Device] = {}  # the NVIDIA GPUs
_opening = threading.RLock()  # threads that ask at once must get one device, with one lock on its launches


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def own_gpu(count: int) -> int:
    """Which of a node's GPUs this process takes when none is named: the ranks there take them in turn."""
    launched = job.current()
    return launched.local_rank % count if launched else 0


def _cuda(number: int | None) -> Device:
    from outboard.runtime.gpu.cuda import Cuda, count

    number = own_gpu(count()) if number is None else number
    with _opening:
        if number not in _opened:
            _opened[number] = Cuda(number)
    return _opened[number]


@cache
def _emulator() -> Device:
    from outboard.runtime.gpu.emulator import Emulator

    return Emulator()


def open_device(name: str) -> Device | None:
    """None if no device could have that name. Each back end is imported only when it is asked for."""
    if name == "cuda-emulator":
        with _opening:
            return _emulator()
    if not (match := re.fullmatch(r"(cuda|omp)(?::([0-9]{1,6}))?|omp:host", name)):
        return None
    if match[1] == "cuda":
        return _cuda(None if match[2] is None else int(match[2]))
    from outboard.runtime.gpu import omp

    with _opening:
        return omp.open_device(None if match[2] is None else int(match[2]), on_host=name == "omp:host")


def default_name() -> str:
    if os.path.exists(NVIDIA_FILE) or has_cuda_driver():
        try:
            _cuda(None)
            return "cuda"
        except DeviceUnavailable as error:
            if os.path.exists(NVIDIA_FILE):  # a cluster's nodes may all have the driver's library
                warnings.warn(f"using cpu, though this machine has a GPU: {error}", stacklevel=3)
    elif os.path.exists(AMD_FILE):
        warnings.warn("using cpu, though this machine has an AMD GPU: ask for the omp device to use it", stacklevel=3)
    return "cpu"
