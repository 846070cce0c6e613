"""What a run gives: monitors as NumPy arrays, and where its rays ran and were lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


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


def _mcstas_error(rays: Numbers, intensity: Numbers, squares: Numbers) -> Numbers:
    """It takes every counted ray for independent."""
    several = np.maximum(rays, 2)
    return np.where(
        rays > 1, np.sqrt(several / (several - 1) * np.abs(squares - (intensity / several) ** 2)), intensity
    )


@dataclass(frozen=True, eq=False)
class Monitor:
    """One data set. The arrays have shape (), (nx,) or (ny, nx), for `axes` of (), (x,) or (x, y).

    A bin holds its count of rays, the sum of their weights, and the sum of the weights' squares. `error` and `ERR` are
    the standard errors of `intensity` and `I`. After a SPLIT those sums cannot give them, so they are measured, as
    `measured_error` and `honest_error`. `mcstas_error` and `mcstas_ERR` are what McStas's formula makes of the sums.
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
    measured_error: Numbers | None = None

    @property
    def error(self) -> Numbers:
        return self.mcstas_error if self.measured_error is None else self.measured_error

    @property
    def mcstas_error(self) -> Numbers:
        return _mcstas_error(self.rays, self.intensity, self.squares)

    @property
    def I(self) -> float:  # noqa: E743 - McStas's name
        return float(self.intensity.sum())

    @property
    def ERR(self) -> float:
        return self.mcstas_ERR if self.honest_error is None else self.honest_error

    @property
    def mcstas_ERR(self) -> float:
        return float(_mcstas_error(self.rays.sum(), self.intensity.sum(), self.squares.sum()))

    @property
    def N(self) -> float:
        return float(self.rays.sum())


@dataclass(frozen=True)
class Station:
    """An instance, where it ran and why, and how many rays reached it and were lost in it.

    `invalid` counts those of the lost whose weight it made NaN or infinite. One that is `native` ran on the device,
    and was `translated` if that was from its C.
    """

    name: str
    type: str
    native: bool
    reason: str
    arrived: int
    lost: int
    invalid: int = 0
    translated: bool = False


@dataclass(frozen=True, eq=False)
class Result:
    """`rays` is the count traced, which is below the count asked for if the run was `interrupted`.

    `parameters` are as the instrument's INITIALIZE left them. `seconds` has the keys `setup` and `trace`.
    `data_files` are the absolute paths of the files that the instrument and its components read. `host_cores` traced
    the instances that ran as C, and `one_core` is why some of them could not use more than one, or empty.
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
    data_files: tuple[str, ...] = ()
    host_cores: int = 1
    one_core: str = ""

    @property
    def monitors(self) -> dict[str, Monitor]:
        """Each instance's first data set, by the instance's name."""
        first: dict[str, Monitor] = {}
        for monitor in self.data:
            first.setdefault(monitor.component, monitor)
        return first

    def _repr_html_(self) -> str:
        from outboard.neutron.output import notebook

        return notebook.of_result(self)
