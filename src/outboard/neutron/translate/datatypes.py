"""C's types, laid out as the 64-bit Unix compilers do."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outboard.neutron.translate.refusals import Untranslatable


@dataclass(frozen=True)
class CScalar:
    """`code` is NumPy's kind: f, i, u or b; or p for any pointer."""

    code: str
    size: int

    @property
    def is_real(self) -> bool:
        return self.code == "f"

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(f"{self.code.replace('p', 'u')}{self.size}")

    @property
    def limits(self) -> tuple[int, int]:
        bits = 8 * self.size
        return (
            (0, 1)
            if self.code == "b"
            else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
            if self.code == "i"
            else (0, 2**bits - 1)
        )


@dataclass(frozen=True)
class Pointer:
    target: Type


@dataclass(frozen=True)
class CArray:
    element: Type
    length: int | None


@dataclass(frozen=True)
class Opaque:
    """`void`, or a function with a `result`."""

    result: Type | None = None


@dataclass(eq=False)
class Struct:
    """`define` gives the members in order. It is called only when they are needed, as a struct may point to itself."""

    is_union: bool
    define: Callable[[], list[tuple[str | None, Type]]]

    @cached_property
    def fields(self) -> list[tuple[str | None, int, Type]]:
        laid, end = [], 0
        for name, kind in self.define():
            offset = 0 if self.is_union else _rounded(end, _alignment(kind))
            laid.append((name, offset, kind))
            end = offset + size_of(kind)
        return laid

    @cached_property
    def members(self) -> dict[str, tuple[int, Type]]:
        """By name, those of nameless members too."""
        found = {}
        for name, offset, kind in self.fields:
            if name:
                found[name] = offset, kind
            elif isinstance(kind, Struct):
                found |= {inner: (offset + at, its) for inner, (at, its) in kind.members.items()}
        return found

    @cached_property
    def alignment(self) -> int:
        return max((_alignment(kind) for _, _, kind in self.fields), default=1)

    @cached_property
    def size(self) -> int:
        return _rounded(max((offset + size_of(kind) for _, offset, kind in self.fields), default=0), self.alignment)


Type = CScalar | Pointer | CArray | Struct | Opaque

VOID = Opaque()
BOOL, INT, LONG, SIZE, ADDRESS = CScalar("b", 1), CScalar("i", 4), CScalar("i", 8), CScalar("u", 8), CScalar("p", 8)
FLOAT, DOUBLE, LONG_DOUBLE = CScalar("f", 4), CScalar("f", 8), CScalar("f", np.dtype(np.longdouble).itemsize)
CHAR = CScalar("u" if (platform.system(), platform.machine()) == ("Linux", "aarch64") else "i", 1)
_WHOLE = {"int", "signed", "unsigned", "char", "short", "long"}


def named(words: list[str]) -> Type | None:
    """The type that C's own words spell, if they do."""
    if "_Complex" in words:
        raise Untranslatable("uses complex numbers")
    if _WHOLE.issuperset(words):
        size = 1 if "char" in words else 2 if "short" in words else 8 if "long" in words else 4
        return CHAR if words == ["char"] else CScalar("u" if "unsigned" in words else "i", size)
    if "double" in words:
        return LONG_DOUBLE if "long" in words else DOUBLE
    plain: dict[str, Type] = {"float": FLOAT, "void": VOID, "_Bool": BOOL}
    return plain.get(words[0])


def _rounded(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _alignment(kind: Type) -> int:
    if isinstance(kind, CArray):
        return _alignment(kind.element)
    return kind.alignment if isinstance(kind, Struct) else size_of(kind)


def size_of(kind: Type) -> int:
    if isinstance(kind, CArray):
        return (kind.length or 0) * size_of(kind.element)
    return kind.size if isinstance(kind, CScalar | Struct) else 8 if isinstance(kind, Pointer) else 1


def stored_as(kind: Type) -> CScalar:
    if not isinstance(kind, CScalar | Pointer):
        raise Untranslatable("uses a struct, an array or nothing where a number should be")
    return kind if isinstance(kind, CScalar) else ADDRESS


def leaves(kind: Type, offset: int = 0) -> Iterator[tuple[int, CScalar]]:
    """The numbers and pointers that make it up, each at its offset."""
    if isinstance(kind, CArray):
        for k in range(kind.length or 0):
            yield from leaves(kind.element, offset + k * size_of(kind.element))
    elif isinstance(kind, Struct):
        if kind.is_union:
            raise Untranslatable("copies a union")
        for _, at, member in kind.fields:
            yield from leaves(member, offset + at)
    else:
        yield offset, stored_as(kind)


def path_to(kind: Type | None, offset: int) -> Iterator[tuple[str | None, int, Type]]:
    """The members that hold this offset, from the outside in, each with its own offset."""
    start = 0
    while isinstance(kind, CArray | Struct):
        if isinstance(kind, CArray):
            start, kind = offset - (offset - start) % max(size_of(kind.element), 1), kind.element
            continue
        holding = (each for each in kind.fields if 0 <= offset - start - each[1] < size_of(each[2]))
        if (found := next(holding, None)) is None:
            return
        start, kind = start + found[1], found[2]
        yield found[0], start, kind


def promoted(kind: CScalar) -> CScalar:
    return INT if kind.size < INT.size else kind


def common(left: CScalar, right: CScalar) -> CScalar:
    """C's usual arithmetic conversions."""
    return max(promoted(left), promoted(right), key=lambda kind: (kind.is_real, kind.size, kind.code == "u"))
