"""The `cuda` device: what NVIDIA's GPUs do not share with AMD's."""

import threading
from typing import Any

from outboard.backends.cuda import nvidia
from outboard.backends.gpu.cupy_device import CupyDevice
from outboard.backends.gpu.device import own_gpu
from outboard.build import machine, nvrtc
from outboard.errors import DeviceUnavailable
from outboard.runtime.devices import DLPACK_CUDA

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
    if cupy.cuda.runtime.is_hip:
        raise DeviceUnavailable(f"the cuda device needs CuPy's CUDA build, and this CuPy is for ROCm. {nvrtc.INSTALL}")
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


class Cuda(CupyDevice):
    _dlpack_kind, _default_stream, _monitor = DLPACK_CUDA, 1, "nvidia-smi"
    _context = -1  # until it is known

    def __init__(self, number: int) -> None:
        if number >= (present := count()):
            raise DeviceUnavailable(
                f"there is no cuda:{number}: CUDA finds {present}. Use cuda:0 to cuda:{present - 1}."
            )
        super().__init__("cuda", number, _cupy())
        facts = self._properties
        self._context = self._on_gpu(self._driver.ctxGetCurrent)
        self._arch = nvrtc.architecture_for(f"sm_{facts['major']}{facts['minor']}")
        shared_bytes = max(facts["sharedMemPerBlock"], facts["sharedMemPerBlockOptin"])
        self._limits = self._limits_with(facts["maxGridSize"][0], shared_bytes, facts["regsPerMultiprocessor"])

    @property
    def description(self) -> str:
        model = self._properties["name"].decode()
        return "{} ({}, {}, NVRTC {}.{})".format(self.name, model, self._arch, *nvrtc.version())

    def _is_current(self) -> bool:
        return bool(self._driver.ctxGetCurrent() == self._context)

    def _users_gpu(self) -> int | None:
        return self._runtime.getDevice() if self._driver.ctxGetCurrent() else None

    def _image(self, text: str) -> bytes:
        return nvrtc.cubin(text, self._arch)

    def _allow_shared(self, function: Any, size: int) -> None:
        attribute = self._driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._on_gpu(self._driver.funcSetAttribute, function.handle, attribute, size)

    def _has_math_libraries(self) -> bool:
        try:
            return all(getattr(self._cupy.cuda, name) for name in ("cublas", "cusolver"))
        except ImportError:
            return False
