"""A stand-in for the part of CuPy that needs a GPU. Kernels run on cuda-emulator.

Each function here has the parameters of CuPy's own, which test_cuda.py checks against the installed CuPy. Constants,
errors and the classes that work without a driver are CuPy's. Device addresses carry a tag that makes them invalid on
the host, so code that reads device memory directly crashes.
"""

import ctypes
from types import SimpleNamespace

import cupy
import numpy as np

from outboard.backends.emulator.device import MAX_SHARED_BYTES, Emulator

TAG = 0x1357 << 48
TOTAL_BYTES = 1 << 28
real = cupy.cuda
gpu = SimpleNamespace()


def reset(count=2, capability="80"):
    vars(gpu).update(count=count, capability=capability, devices=[None], streams=[None], log=[], programs={})
    gpu.emulator = Emulator()


def on_host(address):
    assert address >> 48 == TAG >> 48, "not a device address"
    return address - TAG


def record(call, stream):
    """Work must go to the current stream, on the GPU that owns it."""
    assert stream == gpu.streams[-1].ptr and gpu.streams[-1].device_id == gpu.devices[-1]
    gpu.log.append(call)


class Device:
    attributes = {
        "MaxGridDimX": 2**31 - 1,
        "MaxSharedMemoryPerBlock": 48 * 1024,
        "MaxSharedMemoryPerBlockOptin": MAX_SHARED_BYTES,
        "MaxThreadsPerMultiProcessor": 2048,
        "MultiProcessorCount": 2,
    }

    def __init__(self, device=None):
        self.id, self.compute_capability = device, gpu.capability

    def __enter__(self):
        gpu.devices.append(self.id)
        return self

    def __exit__(self, *args):
        gpu.devices.pop()


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr, self.device_id, self.is_non_blocking = id(self), gpu.devices[-1], non_blocking

    def __enter__(self):
        assert self.device_id == gpu.devices[-1]
        gpu.streams.append(self)

    def __exit__(self, *args):
        gpu.streams.pop()

    def synchronize(self):
        record("synchronize", self.ptr)


class MemoryPool:
    def __init__(self, allocator=None):
        assert allocator is None  # the default is cudaMalloc, never managed memory

    def malloc(self, size):
        record("malloc", gpu.streams[-1].ptr)
        if size > TOTAL_BYTES:
            raise real.memory.OutOfMemoryError(size, 0)
        address, owner = gpu.emulator._reserve(size)
        return real.MemoryPointer(real.UnownedMemory(address + TAG, size, owner, gpu.devices[-1]), 0)

    def free_bytes(self):
        return 0


class Function:
    def __init__(self, emulated):
        self.ptr, self.emulated = id(self), emulated
        gpu.programs[self.ptr] = emulated

    def __call__(self, grid, block, args, shared_mem=0, stream=None, enable_cooperative_groups=False):
        record("launch", stream.ptr)
        (struct,) = args
        assert type(struct) is np.ndarray and struct.size == 1  # what CuPy passes by value
        slots = np.frombuffer(ctypes.string_at(struct.__array_interface__["data"][0], struct.nbytes), np.uint64)
        untagged = np.where(slots >> 48 == TAG >> 48, slots - TAG, slots)
        gpu.emulator._start(self.emulated, *grid, *block, shared_mem, untagged.tobytes())


class Module:
    def load(self, cubin):
        assert type(cubin) is bytes and cubin.startswith(b"\x7fELF")
        self.cubin, program = cubin, gpu.programs["latest"]
        self.functions = dict(zip(program.entries, gpu.emulator._functions(program), strict=True))

    def get_function(self, name):
        assert name.encode() + b"\0" in self.cubin
        return Function(self.functions[name])


def getDeviceCount():
    if isinstance(gpu.count, Exception):
        raise gpu.count
    return gpu.count


def driverGetVersion():
    return 12040


def getDeviceProperties(device):
    return {"name": b"Mock GPU"}


def memGetInfo():
    return TOTAL_BYTES, TOTAL_BYTES


def memcpyAsync(dst, src, size, kind, stream):
    record("copy", stream)
    dst = dst if kind == real.runtime.memcpyDeviceToHost else on_host(dst)
    ctypes.memmove(dst, src if kind == real.runtime.memcpyHostToDevice else on_host(src), size)


def memsetAsync(ptr, value, size, stream):
    record("clear", stream)
    ctypes.memset(on_host(ptr), value, size)


def funcSetAttribute(f, attribute, value):
    assert attribute == real.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    gpu.log.append("opt in")
    gpu.emulator._allow_shared(gpu.programs[f], value)


class ndarray(cupy.ndarray):
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        record(("export", stream), gpu.streams[-1].ptr)
        return self


def from_dlpack(array, *, device=None, copy=None):
    return array.__dlpack__(stream=gpu.streams[-1].ptr)


REPLACED = {
    cupy: [ndarray, from_dlpack],
    real: [Device, Stream, MemoryPool, Module, Function],
    real.runtime: [getDeviceCount, driverGetVersion, getDeviceProperties, memGetInfo, memcpyAsync, memsetAsync],
    real.driver: [funcSetAttribute],
}
