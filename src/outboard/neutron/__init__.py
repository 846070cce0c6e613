"""Neutron ray tracing of McStas instruments.

    from outboard import neutron

    result = neutron.run("BNL_H8.instr", {"lambda": 2.36}, rays=1e7, seed=1)
    result.monitors["He3H"].intensity  # a NumPy array

The manual is docs/neutron.md#from-python. Submodules are private, and each name is imported at first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outboard import Vec
    from outboard.neutron.api import Instrument, run
    from outboard.neutron.beam.rays import Ray
    from outboard.neutron.beam.tallies import Tally
    from outboard.neutron.components.site import Site, Unsupported
    from outboard.neutron.drawing import Drawing
    from outboard.neutron.output.plots import plot_folder
    from outboard.neutron.output.reading import read_folder
    from outboard.neutron.results import Axis, Monitor, Result, Station
    from outboard.neutron.view import View

_MODULES = {
    "Axis": "results",
    "Drawing": "drawing",
    "Instrument": "api",
    "Monitor": "results",
    "Ray": "beam.rays",
    "Result": "results",
    "Site": "components.site",
    "Station": "results",
    "Tally": "beam.tallies",
    "Unsupported": "components.site",
    "Vec": "beam.vectors",
    "View": "view",
    "plot_folder": "output.plots",
    "read_folder": "output.reading",
    "run": "api",
}
__all__ = [
    "run",
    "Instrument",
    "read_folder",
    "plot_folder",
    "Result",
    "Monitor",
    "Axis",
    "Station",
    "View",
    "Ray",
    "Vec",
    "Site",
    "Tally",
    "Drawing",
    "Unsupported",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
