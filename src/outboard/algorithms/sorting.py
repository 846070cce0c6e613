"""Sorting in place: a merge sort across the device, and a bitonic network in a team."""

from typing import Any

import numpy as np

from outboard.algorithms.operands import agree, device_of, require_alike, require_apart, vectors, writable
from outboard.compiler.functions import Func, func, routine
from outboard.compiler.language import checks_bounds, parallel
from outboard.compiler.prelude.array_funcs.ordering import precedes, sort_by_network
from outboard.runtime.devices import Array, host_device
from outboard.runtime.kernels import kernel

_RUN = 64  # the elements of a merge that one item makes


@func
def _in_team(keys: Array, values: Array | None = None) -> None:
    if checks_bounds() and values is not None:
        agree(values.shape, (len(keys),))
    sort_by_network(keys, values)


@kernel(checked=False, wraparound=False)
def _merge(merged: Array, moved: Any, keys: Array, values: Array | None, width: int) -> None:
    """Merges each two sorted blocks of `width`, a power of two. A binary search tells an item where its run starts."""
    n, run = len(keys), min(_RUN, 2 * width)
    for item in parallel((n + run - 1) // run):
        first = item * run
        left = first & -2 * width
        middle, end = min(left + width, n), min(left + 2 * width, n)
        i, most = max(left, first - (end - middle)), min(first, middle)
        while i < most:
            trial = i + most >> 1
            is_too_far = precedes(keys[middle + first - trial - 1], keys[trial])
            i, most = (i, trial) if is_too_far else (trial + 1, most)
        j = middle + first - i
        for k in range(run):
            if first + k < end:
                x, y = keys[min(i, n - 1)], keys[min(j, n - 1)]
                takes_right = (i >= middle) | ((j < end) & precedes(y, x))
                merged[first + k] = y if takes_right else x
                if values is not None:
                    moved[first + k] = values[j if takes_right else i]
                i, j = i + (not takes_right), j + takes_right


@routine(_in_team)
def sort(keys: Any, values: Any = None) -> None:
    """Sorts `keys` in place, ascending, and moves `values` with them. From the host, equal keys keep their order."""
    given: list[Any] = [None if each is None else writable(each) for each in vectors("sort", keys=keys, values=values)]
    keys, values = given
    require_alike("sort", keys=keys, values=values)
    require_apart("sort", keys, values)
    device, kind = device_of(keys, values), keys.dtype.kind if isinstance(keys.dtype, np.dtype) else None
    if kind == "c" or (kind is None and not isinstance(keys.dtype.__lt__, Func)):
        raise TypeError("ob.sort needs keys with an order: real numbers, or structs with a method `__lt__`")
    if device is host_device() and values is None and kind:
        keys._shared().sort()  # NumPy's is vectorised, and several times as fast
        return
    source = given
    target: list[Any] = [None if array is None else device.empty(len(array), array.dtype) for array in given]
    for doublings in range(max(len(keys) - 1, 0).bit_length()):
        _merge(target[0], target[1], source[0], source[1], 2**doublings)
        source, target = target, source
    for array, result in zip(given, source, strict=True):
        if array is not result:
            array[...] = result
