"""The `hip` device: what AMD's GPUs do not share with NVIDIA's."""

import os
import threading
from typing import Any

from outboard.backends.gpu.cupy_device import CupyDevice
from outboard.backends.gpu.device import own_gpu
from outboard.build import hiprtc, machine
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE
from outboard.errors import DeviceUnavailable
from outboard.runtime.devices import DLPACK_ROCM

DRIVER_FILE = "/dev/kfd"
_WALL_CLOCK_RATE = 10017  # hipDeviceAttributeWallClockRate, which CuPy does not name
_MOST_THREADS = 2**32 - 1  # in a launch
_REGISTERS = 4 * 64 * 512  # of a compute unit, from gfx90a on
_opened: dict[int, "Hip"] = {}
_opening = threading.RLock()  # threads that ask at once must get one device, with one lock on its launches


def _cupy() -> Any:
    if not os.path.exists(DRIVER_FILE):
        fix = "Install it, or in a container pass the GPU in. With no GPU, use cpu, or cuda-emulator:64 to test."
        raise DeviceUnavailable(f"the hip device needs an AMD GPU's driver, and {DRIVER_FILE} was not found. {fix}")
    if not os.access(DRIVER_FILE, os.R_OK | os.W_OK):
        fix = "Ask to join the group that owns it, which is usually `render`."
        raise DeviceUnavailable(f"the hip device needs {DRIVER_FILE}, which you may not open. {fix}")
    try:
        import cupy
    except ImportError as error:
        reason = next((line for line in str(error).splitlines() if line.strip("= ")), "")
        raise DeviceUnavailable(f"the hip device needs CuPy, which did not load ({reason}). {hiprtc.INSTALL}") from None
    if not cupy.cuda.runtime.is_hip:
        fix = "Uninstall it, and run `pip install 'outboard[hip]'`."
        raise DeviceUnavailable(f"the hip device needs CuPy's ROCm build, and this CuPy is for CUDA. {fix}")
    return cupy


def count() -> int:
    """How many GPUs ROCm offers: at least one, or this raises."""
    runtime = _cupy().cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        hidden = "".join(f"{found.message} {found.fix}" for found in machine.environment_problems(["amd"]))
        raise DeviceUnavailable(
            f"ROCm finds no GPU ({error}). {hidden or 'Check that `rocminfo` lists one.'}"
        ) from None


def named(name: str) -> "Hip":
    _, _, given = name.partition(":")
    number = int(given) if given else own_gpu(count())
    with _opening:
        if number not in _opened:
            _opened[number] = Hip(number)
    return _opened[number]


class Hip(CupyDevice):
    _dlpack_kind, _default_stream, _monitor = DLPACK_ROCM, 0, "rocm-smi"

    def __init__(self, number: int) -> None:
        if number >= (present := count()):
            raise DeviceUnavailable(f"there is no hip:{number}: ROCm finds {present}. Use hip:0 to hip:{present - 1}.")
        super().__init__("hip", number, _cupy())
        facts, clock_khz = self._properties, self._on_gpu(self._runtime.deviceGetAttribute, _WALL_CLOCK_RATE, number)
        self._target = hiprtc.AmdTarget(facts["gcnArchName"].decode(), facts["warpSize"], clock_khz)
        self._limits = self._limits_with(_MOST_THREADS // MAX_TEAM_SIZE, facts["sharedMemPerBlock"], _REGISTERS)

    @property
    def description(self) -> str:
        model = self._properties["name"].decode()
        return "{} ({}, {}, hiprtc {}.{})".format(self.name, model, self._target.arch, *hiprtc.version())

    def _is_current(self) -> bool:
        return bool(self._runtime.getDevice() == self._number)

    def _users_gpu(self) -> int:
        return int(self._runtime.getDevice())

    def _image(self, text: str) -> bytes:
        return hiprtc.code_object(text, self._target)

    def _allow_shared(self, function: Any, size: int) -> None:
        """A block may have all of it without asking."""

    def _has_math_libraries(self) -> bool:
        return True  # CuPy's ROCm build does not load without them
