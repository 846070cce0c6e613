"""What passes between the host program, which runs an instrument's C, and the tracer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# The rows of `Columns.state`. The instrument's USERVARS that are plain numbers follow, in the order declared.
ROWS = ("x", "y", "z", "vx", "vy", "vz", "t", "sx", "sy", "sz", "p", "SCATTERED")

# An evaluated argument: a number, a string, the numbers of a `{1, 2}`, or None for any other C value.
Argument = float | str | tuple[float, ...] | None
BUFFER_SIZE = 10_000_000  # the events that a Monitor_nD holds at once


@dataclass(frozen=True)
class Settings:
    """One run. `rays` is the whole job's count. `directory` exists, and is None when no file may be written."""

    values: Mapping[str, float | int | str]
    rays: int
    seed: int
    gravity: bool = False
    directory: Path | None = None
    buffer_size: int = BUFFER_SIZE


@dataclass(frozen=True, eq=False)
class Setup:
    """The instrument after its INITIALIZE. An instance's frame is r_local = rotation @ (r_absolute - position)."""

    parameters: Mapping[str, float | int | str]
    positions: NDArray[np.float64]  # [instance, axis]
    rotations: NDArray[np.float64]  # [instance, row, column]
    arguments: Mapping[int, Mapping[str, Argument]]  # as given; in the host's stretches, only if the program draws
    buffer_size: int = BUFFER_SIZE  # INITIALIZE may set MONND_BUFSIZ


@dataclass(frozen=True, eq=False)
class Columns:
    """Living rays, in the frame of the last instance that they passed.

    `origin` is the number of the source ray. `stream` keys a ray's random numbers: it starts as `origin`, and copy k
    of a SPLIT n has stream * n + k, wrapping at 64 bits.
    """

    state: NDArray[np.float64]  # [row, ray]
    origin: NDArray[np.int64]
    stream: NDArray[np.int64]
