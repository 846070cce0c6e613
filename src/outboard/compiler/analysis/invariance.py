"""Loop invariance: which values are the same at every turn of a loop, and so could be computed before it."""

from collections.abc import Callable, Iterable

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Operand


class Invariance:
    """`fixed` are those of the loop's own indices that count as invariant."""

    def __init__(self, loop: ir.Node, fixed: Iterable[ir.Node] = ()) -> None:
        nodes = list(ir.walk([loop]))
        changed = {*scopes.assigned([loop]), *scopes.declared([loop])}
        self._varying: set[Operand] = {given for node in nodes for given in ir.supplied_by(node)}
        self._varying.difference_update(fixed)
        self.inside: set[ir.Node] = set(nodes)
        for node in nodes:
            if isinstance(node, ir.Op | ir.Array):
                varies = not self._varying.isdisjoint(node.args)
            else:
                varies = not isinstance(node, ir.Read) or node.variable in changed
            if varies:
                self._varying.add(node)

    def holds(self, value: Operand) -> bool:
        return value not in self._varying

    def recompute(self, b: Builder, value: Operand, outside: Callable[[Operand], Operand]) -> Operand:
        """Emit an invariant value again. `outside` gives what stands for a value from before the loop."""
        made: dict[Operand, Operand] = {}

        def get(node: Operand) -> Operand:
            if node not in made:
                if isinstance(node, ir.Op) and node in self.inside:
                    made[node] = b.op(node.opcode, *map(get, node.args), type=node.type)
                else:
                    made[node] = (
                        b.read(node.variable) if isinstance(node, ir.Read) and node in self.inside else outside(node)
                    )
            return made[node]

        return get(value)
