"""What the host's side of every algorithm does with its arguments."""

from typing import Any

import numpy as np

from outboard.runtime import devices
from outboard.runtime.arrays import Array, element_of


def as_array(value: Any) -> Array:
    """A view of any array that a kernel takes."""
    if isinstance(value, Array):
        return value
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"expected an array, not a {type(value).__name__}; make one with device.array(...)")
    view = value if isinstance(value, np.ndarray) else devices.view_of(value)
    if isinstance(view, Array):
        return view
    if not (view.dtype.isnative and view.flags.aligned) or any(stride % view.itemsize for stride in view.strides):
        raise TypeError("this array is unaligned or byte-swapped; copy it with device.array(...)")
    return Array(devices.CPU, element_of(view.dtype), [view])


def device_of(*arrays: Any) -> devices.Device:
    found = {getattr(array, "_device", None) or as_array(array).device for array in arrays if array is not None}
    if len(found) > 1:
        names = " and ".join(sorted(device.name for device in found))
        raise ValueError(f"these arrays are on {names}; copy one with device.array(...). A NumPy array is on cpu.")
    return found.pop()


def writable(value: Any) -> Array:
    array = as_array(value)
    if not array._planes[0].flags.writeable:
        raise ValueError("this array is read-only, and cannot take a result; pass a copy of it")
    return array


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays of one device may have an element in common."""
    return bool(np.may_share_memory(first._planes[0], second._planes[0]))
