"""Changing a number's type, and the bit patterns of the types that exist only in memory."""

from outboard.compiler.datatypes import RecordType, Type
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.values import Number, Record, Value, as_number, real, type_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import BOOL, F16, F32, F64, I32, I64, U8, U16, U32, Scalar

_MODULAR = (ops.ADD, ops.SUB, ops.MUL, ops.AND, ops.OR, ops.XOR)  # low bits depend only on low bits


def convert(b: Builder, number: Number, t: Scalar) -> Number:
    """Convert as `astype` does."""
    if t == BOOL:
        return real(BOOL, truth(b, number))
    if number.huge and t.is_integer:
        raise too_large(number.huge)
    if number.type.strong is t.strong and number.operand.type is t.real.strong:
        return number if number.type is t else Number(t, number.parts)
    if number.type.kind == "c" and t.kind != "c":
        raise Refusal(f"a {number.type} cannot become {t}", "Take `.real` or `abs(...)`.")
    target = t.real.strong
    parts = [_cast(b, part, target) for part in number.parts]
    if t.kind == "c" and len(parts) == 1:
        parts.append(constant(target, 0))
    return Number(t, tuple(parts))


def too_large(value: int) -> Refusal:
    advice = "Compute with `np.uint64`, which wraps by itself, or with floats."
    return Refusal(f"this integer constant needs {value.bit_length()} bits, and a kernel's have 64", advice)


def convert_to(b: Builder, value: Value, t: Type) -> Value:
    """Convert each number in `value`; `t` has the same outline."""
    if isinstance(value, Number) and isinstance(t, Scalar):
        return value if value.type == t else convert(b, value, t)
    if isinstance(value, Record) and isinstance(t, RecordType) and value.record_type is not t:
        return Record(value.cls, tuple(convert_to(b, *pair) for pair in zip(value.items, t.items, strict=True)))
    return value


def _cast(b: Builder, operand: Operand, t: Scalar) -> Operand:
    source = operand.type
    if source.kind == "f" and t.is_integer and (t.bits < 32 or t == U32):
        operand = b.cast(operand, I64 if t == U32 else I32)  # so that the value wraps, as NumPy's does
    if t.kind == "f" and source == I64 and isinstance(operand, ir.Op) and operand.opcode is ops.CAST:
        inner = operand.args[0]
        if inner.type.kind == "f":  # `x - math.floor(x)` need not pass through an integer
            is_whole = isinstance(inner, ir.Op) and inner.opcode in (ops.FLOOR, ops.CEIL, ops.TRUNC, ops.RINT)
            return b.cast(b.op(ops.ADD, inner if is_whole else b.op(ops.TRUNC, inner), 0.0), t)
        operand = inner if inner.type.bits < 64 else operand
    return _narrowed(b, operand, t) or b.cast(operand, t)


def _narrowed(b: Builder, wide: Operand, t: Scalar, depth: int = 4) -> Operand | None:
    """The same as a cast to `t`, if `wide` was computed from a `t` and need not have been widened first."""
    if not isinstance(wide, ir.Op) or wide.type.bits <= t.bits or wide.type.is_integer != t.is_integer or not depth:
        return None
    if wide.opcode is ops.CAST:
        return wide.args[0] if wide.args[0].type == t else None
    if wide.opcode is not ops.SELECT and not (t.is_integer and wide.opcode in _MODULAR):
        return None
    kept = int(wide.opcode is ops.SELECT)
    narrow = [_narrowed(b, arg, t, depth - 1) for arg in wide.args[kept:]]
    if not any(narrow):
        return None
    return b.op(
        wide.opcode, *wide.args[:kept], *(n or b.cast(a, t) for n, a in zip(narrow, wide.args[kept:], strict=True))
    )


def truth(b: Builder, value: Value) -> Operand:
    number = as_number(value, "a condition")
    if number.type == BOOL:
        return number.operand
    flags = [b.op(ops.NE, part, 0) for part in number.parts]
    return b.op(ops.OR, flags[0], flags[-1])


def as_index(b: Builder, value: Value, role: str) -> Operand:
    if not isinstance(value, Number) or not value.type.is_integer:
        advice = "Convert it with `int(...)`, or divide integers with `//`." if isinstance(value, Number) else ""
        advice = "Spread a tuple with `*`." if isinstance(value, Record) and value.is_sequence else advice
        raise Refusal(f"{role} must be an integer, not {type_of(value)}", advice)
    return b.cast(value.operand, I64)


def in_memory(t: Scalar) -> Scalar:
    """The IR type that loads and stores a real `t`."""
    return {BOOL: U8, F16: U16}.get(t, t)


def from_memory(b: Builder, bits: Operand, t: Scalar) -> Operand:
    if t == BOOL:
        return b.op(ops.NE, bits, 0)
    return _widen_half(b, bits) if t == F16 else bits


def to_memory(b: Builder, number: Number, t: Scalar) -> tuple[Operand, ...]:
    if t == F16:
        wide = convert(b, number, F32 if number.type == F32 else F64).operand
        return (_narrow_to_half(b, wide if wide.type == F32 else _round_to_odd(b, wide)),)
    return tuple(b.cast(part, in_memory(t.real)) for part in convert(b, number, t).parts)


def _widen_half(b: Builder, half: Operand) -> Operand:
    bits = b.cast(half, I32)
    magnitude = b.op(ops.AND, bits, 0x7FFF)
    moved = b.op(ops.SHL, magnitude, 13)
    normal = b.op(ops.ADD, moved, (127 - 15) << 23)
    subnormal = b.op(ops.BITCAST, b.op(ops.MUL, b.cast(magnitude, F32), 2.0**-24), type=I32)
    finite = b.op(ops.SELECT, b.op(ops.LT, magnitude, 0x400), subnormal, normal)
    unsigned = b.op(ops.SELECT, b.op(ops.LT, magnitude, 0x7C00), finite, b.op(ops.OR, moved, 0x7F800000))
    return b.op(ops.BITCAST, b.op(ops.OR, unsigned, b.op(ops.SHL, b.op(ops.AND, bits, 0x8000), 16)), type=F32)


def _narrow_to_half(b: Builder, single: Operand) -> Operand:
    """Rounds to nearest, ties to even."""
    size = b.op(ops.ABS, single)
    bits = b.op(ops.BITCAST, size, type=I32)
    tie_breaker = b.op(ops.AND, b.op(ops.SHR, bits, 13), 1)
    normal = b.op(ops.SHR, b.op(ops.ADD, b.op(ops.ADD, bits, 0xFFF - ((127 - 15) << 23)), tie_breaker), 13)
    # Next to 0.5, a float32 moves in steps of 2^-24, the step of a subnormal float16.
    subnormal = b.op(ops.SUB, b.op(ops.BITCAST, b.op(ops.ADD, size, 0.5), type=I32), 0x3F000000)
    finite = b.op(ops.SELECT, b.op(ops.LT, size, 2.0**-14), subnormal, normal)
    beyond = b.op(ops.SELECT, b.op(ops.NE, size, size), constant(I32, 0x7E00), 0x7C00)
    sign = b.op(ops.AND, b.op(ops.SHR, b.op(ops.BITCAST, single, type=I32), 16), 0x8000)
    return b.cast(b.op(ops.OR, b.op(ops.SELECT, b.op(ops.LT, size, 65536.0), finite, beyond), sign), U16)


def _round_to_odd(b: Builder, double: Operand) -> Operand:
    """A float32 that rounds to the same float16 as `double` does."""
    dropped = (1 << 29) - 1
    bits = b.op(ops.BITCAST, double, type=I64)
    sticky = b.op(ops.ADD, b.op(ops.AND, bits, dropped), dropped)
    return b.cast(b.op(ops.BITCAST, b.op(ops.AND, b.op(ops.OR, bits, sticky), ~dropped), type=F64), F32)
