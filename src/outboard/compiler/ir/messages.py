"""What a running kernel says: the lines that it prints, and the errors that it raises."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from outboard.compiler.diagnostics import Place
from outboard.compiler.ir.scalars import BOOL, U64, Scalar

MAX_DETAILS = 8  # words that a failure can carry
# The functions of algorithms/for_kernels.py. The words of a call are the complement of a place in this list, which no
# printed line's number can be; the number of a failure that has the call's place; then for each array, the letter of
# its kind, its bits, its rank, its pointer, and its offset, shape and strides in real numbers.
ROUTINES = "matmul cholesky inv solve qr slogdet cumsum flatnonzero sort stable_sort argsort stable_argsort".split()


@dataclass(frozen=True)
class Message:
    """`template` is for `str.format`. A device hands over each real number as one 64-bit word."""

    template: str
    types: tuple[Scalar, ...] = ()

    @property
    def words(self) -> int:
        return sum(2 if t.kind == "c" else 1 for t in self.types)

    def text(self, words: Sequence[int]) -> str:
        rest = iter(words)

        def real() -> Any:
            return struct.unpack("=d", struct.pack("=q", next(rest)))[0]

        def number(t: Scalar) -> Any:
            value: Any = complex(real(), real()) if t.kind == "c" else real() if t.kind == "f" else next(rest)
            value = value % 2**64 if t.strong == U64 else value
            return bool(value) if t == BOOL else value if t.weak else t.dtype.type(value)

        return self.template.format(*map(number, self.types))


@dataclass(frozen=True)
class Failure:
    """What a launch raises when a check fails."""

    error: type[Exception]
    message: Message
    place: Place

    def as_error(self, words: Sequence[int]) -> Exception:
        return self.error(f"{self.place}: {self.message.text(words)}\n{self.place.excerpt()}")


class Hazard(NamedTuple):
    """Two arguments that must not overlap, by the positions of their parameters. The first is written at `place`."""

    written: int
    other: int
    may_coincide: bool  # whether it is safe for them to be the very same view
    may_copy: bool  # whether a copy of the other gives NumPy's answer
    place: str
