"""The pion's two-point function from a point source, and its effective mass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, four_integers, spelled
from outboard.lattice.io import disk
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac
from outboard.lattice.solvers.strategy import Effort

COMPONENTS = 12


@dataclass(frozen=True)
class Pion(Effort):
    """Both arrays are indexed by absolute time. `effective_mass[t]` comes from t and t + 1, and is NaN if none fits."""

    correlator: Host
    effective_mass: Host

    def plot(self, path: str | Path) -> None:
        """The suffix names the format, such as .png, .pdf or .svg."""
        from matplotlib.figure import Figure

        check_plot(Path(path), overwrite=True)
        figure, times = Figure(figsize=(6, 6), layout="constrained"), np.arange(len(self.correlator))
        upper, lower = figure.subplots(2, sharex=True)
        upper.semilogy(times[self.correlator > 0], self.correlator[self.correlator > 0], "o-")
        upper.set(title="Pion correlator", ylabel="C(t)")
        lower.plot(times + 0.5, self.effective_mass, "s")
        lower.set(xlabel="t / a", ylabel="effective mass, a m")
        with disk.replacing(Path(path)) as draft:
            if ob.ranks().rank == 0:
                figure.savefig(draft, format=Path(path).suffix[1:].lower())


def check_plot(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"the plot {path} must end in .png, .pdf or .svg")
    disk.check_target(path, overwrite)


def checked_site(gauge: Gauge, given: Sequence[int]) -> tuple[int, ...]:
    site, extents = four_integers(given, "the source"), gauge.lattice.extents
    if not all(0 <= x < n for x, n in zip(site, extents, strict=True)):
        raise InputError(f"the source {','.join(map(str, site))} lies outside the lattice {spelled(extents)}")
    if not gauge.alive()[site[0]]:
        last = np.flatnonzero(gauge.alive())[-1]
        raise InputError(f"quarks vanish at t = {site[0]} with {gauge.boundary} boundaries; use a t from 1 to {last}")
    return site


def point_sources(gauge: Gauge, site: Sequence[int], components: Sequence[int]) -> Host:
    """This rank's part of a unit vector for each of `components`, which count colour fastest."""
    lattice = gauge.lattice
    sources = np.zeros((len(components), *lattice.local, COMPONENTS), np.complex128)
    here = np.subtract(checked_site(gauge, site), lattice.origin)
    if ((here >= 0) & (here < lattice.local)).all():
        sources[(range(len(components)), *here, components)] = 1
    return sources.reshape(-1, *lattice.local, 4, 3)


def _cosh_mass(ratio: float, distance: int) -> float:
    """The m with cosh(m (distance + 1)) / cosh(m distance) = ratio."""
    low, high = 0.0, math.log(2 * ratio)
    for _ in range(64):
        m = (low + high) / 2
        is_low = math.cosh(m) + math.sinh(m) * math.tanh(m * distance) < ratio
        low, high = (m, high) if is_low else (low, m)
    return low


def effective_mass(correlator: Host, source_time: int, is_periodic: bool) -> Host:
    """From a cosh about the slice opposite the source, or without periodicity from an exponential on either side."""
    count = len(correlator)
    masses = np.full(count, np.nan)
    for t in range(count if is_periodic else count - 1):
        here, after = float(correlator[t]), float(correlator[(t + 1) % count])
        past_middle = (t - source_time) % count - count // 2
        near, far = (here, after) if (past_middle < 0 if is_periodic else t >= source_time) else (after, here)
        if near > 0 and far > 0 and not is_periodic:
            masses[t] = math.log(near / far)
        elif near >= far > 0:
            masses[t] = _cosh_mass(near / far, max(past_middle, -past_middle - 1))
    return masses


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
