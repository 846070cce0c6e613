"""The `cuda-emulator` device: the CUDA text, built for this CPU between emulator.hpp and a few entry points."""

import ctypes
import os
import threading
from dataclasses import dataclass, replace
from importlib import resources
from typing import TYPE_CHECKING, Any

from outboard.backends.gpu.base import Buffer
from outboard.backends.gpu.cuda_like import MAX_GRID, CudaLike
from outboard.backends.gpu.geometry import Limits
from outboard.build import cache, nvrtc
from outboard.build.host import host_compiler
from outboard.compiler.diagnostics import InternalError
from outboard.compiler.ir.gpu_program import DEFAULT_SHARED_BYTES, MAX_SLOTS, MAX_TEAM_SIZE, WARP_SIZES
from outboard.runtime import memory
from outboard.runtime.devices import Device

if TYPE_CHECKING:
    from outboard.compiler.ir.gpu_program import GpuProgram

MAX_SHARED_BYTES = 163 * 1024  # an A100's
POISON = 0xFF  # NaN as a float, -1 as an integer
_MOST_POISON = 16 << 20  # bytes of a buffer, so that a huge one still takes only the pages that are used
_FAULTS = {
    1: "some threads of a block waited at a barrier that others did not reach",
    2: "some threads of a warp missed a shuffle",
    3: "there is no memory for the threads' stacks",
    5: "a wide access was not aligned",
}
_OVERRUN = 4
_scheduler = threading.Lock()  # emulator.cpp has one, for the devices of both widths


def _source(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


@dataclass
class _Function:
    entry: Any
    argument_bytes: int
    shared_bytes: int = DEFAULT_SHARED_BYTES


class Emulator(CudaLike):
    slow = True
    _tunes_by_default = False

    def __init__(self, warp: int = WARP_SIZES[0]) -> None:
        super().__init__()
        self.name = "cuda-emulator" + f":{warp}" * (warp != WARP_SIZES[0])
        self._limits = Limits(warp, 2 * warp, 2 * warp, MAX_GRID, resident_teams=4, shared_bytes=MAX_SHARED_BYTES)

    @property
    def description(self) -> str:
        return f"{self.name} (CUDA on CPU fibers, not a GPU; {host_compiler().name})"

    def _reserve(self, size: int) -> Buffer:
        block = memory.allocate(size, zeroed=False)
        block[:_MOST_POISON] = POISON
        return Buffer(block.ctypes.data, block)

    def _transfer(self, kind: str, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def _clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def _functions(self, program: "GpuProgram") -> list[Any]:
        for arch in os.environ.get("OUTBOARD_NVRTC_ARCHS", "").replace(",", " ").split():
            nvrtc.cubin(program.text, arch)  # proves that a real GPU's compiler accepts the same text
        # Without this flag, GCC 12 turns float(int(-0.5)) into -0.0.
        compiler = replace(host_compiler(), command=(*host_compiler().command, "-ftrapping-math"))
        interface = _source("emulator.hpp")
        run = cache.library(interface + _source("emulator.cpp"), compiler).outboard_emulate
        run.argtypes = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_int64] * 4]
        self._run = run  # only now, since another thread may be launching
        exports = "".join(f"OB_EXPORT({entry})\n" for entry in program.entries)
        text = interface + _source("emulator_cuda.hpp") + program.text + exports
        library = cache.library(text, compiler.at_level("-Og"))  # it builds in half the time, and runs small problems
        sizes = (ctypes.c_int64.in_dll(library, f"{entry}_bytes").value for entry in program.entries)
        return list(map(_Function, (library[f"{entry}_thread"] for entry in program.entries), sizes))

    def _allow_shared(self, function: _Function, size: int) -> None:
        if size > MAX_SHARED_BYTES:
            raise InternalError(f"CUDA would refuse a block {size} bytes of shared memory")
        function.shared_bytes = size

    def _start(self, function: _Function, blocks: int, threads: int, shared_bytes: int, arguments: bytes) -> None:
        for what, amount, least, most in (
            ("blocks", blocks, 1, MAX_GRID),
            ("threads in a block", threads, 1, MAX_TEAM_SIZE),
            ("bytes of shared memory", shared_bytes, 0, function.shared_bytes),
            (
                "bytes of arguments",
                len(arguments),
                function.argument_bytes,
                min(function.argument_bytes, 8 * MAX_SLOTS),
            ),
        ):
            if not least <= amount <= most:
                raise InternalError(f"CUDA would refuse a launch with {amount} {what}; it allows {least} to {most}")
        with _scheduler:
            fault = self._run(function.entry, arguments, blocks, threads, shared_bytes, self._limits.warp)
        if fault == _OVERRUN:
            raise IndexError(
                "a team wrote past the end of its `ob.scratch`; run with OUTBOARD_CHECK=1 to find the line"
            )
        if fault:
            raise InternalError(f"on cuda-emulator, {_FAULTS[fault]}")


_DEVICES = {device.name: device for device in map(Emulator, WARP_SIZES)}


def named(name: str) -> Device:
    return _DEVICES[name]
