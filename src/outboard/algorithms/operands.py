"""What every algorithm does with its arguments: checking them, and sharing them out."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail
from outboard.runtime import devices
from outboard.runtime.devices import Array, first_plane
from outboard.runtime.layouts import element_of

MOST_TEAMS = 255
_LEAST_FOR_A_THREAD, _LEAST_FOR_A_BLOCK = 32768, 2048  # elements
_READY = Array, np.ndarray, type(None)


def as_array(value: Any) -> Array:
    """A view of any array that a kernel takes."""
    if isinstance(value, Array):
        return value
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"expected an array, not a {type(value).__name__}; make one with device.array(...)")
    view = np.asarray(value) if isinstance(value, np.ndarray) else devices.view_of(value)
    if isinstance(view, Array):
        return view
    if not (view.dtype.isnative and view.flags.aligned) or any(stride % view.itemsize for stride in view.strides):
        raise TypeError("this array is unaligned or byte-swapped; copy it with device.array(...)")
    return Array(devices.host_device(), element_of(view.dtype), [view])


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


def overlap(first: Any, second: Any) -> bool:
    """Whether two arrays of one device may have an element in common."""
    pair = first_plane(first), first_plane(second)
    return bool(np.may_share_memory(*pair) and (first.ndim > 1 or np.shares_memory(*pair)))


def is_dense(array: Array) -> bool:
    """Whether it has elements, in row-major order and without gaps."""
    plane = array._planes[0]
    return bool(plane.size and plane.flags.c_contiguous and plane.strides[-1] == plane.itemsize)


def is_same_view(first: Any, second: Any) -> bool:
    return first is second or bool(first_plane(first).__array_interface__ == first_plane(second).__array_interface__)


def vectors(name: str, **given: Any) -> list[Any]:
    """Arrays of one axis, as a kernel takes them, in the order given. None stays."""
    found = [value if isinstance(value, _READY) else as_array(value) for value in given.values()]
    for role, array in zip(given, found, strict=True):
        if array is not None and array.ndim != 1:
            raise ValueError(f"ob.{name}: `{role}` must have one axis, not the shape {array.shape}; reshape it")
    return found


def require_alike(name: str, **pair: Any) -> None:
    (first, x), (second, y) = pair.items()
    if y is not None and len(x) != len(y):
        raise ValueError(f"ob.{name}: `{first}` has {len(x)} elements, but `{second}` has {len(y)}")


def require_apart(name: str, out: Any, *inputs: Any) -> None:
    for array in inputs:
        if array is not None and overlap(out, array):
            raise ValueError(f"ob.{name}: the result would overwrite its input; give it an array of its own")


def teams_for(array: Any) -> int:
    """Among how many teams to share out a vector."""
    device = array.device if isinstance(array, Array) else devices.host_device()
    worthwhile = len(array) // (_LEAST_FOR_A_BLOCK if device._lanes_are_threads else _LEAST_FOR_A_THREAD)
    return min(worthwhile, device.concurrency, MOST_TEAMS) if worthwhile else 1


@func
def agree(extents: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """A team's check of shapes."""
    for found, needed in zip(extents, expected, strict=True):
        if found != needed:
            fail(ValueError, "these shapes do not fit together: an extent is {0} where {1} is needed", found, needed)


@func
def share(array: Array, part: int, parts: int) -> Any:
    """One of `parts` runs of nearly equal length."""
    return array[start_of(len(array), part, parts) : start_of(len(array), part + 1, parts)]


@func
def start_of(length: int, part: int, parts: int) -> int:
    return length * part // parts
