"""Brilliance_monitor: a source's mean and peak flux, per Å, steradian and area, from bins of time and wavelength."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from outboard.neutron.beam.tallies import Sums
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.histograms import MICROSECONDS, WAVELENGTH, FlatMonitor, histogram, scale
from outboard.neutron.components.parts.windows import span
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis, Monitor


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

        def peak(bins: slice | NDArray[np.int64]) -> Sums:
            picked = sums.mapped(lambda each: each[..., bins], to_peak)
            return replace(picked, squares=2 * picked.intensity)

        for row in range(nlam if tofcuts == 1 else 0):
            axes, at = (Axis("Shape", "TOF [us]", t_0, t_1, nt),), f"{lambda_0 + row * step:g}"
            cut = peak(slice(row * nt, (row + 1) * nt))
            yield site.data_set(f"Peak shape at {at} AA", f"Shape_{name}_{at}", axes, cut, "Peak Brilliance")
        mean = sums.mapped(lambda each: each.reshape(*each.shape[:-1], nlam, nt).sum(axis=-1), to_mean)
        yield site.data_set("Mean brilliance", f"Mean_{name}", (colour("Mean"),), mean, "Mean Brilliance")
        highest = peak(np.arange(nlam) * nt + sums.intensity.reshape(nlam, nt).argmax(axis=1))
        yield site.data_set("Peak brilliance", f"Peak_{name}", (colour("Peak"),), highest, "Peak Brilliance")
        if toflambda == 1:
            whole = peak(slice(None))
            yield site.data_set("TOF-wavelength brilliance", name, (time, colour("Wa")), whole, "Signal per bin")

    scales = [scale(MICROSECONDS, time), scale(WAVELENGTH, colour("Wa"))]
    outlines.window(site, x, y)
    return FlatMonitor(x, y, histogram(site, site.tally(nlam * nt, report), scales), bool(restore_neutron), False)
