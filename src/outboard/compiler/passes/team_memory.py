"""Gives a team's memory its addresses, and records in the stage how much there is.

Assumes that barriers are in place, since afterwards the arrays can no longer be told apart. Shared memory holds the
slots of reductions and broadcasts. The team's `ob.local`s and its scratch follow them there, unless the launch passes
global memory instead.
"""

from dataclasses import replace

from outboard.compiler import gpu_ir, ir
from outboard.compiler.builder import ZERO
from outboard.compiler.ir import Const, Operand
from outboard.compiler.passes.placement import load_at
from outboard.compiler.passes.rewriter import Rewriter
from outboard.compiler.scalars import I64, POINTER


def _lay_out(blocks: list[ir.Allocate]) -> tuple[dict[ir.Node, int], int]:
    offsets: dict[ir.Node, int] = {}
    end = 0
    for block in blocks:
        assert isinstance(size := block.args[0], Const)
        offsets[block], end = end, end + -(-int(size.value) // 8) * 8
    return offsets, -(-end // gpu_ir.SHARED_ALIGNMENT) * gpu_ir.SHARED_ALIGNMENT


def place_team_memory(kernel: ir.Kernel, stage: gpu_ir.Stage, size: Operand, has_room_on_chip: bool) -> ir.Kernel:
    """`size` is the bytes of a team's scratch: a constant, or one of the stage's inputs."""
    blocks = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Allocate) and not node.private]
    slots, stage.shared_bytes = _lay_out([block for block in blocks if not block.zeroed])
    arrays, stage.local_bytes = _lay_out([block for block in blocks if block.zeroed])
    if has_room_on_chip and isinstance(size, Const):
        stage.always_on_chip = stage.shared_bytes + stage.local_bytes + size.value <= gpu_ir.DEFAULT_SHARED_BYTES
    placer = _Placer()
    b, off_chip, parameters = placer.b, kernel.parameters[0], kernel.parameters[: 1 + len(stage.inputs)]
    if stage.is_indirect:
        parameters = [off_chip, ir.Parameter(type=POINTER)]
        placer.values.update((given, load_at(b, parameters[1], 8 * k, given)) for k, given in enumerate(stage.inputs))
    shared = b.op("shared", type=POINTER)
    base = b.op("offset", shared, Const(I64, stage.shared_bytes))
    if not stage.always_on_chip:
        share = b.op("mul", b.op("team", type=I64), b.op("add", placer.get(size), stage.local_bytes))
        is_on_chip = b.op("eq", b.op("bitcast", off_chip, type=I64), ZERO)
        base = b.op("select", is_on_chip, base, b.op("offset", off_chip, share))
    for start, offsets in ((shared, slots), (base, arrays)):
        placer.values.update((block, b.op("offset", start, Const(I64, at))) for block, at in offsets.items())
    for scratch in kernel.parameters[1 + len(stage.inputs) :]:
        placer.values[scratch] = b.op("offset", base, Const(I64, stage.local_bytes))
    placer.body(kernel.body)
    return replace(kernel, parameters=parameters, body=b.body)


class _Placer(Rewriter):
    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.Allocate) or node.private:
            self.copy(node)
