"""Arrays in memory that the host cannot address.

Their planes are NumPy arrays at device addresses. NumPy then does all the slicing, which touches no element; elements
move only by the device's copies.
"""

from typing import Any

import numpy as np

from outboard.backends.gpu import copies
from outboard.backends.gpu.base import GpuBase
from outboard.compiler import structs
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime import devices, layouts
from outboard.runtime.devices import Array
from outboard.runtime.layouts import HostArray

_DLPACK_CPU = (1, 0)


class DeviceArray(Array):
    __slots__ = ()
    _device: GpuBase

    def _view(self, planes: list[HostArray]) -> "DeviceArray":
        return DeviceArray(self._device, self._type.element, planes, self._origin)

    def _on_host(self, planes: list[HostArray]) -> Array:
        return Array(devices.host_device(), self._type.element, planes)

    def _fetched(self) -> Array:
        return self._on_host([copies.download(self._device, plane) for plane in self._planes])

    def __getitem__(self, index: Any) -> Any:
        view = self._view(self._select(index)._planes)
        return view if view.shape else view._fetched()[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        planes, element = self._select(index)._planes, self._type.element
        if isinstance(value, DeviceArray) and value._device is self._device and value._type.element == element:
            for plane, source in zip(planes, value._planes, strict=True):
                copies.assign(self._device, plane, source)
            return
        value = value.numpy() if isinstance(value, Array) else layouts.unmasked(value)
        if isinstance(element, Scalar):
            is_ready = type(value) is np.ndarray and value.dtype == element.dtype
            sources = [value if is_ready else np.empty(np.shape(value), element.dtype)]
            if not is_ready:
                sources[0][...] = value
        else:
            stored, host = structs.stored_type(element), layouts.as_structs(value, element)
            sources = list(layouts.host_planes(host, stored, host.ndim))
        for plane, source in zip(planes, sources, strict=True):
            copies.upload(self._device, plane, source)

    def numpy(self) -> HostArray:
        fetched = self._fetched()
        return fetched._planes[0] if isinstance(self._type.element, Scalar) else fetched.numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        raise TypeError(f"this array is on {self._device.name}, where NumPy cannot see it; copy it with .numpy()")

    def __dlpack__(self, **options: Any) -> Any:
        plane = self._shared()
        if options.get("dl_device") != _DLPACK_CPU:
            self._device._raise_failure()
            return self._device._export(plane, **options)
        if options.get("copy") is False:
            raise BufferError(f"this array is on {self._device.name}, so the host can have only a copy of it")
        return self.numpy().__dlpack__(max_version=options.get("max_version"))

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device._dlpack_device()
