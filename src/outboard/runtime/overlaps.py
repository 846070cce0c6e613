"""What a launch does about arguments that lie in the same memory, where that would make its items race."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from outboard.compiler import structs
from outboard.runtime.devices import Array, arrays_in, first_plane

_MOST_WORK = 100_000  # for NumPy's exact test; past that, arrays count as overlapping


class Pair(NamedTuple):
    """A `Hazard`, with each array's place among all the arrays of a call."""

    written: int
    other: int
    may_coincide: bool
    complaint: str | None  # if a copy of the other would not do


def _overlap(first: Any, second: Any, may_coincide: bool) -> bool:
    if may_coincide and all(
        first.__array_interface__[k] == second.__array_interface__[k] for k in ("shape", "strides", "typestr")
    ):
        if first.ctypes.data == second.ctypes.data:
            return False
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(array: Any) -> bool:
    """Whether two indices name one element, which takes `as_strided` or the like."""
    axes, span = sorted((abs(stride), n) for stride, n in zip(array.strides, array.shape, strict=True) if n > 1), 0
    for stride, extent in axes:
        if stride <= span:
            offsets = sum(np.ix_(*(step * np.arange(n) for step, n in axes)), np.zeros((), int))
            return bool(np.unique(offsets).size < array.size)
        span += stride * (extent - 1)
    return False


def separated(pairs: list[Pair], args: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The arguments, with a copy for each input that an output overlaps. None if no copy is needed."""
    arrays = list(arrays_in(args))
    clashes = [
        p for p in pairs if _overlap(first_plane(arrays[p.written]), first_plane(arrays[p.other]), p.may_coincide)
    ]
    if complaint := next((pair.complaint for pair in clashes if pair.complaint), None):
        raise ValueError(complaint)
    copied = {pair.other for pair in clashes}
    return _with_copies(args, copied, itertools.count()) if copied else None


def _with_copies(value: Any, copied: set[int], places: Iterator[int]) -> Any:
    if structs.is_record(value):
        return structs.record_of(type(value), [_with_copies(item, copied, places) for item in structs.items_of(value)])
    if isinstance(value, Array | np.ndarray) and next(places) in copied:
        return value.device.array(value) if isinstance(value, Array) else value.copy("K")
    return value
