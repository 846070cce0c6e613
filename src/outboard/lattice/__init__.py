"""Lattice QCD: the Wilson-clover operator of openQCD and openQxD, and its solvers.

    from outboard import lattice

    gauge = lattice.read_gauge("run1n10")
    dirac = lattice.Dirac(gauge, kappa=0.13, csw=1.7, precision="single")
    lattice.pion(dirac, source=(0, 0, 0, 0)).correlator

The names in `__all__` are public.
"""

from outboard.lattice.chain import Chain, generate
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.io.formats import read_gauge, write_gauge
from outboard.lattice.io.input_file import Input, read_input
from outboard.lattice.measure.correlator import Pion, pion
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac, Solution
from outboard.lattice.solvers.progress import NotConverged

__all__ = [
    "Chain",
    "Dirac",
    "Gauge",
    "Input",
    "NotConverged",
    "Pion",
    "Solution",
    "Solver",
    "generate",
    "pion",
    "read_gauge",
    "read_input",
    "write_gauge",
]
