"""Machine arithmetic on Python and NumPy numbers. NumPy does the work; this only closes the gaps between the two."""

import cmath
import ctypes
import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from outboard.compiler import constants, structs
from outboard.compiler.constants import Huge
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import BOOL, F16, F64, INT, U64, Scalar
from outboard.compiler.mathnames import BINARY, NUMPY_NAMES, UNARY
from outboard.compiler.structs import as_number

_BITWISE = (operator.and_, operator.or_, operator.xor)
_NEVER_RAISING = (operator.add, operator.sub, operator.mul)
_FLOATS = (float, np.float64, np.float32)
_IMPRECISE = {"cbrt": "cbrtl", "erfc": "erfcl", "gamma": "tgammal", "lgamma": "lgammal"}  # Python's miss 4 ulp


def type_of(value: Any) -> Scalar:
    return scalars.type_of_number(value) or INT


def _in_numpy(value: Any, t: Scalar) -> Any:
    return value if type(value) is t.dtype.type else t.dtype.type(as_number(value, t.strong))


def _result(value: Any, t: Scalar) -> Any:
    return value.item() if t.weak or t == BOOL else value


def _parts(value: Any, t: Scalar) -> tuple[Any, Any]:
    number = _in_numpy(value, t)
    return number.real, number.imag


class Literal(int):
    """A Python int made only of literals and captured constants. Unlike another, it may take a narrower type."""

    __slots__ = ()


_INTS, _CONSTANTS = (int, Literal), (Literal, Huge)
_UNSIGNED = (operator.and_, operator.floordiv, operator.mod, operator.rshift)


def _exact(x: Any) -> int:
    return int(getattr(x, "exact", x))


def _constant(value: int | Huge) -> Any:
    return value if isinstance(value, Huge) else Literal(value)


def _would_wrap(x: Any, other: Any) -> bool:
    t = type_of(other)
    return type(x) in _INTS and t.is_integer and t.bits < 64 and not (type(x) is Literal and structs.fits(x, t))


def _met(x: Any, y: Any) -> tuple[Any, Any]:
    return (x, np.int64(y)) if _would_wrap(x, y) else (np.int64(x), y) if _would_wrap(y, x) else (x, y)


def _fitted(x: int, like: Any) -> Any:
    if not structs.fits(x, type_of(like)):
        raise OverflowError(f"the Python integer {x} is out of bounds for {type_of(like)}")
    return type(like)(x)


def binary(function: Callable[[Any, Any], Any], x: Any, y: Any, augmented: bool = False) -> Any:
    if type(x) in _FLOATS and type(y) in _FLOATS and function in _NEVER_RAISING:  # the common cases, quickly
        return function(x, y)
    if type(x) in _CONSTANTS and type(y) in _CONSTANTS:
        if (exact := constants.folded(function.__name__.strip("_"), _exact(x), _exact(y))) is not None:
            return _constant(exact)
    x, y = (float(v) if type(v) is Huge else v for v in (x, y))
    if (
        function in _UNSIGNED
        and type(x) in _INTS
        and type(y) in _INTS
        and max(x, y * (function is not operator.rshift)) >= 2**63
    ):
        x, y = (np.uint64(v) if v >= 2**63 else v for v in (x, y))
        made = binary(function, x, y)
        return (
            made
            if function is operator.and_ and not any(type(v) is Literal and v >= 0 for v in (x, y))
            else as_number(made, INT)
        )
    if type(x) in _INTS and type(y) in _INTS and (function in _NEVER_RAISING or function in _BITWISE):
        made = (function(x, y) + 2**63) % 2**64 - 2**63
    elif scalars.type_of_number(x) is None or scalars.type_of_number(y) is None:
        return function(x, y)
    elif type(y) is int and _would_wrap(y, x) and (function in _BITWISE or (augmented and function in _NEVER_RAISING)):
        made = _binary(function, x, _fitted(y, x))
    elif type(x) is int and _would_wrap(x, y) and function in _BITWISE:
        made = _binary(function, _fitted(x, y), y)
    elif function in (operator.lshift, operator.rshift) and _would_wrap(y, x):
        made = _binary(function, x, as_number(min(max(y, -1), type_of(x).bits), type_of(x)))
    else:
        made = _binary(function, *_met(x, float(y) if function is operator.pow and type(y) is Literal and y < 0 else y))
    return Literal(made) if type(x) is type(y) is Literal and type(made) is int else made


def _binary(function: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
    left, right = type_of(x), type_of(y)
    t = scalars.promote(left, right)
    if (t == BOOL and function not in _BITWISE) or t == scalars.BIG_INT:
        t = INT
    if function is operator.truediv:
        t = scalars.floating(t)
    if t.is_integer and function is operator.pow:
        if y < 0:
            raise ValueError("an integer cannot be raised to a negative power; make the base a float")
        return as_number(pow(int(x), int(y), 2**64), t)
    if left.kind != "c" == right.kind and function is operator.mul:
        return _binary(function, y, x)
    if left.kind == "c" != right.kind and function in (operator.mul, operator.truediv):  # each part on its own
        return as_number(complex(*(function(part, _in_numpy(y, t.real)) for part in _parts(x, t))), t)
    is_pythons = function is operator.truediv and t.weak and "f" not in (left.kind, right.kind) and t.kind == "f"
    if t == U64 and function in (operator.floordiv, operator.mod) and min(x, y) < 0:
        raise OverflowError(f"the Python integer {min(x, y)} is out of bounds for uint64")
    x, y = _in_numpy(x, t), _in_numpy(y, t)
    if (is_pythons or (t.is_integer and function in (operator.floordiv, operator.mod))) and y == 0:
        raise ZeroDivisionError("integer division by zero")
    return _result(function(x, y), t)


def unary(function: Callable[[Any], Any], x: Any) -> Any:
    if type(x) in _CONSTANTS and function is not abs:
        return _constant(constants.held(function(_exact(x))))
    t = scalars.type_of_number(x)
    if t is None:
        return function(x)
    t = INT if (t == BOOL and function is not operator.invert) or t == scalars.BIG_INT else t
    return _result(function(_in_numpy(x, t)), t)


def _floats(*values: Any) -> tuple[Scalar, list[float]]:
    t = scalars.floating(reduce(scalars.promote, map(type_of, values)))
    return t, [float(as_number(value, t)) for value in values]


def _real_function(name: str, *values: Any) -> Any:
    """In double precision, then rounded."""
    t, arguments = _floats(*values)
    try:
        return as_number((_in_long_double(name) if name in _IMPRECISE else getattr(math, name))(*arguments), t)
    except (ValueError, OverflowError):
        return as_number(math.nan if name == "remainder" else getattr(np, name)(*arguments), t)


@cache
def _in_long_double(name: str) -> Callable[..., float]:
    return ctypes.CFUNCTYPE(ctypes.c_longdouble, ctypes.c_longdouble)((_IMPRECISE[name], ctypes.CDLL("libm.so.6")))


def _in_own_precision(function: Callable[..., Any], *values: Any) -> Any:
    t, arguments = _floats(*values)
    return _result(function(*(_in_numpy(x, t) for x in arguments)), t)


def _log(x: Any, *base: Any) -> Any:
    t, arguments = _floats(x, *base)
    logarithms = [_real_function("log", as_number(value, t)) for value in arguments]
    return binary(operator.truediv, *logarithms) if base else logarithms[0]


def _to_whole(function: Callable[[Any], Any], x: Any = 0) -> Any:
    """A result that no 64-bit integer holds stays a float."""
    if type_of(x).kind != "f":
        return as_number(x, INT)
    whole = float(function(x))
    return int(whole) if abs(whole) < 2**63 else whole


def _extremum(prefers: Callable[[Any, Any], Any], *values: Any) -> Any:
    def better(x: Any, y: Any) -> Any:
        if isinstance(x, tuple):
            x, y = zip(*map(_met, x, y), strict=True)
            types = [scalars.promote(type_of(a), type_of(b)) for a, b in zip(x, y, strict=True)]
            x, y = (tuple(map(as_number, items, types)) for items in (x, y))
            old, new = next(((a, b) for a, b in zip(x, y, strict=True) if a != b and (a == a or b == b)), (0, 0))
            return y if prefers(new, old) or new != new else x
        t = scalars.promote(*map(type_of, _met(x, y)))
        if prefers is operator.lt and t == U64 and any(type(v) is int or v < 0 for v in (x, y)):
            t = INT
        x, y = (as_number(min(max(int(v), t.limits[0]), t.limits[1]) if t.is_integer else v, t) for v in (x, y))
        return y if prefers(y, x) or y != y else x

    return reduce(better, values if len(values) > 1 else values[0])


def _complex(re: Any, *im: Any) -> Any:
    if not im:
        return complex(re)
    t, parts = _floats(re, *im)
    return as_number(complex(*parts), scalars.promote(t, scalars.COMPLEX))


def _complex_exp(z: Any) -> Any:
    t = scalars.promote(scalars.floating(type_of(z)), scalars.COMPLEX)
    return as_number(np.exp(np.complex128(z)), t)


def _as_ufunc(function: Callable[..., Any], *values: Any) -> Any:
    result = function(*values)
    return as_number(result, type_of(result).strong)


def _construct(t: Scalar, x: Any = 0) -> Any:
    return np.float32(as_number(x, t)) if t == F16 else as_number(x, t)


def substitutes() -> dict[Any, Callable[..., Any]]:
    """For each function that kernels may call and that Python defines otherwise, its machine version."""
    table: dict[Any, Callable[..., Any]] = {
        **{getattr(math, name): partial(_real_function, name) for name in (*UNARY, *BINARY, "fabs", "hypot", "pow")},
        **{getattr(math, name): partial(_to_whole, getattr(np, name)) for name in ("floor", "ceil", "trunc")},
        **{getattr(math, name): getattr(math, name) for name in ("isnan", "isinf", "isfinite")},
        **{f: partial(_as_ufunc, partial(_in_own_precision, f)) for f in (np.floor, np.ceil, np.trunc, np.rint)},
        **{cls: partial(_construct, t) for cls in set(np.sctypeDict.values()) if (t := scalars.named_by(cls))},
        math.log: _log,
        math.nextafter: partial(_in_own_precision, np.nextafter),
        math.degrees: lambda x: _in_own_precision(lambda y: y * (180 / math.pi), x),
        math.radians: lambda x: _in_own_precision(lambda y: y * (math.pi / 180), x),
        math.ldexp: lambda x, n: _in_own_precision(lambda y: np.ldexp(y, max(-9999, min(int(n), 9999))), x),
        cmath.exp: _complex_exp,
        abs: partial(unary, abs),
        complex: _complex,
        divmod: lambda x, y: (binary(operator.floordiv, x, y), binary(operator.mod, x, y)),
        float: lambda x=0: float(as_number(x, F64)),
        int: partial(_to_whole, np.trunc),
        max: partial(_extremum, operator.gt),
        min: partial(_extremum, operator.lt),
        pow: partial(binary, operator.pow),
        round: partial(_to_whole, np.rint),
        sum: lambda values, start=Literal(0): reduce(partial(binary, operator.add), values, start),  # noqa: B008
        math.prod: lambda values, start=Literal(1): reduce(partial(binary, operator.mul), values, start),  # noqa: B008
    }
    return table | {ufunc: partial(_as_ufunc, table[function]) for ufunc, function in NUMPY_NAMES.items()}
