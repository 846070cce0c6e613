"""The language's own functions, each defined by what it means in plain Python."""

import ctypes
import itertools
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache, reduce
from typing import Any, overload

import numpy as np

from outboard.compiler import structs
from outboard.compiler.ir import scalars


def _indices(extents: tuple[int, ...]) -> Iterable[Any]:
    return range(extents[0]) if len(extents) == 1 else itertools.product(*map(range, extents))


@overload
def parallel(n: int, /, *, tile: int | tuple[int] | None = None, uneven: bool = False) -> Iterable[int]: ...
@overload
def parallel(n: int, m: int, /, *more: int, tile: tuple[int, ...] | None = None) -> Iterable[tuple[int, ...]]: ...
def parallel(*extents: int, tile: Any = None, uneven: bool = False) -> Iterable[Any]:
    """Independent items. Several extents yield index tuples, the last fastest. A `tile`'s items run together.

    `uneven` is a hint that a few items stay far longer than the rest in a costly `while` loop.
    """
    return _indices(extents)


@overload
def teams(n: int, /) -> Iterable[int]: ...
@overload
def teams(n: int, m: int, /, *more: int) -> Iterable[tuple[int, ...]]: ...
def teams(*extents: int) -> Iterable[Any]:
    """Independent teams: each is a CPU thread or a GPU block, and may run `lanes` loops."""
    for number, index in enumerate(_indices(extents)):
        current_team.set(number)
        yield index


@overload
def lanes(n: int, /, *, uneven: bool = False) -> Iterable[int]: ...
@overload
def lanes(n: int, m: int, /, *more: int) -> Iterable[tuple[int, ...]]: ...
def lanes(*extents: int, uneven: bool = False) -> Iterable[Any]:
    """Independent items that a team shares out among its lanes. `uneven` is as for `parallel`."""
    return _indices(extents)


@overload
def spread(n: int, /) -> Iterable[int]: ...
@overload
def spread(n: int, m: int, /, *more: int) -> Iterable[tuple[int, ...]]: ...
def spread(*extents: int) -> Iterable[Any]:
    """Independent items, on what is free where it stands: `parallel`, `lanes` in a team, or `range` in an item."""
    return _indices(extents)


def rolled(*bounds: int) -> range:
    """`range`, for a loop that is never unrolled, however short it is."""
    return range(*bounds)


def scratch(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """An array for one team. It holds nothing until written."""
    return np.empty(shape, dtype)


def local(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """An array of zeros for one item. Its shape is a constant."""
    return np.zeros(shape, dtype)


def _update(array: Any, index: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    old = array[index]
    element = scalars.type_of_number(old)
    assert element is not None
    array[index] = combine(old, structs.as_number(value, element))
    return old


def atomic_add(array: Any, index: Any, value: Any, /, *, team_only: bool = False) -> Any:
    """Add to an element, indivisibly. Like every atomic, it returns the old value.

    `team_only` promises that no other team touches the element meanwhile, so that a CPU needs no lock.
    """
    return _update(array, index, value, np.add)


def atomic_min(array: Any, index: Any, value: Any, /) -> Any:
    """Keep the lesser of an element and `value`, indivisibly. Returns the old value."""
    return _update(array, index, value, np.minimum)


def atomic_max(array: Any, index: Any, value: Any, /) -> Any:
    """Keep the greater of an element and `value`, indivisibly. Returns the old value."""
    return _update(array, index, value, np.maximum)


def atomic_and(array: Any, index: Any, value: Any, /) -> Any:
    """`array[index] &= value`, indivisibly. Returns the old value."""
    return _update(array, index, value, np.bitwise_and)


def atomic_or(array: Any, index: Any, value: Any, /) -> Any:
    """`array[index] |= value`, indivisibly. Returns the old value."""
    return _update(array, index, value, np.bitwise_or)


def atomic_xor(array: Any, index: Any, value: Any, /) -> Any:
    """`array[index] ^= value`, indivisibly. Returns the old value."""
    return _update(array, index, value, np.bitwise_xor)


def atomic_exchange(array: Any, index: Any, value: Any, /) -> Any:
    """`array[index] = value`, indivisibly. Returns the old value."""
    return _update(array, index, value, lambda old, new: new)


def atomic_cas(array: Any, index: Any, expected: Any, new: Any, /) -> Any:
    """Store `new` if the element has the very bits of `expected`, indivisibly. Returns the old value."""
    old = array[index]
    element = scalars.type_of_number(old)
    assert element is not None
    if np.asarray(old).tobytes() == np.asarray(structs.as_number(expected, element)).tobytes():
        array[index] = structs.as_number(new, element)
    return old


def prefetch(array: Any, index: Any, /) -> None:
    """Hint that an element will be used soon. The index may lie outside the array."""


def streaming_store(array: Any, index: Any, value: Any, /) -> None:
    """`array[index] = value`, with a hint that the element will not be read while a cache could still hold it."""
    array[index] = value


def clock() -> int:
    """Nanoseconds since an arbitrary moment, for timing the parts of a kernel."""
    return time.monotonic_ns()


@cache
def _libm_fma(bits: int) -> Callable[[float, float, float], float]:
    real = ctypes.c_float if bits == 32 else ctypes.c_double
    return ctypes.CFUNCTYPE(real, real, real, real)(("fmaf" if bits == 32 else "fma", ctypes.CDLL("libm.so.6")))


def fma(a: float, b: float, c: float, /) -> Any:
    """`a * b + c`, rounded once. Every device gives the same bits."""
    t = scalars.floating(reduce(scalars.promote, (scalars.type_of_number(x) or scalars.FLOAT for x in (a, b, c))))
    return structs.as_number(_libm_fma(t.bits)(*(float(structs.as_number(x, t)) for x in (a, b, c))), t)


# The rest serve outboard's own algorithms, and are not public.

current_team: ContextVar[int] = ContextVar("current_team", default=0)
REGIONS: list[object] = []  # `ob.region`, which the runtime defines
TIMERS, MAX_REGIONS = "the timers", 256  # a launch's last argument, with nanoseconds and calls for each region


def has_lanes() -> bool:
    """Whether `spread` is parallel where this stands. It may decide only speed and rounding."""
    return True


def as_dense(array: Any, shape: tuple[int, ...], /) -> Any:
    """The same array, promised to have this shape and no gaps, so that a constant shape makes its strides constant."""
    assert array.shape == shape
    return array


def team_number() -> int:
    """The place of the running team among all of its loop, in row-major order."""
    return current_team.get()


def item_bytes() -> int:
    """How many adjacent bytes one item moves at once: 16 on a GPU, and 0 where neighbouring items share a vector.

    It is known when the kernel is compiled. `device.item_bytes` tells the code that lays the arrays out.
    """
    return 0


def lanes_are_threads() -> bool:
    """Whether a team's serial code leaves other threads idle, as on a GPU. It may decide only speed and rounding."""
    return False


def checks_bounds() -> bool:
    """Whether the code where this stands is checked."""
    return True


def fail(error: type[Exception], message: str, first: int = 0, second: int = 0, /) -> None:
    """End the launch with an error. `message` is a literal, in which `{0}` and `{1}` stand for the two numbers."""
    raise error(message.format(first, second))
