"""Python's operators on numbers, in terms of the IR's machine operations."""

import math

from outboard.compiler import constants
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.conversions import convert, too_large
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import Number, literal, real, whole_constant
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, FLOAT, I64, INT, U64, Scalar

SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "neg": "-", "pos": "+", "invert": "~",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_BITWISE, _SHIFTS, _KEEPING = ("and", "or", "xor"), ("lshift", "rshift"), ("add", "sub", "mul")
_UNSIGNED = ("and", "floordiv", "mod", "rshift")  # where it matters that a Python int from 2**63 up is not negative
_LONGEST_PRODUCT = 4  # a real power up to this is multiplied out, which stays within 2 ulp


def result_type(name: str, x: Scalar, y: Scalar) -> Scalar:
    t = scalars.promote(x, y)
    if (t == BOOL and name not in _BITWISE) or t == scalars.BIG_INT:
        t = INT
    needs_integers = name in (*_BITWISE, *_SHIFTS)
    if name == "matmul" or (needs_integers and t.kind in "fc") or (name in ("floordiv", "mod") and t.kind == "c"):
        advice = "Convert one of them: these two meet as floats." if x.is_integer and y.is_integer else ""
        raise Refusal(f"`{SYMBOLS[name]}` does not apply to {x} and {y}", advice)
    return scalars.floating(t) if name == "truediv" else t


def meet(b: Builder, x: Number, y: Number) -> tuple[Number, Number]:
    """A Python int takes a narrower integer's type only if it is a literal that fits. Else both have 64 bits."""
    if _would_wrap(x, y.type):
        return x, convert(b, y, I64)
    return (convert(b, x, I64), y) if _would_wrap(y, x.type) else (x, y)


def _would_wrap(x: Number, t: Scalar) -> bool:
    is_python_int = x.type.weak and x.type.is_integer
    return is_python_int and t.is_integer and t.bits < 64 and not (x.is_literal and _fits(x, t))


def fit(unit: KernelUnit, x: Number, t: Scalar, template: str) -> Number:
    """Convert. As in NumPy, a Python number that is too large raises; in `template`, `{0}` stands for it."""
    b, made = unit.builder, convert(unit.builder, x, t)
    if not (unit.checked and x.type.weak) or t.weak:
        return made
    if t.is_integer and not _fits(x, t):
        low, high = max(t.limits[0], x.type.limits[0]), min(t.limits[1], x.type.limits[1])
        is_lost = b.op(ops.OR, b.op(ops.LT, x.operand, low), b.op(ops.LT, high, x.operand))
        unit.fail_if(is_lost, OverflowError, template, b.cast(x.operand, I64))
    elif x.type.kind in "fc" and scalars.is_narrow(t):
        for old, new in zip(x.parts, made.parts, strict=False):
            was_finite, is_infinite = (
                b.op(ops.LT, b.op(ops.ABS, old), math.inf),
                b.op(ops.EQ, b.op(ops.ABS, new), math.inf),
            )
            unit.fail_if(b.op(ops.AND, was_finite, is_infinite), OverflowError, template.format("so large a number"))
    return made


def keeps_type(name: str, x: Number, y: Number, augmented: bool = False) -> bool:
    """Whether the Python int `y` must fit the narrower `x`, as in NumPy: bit patterns and `x += y` keep their width."""
    return _would_wrap(y, x.type) and not y.is_literal and (name in _BITWISE or (augmented and name in _KEEPING))


def binary(unit: KernelUnit, name: str, x: Number, y: Number, augmented: bool = False) -> Number:
    b, (left, right) = unit.builder, map(_exact, (x, y))
    if left is not None and right is not None and (exact := constants.folded(name, left, right)) is not None:
        return whole_constant(exact)
    if (
        (huge := x.huge or y.huge)
        and name not in ("mul", "truediv")
        and "f" not in (v.type.kind for v in (x, y) if not v.huge)
    ):
        raise too_large(huge)
    if scalars.BIG_INT in (x.type, y.type) and name in _UNSIGNED and scalars.promote(x.type, y.type).weak:
        if x.type.is_integer and y.type.is_integer and (name != "rshift" or x.type == scalars.BIG_INT):
            x, y = (convert(b, v, U64) if v.type == scalars.BIG_INT else v for v in (x, y))
            made = binary(unit, name, x, y)
            return (
                made
                if name == "and" and not any(v.is_literal and _fits(v, U64) for v in (x, y))
                else convert(b, made, INT)
            )
    if keeps_type(name, x, y, augmented):
        y = fit(unit, y, x.type, f"the Python integer {{0}} is out of bounds for {x.type}")
    elif keeps_type(name, y, x):
        x = fit(unit, x, y.type, f"the Python integer {{0}} is out of bounds for {y.type}")
    elif name in ("floordiv", "mod") and scalars.promote(x.type, y.type) == U64:  # a wrapped -1 has another remainder
        x, y = (fit(unit, each, U64, "the Python integer {0} is out of bounds for uint64") for each in (x, y))
    elif name in _SHIFTS and _would_wrap(y, x.type):  # any count that is out of range shifts every bit out
        count = convert(b, y, INT).operand
        y = convert(b, real(INT, b.op(ops.MIN, b.op(ops.MAX, count, -1), x.type.bits)), x.type)
    elif name == "pow" and y.is_literal and (y.known or 0) < 0:
        y = literal(FLOAT, y.known)  # so that 10 ** -3 is a float
    made = _binary(unit, name, *meet(b, x, y))
    return Number(made.type, made.parts, x.is_literal and y.is_literal and made.type.is_integer)


def _exact(x: Number) -> int | None:
    return int(x.known) if x.is_literal and x.known is not None else x.huge


def _binary(unit: KernelUnit, name: str, x: Number, y: Number) -> Number:
    b = unit.builder
    t = result_type(name, x.type, y.type)
    if name == "pow":
        return _power(unit, x, y, t)
    if t.kind == "c":
        return complex_binary(b, name, x, y, t)
    left, right = convert(b, x, t).operand, convert(b, y, t).operand
    is_pythons = name == "truediv" and t.weak and x.type.kind != "f" and y.type.kind != "f"
    if unit.checked and (is_pythons or (name in ("floordiv", "mod") and t.is_integer)):
        divisor = convert(b, y, INT).operand if is_pythons else right
        unit.fail_if(b.op(ops.EQ, divisor, 0), ZeroDivisionError, "integer division by zero")
    if name in ("floordiv", "mod"):
        quotient, remainder = (_float_divmod if t.kind == "f" else _divmod)(b, left, right)
        return real(t, quotient if name == "floordiv" else remainder)
    if name in _SHIFTS:
        return real(t, _shift(b, name, left, right))
    return real(t, _divide(b, left, right) if name == "truediv" else b.op(ops.named(name), left, right))


def unary(b: Builder, name: str, x: Number) -> Number:
    if (exact := _exact(x)) is not None:
        return whole_constant(constants.held({"neg": -exact, "pos": exact, "invert": ~exact}[name]))
    return _unary(b, name, x)


def _unary(b: Builder, name: str, x: Number) -> Number:
    if name == "invert":
        if x.type.kind in "fc":
            raise Refusal(f"`~` does not apply to {x.type}")
        x = convert(b, x, INT) if x.type == scalars.BIG_INT else x
        return real(x.type, b.op(ops.NOT, x.operand))
    x = convert(b, x, result_type("add", x.type, x.type))
    return x if name == "pos" else Number(x.type, tuple(b.op(ops.NEG, part) for part in x.parts))


def compare(b: Builder, name: str, x: Number, y: Number) -> Operand:
    if name in ("gt", "ge"):
        name, x, y = {"gt": "lt", "ge": "le"}[name], y, x
    t = result_type("add", x.type, y.type)
    if x.type.is_integer and y.type.is_integer and not (_fits(x, t) and _fits(y, t)):
        return _compare_exactly(b, name, x, y)
    pairs = zip(convert(b, x, t).parts, convert(b, y, t).parts, strict=True)
    if t.kind == "c" and name not in ("eq", "ne"):
        raise Refusal("complex numbers have no order", "Compare their `.real` or `abs(...)`.")
    flags = [b.op(ops.named(name), *pair) for pair in pairs]
    return b.op(ops.AND if name == "eq" else ops.OR, flags[0], flags[-1])


def _fits(x: Number, t: Scalar) -> bool:
    low, high = (0, 1) if x.type == BOOL else x.type.limits if x.known is None else (int(x.known), int(x.known))
    return t.is_integer and t.limits[0] <= low and high <= t.limits[1]


def _compare_exactly(b: Builder, name: str, x: Number, y: Number) -> Operand:
    if _fits(x, I64) and _fits(y, I64):
        return b.op(ops.named(name), b.cast(x.operand, I64), b.cast(y.operand, I64))
    unsigned = b.op(ops.named(name), b.cast(x.operand, U64), b.cast(y.operand, U64))
    if _fits(x, U64) and _fits(y, U64):
        return unsigned
    left_is_signed = not _fits(x, U64)
    if_negative = name == "ne" or (name != "eq" and left_is_signed)
    return b.op(ops.SELECT, b.op(ops.LT, (x if left_is_signed else y).operand, 0), Const(BOOL, if_negative), unsigned)


def extremum(b: Builder, name: str, x: Number, y: Number) -> Number:
    x, y = meet(b, x, y)
    t = scalars.promote(x.type, y.type)
    if name == "min" and t == U64 and any(v.type == INT and not (v.is_literal and _fits(v, t)) for v in (x, y)):
        t = INT  # which holds the lesser, whichever that is
    opcode = {"min": ops.AND, "max": ops.OR}[name] if t == BOOL else ops.named(name)
    return real(t, b.op(opcode, saturate(b, x, t).operand, saturate(b, y, t).operand))


def saturate(b: Builder, x: Number, t: Scalar) -> Number:
    """Convert without wrapping, so that the greater of a uint64 and -1 is the uint64."""
    if x.type.is_integer and t.is_integer and not _fits(x, t):
        low, high = max(t.limits[0], x.type.limits[0]), min(t.limits[1], x.type.limits[1])
        x = real(x.type, b.op(ops.MIN, b.op(ops.MAX, x.operand, low), high))
    return convert(b, x, t)


def absolute(b: Builder, x: Number) -> Number:
    x = _unary(b, "pos", Number(x.type, x.parts))
    if x.type.kind == "c":
        return real(x.type.real, b.op(ops.HYPOT, *x.parts))
    return x if x.type.kind == "u" else real(x.type, b.op(ops.ABS, x.operand))


def _divide(b: Builder, x: Operand, y: Operand) -> Operand:
    if isinstance(y, Const) and abs(math.frexp(y.value)[0]) == 0.5 and 2.0**-100 < abs(y.value) < 2.0**100:
        return b.op(ops.MUL, x, 1 / y.value)  # exact for a power of two
    return b.op(ops.DIV, x, y)


def _divmod(b: Builder, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    if isinstance(y, Const) and y.value > 0 and int(y.value).bit_count() == 1:
        return b.op(ops.SHR, x, int(y.value).bit_length() - 1), b.op(ops.AND, x, y.value - 1)
    return b.op(ops.FLOOR_DIV, x, y), b.op(ops.MOD, x, y)


def _float_divmod(b: Builder, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    if y == constant(y.type, 1):
        remainder = b.op(ops.SUB, x, b.op(ops.FLOOR, x))
        return b.op(ops.SELECT, b.op(ops.EQ, remainder, remainder), b.op(ops.FLOOR, x), remainder), remainder
    truncated = b.op(ops.FMOD, x, y)
    exact = b.op(ops.EQ, truncated, 0)
    rounded_up = b.op(ops.AND, b.op(ops.NOT, exact), b.op(ops.XOR, b.op(ops.LT, truncated, 0), b.op(ops.LT, y, 0)))
    remainder = b.op(ops.SELECT, rounded_up, b.op(ops.ADD, truncated, y), truncated)
    nearly_whole = b.op(ops.DIV, b.op(ops.SUB, x, truncated), y)
    nearly_whole = b.op(ops.SELECT, rounded_up, b.op(ops.SUB, nearly_whole, 1), nearly_whole)
    below = b.op(ops.FLOOR, nearly_whole)
    quotient = b.op(ops.SELECT, b.op(ops.LT, 0.5, b.op(ops.SUB, nearly_whole, below)), b.op(ops.ADD, below, 1), below)
    plain = b.op(ops.DIV, x, y)
    quotient = b.op(ops.SELECT, b.op(ops.EQ, nearly_whole, 0), b.op(ops.COPYSIGN, 0, plain), quotient)
    return b.op(ops.SELECT, b.op(ops.EQ, y, 0), plain, quotient), b.op(
        ops.SELECT, exact, b.op(ops.COPYSIGN, 0, y), remainder
    )


def _shift(b: Builder, name: str, x: Operand, count: Operand) -> Operand:
    """A count outside the type's width shifts every bit out, as NumPy's does."""
    bits = x.type.bits
    in_range = b.op(ops.EQ, b.op(ops.AND, count, -bits), 0)
    if name == "rshift" and x.type.kind == "i":
        return b.op(ops.SHR, x, b.op(ops.SELECT, in_range, count, bits - 1))
    return b.op(
        ops.SELECT, in_range, b.op(ops.SHL if name == "lshift" else ops.SHR, x, b.op(ops.AND, count, bits - 1)), 0
    )


def _power(unit: KernelUnit, x: Number, y: Number, t: Scalar) -> Number:
    b = unit.builder
    base, exponent = convert(b, x, t), y.known
    if exponent is not None and math.isfinite(exponent) and exponent == int(exponent):
        whole = int(exponent)
        if t.kind == "c" or (t.kind == "f" and abs(whole) <= _LONGEST_PRODUCT and whole >= -1):
            product = _multiply_out(unit, base, abs(whole))
            return product if whole >= 0 else binary(unit, "truediv", literal(t, 1), product)
        if t.is_integer and whole >= 0:
            return _multiply_out(unit, base, whole)
    if t.kind == "c":
        raise Refusal("a complex power needs a constant whole exponent", "Use `cmath.exp` for other powers.")
    if t.is_integer:
        negative = compare(b, "lt", y, literal(INT, 0))
        unit.fail_if(negative, ValueError, "an integer cannot be raised to a negative power; make the base a float")
        return real(t, _integer_power(b, base.operand, b.cast(y.operand, U64)))
    if exponent == 0.5:
        root = b.op(ops.ADD, b.op(ops.SQRT, base.operand), 0.0)
        return real(t, b.op(ops.SELECT, b.op(ops.EQ, base.operand, -math.inf), math.inf, root))
    return real(t, b.op(ops.POW, base.operand, convert(b, y, t).operand))


def _multiply_out(unit: KernelUnit, base: Number, exponent: int) -> Number:
    if exponent <= 1:
        return base if exponent else literal(base.type, 1)
    root = _multiply_out(unit, base, exponent // 2)
    square = binary(unit, "mul", root, root)
    return binary(unit, "mul", square, base) if exponent % 2 else square


def _integer_power(b: Builder, base: Operand, exponent: Operand) -> Operand:
    if isinstance(base, Const) and isinstance(exponent, Const):
        return constant(base.type, pow(int(base.value), int(exponent.value), 2**64))
    state = b.variables("power", [constant(base.type, 1), base, exponent])
    with b.repeating() as done:
        product, square, rest = map(b.read, state)
        with b.when(b.op(ops.EQ, rest, 0)):
            b.exit(done)
        more = b.op(ops.SELECT, b.op(ops.NE, b.op(ops.AND, rest, 1), 0), b.op(ops.MUL, product, square), product)
        b.assign(state, [more, b.op(ops.MUL, square, square), b.op(ops.SHR, rest, 1)])
    return b.read(state[0])


def complex_binary(b: Builder, name: str, x: Number, y: Number, t: Scalar) -> Number:
    if y.type.kind != "c" and name in ("mul", "truediv"):
        factor = convert(b, y, t.real).operand
        return Number(t, tuple(b.op(ops.MUL if name == "mul" else ops.DIV, p, factor) for p in convert(b, x, t).parts))
    if x.type.kind != "c" and name == "mul":
        return complex_binary(b, name, y, x, t)
    (p, q), (r, s) = convert(b, x, t).parts, convert(b, y, t).parts
    if name == "mul":
        re = b.op(ops.SUB, b.op(ops.MUL, p, r), b.op(ops.MUL, q, s))
        return Number(t, (re, b.op(ops.ADD, b.op(ops.MUL, p, s), b.op(ops.MUL, q, r))))
    if name != "truediv":
        return Number(t, (b.op(ops.named(name), p, r), b.op(ops.named(name), q, s)))
    # Smith's method, which divides through by the larger component so that no square overflows.
    swap = b.op(ops.LT, b.op(ops.ABS, r), b.op(ops.ABS, s))
    large, small = b.op(ops.SELECT, swap, s, r), b.op(ops.SELECT, swap, r, s)
    first, second = b.op(ops.SELECT, swap, q, p), b.op(ops.SELECT, swap, p, q)
    ratio = b.op(ops.SELECT, b.op(ops.EQ, large, 0), 0, b.op(ops.DIV, small, large))
    scale = b.op(ops.ADD, large, b.op(ops.MUL, small, ratio))
    re = b.op(ops.DIV, b.op(ops.ADD, first, b.op(ops.MUL, second, ratio)), scale)
    im = b.op(ops.DIV, b.op(ops.SUB, second, b.op(ops.MUL, first, ratio)), scale)
    return Number(t, (re, b.op(ops.SELECT, swap, b.op(ops.NEG, im), im)))
