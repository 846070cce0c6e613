"""Divergence_monitor: a flat detector of the two angles between a ray and the direction (nx, ny, nz)."""

from outboard import Vec
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.histograms import (
    BEARING,
    DEGREES,
    VELOCITY,
    FlatMonitor,
    Quantity,
    X,
    Y,
    histogram,
    scale,
)
from outboard.neutron.components.parts.windows import span
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis


def setup(
    site: Site,
    nh: int = 20,
    nv: int = 20,
    maxdiv_h: float = 2,
    maxdiv_v: float = 2,
    nx: float = 0,
    ny: float = 0,
    nz: float = 1,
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
    if min(maxdiv_h, maxdiv_v) <= 0:
        raise site.error("maxdiv_h and maxdiv_v must be positive.")
    x, y = span(site, xmin, xmax, xwidth, "x"), span(site, ymin, ymax, yheight, "y")
    level = Axis("X", "X divergence [deg]", -maxdiv_h, maxdiv_h, nh)
    upright = Axis("Y", "Y divergence [deg]", -maxdiv_v, maxdiv_v, nv)
    tally = site.monitor("Divergence monitor", filename, level, upright, label="Signal per bin", save=not nowritefile)
    ahead = Vec(nx, ny, nz).unit()
    scales = [
        scale(Quantity(VELOCITY, BEARING, side, ahead, DEGREES), axis) for side, axis in ((X, level), (Y, upright))
    ]
    outlines.window(site, x, y)
    return FlatMonitor(x, y, histogram(site, tally, scales), bool(restore_neutron))
