"""Makes the vectors of a random generator's round keys once, before its loop. GCC would make them at every turn.

Assumes split IR. It moves pure operations only.

    for i { k = splat(seed + c); x = low_product(x ^ k, m) }      becomes      k = splat(seed + c); for i { ... }
"""

from dataclasses import replace

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.rewriter import clone
from outboard.compiler.passes.cpu.narrow_products import draws_random_numbers


def hoist_invariants(kernel: ir.Kernel) -> ir.Kernel:
    return replace(kernel, body=_hoisted(kernel.body)) if draws_random_numbers(ir.walk(kernel.body)) else kernel


def _hoisted(body: ir.Body) -> ir.Body:
    done: ir.Body = []
    for node in body:
        if node.bodies:
            node = clone(node, bodies=tuple(map(_hoisted, node.bodies)))
        if isinstance(node, ir.For | ir.Loop) and draws_random_numbers(ir.walk([node])):
            done += (keys := _keys(node))
            node.bodies = (_without(node.bodies[0], set(keys)),)
        done.append(node)
    return done


def _keys(loop: ir.Node) -> ir.Body:
    """The integer vectors that are the same at every turn, and what they are made from, in order."""
    fixed: set[object] = set(scopes.free([loop]))
    steady = []
    for node in ir.walk([loop]):
        if isinstance(node, ir.Op) and all(isinstance(arg, ir.Const) or arg in fixed for arg in node.args):
            fixed.add(node)
            steady.append(node)
    needed: set[ir.Operand] = {node for node in steady if node.name == "splat" and node.type.is_integer}
    for node in reversed(steady):
        needed.update(node.args if node in needed else ())
    return [node for node in steady if node in needed]


def _without(body: ir.Body, gone: set[ir.Node]) -> ir.Body:
    kept = (node for node in body if node not in gone)
    return [clone(n, bodies=tuple(_without(inner, gone) for inner in n.bodies)) if n.bodies else n for n in kept]
