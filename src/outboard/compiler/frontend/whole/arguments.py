"""The arguments of NumPy's functions that are not arrays: shapes, axes, types and flags."""

import contextlib

import numpy as np

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import conversions
from outboard.compiler.frontend.state import KernelUnit, NotConstant
from outboard.compiler.frontend.values import NONE, Number, Record, Term, integer, type_of
from outboard.compiler.frontend.whole import lazy
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import Scalar

FIRST = integer(0)  # as an axis


def several(term: Term) -> tuple[Term, ...]:
    return term.items if isinstance(term, Record) and term.is_sequence else (term,)


def index(unit: KernelUnit, term: Term, role: str) -> Operand:
    if not isinstance(term, Number):
        raise Refusal(f"{role} must be an integer, not {type_of(term)}")
    return conversions.as_index(unit.builder, term, role)


def shape(unit: KernelUnit, term: Term) -> lazy.Shape:
    b, extents = unit.builder, tuple(index(unit, item, "an extent") for item in several(term))
    doubtful = [n for n in extents if not (isinstance(n, ir.Parameter) and n.is_extent)]
    unit.fail_if(
        lazy.any_of(b, [b.op(ops.LT, n, 0) for n in doubtful]), ValueError, "negative dimensions are not allowed"
    )
    return extents


def known(term: Term, role: str) -> int:
    if not isinstance(term, Number) or term.known is None or term.type.kind not in "biu":
        advice = "Write it as a literal, capture it from outside, or pass it as an argument that is a Python int."
        refusal = NotConstant(f"{role} must be known at compile time", advice)
        refusal.value = term.operand if isinstance(term, Number) else ZERO
        raise refusal
    return int(term.known)


def flag(term: Term, role: str, default: bool = False) -> bool:
    return default if term == NONE else bool(known(term, role))


def axis(term: Term, rank: int) -> int:
    if not -rank <= (number := known(term, "an axis")) < rank:
        raise Refusal(f"axis {number} is out of bounds for an array of dimension {rank}")
    return number % rank


def axis_or_first(term: Term, rank: int) -> int:
    return 0 if term == NONE else axis(term, rank)


def axes(term: Term, rank: int) -> list[int]:
    """All of them, for None."""
    found = list(range(rank)) if term == NONE else [axis(item, rank) for item in several(term)]
    if len(set(found)) < len(found):
        raise Refusal("an axis is named twice")
    return found


def dtype(term: Term, default: Scalar) -> Scalar:
    if term == NONE:
        return default.strong
    given = term.value if isinstance(term, Static) else None
    with contextlib.suppress(TypeError):
        given = np.dtype(given) if isinstance(given, str) else given
    if not (named := given is not None and scalars.named_by(given)):
        raise Refusal(f"{type_of(term)} is not a dtype of numbers", "Use a type such as `np.float64`, or `x.dtype`.")
    return named.strong
