"""Gives a team's memory its addresses, and records in the stage how much there is.

Assumes that barriers are in place, since afterwards the arrays can no longer be told apart. Shared memory holds the
slots of reductions and broadcasts. Each scratch array, and the team's `ob.local`s together, lie where the launch says:
after those slots, or in global memory. Which of the two is a fact, so that no access has to ask.
"""

from dataclasses import replace

from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.gpu_program import ON_CHIP, SHARED_ALIGNMENT
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64, POINTER
from outboard.compiler.passes.gpu.placement import load_at


def _lay_out(blocks: list[ir.Allocate]) -> tuple[dict[ir.Node, int], int]:
    offsets: dict[ir.Node, int] = {}
    end = 0
    for block in blocks:
        assert isinstance(size := block.args[0], Const)
        offsets[block], end = end, end + -(-int(size.value) // 8) * 8
    return offsets, -(-end // SHARED_ALIGNMENT) * SHARED_ALIGNMENT


def place_team_memory(kernel: ir.Kernel, stage: gpu_ir.Stage, loop: ir.Parallel, has_room_on_chip: bool) -> ir.Kernel:
    """`loop` is the stage's loop, as it was before it was mapped to threads."""
    blocks = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Allocate) and not node.private]
    slots, stage.shared_bytes = _lay_out([block for block in blocks if not block.zeroed])
    arrays, stage.local_bytes = _lay_out([block for block in blocks if block.zeroed])
    placer, given = _Placer(stage, loop, has_room_on_chip), [*stage.inputs, *stage.places]
    b, parameters = placer.b, [kernel.parameters[0], *given]
    if stage.is_indirect:
        parameters[1:] = [ir.Parameter(type=POINTER)]
        placer.values.update((value, load_at(b, parameters[1], 8 * k, value)) for k, value in enumerate(given))
    starts = [(b.op(ops.SHARED, type=POINTER), slots), *([(placer.at(stage.places[-2]), arrays)] if arrays else [])]
    for start, offsets in starts:
        placer.values.update((block, b.op(ops.OFFSET, start, Const(I64, at))) for block, at in offsets.items())
    placer.body(kernel.body)
    return replace(kernel, parameters=parameters, body=b.body)


class _Placer(Rewriter):
    def __init__(self, stage: gpu_ir.Stage, loop: ir.Parallel, has_room_on_chip: bool) -> None:
        super().__init__()
        self.stage, self.scratch, self.has_room_on_chip = stage, loop.scratch, has_room_on_chip

    def at(self, parameter: Operand) -> Operand:
        """The address that one of the stage's places stands for."""
        assert isinstance(parameter, ir.Parameter)
        b, stage, place = self.b, self.stage, self.get(parameter)
        start: Operand = stage.kernel.parameters[0]
        share = b.op(ops.MUL, b.op(ops.TEAM, type=I64), self.get(stage.places[-1]))
        if self.has_room_on_chip:  # then the global memory may be null, and C++ allows no offset from that
            is_on_chip = b.emit(gpu_ir.Fact(name=ON_CHIP(stage.places.index(parameter))))
            start = b.op(ops.SELECT, is_on_chip, b.op(ops.SHARED, type=POINTER), start)
            share = b.op(ops.SELECT, is_on_chip, 0, share)
        return b.op(ops.OFFSET, start, b.op(ops.ADD, share, place))

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Op) and node.opcode is ops.OFFSET and node.args[0] is self.scratch:
            self.values[node] = self.at(node.args[1])
        elif not isinstance(node, ir.Allocate) or node.private:
            self.copy(node)
