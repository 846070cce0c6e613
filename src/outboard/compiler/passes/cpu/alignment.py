"""Where a long row's whole vectors should begin, so that they do not straddle cache lines. It changes nothing.

NumPy's arrays begin anywhere in a line, and a light loop over such an array takes up to twice as long.
Fetching its rows ahead hides much of the same cost for the accesses that still straddle.
"""

from collections.abc import Callable

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.addresses import terms_of
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.cpu.widths import usual_body

AHEAD = 2048  # bytes
_LINE = 64  # bytes
_LARGEST_BODY = 160  # nodes; a larger one does not wait for memory
_FEWEST_VECTORS = 6


def _row_of(access: ir.Access) -> object:
    terms = terms_of(access.args[0]) + terms_of(access.args[1], access.type.size)
    return frozenset(term for term in terms.items() if term[0] is not None)


class Alignment:
    def __init__(self, loop: ir.Parallel, facts: Uniformity, register_bytes: int, lanes: int) -> None:
        self.loop, self.register_bytes, self.lanes = loop, register_bytes, lanes
        self.leader: ir.Access | None = None
        self.streams: set[ir.Access] = set()  # one access of each row, beside which the row is fetched `AHEAD`
        nodes = list(ir.walk(usual_body(loop)))
        is_light = len(nodes) <= _LARGEST_BODY and not any(map(ir.is_math, nodes))
        # The order of a sum must not depend on addresses, and `index ^ key` needs vectors to begin at whole numbers.
        is_free = all(r.is_ordered or all(v.type.is_integer for v in r.variables) for r in loop.reductions) and not any(
            ir.opcode_of(node) is ops.XOR and loop.indices[-1] in node.args for node in nodes
        )
        is_long = bool(loop.written_as) and not loop.refilled and not isinstance(loop.extents[-1], Const)
        if is_light and is_free and is_long and register_bytes > 16 and not scopes.holds(nodes, ir.Guard, ir.Loop):
            self.invariance = Invariance(loop, loop.indices)
            whole = [
                node
                for node in nodes
                if isinstance(node, ir.Load | ir.Store) and facts.stride(node.args[1]) == 1
                if not node.private
                and facts.is_uniform(node.args[0])
                and all(map(self.invariance.holds, node.args[:2]))
            ]
            self.leader = max(whole, key=lambda node: isinstance(node, ir.Store), default=None)
            rows = {_row_of(node): node for node in whole if not getattr(node, "streaming", False)}
            self.streams.update(rows.values())

    def _leader_at(self, b: Builder, item: Operand, outside: Callable[[Operand], Operand]) -> tuple[Operand, ...]:
        assert self.leader
        index = self.loop.indices[-1]
        return tuple(
            self.invariance.recompute(b, arg, lambda value: item if value is index else outside(value))
            for arg in self.leader.args[:2]
        )

    def fetch_end(self, b: Builder, count: Operand, outside: Callable[[Operand], Operand]) -> None:
        """Fetch the lines in which a streamed row ends and the next begins: parts of lines go through the caches."""
        if isinstance(self.leader, ir.Store) and self.leader.streaming:
            pointer, last = self._leader_at(b, b.op(ops.SUB, count, 1), outside)
            for element in (last, b.op(ops.ADD, last, _LINE // self.leader.type.size)):
                b.emit(ir.Prefetch(args=(pointer, element), type=self.leader.type))

    def first_from(self, b: Builder, first: Operand, stop: Operand, outside: Callable[[Operand], Operand]) -> Operand:
        """The item, from `first` on, at which the leading access begins a register's worth of memory."""
        assert self.leader
        size = self.leader.type.size
        pointer, element = self._leader_at(b, first, outside)
        place = b.op(ops.ADD, b.op(ops.SHR, b.cast(pointer, I64), size.bit_length() - 1), element)
        gap = b.op(ops.AND, b.op(ops.NEG, place), min(self.lanes, self.register_bytes // size) - 1)
        is_long = b.op(ops.LE, _FEWEST_VECTORS * self.lanes, b.op(ops.SUB, stop, first))
        return b.op(ops.ADD, first, b.op(ops.SELECT, is_long, gap, ZERO))
