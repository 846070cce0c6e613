"""The host's side of native components that read their rays from a file, or keep the rays that they see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import outboard as ob
from outboard.neutron.results import Monitor


@dataclass(frozen=True)
class Common:
    """What the instances of one run share. `folder` is None when no file may be written."""

    source: Path = Path()
    folder: Path | None = None
    slots: int = 0  # of a batch, at most
    kinds: Mapping[str, str] = field(default_factory=dict)  # the C types of the USERVARS
    slates: dict[int, tuple[ob.Array, ...]] = field(default_factory=dict)  # by their count of columns
    files: set[Path] = field(default_factory=set)  # that instances will write


class Tap:
    """An instance with a tap is given each copy of a SPLIT ray by itself, never a bundle.

    `scale` makes up for source rays that a stopped run has not traced, and `traced` are those that this rank has.
    """

    rays: int | None = None  # the count that a source gives the run

    def feed(self, rays: range) -> None:
        """These source rays are about to start. They all pass the instance before the next call."""

    def collect(self, slots: int) -> None:
        """The instance's kernel has run over this many slots, and no other kernel since."""

    @property
    def is_full(self) -> bool:
        """Whether the ranks should meet, and `settle`."""
        return False

    def settle(self, ended: Sequence[bool]) -> None:
        """Collective, with no ray under way. `ended` says which ranks will trace no more. The last call has all."""

    def report(self, tallied: Callable[[], list[Monitor]], scale: float, traced: range) -> list[Monitor]:
        """Collective. The instance's data sets so far, of which `tallied` gives those of its tallies."""
        return tallied()

    def finish(self, scale: float, traced: range) -> None:
        """Collective, after the last report."""
