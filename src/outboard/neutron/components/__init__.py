"""McStas's common components in the kernel language. The module `psd_monitor` is the type `PSD_monitor`."""

import importlib
from collections.abc import Callable
from typing import Any

NAMES = (
    "Al_window",
    "Arm",
    "Beamstop",
    "Collimator_linear",
    "Collimator_radial",
    "E_monitor",
    "Guide",
    "Guide_channeled",
    "Guide_gravity",
    "Incoherent",
    "L_monitor",
    "MCPL_input",
    "MCPL_input_once",
    "MCPL_output",
    "Monitor",
    "Monitor_nD",
    "Monochromator_curved",
    "Monochromator_flat",
    "PSD_monitor",
    "PSD_monitor_rad",
    "PowderN",
    "Progress_bar",
    "Sans_spheres",
    "Shape",
    "Slit",
    "Source_Maxwell_3",
    "Source_gen",
    "Source_simple",
    "Sqw_monitor",
    "TOF_monitor",
    "V_sample",
)


def setup_of(name: str) -> Callable[..., Any]:
    setup: Callable[..., Any] = importlib.import_module(f"{__name__}.{name.lower()}").setup
    return setup
