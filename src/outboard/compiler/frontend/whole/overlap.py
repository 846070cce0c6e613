"""Whether a store may change an element that its own value has still to read."""

from functools import cache

from outboard.compiler.analysis.aliasing import BLOCKS
from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView, ReadArray, operands
from outboard.compiler.frontend.whole.lazy import FALSE, TRUE, all_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import I64

Span = tuple[Operand, Operand]  # the first and the last


def _block_of(unit: KernelUnit, pointer: Operand) -> Operand | None:
    """The argument, temporary or scratch array that it points into, unless that depends on the path taken."""
    scratch = unit.team and unit.team.loop.scratch
    while isinstance(pointer, ir.Op) and pointer.opcode is ops.OFFSET:
        if pointer.args[0] is scratch:
            return pointer
        pointer = pointer.args[0]
    return pointer if isinstance(pointer, BLOCKS) else None


def dense_step(unit: KernelUnit, view: ArrayView) -> int | None:
    """Between the elements of a dense array like this: 1 where each part of a complex number has a block of its own."""
    blocks = {_block_of(unit, pointer) for pointer in view.pointers}
    return 1 if view.private or len(view.pointers) == len(blocks) else None if None in blocks else len(view.pointers)


def risk(unit: KernelUnit, target: ArrayView, source: ReadArray, is_in_step: bool = True) -> Operand:
    """Distinct arguments are taken to lie apart, which a launch then tests."""
    b, view = unit.builder, source.view
    is_in_step &= source.is_in_step
    if view.private != target.private or is_in_step and operands(view) == operands(target):
        return FALSE
    blocks = [[_block_of(unit, pointer) for pointer in each.pointers] for each in (target, view)]
    ours, theirs = blocks[0][0], blocks[1][0]
    if ours and theirs and set(blocks[0]).isdisjoint(blocks[1]):
        if not (isinstance(ours, ir.Parameter) and isinstance(theirs, ir.Parameter)):
            return FALSE
        may_coincide = is_in_step and _would_coincide(unit, target, view, ours, theirs)
        if unit.apart.get((ours, theirs), (True,))[0]:
            unit.apart[ours, theirs] = may_coincide, unit.library_call or b.place
        return FALSE
    if _whole(view) == _whole(target):
        spans = zip(_index_spans(b, target), _index_spans(b, view), strict=True)
        return all_of(b, [_meet(b, *pair) for pair in spans if pair[0] != pair[1]])
    return TRUE if view.private else _meet(b, _address_span(b, target), _address_span(b, view))


def _would_coincide(unit: KernelUnit, target: ArrayView, view: ArrayView, ours: Operand, theirs: Operand) -> bool:
    """Whether two views are the same, if the arguments that they are parts of are."""
    first, second = (next(words for words in unit.arrays if words[0] is block) for block in (ours, theirs))
    twins = dict(zip(first, second, strict=False))

    @cache
    def is_twin(x: Operand, y: Operand) -> bool:
        if isinstance(x, ir.Op) and isinstance(y, ir.Op) and x.opcode is y.opcode:
            return x is y or all(map(is_twin, x.args, y.args))
        return x == y or twins.get(x) is y

    return len(operands(target)) == len(operands(view)) and all(map(is_twin, operands(target), operands(view)))


def is_likely(target: ArrayView, view: ArrayView) -> bool:
    """Slices of one array along the same axes, as in a stencil, seldom miss each other."""
    ours, theirs = map(arrays.window_of, (target, view))
    fixed = set(range(len(ours.first))) - {axis for window in (ours, theirs) for axis, _ in window.axes}
    return _whole(view) == _whole(target) and all(ours.first[axis] == theirs.first[axis] for axis in fixed)


def _whole(view: ArrayView) -> list[Operand]:
    return operands(arrays.window_of(view).whole)


def _meet(b: Builder, x: Span, y: Span) -> Operand:
    return b.op(ops.AND, b.op(ops.LE, x[0], y[1]), b.op(ops.LE, y[0], x[1]))


def _widened(b: Builder, span: Span, extent: Operand, step: Operand) -> Span:
    reach = b.op(ops.MUL, b.op(ops.SUB, extent, 1), step)
    if step == ONE:
        return span[0], b.op(ops.ADD, span[1], reach)
    return b.op(ops.ADD, span[0], b.op(ops.MIN, reach, ZERO)), b.op(ops.ADD, span[1], b.op(ops.MAX, reach, ZERO))


def _index_spans(b: Builder, view: ArrayView) -> list[Span]:
    window = arrays.window_of(view)
    spans = [(first, first) for first in window.first]
    for extent, (axis, step) in zip(view.shape, window.axes, strict=True):
        spans[axis] = _widened(b, spans[axis], extent, step)
    return spans


def _address_span(b: Builder, view: ArrayView) -> Span:
    span, size = (view.offset, view.offset), arrays.components(view.element)[0].size
    for extent, stride in zip(view.shape, view.strides, strict=True):
        span = _widened(b, span, extent, stride)
    starts = [b.cast(pointer, I64) for pointer in view.pointers]
    ends = min, max
    first, last = (
        b.op(ops.ADD, b.op(ops.named(end.__name__), starts[0], starts[-1]), b.op(ops.MUL, at, size))
        for end, at in zip(ends, span, strict=True)
    )
    return first, b.op(ops.ADD, last, size - 1)
