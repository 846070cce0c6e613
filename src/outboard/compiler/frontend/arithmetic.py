"""Python's operators on numbers, in terms of the IR's machine operations."""

import math

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.conversions import convert
from outboard.compiler.frontend.state import Translation
from outboard.compiler.frontend.values import Number, literal, real
from outboard.compiler.ir import scalars
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, INT, U64, Scalar

SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "neg": "-", "pos": "+", "invert": "~",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_BITWISE = ("and", "or", "xor")
_LONGEST_PRODUCT = 4  # a real power up to this is multiplied out, which stays within 2 ulp


def result_type(name: str, x: Scalar, y: Scalar) -> Scalar:
    t = scalars.promote(x, y)
    if (t == BOOL and name not in _BITWISE) or t == scalars.BIG_INT:
        t = INT
    needs_integers = name in (*_BITWISE, "lshift", "rshift")
    if name == "matmul" or (needs_integers and t.kind in "fc") or (name in ("floordiv", "mod") and t.kind == "c"):
        advice = "Convert one of them: these two meet as floats." if x.is_integer and y.is_integer else ""
        raise Refusal(f"`{SYMBOLS[name]}` does not apply to {x} and {y}", advice)
    return scalars.floating(t) if name == "truediv" else t


def binary(unit: Translation, name: str, x: Number, y: Number) -> Number:
    b = unit.builder
    t = result_type(name, x.type, y.type)
    if name == "pow":
        return _power(unit, x, y, t)
    if t.kind == "c":
        return complex_binary(b, name, x, y, t)
    if name in ("floordiv", "mod") and t.is_integer and t.bits < 64 and not (_fits(x, t) and _fits(y, t)):
        # Wrapping first would make `byte % 256` a division by zero.
        return convert(b, binary(unit, name, convert(b, x, INT), convert(b, y, INT)), t)
    left, right = convert(b, x, t).operand, convert(b, y, t).operand
    if name in ("floordiv", "mod"):
        quotient, remainder = _float_divmod(b, left, right) if t.kind == "f" else _divmod(unit, left, right)
        return real(t, quotient if name == "floordiv" else remainder)
    if name in ("lshift", "rshift"):
        return real(t, _shift(b, name, left, right))
    return real(t, _divide(b, left, right) if name == "truediv" else b.op(name, left, right))


def unary(b: Builder, name: str, x: Number) -> Number:
    if name == "invert":
        if x.type.kind in "fc":
            raise Refusal(f"`~` does not apply to {x.type}")
        x = convert(b, x, INT) if x.type == scalars.BIG_INT else x
        return real(x.type, b.op("not", x.operand))
    x = convert(b, x, result_type("add", x.type, x.type))
    return x if name == "pos" else Number(x.type, tuple(b.op("neg", part) for part in x.parts))


def compare(b: Builder, name: str, x: Number, y: Number) -> Operand:
    if name in ("gt", "ge"):
        name, x, y = {"gt": "lt", "ge": "le"}[name], y, x
    t = result_type("add", x.type, y.type)
    if x.type.is_integer and y.type.is_integer and not (_fits(x, t) and _fits(y, t)):
        return _compare_exactly(b, name, x, y)
    pairs = zip(convert(b, x, t).parts, convert(b, y, t).parts, strict=True)
    if t.kind == "c" and name not in ("eq", "ne"):
        raise Refusal("complex numbers have no order", "Compare their `.real` or `abs(...)`.")
    flags = [b.op(name, *pair) for pair in pairs]
    return b.op("and" if name == "eq" else "or", flags[0], flags[-1])


def _fits(x: Number, t: Scalar) -> bool:
    low, high = (0, 1) if x.type == BOOL else x.type.limits if x.known is None else (int(x.known), int(x.known))
    return t.is_integer and t.limits[0] <= low and high <= t.limits[1]


def _compare_exactly(b: Builder, name: str, x: Number, y: Number) -> Operand:
    if _fits(x, I64) and _fits(y, I64):
        return b.op(name, b.cast(x.operand, I64), b.cast(y.operand, I64))
    unsigned = b.op(name, b.cast(x.operand, U64), b.cast(y.operand, U64))
    if _fits(x, U64) and _fits(y, U64):
        return unsigned
    left_is_signed = not _fits(x, U64)
    if_negative = name == "ne" or (name != "eq" and left_is_signed)
    return b.op("select", b.op("lt", (x if left_is_signed else y).operand, 0), Const(BOOL, if_negative), unsigned)


def extremum(b: Builder, name: str, x: Number, y: Number) -> Number:
    t = scalars.promote(x.type, y.type)
    operation = {"min": "and", "max": "or"}[name] if t == BOOL else name
    return real(t, b.op(operation, saturate(b, x, t).operand, saturate(b, y, t).operand))


def saturate(b: Builder, x: Number, t: Scalar) -> Number:
    """Convert without wrapping, so that `min(byte, 1000)` is the byte."""
    if x.type.is_integer and t.is_integer and not _fits(x, t):
        low, high = max(t.limits[0], x.type.limits[0]), min(t.limits[1], x.type.limits[1])
        x = real(x.type, b.op("min", b.op("max", x.operand, low), high))
    return convert(b, x, t)


def absolute(b: Builder, x: Number) -> Number:
    x = unary(b, "pos", x)
    if x.type.kind == "c":
        return real(x.type.real, b.op("hypot", *x.parts))
    return x if x.type.kind == "u" else real(x.type, b.op("abs", x.operand))


def _divide(b: Builder, x: Operand, y: Operand) -> Operand:
    if isinstance(y, Const) and abs(math.frexp(y.value)[0]) == 0.5 and 2.0**-100 < abs(y.value) < 2.0**100:
        return b.op("mul", x, 1 / y.value)  # exact for a power of two
    return b.op("div", x, y)


def _divmod(unit: Translation, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    """Rounds toward minus infinity. Dividing by zero gives 0."""
    b = unit.builder
    if isinstance(y, Const) and y.value > 0 and int(y.value).bit_count() == 1:
        return b.op("shr", x, int(y.value).bit_length() - 1), b.op("and", x, y.value - 1)
    by_zero = b.op("eq", y, 0)
    if unit.checked:
        unit.fail_if(by_zero, ZeroDivisionError, "integer division by zero")
    signed = x.type.kind == "i"
    by_minus_one = b.op("eq", y, -1) if signed else Const(BOOL, False)  # the hardware traps on the lowest int // -1
    divisor = b.op("select", b.op("or", by_zero, by_minus_one), 1, y)
    quotient, remainder = b.op("quot", x, divisor), b.op("rem", x, divisor)
    if signed:
        rounded_up = b.op("and", b.op("ne", remainder, 0), b.op("lt", b.op("xor", remainder, y), 0))
        quotient = b.op("select", rounded_up, b.op("sub", quotient, 1), quotient)
        remainder = b.op("select", rounded_up, b.op("add", remainder, y), remainder)
        quotient = b.op("select", by_minus_one, b.op("neg", x), quotient)
    return b.op("select", by_zero, 0, quotient), remainder


def _float_divmod(b: Builder, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    if y == constant(y.type, 1):
        remainder = b.op("sub", x, b.op("floor", x))
        return b.op("select", b.op("eq", remainder, remainder), b.op("floor", x), remainder), remainder
    truncated = b.op("fmod", x, y)
    exact = b.op("eq", truncated, 0)
    rounded_up = b.op("and", b.op("not", exact), b.op("xor", b.op("lt", truncated, 0), b.op("lt", y, 0)))
    remainder = b.op("select", rounded_up, b.op("add", truncated, y), truncated)
    nearly_whole = b.op("div", b.op("sub", x, truncated), y)
    nearly_whole = b.op("select", rounded_up, b.op("sub", nearly_whole, 1), nearly_whole)
    below = b.op("floor", nearly_whole)
    quotient = b.op("select", b.op("lt", 0.5, b.op("sub", nearly_whole, below)), b.op("add", below, 1), below)
    plain = b.op("div", x, y)
    quotient = b.op("select", b.op("eq", nearly_whole, 0), b.op("copysign", 0, plain), quotient)
    return b.op("select", b.op("eq", y, 0), plain, quotient), b.op("select", exact, b.op("copysign", 0, y), remainder)


def _shift(b: Builder, name: str, x: Operand, count: Operand) -> Operand:
    """A count outside the type's width shifts every bit out, as NumPy's does."""
    bits = x.type.bits
    in_range = b.op("eq", b.op("and", count, -bits), 0)
    if name == "rshift" and x.type.kind == "i":
        return b.op("shr", x, b.op("select", in_range, count, bits - 1))
    return b.op("select", in_range, b.op("shl" if name == "lshift" else "shr", x, b.op("and", count, bits - 1)), 0)


def _power(unit: Translation, x: Number, y: Number, t: Scalar) -> Number:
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
        root = b.op("add", b.op("sqrt", base.operand), 0.0)
        return real(t, b.op("select", b.op("eq", base.operand, -math.inf), math.inf, root))
    return real(t, b.op("pow", base.operand, convert(b, y, t).operand))


def _multiply_out(unit: Translation, base: Number, exponent: int) -> Number:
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
        with b.when(b.op("eq", rest, 0)):
            b.exit(done)
        more = b.op("select", b.op("ne", b.op("and", rest, 1), 0), b.op("mul", product, square), product)
        b.assign(state, [more, b.op("mul", square, square), b.op("shr", rest, 1)])
    return b.read(state[0])


def complex_binary(b: Builder, name: str, x: Number, y: Number, t: Scalar) -> Number:
    if y.type.kind != "c" and name in ("mul", "truediv"):
        factor = convert(b, y, t.real).operand
        return Number(t, tuple(b.op("mul" if name == "mul" else "div", p, factor) for p in convert(b, x, t).parts))
    if x.type.kind != "c" and name == "mul":
        return complex_binary(b, name, y, x, t)
    (p, q), (r, s) = convert(b, x, t).parts, convert(b, y, t).parts
    if name == "mul":
        re = b.op("sub", b.op("mul", p, r), b.op("mul", q, s))
        return Number(t, (re, b.op("add", b.op("mul", p, s), b.op("mul", q, r))))
    if name != "truediv":
        return Number(t, (b.op(name, p, r), b.op(name, q, s)))
    # Smith's method, which divides through by the larger component so that no square overflows.
    swap = b.op("lt", b.op("abs", r), b.op("abs", s))
    large, small = b.op("select", swap, s, r), b.op("select", swap, r, s)
    first, second = b.op("select", swap, q, p), b.op("select", swap, p, q)
    ratio = b.op("select", b.op("eq", large, 0), 0, b.op("div", small, large))
    scale = b.op("add", large, b.op("mul", small, ratio))
    re = b.op("div", b.op("add", first, b.op("mul", second, ratio)), scale)
    im = b.op("div", b.op("sub", second, b.op("mul", first, ratio)), scale)
    return Number(t, (re, b.op("select", swap, b.op("neg", im), im)))
