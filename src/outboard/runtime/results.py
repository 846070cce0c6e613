"""The arrays that a kernel returns, and those that it hands to a library."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from outboard.compiler.ir.messages import ROUTINES, Failure
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime.devices import Array, Device, arrays_in
from outboard.runtime.layouts import HostArray


class _Memory:
    __slots__ = ("__array_interface__", "owner")

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner, self.__array_interface__ = owner, interface


def _plane(t: Scalar, words: Sequence[int], owner: object, is_read_only: bool = False) -> HostArray:
    """`words` are a pointer, then an offset, a shape and strides, which count real numbers."""
    size, rank = t.real.size, len(words) // 2 - 1
    layout = {"shape": tuple(words[2 : 2 + rank]), "strides": tuple([stride * size for stride in words[2 + rank :]])}
    data = words[0] + words[1] * size, is_read_only
    return np.asarray(_Memory(owner, {"version": 3, "data": data, "typestr": t.dtype.str, **layout}))


class Returned:
    """Those of one call. `adopt` gives the owner of the new block at an address."""

    def __init__(self, device: Device, args: tuple[Any, ...], adopt: Callable[[int], object]) -> None:
        self._device, self._adopt, self._given = device, adopt, list(arrays_in(args))
        self._owners: dict[int, object] = {}

    def array(self, t: Scalar, words: Sequence[int]) -> Any:
        """NumPy's if an argument was. An argument that is returned as it came is the same object."""
        pointer = words[0]
        planes = [(each, each._planes[0] if isinstance(each, Array) else each) for each in self._given]
        if homes := [
            pair for pair in planes if 0 <= pointer - pair[1].__array_interface__["data"][0] < pair[1].itemsize
        ]:
            plane = _plane(t, words, homes, not all(own.flags.writeable for _, own in homes))
            for given, own in homes if not words[1] else ():
                if (plane.shape, plane.strides, plane.dtype) == (own.shape, own.strides, own.dtype):
                    return given
        else:
            block = pointer - pointer % 16  # the imaginary parts start within the first element
            if block not in self._owners:
                self._owners[block] = self._adopt(block)
            plane = _plane(t, words, self._owners[block])
        is_numpy = any(isinstance(given, np.ndarray) for given in self._given)
        return plane if is_numpy else self._device._array_of(t, plane)


def _described(words: Sequence[int]) -> Iterator[tuple[Scalar, HostArray]]:
    while words:
        t, end = Scalar(chr(words[0]), words[1]), 5 + 2 * words[2]
        yield t, _plane(t, words[3:end], None)
        words = words[end:]


def call_routine(device: Device, failures: list[Failure], routine: int, place: int, *words: int) -> None:
    """The words of an `ir.Call`. An error names the line of the call."""
    function = getattr(import_module("outboard.algorithms.for_kernels"), ROUTINES[~routine])
    try:
        function(
            *(device._array_of(t, plane) if device._lanes_are_threads else plane for t, plane in _described(words))
        )
    except np.linalg.LinAlgError as error:
        where = failures[place].place
        raise np.linalg.LinAlgError(f"{where}: {error}\n{where.excerpt()}") from None
