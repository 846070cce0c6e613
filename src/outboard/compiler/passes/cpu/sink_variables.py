"""Moves a variable into the block that alone uses it, such as the counter of a `while` loop.

Assumes nothing. A lane that has left the block then needs nothing of the variable kept, so its updates need no blend,
and a counter that all lanes step alike stays a scalar.

    k = 0; block { loop { ...; k = k + 1 } }      becomes      block { k = 0; loop { ...; k = k + 1 } }
"""

from collections import defaultdict
from dataclasses import replace

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.rewriter import clone


def sink_variables(kernel: ir.Kernel) -> ir.Kernel:
    return replace(kernel, body=_sunk(kernel.body))


def _touched(node: ir.Node) -> set[object]:
    return {*scopes.assigned([node]), *(used for inner in ir.walk([node]) for used in scopes.uses(inner))}


def _is_loop(node: ir.Node) -> bool:
    return isinstance(node, ir.Block) and any(isinstance(inner, ir.For | ir.Loop) for inner in node.bodies[0])


def _sunk(body: ir.Body) -> ir.Body:
    body = [clone(node, bodies=tuple(map(_sunk, node.bodies))) if node.bodies else node for node in body]
    if not any(map(_is_loop, body)):
        return body
    users: dict[object, ir.Body] = defaultdict(list)
    for node in body:
        for item in _touched(node):
            users[item].append(node)
    moved: set[ir.Node] = set()
    arrivals: dict[ir.Node, ir.Body] = defaultdict(list)
    for node in body:
        if isinstance(node, ir.Declare) and len(node.variables) == 1:
            match users[node.variables[0]]:
                case [ir.Assign(variables=[_]) as start, block] if _is_loop(block):
                    moved |= {node, start}
                    arrivals[block] += [node, start]
    for block, nodes in arrivals.items():
        block.bodies = (nodes + block.bodies[0],)
    return [node for node in body if node not in moved]
