"""Moves the largest blocks to the heap, so that a kernel fits the small stack of whatever thread calls it.

Assumes vectorised IR, in which an item's `ob.local` has become a block for all lanes.

    tasks { p = allocate 512000 }      becomes      tasks { p = allocate 512000 on the heap }
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import Rewriter

_STACK_BYTES = 8 * 1024  # for a kernel's own blocks, and as much again for a task's


def limit_stack(kernel: ir.Kernel) -> ir.Kernel:
    moved: set[ir.Node] = set()
    for body in (kernel.body, *(node.bodies[0] for node in ir.walk(kernel.body) if isinstance(node, ir.Tasks))):
        total = 0
        for block in sorted(ir.blocks_of(body), key=_size):
            total += _size(block)
            moved.update([block] * (total > _STACK_BYTES))
    return _Mover(moved).run(kernel) if moved else kernel


def _size(block: ir.Allocate) -> int:
    assert isinstance(size := block.args[0], Const)
    return int(size.value)


class _Mover(Rewriter):
    def __init__(self, moved: set[ir.Node]) -> None:
        super().__init__()
        self.moved = moved

    def visit(self, node: ir.Node) -> None:
        self.copy(node, **({"on_heap": True} if node in self.moved else {}))
