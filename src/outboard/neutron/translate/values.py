"""What a C expression comes to while it is translated: a number that is known, or a name for one that is not."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from outboard.neutron.translate.datatypes import CArray, CScalar, Type, path_to, size_of

Kind = Literal["real", "whole", "truth"]


@dataclass(eq=False, slots=True)
class Known:
    """The same for every ray. Unless it `is_literal`, it came from the instance, and the kernel takes it as data."""

    value: int | float
    is_literal: bool = True


@dataclass(eq=False, slots=True)
class Name:
    """A variable of the kernel. Every C integer has 64 bits there. `loop` is the innermost that gives it its value."""

    kind: Kind
    loop: object
    lattice: tuple[int, int] = 1, 0  # an integer is a multiple of the first, plus the second


@dataclass(eq=False)
class Owner:
    """A piece of memory: the program's, at an `address`; a constant `content`; a `function`; or else a ray's own."""

    name: str
    size: int | None
    type: Type | None = None
    address: int | None = None
    content: bytes | None = None
    function: str | None = None
    serial: int = field(default_factory=itertools.count().__next__)

    @property
    def is_local(self) -> bool:
        return self.address is None and self.content is None

    def name_at(self, offset: int) -> str:
        names = [name for name, _, _ in path_to(self.type, offset) if name and name != "_parameters"]
        return ".".join(names if self.name.endswith("_var") else [self.name, *names])

    def array_at(self, offset: int) -> Extent:
        """The outermost array that holds this offset, or else all."""
        inner = () if isinstance(self.type, CArray) else path_to(self.type, offset)
        arrays = (Extent(self, start, start + size_of(kind)) for _, start, kind in inner if isinstance(kind, CArray))
        return next(arrays, None) or Extent(self, 0, self.size or 0)


class Extent(NamedTuple):
    """The bytes that a pointer which differs between rays may range over."""

    owner: Owner
    start: int
    stop: int


Targets = frozenset[tuple[Extent, int]]


class Address(NamedTuple):
    """Where the kernel has a byte of an extent. That is settled only once all extents are known."""

    extent: Extent
    offset: int  # in the owner


class Border(NamedTuple):
    """The lowest or the highest address of these extents."""

    extents: frozenset[Extent]
    is_high: bool


class Span(NamedTuple):
    """`size` bytes at each of the `offsets`."""

    owner: Owner
    offsets: range
    size: int

    def meets(self, other: Span) -> bool:
        a, b = self.offsets, other.offsets
        if not (a and b and a[0] < b[-1] + other.size and b[0] < a[-1] + self.size):
            return False
        step = math.gcd(*(each.step if len(each) > 1 else 0 for each in (a, b)))
        return not step or (gap := (b[0] - a[0]) % step) < self.size or step - gap < other.size


class Reach:
    """All that an access may touch. It may be thousands of rows, so it is made once and looked up by owner."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans, self.by_owner = list(spans), dict[Owner, list[Span]]()
        for span in self.spans:
            self.by_owner.setdefault(span.owner, []).append(span)
        self.has_local = any(owner.is_local for owner in self.by_owner)

    def meets(self, other: Span) -> bool:
        return any(span.meets(other) for span in self.by_owner.get(other.owner, ()))


@lru_cache(maxsize=2**12)
def reach_at(owner: Owner, offset: int, size: int) -> Reach:
    return Reach([Span(owner, range(offset, offset + 1), size)])


class Pool(NamedTuple):
    """An array of the kernel's, indexed by address over the scalar's size: constant tables, sums, or a ray's own.

    A table with an `envelope` has, in each span of that `Reach`, the highest or the lowest value so far.
    """

    role: Literal["table", "sums", "own", "marks"]
    scalar: CScalar
    envelope: tuple[Reach, bool] | None = None


@dataclass(frozen=True)
class Spot:
    """A known pointer. `bounds` is the array that it was made from."""

    owner: Owner
    offset: int = 0
    bounds: Extent | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Roaming:
    """A pointer that differs between rays: `base` + `shift`, as an address in the kernel.

    `base` points at one of the `targets`, each an extent and an offset in its owner, give or take some `stride`s.
    """

    base: Name
    targets: Targets
    stride: int = 0
    shift: int = 0
    may_be_null: bool = False


@dataclass(frozen=True)
class Poison:
    """What may be copied but not used. `reason` is an `Untranslatable`'s."""

    reason: str
    is_carried: bool = False


Number = Known | Name
Operand = Known | Name | Address | Border | Pool
Data = Known | Name | Spot | Roaming | Poison
ZERO, ONE = Known(0), Known(1)
BLANKS = {"real": Known(0.0), "whole": Known(0), "truth": Known(False)}  # for a name that has no value yet


class Value(NamedTuple):
    """Of a struct or an array, `data` is its address."""

    type: Type
    data: Data


class Cell(NamedTuple):
    """What a ray has put in memory. Where `is_set` is false, shared memory still has what an earlier ray left."""

    scalar: CScalar
    data: Data
    is_set: Number = ONE


def are_same(first: Data, second: Data) -> bool:
    if isinstance(first, Known) and isinstance(second, Known):
        return repr(first.value) == repr(second.value)
    if isinstance(first, Roaming) and isinstance(second, Roaming):
        return first.base is second.base and first.shift == second.shift
    return first is second or (isinstance(first, Spot | Poison) and first == second)
