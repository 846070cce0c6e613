"""Computes an array expression into memory, with NumPy's result where the two overlap."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arithmetic, arrays, walk
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    ArrayView,
    Lazy,
    Number,
    ReadArray,
    Term,
    Value,
    operands,
    rebuild,
    type_of,
)
from outboard.compiler.frontend.whole import lazy, loops, overlap, sharing, temporaries
from outboard.compiler.frontend.whole.lazy import FALSE, TRUE
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import Scalar


@walk.forced.register
def computed(x: Lazy, unit: KernelUnit, is_rare: bool = False) -> Value:
    """A new array, in the order of those that it is made from; or a number, if it has no axes."""
    if isinstance(held := sharing.in_memory(unit, x), ArrayView):
        return held
    (x,) = sharing.settled(unit, lazy.of(unit, x))
    for source in x.sources:
        source.is_updated = False
    if not x.shape:
        return lazy.as_type(unit, x.at(()), x.element.strong)
    _fill(unit, made := temporaries.like(unit, x, x.element.strong), x, is_rare=is_rare)
    return made


def in_memory(unit: KernelUnit, term: Term, role: str = "the argument") -> ArrayView:
    x = lazy.of(unit, term, role)
    if not isinstance(found := term if isinstance(term, ArrayView) else computed(x, unit), ArrayView):
        raise Refusal(f"{role} must be an array, not {type_of(found)}")
    return found


def element_of(target: ArrayView) -> Scalar:
    if not isinstance(target.element, Scalar):
        raise Refusal(f"this is {type_of(target)}, not one element", "Store one struct at a time, in a loop.")
    return target.element


def storable(unit: KernelUnit, value: Term, t: Scalar) -> Term:
    """As in NumPy, a Python int must fit."""
    if isinstance(value, Number) and value.type.is_integer and t.is_integer:
        return arithmetic.fit(unit, value, t, f"the Python integer {{0}} is out of bounds for {t}")
    return value


def assign(unit: KernelUnit, target: ArrayView, value: Term, mask: Lazy | None = None, is_rare: bool = False) -> None:
    """Only where `mask` holds, if there is one. It has the target's shape."""
    b, value = unit.builder, storable(unit, value, element_of(target))
    x = (
        value
        if mask and isinstance(value, Lazy)
        else lazy.fitted(unit, lazy.of(unit, value, "the value"), target.shape)
    )
    x, *masks = sharing.settled(unit, x, *filter(None, [mask]))
    mask = masks[0] if masks else None
    sources = (*x.sources, *(mask.sources if mask else ()))
    risks = {source: risk for source in sources if (risk := overlap.risk(unit, target, source)) != FALSE}
    if unit.level == "kernel":  # a row that a whole matrix is computed from is cheaper to set aside than the result
        for source in [source for source in risks if lazy.rank(source.view.shape) < lazy.rank(target.shape)]:
            source.view = replaced_if(unit, risks.pop(source), source.view, partial(_rare_copy, unit, source.view))

    def by_way_of_a_copy() -> None:
        is_rare = risk != TRUE and not any(overlap.is_likely(target, source.view) for source in risks)
        flags = mask and lazy.of(unit, computed(mask, unit, is_rare))
        _fill(unit, values := temporaries.like(unit, lazy.of(unit, target), x.element.strong), x, flags, is_rare)
        _fill(unit, target, lazy.of(unit, values), flags, is_rare)

    risk = lazy.any_of(b, list(risks.values()))
    is_update = any(source.is_updated for source in x.sources)

    def from_copies() -> None:
        with set_aside(unit, list(risks)):
            _fill(unit, target, x, mask)

    unit.builder.either(
        risk, from_copies if is_update else by_way_of_a_copy, lambda: _fill(unit, target, x, mask, is_rare)
    )


def is_shared(unit: KernelUnit, target: ArrayView) -> bool:
    """Whether other items may be updating the same elements."""
    return unit.level != "kernel" and not target.private


@contextmanager
def set_aside(unit: KernelUnit, sources: Sequence[ReadArray]) -> Iterator[None]:
    """Meanwhile they read copies."""
    views = [source.view for source in sources]
    for source in sources:
        source.view = in_memory(unit, lazy.of(unit, source.view))
    yield
    for source, view in zip(sources, views, strict=True):
        source.view = view


def store_element(unit: KernelUnit, target: ArrayView, at: Sequence[Operand], x: Lazy, own: Sequence[Operand]) -> None:
    """An update reads the element and writes it back, which other items must not come between."""
    updated = [source for source in x.sources if source.is_updated]
    number = ir.next_serial() * bool(updated)
    for source in updated:
        source.update = number
    arrays.store(unit.builder, lazy.element_at(unit, target, at), x.at(own), update=number)


def replaced_if(unit: KernelUnit, condition: Operand, view: ArrayView, make: Callable[[], ArrayView]) -> ArrayView:
    """`view`, or another array of its shape."""
    b = unit.builder
    chosen = b.variables("array", operands(view))
    with b.when(condition):
        b.assign(chosen, operands(make()))
    found = rebuild(view, (b.read(variable) for variable in chosen))
    assert isinstance(found, ArrayView)
    return replace(found, shape=view.shape)


def _rare_copy(unit: KernelUnit, view: ArrayView) -> ArrayView:
    _fill(unit, made := temporaries.allocate(unit, view.shape, element_of(view)), lazy.of(unit, view), is_rare=True)
    return made


def _fill(unit: KernelUnit, target: ArrayView, x: Lazy, mask: Lazy | None = None, is_rare: bool = False) -> None:
    def store(indices: Sequence[Operand]) -> None:
        store_element(unit, target, indices, x, indices)

    def store_if_selected(indices: Sequence[Operand]) -> None:
        assert mask is not None
        with unit.builder.when(lazy.truth_of(unit, mask.at(indices))):
            store(indices)

    strided = [2 * lazy.is_strided(target, axis) + cost for axis, cost in enumerate(x.strided)]
    parts = [lazy.of(unit, target), x, *filter(None, [mask])]
    loops.over(unit, target.shape, store_if_selected if mask else store, parts, strided, is_rare=is_rare)
