"""The launch protocol that `cuda`, `hip` and `cuda-emulator` share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from outboard.backends.gpu.base import Start
from outboard.backends.gpu.device import GpuDevice
from outboard.backends.gpu.geometry import Geometry
from outboard.compiler.ir.gpu_program import DEFAULT_SHARED_BYTES, Build, GpuProgram
from outboard.compiler.printers.cuda_entries import with_entries

MAX_GRID = 2**31 - 1


class CudaLike(GpuDevice):
    _language = "cuda"

    @abstractmethod
    def _functions(self, program: GpuProgram) -> list[Any]:
        """Build and load the text: one handle for each entry."""

    @abstractmethod
    def _allow_shared(self, function: Any, size: int) -> None:
        """Raise a function's limit on dynamic shared memory."""

    @abstractmethod
    def _start(self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: bytes) -> None:
        """`arguments` is the function's one struct."""

    def _build(self, program: GpuProgram, builds: Mapping[int, Build]) -> list[Start]:
        return self._load(with_entries(program, builds)) if builds else []

    def _load(self, program: GpuProgram) -> list[Start]:
        return [self._starter(function) for function in self._functions(program)]

    def _starter(self, function: Any) -> Start:
        allowed = DEFAULT_SHARED_BYTES

        def start(shape: Geometry, arguments: bytes) -> None:
            nonlocal allowed
            teams, team_size, shared_bytes, _ = shape
            if shared_bytes > allowed:
                self._allow_shared(function, shared_bytes)
                allowed = shared_bytes
            self._start(function, teams, team_size, shared_bytes, arguments)

        vars(start)["function"] = function
        return start
