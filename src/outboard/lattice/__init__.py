"""Lattice QCD: the Wilson-clover operator of openQCD and openQxD, and its solvers.

    from outboard import lattice

    gauge = lattice.read_gauge("run1n10")
    dirac = lattice.Dirac(gauge, kappa=0.13, csw=1.7)
    lattice.pion(dirac, source=(0, 0, 0, 0)).correlator

The manual is docs/lattice.md#from-python, which also covers the C header. Submodules are private.
"""

from outboard.lattice.chain import Chain, generate
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.io.formats import read_gauge, write_gauge
from outboard.lattice.io.input_file import Input, read_input
from outboard.lattice.io.spinors import read_spinor, write_spinor
from outboard.lattice.measure.averages import Averages, Estimate
from outboard.lattice.measure.correlator import Pion, pion
from outboard.lattice.measure.ensemble import measure_fields
from outboard.lattice.measure.meson import Mesons, mesons
from outboard.lattice.measure.scale import Flow, wilson_flow
from outboard.lattice.measure.smearing import Smearing
from outboard.lattice.measure.sources import Source
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac, Solution
from outboard.lattice.solvers.progress import NotConverged

__all__ = [
    "Gauge",
    "read_gauge",
    "write_gauge",
    "read_spinor",
    "write_spinor",
    "read_input",
    "Input",
    "generate",
    "Chain",
    "Dirac",
    "Solver",
    "Solution",
    "NotConverged",
    "pion",
    "Pion",
    "Source",
    "Smearing",
    "mesons",
    "Mesons",
    "wilson_flow",
    "Flow",
    "measure_fields",
    "Averages",
    "Estimate",
]
