"""Lets regions that begin or end together share one reading of the clock, which is most of what a region costs.

Assumes IR that still has its arrays. Guarantees that only the timers' own atomics, and a few cheap operations, lie
between a reading and one that it replaces. What `ob.clock` reads is left alone.

    a = clock; x[0] = 1; b = clock; timers[0] += b - a; c = clock; x[1] = 1; d = clock; timers[2] += d - c
becomes
    a = clock; x[0] = 1; b = clock; timers[0] += b - a; x[1] = 1; d = clock; timers[2] += d - b
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.language import TIMERS

_BUDGET = 32  # of operations, by their cost: less than a reading takes


def share_readings(kernel: ir.Kernel) -> ir.Kernel:
    return _Sharer().run(kernel) if any(map(_is_reading, ir.walk(kernel.body))) else kernel


def _is_reading(node: ir.Node) -> bool:
    return isinstance(node, ir.Clock) and node.of_region


def _cost(node: ir.Node) -> float:
    match node:
        case ir.Op():
            return node.opcode.cost
        case ir.Array() | ir.Declare() | ir.Assign() | ir.Read():
            return 0
        case ir.Atomic(args=(ir.Array(name=name), *_)) if name == TIMERS:
            return 0
    return _BUDGET


class _Sharer(Rewriter):
    def body(self, nodes: ir.Body) -> None:
        last, since = None, 0.0
        for node in nodes:
            if _is_reading(node) and last and since < _BUDGET:
                self.values[node] = self.get(last)
                continue
            last, since = (node, 0) if _is_reading(node) else (last, since + _cost(node))
            super().body([node])
