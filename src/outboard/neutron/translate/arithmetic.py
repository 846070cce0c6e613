"""C's conversions and operators on numbers. What is known is worked out here, and the rest is written."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from outboard.neutron.translate.datatypes import BOOL, FLOAT, INT, CScalar, common, promoted
from outboard.neutron.translate.refusals import Carried, Untranslatable
from outboard.neutron.translate.residual import Writer
from outboard.neutron.translate.values import ONE, ZERO, Data, Kind, Known, Name, Number, Poison, Value

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _quotient(a: int, b: int) -> int:
    return abs(a) // max(abs(b), 1) * (1 if (a < 0) == (b < 0) else -1)


_ON_BOTH: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ON_REALS = _ON_BOTH | {"/": lambda a, b: float(np.float64(a) / b)}
_ON_WHOLES = _ON_BOTH | {
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> (b & 63),
}


def kind_of(scalar: CScalar) -> Kind:
    return "real" if scalar.is_real else "whole"


def usable(data: Data) -> Data:
    if isinstance(data, Poison):
        raise (Carried if data.is_carried else Untranslatable)(data.reason)
    return data


def number(data: Data) -> Number:
    if not isinstance(found := usable(data), Known | Name):
        raise Untranslatable("uses an address as a number")
    return found


def widened(out: Writer, data: Number) -> Number:
    """A truth as 0 or 1."""
    return out.let("whole", "1 if {0} else 0", data) if isinstance(data, Name) and data.kind == "truth" else data


def truth(out: Writer, data: Number) -> Number:
    if isinstance(data, Name):
        data = data if data.kind == "truth" else out.let("truth", "{0} != 0", data)
        return out.known.get(data, data)
    return ONE if data.value else ZERO


def negated(out: Writer, condition: Number) -> Number:
    return out.let("truth", "not {0}", condition) if isinstance(condition, Name) else ZERO if condition.value else ONE


def fitted(value: int | float, scalar: CScalar) -> int | float:
    """A real that no integer holds becomes the lowest, as on x86."""
    if scalar.is_real:
        return float(np.float32(value)) if scalar == FLOAT else float(value)
    if scalar == BOOL:
        return int(bool(value))
    if isinstance(value, float):
        most = 2**31 if scalar.limits[1] < 2**31 else 2**63 if scalar.code == "i" else 2**64
        value = int(value) if math.isfinite(value) and abs(value) < most else -min(most, 2**63)
    low, high = scalar.limits
    return (value - low) % (high - low + 1) + low


def _narrowed(out: Writer, name: Name, scalar: CScalar) -> Name:
    if scalar.size >= 8:
        return name
    return out.let(name.kind, f"{'float' if scalar.is_real else 'int'}(np.{scalar.dtype}({{0}}))", name)


def converted(out: Writer, data: Data, source: CScalar, target: CScalar) -> Data:
    if source == target or isinstance(data, Poison):
        return data
    if isinstance(data := number(data), Known):
        made = fitted(data.value, target)
        return data if repr(made) == repr(data.value) else Known(made, data.is_literal)
    if target == BOOL or (data.kind == "truth" and not target.is_real):
        return truth(out, data)
    if target.is_real:
        if not source.is_real:
            exact = (
                "np.int32({0})" if source.limits[1] < 2**31 else "unsigned({0})" if source.limits[1] > 2**63 else "{0}"
            )
            data = out.let("real", "1.0 if {0} else 0.0" if data.kind == "truth" else f"float({exact})", data)
        return _narrowed(out, data, target)
    if source.is_real:
        data = out.let("whole", "to_int({0})" if target.limits[1] < 2**31 else "to_long({0})", data)
        return data if target == INT else _narrowed(out, data, target)
    fits = target.limits[0] <= source.limits[0] and source.limits[1] <= target.limits[1]
    return data if fits else _narrowed(out, data, target)


def _scalar(value: Value) -> CScalar:
    if not isinstance(value.type, CScalar):
        raise Untranslatable("does arithmetic on what is not a number")
    return value.type


def as_number(out: Writer, value: Value, scalar: CScalar) -> Number:
    return widened(out, number(converted(out, value.data, _scalar(value), scalar)))


def unary(out: Writer, sign: str, value: Value) -> Value:
    scalar = promoted(_scalar(value))
    data = as_number(out, value, scalar)
    if sign == "+":
        return Value(scalar, data)
    if isinstance(data, Known):
        return Value(scalar, Known(fitted(-data.value if sign == "-" else ~int(data.value), scalar), data.is_literal))
    made = out.let(data.kind, sign + "{0}", data)
    return Value(scalar, _narrowed(out, made, scalar) if scalar.code == "u" else made)


def binary(out: Writer, sign: str, left: Value, right: Value) -> Value:
    is_shift = sign in ("<<", ">>")
    scalar = promoted(_scalar(left)) if is_shift else common(_scalar(left), _scalar(right))
    a, b = as_number(out, left, scalar), as_number(out, right, INT if is_shift else scalar)
    if isinstance(a, Known) and isinstance(b, Known):
        if sign in COMPARISONS:
            return Value(INT, Known(int(COMPARISONS[sign](a.value, b.value)), a.is_literal and b.is_literal))
        made = (_ON_REALS if scalar.is_real else _ON_WHOLES)[sign](a.value, b.value)
        return Value(scalar, Known(fitted(made, scalar), a.is_literal and b.is_literal))
    is_wide = scalar.code == "u" and scalar.size == 8
    if sign in COMPARISONS:
        template = f"unsigned({{0}}) {sign} unsigned({{1}})" if is_wide else f"{{0}} {sign} {{1}}"
        return Value(INT, truth(out, out.let("truth", template, a, b)))
    if (
        isinstance(b, Known)
        and b.is_literal
        and b.value == (sign in "*/")
        and (sign in "*/-" or (sign == "+" and not scalar.is_real))
    ):
        return Value(scalar, a)
    if sign in "+*" and isinstance(a, Known) and not scalar.is_real:
        a, b = b, a
    name = out.let(kind_of(scalar), _spelling(sign, scalar, is_wide), a, b, is_costly=sign in "/%")
    if scalar.code == "i" and sign in "+-*" and isinstance(a, Name):
        name.lattice = _lattice(sign, a.lattice, b.lattice if isinstance(b, Name) else (0, int(b.value)))
    wraps = scalar == FLOAT or (scalar.code == "u" and sign in ("+", "-", "*", "<<")) or sign == "<<"
    return Value(scalar, _narrowed(out, name, scalar) if wraps else name)


def _lattice(sign: str, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    """So that `table[i * columns + 1]` is known to keep to a column."""
    step = (math.gcd(a[0] * b[0], a[0] * b[1], a[1] * b[0]) if sign == "*" else math.gcd(a[0], b[0])) or 1
    return step, _ON_BOTH[sign](a[1], b[1]) % step


def _spelling(sign: str, scalar: CScalar, is_wide: bool) -> str:
    if sign in "/%" and not scalar.is_real:
        helper = "unsigned_quotient" if is_wide else "int_quotient" if scalar == INT else "long_quotient"
        return f"{helper}({{0}}, {{1}})" if sign == "/" else f"{{0}} - {{1}} * {helper}({{0}}, {{1}})"
    return "shifted({0}, {1})" if sign == ">>" and is_wide else f"{{0}} {sign} {{1}}"
