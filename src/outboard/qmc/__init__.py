"""Quantum Monte Carlo, written in the kernel language. The manual is docs/qmc.md#python.

Under MPI, every rank makes the call. Submodules are private.

Attributes:
    EXAMPLE: The path of a checkpoint for water: RHF, with ccECP and its cc-pVTZ basis.
"""

from outboard.qmc.api import EXAMPLE, dmc, optimize, twists, vmc
from outboard.qmc.drivers.analysis import extrapolate, plot
from outboard.qmc.drivers.results import Result

__all__ = ["vmc", "dmc", "optimize", "twists", "extrapolate", "plot", "EXAMPLE", "Result"]
