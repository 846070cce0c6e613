"""`einsum`, `tensordot` and `inner`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import numpy as np

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, Lazy, Number, Record, Term, integer
from outboard.compiler.frontend.whole import arguments, lazy, products, reshaping, shapes, statistics, ufuncs
from outboard.compiler.ir import scalars
from outboard.compiler.ir.builder import ONE
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import Scalar

_SUBSCRIPTS = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


def _labels(text: str, rank: int) -> list[str]:
    """The axes that `...` stands for are numbered from the last."""
    before, dots, after = text.partition("...")
    if not _SUBSCRIPTS.fullmatch(text) or (rest := rank - len(before + after)) < 0 or rest and not dots:
        raise Refusal(f"the subscripts `{text}` do not suit an array of {rank} axes")
    return [*before, *map(str, reversed(range(rest))), *after]


def _spread(unit: KernelUnit, x: Lazy, own: list[str], labels: list[str]) -> Lazy:
    """With an axis for each of `labels`. One that `x` has twice takes its diagonal."""
    first = tuple(x.shape[own.index(label)] for label in own)
    lazy.require_same(unit, x.shape, first, ValueError, "einsum: a diagonal of shape {} needs shape {}")

    def at(indices: Sequence[Operand]) -> Number:
        return x.at([indices[labels.index(label)] for label in own])

    shape = tuple(x.shape[own.index(label)] if label in own else ONE for label in labels)
    strided = [sum(cost for name, cost in zip(own, x.strided, strict=True) if name == label) for label in labels]
    return lazy.rearranged([x], x.element, shape, at, strided)


def einsum(unit: KernelUnit, subscripts: Term, /, *terms: Term, optimize: Term = NONE) -> Lazy:
    """A pair of operands at a time, whatever `optimize` says."""
    if not isinstance(text := getattr(subscripts, "value", None), str):
        raise Refusal("`np.einsum` needs its subscripts first, as a literal string")
    inputs, arrow, output = text.replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(terms):
        raise Refusal(f"`{text}` names {len(texts)} operands, and there are {len(terms)}")
    factors = [lazy.of(unit, term, "an operand") for term in terms]
    owns = [_labels(each, len(x.shape)) for each, x in zip(texts, factors, strict=True)]
    counts = Counter(label for own in owns for label in own)
    output = output if arrow else "..." + "".join(sorted(k for k, n in counts.items() if n == 1 and k.isalpha()))
    kept = _labels(output, len(output.replace("...", "")) + sum(map(str.isdigit, counts)))
    if len(set(kept)) < len(kept) or not counts.keys() >= set(kept):
        raise Refusal(f"each subscript after `->` in `{text}` must stand once, and also before it")
    operands = list(map(_Operand, factors, owns))
    t = reduce(scalars.promote, (x.element for x in factors)).strong
    while len(operands) > 2:
        pair = min(combinations(operands, 2), key=lambda pair: _cost(pair, operands, kept))
        operands = [each for each in operands if each not in pair]
        operands.append(_contracted(unit, pair, _needed(pair, operands, kept), t))
    return _contracted(unit, operands, kept, t).value


@dataclass(eq=False)
class _Operand:
    value: Lazy
    labels: list[str]


def _needed(pair: Sequence[_Operand], others: Sequence[_Operand], kept: list[str]) -> list[str]:
    later = {*kept, *(label for each in others if each not in pair for label in each.labels)}
    return [label for label in dict.fromkeys(label for each in pair for label in each.labels) if label in later]


def _cost(pair: Sequence[_Operand], others: Sequence[_Operand], kept: list[str]) -> tuple[int, int]:
    """The axes of their product, then those of the loop that makes it."""
    return len(_needed(pair, others, kept)), len({label for each in pair for label in each.labels})


def _contracted(unit: KernelUnit, operands: Sequence[_Operand], kept: list[str], t: Scalar) -> _Operand:
    summed = [
        label for label in dict.fromkeys(label for each in operands for label in each.labels) if label not in kept
    ]
    first, last = operands[0].labels, operands[-1].labels
    rows, columns = ([label for label in own if label not in other] for own, other in ((first, last), (last, first)))
    is_product = rows and columns and summed and sorted(first + last) == sorted(rows + columns + 2 * summed)
    if is_product and sorted(kept) == sorted(rows + columns) and unit.level == "kernel":
        axes = (Record(tuple, tuple(integer(own.index(label)) for label in summed)) for own in (first, last))
        left, right = (lazy.converted(unit, each.value, t) for each in operands)
        product = lazy.of(unit, tensordot(unit, left, right, Record(tuple, tuple(axes))))
        return _Operand(lazy.permuted(product, [(rows + columns).index(label) for label in kept]), kept)
    spread = (_spread(unit, lazy.converted(unit, each.value, t), each.labels, kept + summed) for each in operands)
    product = reduce(lambda x, y: ufuncs.applied(unit, np.multiply, [x, y]), spread)
    along = Record(tuple, tuple(map(integer, range(len(kept), len(kept + summed)))))
    return _Operand(lazy.converted(unit, statistics.total("add", unit, product, along), t) if summed else product, kept)


def _as_matrix(unit: KernelUnit, a: Term, rows: list[int], columns: list[int]) -> Term:
    x, size = lazy.of(unit, a), partial(lazy.size_of, unit.builder)
    shape = tuple(size([x.shape[axis] for axis in group]) for group in (rows, columns))
    return reshaping.reshaped(unit, shapes.permuted(unit, a, rows + columns), shape)


def tensordot(unit: KernelUnit, a: Term, b: Term, axes: Term = NONE) -> Term:
    x, y = lazy.of(unit, a), lazy.of(unit, b)
    if isinstance(axes, Record) and len(axes.items) == 2:
        left, right = (arguments.axes(own, len(each.shape)) for own, each in zip(axes.items, (x, y), strict=True))
    else:
        count = 2 if axes == NONE else arguments.known(axes, "`axes`")
        left, right = list(range(len(x.shape) - count, len(x.shape))), list(range(count))
    if len(left) != len(right) or min(left, default=0) < 0 or max(right, default=-1) >= len(y.shape):
        raise Refusal("these axes do not suit the two arrays")
    summed = tuple(x.shape[axis] for axis in left), tuple(y.shape[axis] for axis in right)
    lazy.require_same(unit, *summed, ValueError, "tensordot: the summed axes have shapes {} and {}")
    rows, columns = ([k for k in range(len(z.shape)) if k not in own] for z, own in ((x, left), (y, right)))
    product = products.matmul(unit, _as_matrix(unit, a, rows, left), _as_matrix(unit, b, right, columns))
    if shape := (*(x.shape[axis] for axis in rows), *(y.shape[axis] for axis in columns)):
        return reshaping.reshaped(unit, product, shape)
    return lazy.permuted(lazy.of(unit, product), [])


def inner(unit: KernelUnit, a: Term, b: Term, /) -> Term:
    if min(shapes.rank_of(unit, a), shapes.rank_of(unit, b)) < 2:
        return products.dot(unit, *((b, a) if shapes.rank_of(unit, b) > 1 else (a, b)))
    return tensordot(unit, a, b, Record(tuple, (integer(-1), integer(-1))))
