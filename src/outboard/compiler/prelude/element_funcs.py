"""NumPy's ufuncs that no machine has, for one element, written in the language. The result is converted afterwards."""

import cmath
import math
from typing import Any

import numpy as np

from outboard.compiler.functions import Func, func
from outboard.compiler.prelude import math_funcs


@func
def square(x: Any) -> Any:
    return x * x


@func
def reciprocal(x: Any) -> Any:
    return 1 / x


@func
def sign(x: Any) -> Any:
    return x if x != x else (x > 0) - (x < 0)


@func
def signbit(x: Any) -> bool:
    return math.copysign(1, x) < 0


@func
def fmin(x: Any, y: Any) -> Any:
    return y if y < x or x != x else x


@func
def fmax(x: Any, y: Any) -> Any:
    return y if y > x or x != x else x


@func
def floor_divide(x: Any, y: Any) -> Any:
    """As in NumPy, a divisor of 0 gives 0."""
    return x // (y | (y == 0)) * (y != 0)


@func
def remainder(x: Any, y: Any) -> Any:
    return x % (y | (y == 0))


@func
def fmod(x: Any, y: Any) -> Any:
    if isinstance(x, np.floating):
        return math.fmod(x, y)
    rest = remainder(x, y)
    return rest - y if rest != 0 and (x < 0) != (y < 0) else rest


@func
def heaviside(x: Any, at_zero: Any) -> Any:
    return x if x != x else at_zero if x == 0 else x > 0


@func
def logaddexp(x: Any, y: Any) -> Any:
    return x + math.log(2) if x == y else max(x, y) + math.log1p(math.exp(-abs(x - y)))


@func
def sinh(z: Any) -> Any:
    return complex(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


@func
def cosh(z: Any) -> Any:
    return complex(math.cosh(z.real) * math.cos(z.imag), math.sinh(z.real) * math.sin(z.imag))


@func
def tanh(z: Any) -> Any:
    """Kahan's form, which neither cancels nor overflows."""
    if abs(z.real) > 22:
        return complex(math.copysign(1, z.real), 2 * math.sin(2 * z.imag) * math.exp(-2 * abs(z.real)))
    t, s = math.tan(z.imag), math.sinh(z.real)
    stretch = 1 + t * t
    return complex(stretch * math.sqrt(1 + s * s) * s, t) / (1 + stretch * s * s)


@func
def _turned(function: Any, z: Any) -> Any:
    """−i f(iz)"""
    w = function(complex(-z.imag, z.real))
    return complex(w.imag, -w.real)


@func
def sin(z: Any) -> Any:
    return _turned(sinh, z)


@func
def tan(z: Any) -> Any:
    return _turned(tanh, z)


@func
def cos(z: Any) -> Any:
    return cosh(complex(-z.imag, z.real))


@func
def power(z: Any, exponent: Any) -> Any:
    """A small whole exponent is multiplied out, as NumPy does."""
    n = exponent.real
    if exponent.imag == 0 and abs(n) < 100 and n == math.floor(n):
        product, rest = complex(1), abs(int(n))
        while rest:
            product, z, rest = product * z if rest & 1 else product, z * z, rest >> 1
        return 1 / product if n < 0 else product
    return z if z == 0 and n > 0 else cmath.exp(exponent * cmath.log(z))


@func
def direction(z: Any) -> Any:
    return z / abs(z) if z != 0 else z


@func
def log10(z: Any) -> Any:
    return cmath.log(z) / math.log(10)


@func
def log2(z: Any) -> Any:
    return cmath.log(z) / math.log(2)


@func
def isnan(z: Any) -> bool:
    return bool(z != z)


@func
def isinf(z: Any) -> bool:
    return math.isinf(z.real) or math.isinf(z.imag)


@func
def isfinite(z: Any) -> bool:
    return math.isfinite(z.real) and math.isfinite(z.imag)


def _by_ufunc(*funcs: Func[..., Any]) -> dict[Any, Func[..., Any]]:
    return {getattr(np, own._definition.name): own for own in funcs}


FOR_ANY = _by_ufunc(square, reciprocal, sign, signbit, fmin, fmax, fmod, heaviside, logaddexp)
FOR_INTEGERS = _by_ufunc(floor_divide, remainder)
FOR_COMPLEX = _by_ufunc(sin, cos, tan, sinh, cosh, tanh, power, log10, log2, isnan, isinf, isfinite)
FOR_COMPLEX |= _by_ufunc(math_funcs.sqrt, math_funcs.log) | {np.sign: direction}
