"""Computes before a loop what is the same at every turn.

Assumes nothing. It moves pure operations only, and from inside a branch only cheap ones. What serves only a failure
stays where it is.

    for i { k = splat(seed + c); x[i] = x[i] ^ k }      becomes      k = splat(seed + c); for i { x[i] = x[i] ^ k }
"""

from dataclasses import replace

from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.rewriter import clone

_MOST_CONSTANTS = 500  # vectors of them; more would only wait in memory, and slow the C++ compiler


def hoist_invariants(kernel: ir.Kernel) -> ir.Kernel:
    return replace(kernel, body=_hoisted(kernel.body))


def _hoisted(body: ir.Body) -> ir.Body:
    done: ir.Body = []
    for node in body:
        if node.bodies:
            node = clone(node, bodies=tuple(map(_hoisted, node.bodies)))
        if isinstance(node, ir.For | ir.Loop):
            moved: dict[ir.Node, None] = {}
            rest = _without_invariants(node.bodies[0], Invariance(node), moved, is_sure=True)
            if sum(ir.opcode_of(n) is ops.SPLAT and isinstance(n.args[0], ir.Const) for n in moved) <= _MOST_CONSTANTS:
                node.bodies = (rest,)
                done += moved
        done.append(node)
    return done


def _without_invariants(body: ir.Body, invariance: Invariance, moved: dict[ir.Node, None], is_sure: bool) -> ir.Body:
    """`is_sure` is whether every turn runs the start of `body`."""
    if body and isinstance(body[-1], ir.Fail):
        return body
    kept: ir.Body = []
    for node in body:
        if isinstance(node, ir.Op) and invariance.holds(node) and (is_sure or node.opcode.cost == 1):
            if all(arg in moved or arg not in invariance.inside for arg in node.args):
                moved[node] = None
                continue
        if node.bodies and not isinstance(node, ir.Tasks):  # which would have to be handed each value
            is_entered = is_sure and isinstance(node, ir.Block)
            node = clone(node, bodies=tuple(_without_invariants(b, invariance, moved, is_entered) for b in node.bodies))
        kept.append(node)
    return kept
