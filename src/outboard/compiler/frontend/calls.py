"""Calls: what each kind of callee does, building structs, and the operators that structs define."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial, reduce
from pathlib import Path
from types import MethodType, UnionType
from typing import Any, TypeVar

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend import arithmetic, arrays, inlining, library, walk
from outboard.compiler.frontend.annotations import conform
from outboard.compiler.frontend.conversions import truth
from outboard.compiler.frontend.layouts import SHORT_IN_AN_ITEM
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    ArrayView,
    Lazy,
    Number,
    Record,
    Term,
    Value,
    as_variable,
    items_in,
    lift,
    real,
    type_of,
)
from outboard.compiler.frontend.whole import lazy, table
from outboard.compiler.functions import Func, Routine
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.scalars import BOOL
from outboard.compiler.prelude.array_funcs import ARRAY_FUNCS
from outboard.compiler.prelude.fixed_funcs import for_fixed
from outboard.compiler.prelude.math_funcs import MATH_FUNCS
from outboard.compiler.prelude.matrix_funcs import MATRIX_FUNCS

T = TypeVar("T")
_INSTEAD = {
    "random": "Draw with `ob.random` in an `ob.parallel` loop, or pass an array of draws as an argument.",
    "sort": "Use `np.sort` or `np.argsort`. docs/language.md and docs/numpy.md list the rest.",
    "partition": "Use `np.sort` or `np.argsort`.",
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_PACKAGE = f"{Path(__file__).parents[2]}/"
_signature = lru_cache(maxsize=1024)(inspect.signature)


def call(unit: KernelUnit, callee: Value, name: str, terms: Sequence[Term], named: Mapping[str, Term]) -> Term:
    """`name` is the callee as the user wrote it."""
    target = callee.value if isinstance(callee, Static) else None
    if type(target) is Func:
        return inlining.inline_deferred(unit, target._definition, terms, named)
    if not named and (small := for_fixed(target, [getattr(term, "cls", None) for term in terms])):
        return _call_ours(unit, small, name, terms, named)
    if isinstance(target, type) and issubclass(target, np.generic) and len(terms) == 1 and lazy.is_array(terms[0]):
        return table.FUNCTIONS[np.astype](unit, terms[0], callee)
    of_one_matrix = MATRIX_FUNCS.get(target) if target in MATRIX_FUNCS and _suits_loops(unit, terms) else None
    if not of_one_matrix and (of_arrays := table.implementation(target, [*terms, *named.values()])):
        return applied(unit, of_arrays, name, terms, named)
    if ours := of_one_matrix or MATH_FUNCS.get(target) or ARRAY_FUNCS.get(target):
        return _call_ours(unit, ours, name, terms, named)
    keywords = {key: walk.forced(term, unit) for key, term in named.items()}
    return _call_on_values(unit, callee, name, [walk.forced(term, unit) for term in terms], keywords)


def _suits_loops(unit: KernelUnit, terms: Sequence[Term]) -> bool:
    """Whether a call of `np.linalg` has no library at hand, or has less work than calling one."""
    shapes = [term.shape for term in terms if isinstance(term, ArrayView | Lazy)]
    if unit.level != "kernel" or not shapes:
        return bool(shapes)
    if unit.target.lanes_are_threads or len(shapes) < len(terms) or len(shapes[0]) != 2 or len(shapes[-1]) > 2:
        return False
    for extent in (extents := [extent for shape in shapes for extent in shape]):
        unit.layouts.wish_constant(extent, in_item=True)
    return all(lazy.is_small([extent], SHORT_IN_AN_ITEM) for extent in extents)


def _call_ours(
    unit: KernelUnit, ours: Func[..., Any], name: str, terms: Sequence[Term], named: Mapping[str, Term]
) -> Value:
    try:
        return as_variable(walk.forced(inlining.inline_ours(unit, ours, terms, named), unit))
    except Refusal as refusal:  # the fault is in the user's call, not in our text
        raise Refusal(f"`{name}` cannot take these arguments: {refusal.reason}") from None


def applied(
    unit: KernelUnit, implementation: Callable[..., T], name: str, terms: Sequence[Term], named: Mapping[str, Term]
) -> T:
    try:
        _signature(implementation).bind(unit, *terms, **named)
    except TypeError as error:
        raise Refusal(f"wrong arguments for `{name}` in a kernel: {error}") from None
    return implementation(unit, *terms, **named)


def _call_on_values(
    unit: KernelUnit, callee: Value, name: str, args: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if method := inlining.method_of(unit, callee, "__call__"):
        return inlining.inline(unit, method, [callee, *args], keywords)
    if not isinstance(callee, Static):
        raise Refusal(f"`{name}` is {type_of(callee)}, which cannot be called")
    target = callee.value
    if isinstance(target, MethodType) and isinstance(target.__func__, Func):
        receiver = target.__self__
        bound = receiver if isinstance(receiver, Record) else lift(receiver, name)
        return inlining.inline(unit, target.__func__._definition, [bound, *args], keywords)
    if isinstance(target, Routine) and unit.library_call is None:
        return _call_routine(unit, target, name, args, keywords)
    if isinstance(target, Func):
        return inlining.inline(unit, target._definition, args, keywords)
    if structs.is_struct(target):
        return _construct(unit, target, args, keywords)
    if (
        target in (abs, bool, len)
        and len(args) == 1
        and (method := inlining.method_of(unit, args[0], f"__{target.__name__}__"))
    ):
        return inlining.inline(unit, method, args, keywords)
    implementation = _OWN.get(target) or library.FUNCTIONS.get(target)
    if implementation is None and isinstance(target, type) and (t := scalars.named_by(target)):
        implementation = _constructor(t)
    if implementation is None:
        raise _not_callable(target, name)
    if len(args) != getattr(target, "nin", len(args)):
        raise Refusal(f"wrong arguments for `{name}`: it takes {target.nin}")
    return applied(unit, implementation, name, args, keywords)


def _call_routine(
    unit: KernelUnit, target: Routine[..., Any], name: str, args: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    """Errors name the user's call, not a line of ours."""
    if unit.level != "teams":
        advice = "Call it from the host, or inside `ob.teams` and outside any `ob.lanes` loop."
        raise Refusal(f"`{name}` is work for a whole team", advice)
    unit.library_call = unit.builder.place
    try:
        return inlining.inline(unit, target._definition, args, keywords)
    except Refusal as refusal:
        if refusal.place and not refusal.place.filename.startswith(_PACKAGE):
            raise
        raise Refusal(f"`{name}` cannot take these arguments: {refusal.reason}", refusal.advice) from None
    finally:
        unit.library_call = None


@cache
def _constructor(t: scalars.Scalar) -> library.Implementation:
    return partial(library.construct, t)


def is_missing_from_numpy(callee: Value) -> bool:
    target = getattr(callee, "value", None)
    module = getattr(target, "__module__", None) or type(getattr(target, "__self__", target)).__module__
    is_known = any(target in own for own in (table.FUNCTIONS, ARRAY_FUNCS, library.FUNCTIONS)) or for_fixed(
        target, [Fixed]
    )
    return module.startswith(("numpy", "scipy")) and not (is_known or isinstance(target, type | np.dtype))


def _not_callable(target: Any, name: str) -> Refusal:
    if target is breakpoint:
        return Refusal(f"`{name}` works only on the debug device", 'Put the arrays on `ob.device("debug")`.')
    if hasattr(target, "_definition"):
        return Refusal(f"`{name}` is a kernel, and a kernel cannot launch another", "Make it an `@ob.func`.")
    if inspect.isfunction(target) and not target.__module__.startswith(("numpy", "scipy")):
        return Refusal(f"`{name}` is a plain Python function", "Decorate it with `@ob.func`.")
    advice = next(
        (text for word, text in _INSTEAD.items() if word in name),
        "docs/language.md and docs/numpy.md list those that are.",
    )
    return Refusal(f"`{name}` is not available in a kernel", advice)


def _construct(unit: KernelUnit, cls: type, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    try:
        given = _signature(cls).bind(*args, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"wrong arguments for `{cls.__name__}`: {error}") from None
    items = []
    for field in dataclasses.fields(cls):
        if field.name not in given:
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            given[field.name] = as_variable(lift(default, field.name))
        annotation = structs.fields(cls)[field.name]
        items.append(conform(unit, given[field.name], annotation, f"`{cls.__name__}.{field.name}`", is_field=True))
    return Record(cls, tuple(items))


def _replace(unit: KernelUnit, value: Value, /, **changes: Value) -> Value:
    if not isinstance(value, Record) or value.is_sequence:
        raise Refusal(f"`ob.replace` needs a struct, not {type_of(value)}")
    return _construct(unit, value.cls, (), dict(zip(structs.fields(value.cls), value.items, strict=True)) | changes)


def _fold(name: str, identity: int, unit: KernelUnit, values: Value, /, start: Value | None = None) -> Value:
    return reduce(partial(operate, unit, name), items_in(values), lift(identity, name) if start is None else start)


def fixed(unit: KernelUnit, items: Value, /) -> Value:
    for extent in items.shape if isinstance(items, ArrayView) else ():
        unit.layouts.wish_constant(extent, in_item=True)
    if not isinstance(made := arrays.as_fixed(unit, items), Record) or made.cls is not Fixed or not made.items:
        raise Refusal(f"an `ob.Fixed` cannot be made of {type_of(items)}", "Give it a tuple of numbers, or of tuples.")
    return made


_OWN: dict[Any, library.Implementation] = {
    Fixed: fixed,
    structs.replace: _replace,
    sum: partial(_fold, "add", 0),
    math.prod: partial(_fold, "mul", 1),
}


def operate_deferred(unit: KernelUnit, name: str, x: Term, y: Term) -> Term:
    if _is_for_arrays(x, y):
        return table.operate(unit, name, x, y)
    return operate(unit, name, walk.forced(x, unit), walk.forced(y, unit))


def _is_class(value: Static) -> bool:
    return isinstance(value.value, type | UnionType)


def _is_for_arrays(*terms: Term) -> bool:
    return any(map(lazy.is_array, terms)) and not any(isinstance(t, Record) and not t.is_sequence for t in terms)


def operate(unit: KernelUnit, name: str, x: Value, y: Value, augmented: bool = False, keeps_type: bool = True) -> Value:
    """A binary operator or a comparison, on any two values. `augmented` is for `+=` and its like, which on a variable
    `keeps_type`; an element is converted when it is stored."""
    b = unit.builder
    if augmented and (method := inlining.method_of(unit, x, f"__i{name}__")):
        return inlining.inline(unit, method, [x, y], {})
    if isinstance(x, Number) and isinstance(y, Number):
        if name in _MIRRORED:
            return real(BOOL, arithmetic.compare(b, name, x, y))
        return arithmetic.binary(unit, name, x, y, augmented and keeps_type)
    if _is_for_arrays(x, y):
        return walk.forced(table.operate(unit, name, x, y), unit)
    for own, other, spelt in ((x, y, f"__{name}__"), (y, x, f"__{_MIRRORED.get(name, 'r' + name)}__")):
        if method := inlining.method_of(unit, own, spelt):
            if getattr(own, "cls", None) is not Fixed:
                return inlining.inline(unit, method, [own, other], {})
            try:
                return _call_ours(unit, vars(Fixed)[spelt], spelt, [own, other], {})
            except Refusal:
                break
    if isinstance(x, Record) and isinstance(y, Record) and x.cls == y.cls:
        if name == "add" and x.cls is tuple:
            return Record(tuple, x.items + y.items)
        if name in ("eq", "ne") and len(x.items) != len(y.items):
            return lift(name == "ne", name)
        if name in ("eq", "ne"):
            if name == "ne" and inlining.method_of(unit, x, "__eq__"):
                return real(BOOL, b.op(ops.NOT, truth(b, operate(unit, "eq", x, y))))
            flags = Record(tuple, tuple(operate(unit, name, *pair) for pair in zip(x.items, y.items, strict=True)))
            return library.FUNCTIONS[all if name == "eq" else any](unit, flags)
    if isinstance(x, Static) and isinstance(y, Static) and name in ("eq", "ne"):
        return lift(bool(x.value == y.value) == (name == "eq"), name)
    if isinstance(x, Static) and isinstance(y, Static) and name == "or" and all(map(_is_class, (x, y))):
        return Static(x.value | y.value)
    advice = ""
    if any(isinstance(value, Record) and not value.is_sequence for value in (x, y)):
        advice = f"Give the struct a method `__{name}__`."
    if method:
        advice = "Their shapes must match."
    raise Refusal(f"`{arithmetic.SYMBOLS[name]}` does not apply to {type_of(x)} and {type_of(y)}", advice)
