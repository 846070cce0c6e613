"""The pion's two-point function from a point source, and the masses that correlators give."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.io import disk
from outboard.lattice.measure.sources import COMPONENTS, checked_site, point_sources
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac
from outboard.lattice.solvers.strategy import Effort


@dataclass(frozen=True)
class Pion(Effort):
    """The pion's two-point function, by absolute time.

    Attributes:
        correlator: C(t).
        effective_mass: From t and t + 1; NaN if none fits.
    """

    correlator: Host
    effective_mass: Host

    def plot(self, path: str | Path) -> None:
        """Draws both. The suffix names the format, such as .png, .pdf or .svg."""
        with drawing(Path(path), 2) as (upper, lower):
            times = np.arange(len(self.correlator))
            upper.semilogy(times[self.correlator > 0], self.correlator[self.correlator > 0], "o-")
            upper.set(title="Pion correlator", ylabel="C(t)")
            lower.plot(times + 0.5, self.effective_mass, "s")
            lower.set(xlabel="t / a", ylabel="effective mass, a m")


@contextmanager
def drawing(path: Path, count: int) -> Iterator[Any]:
    """So many axes, one above the other, which are then saved."""
    from matplotlib.figure import Figure

    check_plot(path, overwrite=True)
    figure = Figure(figsize=(6, 3 * count), layout="constrained")
    yield figure.subplots(count, sharex=True)
    with disk.replacing(path) as draft:
        if ob.ranks().rank == 0:
            figure.savefig(draft, format=path.suffix[1:].lower())


def check_plot(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"the plot {path} must end in .png, .pdf or .svg")
    disk.check_target(path, overwrite)


def _periodic_mass(ratio: Host, distance: Host, is_odd: Host | bool) -> Host:
    """The m with f(m (distance + 1)) / f(m distance) = ratio, where f is cosh, or sinh where `is_odd`."""
    has_root = np.where(is_odd, ratio * distance >= distance + 1, ratio >= 1)
    low, high = np.zeros(ratio.shape), np.log(2 * ratio)
    for _ in range(64):
        m = (low + high) / 2
        slope = np.tanh(m * distance)
        is_low = np.cosh(m) + np.sinh(m) * np.where(is_odd, 1 / slope, slope) < ratio
        low, high = np.where(is_low, m, low), np.where(is_low, high, m)
    return np.where(has_root, low, np.nan)


def effective_mass(correlator: Host, source_time: int, is_periodic: bool, is_odd: Host | bool = False) -> Host:
    """For [..., t]: from a cosh or sinh about the slice opposite the source, or else from an exponential."""
    t = np.arange(count := correlator.shape[-1])
    past_middle, after = (t - source_time) % count - count // 2, np.roll(correlator, -1, -1)
    is_falling = past_middle < 0 if is_periodic else t >= source_time
    with np.errstate(all="ignore"):
        ratio = np.where(is_falling, correlator / after, after / correlator)
        ratio[~np.isfinite(ratio) | (ratio <= 0)] = np.nan
        if is_periodic:
            return _periodic_mass(ratio, np.maximum(past_middle, -past_middle - 1), is_odd)
        return np.where(t < count - 1, np.log(ratio), np.nan)


def pcac_mass(axial: Host, pseudoscalar: Host, source_time: int, ca: float) -> Host:
    """m(t) = (∂̃₀ C_AP + cA ∂*₀∂₀ C_PP) / 2 C_PP. It is NaN beside the source, and beside a boundary."""
    before, after = np.roll(pseudoscalar, 1), np.roll(pseudoscalar, -1)
    divergence = (np.roll(axial, -1) - np.roll(axial, 1)) / 2 + ca * (after - 2 * pseudoscalar + before)
    is_valid = (before != 0) & (pseudoscalar != 0) & (after != 0)
    is_valid[(source_time + np.arange(-1, 2)) % len(axial)] = False
    return np.where(is_valid, divergence / (2 * np.where(is_valid, pseudoscalar, 1)), np.nan)


def pion(
    dirac: Dirac, source: Sequence[int] | None, solver: Solver | None = None, *,
    advance: Callable[[], None] = lambda: None, **options: Any,
) -> Pion:  # fmt: skip
    """The `Pion` with C(t) = Σ |ψ|² over the slice t, and over the 12 solutions for the site `source`.

    None stands for the first site with quarks. `options` are the fields of `Solver`. `advance` follows each solve.
    """
    gauge, chosen = dirac.gauge, replace(solver or Solver(), **options)
    site, shares, efforts = checked_site(gauge, source), np.zeros(gauge.lattice.extents[0]), []
    for batch in dirac.batches(COMPONENTS, chosen):
        solution = dirac.solve(point_sources(gauge, site, batch), chosen, to_follow=COMPONENTS - batch.stop)
        efforts.append(Effort(**Effort.total([solution])))
        for psi in solution.psi:
            shares[gauge.lattice.region[0]] += np.square(psi.reshape(len(psi), -1).view(np.float64)).sum(1)
            advance()
    correlator = summed(shares)
    masses = effective_mass(correlator, site[0], gauge.boundary == "periodic")
    return Pion(correlator, masses, **Effort.total(efforts))
