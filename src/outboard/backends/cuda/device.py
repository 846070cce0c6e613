"""The `cuda` device: every call that only a real GPU can execute is in this file.

All work goes to one stream for each GPU. It is a blocking stream, so CUDA orders it against the default stream, which
is where CuPy and PyTorch work unless told otherwise.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from outboard.backends.cuda import nvidia
from outboard.backends.gpu.arrays import DeviceArray
from outboard.backends.gpu.base import ON_DEVICE, TO_DEVICE, TO_HOST, Buffer, remote_view
from outboard.backends.gpu.cuda_like import CudaLike
from outboard.backends.gpu.device import own_gpu
from outboard.backends.gpu.geometry import Limits
from outboard.build import machine, nvrtc
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE, WARP
from outboard.errors import DeviceUnavailable
from outboard.runtime.devices import DLPACK_CUDA
from outboard.runtime.layouts import HostArray, element_of
from outboard.runtime.libraries import ArrayLibrary

if TYPE_CHECKING:
    from outboard.compiler.ir.gpu_program import GpuProgram

_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # cudaError_t
_opened: dict[int, "Cuda"] = {}
_opening = threading.RLock()  # threads that ask at once must get one device, with one lock on its launches


def _cupy() -> Any:
    # CUDA's own message for a missing driver is that the driver is too old.
    if not nvidia.has_driver():
        fix = "Install it, or in a container pass the GPU in. With no GPU, use cpu, or cuda-emulator to test."
        raise DeviceUnavailable(f"the cuda device needs NVIDIA's driver, and libcuda.so.1 was not found. {fix}")
    try:
        import cupy
    except ImportError as error:
        reason = next((line for line in str(error).splitlines() if line.strip("= ")), "")
        raise DeviceUnavailable(f"the cuda device needs CuPy, which did not load ({reason}). {nvrtc.INSTALL}") from None
    return cupy


def count() -> int:
    """How many GPUs CUDA offers: at least one, or this raises."""
    runtime = _cupy().cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status == _INSUFFICIENT_DRIVER:
            offered = runtime.driverGetVersion()
            cause = f"NVIDIA's driver supports CUDA {offered // 1000}.{offered % 1000 // 10}, which is too old for CuPy"
            raise DeviceUnavailable(f"{cause}. Update the driver, or install `outboard[cuda12]`.") from None
        hidden = "".join(f"{found.message} {found.fix}" for found in machine.environment_problems(["nvidia"]))
        cause = "CUDA finds no GPU" if error.status == _NO_DEVICE else "CUDA does not start"
        raise DeviceUnavailable(f"{cause} ({error}). {hidden or 'Check that `nvidia-smi` lists one.'}") from None


def named(name: str) -> "Cuda":
    _, _, given = name.partition(":")
    number = int(given) if given else own_gpu(count())
    with _opening:
        if number not in _opened:
            _opened[number] = Cuda(number)
    return _opened[number]


def has_math_libraries() -> bool:
    try:
        return all(getattr(_cupy().cuda, name) for name in ("cublas", "cusolver"))
    except ImportError:
        return False


class Cuda(CudaLike):
    def __init__(self, number: int) -> None:
        super().__init__()
        if number >= (present := count()):
            raise DeviceUnavailable(
                f"there is no cuda:{number}: CUDA finds {present}. Use cuda:0 to cuda:{present - 1}."
            )
        self.name, self._number, self._cupy = f"cuda:{number}" if number else "cuda", number, _cupy()
        cuda = self._cuda = self._cupy.cuda
        with self._reporting(), cuda.Device(number) as gpu:
            self._gpu, self._stream, self._pool = gpu, cuda.Stream(non_blocking=False), cuda.MemoryPool()
            self._model = cuda.runtime.getDeviceProperties(number)["name"].decode()
            self._arch, attributes = nvrtc.architecture_for(f"sm_{gpu.compute_capability}"), gpu.attributes
        self._limits = Limits(
            warp=WARP,
            team_size=128,
            block_size=MAX_TEAM_SIZE,
            teams=attributes["MaxGridDimX"],
            resident_teams=attributes["MultiProcessorCount"]
            * attributes["MaxThreadsPerMultiProcessor"]
            // MAX_TEAM_SIZE,
            shared_bytes=max(attributes["MaxSharedMemoryPerBlock"], attributes["MaxSharedMemoryPerBlockOptin"]),
        )

    @property
    def description(self) -> str:
        return "{} ({}, {}, NVRTC {}.{})".format(self.name, self._model, self._arch, *nvrtc.version())

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (self._cuda.runtime.CUDARuntimeError, self._cuda.driver.CUDADriverError) as error:
            fix = "Check with `nvidia-smi` that the GPU is free, and that the driver is as new as CuPy's CUDA."
            if "illegal" in str(error).lower() or "misaligned" in str(error).lower():
                fix = "An earlier kernel went outside an array; run again with OUTBOARD_CHECK=1 to find the line."
            raise DeviceUnavailable(f"{self.name} failed: {error}. {fix}") from None

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Make our GPU and our stream CuPy's current ones, and leave the user's as they were."""
        with self._reporting(), self._gpu, self._stream:
            yield

    def _wait(self) -> None:
        with self._current():
            self._stream.synchronize()

    def free_memory(self) -> int:
        with self._current():
            return int(self._cuda.runtime.memGetInfo()[0] + self._pool.free_bytes())

    def _reserve(self, size: int) -> Buffer:
        with self._current():  # the pool reuses a block only on the stream that freed it
            block = self._pool.malloc(size)
        return Buffer(block.ptr, block)

    def _transfer(self, kind: str, target: int, source: int, size: int) -> None:
        runtime = self._cuda.runtime
        direction = {
            TO_DEVICE: runtime.memcpyHostToDevice,
            TO_HOST: runtime.memcpyDeviceToHost,
            ON_DEVICE: runtime.memcpyDeviceToDevice,
        }
        with self._current():
            runtime.memcpyAsync(target, source, size, direction[kind], self._stream.ptr)
            if kind != ON_DEVICE:  # the host's side may be pinned, and then the copy has only been queued
                self._stream.synchronize()

    def _clear(self, address: int, size: int) -> None:
        with self._current():
            self._cuda.runtime.memsetAsync(address, 0, size, self._stream.ptr)

    def _functions(self, program: "GpuProgram") -> list[Any]:
        image, module = nvrtc.cubin(program.text, self._arch), self._cuda.Module()
        with self._current():
            module.load(image)
            return [module.get_function(entry) for entry in program.entries]

    def _allow_shared(self, function: Any, size: int) -> None:
        driver = self._cuda.driver
        with self._current():
            driver.funcSetAttribute(function.ptr, driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, size)

    def _start(self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: bytes) -> None:
        by_value = np.frombuffer(arguments, f"V{len(arguments)}")  # CuPy passes a NumPy array of one element so
        with self._current():
            function((blocks,), (threads,), (by_value,), shared_mem=shared_bytes, stream=self._stream)

    def _dlpack_device(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._number

    def _export(self, plane: HostArray, **options: Any) -> Any:
        """CuPy makes the consumer's stream wait for the current one."""
        with self._current():
            return self._as_cupy(plane).__dlpack__(**options)

    def _as_cupy(self, plane: HostArray) -> Any:
        low, high = np.lib.array_utils.byte_bounds(plane)
        memory = self._cuda.UnownedMemory(low, high - low, plane, self._number)
        first = self._cuda.MemoryPointer(memory, plane.ctypes.data - low)
        return self._cupy.ndarray(plane.shape, plane.dtype, first, plane.strides)

    @cached_property
    def _array_library(self) -> ArrayLibrary | None:
        """CuPy, if cuBLAS and cuSOLVER are installed."""
        if not has_math_libraries():
            return None
        return ArrayLibrary(self._cupy, "cupyx.scipy", lambda array: self._as_cupy(array._shared()), self._solving)

    @contextmanager
    def _solving(self) -> Iterator[None]:
        """Unless asked, CuPy does not look at whether cuSOLVER succeeded."""
        import cupyx

        with self._current(), cupyx.errstate(linalg="raise"):
            yield

    def _import(self, foreign: Any) -> DeviceArray:
        """A view of another library's array. CuPy has the producer order its work before the current stream."""
        with self._current():
            view = self._cupy.from_dlpack(foreign)
        # An empty array has no address, and NumPy accepts none without.
        plane = remote_view(view, view.data.ptr or view.itemsize, view.dtype, view.shape, view.strides)
        return DeviceArray(self, element_of(view.dtype), [plane])
