"""The arrays that a kernel returns, and those that it hands to a library."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from outboard.compiler.ir.messages import ROUTINES, Failure
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime.devices import Device, arrays_in, first_plane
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
    """Those of one call, whose arrays start at `addresses`. `adopt` gives the owner of the new block at an address."""

    __slots__ = ("_addresses", "_adopt", "_args", "_device", "_owners")

    def __init__(
        self, device: Device | None, args: tuple[Any, ...], addresses: tuple[int, ...], adopt: Callable[[int], object]
    ) -> None:
        """With no `device`, the results are NumPy's."""
        self._device, self._args, self._addresses, self._adopt = device, args, addresses, adopt
        self._owners: dict[int, object] = {}

    def array(self, t: Scalar, words: Sequence[int]) -> Any:
        """An argument that is returned as it came is the same object."""
        pointer, part = words[0], t.real.size
        if pointer in self._addresses or pointer - part in self._addresses:  # the second, for imaginary parts
            places = zip(arrays_in(self._args), self._addresses, strict=True)
            homes = [each for each, address in places if pointer - address in (0, part)]
            planes = list(map(first_plane, homes))
            plane = _plane(t, words, homes, not all(own.flags.writeable for own in planes))
            for given, own in zip(homes, planes, strict=True):
                if plane.__array_interface__ == own.__array_interface__:
                    return given
        else:
            block = pointer - pointer % 16  # the imaginary parts start within the first element
            if block not in self._owners:
                self._owners[block] = self._adopt(block)
            plane = _plane(t, words, self._owners[block])
        return self._device._array_of(t, plane) if self._device else plane


@lru_cache(maxsize=64)  # a loop gives the same words at every turn
def _described(device: Device, *words: int) -> list[Any]:
    found = []
    while words:
        t, end = Scalar(chr(words[0]), words[1]), 5 + 2 * words[2]
        plane, words = _plane(t, words[3:end], None), words[end:]
        found.append(device._array_of(t, plane) if device._lanes_are_threads else plane)
    return found


@cache
def _routine(number: int) -> Callable[..., None]:
    function: Callable[..., None] = getattr(import_module("outboard.algorithms.for_kernels"), ROUTINES[number])
    return function


def call_routine(device: Device, failures: list[Failure], routine: int, place: int, *words: int) -> None:
    """The words of an `ir.Call`. An error names the line of the call."""
    try:
        _routine(~routine)(*_described(device, *words))
    except np.linalg.LinAlgError as error:
        where = failures[place].place
        raise np.linalg.LinAlgError(f"{where}: {error}\n{where.excerpt()}") from None
