"""The dense linear algebra that a device has of its own: NumPy and SciPy on `cpu`, CuPy on `cuda`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from outboard.runtime.devices import Array, Device, host_device


@dataclass(frozen=True)
class ArrayLibrary:
    numpy: Any
    scipy_name: str
    view: Callable[[Array], Any]  # one of our arrays as one of the library's, without a copy
    active: Callable[[], AbstractContextManager[Any]]  # inside it, work is in order with our launches

    @property
    def scipy_linalg(self) -> Any:
        return import_module(f"{self.scipy_name}.linalg")


def library_of(device: Device) -> ArrayLibrary | None:
    if device is host_device():
        return ArrayLibrary(np, "scipy", np.asarray, lambda: np.errstate(all="ignore"))
    return getattr(device, "_array_library", None)
