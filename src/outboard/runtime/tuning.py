"""The autotuner: times variants on the arguments of a real call, and remembers the fastest.

A choice holds for one kernel, one device, and arrays of about one size.
"""

import json
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from outboard.runtime import choices, printing
from outboard.runtime.devices import Array, Device

_TRIALS = 5  # for each variant, unless they take longer than this in all:
_PATIENCE_SECONDS = 0.05


class Trials:
    """Runs on the caller's own data, which leave `written` as they found it. Raises MemoryError."""

    def __init__(self, device: Device, written: Sequence[Any]) -> None:
        self._device, self._saved = device, [(array, _copy_of(array)) for array in written if _is_writable(array)]

    def restore(self) -> None:
        for array, contents in self._saved:
            array[...] = contents

    def seconds(self, run: Callable[..., Any], *args: Any) -> float:
        """The best of a few runs. The first, which may pay for loading, stands alone only if it is long."""
        best, spent = math.inf, 0.0
        for trial in range(_TRIALS):
            if spent > _PATIENCE_SECONDS * (1 if trial > 1 else 4):
                break
            try:
                self._device.synchronize()
                start = time.perf_counter()
                with printing.silenced():
                    run(*args)
                self._device.synchronize()
                elapsed = time.perf_counter() - start
            finally:
                self.restore()
            best, spent = min(best, elapsed), spent + elapsed
        return best


class Tuner:
    """Chooses among `variants`, whose first is the default. `identity` changes whenever their code does."""

    def __init__(self, name: str, identity: str, variants: list[str]) -> None:
        self.name, self.identity, self.variants = name, identity, variants
        self._chosen: dict[object, str] = {}

    def choose(self, device: Device, arrays: Sequence[Any], addresses: set[int], run: Callable[[str], Any]) -> str:
        """`run` runs a variant. The arrays at `addresses`, which it may write, end as they began."""
        sizes = tuple(extent.bit_length() for array in arrays for extent in array.shape)
        if (device, device.threads, sizes) not in self._chosen:
            below = [1 << bits for bits in sizes]
            facts = {"kernel": self.name, "device": device.description, "extents_below": below}
            subject = {"version": choices.VERSION, **facts}
            key = json.dumps([subject, self.identity])
            written = [array for array in arrays if _address(array) in addresses]
            choice = choices.recall(key, self.variants) or self._tune(key, subject, device, written, run)
            self._chosen[device, device.threads, sizes] = choice
        return self._chosen[device, device.threads, sizes]

    def _tune(
        self, key: str, subject: dict[str, Any], device: Device, written: Sequence[Any], run: Callable[[str], Any]
    ) -> str:
        default = self.variants[0]
        if len(self.variants) == 1:
            return default
        try:
            trials = Trials(device, written)
        except MemoryError:  # with no way back, there can be no trial
            return default
        seconds = {variant: trials.seconds(run, variant) for variant in self.variants}
        return choices.record(key, subject, seconds)


def _address(array: Any) -> int:
    """As a launch passes it."""
    return int(array._slots[0] if isinstance(array, Array) else array.ctypes.data)


def _is_writable(array: Any) -> bool:
    """A launch refuses to write any other."""
    return isinstance(array, Array) or bool(array.flags.writeable)


def _copy_of(array: Any) -> Any:
    if not isinstance(array, Array):
        return array.copy()
    twin = array.device.empty(array.shape, array.dtype)
    twin[...] = array
    return twin
