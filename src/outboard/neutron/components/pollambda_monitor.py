"""PolLambda_monitor: a flat detector of wavelength, and of the spin along (mx, my, mz)."""

from outboard import Vec
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.histograms import (
    ALONG,
    SPIN,
    WAVELENGTH,
    FlatMonitor,
    Quantity,
    histogram,
    scale,
)
from outboard.neutron.components.parts.windows import span
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis


def analyser(site: Site, direction: Vec, Lmin: float, Lmax: float) -> Vec:
    if Lmax <= Lmin:
        raise site.error("Lmax must be above Lmin.")
    if not abs(direction):
        raise site.error("it has no direction to measure the spin along. Give mx, my or mz.")
    return direction.unit()


def setup(
    site: Site,
    Lmin: float,
    Lmax: float,
    xwidth: float = 0.1,
    yheight: float = 0.1,
    nL: int = 20,
    npol: int = 21,
    restore_neutron: int = 0,
    filename: str = "",
    nowritefile: int = 0,
    mx: float = 0,
    my: float = 0,
    mz: float = 0,
) -> FlatMonitor:
    projection = Quantity(SPIN, ALONG, analyser(site, Vec(mx, my, mz), Lmin, Lmax))
    x, y = span(site, 0, 0, xwidth, "x"), span(site, 0, 0, yheight, "y")
    colour, spin = Axis("Wa", "Wavelength [AA]", Lmin, Lmax, nL), Axis("Po", "Polarisation projection", -1, 1, npol)
    tally = site.monitor("Pol-wavelength monitor", filename, colour, spin, label="Signal per bin", save=not nowritefile)
    scales = [scale(WAVELENGTH, colour), scale(projection, spin, clamps=True)]
    outlines.window(site, x, y)
    return FlatMonitor(x, y, histogram(site, tally, scales), bool(restore_neutron))
