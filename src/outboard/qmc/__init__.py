"""Quantum Monte Carlo, written in the public kernel language. The names here are public; submodules are private."""

from outboard.qmc.api import EXAMPLE, dmc, optimize, vmc
from outboard.qmc.runs.analysis import extrapolate, plot
from outboard.qmc.runs.results import Result

__all__ = ["EXAMPLE", "Result", "dmc", "extrapolate", "optimize", "plot", "vmc"]
