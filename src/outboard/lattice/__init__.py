"""Lattice QCD: the Wilson-clover operator of openQCD and openQxD, and its solvers.

    from outboard import lattice

    gauge = lattice.read_gauge("run1n10")
    dirac = lattice.Dirac(gauge, kappa=0.13, csw=1.7, precision="single")
    lattice.pion(dirac, source=(0, 0, 0, 0)).correlator

The names in `__all__` are public.
"""

from outboard.lattice.chain import Chain, generate
from outboard.lattice.correlator import Pion, pion
from outboard.lattice.dirac import Dirac, Solution
from outboard.lattice.files import read_gauge, write_gauge
from outboard.lattice.gauge import Gauge
from outboard.lattice.infile import Input, read_input
from outboard.lattice.settings import Solver
from outboard.lattice.solvers import NotConverged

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
