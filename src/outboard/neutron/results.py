"""What a run gives: monitors as NumPy arrays, and where its rays ran and were lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Axis:
    """One of a monitor's axes.

    Attributes:
        variable, label: The short name in a file's header, such as `L`, and the long one.
        low, high, bins: The range, and the number of even bins in it.
    """

    variable: str
    label: str
    low: float
    high: float
    bins: int

    @property
    def centres(self) -> Numbers:
        """The middle of each bin."""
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

    Attributes:
        component, position: The instance's name, and where it stands.
        title, label, filename: As in the data file.
        axes: Each an `Axis`.
        rays, intensity, squares: Each bin's count of rays, the sum of their weights, and that of the weights' squares.
        measured_error: After a SPLIT or a backward JUMP those sums cannot give the errors of `intensity`, so they are
            measured. Otherwise None.
        honest_error: The same number as `ERR`, with or without a SPLIT. It is None for a table that counts no rays, and
            for data that McStas wrote.
        events, columns: An event list has a row for each ray, and the names of its columns.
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
        """The standard error of each bin's `intensity`."""
        return self.mcstas_error if self.measured_error is None else self.measured_error

    @property
    def mcstas_error(self) -> Numbers:
        """What McStas's formula makes of each bin's sums."""
        return _mcstas_error(self.rays, self.intensity, self.squares)

    @property
    def I(self) -> float:  # noqa: E743 - McStas's name
        """The total intensity."""
        return float(self.intensity.sum())

    @property
    def ERR(self) -> float:
        """The standard error of `I`."""
        return self.mcstas_ERR if self.honest_error is None else self.honest_error

    @property
    def mcstas_ERR(self) -> float:
        """What McStas's formula makes of the totals."""
        return float(_mcstas_error(self.rays.sum(), self.intensity.sum(), self.squares.sum()))

    @property
    def N(self) -> float:
        """The total count of rays."""
        return float(self.rays.sum())


@dataclass(frozen=True)
class Station:
    """Where an instance ran, and the rays that it lost.

    Attributes:
        name, type: The instance and its component.
        native, reason: Whether it ran on the device, and if not, why.
        translated: Whether what ran there was translated from its C.
        arrived, lost: The rays that reached it, and that ended in it. In a GROUP, `arrived` includes those that an
            earlier member took.
        invalid: Those of the lost whose weight it made NaN or infinite.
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
    """One run of an instrument.

    Attributes:
        data, stations: Every `Monitor`, and a `Station` for each instance.
        instrument, device, seed, gravity: What ran, and how.
        parameters: As the instrument's INITIALIZE left them.
        rays, interrupted: The count traced, and whether it was stopped short of the count asked for.
        seconds: By `setup` and `trace`.
        data_files: The absolute paths of the files that the instrument and its components read.
        host_cores, one_core: The cores that traced the instances that ran as C, and why some of those could not use
            more than one, or "".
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
