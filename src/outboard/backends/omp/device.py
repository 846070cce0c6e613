"""The `omp` device: OpenMP target offload, with a proof for every launch.

A region that falls back to the host says so at once, and does no work. One that runs on the device adds its own
signature to a ledger there. The ledger is compared with what was launched when a kernel is loaded, and before
anything is copied to the host or waited for. So a kernel that was skipped, or swapped for another library's, never
yields a result, and the proof costs no copy between launches.
"""

import ctypes
import os
import threading
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from outboard.backends.gpu.base import TO_DEVICE, TO_HOST, Buffer, Start
from outboard.backends.gpu.device import GpuDevice, own_gpu
from outboard.backends.gpu.geometry import Geometry, Limits
from outboard.build import cache, machine, visibility
from outboard.build.architectures import Vendor
from outboard.build.offload import OffloadCompiler, offload_compiler
from outboard.errors import DeviceUnavailable
from outboard.runtime import memory

if TYPE_CHECKING:
    from outboard.compiler.ir.gpu_program import GpuProgram

# A library with a region, so that loading it brings in the runtime and its devices. The region is empty, because
# LLVM's runtime may run it in the place of a kernel whose image it has discarded.
_ANCHOR = """extern "C" void outboard_anchor() {
#pragma omp target
  {}
}
"""
_CPU = machine.Gpu(Vendor.HOST, "the CPU", "")
_GPU = Limits(warp=32, team_size=128, block_size=128, teams=65535, resident_teams=1024, shared_bytes=0)
# Left alone, the host plugin runs one team, which hides every fault between teams.
_HOST_PLUGIN = Limits(warp=1, team_size=2, block_size=1, teams=8, resident_teams=8, shared_bytes=0)
_HOST_TEAMS = 2  # started at once
# LLVM's runtime reads these as it starts: allow more threads than cores, and let them sleep soon after a launch.
_HOST_SETTINGS = {"KMP_TEAMS_THREAD_LIMIT": "512", "KMP_BLOCKTIME": "1"}
_CLEAR_BYTES = 64 << 20
_DOCTOR = "Run `outboard doctor` to see what this compiler can do."
_CLASH = (
    "It had one in a child process, so a library that Python has loaded, such as an older libstdc++, may be in its "
    "way. Put the compiler's libraries first on LD_LIBRARY_PATH; LIBOMPTARGET_DEBUG=1 or GOMP_DEBUG=1 may say more."
)

_opened: dict[int, "Omp"] = {}
_opening = threading.RLock()  # threads that ask at once must get one device, with one lock on its launches


class _Launch(ctypes.Structure):
    """ob::Launch in compiler/printers/omp.hpp."""

    _fields_ = [(name, ctypes.c_int64) for name in "device teams started team_size ledger ran_on_host".split()]


def named(name: str) -> "Omp":
    _, _, given = name.partition(":")
    with _opening:
        return open_device(int(given) if given.isdecimal() else None, on_host=given == "host")


def open_device(number: int | None, on_host: bool) -> "Omp":
    gpus = ([] if on_host else _visible_gpus()) or [_CPU]
    if gpus[0].vendor is Vendor.INTEL:  # a card may be several devices, and many variables decide which are seen
        gpus = gpus[:1] * _start_runtime(_compiler_for(gpus[0]), on_host=False).omp_get_num_devices()
    number = own_gpu(max(len(gpus), 1)) if number is None else number
    if number >= len(gpus):
        count = 0 if gpus == [_CPU] else len(gpus)
        raise DeviceUnavailable(f"there is no omp:{number}: this process can see {count} GPUs. Use omp.")
    compiler = _compiler_for(gpus[number])
    if number not in _opened:
        _opened[number] = Omp(number, gpus[number], compiler)
    return _opened[number]


def _visible_gpus() -> list[machine.Gpu]:
    """In the runtime's order. There are none only on a machine with no GPU."""
    if not (gpus := machine.find_gpus()):
        return []
    instead = "or use omp:host, which runs on the CPU."
    if not (usable := [gpu for gpu in gpus if gpu.arch or gpu.vendor is Vendor.INTEL]):
        cause = f"this machine has a GPU ({gpus[0].vendor}, {gpus[0].name}) with no driver"
        raise DeviceUnavailable(f"{cause}. Install its driver, {instead}")
    if visibility.is_cpu(vendor := usable[0].vendor):
        cause = f"{visibility.intel_cpu_setting()} keeps Intel's runtime off this machine's GPU"
        raise DeviceUnavailable(f"{cause}. Unset it, {instead}")
    if visible := visibility.visible([gpu for gpu in usable if gpu.vendor is vendor]):
        return visible
    name = visibility.VARIABLES[vendor]
    setting = f"{name}={os.environ[name]}" if name in os.environ else "that the job asked for one"
    raise DeviceUnavailable(f"this process can see none of the machine's {vendor} GPUs. Check {setting}, {instead}")


def _compiler_for(gpu: machine.Gpu) -> OffloadCompiler:
    for other in _opened.values():
        if (other._gpu.vendor, other._gpu.arch) != (gpu.vendor, gpu.arch):
            cause = "with two targets in one process, the OpenMP runtime can launch the wrong kernel"
            raise DeviceUnavailable(f"{other.name} is already in use, and {cause}. Use another process.")
        return other._compiler
    return offload_compiler(gpu.vendor, gpu.arch)


def _start_runtime(compiler: OffloadCompiler, on_host: bool) -> ctypes.CDLL:
    added = [name for name in _HOST_SETTINGS if on_host and name not in os.environ]
    os.environ.update((name, _HOST_SETTINGS[name]) for name in added)
    try:
        runtime = cache.library(_ANCHOR, compiler)
        runtime.omp_get_max_threads()
        return runtime
    finally:
        for name in added:
            del os.environ[name]


class Omp(GpuDevice):
    _language = "omp"

    def __init__(self, number: int, gpu: machine.Gpu, compiler: OffloadCompiler) -> None:
        super().__init__()
        self._number, self._gpu, self._compiler = number, gpu, compiler
        self._is_host = gpu is _CPU
        self.name = "omp:host" if self._is_host else f"omp:{number}" if number else "omp"
        self._limits = _HOST_PLUGIN if compiler.vendor is Vendor.HOST else _GPU
        self._tunes_by_default = not self._is_host
        self._runtime = runtime = _start_runtime(compiler, self._is_host)
        address, size, device = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        runtime.omp_target_alloc.argtypes, runtime.omp_target_alloc.restype = [size, device], address
        runtime.omp_target_free.argtypes = [address, device]
        runtime.omp_target_memcpy.argtypes = [address, address, size, size, size, device, device]
        if number >= (present := runtime.omp_get_num_devices()):
            raise DeviceUnavailable(
                f"{self.name} cannot run: the OpenMP runtime has {present} devices. {_DOCTOR if present else _CLASH}"
            )
        self._host = runtime.omp_get_initial_device()
        self._ledger, self._signed, self._is_proven = self._buffer(8, zeroed=True), 0, True
        self._uncounted = 0
        self._loaded: dict[str, list[Start]] = {}

    @property
    def description(self) -> str:
        behind = "Clang's host plugin" if self._compiler.vendor is Vendor.HOST else "Intel's OpenCL runtime for CPUs"
        model = f"{behind}, not a GPU" if self._is_host else self._gpu.name
        return f"{self.name} ({', '.join(filter(None, (model, self._compiler.arch, self._compiler.name)))})"

    def free_memory(self) -> int:
        """OpenMP has no way to ask, so on a GPU this finds the largest block that it grants, to a sixteenth."""
        if self._is_host:
            return memory.available()
        size = 1 << 40
        while size and not (address := self._runtime.omp_target_alloc(size, self._number)):
            size = size * 15 // 16
        if size:
            self._runtime.omp_target_free(address, self._number)
        return size

    def _wait(self) -> None:
        """A launch has ended when it returns, so only the proof remains."""
        with self._lock:
            if self._is_proven:
                return
            found = np.zeros(1, np.uint64)
            self._move(found.ctypes.data, self._ledger.address, 8, self._host, self._number)
            expected, self._signed, self._is_proven = self._signed % 2**64, int(found[0]), True
            was_interrupted, self._uncounted = self._uncounted, 0
            if self._signed != expected and not was_interrupted:
                cause = "the OpenMP runtime reported a launch, but that kernel did not run on the device"
                raise DeviceUnavailable(f"on {self.name}, {cause}: it may have discarded the image. {_DOCTOR}")

    def _reserve(self, size: int) -> Buffer:
        if not (address := self._runtime.omp_target_alloc(size, self._number)):
            raise MemoryError
        owner = ctypes.c_void_p(address)
        weakref.finalize(owner, self._runtime.omp_target_free, address, self._number).atexit = False
        return Buffer(address, owner)

    def _move(self, target: int, source: int, size: int, to: int, out_of: int) -> None:
        if self._runtime.omp_target_memcpy(target, source, size, 0, 0, to, out_of):
            raise DeviceUnavailable(f"on {self.name}, the OpenMP runtime failed to copy {size} bytes. {_DOCTOR}")

    def _transfer(self, kind: str, target: int, source: int, size: int) -> None:
        if kind == TO_HOST:
            self._wait()
        to, out_of = (self._host if kind == hosted else self._number for hosted in (TO_HOST, TO_DEVICE))
        self._move(target, source, size, to, out_of)

    def _clear(self, address: int, size: int) -> None:
        zeros = np.zeros(min(size, _CLEAR_BYTES), np.uint8)
        for start in range(0, size, _CLEAR_BYTES):
            self._move(address + start, zeros.ctypes.data, min(size - start, zeros.size), self._number, self._host)

    def _load(self, program: "GpuProgram") -> list[Start]:
        if not program.entries:
            return []
        if starts := self._loaded.get(program.text):  # the tuner's threads ask again, while its launch has the lock
            return starts
        with self._lock:  # LLVM's runtime deadlocks if one thread loads a library while another launches
            library = cache.library(program.text, self._compiler)
            starts = [self._starter(library[entry]) for entry in program.entries]
            for start, stage in zip(starts, program.stages, strict=True):  # with no teams, it only signs
                start(Geometry(0, self._limits.warp, 0), bytes(8 * (1 + len(stage.codes))))
            self._wait()
        self._loaded[program.text] = starts
        return starts

    def _starter(self, entry: Any) -> Start:
        entry.restype = ctypes.c_uint64

        def start(shape: Geometry, arguments: bytes) -> None:
            started = max(1, min(shape.teams, _HOST_TEAMS) if self._limits is _HOST_PLUGIN else shape.teams)
            launch = _Launch(self._number, shape.teams, started, shape.team_size, self._ledger.address)
            self._uncounted, self._is_proven = self._uncounted + 1, False  # Ctrl-C may come before it is counted
            signature = entry(ctypes.byref(launch), arguments)
            self._signed, self._uncounted = self._signed + signature, self._uncounted - 1
            if launch.ran_on_host:
                raise DeviceUnavailable(f"the OpenMP runtime sent a kernel for {self.name} to the host. {_DOCTOR}")

        return start
