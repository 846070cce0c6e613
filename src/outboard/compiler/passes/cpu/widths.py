"""How many lanes a CPU loop runs at once. It changes nothing."""

from dataclasses import dataclass

from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import clone

_SHORT_BODY = 8  # vector operations; a sum with fewer waits on its own last step, unless it has four registers
_NARROWEST_BYTES = 16
_LONGEST_WHOLE_ROW = 64


@dataclass(frozen=True)
class Width:
    lanes: int
    lane_bytes: int  # of the loop's main number type, which its masks share


def choose_width(loop: ir.Parallel, facts: Uniformity, register_bytes: int) -> Width:
    """As a rule, two registers of the widest floats in the loop: one hides the latency of the other."""
    loop = clone(loop, bodies=(usual_body(loop),))
    varying = [node for node in ir.walk(loop.bodies[0]) if facts.stride(node) is None]
    accessed = [node.type.size for node in varying if isinstance(node, ir.Access)]
    lane_bytes = max(4, *([node.type.size for node in varying if node.type.kind == "f"] or accessed or [8]))
    if loop.refilled and isinstance(loop.extents[0], Const):
        return Width(int(loop.extents[0].value), lane_bytes)
    per_register = register_bytes // lane_bytes
    lanes = per_register * (4 if _is_latency_bound(loop, facts) else 2)
    extent = loop.extents[-1]
    while isinstance(extent, Const) and lanes > per_register and extent.value <= lanes // 2:
        lanes //= 2
    if row := short_row(loop):
        lanes = row if _NARROWEST_BYTES <= row * lane_bytes < lanes * lane_bytes and row.bit_count() == 1 else lanes
    return Width(lanes, lane_bytes)


def usual_body(loop: ir.Parallel) -> ir.Body:
    """What most of its items run."""
    body = loop.bodies[0]
    return body[-1].bodies[1] if body and isinstance(body[-1], ir.Versioned) else body


def short_row(loop: ir.Parallel) -> int:
    """The last extent, if it is a small constant, as in a layout of [block, component, lane]; else 0."""
    extent = loop.extents[-1]
    return int(extent.value) if isinstance(extent, Const) and extent.value <= _LONGEST_WHOLE_ROW else 0


def _is_latency_bound(loop: ir.Parallel, facts: Uniformity) -> bool:
    """Whether the time goes into a short sum: the loop's own reduction, or a serial loop that all lanes run alike."""
    inner: ir.Body = [node for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.For | ir.Loop)]
    if not inner and not loop.reductions:
        return False
    if facts.masked_labels or not all(facts.is_uniform(*node.args) for node in inner):
        return False
    work = (node for owner in inner or [loop] for node in ir.walk(owner.bodies[0]))
    return sum(facts.stride(node) is None or isinstance(node, ir.Reduce) for node in work) <= _SHORT_BODY
