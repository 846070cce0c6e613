"""What a run gives: monitors as NumPy arrays, and where its rays ran and were lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
# Source rays are dealt into this many families. SPLIT copies stay in one, so the families' sums are independent, and
# their scatter gives the total's error to within 1 / sqrt(2 * FAMILIES).
FAMILIES = 1024


def family_error(sums: Numbers) -> float:
    """The standard error of the families' total."""
    return float(np.sqrt(FAMILIES) * sums.std(ddof=1))


@dataclass(frozen=True)
class Axis:
    """Even bins from `low` to `high`. `variable` is the short name in a file's header, such as `L`."""

    variable: str
    label: str
    low: float
    high: float
    bins: int

    @property
    def centres(self) -> Numbers:
        return self.low + (np.arange(self.bins) + 0.5) * (self.high - self.low) / self.bins


def _error(rays: Numbers, intensity: Numbers, squares: Numbers) -> Numbers:
    several = np.maximum(rays, 2)
    return np.where(
        rays > 1, np.sqrt(several / (several - 1) * np.abs(squares - (intensity / several) ** 2)), intensity
    )


@dataclass(frozen=True, eq=False)
class Monitor:
    """One data set. The arrays have shape (), (nx,) or (ny, nx), for `axes` of (), (x,) or (x, y).

    A bin holds its count of rays, the sum of their weights, and the sum of the weights' squares. `honest_error` is the
    error of `I` with the SPLIT copies of a source ray counted as one; it is None where it was not measured.
    An event list has `events`, a row for each ray, with `columns` naming its columns.
    """

    component: str
    title: str
    filename: str
    axes: tuple[Axis, ...]
    rays: Numbers
    intensity: Numbers
    squares: Numbers
    label: str = "Intensity"
    position: tuple[float, float, float] = (0.0, 0.0, 0.0)
    honest_error: float | None = None
    events: Numbers | None = None
    columns: tuple[str, ...] = ()

    @property
    def error(self) -> Numbers:
        return _error(self.rays, self.intensity, self.squares)

    @property
    def I(self) -> float:  # noqa: E743 - McStas's name
        return float(self.intensity.sum())

    @property
    def ERR(self) -> float:
        return float(_error(self.rays.sum(), self.intensity.sum(), self.squares.sum()))

    @property
    def N(self) -> float:
        return float(self.rays.sum())


@dataclass(frozen=True)
class Station:
    """An instance, where it ran and why, and how many rays reached it and were lost in it."""

    name: str
    type: str
    native: bool
    reason: str
    arrived: int
    lost: int


@dataclass(frozen=True, eq=False)
class Result:
    """`rays` is the count traced, which is below the count asked for if the run was `interrupted`.

    `parameters` are as the instrument's INITIALIZE left them. `seconds` has the keys `setup` and `trace`.
    """

    instrument: str
    device: str
    rays: int
    seed: int
    gravity: bool
    parameters: Mapping[str, float | int | str]
    data: tuple[Monitor, ...]
    stations: tuple[Station, ...]
    seconds: Mapping[str, float] = field(default_factory=dict)
    interrupted: bool = False

    @property
    def monitors(self) -> dict[str, Monitor]:
        """Each instance's first data set, by the instance's name."""
        first: dict[str, Monitor] = {}
        for monitor in self.data:
            first.setdefault(monitor.component, monitor)
        return first
