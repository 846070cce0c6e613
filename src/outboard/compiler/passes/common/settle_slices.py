"""Decides what the ranges of a kernel's serial loops prove of the slices in its array statements.

Assumes simplified IR. It changes only integers outside the parallel loops, and the branches on them. Slices that are
not clipped then have the same extent, so nothing tests or broadcasts them, and those that cannot overlap need no copy.

    for j < n { m = min(j + 2, n + 1) - max(j, 0); if m != 2 { fail }; parallel k < m { ... } }
becomes
    for j < n { parallel k < 2 { ... } }
"""

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import BOOL, I64
from outboard.compiler.passes.common.simplify import simplify

_ROUNDS = 4  # a slice's bounds, their clipping, its length, and what was asked of that


def settle_slices(kernel: ir.Kernel) -> ir.Kernel:
    for _ in range(_ROUNDS):
        moving = _moving(kernel.body, set())
        ranges = Ranges(kernel) if moving else None
        if not (ranges and (known := {node: same for node in moving if (same := _equal(node, ranges))})):
            break
        kernel = simplify(_Settler(known).run(kernel))
    return kernel


def _moving(body: ir.Body, seen: set[Operand]) -> list[ir.Op]:
    """The operations that follow from the index of a serial loop around array statements."""
    found = []
    for node in body:
        if isinstance(node, ir.Op) and not seen.isdisjoint(node.args):
            seen.add(node)
            found.append(node)
        elif isinstance(node, ir.For) and any(getattr(each, "is_statement", False) for each in ir.walk([node])):
            seen.add(node.index)
        for inner in () if isinstance(node, ir.Parallel) else node.bodies:
            found += _moving(inner, seen)
    return found


def _equal(node: ir.Op, ranges: Ranges) -> Operand | None:
    """A constant or an argument that it is sure to equal."""
    if node.opcode.is_comparison:
        return next((Const(BOOL, truth) for truth in (False, True) if ranges.decides(node, node, truth)), None)
    if node.type != I64:
        return None
    for chosen, other in (node.args, node.args[::-1]) if node.opcode in (ops.MIN, ops.MAX) else ():
        gap = poly.minus(ranges.exact(other), ranges.exact(chosen))
        if ranges.at(node).proves(poly.scaled(gap, 1 if node.opcode is ops.MIN else -1)):
            return chosen
    number = poly.as_constant(ranges.polynomial(node))
    return None if number is None else Const(I64, I64.wrap(number))


class _Settler(Rewriter):
    def __init__(self, known: dict[ir.Op, Operand]) -> None:
        super().__init__()
        self.known = known

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Op) and node in self.known:
            self.values[node] = self.get(self.known[node])
        else:
            self.copy(node)
