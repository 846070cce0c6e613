"""Monitor: a flat counter."""

from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.histograms import FlatMonitor, histogram
from outboard.neutron.components.parts.windows import span
from outboard.neutron.components.site import Site


def setup(
    site: Site,
    xmin: float = -0.05,
    xmax: float = 0.05,
    ymin: float = -0.05,
    ymax: float = 0.05,
    xwidth: float = 0,
    yheight: float = 0,
    restore_neutron: int = 0,
) -> FlatMonitor:
    x, y = span(site, xmin, xmax, xwidth, "x"), span(site, ymin, ymax, yheight, "y")
    tally = site.monitor(f"Single monitor {site.name}", "")
    outlines.window(site, x, y)
    return FlatMonitor(x, y, histogram(site, tally, []), bool(restore_neutron))
