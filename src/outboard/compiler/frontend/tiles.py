"""`ob.parallel(..., tile=...)`: a team for each tile, and a lane for each of its items.

    parallel i < n { s += x[i] }
becomes
    teams t < ceil(n / 8) { p = 0; lanes j < min(8, n - 8 t) { p += x[8 t + j] }; s += p }
"""

from dataclasses import replace

from outboard.compiler.frontend.arrays import range_length
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64, POINTER


class _Items(Rewriter):
    def __init__(self, b: Builder, within: dict[ir.Reduction, ir.Reduction]) -> None:
        super().__init__(b)
        self.within = within

    def visit(self, node: ir.Node) -> None:
        self.copy(node, **({"reduction": self.within[node.reduction]} if isinstance(node, ir.Reduce) else {}))


def _loop(b: Builder, kind: str, extents: list[Operand], reductions: list[ir.Reduction]) -> ir.Parallel:
    loop = b.emit(ir.Parallel(kind=kind, args=tuple(extents), bodies=([],), indices=[], reductions=reductions))
    loop.indices = [ir.Parameter(type=I64) for _ in extents]
    return loop


def emit_tiled(b: Builder, loop: ir.Parallel, tile: list[Operand]) -> None:
    counts = [range_length(b, ZERO, extent, side) for extent, side in zip(loop.extents, tile, strict=True)]
    teams = _loop(b, "teams", counts, loop.reductions)
    teams.args, teams.scratch = (*teams.args, ZERO), ir.Parameter(type=POINTER)
    with b.inside(teams.bodies[0]):
        starts = [b.op(ops.MUL, index, side) for index, side in zip(teams.indices, tile, strict=True)]
        rests = (b.op(ops.SUB, extent, start) for extent, start in zip(loop.extents, starts, strict=True))
        within = {
            whole: replace(whole, variables=b.variables(whole.variables[0].name, whole.identity))
            for whole in loop.reductions
        }
        sides = [b.op(ops.MIN, side, rest) for side, rest in zip(tile, rests, strict=True)]
        lanes, items = _loop(b, "lanes", sides, list(within.values())), _Items(b, within)
        lanes.uneven = loop.uneven
        with b.inside(lanes.bodies[0]):
            for index, start, step in zip(loop.indices, starts, lanes.indices, strict=True):
                items.values[index] = b.op(ops.ADD, start, step)
            items.body(loop.bodies[0])
        for whole, part in within.items():
            b.emit(ir.Reduce(reduction=whole, args=tuple(map(b.read, part.variables))))
