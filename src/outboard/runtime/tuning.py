"""The autotuner: times a kernel's variants on the arguments of a real call, and remembers the fastest.

A choice holds for one kernel, one device, and arrays of about one size. It is kept in `tuning-v1/<key>.json` in the
cache, and a file that is missing, damaged or of another version only means tuning again.
"""

import contextlib
import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from outboard.errors import InputError
from outboard.plumbing import files
from outboard.runtime import cache
from outboard.runtime.arrays import Array
from outboard.runtime.devices import Device

VERSION = 1
_TRIALS = 5  # for each variant, unless they take longer than this in all:
_PATIENCE_SECONDS = 0.05
_MARGIN = 0.97  # a variant must beat the first by more than noise
_SWITCH = {"0": False, "off": False, "1": True, "on": True}


def is_on(by_default: bool) -> bool:
    setting = os.environ.get("OUTBOARD_TUNE", "").strip().lower()
    if setting and setting not in _SWITCH:
        raise InputError(f"OUTBOARD_TUNE={setting!r} is neither 0 nor 1; correct it or unset it")
    return _SWITCH.get(setting, by_default)


def directory() -> Path:
    return files.cache_folder(f"tuning-v{VERSION}")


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
            subject = {"version": VERSION, "kernel": self.name, "device": device.description, "extents_below": below}
            key = hashlib.sha256(json.dumps([subject, self.identity]).encode()).hexdigest()[:40]
            entry = directory() / f"{key}.json"
            written = [array for array in arrays if _address(array) in addresses]
            choice = _recall(entry, self.variants) or self._tune(entry, subject, device, written, run)
            self._chosen[device, device.threads, sizes] = choice
        return self._chosen[device, device.threads, sizes]

    def _tune(
        self, entry: Path, subject: dict[str, Any], device: Device, written: Sequence[Any], run: Callable[[str], Any]
    ) -> str:
        default = self.variants[0]
        if len(self.variants) == 1:
            return default
        try:
            saved = [(array, _copy_of(array)) for array in written if _is_writable(array)]
        except MemoryError:  # with no way back, there can be no trial
            return default
        return _record(entry, subject, {variant: _time(device, saved, run, variant) for variant in self.variants})


def fastest(device: Device, subject: str, options: Sequence[str], seconds: Callable[[str], float]) -> str:
    """See `Device.fastest`."""
    if len(options) == 1 or not is_on(device._tunes_by_default):
        return options[0]
    facts = {"version": VERSION, "subject": subject, "device": device.description}
    entry = directory() / f"{hashlib.sha256(json.dumps([facts, *options]).encode()).hexdigest()[:40]}.json"
    return _recall(entry, options) or _record(entry, facts, {option: seconds(option) for option in options})


def _recall(entry: Path, options: Sequence[str]) -> str | None:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(entry.read_bytes())
        if stored["version"] == VERSION and stored["choice"] in options:
            return str(stored["choice"])
    return None


def _record(entry: Path, subject: dict[str, Any], seconds: dict[str, float]) -> str:
    """The first of `seconds` is the default."""
    default = next(iter(seconds))
    choice = min(seconds, key=lambda option: seconds[option] * (_MARGIN if option == default else 1))
    cache.publish(json.dumps({**subject, "choice": choice, "seconds": seconds}, indent=2).encode(), entry)
    return choice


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


def _time(device: Device, saved: list[tuple[Any, Any]], run: Callable[[str], Any], variant: str) -> float:
    """The best of a few runs, each on the caller's own data. The first, which may pay for loading, is never alone."""
    best, spent = math.inf, 0.0
    for trial in range(_TRIALS):
        if trial >= 2 and spent > _PATIENCE_SECONDS:
            break
        try:
            device.synchronize()
            start = time.perf_counter()
            run(variant)
            device.synchronize()
            elapsed = time.perf_counter() - start
        finally:
            for array, contents in saved:
                array[...] = contents
        best, spent = min(best, elapsed), spent + elapsed
    return best
