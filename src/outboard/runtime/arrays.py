"""`ob.Array`: a strided view of a device's memory."""

import operator
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase, ArrayType, unit_axis
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime import layouts
from outboard.runtime.layouts import HostArray

if TYPE_CHECKING:
    from outboard.runtime.devices import Device

_interned: dict[object, object] = {}


def array_key(device: "Device", t: ArrayType) -> object:
    """One object for each device and type, so that a launch can compare them by identity."""
    return _interned.setdefault((device, t), object())


def element_of(dtype: Any) -> Scalar | type:
    if structs.is_struct(dtype):
        structs.stored_type(dtype)
        cls: type = dtype
        return cls
    element = scalars.from_dtype(np.dtype(dtype).newbyteorder("="))
    if element is None:
        raise TypeError(f"a device array cannot have dtype {np.dtype(dtype)}; use a number type or an @ob.struct")
    return element


def as_shape(shape: Any) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape)) if hasattr(shape, "__iter__") else (operator.index(shape),)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"the shape {extents} has a negative extent")
    return extents


class Array(ArrayBase):
    """An array on a device, made by `device.array`, `device.zeros` or `device.empty`. Slices are views."""

    __slots__ = ("_device", "_key", "_origin", "_planes", "_slots", "_type", "__weakref__")
    _planes: list[HostArray]

    def __init__(
        self, device: "Device", element: Scalar | type, planes: list[HostArray], origin: tuple[int, ...] = ()
    ) -> None:
        """For structs, `origin` is the address of the first plane, and the elements from one plane to the next."""
        first = planes[0]
        strides = tuple(stride // first.itemsize for stride in first.strides)
        self._device, self._planes, self._origin = device, planes, origin
        self._type = ArrayType(element, first.ndim, unit_axis(strides, 1))
        self._key = array_key(device, self._type)
        # What a launch passes, as compiler/frontend/translate.py lays it out.
        address = first.ctypes.data
        start = (*origin, (address - origin[0]) // first.itemsize) if origin else (address,)
        self._slots = (*start, *first.shape, *strides)

    @property
    def device(self) -> "Device":
        return self._device

    @property
    def T(self) -> "Array":
        return self.transpose()

    def __repr__(self) -> str:
        return f"<ob.Array {self.shape} of {getattr(self.dtype, '__name__', self.dtype)} on {self.device.name}>"

    def _view(self, planes: list[HostArray]) -> "Array":
        return Array(self._device, self._type.element, planes, self._origin)

    def transpose(self, *axes: Any) -> "Array":
        return self._view([plane.transpose(*axes) for plane in self._planes])

    def reshape(self, *shape: Any) -> "Array":
        """A view with another shape. Raises ValueError if that would need a copy."""
        return self._view([plane.reshape(*shape, copy=False) for plane in self._planes])

    def _select(self, index: Any) -> "Array":
        parts = index if isinstance(index, tuple) else (index,)
        basic = [part if part is None or part is ... or type(part) is slice else _as_integer(part) for part in parts]
        whole = (*basic, ...) if ... not in basic else tuple(basic)
        return self._view([plane[whole] for plane in self._planes])

    def __getitem__(self, index: Any) -> Any:
        """A view, or a copy of one element."""
        view, element = self._select(index), self._type.element
        if view.shape:
            return view
        numbers = (plane[()] for plane in view._planes)
        return (
            next(numbers) if isinstance(element, Scalar) else layouts.as_record(structs.stored_type(element), numbers)
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        """Copy from the host or from another array, broadcasting and converting as NumPy does."""
        planes, element = self._select(index)._planes, self._type.element
        value = value.numpy() if isinstance(value, Array) else value
        if isinstance(element, Scalar):
            planes[0][...] = value
            return
        stored = structs.stored_type(element)
        host = np.asarray(layouts.as_nested(value), layouts.host_dtype(stored))
        for plane, source in zip(planes, layouts.host_planes(host, stored, host.ndim), strict=True):
            plane[...] = source

    def numpy(self) -> HostArray:
        """A copy on the host. An array of structs becomes a structured array."""
        element = self._type.element
        if isinstance(element, Scalar):
            return self._planes[0].copy()
        stored = structs.stored_type(element)
        host = np.empty(self.shape, layouts.host_dtype(stored))
        for target, plane in zip(layouts.host_planes(host, stored, host.ndim), self._planes, strict=True):
            target[...] = plane
        return host

    def _shared(self) -> HostArray:
        if self._origin:
            raise TypeError("an array of structs has a layout of the device's own; copy it with .numpy()")
        return self._planes[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self._shared(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._shared().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._shared().__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._device.array, (self.numpy(), self.dtype)


def arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Array | np.ndarray):
        yield value
    elif structs.is_record(value):
        for item in structs.items_of(value):
            yield from arrays_in(item)


def host_view(value: Any) -> np.ndarray[Any, Any]:
    view = np.from_dlpack(value)
    if view.flags.writeable:
        return view
    # NumPy takes all that comes by DLPack before 1.0 as read-only, but only writable memory may be exported that way.
    try:
        value.__dlpack__()
    except BufferError:
        return view
    interface = {**view.__array_interface__, "data": (view.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view))


def _as_integer(index: Any) -> int:
    if isinstance(index, bool) or np.ndim(index) or not hasattr(index, "__index__"):
        raise IndexError(f"a device array takes integers and slices, not {type(index).__name__}; use .numpy() first")
    return operator.index(index)
