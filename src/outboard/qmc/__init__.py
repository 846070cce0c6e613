"""Quantum Monte Carlo, written in the public kernel language. The names here are public; submodules are private."""

from outboard.qmc.api import EXAMPLE, dmc, optimize, twists, vmc
from outboard.qmc.drivers.analysis import extrapolate, plot
from outboard.qmc.drivers.results import Result

__all__ = ["EXAMPLE", "Result", "dmc", "extrapolate", "optimize", "plot", "twists", "vmc"]
