"""The loops of an array statement: parallel at a kernel's top level, on the lanes in a team, and serial in an item."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from outboard.compiler.frontend.state import Translation
from outboard.compiler.frontend.values import Lazy
from outboard.compiler.frontend.whole import pinning
from outboard.compiler.frontend.whole.lazy import Shape, all_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import accumulate
from outboard.compiler.ir.scalars import I64, POINTER

Body = Callable[[Sequence[Operand]], None]
_UNROLLED = 16  # elements, which an item then keeps in registers


def either(unit: Translation, condition: Operand, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
    b = unit.builder
    if isinstance(condition, Const):
        (then if condition.value else otherwise)()
        return
    for body, emit in zip(b.emit(ir.If(args=(condition,), bodies=([], []))).bodies, (then, otherwise), strict=True):
        with b.inside(body):
            emit()


def densest_axis(shape: Shape, strided: Sequence[int]) -> int:
    return min(reversed(range(len(shape))), key=lambda axis: (shape[axis] == ONE, strided[axis]))


def suits_vectors(x: Lazy, strided: Sequence[int], axis: int) -> bool:
    """Gathering and scattering the elements must not cost more than a vector gains."""
    return x.is_heavy or 3 * strided[axis] <= len(x.sources)


def serially(unit: Translation, shape: Shape, body: Body) -> None:
    for extent in shape:
        pinning.ask_for_constant(unit, extent)
    known = [int(extent.value) for extent in shape if isinstance(extent, Const)]
    if len(known) == len(shape) and math.prod(known) <= _UNROLLED:
        for indices in itertools.product(*map(range, known)):
            body([Const(I64, index) for index in indices])
        return
    with ExitStack() as loops:
        body([ZERO if n == ONE else loops.enter_context(unit.builder.counting(ZERO, n)) for n in shape])


def loop(
    unit: Translation, kind: str, shape: Shape, body: Body, inner: int, reductions: Sequence[ir.Reduction] = ()
) -> None:
    """One loop of the IR, in which the axis `inner` is the last."""
    b, order = unit.builder, [axis for axis in range(len(shape)) if axis != inner and shape[axis] != ONE] + [inner]
    node = ir.Parallel(kind=kind, args=tuple(shape[axis] for axis in order), bodies=([],), indices=[], place=b.place)
    node.indices, node.reductions = [ir.Parameter(type=I64) for _ in order], list(reductions)
    if kind == "teams":
        node.args, node.scratch = (*node.args, ZERO), ir.Parameter(type=POINTER)
    unit.loops.append(node)
    with b.inside(node.bodies[0]):
        body([node.indices[order.index(axis)] if axis in order else ZERO for axis in range(len(shape))])
    unit.loops.pop()
    b.emit(node)


def each(
    unit: Translation, shape: Shape, body: Body, inner: int, by_vectors: bool, reductions: Sequence[ir.Reduction] = ()
) -> None:
    """Run `body` for each element. `inner` is the axis that neighbouring lanes share out."""
    if unit.level not in ("kernel", "teams") or all(extent == ONE for extent in shape):
        serially(unit, shape, body)
        return
    kind = "parallel" if unit.level == "kernel" else "lanes"
    if unit.target.lanes_are_threads:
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


def versions(unit: Translation, assumed: list[Operand], quick: Callable[[], None], general: Callable[[], None]) -> None:
    """`quick` loads whole vectors. It adds to `assumed` that no array is broadcast along them from an extent of 1."""
    b, nodes = unit.builder, list[ir.Node]()
    with b.inside(nodes):
        quick()
    either(unit, all_of(b, list(dict.fromkeys(assumed))), lambda: b.body.extend(nodes), general)


def contribute(unit: Translation, reduction: ir.Reduction, parts: Sequence[Operand]) -> None:
    if unit.loops and reduction in unit.loops[-1].reductions:
        unit.builder.emit(ir.Reduce(reduction=reduction, args=tuple(parts)))
    else:
        accumulate(unit.builder, reduction, reduction.variables, parts)
