"""Which of NumPy's functions, methods and operators stands for what."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import library
from outboard.compiler.frontend.arrays import Slice
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Lazy, Number, Record, Term, integer, literal, type_of
from outboard.compiler.frontend.whole import (
    arguments,
    contractions,
    creation,
    indexing,
    joining,
    lazy,
    products,
    reshaping,
    shapes,
    shifting,
    statistics,
    stores,
    ufuncs,
)
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.scalars import BOOL, FLOAT, I64, python_type
from outboard.compiler.prelude.array_funcs import ordering

Implementation = Callable[..., Term]


def _where(unit: KernelUnit, condition: Term, /, *sides: Term) -> Term:
    if len(sides) not in (0, 2):
        raise Refusal("`np.where` takes a condition, and either both `x` and `y` or neither")
    return ufuncs.where(unit, condition, *sides) if sides else indexing.nonzero(unit, condition)


def _accumulate(name: str, unit: KernelUnit, array: Term, axis: Term = arguments.FIRST) -> Term:
    return statistics.running(name, unit, array, axis)


def _fill(unit: KernelUnit, a: Term, value: Term, /) -> Term:
    stores.assign(unit, stores.in_memory(unit, a), value)
    return NONE


def _transposed(unit: KernelUnit, a: Term, /, *axes: Term) -> Term:
    return shapes.transpose(unit, a, Record(tuple, axes) if axes[1:] else (*axes, NONE)[0])  # type: ignore[arg-type]


def _rounded(unit: KernelUnit, a: Term, /, decimals: Term = NONE) -> Term:
    places = 0 if decimals == NONE else arguments.known(decimals, "`decimals`")
    if (t := ufuncs.type_in_numpy(unit, a).strong).kind in "biu" and places >= 0:
        return creation.array(unit, a)
    if abs(places) > sys.float_info.max_10_exp:
        raise Refusal(f"no float has {places} decimals")
    there, back = (np.multiply, np.divide) if places >= 0 else (np.divide, np.multiply)
    scale = literal(FLOAT, 10.0 ** abs(places))
    whole = ufuncs.applied(unit, np.rint, [ufuncs.applied(unit, there, [a, scale])])
    return lazy.converted(unit, ufuncs.applied(unit, back, [whole, scale]), t)


def _extents(unit: KernelUnit, a: Term, /) -> Record:
    return Record(tuple, tuple(map(integer, a.shape if isinstance(a, ArrayView) else lazy.of(unit, a).shape)))


def _size(unit: KernelUnit, a: Term, /, axis: Term = NONE) -> Number:
    shape = a.shape if isinstance(a, ArrayView) else lazy.of(unit, a).shape
    return integer(lazy.size_of(unit.builder, [shape[k] for k in arguments.axes(axis, len(shape))]))


def _take(unit: KernelUnit, a: Term, indices: Term, axis: Term = NONE) -> Term:
    view = stores.in_memory(unit, reshaping.flat(unit, a) if axis == NONE else a)
    before = [Slice()] * (arguments.axis_or_first(axis, len(view.shape)))
    return indexing.taken(
        unit,
        view,
        [*before, lazy.converted(unit, picks, I64) if (picks := lazy.of(unit, indices)).element == BOOL else picks],
    )


def _reduce(
    fold: Implementation, unit: KernelUnit, a: Term, /, axis: Term = arguments.FIRST, *, keepdims: Term = NONE
) -> Term:
    return fold(unit, a, axis, keepdims=keepdims)


def _sum_of_rows(unit: KernelUnit, a: Term, /) -> Term:
    t = ufuncs.type_in_numpy(unit, a)
    return statistics.total("add", unit, a, arguments.FIRST, NONE if t == BOOL else Static(t.dtype))


def _of_a_vector(name: str, unit: KernelUnit, a: Term, /) -> Term:
    if shapes.rank_of(unit, a) != 1:
        raise Refusal(f"Python's `{name}` cannot compare the rows of {type_of(a)}", f"Use `np.{name}`.")
    return FUNCTIONS[getattr(np, name)](unit, a)


def _copyto(unit: KernelUnit, dst: Term, src: Term) -> Term:
    if not lazy.is_array(dst):
        raise Refusal(f"`np.copyto` needs an array to copy into, not {type_of(dst)}")
    if not (t := ufuncs.type_in_numpy(unit, src)).weak or not t.is_integer:
        ufuncs.require_same_kind(t.strong, ufuncs.type_in_numpy(unit, dst))
    return _fill(unit, dst, src)


def _item(unit: KernelUnit, a: Term, /) -> Number:
    x = lazy.of(unit, a)
    is_single = lazy.equal(unit.builder, lazy.size_of(unit.builder, x.shape), ONE)
    lazy.require(unit, is_single, ValueError, "an array of shape {} is not one number", x.shape)
    return lazy.as_type(unit, x.at([ZERO] * len(x.shape)), x.element if x.element == BOOL else python_type(x.element))


_CONSTANTS = {"empty": None, "zeros": 0, "ones": 1}
_BY_NAME = {
    creation: "full full_like array asarray ascontiguousarray arange linspace eye identity diag meshgrid",
    shapes: "transpose swapaxes moveaxis squeeze broadcast_to expand_dims flip diagonal",
    reshaping: "ravel reshape",
    joining: "concatenate hstack vstack column_stack stack",
    shifting: "repeat tile roll diff",
    products: "matmul dot vdot outer trace cross",
    contractions: "einsum tensordot inner",
}
FUNCTIONS: dict[Any, Implementation] = {
    **{ufunc: partial(ufuncs.call, ufunc) for ufunc in ufuncs.UFUNCS},
    **{ufunc.outer: partial(ufuncs.outer, ufunc) for ufunc in ufuncs.UFUNCS if ufunc.nin == 2},
    **{getattr(np, name): partial(creation.constant, value) for name, value in _CONSTANTS.items()},
    **{getattr(np, f"{name}_like"): partial(creation.constant_like, value) for name, value in _CONSTANTS.items()},
    **{getattr(np, name): getattr(module, name) for module, names in _BY_NAME.items() for name in names.split()},
    **{getattr(np.linalg, name): getattr(products, name) for name in "norm solve qr slogdet det".split()},
    **{getattr(np.linalg, name): partial(products.of_a_matrix, name) for name in ("cholesky", "inv")},
    **{getattr(np, start + name): partial(statistics.extreme, name) for name in ("min", "max") for start in ("", "a")},
    **{getattr(np, f"arg{name}"): partial(statistics.position, name) for name in ("min", "max")},
    np.shape: _extents,
    np.size: _size,
    np.ndim: lambda unit, a, /: integer(shapes.rank_of(unit, a)),
    np.take: _take,
    np.copyto: _copyto,
    np.around: _rounded,
    np.ndarray: partial(creation.constant, None),
    np.copy: creation.array,
    np.astype: creation.array,
    np.where: _where,
    np.clip: ufuncs.clip,
    np.round: _rounded,
    np.real: partial(ufuncs.part, 0),
    np.imag: partial(ufuncs.part, 1),
    np.triu: partial(shifting.triangle, True),
    np.tril: partial(shifting.triangle, False),
    np.sum: partial(statistics.total, "add"),
    np.prod: partial(statistics.total, "mul"),
    np.cumsum: partial(statistics.running, "add"),
    np.cumprod: partial(statistics.running, "mul"),
    np.all: partial(statistics.truth, "min"),
    np.any: partial(statistics.truth, "max"),
    np.mean: statistics.mean,
    np.var: statistics.variance,
    np.std: statistics.deviation,
    ordering.has_library: statistics.has_library,
    ordering.sort_by_library: statistics.sort_by_library,
    np.count_nonzero: statistics.count_nonzero,
    np.nonzero: indexing.nonzero,
    np.flatnonzero: indexing.flatnonzero,
}
_FOLDS = {np.add: np.sum, np.multiply: np.prod, np.minimum: np.min, np.maximum: np.max}
FUNCTIONS |= {ufunc.reduce: partial(_reduce, FUNCTIONS[own]) for ufunc, own in _FOLDS.items()}
_RUNNING = {np.add: "add", np.multiply: "mul", np.minimum: "min", np.maximum: "max"}
FUNCTIONS |= {ufunc.accumulate: partial(_accumulate, name) for ufunc, name in _RUNNING.items()}
BUILTINS: dict[Any, Implementation] = {  # of one array
    abs: FUNCTIONS[np.absolute],
    sum: _sum_of_rows,
    **{own: partial(_of_a_vector, own.__name__) for own in (min, max, any, all)},
}
_SAME_NAMES = (
    "all any argmax argmin astype clip conj conjugate cumprod cumsum diagonal dot max mean min nonzero prod ravel "
    "repeat reshape round squeeze std sum swapaxes take trace var"
)
METHODS: dict[str, Implementation] = {
    **{name: FUNCTIONS[getattr(np, name)] for name in _SAME_NAMES.split()},
    "flatten": lambda unit, a, /: reshaping.flat(unit, creation.array(unit, a)),
    "copy": creation.copy,
    "fill": _fill,
    "item": _item,
    "transpose": _transposed,
}
ATTRIBUTES: dict[str, Implementation] = {"T": shapes.transpose, "real": FUNCTIONS[np.real], "imag": FUNCTIONS[np.imag]}


def implementation(target: Any, terms: Sequence[Term]) -> Implementation | None:
    """None where `target` is no function of arrays, or is a function of real numbers and has only those."""
    if target in BUILTINS:
        return BUILTINS[target] if len(terms) == 1 and lazy.is_array(terms[0]) else None
    are_reals = all(isinstance(term, Number) and term.type.kind != "c" for term in terms)
    return None if are_reals and target in library.FUNCTIONS else FUNCTIONS.get(target)


def operate(unit: KernelUnit, name: str, *terms: Term) -> Term:
    return products.matmul(unit, *terms) if name == "matmul" else ufuncs.applied(unit, ufuncs.OPERATORS[name], terms)


def update_selected(
    unit: KernelUnit, name: str, view: ArrayView, parts: Sequence[indexing.Part], old: Term, value: Term
) -> None:
    new = operate(unit, name, old, value)
    ufuncs.require_same_kind(ufuncs.type_in_numpy(unit, new), stores.element_of(view))
    indexing.store(unit, view, parts, new)


def old_value(unit: KernelUnit, target: ArrayView) -> Lazy:
    """The left side of `a += b`. Inside a parallel loop, other items may be updating the same elements."""
    return lazy.of(unit, target, "the target", is_updated=stores.is_shared(unit, target))


def update(unit: KernelUnit, name: str, target: ArrayView, value: Term) -> None:
    old = target if name == "matmul" else old_value(unit, target)
    ufuncs.into(unit, target, lazy.of(unit, operate(unit, name, old, value)))
