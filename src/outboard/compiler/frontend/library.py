"""The functions of Python, `math` and NumPy that kernels may call, and the language's own."""

import cmath
import math
from collections.abc import Callable
from functools import partial, reduce
from types import UnionType
from typing import Any

import numpy as np

from outboard.compiler import language
from outboard.compiler.datatypes import Static, is_instance
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arithmetic, conversions, memory
from outboard.compiler.frontend.conversions import convert
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import (
    NONE,
    ArrayView,
    Number,
    Record,
    Value,
    as_number,
    as_real,
    integer,
    items_in,
    literal,
    real,
    type_of,
)
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.messages import Message
from outboard.compiler.ir.scalars import BOOL, F16, F32, FLOAT, I64, INT, WIDEST_ACCESS, Scalar
from outboard.compiler.mathnames import BINARY, NUMPY_NAMES, UNARY

Implementation = Callable[..., Value]
_LOOPS = "parallel", "teams", "lanes", "spread", "rolled"


def _floats(unit: KernelUnit, *values: Value) -> list[Number]:
    numbers = [as_real(value, "the argument") for value in values]
    t = scalars.floating(reduce(scalars.promote, (number.type for number in numbers)))
    return [convert(unit.builder, number, t) for number in numbers]


def _apply(name: str, unit: KernelUnit, *values: Value) -> Number:
    numbers = _floats(unit, *values)
    return real(numbers[0].type, unit.builder.op(ops.named(name), *(number.operand for number in numbers)))


def _unary(name: str, unit: KernelUnit, x: Value, /) -> Number:
    return _apply(name, unit, x)


def _binary(name: str, unit: KernelUnit, x: Value, y: Value, /) -> Number:
    return _apply(name, unit, x, y)


def _as_ufunc(implementation: Implementation, unit: KernelUnit, *values: Value) -> Value:
    result = as_number(implementation(unit, *values), "the result")
    return Number(result.type.strong, result.parts)


def _log(unit: KernelUnit, x: Value, base: Value | None = None, /) -> Number:
    if base is None:
        return _apply("log", unit, x)
    top, bottom = (_apply("log", unit, number) for number in _floats(unit, x, base))
    return arithmetic.binary(unit, "truediv", top, bottom)


def _hypot(unit: KernelUnit, x: Value, /, *more: Value) -> Number:
    first, *others = _floats(unit, x, *more)
    return reduce(partial(_apply, "hypot", unit), others, _apply("abs", unit, first))


def _pow(unit: KernelUnit, x: Value, y: Value, /) -> Number:
    base, exponent = _floats(unit, x, y)
    return arithmetic.binary(unit, "pow", base, exponent)


def _scaled(factor: float, unit: KernelUnit, x: Value, /) -> Number:
    return arithmetic.binary(unit, "mul", _floats(unit, x)[0], literal(FLOAT, factor))


def _ldexp(unit: KernelUnit, x: Value, exponent: Value, /) -> Number:
    b, (number,) = unit.builder, _floats(unit, x)
    count = b.op(ops.MIN, b.op(ops.MAX, conversions.as_index(b, exponent, "the exponent"), -9999), 9999)
    return real(number.type, b.op(ops.LDEXP, number.operand, b.cast(count, number.type.strong)))


def _to_whole(name: str, unit: KernelUnit, x: Value, /) -> Number:
    number = as_real(x, "the argument")
    return construct(INT, unit, _apply(name, unit, number) if number.type.kind == "f" else number)


def _classify(name: str, unit: KernelUnit, x: Value, /) -> Number:
    b, size = unit.builder, _apply("abs", unit, x).operand
    return real(BOOL, b.op(ops.named(name), size, size if name == "ne" else math.inf))


def _complex_exp(unit: KernelUnit, z: Value, /) -> Number:
    number = as_number(z, "the argument")
    t = scalars.promote(scalars.floating(number.type), scalars.COMPLEX)
    b, (x, y) = unit.builder, convert(unit.builder, number, t).parts
    return Number(t, tuple(b.op(ops.MUL, b.op(ops.EXP, x), b.op(ops.named(name), y)) for name in ("cos", "sin")))


def _complex(unit: KernelUnit, re: Value, im: Value | None = None, /) -> Number:
    """Keeps its arguments' precision, as `math.*` does."""
    if im is None:
        return convert(unit.builder, as_number(re, "the argument"), scalars.COMPLEX)
    x, y = _floats(unit, re, im)
    return Number(scalars.promote(x.type, scalars.COMPLEX), (x.operand, y.operand))


def conjugate(unit: KernelUnit, z: Value, /) -> Number:
    number = as_number(z, "the argument")
    return Number(number.type, (number.operand, *(unit.builder.op(ops.NEG, im) for im in number.parts[1:])))


def construct(t: Scalar, unit: KernelUnit, x: Value | None = None, /) -> Number:
    """`float(x)`, `np.int32(x)` and the like."""
    b, number = unit.builder, integer(0) if x is None else as_number(x, "the argument")
    if t == F16:
        return real(F32, conversions.from_memory(b, conversions.to_memory(b, number, t)[0], t))
    return convert(b, Number(number.type, number.parts), t)


def _extremum(name: str, unit: KernelUnit, x: Value, /, *more: Value) -> Value:
    values = (x, *more) if more else items_in(x)
    if values and isinstance(values[0], Record) and values[0].is_sequence:
        return reduce(partial(_extreme_tuple, unit.builder, name), values)
    numbers = [as_real(value, f"an argument of `{name}`") for value in values]
    if not numbers:
        raise Refusal(f"`{name}` of an empty tuple has no value")
    return reduce(partial(arithmetic.extremum, unit.builder, name), numbers)


def _extreme_tuple(b: Builder, name: str, x: Value, y: Value) -> Value:
    """By the first item that differs. NaN beats any number, and ties with NaN."""
    if len(items_in(x)) != len(items_in(y)):
        raise Refusal(f"`{name}` needs tuples of one length")
    pairs = []
    for pair in zip(items_in(x), items_in(y), strict=True):
        old, new = arithmetic.meet(b, *(as_real(item, f"an item of an argument of `{name}`") for item in pair))
        t = scalars.promote(old.type, new.type)
        pairs.append((convert(b, old, t), convert(b, new, t)))
    wins: ir.Operand = constant(BOOL, False)
    for old, new in reversed(pairs):
        beats = arithmetic.compare(b, "lt" if name == "min" else "gt", new, old)
        ties = arithmetic.compare(b, "eq", new, old)
        if old.type.kind == "f":
            is_nan, was_nan = (arithmetic.compare(b, "ne", number, number) for number in (new, old))
            beats = b.op(ops.OR, beats, b.op(ops.AND, is_nan, b.op(ops.NOT, was_nan)))
            ties = b.op(ops.OR, ties, b.op(ops.AND, is_nan, was_nan))
        wins = b.op(ops.OR, beats, b.op(ops.AND, ties, wins))
    return Record(tuple, tuple(real(old.type, b.op(ops.SELECT, wins, new.operand, old.operand)) for old, new in pairs))


def _all_or_any(name: str, unit: KernelUnit, values: Value, /) -> Number:
    flags = (conversions.truth(unit.builder, value) for value in items_in(values))
    result: ir.Operand = constant(BOOL, name == "and")
    return real(BOOL, reduce(partial(unit.builder.op, ops.named(name)), flags, result))


def _divmod(unit: KernelUnit, x: Value, y: Value, /) -> Record:
    pair = as_real(x, "the argument"), as_real(y, "the argument")
    return Record(tuple, tuple(arithmetic.binary(unit, name, *pair) for name in ("floordiv", "mod")))


def _length(unit: KernelUnit, x: Value, /) -> Number:
    return integer(x.shape[0] if isinstance(x, ArrayView) and x.shape else len(items_in(x)))


def _zip(unit: KernelUnit, *sequences: Value, strict: Value | None = None) -> Record:
    columns = [items_in(sequence) for sequence in sequences]
    if isinstance(strict, Number) and strict.known and len(set(map(len, columns))) > 1:
        raise Refusal("these tuples differ in length")
    return Record(tuple, tuple(Record(tuple, row) for row in zip(*columns, strict=False)))


def _enumerate(unit: KernelUnit, sequence: Value, /, start: Value | None = None) -> Record:
    b = unit.builder
    first = conversions.as_index(b, integer(0) if start is None else start, "the start")
    pairs = ((integer(b.op(ops.ADD, first, k)), item) for k, item in enumerate(items_in(sequence)))
    return Record(tuple, tuple(Record(tuple, pair) for pair in pairs))


def _limits(query: Callable[[Any], Any], unit: KernelUnit, dtype: Value, /) -> Static:
    """`np.finfo` and `np.iinfo`."""
    t = scalars.named_by(dtype.value) if isinstance(dtype, Static) else None
    if t is None or t.kind not in ("fc" if query is np.finfo else "iu"):
        raise Refusal(f"`np.{query.__name__}` does not apply to {type_of(dtype)}")
    return Static(query(t.dtype))


def _result_type(unit: KernelUnit, /, *values: Value) -> Static:
    named = [
        getattr(v.element, "dtype", None) if isinstance(v, ArrayView) else getattr(v, "value", None) for v in values
    ]
    types = [None if each is None else scalars.named_by(each) for each in named]
    if not types or None in types:
        raise Refusal("`np.result_type` needs dtypes of numbers", "Pass `x.dtype`, or a type such as `np.float32`.")
    return Static(np.result_type(*(t.dtype for t in types if t)))


def _classes(value: Value) -> Any:
    if isinstance(value, Record) and value.is_sequence:
        return tuple(map(_classes, value.items))
    if not (isinstance(value, Static) and isinstance(value.value, type | UnionType)):
        raise Refusal(f"`isinstance` needs a class, not {type_of(value)}")
    return value.value


def _team_number(unit: KernelUnit) -> Number:
    assert unit.team is not None
    b, loop = unit.builder, unit.team.loop
    number: ir.Operand = ZERO
    for index, extent in zip(loop.indices, loop.extents, strict=True):
        number = b.op(ops.ADD, b.op(ops.MUL, number, extent), index)
    return integer(number)


def _fail(unit: KernelUnit, error: Static, message: Static, /, *details: Value) -> Value:
    numbers = [conversions.as_index(unit.builder, detail, "a detail") for detail in details]
    unit.fail(error.value, Message(message.value, (INT,) * len(numbers)), *numbers)
    return NONE


def _only_in_for(name: str, unit: KernelUnit, *values: Value) -> Static:
    raise Refusal(f"`{name}` can stand only right after the `in` of a `for` statement")


def _atomic(name: str, unit: KernelUnit, array: Value, index: Value, value: Value, /) -> Value:
    return memory.atomic(name, unit, array, index, value)


FUNCTIONS: dict[Any, Implementation] = {
    **{getattr(math, name): partial(_unary, name) for name in UNARY},
    **{getattr(math, name): partial(_binary, name) for name in BINARY},
    **{getattr(math, name): partial(_to_whole, name) for name in ("floor", "ceil", "trunc")},
    math.fabs: partial(_unary, "abs"),
    math.log: _log,
    math.hypot: _hypot,
    math.pow: _pow,
    math.ldexp: _ldexp,
    math.degrees: partial(_scaled, 180 / math.pi),
    math.radians: partial(_scaled, math.pi / 180),
    math.isnan: partial(_classify, "ne"),
    math.isinf: partial(_classify, "eq"),
    math.isfinite: partial(_classify, "lt"),
    cmath.exp: _complex_exp,
    abs: lambda unit, x, /: arithmetic.absolute(unit.builder, as_number(x, "the argument")),
    all: partial(_all_or_any, "and"),
    any: partial(_all_or_any, "or"),
    complex: _complex,
    divmod: _divmod,
    enumerate: _enumerate,
    isinstance: lambda unit, x, classes, /: literal(BOOL, is_instance(type_of(x), _classes(classes))),
    len: _length,
    max: partial(_extremum, "max"),
    min: partial(_extremum, "min"),
    pow: lambda unit, x, y, /: arithmetic.binary(unit, "pow", as_number(x, "the base"), as_number(y, "the exponent")),
    range: partial(_only_in_for, "range"),
    reversed: lambda unit, x, /: Record(tuple, items_in(x)[::-1]),
    round: partial(_to_whole, "rint"),
    tuple: lambda unit, x, /: Record(tuple, items_in(x)),
    zip: _zip,
    np.result_type: _result_type,
    np.finfo: partial(_limits, np.finfo),
    np.iinfo: partial(_limits, np.iinfo),
    **{getattr(np, name): partial(_as_ufunc, partial(_unary, name)) for name in ("floor", "ceil", "trunc", "rint")},
    **{getattr(language, name): partial(_only_in_for, f"ob.{name}") for name in _LOOPS},
    **{
        getattr(language, f"atomic_{name}"): partial(_atomic, name)
        for name in ("min", "max", "and", "or", "xor", "exchange")
    },
    language.atomic_add: memory.atomic_add,
    language.atomic_cas: lambda unit, array, index, old, new, /: memory.atomic("cas", unit, array, index, old, new),
    language.scratch: memory.scratch,
    language.local: memory.local,
    language.has_lanes: lambda unit: literal(BOOL, unit.has_lanes),
    language.as_dense: memory.as_dense,
    language.streaming_store: memory.streaming_store,
    language.prefetch: memory.prefetch,
    language.clock: lambda unit: integer(unit.builder.emit(ir.Clock(type=I64))),
    language.team_number: _team_number,
    language.item_bytes: lambda unit: literal(INT, WIDEST_ACCESS * unit.target.lanes_are_threads),
    language.lanes_are_threads: lambda unit: literal(BOOL, unit.target.lanes_are_threads),
    language.checks_bounds: lambda unit: literal(BOOL, unit.checked),
    language.fail: _fail,
    language.fma: lambda unit, a, b, c, /: _apply("fma", unit, a, b, c),
}
FUNCTIONS |= {ufunc: partial(_as_ufunc, FUNCTIONS[function]) for ufunc, function in NUMPY_NAMES.items()}
