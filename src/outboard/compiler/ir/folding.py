"""Operations whose result is known at compile time."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from outboard.compiler.ir import ops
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


_EVALUATE: dict[ops.Opcode, Callable[..., Any]] = {
    **{ops.named(name): getattr(operator, name) for name in "add sub mul neg abs xor lt le eq ne".split()},
    ops.FUSABLE_MUL: operator.mul,
    ops.FLOOR_DIV: lambda a, b: a // b if b else 0,
    ops.MOD: lambda a, b: a % b if b else 0,
    ops.WRAP: lambda index, extent: index + extent if index < 0 else index,
    ops.AND: operator.and_,
    ops.OR: operator.or_,
    ops.NOT: lambda a: not a if isinstance(a, bool) else ~a,
    ops.SHL: operator.lshift,
    ops.SHR: operator.rshift,
    ops.DIV: _divide,
    ops.POW: _power,  # a GPU's is not exact even for 2.0**-53
    ops.QUOT: _quotient,
    ops.REM: lambda a, b: a - b * _quotient(a, b),
    ops.MIN: lambda a, b: b if b < a or b != b else a,
    ops.MAX: lambda a, b: b if b > a or b != b else a,
    ops.SQRT: lambda a: math.sqrt(a) if a >= 0 else math.nan,
    ops.FLOOR: np.floor,
    ops.CEIL: np.ceil,
    ops.TRUNC: np.trunc,
    ops.RINT: np.rint,
}


def evaluate(opcode: ops.Opcode, t: Scalar, values: Sequence[Any]) -> Const | None:
    """None if the result is not known here, as for NaN made into an integer."""
    if opcode is ops.CAST:
        return constant(t, values[0]) if t.kind in "fb" or math.isfinite(values[0]) else None
    if opcode is ops.SELECT:
        return Const(t, values[1] if values[0] else values[2])
    return constant(t, _EVALUATE[opcode](*values)) if opcode in _EVALUATE else None


def fold(opcode: ops.Opcode, args: tuple[Operand, ...], t: Scalar) -> Operand | None:
    """An existing operand or a constant that equals the operation, if there is one."""
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if len(values) == len(args) and (known := evaluate(opcode, t, values)):
        return known
    if opcode in (ops.CAST, ops.BITCAST) and args[0].type == t:
        return args[0]
    if opcode is ops.SELECT:
        condition, yes, no = args
        return (yes if condition.value else no) if isinstance(condition, Const) else yes if yes == no else None
    if opcode is ops.WRAP and isinstance(args[0], Const) and args[0].value >= 0:
        return args[0]
    if opcode is ops.NOT and isinstance(args[0], Op) and args[0].opcode is ops.NOT:
        return args[0].args[0]
    if len(args) == 2 and opcode in (ops.MIN, ops.MAX, ops.AND, ops.OR) and args[0] == args[1]:
        return args[0]
    if opcode is ops.LT and args[0] == args[1] and args[0].width == 1:
        return constant(t, False)
    if len(args) == 2 and len(values) == 1:
        return _fold_identity(opcode, args, values[0], t)
    return None


def _fold_identity(opcode: ops.Opcode, args: tuple[Operand, ...], value: Any, t: Scalar) -> Operand | None:
    on_right = isinstance(args[1], Const)
    other, known = args if on_right else args[::-1]
    if value == 1 and (opcode in (ops.MUL, ops.FUSABLE_MUL) or (opcode in (ops.DIV, ops.QUOT) and on_right)):
        return other
    if t.kind == "f":  # adding or multiplying by zero changes -0.0 and NaN
        return None
    if value == 0:
        if opcode in (ops.ADD, ops.OR, ops.XOR) or (opcode in (ops.SUB, ops.SHL, ops.SHR, ops.OFFSET) and on_right):
            return other
        return known if opcode in (ops.MUL, ops.AND) else None
    if t.kind == "b":
        return other if opcode is ops.AND else known if opcode is ops.OR else None
    if opcode is ops.AND and value < 0 and low_zeros(other) >= int(~value).bit_length():
        return other  # a count of whole vectors, whose loop then needs no ragged end
    return None


def low_zeros(value: Operand, depth: int = 6) -> int:
    """How many of an integer's lowest bits are sure to be 0."""
    if isinstance(value, Const):
        number = int(value.value)
        return (number & -number).bit_length() - 1 if number else value.type.bits
    if not (depth and isinstance(value, Op) and value.opcode in (ops.MUL, ops.ADD, ops.SUB, ops.MIN, ops.MAX)):
        return 0
    zeros = [low_zeros(arg, depth - 1) for arg in value.args]
    return sum(zeros) if value.opcode is ops.MUL else min(zeros)
