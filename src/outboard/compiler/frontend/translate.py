"""The front end's entry point: a kernel and its argument types in, IR out.

A launch passes 8 bytes for each parameter, in the order of the arguments, depth first:

    a number        as int64, uint64 or float64; a complex one as two
    an array        its address; for structs, the elements in a plane and the first one's offset; its shape;
                    its strides, in elements
"""

from dataclasses import dataclass
from typing import Any

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayType, RecordType, Static, Type
from outboard.compiler.diagnostics import InternalError, Refusal
from outboard.compiler.frontend import arrays, expressions, inlining, statements  # noqa: F401 - two register handlers
from outboard.compiler.frontend.conversions import convert
from outboard.compiler.frontend.state import Target, Translation
from outboard.compiler.frontend.values import Number, Record, Value, View, operands, type_of
from outboard.compiler.frontend.variable_types import VariableTypes
from outboard.compiler.functions import Definition
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import F64, I64, POINTER, U64, Scalar

_MAX_ATTEMPTS = 200


@dataclass
class Translated:
    kernel: ir.Kernel
    result: Type
    variable_types: VariableTypes
    captures: list[tuple[Any, str, Any]]  # a cell, dictionary, module or class; a name in it; the value compiled in


def passed_as(t: Scalar) -> Scalar:
    """The type of the 8 bytes that carry a real `t` into or out of a launch."""
    return F64 if t.kind == "f" else U64 if t.strong == U64 else I64


def translate(definition: Definition, types: dict[str, Type], target: Target) -> Translated:
    variable_types: VariableTypes = {}
    for _ in range(_MAX_ATTEMPTS):
        for slots in variable_types.values():
            slots.is_stale = False
        outcome: Translated | Refusal
        try:
            outcome = _attempt(Translation(variable_types, target), definition, types)
        except Refusal as refusal:
            outcome = refusal
        if not any(slots.is_stale for slots in variable_types.values()):
            if isinstance(outcome, Refusal):
                raise outcome.as_error(definition.source.start) from None
            return outcome
    raise InternalError(f"the types in `{definition.name}` do not settle")


def _attempt(unit: Translation, definition: Definition, types: dict[str, Type]) -> Translated:
    b = unit.builder
    parameters: list[ir.Parameter] = []
    arguments = {name: _receive(b, t, name, parameters) for name, t in types.items()}
    result = inlining.run_function(unit, definition, arguments)
    if unit.early_reads:
        raise unit.early_reads[0]
    if not _is_plain_data(result):
        last = definition.source.place(definition.source.tree.body[-1])
        raise Refusal(f"a kernel cannot return {type_of(result)}", "Return numbers; write into an argument.", last)
    b.emit(ir.Return(args=tuple(b.cast(part, passed_as(part.type)) for part in operands(result))))
    kernel = ir.Kernel(definition.name, parameters, b.body, list(unit.failures), list(unit.messages))
    return Translated(kernel, type_of(result), unit.types, list(unit.captures.values()))


def _is_plain_data(value: Value) -> bool:
    if isinstance(value, Record):
        return all(map(_is_plain_data, value.items))
    return isinstance(value, Number) or value == Static(None)


def _receive(b: Builder, t: Type, name: str, parameters: list[ir.Parameter]) -> Value:
    def parameter(scalar: Scalar, part: str = "") -> Operand:
        parameters.append(ir.Parameter(type=scalar, name=name + part, is_extent=part.startswith(".shape")))
        return parameters[-1]

    if isinstance(t, RecordType):
        fields = list(structs.fields(t.cls) if structs.is_struct(t.cls) else map(str, range(len(t.items))))
        pairs = zip(fields, t.items, strict=True)
        return Record(t.cls, tuple(_receive(b, item, f"{name}.{field}", parameters) for field, item in pairs))
    if isinstance(t, Scalar):
        wide = passed_as(t.real)
        parts = tuple(parameter(wide, part) for part in ((".real", ".imag") if t.kind == "c" else ("",)))
        return convert(b, Number(Scalar("c", 128) if t.kind == "c" else wide, parts), t)
    if not isinstance(t, ArrayType):
        return t
    address = parameter(POINTER, ".data")
    plane, offset = (
        (ONE, ZERO) if isinstance(t.element, Scalar) else (parameter(I64, ".plane"), parameter(I64, ".offset"))
    )
    pointers, bytes_before = [], 0
    for component in arrays.components(t.element):
        pointers.append(b.op(ops.OFFSET, address, b.op(ops.MUL, plane, bytes_before)))
        bytes_before += component.size
    shape = tuple(parameter(I64, f".shape{axis}") for axis in range(t.rank))
    strides = [parameter(I64, f".stride{axis}") for axis in range(t.rank)]
    interleaved = len(pointers) if isinstance(t.element, Scalar) else 1
    scaled = (b.op(ops.MUL, ONE if axis == t.unit_axis else stride, interleaved) for axis, stride in enumerate(strides))
    return View(t.element, tuple(pointers), offset, shape, tuple(scaled), name=name)
