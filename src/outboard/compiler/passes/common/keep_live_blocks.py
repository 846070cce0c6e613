"""Tells each `Acquire` which blocks are still in use. It may give any other again.

Assumes lowered, simplified IR. A pointer is in use from where it is made to its last use in the text, or to the end of
any loop that uses it and did not make it. The same holds for a variable, from its declaration.

    a = acquire n; b = acquire n; b[0] = a[0]; c = acquire n; c[0] = b[0]
becomes
    a = acquire n; b = acquire n, keeping a; b[0] = a[0]; c = acquire n, keeping b; c[0] = b[0]
"""

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import POINTER

_Holder = ir.Node | ir.Variable


def keep_live_blocks(kernel: ir.Kernel) -> ir.Kernel:
    return _Keeper(kernel).run(kernel) if scopes.holds(kernel.body, ir.Acquire) else kernel


class _Keeper(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        nodes, origins = list(ir.walk(kernel.body)), Origins(kernel.body)
        self.position = {node: k for k, node in enumerate(nodes)}
        self.made: dict[_Holder, int] = {}
        for node in nodes:
            for holder in node.variables if isinstance(node, ir.Declare) else [node]:
                if holder.type == POINTER:
                    behind = origins.held_by(holder) if isinstance(holder, ir.Variable) else origins.behind([holder])
                    if any(isinstance(value, ir.Acquire) for value in behind):
                        self.made[holder] = self.position[node]
        self.last_use: dict[_Holder, int] = {}
        self._survey(kernel.body, [])

    def _survey(self, body: ir.Body, loops: list[tuple[int, int]]) -> None:
        for node in body:
            for used in self.made.keys() & scopes.uses(node):
                end = next((end for start, end in loops if start > self.made[used]), self.position[node])
                self.last_use[used] = max(self.last_use.get(used, 0), end)
            is_loop = isinstance(node, ir.For | ir.Loop)
            around = [(self.position[node], self.position[[*ir.walk([node])][-1]])] if is_loop else []
            for inner in node.bodies:
                self._survey(inner, loops + around)

    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.Acquire):
            self.copy(node)
            return
        here = self.position[node]
        live = [holder for holder, start in self.made.items() if start < here <= self.last_use.get(holder, -1)]
        kept = (self.b.read(holder) if isinstance(holder, ir.Variable) else self.get(holder) for holder in live)
        self.copy(node, args=(*self.args(node), *dict.fromkeys(kept)))
