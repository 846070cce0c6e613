"""The loops of an array statement: parallel at a kernel's top level, on the lanes in a team, and serial in an item."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView, Lazy
from outboard.compiler.frontend.whole.lazy import Shape, all_of, is_single, is_small, rank, size_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import accumulate
from outboard.compiler.ir.scalars import I64, POINTER

Body = Callable[[Sequence[Operand]], None]
_TOO_SHORT = 4  # for a vector


def densest_axis(shape: Shape, strided: Sequence[int]) -> int:
    return min(reversed(range(len(shape))), key=lambda axis: (shape[axis] == ONE, strided[axis]))


def _joined(unit: KernelUnit, shape: Shape, parts: Sequence[Lazy], body: Body) -> tuple[Shape, Body] | None:
    """The same work with its last axes as one, if `parts` lie without gaps along those. Short rows then fill vectors.

    The last index passes its extent, so this is not for the user's own loops, whose items are told apart by indices.
    """
    if rank(shape) < 2 or is_single(shape[-1]):
        return None
    if unit.team or unit.level not in ("kernel", "teams") or not all(p.is_plain for p in parts):
        return None
    views = [source.view for part in parts for source in part.sources]
    for count in range(len(shape), 1, -1):
        if all(view.shape[-count:] == shape[-count:] for view in views):
            if sum(_is_dense(unit, view, count) for view in views) == len(views):
                break
    else:
        return None
    flat = (*shape[:-count], size_of(unit.builder, shape[-count:]))
    return flat, lambda at: body([*at[:-1], *[ZERO] * (count - 1), at[-1]])


def _is_dense(unit: KernelUnit, view: ArrayView, count: int) -> bool:
    b, step = unit.builder, len(view.pointers)
    if view.shape[-1] == arrays.window_of(view).whole.shape[-1]:
        unit.layouts.wish_dense(view.pointers[0])
    wanted = (b.op(ops.MUL, stride, step) for stride in arrays.dense_strides(b, view.shape[-count:])[0])
    return view.strides[-count:] == tuple(wanted)


def repays_vectors(parts: Sequence[Lazy], strided: int) -> bool:
    """Gathering and scattering the elements must not cost more than a vector gains."""
    return not strided or any(part.is_heavy for part in parts) or 3 * strided < sum(len(p.sources) for p in parts)


def serially(unit: KernelUnit, shape: Shape, body: Body, may_unroll: bool = True) -> None:
    unit.wish_constant(*shape)
    if may_unroll and is_small(shape):
        for indices in itertools.product(*(range(int(n.value)) for n in shape if isinstance(n, Const))):
            body([Const(I64, index) for index in indices])
        return
    with ExitStack() as loops:
        body([ZERO if n == ONE else loops.enter_context(unit.builder.counting(ZERO, n)) for n in shape])


def loop(
    unit: KernelUnit, kind: str, shape: Shape, body: Body, inner: int, reductions: Sequence[ir.Reduction] = ()
) -> None:
    """One loop of the IR, in which the axis `inner` is the last."""
    b, order = unit.builder, [axis for axis in range(len(shape)) if axis != inner and shape[axis] != ONE] + [inner]
    node = ir.Parallel(kind=kind, args=tuple(shape[axis] for axis in order), bodies=([],), indices=[], place=b.place)
    node.indices, node.reductions = [ir.Parameter(type=I64) for _ in order], list(reductions)
    node.is_statement = True
    if kind == "teams":
        node.args, node.scratch = (*node.args, ZERO), ir.Parameter(type=POINTER)
    unit.loops.append(node)
    with b.inside(node.bodies[0]):
        body([node.indices[order.index(axis)] if axis in order else ZERO for axis in range(len(shape))])
    unit.loops.pop()
    b.emit(node)


def over(
    unit: KernelUnit,
    shape: Shape,
    body: Body,
    parts: Sequence[Lazy],
    strided: Sequence[int],
    reductions: Sequence[ir.Reduction] = (),
    is_rare: bool = False,
) -> None:
    """Run `body`, which reads or writes `parts`, for each element, in the order and the form that suit them."""
    if not is_small(shape) and (found := _joined(unit, shape, parts, body)):
        (shape, body), strided = found, [*strided[: len(found[0]) - 1], 0]
    inner = densest_axis(shape, strided)
    unit.wish_constant(shape[inner], beside=[*shape[:inner], *shape[inner + 1 :]])
    if not unit.target.lanes_are_threads and rank(shape) > 1 and is_small([shape[inner]], _TOO_SHORT):
        short, whole = inner, body

        def body(at: Sequence[Operand]) -> None:
            serially(unit, (length,), lambda own: whole([*at[:short], *own, *at[short + 1 :]]))

        length, shape = shape[short], (*shape[:short], ONE, *shape[short + 1 :])
        inner = densest_axis(shape, strided)
    each(unit, shape, body, inner, not is_rare and repays_vectors(parts, strided[inner]), reductions)


def each(
    unit: KernelUnit, shape: Shape, body: Body, inner: int, by_vectors: bool, reductions: Sequence[ir.Reduction] = ()
) -> None:
    """Run `body` for each element. `inner` is the axis that neighbouring lanes share out."""
    is_cpu = not unit.target.lanes_are_threads
    unit.wish_constant(*(shape if is_cpu else shape[inner:][:1]))
    if unit.level not in ("kernel", "teams") or is_small(shape, 1) or is_cpu and is_small(shape):
        serially(unit, shape, body)
        return
    kind = "parallel" if unit.level == "kernel" else "lanes"
    if not is_cpu:
        loop(unit, kind, shape, body, inner, reductions)
        return

    def in_general() -> None:  # teams with no lanes are a CPU's threads with no vectors
        loop(unit, "teams" if kind == "parallel" else kind, shape, body, inner, reductions)

    def plainly(indices: Sequence[Operand]) -> None:
        unit.vector_indices[indices[inner]] = assumed
        body(indices)

    if not by_vectors and kind == "parallel":
        in_general()
        return
    assumed: list[Operand] = []
    versions(unit, assumed, lambda: loop(unit, kind, shape, plainly, inner, reductions), in_general)


def versions(unit: KernelUnit, assumed: list[Operand], quick: Callable[[], None], general: Callable[[], None]) -> None:
    """`quick` loads whole vectors. It adds to `assumed` that no array is broadcast along them from an extent of 1."""
    b, nodes = unit.builder, list[ir.Node]()
    with b.inside(nodes):
        quick()
    b.either(all_of(b, list(dict.fromkeys(assumed))), lambda: b.body.extend(nodes), general)


def contribute(unit: KernelUnit, reduction: ir.Reduction, parts: Sequence[Operand]) -> None:
    if unit.loops and reduction in unit.loops[-1].reductions:
        unit.builder.emit(ir.Reduce(reduction=reduction, args=tuple(parts)))
    else:
        accumulate(unit.builder, reduction, reduction.variables, parts)
