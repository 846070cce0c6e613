"""The front end's entry point: a kernel and its argument types in, IR out.

A launch passes 8 bytes for each parameter, in the order of the arguments, depth first:

    a number        as int64, uint64 or float64; a complex one as two
    an array        its address; for structs, the elements in a plane and the first one's offset; its shape;
                    its strides, in elements

An array among the results is its `values.operands`, in which the offset and the strides count real numbers.
"""

from dataclasses import dataclass
from typing import Any

from outboard.compiler import language, structs
from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.datatypes import ArrayType, RecordType, Type
from outboard.compiler.diagnostics import InternalError, Refusal
from outboard.compiler.frontend import arrays, expressions, inlining, statements, walk  # noqa: F401 - two register handlers
from outboard.compiler.frontend.conversions import convert
from outboard.compiler.frontend.layouts import Layouts
from outboard.compiler.frontend.state import KernelUnit, NotConstant, Target
from outboard.compiler.frontend.values import NONE, ArrayView, Number, Record, Value, operands, type_of, views_in
from outboard.compiler.frontend.variable_types import VariableTypes
from outboard.compiler.functions import Definition
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.messages import Hazard
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import F64, I64, POINTER, U64, Scalar

_MAX_ATTEMPTS = 200


@dataclass
class Translated:
    kernel: ir.Kernel
    result: Type
    variable_types: VariableTypes
    captures: list[tuple[Any, str, Any]]  # a cell, dictionary, module or class; a name in it; the value compiled in
    conditions: list[str]  # as `Layouts` gives them
    shapes: list[tuple[Operand, ...]]  # of the arrays among the arguments
    assumed: list[Hazard]
    regions: list[tuple[str, ...]]  # in the order of their timers
    has_array_operations: bool


def passed_as(t: Scalar) -> Scalar:
    """The type of the 8 bytes that carry a real `t` into or out of a launch."""
    return t if t == POINTER else F64 if t.kind == "f" else U64 if t.strong == U64 else I64


def translate(
    definition: Definition, types: dict[str, Type], target: Target, layouts: Layouts | None = None
) -> Translated:
    """`layouts` describes the call at hand. The code suits any other that meets its conditions."""
    variable_types: VariableTypes = {}
    layouts = Layouts() if layouts is None else layouts
    for _ in range(_MAX_ATTEMPTS):
        for slots in variable_types.values():
            slots.is_stale = False
        outcome: Translated | Refusal
        known = len(layouts)
        layouts.start_attempt()
        try:
            outcome = _attempt(KernelUnit(variable_types, target, layouts), definition, types)
        except Refusal as refusal:
            outcome = refusal
            if isinstance(refusal, NotConstant):
                layouts.fix_integers(refusal.value)
        if len(layouts) > known:
            variable_types.clear()
        elif not any(slots.is_stale for slots in variable_types.values()):
            if isinstance(outcome, Refusal) and layouts.has_constants:  # which may be all that is wrong
                return translate(definition, types, target, layouts.without_shapes())
            if isinstance(outcome, Refusal):
                raise outcome.as_error(definition.source.start) from None
            return outcome
    raise InternalError(f"the types in `{definition.name}` do not settle")


def _attempt(unit: KernelUnit, definition: Definition, types: dict[str, Type]) -> Translated:
    b = unit.builder
    parameters: list[ir.Parameter] = []
    arguments = {name: _receive(unit, t, name, parameters, k) for k, (name, t) in enumerate(types.items())}
    unit.timers = arguments.pop(language.TIMERS, None)
    term = inlining.run_function(unit, definition, arguments)
    if unit.early_reads:
        raise unit.early_reads[0]
    last = b.place = definition.source.place(definition.source.tree.body[-1])
    result = walk.forced(term, unit)
    origins = Origins(b.body)
    if not _is_plain_data(result):
        raise Refusal(f"a kernel cannot return {type_of(result)}", "Return numbers, or arrays of numbers.", last)
    blocks = {origin for origin in origins.behind(operands(result)) if isinstance(origin, ir.Allocate)}
    unit.layouts.lasting.update(unit.temporaries[block] for block in blocks if block in unit.temporaries)
    if blocks - unit.temporaries.keys():
        raise Refusal("an `ob.local` ends with its kernel", "Return its `.copy()`.", last)
    of_structs = (view for value in arguments.values() for view in views_in(value) if structs.is_struct(view.element))
    if origins.behind(operands(result)) & origins.behind(view.pointers[0] for view in of_structs):
        raise Refusal("a kernel cannot return a field of an array of structs", "Return its `.copy()`.", last)
    b.emit(ir.Return(args=tuple(b.cast(part, passed_as(part.type)) for part in operands(result))))
    kernel = ir.Kernel(definition.name, parameters, b.body, list(unit.failures), list(unit.messages))
    shapes = [view.shape for value in arguments.values() for view in views_in(value)]
    positions: dict[Operand, int] = {parameter: k for k, parameter in enumerate(parameters)}
    assumed = [
        Hazard(positions[written], positions[other], may_coincide, False, str(place))
        for (written, other), (may_coincide, place) in unit.apart.items()
    ]
    return Translated(
        kernel,
        type_of(result),
        unit.types,
        list(unit.captures.values()),
        unit.layouts.conditions(),
        shapes,
        assumed,
        list(unit.regions),
        unit.has_array_operations,
    )


def _is_plain_data(value: Value) -> bool:
    if isinstance(value, Record):
        return all(map(_is_plain_data, value.items))
    return (
        isinstance(value.element, Scalar)
        if isinstance(value, ArrayView)
        else isinstance(value, Number) or value == NONE
    )


def _receive(unit: KernelUnit, t: Type, name: str, parameters: list[ir.Parameter], position: int = -1) -> Value:
    b, first = unit.builder, len(parameters)

    def parameter(scalar: Scalar, part: str = "") -> Operand:
        parameters.append(ir.Parameter(type=scalar, name=name + part, is_extent=part.startswith(".shape")))
        return parameters[-1]

    if isinstance(t, RecordType):
        fields = list(structs.fields(t.cls) if structs.is_struct(t.cls) else map(str, range(len(t.items))))
        pairs = zip(fields, t.items, strict=True)
        return Record(t.cls, tuple(_receive(unit, item, f"{name}.{field}", parameters) for field, item in pairs))
    if isinstance(t, Scalar):
        wide = passed_as(t.real)
        parts = tuple(
            unit.layouts.receive_integer(position, parameter(wide, part))
            for part in ((".real", ".imag") if t.kind == "c" else ("",))
        )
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
    shape, is_dense = unit.layouts.receive(address, [parameter(I64, f".shape{axis}") for axis in range(t.rank)])
    given = [parameter(I64, f".stride{axis}") for axis in range(t.rank)]
    strides = (
        arrays.dense_strides(b, shape)[0] if is_dense else [ONE if k == t.unit_axis else n for k, n in enumerate(given)]
    )
    unit.arrays.append([*parameters[first:]])
    interleaved = len(pointers) if isinstance(t.element, Scalar) else 1
    scaled = (b.op(ops.MUL, stride, interleaved) for stride in strides)
    return ArrayView(t.element, tuple(pointers), offset, shape, tuple(scaled), name=name)
