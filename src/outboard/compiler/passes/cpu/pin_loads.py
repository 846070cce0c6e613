"""Pins each vector load that a few nearby operations share, so that it is made once, in a kernel full of them.

Assumes scheduled IR. Guarantees the same nodes in the same order. Short of registers, GCC reads such a vector from
memory again for each use, and a run of multiply-adds then waits on its loads.

    a = load p; b = a * x; c = a * y      becomes      a = pinned load p; b = a * x; c = a * y
"""

from collections import defaultdict
from itertools import chain

from outboard.compiler.ir import nodes as ir

_NEARBY = 40  # nodes from a load to its last use; one that waits longer would be spilled
_DENSE = 64  # such loads in one body; a kernel with fewer is left to the C++ compiler


def pin_loads(kernel: ir.Kernel) -> ir.Kernel:
    found = [_shared_loads(body) for owner in ir.walk(kernel.body) for body in owner.bodies if len(body) > 2 * _DENSE]
    if max(map(len, found), default=0) >= _DENSE:
        for load in chain(*found):
            load.pinned = True
    return kernel


def _shared_loads(body: ir.Body) -> list[ir.VectorAccess]:
    uses: dict[ir.Operand, list[int]] = defaultdict(list)
    for position, statement in enumerate(body):
        for node in ir.walk([statement]):
            for arg in node.args:
                uses[arg].append(position)
    return [
        node
        for position, node in enumerate(body)
        if isinstance(node, ir.VectorAccess) and isinstance(node.access, ir.Load) and len(node.args) == 1
        if len(uses[node]) > 1 and uses[node][-1] - position <= _NEARBY
    ]
