"""TOF_monitor: a flat detector of arrival time, in microseconds."""

from dataclasses import replace

from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.histograms import MICROSECONDS, FlatMonitor, histogram, scale
from outboard.neutron.components.parts.windows import span
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis


def setup(
    site: Site,
    nt: int = 20,
    tmin: float = 0,
    tmax: float = 0,
    dt: float = 1,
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
    """With no `tmax`, bins of `dt` start at 0, and `tmin` only stretches the written axis, as in McStas."""
    x, y = span(site, xmin, xmax, xwidth, "x"), span(site, ymin, ymax, yheight, "y")
    axis = Axis("t", r"Time-of-flight [\gms]", tmin if tmax else 0.0, tmax or nt * dt, nt)
    written = axis if tmax else replace(axis, high=axis.high + tmin)
    tally = site.monitor("Time-of-flight monitor", filename, written, save=not nowritefile)
    outlines.window(site, x, y)
    return FlatMonitor(x, y, histogram(site, tally, [scale(MICROSECONDS, axis)]), bool(restore_neutron))
