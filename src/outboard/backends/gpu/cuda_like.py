"""The launch protocol that `cuda` and `cuda-emulator` share."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from outboard.backends.gpu.base import Start
from outboard.backends.gpu.device import GpuDevice
from outboard.backends.gpu.geometry import Geometry
from outboard.compiler.ir.gpu_program import DEFAULT_SHARED_BYTES

if TYPE_CHECKING:
    from outboard.compiler.ir.gpu_program import GpuProgram

MAX_GRID = 2**31 - 1


class CudaLike(GpuDevice):
    _language = "cuda"

    @abstractmethod
    def _functions(self, program: "GpuProgram") -> list[Any]:
        """Build and load the text: one handle for each entry."""

    @abstractmethod
    def _allow_shared(self, function: Any, size: int) -> None:
        """Raise a function's limit on dynamic shared memory."""

    @abstractmethod
    def _start(self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: bytes) -> None:
        """`arguments` is the function's one struct."""

    def _load(self, program: "GpuProgram") -> list[Start]:
        return [self._starter(function) for function in self._functions(program)]

    def _starter(self, function: Any) -> Start:
        allowed = DEFAULT_SHARED_BYTES

        def start(shape: Geometry, arguments: bytes) -> None:
            nonlocal allowed
            if shape.shared_bytes > allowed:
                self._allow_shared(function, shape.shared_bytes)
                allowed = shape.shared_bytes
            self._start(function, shape.teams, shape.team_size, shape.shared_bytes, arguments)

        return start
