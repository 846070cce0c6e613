"""Lets a vector loop's unlocked additions wait until the next vector has been computed, or the loop has ended.

By then their mask is known, so the loop over their lanes ends without a stall; and what was prefetched has arrived.
Only additions to arrays that nothing else in the loop touches can wait.
"""

from dataclasses import dataclass

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import clone
from outboard.compiler.ir.scalars import I64, POINTER
from outboard.compiler.passes.cpu.lane_values import each_bit, keep_in


def access_of(node: ir.Node) -> ir.Node:
    return node.access if isinstance(node, ir.VectorAccess) else node


def may_wait(loop: ir.Node, unread: set[ir.Node], origins: Origins) -> set[ir.Node]:
    """Those of the `unread` atomics that can wait in this loop."""
    nodes = list(ir.walk(loop.bodies[0]))
    additions = {
        node
        for node in unread.intersection(nodes)
        if isinstance(access := access_of(node), ir.Atomic)
        if access.opcode is ops.ADD and not (access.contended or access.private)
    }
    if not additions or scopes.escapes(loop.bodies[0]):
        return set()
    touched = [
        origins.blocks(node.args[0])
        for node in nodes
        if isinstance(access := access_of(node), ir.Access)
        if node not in additions and not isinstance(access, ir.Prefetch)
    ]
    others = frozenset[Operand]().union(*touched)
    return {node for node in additions if all(touched) and (own := origins.blocks(node.args[0])) and not own & others}


@dataclass
class Waiting:
    """Additions under one mask. Each has a block of addresses, a constant to add to those, and a block of values."""

    lanes: ir.Variable
    additions: list[tuple[ir.Access, Operand, Operand, Operand]]

    def settle(self, b: Builder) -> None:
        with each_bit(b, b.read(self.lanes)) as lane:
            blocks = dict.fromkeys(addresses for _, addresses, _, _ in self.additions)
            places = {block: b.emit(ir.Load(args=(block, lane), type=I64)) for block in blocks}
            for access, addresses, shift, values in self.additions:
                element = b.op(ops.OFFSET, b.op(ops.BITCAST, places[addresses], type=POINTER), shift)
                b.emit(clone(access, args=(element, ZERO, b.emit(ir.Load(args=(values, lane), type=access.type)))))


def delay(b: Builder, additions: list[ir.VectorAccess], before_loop: ir.Body) -> Waiting:
    """Does the last vector's additions, and keeps these. The caller must `settle` them after the loop."""
    parts, width = [], additions[0].width
    for node in additions:
        start, scale, steps, values, _ = node.args
        shift: Operand = ZERO
        if isinstance(start, ir.Op) and start.opcode is ops.OFFSET and isinstance(start.args[1], Const):
            start, shift = start.args
        first = b.op(ops.BITCAST, b.op(ops.SPLAT, start, width=width), type=I64)
        offsets = b.op(ops.MUL, b.cast(steps, I64), b.op(ops.SPLAT, scale, width=width))
        parts.append((node.access, b.op(ops.ADD, first, offsets), shift, values))
    with b.inside(before_loop):
        vectors = dict.fromkeys(vector for _, addresses, _, values in parts for vector in (addresses, values))
        blocks = {v: b.emit(ir.Allocate(args=(Const(I64, width * v.type.size),), type=POINTER)) for v in vectors}
        (lanes,) = b.variables("waiting", [ZERO])
    waiting = Waiting(lanes, [(access, blocks[at], shift, blocks[values]) for access, at, shift, values in parts])
    waiting.settle(b)
    for vector, block in blocks.items():
        keep_in(b, block, vector, for_lanes=False)
    b.assign([lanes], [b.op(ops.BITS, additions[0].args[-1], type=I64, width=1)])
    return waiting
