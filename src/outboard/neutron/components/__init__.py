"""McStas's common components in the kernel language. The module `psd_monitor` is the type `PSD_monitor`."""

import importlib
from collections.abc import Callable
from typing import Any

NAMES = (
    "Arm",
    "Guide",
    "Monochromator_flat",
    "PSD_monitor",
    "Progress_bar",
    "Slit",
    "Source_simple",
    "V_sample",
)


def setup_of(name: str) -> Callable[..., Any]:
    setup: Callable[..., Any] = importlib.import_module(f"{__name__}.{name.lower()}").setup
    return setup
