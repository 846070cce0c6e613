"""Operations whose result is known at compile time."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from outboard.compiler.ir.nodes import Const, Op, Operand
from outboard.compiler.ir.scalars import Scalar


def constant(t: Scalar, value: Any) -> Const:
    """`value`, wrapped or rounded to `t`."""
    if t.kind == "b":
        return Const(t, bool(value))
    if t.kind != "f":
        return Const(t, t.wrap(int(value)))
    if t.bits == 64:
        return Const(t, float(value))
    with np.errstate(all="ignore"):
        return Const(t, float(np.float32(np.asarray(value))))


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divide(a: float, b: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(a) / b)


def _power(a: float, b: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(a) ** b)


_EVALUATE: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor", "lt", "le", "eq", "ne")},
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda a: not a if isinstance(a, bool) else ~a,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "div": _divide,
    "pow": _power,  # a GPU's is not exact even for 2.0**-53
    "quot": _quotient,
    "rem": lambda a, b: a - b * _quotient(a, b),
    "min": lambda a, b: b if b < a or b != b else a,
    "max": lambda a, b: b if b > a or b != b else a,
    "sqrt": lambda a: math.sqrt(a) if a >= 0 else math.nan,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
}


def fold(name: str, args: tuple[Operand, ...], t: Scalar) -> Operand | None:
    """An existing operand or a constant that equals the operation, if there is one."""
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if len(values) == len(args):
        if name in _EVALUATE:
            return constant(t, _EVALUATE[name](*values))
        if name == "cast" and (t.kind in "fb" or math.isfinite(values[0])):
            return constant(t, values[0])
    if name in ("cast", "bitcast") and args[0].type == t:
        return args[0]
    if name == "select":
        condition, yes, no = args
        return (yes if condition.value else no) if isinstance(condition, Const) else yes if yes == no else None
    if name == "not" and isinstance(args[0], Op) and args[0].name == "not":
        return args[0].args[0]
    if len(args) == 2 and name in ("min", "max", "and", "or") and args[0] == args[1]:
        return args[0]
    if name == "lt" and args[0] == args[1] and args[0].width == 1:
        return constant(t, False)
    if len(args) == 2 and len(values) == 1:
        return _fold_identity(name, args, values[0], t)
    return None


def _fold_identity(name: str, args: tuple[Operand, ...], value: Any, t: Scalar) -> Operand | None:
    on_right = isinstance(args[1], Const)
    other, known = args if on_right else args[::-1]
    if value == 1 and (name == "mul" or (name in ("div", "quot") and on_right)):
        return other
    if t.kind == "f":  # adding or multiplying by zero changes -0.0 and NaN
        return None
    if value == 0:
        if name in ("add", "or", "xor") or (name in ("sub", "shl", "shr", "offset") and on_right):
            return other
        return known if name in ("mul", "and") else None
    if t.kind == "b":
        return other if name == "and" else known if name == "or" else None
    if name == "and" and value < 0 and _low_zeros(other) >= int(~value).bit_length():
        return other  # a count of whole vectors, whose loop then needs no ragged end
    return None


def _low_zeros(value: Operand, depth: int = 6) -> int:
    """How many of an integer's lowest bits are sure to be 0."""
    if isinstance(value, Const):
        number = int(value.value)
        return (number & -number).bit_length() - 1 if number else value.type.bits
    if not (depth and isinstance(value, Op) and value.name in ("mul", "add", "sub", "min", "max")):
        return 0
    zeros = [_low_zeros(arg, depth - 1) for arg in value.args]
    return sum(zeros) if value.name == "mul" else min(zeros)
