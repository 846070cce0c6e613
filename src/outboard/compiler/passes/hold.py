"""Pins each vector load that a few nearby operations of a long body share, so that it is made once.

Assumes scheduled IR. Guarantees the same nodes in the same order. Short of registers, GCC reads such a vector from
memory again for each use, and a run of multiply-adds then waits on its loads.

    a = load p; b = a * x; c = a * y      becomes      a = pinned load p; b = a * x; c = a * y
"""

from collections import defaultdict

from outboard.compiler import ir

_LONG_BODY = 128  # nodes
_NEARBY = 40  # nodes from a load to its last use; one that waits longer would be spilled


def hold(kernel: ir.Kernel) -> ir.Kernel:
    for body in (body for owner in ir.walk(kernel.body) for body in owner.bodies if len(body) > _LONG_BODY):
        uses: dict[ir.Operand, list[int]] = defaultdict(list)
        for position, statement in enumerate(body):
            for node in ir.walk([statement]):
                for arg in node.args:
                    uses[arg].append(position)
        for position, node in enumerate(body):
            if isinstance(node, ir.VectorAccess) and isinstance(node.access, ir.Load) and len(node.args) == 1:
                node.pinned = len(uses[node]) > 1 and uses[node][-1] - position <= _NEARBY
    return kernel
