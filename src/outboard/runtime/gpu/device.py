"""What the devices with memory of their own share. A back end supplies only the few abstract methods."""

import math
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.scalars import Scalar
from outboard.errors import OutOfMemory
from outboard.runtime import layouts, profiling, tuning
from outboard.runtime.arrays import Array
from outboard.runtime.devices import Device
from outboard.runtime.gpu.arrays import Buffer, DeviceArray, remote_view
from outboard.runtime.gpu.geometry import Geometry, Limits
from outboard.runtime.launchers import Specialisation
from outboard.runtime.layouts import HostArray

if TYPE_CHECKING:
    from outboard.compiler.gpu_pipeline import GpuProgram

LAUNCH, TO_DEVICE, TO_HOST, ON_DEVICE = "launch", "to_device", "to_host", "on_device"
_GRANULE = 64  # bytes; an atomic on a small element touches the whole word around it

Start = Callable[[Geometry, bytes], None]  # starts one stage, with its parameters packed


class GpuDevice(Device):
    _limits: Limits
    _lanes_are_threads = True

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()  # of launches, and of copies in each direction
        self._lock = threading.RLock()

    @property
    def concurrency(self) -> int:
        return self._limits.resident_teams

    @property
    def tunes(self) -> bool:
        return tuning.is_on(self._tunes_by_default)

    @abstractmethod
    def _reserve(self, size: int) -> Buffer:
        """Raises MemoryError."""

    @abstractmethod
    def _transfer(self, kind: str, target: int, source: int, size: int) -> None:
        """Copy after all earlier work. Host memory is filled, or free for reuse, on return."""

    @abstractmethod
    def _clear(self, address: int, size: int) -> None: ...

    @abstractmethod
    def _generate(self, kernel: ir.Kernel) -> "GpuProgram": ...

    @abstractmethod
    def _load(self, program: "GpuProgram") -> list[Start]: ...

    def _export(self, plane: HostArray, **options: Any) -> Any:
        """A DLPack capsule for device memory."""
        raise BufferError(f"no other library can use the memory of {self.name}; copy the array with .numpy()")

    def _dlpack_device(self) -> tuple[int, int]:
        return 12, 0  # kDLExtDev

    def _perform(self, kind: str, action: Callable[..., None], *args: Any) -> None:
        """Every launch and every copy passes through here."""
        with self._lock:
            self._counts[kind] += 1
            action(*args)

    def _copy(self, kind: str, target: int, source: int, size: int) -> None:
        if size:
            with profiling.span(profiling.COPY, f"copy {kind.replace('_', ' ')}", bytes=size, device=self.name):
                self._perform(kind, self._transfer, kind, target, source, size)
                if profiling.running:
                    self.synchronize()

    def _download(self, address: int, size: int) -> HostArray:
        host = np.empty(size, np.uint8)
        self._copy(TO_HOST, host.ctypes.data, address, size)
        return host

    def _upload(self, address: int, host: HostArray) -> None:
        """`host` is contiguous."""
        self._copy(TO_DEVICE, address, host.ctypes.data, host.nbytes)

    def _buffer(self, size: int, zeroed: bool = False, purpose: str = "an array") -> Buffer:
        try:
            if size >= 2**62:
                raise MemoryError
            buffer = self._reserve((size // _GRANULE + 1) * _GRANULE)
        except MemoryError:
            raise self._out_of_memory(size, purpose) from None
        if zeroed:
            self._clear(buffer.address, size)
        return buffer

    def _out_of_memory(self, size: int, purpose: str) -> MemoryError:
        cause = f"cannot allocate {size:,} bytes for {purpose}: {self.name} has {self.free_memory():,} bytes free"
        return OutOfMemory(f"{cause}. Use a smaller problem, or drop the arrays that are no longer needed.")

    def _allocate(self, shape: tuple[int, ...], element: Scalar | type, zeroed: bool) -> Array:
        types = (element,) if isinstance(element, Scalar) else layouts.plane_types(element)
        length = math.prod(shape) if isinstance(element, Scalar) else layouts.plane_length(shape)
        buffer = self._buffer(length * sum(t.size for t in types), zeroed)
        planes, address = [], buffer.address
        for t in types:
            planes.append(remote_view(buffer.owner, address, t.dtype, shape))
            address += length * t.size
        return DeviceArray(self, element, planes, () if isinstance(element, Scalar) else (buffer.address, length))

    def _launcher(self, specialisation: Specialisation) -> Callable[..., Any]:
        from outboard.runtime.gpu import runner

        return runner.launcher(self, specialisation)

    def _explain(self, specialisation: Specialisation) -> tuple[str, list[str]]:
        from outboard.runtime.gpu import runner

        return runner.explain(self, specialisation)
