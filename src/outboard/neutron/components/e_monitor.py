"""E_monitor: a flat detector of energy."""

from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.histograms import ENERGY, FlatMonitor, histogram, scale
from outboard.neutron.components.parts.windows import span
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis


def setup(
    site: Site,
    Emin: float,
    Emax: float,
    nE: int = 20,
    filename: str = "",
    nowritefile: int = 0,
    xmin: float = -0.05,
    xmax: float = 0.05,
    ymin: float = -0.05,
    ymax: float = 0.05,
    xwidth: float = 0,
    yheight: float = 0,
    restore_neutron: int = 0,
) -> FlatMonitor:
    x, y = span(site, xmin, xmax, xwidth, "x"), span(site, ymin, ymax, yheight, "y")
    axis = Axis("E", "Energy [meV]", Emin, Emax, nE)
    tally = site.monitor("Energy monitor", filename, axis, save=not nowritefile)
    outlines.window(site, x, y)
    return FlatMonitor(x, y, histogram(site, tally, [scale(ENERGY, axis)]), bool(restore_neutron))
