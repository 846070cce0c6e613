"""How an array of structs lies in memory, and how it is seen from NumPy.

Each real number of the struct has a plane of its own, so that neighbouring items load neighbouring addresses.
"""

import math
import operator
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import Fixed, RecordType, Type
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime.memory import ALIGNMENT

HostArray = np.ndarray[Any, Any]


@cache
def plane_types(cls: type) -> tuple[Scalar, ...]:
    numbers = structs.stored_scalars(structs.stored_type(cls))
    return tuple(t.real for t in numbers for _ in range(2 if t.kind == "c" else 1))


def plane_length(shape: tuple[int, ...]) -> int:
    """Elements from one plane to the next: an odd multiple of the alignment, so that planes do not share cache sets."""
    return (-(-math.prod(shape) // ALIGNMENT) | 1) * ALIGNMENT


@cache
def host_dtype(t: Type) -> np.dtype[Any]:
    """The structured dtype that NumPy uses for a stored type."""
    if isinstance(t, Scalar):
        return t.dtype
    assert isinstance(t, RecordType)
    if t.cls is Fixed:
        item = host_dtype(t.items[0])
        return np.dtype((item.base, (len(t.items), *item.shape)))
    names = [f"f{k}" for k in range(len(t.items))] if t.cls is tuple else structs.fields(t.cls)
    return np.dtype([(name, host_dtype(item)) for name, item in zip(names, t.items, strict=True)])


def host_planes(host: HostArray, t: Type, rank: int) -> Iterator[HostArray]:
    """Views into a structured array of `rank` dimensions, one for each plane."""
    if isinstance(t, Scalar):
        yield from (host.real, host.imag) if t.kind == "c" else (host,)
        return
    assert isinstance(t, RecordType)
    for k, item in enumerate(t.items):
        index: Any = (*[slice(None)] * rank, k, ...) if t.cls is Fixed else (host.dtype.names or ())[k]
        yield from host_planes(host[index], item, rank)


def as_nested(value: Any) -> Any:
    """Structs, and lists of them, in the form that `np.array` reads for a structured dtype."""
    if structs.is_struct(type(value)) or type(value) is tuple:
        return tuple(map(as_nested, structs.items_of(value)))
    return [as_nested(item) for item in value] if isinstance(value, list | Fixed) else value


def as_record(t: Type, numbers: Iterator[Any]) -> Any:
    """The value of stored type `t` whose planes hold `numbers`."""
    if isinstance(t, RecordType):
        return structs.record_of(t.cls, [as_record(item, numbers) for item in t.items])
    assert isinstance(t, Scalar)
    return structs.as_number(complex(next(numbers), next(numbers)) if t.kind == "c" else next(numbers), t.loaded)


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
