"""How many lanes a CPU loop runs at once. It changes nothing."""

from dataclasses import dataclass

from outboard.compiler import ir
from outboard.compiler.ir import Const
from outboard.compiler.passes.uniformity import Uniformity

_LATENCY_BOUND_NODES = 24  # a reduction with a body this small waits on its own sum, unless it keeps four


@dataclass(frozen=True)
class Width:
    lanes: int
    lane_bytes: int  # of the loop's main number type, which its masks share


def choose_width(loop: ir.Parallel, facts: Uniformity, register_bytes: int) -> Width:
    """Two registers of the widest floats in the loop: one hides the latency of the other."""
    nodes = list(ir.walk(loop.bodies[0]))
    varying = [node for node in nodes if not facts.is_uniform(node)]
    accessed = [node.type.size for node in varying if isinstance(node, ir.Access)]
    lane_bytes = max(4, *([node.type.size for node in varying if node.type.kind == "f"] or accessed or [8]))
    is_latency_bound = loop.reductions and len(nodes) <= _LATENCY_BOUND_NODES and len(loop.reductions) <= 2
    per_register = register_bytes // lane_bytes
    lanes = per_register * (4 if is_latency_bound else 2)
    extent = loop.extents[-1]
    while isinstance(extent, Const) and lanes > per_register and extent.value <= lanes // 2:
        lanes //= 2
    return Width(lanes, lane_bytes)
