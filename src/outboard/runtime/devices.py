"""Devices, and choosing one by name. A named device runs there or fails."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.ir.scalars import Scalar
from outboard.errors import DeviceUnavailable
from outboard.plumbing.spelling import suggestion
from outboard.runtime import layouts, memory, threads
from outboard.runtime.arrays import Array, as_shape, element_of, host_view

if TYPE_CHECKING:
    from outboard.runtime.launchers import Specialisation

NAMES = ("cpu", "cuda", "omp", "cuda-emulator", "debug")
DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


class Device(ABC):
    """Where arrays live and kernels run. Get one from `ob.device`."""

    name: str
    interpreted = False  # whether kernels run as Python, thousands of times slower
    slow = False  # whether it exists to find faults, and is too slow for a workload of real size
    _lanes_are_threads = False  # as on a GPU, where a team's serial code leaves all but one idle
    _tunes_by_default = True  # false where it only stands in for a real device, so that timings mean nothing

    @property
    @abstractmethod
    def description(self) -> str:
        """The name, and what it runs on."""

    @property
    def threads(self) -> int:
        """How many of the host's threads a launch uses."""
        return 1

    @property
    def concurrency(self) -> int:
        """About how many teams run at once, by which to size a batch of work."""
        return self.threads

    @property
    def vector_bytes(self) -> int:
        """How much of a row neighbouring items load at once: a CPU's vector unit, or a GPU's sector of memory."""
        return 32

    @property
    def tunes(self) -> bool:
        """Whether it tunes every kernel, so that a first launch at a new size takes many times as long."""
        return False

    def fastest(self, subject: str, options: Sequence[str], seconds: Callable[[str], float]) -> str:
        """The option for which `seconds` is least, timed once and kept in the cache. With tuning off, the first."""
        from outboard.runtime import tuning

        return tuning.fastest(self, subject, options, seconds)

    def free_memory(self) -> int:
        """Bytes that new arrays can still take."""
        return memory.available()

    def synchronize(self) -> None:  # noqa: B027 - a launch on the host has ended when it returns
        """Wait until every launch has ended. Call it before reading a clock."""

    def empty(self, shape: Any, dtype: Any = np.float64) -> Array:
        return self._allocate(as_shape(shape), element_of(dtype), zeroed=False)

    def zeros(self, shape: Any, dtype: Any = np.float64) -> Array:
        return self._allocate(as_shape(shape), element_of(dtype), zeroed=True)

    def array(self, x: Any, dtype: Any = None) -> Array:
        """A copy of an array, or of nested lists of numbers or structs, in row-major order."""
        if hasattr(x, "__dlpack__") and not isinstance(x, Array | np.ndarray):
            x = view_of(x)
        if isinstance(x, Array) and x.device is self and dtype is None:
            made = self.empty(x.shape, x.dtype)
            made[...] = x
            return made
        if isinstance(x, Array):
            x, dtype = x.numpy(), x.dtype if dtype is None else dtype
        first = x
        while isinstance(first, list) and first:
            first = first[0]
        dtype = type(first) if dtype is None and structs.is_struct(type(first)) else dtype
        if structs.is_struct(dtype):
            host = np.asarray(layouts.as_nested(x), layouts.host_dtype(structs.stored_type(dtype)))
        else:
            host = np.asarray(x, dtype)
        made = self.empty(host.shape, host.dtype if dtype is None else dtype)
        made[...] = host
        return made

    def _allocate(self, shape: tuple[int, ...], element: Scalar | type, zeroed: bool) -> Array:
        count = math.prod(shape)
        if isinstance(element, Scalar):
            return Array(
                self, element, [memory.allocate(count * element.size, zeroed).view(element.dtype).reshape(shape)]
            )
        types, length = layouts.plane_types(element), layouts.plane_length(shape)
        block = memory.allocate(length * sum(t.size for t in types), zeroed)
        parts = np.split(block, np.cumsum([length * t.size for t in types])[:-1])
        planes = [part.view(t.dtype)[:count].reshape(shape) for part, t in zip(parts, types, strict=True)]
        return Array(self, element, planes, (block.ctypes.data, length))

    @abstractmethod
    def _launcher(self, specialisation: "Specialisation") -> Callable[..., Any]:
        """Compile a kernel. The result runs it, or returns `launchers.MISS` for arguments of other types."""

    @abstractmethod
    def _explain(self, specialisation: "Specialisation") -> tuple[str, list[str]]:
        """The generated source, and how each loop was mapped."""

    def __repr__(self) -> str:
        return f"ob.device({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.name,)


# The compiler is imported at the first launch, which keeps `import outboard` quick.
class _Cpu(Device):
    name = "cpu"

    @property
    def threads(self) -> int:
        return threads.threads()

    @property
    def vector_bytes(self) -> int:
        from outboard.toolchain.host import host_compiler

        return host_compiler().unit_bytes

    @property
    def description(self) -> str:
        from outboard.toolchain.host import host_compiler

        compiler, count = host_compiler(), self.threads
        return f"cpu ({count} thread{'s' * (count > 1)}, {compiler.instruction_set[0]}, {compiler.name})"

    def _launcher(self, specialisation: "Specialisation") -> Callable[..., Any]:
        from outboard.runtime import cpu

        return cpu.launcher(specialisation)

    def _explain(self, specialisation: "Specialisation") -> tuple[str, list[str]]:
        from outboard.runtime import cpu

        return cpu.explain(specialisation)


class _Debug(Device):
    name = "debug"
    interpreted = slow = True
    _tunes_by_default = False
    description = "debug (plain Python)"

    def _launcher(self, specialisation: "Specialisation") -> Callable[..., Any]:
        from outboard.runtime.debug import interpreter

        return interpreter.launcher(specialisation)

    def _explain(self, specialisation: "Specialisation") -> tuple[str, list[str]]:
        from outboard.runtime.debug import interpreter

        return interpreter.explain(specialisation)


CPU = _Cpu()
_DEVICES: dict[str, Device] = {known.name: known for known in (CPU, _Debug())}


def device(name: str | None = None) -> Device:
    """The device of that name; with none, the one in OUTBOARD_DEVICE, else the best that is usable."""
    origin = " (from OUTBOARD_DEVICE)" * (name is None)
    if name is None and not (name := os.environ.get("OUTBOARD_DEVICE", "").strip()):
        from outboard.runtime.gpu import opening

        name = opening.default_name()
    if (key := str(name).strip().lower()) not in _DEVICES:
        from outboard.runtime.gpu import opening

        if not (opened := opening.open_device(key)):
            usable = f"Use one of {', '.join(NAMES)}, cuda:N, omp:N or omp:host."
            raise DeviceUnavailable(f"there is no device named `{name}`{origin}.{suggestion(key, NAMES)} {usable}")
        _DEVICES[key] = opened
    _DEVICES[key].description  # noqa: B018 - raises if the device cannot run here
    return _DEVICES[key]


def view_of(foreign: Any) -> Any:
    """Another library's array, through DLPack and without a copy: a NumPy array, or an `Array` on `cuda`."""
    kind, number = foreign.__dlpack_device__() if hasattr(foreign, "__dlpack_device__") else (None, 0)
    if kind not in (DLPACK_CUDA, _DLPACK_CUDA_MANAGED):
        return host_view(foreign)
    gpu: Any = device(f"cuda:{number}")
    return gpu._import(foreign)
