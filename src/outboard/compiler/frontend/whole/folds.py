"""The ways in which elements are folded into one value, each as a reduction of the IR."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from outboard.compiler.frontend import arithmetic
from outboard.compiler.frontend.values import Number, literal
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64, Scalar

Parts = Sequence[Operand]


class Fold(NamedTuple):
    """Elements enter as a `type`. If it `locates`, each is followed by its position, which is then the result."""

    type: Scalar
    identity: Parts
    combine: Callable[[Builder, Parts, Parts], Parts]
    locates: bool = False

    def started(self, outer: Builder, first: Parts | None = None) -> ir.Reduction:
        b, identity = Builder(), [part for part in self.identity if isinstance(part, Const)]
        left, right = ([ir.Parameter(type=part.type) for part in identity] for _ in range(2))
        results = list(self.combine(b, left, right))
        totals = outer.variables("total", first or identity)
        for total in totals:
            total.any_order = True
        return ir.Reduction(totals, identity, left, right, b.body, results)


def plain(name: str, t: Scalar) -> Fold:
    """`name` is add, mul, min or max."""

    def combine(b: Builder, x: Parts, y: Parts) -> Parts:
        if t.kind == "c":
            return arithmetic.complex_binary(b, name, Number(t, tuple(x)), Number(t, tuple(y)), t).parts
        return [b.op(ops.named(name), x[0], y[0])]

    low, high = t.limits if t.is_integer else (-math.inf, math.inf)
    return Fold(t, literal(t, {"add": 0, "mul": 1, "min": high, "max": low}[name]).parts, combine)


def locating(name: str, t: Scalar) -> Fold:
    """The first of the least or the greatest. NaN beats any number."""

    def combine(b: Builder, x: Parts, y: Parts) -> Parts:
        (old, old_at), (new, new_at) = x, y
        beats, ties = b.op(ops.LT, *((new, old) if name == "min" else (old, new))), b.op(ops.EQ, old, new)
        if t.kind == "f":
            is_nan, was_nan = b.op(ops.NE, new, new), b.op(ops.NE, old, old)
            beats = b.op(ops.OR, beats, b.op(ops.AND, is_nan, b.op(ops.NOT, was_nan)))
            ties = b.op(ops.OR, ties, b.op(ops.AND, is_nan, was_nan))
        wins = b.op(ops.OR, beats, b.op(ops.AND, ties, b.op(ops.LT, new_at, old_at)))
        return [b.op(ops.SELECT, wins, new, old), b.op(ops.SELECT, wins, new_at, old_at)]

    return Fold(t, [*plain(name, t).identity, Const(I64, I64.limits[1])], combine, locates=True)
