"""The pion's two-point function from a point source, and the masses that correlators give."""

import math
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
from outboard.lattice.measure.sources import COMPONENTS, point_sources
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac
from outboard.lattice.solvers.strategy import Effort


@dataclass(frozen=True)
class Pion(Effort):
    """Both arrays are indexed by absolute time. `effective_mass[t]` comes from t and t + 1, and is NaN if none fits."""

    correlator: Host
    effective_mass: Host

    def plot(self, path: str | Path) -> None:
        """The suffix names the format, such as .png, .pdf or .svg."""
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


def _periodic_mass(ratio: float, distance: int, is_odd: bool) -> float:
    """The m with f(m (distance + 1)) / f(m distance) = ratio, where f is cosh, or sinh if `is_odd`."""
    if is_odd and not ratio * distance >= distance + 1:
        return math.nan
    low, high = 0.0, math.log(2 * ratio)
    for _ in range(64):
        m = (low + high) / 2
        is_low = math.cosh(m) + math.sinh(m) * math.tanh(m * distance) ** (-1 if is_odd else 1) < ratio
        low, high = (m, high) if is_low else (low, m)
    return low


def effective_mass(correlator: Host, source_time: int, is_periodic: bool, is_odd: bool = False) -> Host:
    """From a cosh or sinh about the slice opposite the source, or without periodicity from an exponential."""
    count = len(correlator)
    masses = np.full(count, np.nan)
    for t in range(count if is_periodic else count - 1):
        here, after = float(correlator[t]), float(correlator[(t + 1) % count])
        here, after = (-here, -after) if here < 0 else (here, after)
        past_middle = (t - source_time) % count - count // 2
        near, far = (here, after) if (past_middle < 0 if is_periodic else t >= source_time) else (after, here)
        if near > 0 and far > 0 and not is_periodic:
            masses[t] = math.log(near / far)
        elif near >= far > 0:
            masses[t] = _periodic_mass(near / far, max(past_middle, -past_middle - 1), is_odd)
    return masses


def pcac_mass(axial: Host, pseudoscalar: Host, source_time: int, ca: float) -> Host:
    """m(t) = (∂̃₀ C_AP + cA ∂*₀∂₀ C_PP) / 2 C_PP. It is NaN beside the source, and beside a boundary."""
    before, after = np.roll(pseudoscalar, 1), np.roll(pseudoscalar, -1)
    divergence = (np.roll(axial, -1) - np.roll(axial, 1)) / 2 + ca * (after - 2 * pseudoscalar + before)
    is_valid = (before != 0) & (pseudoscalar != 0) & (after != 0)
    is_valid[(source_time + np.arange(-1, 2)) % len(axial)] = False
    return np.where(is_valid, divergence / (2 * np.where(is_valid, pseudoscalar, 1)), np.nan)


def pion(
    dirac: Dirac, source: Sequence[int], solver: Solver | None = None, *, advance: Callable[[], None] = lambda: None,
    **options: Any,
) -> Pion:  # fmt: skip
    """C(t) = Σ |ψ|² over the slice t, and over the 12 solutions for the site `source`. `advance` follows each solve."""
    gauge, chosen = dirac.gauge, replace(solver or Solver(), **options)
    shares, efforts = np.zeros(gauge.lattice.extents[0]), []
    for batch in dirac.batches(COMPONENTS, chosen):
        solution = dirac.solve(point_sources(gauge, source, batch), chosen, to_follow=COMPONENTS - batch.stop)
        efforts.append(Effort(**Effort.total([solution])))
        for psi in solution.psi:
            shares[gauge.lattice.region[0]] += np.square(psi.reshape(len(psi), -1).view(np.float64)).sum(1)
            advance()
    correlator = summed(shares)
    masses = effective_mass(correlator, source[0], gauge.boundary == "periodic")
    return Pion(correlator, masses, **Effort.total(efforts))
