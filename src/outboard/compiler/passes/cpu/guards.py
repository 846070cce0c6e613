"""Chooses the guards of a loop's quick body, for `hoist_checks`.

A guard that fails only costs time. So one guard can stand for the wrap and the check of several neighbouring elements.
"""

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand

Guards = dict[ir.Node, tuple[int, int]]  # before a wrap or check: how far below and above its index the guard reaches
_EFFECTS = (ir.Store, ir.Atomic, ir.Reduce, ir.Print)
_NEAR = 64  # elements


def place_guards(body: ir.Body, dropped: set[ir.Node], invariance: Invariance) -> Guards:
    """Adds to `dropped` the wraps and checks that the guards replace."""
    guards: Guards = {}
    own = set(scopes.declared(body))

    def has_effects(node: ir.Node) -> bool:
        return scopes.holds([node], *_EFFECTS) or not own.issuperset(scopes.assigned([node]))

    def search(nodes: ir.Body) -> None:
        leaders: dict[tuple[Operand, Operand], tuple[ir.Node, int]] = {}
        for node in nodes:
            is_last = has_effects(node)
            if node not in dropped and (isinstance(node, ir.Check) or ir.opcode_of(node) is ops.WRAP):
                if invariance.holds(node.args[0]):
                    continue
                dropped.add(node)
                base, offset = _split(node.args[0], dropped)
                leader, first = leaders.setdefault((base, node.args[1]), (node, offset))
                if abs(offset - first) > _NEAR:
                    leader, first = leaders[base, node.args[1]] = node, offset
                below, above = guards.get(leader, (0, 0))
                guards[leader] = max(below, first - offset), max(above, offset - first)
            elif isinstance(node, ir.If | ir.Block) or not is_last:
                for inner in node.bodies[: 1 if is_last else None]:  # a vector may run both sides
                    search(inner)
            if is_last:
                return

    search(body)
    return guards


def _split(index: Operand, dropped: set[ir.Node]) -> tuple[Operand, int]:
    """As a value plus a constant, given that the dropped wraps do nothing."""
    match index:
        case ir.Op(opcode=ops.WRAP) if index in dropped:
            return _split(index.args[0], dropped)
        case ir.Op(opcode=ops.ADD, args=(rest, Const(value=number)) | (Const(value=number), rest)):
            base, offset = _split(rest, dropped)
            return base, offset + int(number)
        case ir.Op(opcode=ops.SUB, args=(rest, Const(value=number))):
            base, offset = _split(rest, dropped)
            return base, offset - int(number)
    return index, 0
