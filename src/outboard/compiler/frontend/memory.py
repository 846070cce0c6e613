"""The language's memory functions: `ob.scratch`, `ob.local`, atomics and hints."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from outboard.compiler import structs
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, conversions
from outboard.compiler.frontend.state import KernelUnit, Team
from outboard.compiler.frontend.values import NONE, ArrayView, Number, Record, Value, as_number, type_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops, scalars
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, F16, F64, I64, POINTER, Scalar

ALIGNMENT = 64
MAX_LOCAL_BYTES = 64 * 1024
_BEYOND_MEMORY = 2**48  # elements; a larger scratch is refused as this, so that its size cannot wrap
_REGISTER_SIZED = 256  # bytes; smaller locals do not count toward the limit


def _element(dtype: Value) -> Scalar | type:
    named = dtype.value if isinstance(dtype, Static) else None
    if scalar := scalars.named_by(named):
        return scalar.strong
    if not (isinstance(named, type) and structs.is_struct(named)):
        raise Refusal(f"{type_of(dtype)} is not a dtype", "Use a NumPy type such as `np.float64`, or `x.dtype`.")
    try:
        structs.stored_type(named)
    except TypeError as error:
        raise Refusal(str(error)) from None
    return named


def _indices(unit: KernelUnit, value: Value, role: str) -> list[Operand]:
    items = value.items if isinstance(value, Record) and value.is_sequence else (value,)
    return [conversions.as_index(unit.builder, item, role) for item in items]


def local(unit: KernelUnit, shape: Value, dtype: Value) -> Value:
    element, extents = _element(dtype), _indices(unit, shape, "an extent")
    if not all(isinstance(extent, Const) and extent.value > 0 for extent in extents):
        advice = "Use a literal or a captured constant; `ob.scratch` may have a size known only at the launch."
        raise Refusal("the shape of `ob.local` must be a positive constant", advice)
    return _local(unit, extents, element, zeroed=True)


def unset_local(unit: KernelUnit, length: int, element: Scalar) -> ArrayView:
    return _local(unit, [Const(I64, length)], element, zeroed=False)


def _local(unit: KernelUnit, extents: list[Operand], element: Scalar | type, zeroed: bool) -> ArrayView:
    b = unit.builder
    strides, count = arrays.dense_strides(b, extents)
    assert isinstance(count, Const)
    sizes = [int(count.value) * t.size for t in arrays.components(element)]
    unit.local_bytes += sum(sizes) if sum(sizes) > _REGISTER_SIZED else 0
    if unit.local_bytes > MAX_LOCAL_BYTES or min(sizes) <= 0:
        advice = "Use `ob.scratch`, or pass an array."
        raise Refusal(
            f"this kernel's `ob.local` and temporary arrays pass the limit of {MAX_LOCAL_BYTES} bytes an item", advice
        )
    private = unit.level in ("parallel", "lanes")
    blocks = [ir.Allocate(args=(Const(I64, size),), type=POINTER, private=private, zeroed=zeroed) for size in sizes]
    return ArrayView(element, tuple(map(b.emit, blocks)), ZERO, tuple(extents), strides, private, "local")


def scratch(unit: KernelUnit, shape: Value, dtype: Value) -> ArrayView:
    team = unit.team
    if unit.level != "teams" or team is None or team.loop.scratch is None:
        advice = "Make it inside `ob.teams`, outside any `ob.lanes` loop; an item's own array is `ob.local`."
        raise Refusal("`ob.scratch` belongs to a team", advice)
    b, element = team.prologue, _element(dtype)
    extents = [b.op(ops.MAX, before_team(team, extent, {}), 0) for extent in _indices(unit, shape, "an extent")]
    strides, _ = arrays.dense_strides(b, extents)
    count, pointers = saturating_product(b, extents), []
    for t in arrays.components(element):
        # Never folded, so that even the first array has a node that says where it is made.
        start = ir.Op(opcode=ops.OFFSET, args=(team.loop.scratch, team.scratch_bytes), type=POINTER)
        pointers.append(unit.builder.emit(start))
        size = b.op(ops.AND, b.op(ops.ADD, b.op(ops.MUL, count, t.size), ALIGNMENT - 1), -ALIGNMENT)
        team.scratch_bytes = b.op(ops.ADD, team.scratch_bytes, size)
    return ArrayView(element, tuple(pointers), ZERO, tuple(extents), strides, name="scratch")


def saturating_product(b: Builder, extents: Sequence[Operand]) -> Operand:
    """A product that is too large for any memory stays so, and does not wrap. It needs no division."""
    if len(extents) == 1:
        return b.op(ops.MIN, extents[0], _BEYOND_MEMORY)
    rough = reduce(partial(b.op, ops.MUL), [Const(F64, 1.0), *(b.cast(extent, F64) for extent in extents)])
    return b.cast(b.op(ops.MIN, rough, _BEYOND_MEMORY), I64)  # exact, since 53 bits hold what is not cut


def is_known_before(team: Team, value: Operand) -> bool:
    seen, waiting = set[Operand](), [value]
    while waiting:
        if (each := waiting.pop()) not in seen and not isinstance(each, Const) and each.serial >= team.loop.serial:
            if not isinstance(each, ir.Op):
                return False
            seen.add(each)
            waiting += each.args
    return True


def before_team(team: Team, value: Operand, made: dict[Operand, Operand]) -> Operand:
    """The same value, computed before the teams start."""
    if isinstance(value, Const) or value.serial < team.loop.serial:
        return value
    if not isinstance(value, ir.Op):
        advice = "Compute it from the kernel's arguments, or before the `ob.teams` loop."
        raise Refusal("the shape of `ob.scratch` must be the same for every team, and known at their start", advice)
    if value not in made:
        args = (before_team(team, arg, made) for arg in value.args)
        made[value] = team.prologue.op(value.opcode, *args, type=value.type)
    return made[value]


def _locate(unit: KernelUnit, array: Value, index: Value, checked: bool = True) -> ArrayView:
    if not isinstance(array, ArrayView):
        raise Refusal(f"the first argument must be an array, not {type_of(array)}")
    indices = index.items if isinstance(index, Record) and index.is_sequence else (index,)
    if len(indices) != len(array.shape):
        raise Refusal(f"{type_of(array)} needs {len(array.shape)} indices here, not {len(indices)}", "Pass a tuple.")
    positions = [arrays.position(unit, each) for each in indices]
    if not checked:  # a hint: only a constant is worth wrapping
        positions = [replace(each, wraps=each.wraps and isinstance(each.index, Const)) for each in positions]
    return arrays.subscript(unit, array, positions, checked)


def atomic(name: str, unit: KernelUnit, array: Value, index: Value, *values: Value, contended: bool = True) -> Value:
    b, view = unit.builder, _locate(unit, array, index)
    t = view.element
    kinds = "iu" if name in ("and", "or", "xor") else "iufc" if name == "add" else "iuf"
    if not isinstance(t, Scalar) or t.kind not in kinds or t in (BOOL, F16):
        raise Refusal(f"`ob.atomic_{name}` does not apply to {type_of(array)}")
    inputs = [conversions.convert(b, as_number(value, "an atomic's value"), t).parts for value in values]
    where, opcode = arrays.address(b, view), ops.named(name)
    old = (
        ir.Atomic(
            opcode=opcode,
            args=(*where, *parts),
            component=plane,
            type=t.real,
            private=view.private,
            contended=contended,
        )
        for plane, parts in enumerate(zip(*inputs, strict=True))
    )
    return Number(t, tuple(map(b.emit, old)))


def atomic_add(unit: KernelUnit, array: Value, index: Value, value: Value, /, *, team_only: Value = NONE) -> Value:
    promised = Const(BOOL, False) if team_only is NONE else conversions.truth(unit.builder, team_only)
    if not isinstance(promised, Const):
        raise Refusal("`team_only` must be known at compile time", "Write True or False.")
    if promised.value and unit.team is None:
        raise Refusal("`team_only` needs a team", "Use it inside `ob.teams`, or leave it out.")
    return atomic("add", unit, array, index, value, contended=not promised.value)


def streaming_store(unit: KernelUnit, array: Value, index: Value, value: Value, /) -> Value:
    arrays.store(unit.builder, _locate(unit, array, index), value, streaming=True)
    return NONE


def prefetch(unit: KernelUnit, array: Value, index: Value) -> Value:
    view = _locate(unit, array, index, checked=False)
    for plane, t in enumerate(arrays.components(view.element)):
        if not view.private:
            unit.builder.emit(ir.Prefetch(args=arrays.address(unit.builder, view), component=plane, type=t))
    return NONE


def as_dense(unit: KernelUnit, array: ArrayView, shape: Value, /) -> Value:
    b, extents = unit.builder, _indices(unit, shape, "an extent")
    strides = (b.op(ops.MUL, stride, array.strides[-1]) for stride in arrays.dense_strides(b, extents)[0])
    return replace(array, shape=tuple(extents), strides=tuple(strides), window=None)
