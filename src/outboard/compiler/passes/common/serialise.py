"""Emits a parallel loop as a serial one, whose items run in order."""

from contextlib import ExitStack

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.rewriter import Duplicator, accumulate, clone


def emit_serially(b: Builder, loop: ir.Parallel, values: dict[ir.Node, Operand]) -> None:
    """`values` stand for those from before the loop. Teams become one team, which keeps their scratch."""
    writer = _Serialiser(b)
    writer.values.update(values)
    if loop.scratch is None:
        writer.visit(loop)
        return
    team = clone(loop, args=(ONE, writer.get(loop.args[-1])), bodies=([],), indices=[clone(loop.indices[0])])
    team.scratch = writer.values[loop.scratch] = clone(loop.scratch)
    with b.inside(b.emit(team).bodies[0]):
        writer.items(loop)


class _Serialiser(Duplicator):
    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.serial: set[ir.Reduction] = set()

    def items(self, loop: ir.Parallel) -> None:
        with ExitStack() as loops:
            for index, extent in zip(loop.indices, loop.extents, strict=True):
                self.values[index] = loops.enter_context(self.b.counting(ZERO, self.get(extent)))
            self.body(loop.bodies[0])

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Parallel):
            self.serial.update(node.reductions)
            self.items(node)
        elif isinstance(node, ir.Reduce) and node.reduction in self.serial:
            variables = [self.twins.get(variable, variable) for variable in node.reduction.variables]
            accumulate(self.b, node.reduction, variables, self.args(node))
        elif isinstance(node, ir.Allocate | ir.Access):
            self.copy(node, private=False)
        else:
            super().visit(node)
