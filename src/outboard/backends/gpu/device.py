"""The class that `cuda`, `hip`, `cuda-emulator` and `omp` derive from: a `GpuBase` with its arrays and launches."""

import math
from collections.abc import Callable
from typing import Any

from outboard.backends.gpu.arrays import DeviceArray
from outboard.backends.gpu.base import GpuBase, remote_view
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime import job, layouts
from outboard.runtime.devices import Array, Specialisation
from outboard.runtime.layouts import HostArray


def own_gpu(count: int) -> int:
    """Which of a node's GPUs this process takes when none is named: the ranks there take them in turn."""
    launched = job.current()
    return launched.local_rank % count if launched else 0


class GpuDevice(GpuBase):
    def _array_of(self, element: Scalar, plane: HostArray) -> Array:
        return DeviceArray(self, element, [plane])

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
        from outboard.backends.gpu import runner

        return runner.launcher(self, specialisation)

    def _explain(self, specialisation: Specialisation) -> tuple[str, list[str]]:
        from outboard.backends.gpu import runner

        return runner.explain(self, specialisation)
