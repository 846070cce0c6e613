"""What a native component's `setup` is told about its instance, and may ask for.

A native component is a module with a function `setup(site, ...)`, whose other parameters are the component's, annotated
`float`, `int`, `str` or `tuple[float, ...]`. It returns an `@ob.struct` with a method `trace(self, ray) -> Ray`, or
None if rays pass untouched. Instances whose structs have the same types share one kernel.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import outboard as ob
from outboard import Vec
from outboard.errors import InputError
from outboard.neutron.beam.exchange import Setup
from outboard.neutron.beam.memory import Room
from outboard.neutron.beam.tallies import Sums, Tally, new_tally, numbers_needed, read_out
from outboard.neutron.beam.taps import Common, Tap
from outboard.neutron.beam.vectors import vec
from outboard.neutron.constants import GRAVITY
from outboard.neutron.drawing import Drawing
from outboard.neutron.parse.model import Instance
from outboard.neutron.results import Axis, Monitor

MAX_BINS = 2**27
Report = Callable[[Sums], Iterable[Monitor]]


class Unsupported(Exception):
    """Raised by `setup` for what the native component lacks, such as "reflect=FILE". The instance then runs as C."""


@dataclass(eq=False)
class Site:
    """An instance's surroundings, which its `setup` is given.

    Attributes:
        device: Where to put tables.
        rays: The run's ray count, by which a source divides its flux.
        draw: The instance's `Drawing`.
        polarises: Set it if the component can give an unpolarised ray a spin; otherwise spins may not be carried.
    """

    device: ob.Device
    rays: int
    has_gravity: bool
    _instance: Instance
    _setup: Setup
    _find: Callable[[str], Path | None]
    _variables: Mapping[str, int]
    _is_split: bool
    _room: Room
    draw: Drawing = field(default_factory=lambda: Drawing(False))
    _common: Common = field(default_factory=Common)
    polarises: bool = False
    _tap: Tap | None = None
    _reports: list[tuple[Tally, Report]] = field(default_factory=list)
    _data_files: list[Path] = field(default_factory=list)
    _warnings: list[str] = field(default_factory=list)
    _notes: dict[str, list[list[str]]] = field(default_factory=dict)  # as a `Display`'s

    @property
    def name(self) -> str:
        """The instance's name."""
        return self._instance.name

    @property
    def up(self) -> Vec:
        """The absolute y axis, in this frame."""
        return vec(self._setup.rotations[self._instance.index][:, 1])

    @property
    def gravity(self) -> Vec | None:
        """The acceleration in this frame, or None in a run without gravity."""
        return self.up * -GRAVITY if self.has_gravity else None

    @property
    def _place(self) -> tuple[float, float, float]:
        x, y, z = map(float, self._setup.positions[self._instance.index])
        return x, y, z

    @property
    def _has_next(self) -> bool:
        return self._instance.index + 1 < len(self._setup.positions)

    def position_of(self, steps: int) -> Vec:
        """Where the instance that many places further on is, in this frame: McStas's `target_index`."""
        here, positions = self._instance.index, self._setup.positions
        if not 0 <= here + steps < len(positions):
            raise self.error(f"target_index={steps} points outside the instrument. Aim it at an instance.")
        return vec(self._setup.rotations[here] @ (positions[here + steps] - positions[here]))

    def variable(self, name: str) -> int | None:
        """The row of one of the USERVARS, for `Ray.variable`."""
        return self._variables.get(name)

    def data_file(self, name: str) -> Path:
        """The path of a data file. Raises the instance's error if it is not found."""
        if path := self._find(name):
            self._data_files.append(path)
            return path
        raise self.error(f"cannot find the data file {name!r}. Put it beside the instrument, or give its path.")

    def error(self, message: str) -> InputError:
        """For `setup` to raise when its parameters make no sense."""
        return InputError(f"{self._instance.place}: {self.name} ({self._instance.type}): {message}")

    def warn(self, message: str) -> None:
        """Gives a warning, with the instrument's line."""
        self._warnings.append(f"{self._instance.place}: {self.name} ({self._instance.type}): {message}")

    def tally(self, bins: int, report: Report) -> Tally:
        """Bins, and the function that makes data sets of them at the end."""
        if not 0 < bins <= MAX_BINS:
            raise self.error(f"a monitor needs 1 to {MAX_BINS:,} bins, not {bins:,}. Change its bin counts.")
        if shortage := self._room.shortage(*numbers_needed(self.device, bins, self._is_split)):
            raise self.error(shortage)
        self._reports.append((new_tally(self.device, bins, self._is_split), report))
        return self._reports[-1][0]

    def monitor(self, title: str, filename: str, *axes: Axis, label: str = "Intensity", save: bool = True) -> Tally:
        """A `Tally` that is one data set, with up to two axes. With two, a ray's bin is y * nx + x."""
        if len(axes) > 2:
            raise self.error(f"a monitor has up to two axes, not {len(axes)}. Make several monitors.")
        if any(axis.bins <= 0 for axis in axes):
            raise self.error("a monitor needs at least one bin on each axis. Change its bin counts.")
        return self.tally(
            math.prod(axis.bins for axis in axes),
            lambda sums: [self.data_set(title, filename, axes, sums, label)] if save else [],
        )

    def data_set(
        self, title: str, filename: str, axes: tuple[Axis, ...], sums: Sums, label: str = "Intensity"
    ) -> Monitor:
        """As in McStas, an axis of one bin is dropped."""
        kept = tuple(axis for axis in axes if axis.bins > 1)
        axes, label = kept, "Y" if (len(axes), len(kept)) == (2, 1) else label
        shape = tuple(axis.bins for axis in reversed(axes))
        rays, intensity, squares = (part.reshape(shape) for part in (sums.rays, sums.intensity, sums.squares))
        made = Monitor(self.name, title, filename or self.name, axes, rays, intensity, squares, label, self._place)
        if (errors := sums.errors()) is None:
            return replace(made, honest_error=made.mcstas_ERR)
        return replace(made, measured_error=errors[0].reshape(shape), honest_error=errors[1])

    def _data(self, scale: float, traced: range) -> list[Monitor]:
        """Collective. The arguments are a `Tap`'s."""

        def tallied() -> list[Monitor]:
            return [monitor for tally, report in self._reports for monitor in report(read_out(tally, scale, traced))]

        return self._tap.report(tallied, scale, traced) if self._tap else tallied()

    def _issue_warnings(self) -> None:
        for message in self._warnings:
            warnings.warn(message, stacklevel=1)
