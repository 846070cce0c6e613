"""Brilliance_monitor: a source's mean and peak flux, per Å, steradian and area, from bins of time and wavelength."""

from collections.abc import Iterator

import numpy as np

from outboard.neutron.components.parts.histograms import MICROSECONDS, WAVELENGTH, FlatMonitor, histogram, scale
from outboard.neutron.components.parts.windows import span
from outboard.neutron.results import Axis, Monitor
from outboard.neutron.site import Site
from outboard.neutron.tallies import Sums


def setup(
    site: Site,
    Freq: float,
    nlam: int = 101,
    nt: int = 1001,
    nowritefile: int = 0,
    lambda_0: float = 0,
    lambda_1: float = 20,
    restore_neutron: int = 0,
    tofcuts: int = 0,
    toflambda: int = 0,
    xwidth: float = 0.01,
    yheight: float = 0.01,
    source_dist: float = 1,
    filename: str = "",
    t_0: float = 0,
    t_1: float = 20000,
    srcarea: float = 1,
) -> FlatMonitor:
    """Two things follow McStas: a bin counts as the range over nlam - 1 wide, and Σp² of a time bin is twice its Σp."""
    if min(nlam, nt) <= 0 or lambda_1 <= lambda_0 or t_1 <= t_0:
        raise site.error("it has no bins. Give positive nlam and nt, lambda_1 above lambda_0, and t_1 above t_0.")
    x, y = span(site, 0, 0, xwidth, "x"), span(site, 0, 0, yheight, "y")
    name, step = filename or site.name, (lambda_1 - lambda_0) / (nlam - 1)
    to_mean = source_dist**2 / (step * xwidth * yheight * srcarea)
    to_peak = to_mean * nt / (Freq * (t_1 - t_0) * 1e-6)
    time = Axis("Ti", r"Time-of-flight [\gms]", t_0, t_1, nt)

    def colour(variable: str) -> Axis:
        return Axis(variable, "Wavelength [AA]", lambda_0, lambda_1, nlam)

    def report(sums: Sums) -> Iterator[Monitor]:
        if nowritefile:
            return
        rays, peak = sums.rays.reshape(nlam, nt), sums.intensity.reshape(nlam, nt) * to_peak
        for row in range(nlam if tofcuts == 1 else 0):
            axes, at = (Axis("Shape", "TOF [us]", t_0, t_1, nt),), f"{lambda_0 + row * step:g}"
            cut = Sums(rays[row], peak[row], 2 * peak[row], None)
            yield site.data_set(f"Peak shape at {at} AA", f"Shape_{name}_{at}", axes, cut, "Peak Brilliance")
        intensity, squares = (part.reshape(nlam, nt).sum(axis=1) for part in (sums.intensity, sums.squares))
        error = sums.honest_error and sums.honest_error * to_mean
        mean = Sums(rays.sum(axis=1), intensity * to_mean, squares * to_mean**2, error)
        yield site.data_set("Mean brilliance", f"Mean_{name}", (colour("Mean"),), mean, "Mean Brilliance")
        best = np.arange(nlam), peak.argmax(axis=1)
        highest = Sums(rays[best], peak[best], 2 * peak[best], None)
        yield site.data_set("Peak brilliance", f"Peak_{name}", (colour("Peak"),), highest, "Peak Brilliance")
        if toflambda == 1:
            whole = Sums(rays, peak, 2 * peak, None)
            yield site.data_set("TOF-wavelength brilliance", name, (time, colour("Wa")), whole, "Signal per bin")

    scales = [scale(MICROSECONDS, time), scale(WAVELENGTH, colour("Wa"))]
    return FlatMonitor(x, y, histogram(site, site.tally(nlam * nt, report), scales), bool(restore_neutron), False)
