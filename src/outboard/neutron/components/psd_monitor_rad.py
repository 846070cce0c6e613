"""PSD_monitor_rad: a flat detector of radius. It writes each ring's sum, and that sum per area."""

import math

import numpy as np

from outboard.neutron.beam.tallies import Sums
from outboard.neutron.components.parts.histograms import LENGTH, POSITION, FlatMonitor, Quantity, X, Y, histogram, scale
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.results import Axis, Monitor


def setup(site: Site, nr: float = 100, filename: str = "", filename_av: str = "", rmax: float = 0.2) -> FlatMonitor:
    if nr != int(nr) or rmax <= 0:
        raise Unsupported("a fractional nr, or an rmax that is not positive")
    rings, width = int(nr), rmax / nr
    written = (Axis("r", "Radius [m]", width / 2, rmax + width / 2, rings),)  # half a ring too far out, as in McStas

    def report(sums: Sums) -> list[Monitor]:
        areas = math.pi * width**2 * (2 * np.arange(rings) + 1)
        average = sums.mapped(lambda bins: bins, 1 / areas)
        return [
            site.data_set("PSD monitor radial sum", filename, written, sums),
            site.data_set(
                "PSD monitor radial average", filename_av or f"{site.name}_avg", written, average, "Intensity/m^2"
            ),
        ]

    radius = scale(Quantity(POSITION, LENGTH, across=X + Y), Axis("r", "", 0.0, rmax, rings))
    around = Interval(-rmax, rmax)
    site.draw.circle(rmax)
    return FlatMonitor(around, around, histogram(site, site.tally(rings, report), [radius]), False)
