"""New arrays. At a kernel's top level they come from a pool; a team's are its scratch, and an item's are its locals."""

from dataclasses import replace

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, memory
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView, Lazy, Record, integer
from outboard.compiler.frontend.whole import lazy
from outboard.compiler.frontend.whole.lazy import Shape
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64, POINTER, Scalar

ITEM_ELEMENTS = 128  # in an item's array whose shape is not a constant
_NAME = "a temporary array"


def allocate(unit: KernelUnit, shape: Shape, element: Scalar) -> ArrayView:
    """Its elements are in row-major order, and have no values yet."""
    b, parts = unit.builder, arrays.components(element)
    strides, count = arrays.dense_strides(b, shape)
    place = unit.library_call or b.place
    is_lasting = place in unit.layouts.lasting
    if unit.level == "kernel":  # as NumPy lays it out, with a complex number's parts side by side
        size = b.op(ops.MUL, memory.saturating_product(b, shape), element.size)
        if is_lasting or unit.target.lanes_are_threads or not lazy.is_small(shape):
            block: Operand = b.emit(ir.Acquire(args=(size,), type=POINTER))
        else:
            block = b.emit(ir.Allocate(args=(b.op(ops.MAX, size, element.size),), type=POINTER))
            unit.temporaries[block] = place
        pointers = tuple(b.op(ops.OFFSET, block, Const(I64, k * part.size)) for k, part in enumerate(parts))
        return ArrayView(
            element, pointers, ZERO, shape, tuple(b.op(ops.MUL, s, len(parts)) for s in strides), name=_NAME
        )
    rooms = [_room(unit, shape, element, count) for _ in range(1 + len(unit.carried) * is_lasting)]
    unit.temporaries.update((pointer, place) for room in rooms for pointer in room.pointers)
    pointers = rooms[-1].pointers
    for room in rooms[:-1]:  # one of them holds no array of an earlier turn of the loops around
        is_taken = lazy.any_of(b, [b.op(ops.EQ, own, other) for own in room.pointers for other in unit.carried])
        pointers = tuple(b.op(ops.SELECT, is_taken, *pair) for pair in zip(pointers, room.pointers, strict=True))
    return replace(rooms[0], pointers=pointers, shape=shape, strides=strides, name=_NAME)


def like(unit: KernelUnit, x: Lazy, element: Scalar) -> ArrayView:
    """Column-major if `x` is, as NumPy's order "K" has it."""
    rank = len(x.shape)
    is_whole = rank > 1 and lazy.rank(x.shape) == rank and any(lazy.rank(s.view.shape) == rank for s in x.sources)
    if x.is_by_rows or unit.level != "kernel" or not is_whole or x.strided[0] or not all(x.strided[1:]):
        return allocate(unit, x.shape, element)
    return arrays.transposed(allocate(unit, x.shape[::-1], element), range(rank)[::-1])


def _room(unit: KernelUnit, shape: Shape, element: Scalar, count: Operand) -> ArrayView:
    b, dtype = unit.builder, Static(element.dtype)
    if unit.level == "teams":
        return memory.scratch(unit, Record(tuple, tuple(integer(_most(unit, n)) for n in shape)), dtype)
    if isinstance(count, Const):
        return memory.unset_local(unit, max(int(count.value), 1), element)
    unit.wish_constant(*shape)
    unit.too_large.add(is_too_large := b.op(ops.LT, ITEM_ELEMENTS, count))
    text = f"an array of shape {{}} is too large for an item, whose limit is {ITEM_ELEMENTS} elements; use ob.teams"
    texts, words = lazy.shown([shape])
    unit.fail_if(is_too_large, ValueError, text.format(*texts), *words)
    return memory.unset_local(unit, ITEM_ELEMENTS, element)


def _most(unit: KernelUnit, extent: Operand) -> Operand:
    """A bound on an extent that is the same for every team."""
    assert unit.team is not None
    if memory.is_known_before(unit.team, extent):
        return extent
    if extent in unit.at_most:
        return _most(unit, unit.at_most[extent])
    if isinstance(extent, ir.Op) and extent.opcode in (ops.SELECT, ops.MUL):
        bounds = (_most(unit, arg) for arg in extent.args[-2:])
        return unit.builder.op(ops.MAX if extent.opcode is ops.SELECT else ops.MUL, *bounds)
    if lazy.is_single(extent):
        return ONE
    advice = "Make the largest that any team needs with `ob.scratch`, and store into a slice of it."
    raise Refusal("the shape of a team's new array must have a bound that is known when the teams start", advice)
