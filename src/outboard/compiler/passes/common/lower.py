"""Turns arrays into pointers, and Python's division into the machine's.

Assumes nothing. Guarantees that no `Array`, `floor_div` or `mod` remains. Arrays that may differ are no longer told
apart, so this follows every pass that reasons about elements.

    load a[i, j]      becomes      load a.data[i * a.stride0 + j]
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.expansions import floor_division
from outboard.compiler.ir.rewriter import Rewriter


def lower(kernel: ir.Kernel) -> ir.Kernel:
    return _Lowerer().run(kernel)


class _Lowerer(Rewriter):
    def visit(self, node: ir.Node) -> None:
        b = self.b
        match node:
            case ir.Array():
                pass
            case ir.Access(args=(ir.Array() as array, *_)):
                offset = self.get(array.offset)
                for index, stride in zip(node.indices, array.strides, strict=True):
                    offset = b.op(ops.ADD, offset, b.op(ops.MUL, self.get(index), self.get(stride)))
                pointer = self.get(array.pointers[node.component])
                self.copy(node, args=(pointer, offset, *map(self.get, node.values)), component=0, update=0)
            case ir.Op(opcode=ops.FLOOR_DIV | ops.MOD):
                self.values[node] = floor_division(b, node.opcode, *self.args(node))
            case _:
                self.copy(node)
