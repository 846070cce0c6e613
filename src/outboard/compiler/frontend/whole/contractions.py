"""`einsum`, `tensordot` and `inner`."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.state import Translation
from outboard.compiler.frontend.values import NONE, Lazy, Number, Record, Term, integer
from outboard.compiler.frontend.whole import arguments, lazy, products, shapes, statistics, ufuncs
from outboard.compiler.ir.builder import ONE
from outboard.compiler.ir.nodes import Operand

_SUBSCRIPTS = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


def _labels(text: str, rank: int) -> list[str]:
    """The axes that `...` stands for are numbered from the last."""
    before, dots, after = text.partition("...")
    if not _SUBSCRIPTS.fullmatch(text) or (rest := rank - len(before + after)) < 0 or rest and not dots:
        raise Refusal(f"the subscripts `{text}` do not suit an array of {rank} axes")
    return [*before, *map(str, reversed(range(rest))), *after]


def _spread(unit: Translation, x: Lazy, own: list[str], labels: list[str]) -> Lazy:
    """With an axis for each of `labels`. One that `x` has twice takes its diagonal."""
    first = tuple(x.shape[own.index(label)] for label in own)
    lazy.require_same(unit, x.shape, first, ValueError, "einsum: a diagonal of shape {} needs shape {}")

    def at(indices: Sequence[Operand]) -> Number:
        return x.at([indices[labels.index(label)] for label in own])

    shape = tuple(x.shape[own.index(label)] if label in own else ONE for label in labels)
    strided = [sum(cost for name, cost in zip(own, x.strided, strict=True) if name == label) for label in labels]
    return lazy.rearranged([x], x.element, shape, at, strided)


def einsum(unit: Translation, subscripts: Term, /, *terms: Term, optimize: Term = NONE) -> Lazy:
    """One fused sum, as NumPy's is without `optimize`."""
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
    labels = kept + [label for label in counts if label not in kept]
    spread = (_spread(unit, x, own, labels) for x, own in zip(factors, owns, strict=True))
    product = reduce(lambda x, y: ufuncs.applied(unit, np.multiply, [x, y]), spread)
    if len(kept) == len(labels):
        return product
    summed = Record(tuple, tuple(map(integer, range(len(kept), len(labels)))))
    return lazy.converted(unit, statistics.total("add", unit, product, summed), product.element.strong)


def _as_matrix(unit: Translation, a: Term, rows: list[int], columns: list[int]) -> Term:
    x, size = lazy.of(unit, a), partial(lazy.size_of, unit.builder)
    shape = tuple(size([x.shape[axis] for axis in group]) for group in (rows, columns))
    return shapes.reshaped(unit, shapes.permuted(unit, a, rows + columns), shape)


def tensordot(unit: Translation, a: Term, b: Term, axes: Term = NONE) -> Term:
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
        return shapes.reshaped(unit, product, shape)
    return lazy.permuted(lazy.of(unit, product), [])


def inner(unit: Translation, a: Term, b: Term, /) -> Term:
    if min(shapes.rank_of(unit, a), shapes.rank_of(unit, b)) < 2:
        return products.dot(unit, *((b, a) if shapes.rank_of(unit, b) > 1 else (a, b)))
    return tensordot(unit, a, b, Record(tuple, (integer(-1), integer(-1))))
