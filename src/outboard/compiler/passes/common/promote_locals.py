"""Turns a small `ob.local` into variables, so that it lives in registers.

Assumes simplified IR, in which unrolled loops have left constant indices. A block is promoted when it is only ever
loaded and stored, at constant indices, by the item that made it.

    p = allocate 16; p[1] = x; y = p[1]      becomes      v0 = v1 = 0; v1 = x; y = v1
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import Rewriter


def promote_locals(kernel: ir.Kernel) -> ir.Kernel:
    cells: dict[ir.Node, dict[int, ir.Variable]] = {}
    owners: dict[ir.Node, ir.Node | None] = {}

    def survey(body: ir.Body, loop: ir.Node | None) -> None:
        for node in body:
            if isinstance(node, ir.Allocate):
                cells[node], owners[node] = {}, loop
            for position, block in enumerate(node.args):
                if isinstance(block, ir.Allocate) and block in cells:
                    index = node.args[1] if isinstance(node, ir.Load | ir.Store) and position == 0 else None
                    if isinstance(index, Const) and owners[block] is loop:
                        cells[block].setdefault(int(index.value), ir.Variable(node.type, "local"))
                    else:
                        del cells[block]
            for inner in node.bodies:
                survey(inner, node if isinstance(node, ir.Parallel) else loop)

    survey(kernel.body, None)
    return _Promoter(cells).run(kernel) if cells else kernel


class _Promoter(Rewriter):
    def __init__(self, cells: dict[ir.Node, dict[int, ir.Variable]]) -> None:
        super().__init__()
        self.cells = cells

    def visit(self, node: ir.Node) -> None:
        if node in self.cells:
            variables = list(self.cells[node].values())
            self.b.emit(ir.Declare(variables=variables))
            self.b.assign(variables, [constant(variable.type, 0) for variable in variables])
            return
        match node:
            case ir.Load(args=(ir.Node() as block, Const(value=index))) if block in self.cells:
                self.values[node] = self.b.read(self.cells[block][int(index)])
            case ir.Store(args=(ir.Node() as block, Const(value=index), value)) if block in self.cells:
                self.b.assign([self.cells[block][int(index)]], [self.get(value)])
            case _:
                self.copy(node)
