"""Emits a parallel loop as a serial one, whose items run in order."""

from collections.abc import Container
from contextlib import ExitStack

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.rewriter import Duplicator, Rewriter, accumulate, clone


def emit_serially(outer: Rewriter, loop: ir.Parallel, kept: Container[ir.Node]) -> None:
    """`outer` has reached the loop, and visits the nodes that it has `kept`. Teams become one, with their scratch."""
    b, writer = outer.b, _Serialiser(outer, kept)
    if loop.scratch is None:
        writer.visit(loop)
        return
    team = clone(loop, args=(ONE, writer.get(loop.args[-1])), bodies=([],), indices=[clone(loop.indices[0])])
    team.scratch = writer.values[loop.scratch] = clone(loop.scratch)
    with b.inside(b.emit(team).bodies[0]):
        writer.items(loop)


def serial_twin(outer: Rewriter, loop: ir.Node) -> ir.For:
    """Emits a copy of a loop in which every parallel one is serial. None may use scratch."""
    _Serialiser(outer, ()).visit(loop)
    assert isinstance(twin := outer.b.body[-1], ir.For)
    return twin


class _Serialiser(Duplicator):
    def __init__(self, outer: Rewriter, kept: Container[ir.Node]) -> None:
        super().__init__(outer)
        self.kept, self.values = kept, dict(outer.values)
        self.serial: set[ir.Reduction] = set()

    def items(self, loop: ir.Parallel) -> None:
        with ExitStack() as loops:
            for index, extent in zip(loop.indices, loop.extents, strict=True):
                self.values[index] = loops.enter_context(self.b.counting(ZERO, self.get(extent)))
            self.body(loop.bodies[0])

    def visit(self, node: ir.Node) -> None:
        if node in self.kept:
            own, self.outside.values = self.outside.values, self.values
            self.outside.visit(node)
            self.outside.values = own
        elif isinstance(node, ir.Parallel):
            self.serial.update(node.reductions)
            self.items(node)
        elif isinstance(node, ir.Reduce) and node.reduction in self.serial:
            variables = [self.twins.get(variable, variable) for variable in node.reduction.variables]
            accumulate(self.b, node.reduction, variables, self.args(node))
        elif isinstance(node, ir.Allocate | ir.Access):
            self.copy(node, private=False)
        else:
            super().visit(node)
