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
from outboard.compiler.datatypes import RecordType, Type
from outboard.compiler.fixed import Fixed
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
    for number in _host_numbers(host, t, rank):
        yield from (number.real, number.imag) if number.dtype.kind == "c" else (number,)


def _host_numbers(host: HostArray, t: Type, rank: int) -> Iterator[HostArray]:
    if isinstance(t, Scalar):
        yield host
        return
    assert isinstance(t, RecordType)
    for k, item in enumerate(t.items):
        index: Any = (*[slice(None)] * rank, k, ...) if t.cls is Fixed else (host.dtype.names or ())[k]
        yield from _host_numbers(host[index], item, rank)


def unmasked(value: Any) -> Any:
    """The same value, unless a copy of it would lose a mask."""
    if isinstance(value, list | tuple):
        for item in value if any(issubclass(t, list | tuple | np.ndarray) for t in set(map(type, value))) else ():
            unmasked(item)
    elif isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError("a device array has no mask; pass `x.filled(value)` or `x.compressed()`")
    return value


def as_structs(value: Any, cls: type) -> HostArray:
    """A structured array of structs of one class. Fields match by name, and plain numbers by their last axis."""
    stored = structs.stored_type(cls)
    dtype, count = host_dtype(stored), len(structs.stored_scalars(stored))
    first = unmasked(value)
    while isinstance(first, list) and first:
        first = first[0]
    if structs.is_struct(type(first)) or type(first) is tuple or (isinstance(first, list) and not first):
        return np.asarray(_as_nested(value, stored), dtype)
    given = np.asarray(value)
    if given.dtype == dtype:
        return given
    if given.dtype.names:
        return _by_name(given, dtype, cls.__name__)
    if not given.ndim and given == 0:
        return np.zeros((), dtype)
    if given.dtype.kind not in "biufc" or given.shape[-1:] != (count,):
        advice = f"Give structs, a structured array, or numbers whose last axis has length {count}."
        raise ValueError(
            f"a {cls.__name__} has {count} numbers, and cannot be made from the shape {given.shape}. {advice}"
        )
    made = np.empty(given.shape[:-1], dtype)
    for k, number in enumerate(_host_numbers(made, stored, made.ndim)):
        number[...] = given[..., k]
    return made


def _by_name(given: HostArray, dtype: np.dtype[Any], name: str) -> HostArray:
    theirs, ours = given.dtype.names or (), dtype.names or ()
    if set(theirs) != set(ours):
        raise ValueError(
            f"{name} has the fields ({', '.join(ours)}), but this array has ({', '.join(theirs)}); rename them"
        )
    made = np.empty(given.shape, dtype)
    for field in ours:
        if given.dtype[field].shape != dtype[field].shape:
            raise ValueError(f"{name}.{field} has the shape {dtype[field].shape}, not {given.dtype[field].shape}")
        is_nested = dtype[field].base.names or given.dtype[field].base.names
        made[field] = _by_name(given[field], dtype[field].base, f"{name}.{field}") if is_nested else given[field]
    return made


def _as_nested(value: Any, t: Type) -> Any:
    """Structs, and lists of them, in the form that `np.array` reads for a structured dtype."""
    if isinstance(value, list) and not (isinstance(t, RecordType) and t.cls is Fixed):
        return [_as_nested(item, t) for item in value]
    if not isinstance(t, RecordType) or isinstance(value, np.void):
        return value
    if structs.is_struct(type(value)):
        if not structs.is_struct(t.cls) or set(structs.fields(type(value))) != set(structs.fields(t.cls)):
            raise TypeError(f"a {type(value).__name__} cannot stand for {t}: their fields differ")
        value = [getattr(value, name) for name in structs.fields(t.cls)]
    if not hasattr(value, "__len__") or len(value) != len(t.items):
        raise ValueError(f"{t} has {len(t.items)} parts, and cannot be made from {value!r}")
    parts = map(_as_nested, value, t.items)
    return list(parts) if t.cls is Fixed else tuple(parts)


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
