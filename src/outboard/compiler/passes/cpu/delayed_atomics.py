"""Lets a vector loop's masked, unlocked additions wait until the next vector has been computed, or the loop has ended.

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
from outboard.compiler.passes.cpu.vectorise import DOUBT


def _is_vector_loop(node: ir.Node) -> bool:
    """Or the block around one, which its guards leave."""
    is_guarded = isinstance(node, ir.Block) and node.label.name == DOUBT
    return (is_guarded or (isinstance(node, ir.For) and node.of_vectors)) and not scopes.escapes([node])


def _follows_lane(steps: Operand) -> bool:
    """If so, each item may own its element, and another argument may then be the same array."""
    return any(ir.opcode_of(value) is ops.LANE for value in scopes.behind([steps]))


def may_wait(loop: ir.Node, origins: Origins) -> set[ir.Node]:
    """The additions that can wait until `loop` ends. Arguments that only atomics touch may overlap in any way."""
    if not _is_vector_loop(loop):
        return set()
    nodes = list(ir.walk([loop]))
    read = {arg for node in nodes for arg in node.args}
    atomics = {node: access for node in nodes if isinstance(access := ir.access_of(node), ir.Atomic)}
    if not atomics or any(access.opcode is not ops.ADD or node in read for node, access in atomics.items()):
        return set()
    touched = [origins.blocks(node.args[0]) for node in nodes if isinstance(ir.access_of(node), ir.Load | ir.Store)]
    others = frozenset[Operand]().union(*touched)
    return {
        node
        for node, access in atomics.items()
        if isinstance(node, ir.VectorAccess) and node.masked
        if not (access.contended or access.private or access.is_rare)
        if all(touched) and (own := origins.blocks(node.args[0])) and not own & others
        if not _follows_lane(node.args[2])
    }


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
