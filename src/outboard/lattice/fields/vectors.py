"""Statements on fields, written as formulas. Each is one launch over all columns:

    p[...] = r + beta * (p - omega * v)
    v[...] = dirac @ p

A field with n times the columns of the others is a stack of n. Its products are those of each layer, and in a sum it
stands for the total of its layers, each times its own scalars.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import outboard as ob
from outboard.lattice.fields.scalars import Products, Scalars, ones


@ob.struct
class FieldTerm:
    """`factor` × `weights[column]` × `field`, over `layers`."""

    field: Any
    factor: complex
    weights: Any
    layers: int


class Summand(ABC):
    @property
    @abstractmethod
    def terms(self) -> "list[tuple[Any, Vectors]]":
        """Each field, after its number or its `Scalars`."""

    def __add__(self, other: "Summand") -> "Sum":
        return Sum(self.terms + other.terms)

    def __sub__(self, other: "Summand") -> "Sum":
        return self + -1 * other

    def __rmul__(self, factor: complex | Scalars) -> "Sum":
        return Sum([(factor * own, field) for own, field in self.terms])


class Sum(Summand):
    def __init__(self, terms: "list[tuple[Any, Vectors]]") -> None:
        self._terms = terms

    @property
    def terms(self) -> "list[tuple[Any, Vectors]]":
        return self._terms


@dataclass(frozen=True)
class Map:
    """An operator or a preconditioner. `action(out, given)` overwrites `out`."""

    action: Callable[[Any, Any], None]

    def __matmul__(self, given: "Vectors") -> "Mapped":
        return Mapped(self, given)


@dataclass(frozen=True)
class Mapped:
    under: Map
    of: "Vectors"


class Vectors(Summand):
    """What the fields of the lattice and those of the coarse lattice share."""

    columns: int

    @property
    @abstractmethod
    def device(self) -> ob.Device: ...

    @property
    @abstractmethod
    def stored(self) -> Any:
        """As kernels take it."""

    @abstractmethod
    def part(self, first: int, count: int = 1) -> Self:
        """A view of some columns."""

    @abstractmethod
    def like(self, *, columns: int | None = None) -> Self:
        """A new field of zeros."""

    @abstractmethod
    def _combine(self, terms: tuple[FieldTerm, ...]) -> None: ...

    @abstractmethod
    def _sums(self, other: Self) -> Any:
        """This rank's share of what `Products` holds."""

    @property
    def terms(self) -> "list[tuple[Any, Vectors]]":
        return [(1, self)]

    def __setitem__(self, everything: Any, value: Summand | Mapped | int) -> None:
        if isinstance(value, Mapped):
            value.under.action(self, value.of)
        elif isinstance(value, Summand):
            self._combine(tuple(self._term(factor, field) for factor, field in value.terms))
        else:
            assert value == 0
            self._combine(())

    def _term(self, factor: complex | Scalars, field: "Vectors") -> FieldTerm:
        layers = field.columns // self.columns
        if isinstance(factor, Scalars):
            return FieldTerm(field.stored, complex(factor.factor), factor.unscaled(), layers)
        return FieldTerm(field.stored, complex(factor), ones(self.device, field.columns), layers)

    def __iadd__(self, other: Summand) -> Self:  # type: ignore[override]
        self[...] = self + other
        return self

    def __isub__(self, other: Summand) -> Self:  # type: ignore[override]
        self[...] = self - other
        return self

    def products(self, other: Self) -> Products:
        return Products(self._sums(other))

    def dot(self, other: Self) -> Scalars:
        """self† other"""
        return self.products(other).xy

    def norm2(self) -> Scalars:
        return self.products(self).xx
