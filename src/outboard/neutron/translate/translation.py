"""A finished translation, as plain data. It names the program's memory only by number, so another run can use it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from outboard.neutron.translate.datatypes import CScalar

Part = Literal["instance", "when", "extend"]
Role = Literal["sum", "highest", "lowest", "scratch"]
_OPERATIONS_OF_A_VISIT, _USUAL_TURNS = 150, 3


class TablePiece(NamedTuple):
    """The numbers from this `offset` of a block of the `Image`, or of a constant text, are at `first` of an array."""

    source: int | bytes
    offset: int
    length: int
    first: int


class KernelTable(NamedTuple):
    """An array of the kernel's. Its `pieces` are filled in, and then the numbers `given` by index.

    With an `envelope`, each of those runs of indices becomes its running maximum, or else its minimum.
    """

    scalar: CScalar
    length: int
    pieces: list[TablePiece]
    given: dict[int, int | float]
    envelope: tuple[list[range], bool] | None


class Kept(NamedTuple):
    """A variable that gets an extreme, or some ray's value."""

    source: int | bytes
    offset: int
    scalar: CScalar
    role: Role


class Printf(NamedTuple):
    """A `printf`. None in `parts` stands for a number of the ray's."""

    stream: str
    format: str
    parts: tuple[int | float | str | None, ...]


@dataclass(frozen=True, eq=False)
class Translation:
    """`source` defines `run(ray, memory)`, which gives the ray, or for a WHEN a bool.

    One that `is_alike` for all the copies of a ray can take them as a bundle. Another may have an `opening`: a source
    that finishes the rays which draw no number and leave no mark, and chooses the others.

    A WHEN that `holds` for all rays or for none needs no kernel. `changes` and `reads` name members of C's ray.
    `written` and `constant` are the blocks that it changes, and that it takes to stay as they are, in whole or part.
    """

    source: str
    is_alike: bool
    opening: str
    reals: list[float]
    wholes: list[int]
    tables: list[KernelTable]
    sums: list[KernelTable]
    kept: list[Kept]
    counters: int
    alarms: list[str]
    messages: list[Printf]
    written: frozenset[int]
    constant: frozenset[int]
    changes: frozenset[str]
    reads: frozenset[str]
    size: int
    holds: bool | None

    @property
    def is_pure(self) -> bool:
        """Of a WHEN: whether it only gives its verdict."""
        return self.is_alike and not self.sums and self.changes == {"_absorbed"}

    @property
    def has_loops(self) -> bool:
        return "while True" in self.source

    @property
    def cost(self) -> float:
        """In visits to a native component, as a guess."""
        return max(1.0, self.size * (_USUAL_TURNS if self.has_loops else 1) / _OPERATIONS_OF_A_VISIT)


def device_type(scalar: CScalar) -> str:
    """Addresses and unsigned longs are signed in a kernel, and reals have at most 64 bits."""
    if scalar.size >= 8:
        return "float64" if scalar.is_real else "int64"
    return "uint8" if scalar.code == "b" else str(scalar.dtype)
