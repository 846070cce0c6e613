"""McStas's common components in the kernel language. The module `psd_monitor` is the type `PSD_monitor`."""

import importlib
from collections.abc import Callable
from typing import Any

NAMES = (
    "Al_window",
    "Arm",
    "Beamstop",
    "Brilliance_monitor",
    "Collimator_linear",
    "Collimator_radial",
    "DiskChopper",
    "Divergence_monitor",
    "E_monitor",
    "Guide",
    "Guide_channeled",
    "Guide_gravity",
    "Incoherent",
    "L_monitor",
    "MCPL_input",
    "MCPL_input_once",
    "MCPL_output",
    "MeanPolLambda_monitor",
    "Monitor",
    "Monitor_nD",
    "Monochromator_curved",
    "Monochromator_flat",
    "PSD_monitor",
    "PSD_monitor_4PI",
    "PSD_monitor_rad",
    "PolLambda_monitor",
    "PowderN",
    "Progress_bar",
    "Sans_spheres",
    "Set_pol",
    "Shape",
    "Slit",
    "Source_Maxwell_3",
    "Source_div",
    "Source_gen",
    "Source_simple",
    "Sqw_monitor",
    "TOF_monitor",
    "V_sample",
)


def setup_of(name: str) -> Callable[..., Any]:
    setup: Callable[..., Any] = importlib.import_module(f"{__name__}.{name.lower()}").setup
    return setup
