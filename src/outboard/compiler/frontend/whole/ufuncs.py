"""NumPy's functions of one element at a time, and the operators that stand for them. NumPy itself gives the types."""

import cmath
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arithmetic, inlining, library
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Lazy, Number, Record, Term, as_number, real, type_of
from outboard.compiler.frontend.whole import lazy, sharing, stores
from outboard.compiler.functions import Func
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.scalars import BOOL, F16, Scalar
from outboard.compiler.mathnames import NUMPY_NAMES
from outboard.compiler.prelude import element_funcs

OPERATORS: dict[str, Any] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal, "neg": np.negative, "pos": np.positive,
    "invert": np.invert,
}  # fmt: skip
_NAMES = {ufunc: name for name, ufunc in OPERATORS.items()}
_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_ON_BOOLS: dict[Any, ops.Opcode] = {np.add: ops.OR, np.multiply: ops.AND, np.logical_xor: ops.XOR}
_ON_BOOLS |= {np.logical_and: ops.AND, np.logical_or: ops.OR}
_LOGICAL = np.logical_and, np.logical_or, np.logical_xor, np.logical_not
_ROUNDINGS = np.floor, np.ceil, np.trunc, np.rint
_LIGHT = {*OPERATORS.values(), *_LOGICAL, np.minimum, np.maximum, np.conjugate, np.square} - {np.divide, np.power}
_AS_IN_PYTHON: dict[Any, Any] = {
    **NUMPY_NAMES, **{ufunc: ufunc for ufunc in _ROUNDINGS}, np.fabs: math.fabs, np.float_power: pow,
    np.deg2rad: math.radians, np.radians: math.radians, np.rad2deg: math.degrees, np.degrees: math.degrees,
    np.nextafter: math.nextafter, np.ldexp: math.ldexp,
}  # fmt: skip
UFUNCS = {*_NAMES, *_LOGICAL, *_AS_IN_PYTHON, *element_funcs.FOR_ANY, np.conjugate}


def type_in_numpy(unit: KernelUnit, term: Term) -> Scalar:
    return term.element if isinstance(term, Lazy) else lazy.of(unit, term, "an operand").element


def as_array(unit: KernelUnit, term: Term) -> Lazy:
    """For the functions in which a Python number keeps its 64 bits, whatever it meets."""
    x = lazy.of(unit, term)
    return lazy.converted(unit, x, x.element.strong) if x.element.weak else x


def _loop_types(ufunc: Any, types: Sequence[Scalar]) -> list[Scalar]:
    given = [{"f": float, "c": complex}.get(t.kind, int) if t.weak else t.dtype for t in types]
    try:
        found = [scalars.from_dtype(dtype) for dtype in ufunc.resolve_dtypes((*given, None))]
    except TypeError:
        found = [None]
    if None in found:
        what = f"`{arithmetic.SYMBOLS[_NAMES[ufunc]]}`" if ufunc in _NAMES else f"`np.{ufunc.__name__}`"
        is_bitwise = ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
        advice = "Put each comparison in parentheses, or convert" if is_bitwise else "Convert"
        raise Refusal(f"{what} does not apply to {' and '.join(map(str, types))}", f"{advice} with `astype`.")
    return [t for t in found if t]


def applied(unit: KernelUnit, ufunc: Any, terms: Sequence[Term]) -> Lazy:
    *inputs, output = _loop_types(ufunc, [type_in_numpy(unit, term) for term in terms])
    if _NAMES.get(ufunc) in _COMPARISONS:  # which are exact for any Python int
        name = _NAMES[ufunc]
        if inputs[0] == F16:
            terms = [lazy.converted(unit, term, F16) for term in terms]
        return lazy.mapped(
            unit, ufunc, lambda x, y: real(BOOL, arithmetic.compare(unit.builder, name, x, y)), BOOL, terms
        )
    function = _on_elements(unit, ufunc, inputs[0])

    def compute(*numbers: Number) -> Number:
        found = function(*map(partial(lazy.as_type, unit), numbers, inputs))
        return lazy.as_type(unit, as_number(found, "the result"), output)

    fitting = list(map(partial(stores.storable, unit), terms, inputs))
    return lazy.mapped(
        unit,
        ufunc,
        compute,
        output,
        fitting,
        heavy=ufunc not in _LIGHT and ufunc is not np.absolute or inputs[0].kind == "c" and ufunc is np.absolute,
    )


def _inlined(unit: KernelUnit, func: Func[..., Any], *numbers: Number) -> Any:
    return inlining.inline_ours(unit, func, numbers, {})


def _on_elements(unit: KernelUnit, ufunc: Any, t: Scalar) -> Callable[..., Any]:
    if t.kind == "c" and ufunc in element_funcs.FOR_COMPLEX:
        general = partial(_inlined, unit, element_funcs.FOR_COMPLEX[ufunc])
        return partial(_complex_power, unit, general) if ufunc is np.power else general
    if ufunc is np.logical_not:
        return lambda x: real(BOOL, unit.builder.op(ops.NOT, lazy.truth_of(unit, x)))
    if ufunc in _LOGICAL or t == BOOL and ufunc in _ON_BOOLS:
        return lambda x, y: real(BOOL, unit.builder.op(_ON_BOOLS[ufunc], *(lazy.truth_of(unit, v) for v in (x, y))))
    if t.is_integer and ufunc in element_funcs.FOR_INTEGERS:
        return partial(_inlined, unit, element_funcs.FOR_INTEGERS[ufunc])
    if ufunc in _NAMES:
        name = _NAMES[ufunc]
        return (
            partial(arithmetic.binary, unit, name)
            if ufunc.nin == 2
            else lambda x: arithmetic.unary(unit.builder, name, x)
        )
    if ufunc in element_funcs.FOR_ANY:
        return partial(_inlined, unit, element_funcs.FOR_ANY[ufunc])
    if ufunc is np.conjugate or ufunc in _ROUNDINGS and t.kind in "biu":
        return partial(library.conjugate, unit)
    if t.kind == "c" and ufunc not in (np.exp, np.absolute):
        raise Refusal(f"`np.{ufunc.__name__}` of a complex number is not available in a kernel")
    return partial(library.FUNCTIONS[cmath.exp if t.kind == "c" and ufunc is np.exp else _AS_IN_PYTHON[ufunc]], unit)


def _complex_power(unit: KernelUnit, general: Callable[..., Any], base: Number, exponent: Number) -> Any:
    whole, imaginary = (Number(exponent.type.real, (part,)) for part in exponent.parts)
    if imaginary.known == 0 and whole.known is not None and abs(whole.known) <= 100 and whole.known % 1 == 0:
        return arithmetic.binary(unit, "pow", base, whole)
    return general(base, exponent)


def into(unit: KernelUnit, target: Term, result: Lazy, where: Term = NONE) -> ArrayView:
    """As `+=` and `out=` store, which may lose precision but not a kind of number."""
    if not isinstance(target, ArrayView):
        raise Refusal(f"the output must be an array in memory, not {type_of(target)}")
    require_same_kind(result.element, stores.element_of(target))
    if len(result.shape) > len(target.shape) and not result.selection:
        raise Refusal(f"the output is {type_of(target)}, and the result has {len(result.shape)} axes")
    mask = None if where == NONE else lazy.fitted(unit, lazy.of(unit, where, "`where`"), target.shape)
    stores.assign(unit, target, lazy.fitted(unit, lazy.of(unit, result), target.shape) if mask else result, mask)
    return target


def require_same_kind(result: Scalar, target: Scalar) -> None:
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise Refusal(f"NumPy does not put a result of {result} into an array of {target}", "Convert with `astype`.")


def call(ufunc: Any, unit: KernelUnit, *terms: Term, out: Term = NONE, where: Term = NONE) -> Term:
    if len(terms) not in (ufunc.nin, ufunc.nin + 1):
        raise Refusal(f"wrong arguments for `np.{ufunc.__name__}`: it takes {ufunc.nin}")
    result, (target,) = applied(unit, ufunc, terms[: ufunc.nin]), terms[ufunc.nin :] or [out]
    target = target.items[0] if isinstance(target, Record) and len(target.items) == 1 else target
    target = stores.in_memory(unit, target) if isinstance(target, Lazy) else target
    if where != NONE and not isinstance(target, ArrayView):
        raise Refusal(f"`where` needs an `out`, or `np.{ufunc.__name__}` would leave elements without a value")
    return result if target == NONE else into(unit, target, result, where)


def outer(ufunc: Any, unit: KernelUnit, a: Term, b: Term, /) -> Lazy:
    x, y = (as_array(unit, term) for term in (a, b))
    return applied(unit, ufunc, [lazy.permuted(x, [*range(len(x.shape)), *[None] * len(y.shape)]), y])


def where(unit: KernelUnit, condition: Term, x: Term, y: Term, /) -> Lazy:
    t = scalars.promote(type_in_numpy(unit, x), type_in_numpy(unit, y)).strong

    def choose(test: Number, yes: Number, no: Number) -> Number:
        sides = (lazy.as_type(unit, side, t) for side in (yes, no))
        return lazy.selected(unit.builder, lazy.truth_of(unit, test), *sides)

    return lazy.mapped(unit, np.where, choose, t, [condition, x, y])


def clip(
    unit: KernelUnit,
    a: Term,
    a_min: Term = NONE,
    a_max: Term = NONE,
    out: Term = NONE,
    *,
    min: Term = NONE,
    max: Term = NONE,
) -> Term:
    """A Python int beyond the array's type bounds nothing."""
    result = lazy.converted(unit, a, type_in_numpy(unit, a).strong)
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in (bound for bound in bounds if bound != NONE):
            if isinstance(bound, Number) and bound.type.weak and bound.type.is_integer and result.element.is_integer:
                bound = arithmetic.saturate(unit.builder, bound, result.element)
            result = applied(unit, ufunc, [result, bound])
    return result if out == NONE else into(unit, out, result)


def part(which: int, unit: KernelUnit, z: Term, /) -> Term:
    """The real part, or the imaginary one. That of an array in memory is a view of it."""
    t, z = type_in_numpy(unit, z).strong, sharing.in_memory(unit, z)
    if isinstance(z, ArrayView) and (t.kind == "c" or not which):
        return z.component(which) if t.kind == "c" else z

    def take(number: Number) -> Number:
        return real(number.type.real, (*number.parts, lazy.zero(t).operand)[which])

    return lazy.mapped(unit, ("part", which), take, t.real, [z])
