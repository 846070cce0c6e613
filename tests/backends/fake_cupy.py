"""A stand-in for the part of CuPy that needs a GPU, in its CUDA build or its ROCm one. Kernels run on cuda-emulator.

Each function here has the parameters of CuPy's own, which test_cuda.py checks against the installed CuPy, and the
rules for the current stream and for DLPack follow its stream.pyx, core.pyx and dlpack.pyx. Constants, errors and the
classes that work without a driver are CuPy's. Device addresses carry a tag that makes them invalid on the host, so code
that reads device memory directly crashes.
"""

import ctypes
from collections import defaultdict
from types import SimpleNamespace

import cupy
import numpy as np

from outboard.backends.emulator.device import MAX_SHARED_BYTES, Emulator

TAG = 0x1357 << 48
TOTAL_BYTES = 1 << 28
UNKNOWN_ERROR = 999
real = cupy.cuda
gpu = SimpleNamespace()


def reset(count=2, capability=(8, 0), is_hip=False):
    """`device` is None until the thread has a context. `touched` are the GPUs on which one was made."""
    vars(gpu).update(count=count, capability=capability, is_hip=is_hip, device=None, touched=set(), registers=32)
    vars(gpu).update(log=[], programs={}, streams={}, events={}, pinned=[], emulator=Emulator(64 if is_hip else 32))
    null = SimpleNamespace(ptr=0, device_id=-1)
    null.use = lambda: gpu.current.__setitem__(getDevice(), null)
    gpu.current, gpu.stacks = defaultdict(lambda: null), defaultdict(lambda: [null])


def on_host(address):
    assert address >> 48 == TAG >> 48, "not a device address"
    return address - TAG


def record(call, stream):
    """Work must go to a stream of the current GPU. That on a non-blocking one is marked."""
    assert gpu.streams[stream].device_id == gpu.device
    gpu.log.append(f"{call} aside" if gpu.streams[stream].is_non_blocking else call)


def getDevice():
    return gpu.device or 0


def setDevice(device):
    gpu.device = device
    gpu.touched.add(device)


def ctxGetCurrent():
    if gpu.is_hip:
        raise real.driver.CUDADriverError(UNKNOWN_ERROR)
    return 0 if gpu.device is None else 1000 + gpu.device


def get_current_stream(device_id=-1):
    return gpu.current[getDevice() if device_id == -1 else device_id]


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        setDevice(getDevice())
        self.ptr, self.device_id, self.is_non_blocking = id(self), getDevice(), non_blocking
        gpu.streams[self.ptr] = self

    def __enter__(self):
        gpu.stacks[self.device_id].append(self.use())
        return self

    def __exit__(self, *args):
        """It goes back to the enclosing `with`, and so forgets any `use`."""
        gpu.stacks[self.device_id].pop()
        gpu.current[self.device_id] = gpu.stacks[self.device_id][-1]

    def use(self):
        assert self.device_id == getDevice()
        gpu.current[self.device_id] = self
        return self


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.ptr = id(self)


def eventRecord(event, stream):
    gpu.events[event] = stream


def streamWaitEvent(stream, event, flags=0):
    gpu.log.append((stream, "waits for", gpu.events[event]))


def streamSynchronize(stream):
    record("synchronize", stream)


class MemoryPool:
    def __init__(self, allocator=None):
        assert allocator is None  # the default is cudaMalloc, never managed memory

    def malloc(self, size):
        gpu.log.append("malloc")
        if size > TOTAL_BYTES:
            raise real.memory.OutOfMemoryError(size, 0)
        address, owner = gpu.emulator._reserve(size)
        return real.MemoryPointer(real.UnownedMemory(address + TAG, size, owner, getDevice()), 0)

    def free_bytes(self):
        return 0


def alloc_pinned_memory(size):
    gpu.pinned.append(np.empty(size, np.uint8))
    return gpu.pinned[-1].data


class Module:
    def load(self, cubin):
        assert type(cubin) is bytes and cubin.startswith(b"\x7fELF")
        assert int.from_bytes(cubin[18:20], "little") == (224 if gpu.is_hip else 190)  # EM_AMDGPU, EM_CUDA
        self.cubin, program = cubin, gpu.programs["latest"]
        self.functions = dict(zip(program.entries, gpu.emulator._functions(program), strict=True))

    def get_function(self, name):
        assert name.encode() + b"\0" in self.cubin
        if gpu.is_hip:
            gpu.emulator._allow_shared(self.functions[name], 64 * 1024)
        gpu.programs[id(self.functions[name])] = self.functions[name]
        return SimpleNamespace(ptr=id(self.functions[name]))


def launchKernel(
    f, grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z, shared_mem_bytes, stream,
    kernel_params, extra,
):  # fmt: skip
    record("launch", stream)
    assert (grid_dim_y, grid_dim_z, block_dim_y, block_dim_z, extra) == (1, 1, 1, 1, 0)
    struct = ctypes.string_at(ctypes.c_void_p.from_address(kernel_params).value, gpu.programs[f].argument_bytes)
    slots = np.frombuffer(struct, np.uint64)
    untagged = np.where(slots >> 48 == TAG >> 48, slots - TAG, slots)
    gpu.emulator._start(gpu.programs[f], grid_dim_x, block_dim_x, shared_mem_bytes, untagged.tobytes())


def getDeviceCount():
    if isinstance(gpu.count, Exception):
        raise gpu.count
    return gpu.count


def driverGetVersion():
    return 12040


def deviceGetAttribute(attrib, device):
    return {10017: 25_000}[attrib]


def getDeviceProperties(device):
    shared = {"name": b"Mock GPU", "multiProcessorCount": 2, "maxThreadsPerMultiProcessor": 2048}
    if gpu.is_hip:
        return shared | {"warpSize": 64, "sharedMemPerBlock": 64 * 1024, "gcnArchName": b"gfx90a:sramecc+:xnack-"}
    memory = {
        "sharedMemPerBlock": 48 * 1024,
        "sharedMemPerBlockOptin": MAX_SHARED_BYTES,
        "regsPerMultiprocessor": 65536,
    }
    major, minor = gpu.capability
    return shared | memory | {"warpSize": 32, "maxGridSize": (2**31 - 1, 65535, 65535), "major": major, "minor": minor}


def memGetInfo():
    return TOTAL_BYTES, TOTAL_BYTES


def memcpyAsync(dst, src, size, kind, stream):
    is_pinned = any(
        block.ctypes.data <= at < block.ctypes.data + block.size for block in gpu.pinned for at in (dst, src)
    )
    record("pinned copy" if is_pinned else "copy", stream)
    dst = dst if kind == real.runtime.memcpyDeviceToHost else on_host(dst)
    ctypes.memmove(dst, src if kind == real.runtime.memcpyHostToDevice else on_host(src), size)


def memsetAsync(ptr, value, size, stream):
    record("clear", stream)
    ctypes.memset(on_host(ptr), value, size)


def funcGetAttribute(attribute, f):
    assert attribute == real.driver.CU_FUNC_ATTRIBUTE_NUM_REGS
    return gpu.registers


def funcSetAttribute(f, attribute, value):
    if gpu.is_hip:
        raise real.driver.CUDADriverError(UNKNOWN_ERROR)
    assert attribute == real.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    gpu.log.append("opt in")
    gpu.emulator._allow_shared(gpu.programs[f], value)


class ndarray(cupy.ndarray):
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """The consumer waits for the current stream, unless it is that stream. The list stands for a capsule."""
        if stream not in (-1, current := get_current_stream().ptr):
            gpu.log.append((stream, "waits for", current))
        return [self]

    def __dlpack_device__(self):
        return 10 if gpu.is_hip else 2, self.data.device_id


def from_dlpack(array, *, device=None, copy=None):
    if hasattr(array, "__dlpack_device__"):
        array = array.__dlpack__(stream=get_current_stream().ptr or (0 if gpu.is_hip else 1))
    (given,) = array
    return ndarray(given.shape, given.dtype, given.data, given.strides)


REPLACED = {
    cupy: [ndarray, from_dlpack],
    real: [Stream, Event, MemoryPool, Module, get_current_stream, alloc_pinned_memory],
    real.runtime: [
        *(getDevice, setDevice, getDeviceCount, driverGetVersion, deviceGetAttribute, getDeviceProperties, memGetInfo),
        *(memcpyAsync, memsetAsync, eventRecord, streamWaitEvent, streamSynchronize),
    ],
    real.driver: [ctxGetCurrent, launchKernel, funcGetAttribute, funcSetAttribute],
}
