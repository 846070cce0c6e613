"""Loads and stores whose lanes step by -1, 2 or -2 elements, as whole vectors and shuffles.

No element is written that the items do not write, and none is read outside the stretch that they read. So a store to
every other element is whole only beside its partner, as with the two parts of a complex number.
"""

from outboard.compiler.analysis.addresses import terms_of
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64
from outboard.compiler.passes.cpu.lane_values import LaneArithmetic

_PURE = (ir.Op, ir.Read, ir.Assign, ir.Declare)


def _is_shared(access: ir.Access, facts: Uniformity) -> bool:
    return not access.private and facts.is_uniform(access.args[0])


def _pairs(body: ir.Body, facts: Uniformity) -> dict[ir.Node, tuple[ir.Node, int]]:
    """Each access's partner, and which of the two neighbours it is. Nothing between them can tell their order."""
    pairs: dict[ir.Node, tuple[ir.Node, int]] = {}
    waiting: dict[tuple[object, int], ir.Node] = {}
    for node in body:
        if isinstance(node, _PURE):
            continue
        is_access = isinstance(node, ir.Load | ir.Store)
        key = partner = None
        if isinstance(node, ir.Load | ir.Store) and facts.stride(node.args[1]) in (2, -2) and _is_shared(node, facts):
            terms = terms_of(node.args[0])
            terms.update(terms_of(node.args[1], node.type.size))
            offset, row = terms.pop(None, 0), (type(node), node.type, frozenset(terms.items()))
            key = row, offset
            for place, gap in enumerate((node.type.size, -node.type.size)):
                if not partner and (partner := waiting.pop((row, offset + gap), None)):
                    pairs[node], pairs[partner] = (partner, place), (node, 1 - place)
        if not (is_access and all(isinstance(each, ir.Load) for each in (node, next(iter(waiting.values()), node)))):
            waiting.clear()
        if key and not partner:
            waiting[key] = node
    return pairs


class StridedAccesses:
    def __init__(self, math: LaneArithmetic, loop: ir.Parallel, facts: Uniformity) -> None:
        self.math, self.b = math, math.b
        bodies = (body for node in ir.walk([loop]) for body in node.bodies)
        self.pairs = {node: pair for body in bodies for node, pair in _pairs(body, facts).items()}
        self.held: dict[ir.Node, Operand] = {}  # what the first of a pair has loaded or will store, for the second

    def is_whole(self, node: ir.Access, step: Operand) -> bool:
        """`step` is in elements."""
        if not isinstance(step, Const) or not isinstance(node, ir.Load | ir.Store):
            return False
        return step.value == -1 or (abs(step.value) == 2 and (isinstance(node, ir.Load) or node in self.pairs))

    def emit(self, node: ir.Access, start: Operand, step: int, values: list[Operand], mask: Operand | None) -> Operand:
        """`start` is the address of lane 0's element."""
        mask = mask and self.math.mask_for(mask, node.type)
        if step < 0:
            start = self._moved(start, (self.math.lanes - 1) * step, node)
            values, mask = [*map(self._reversed, values)], mask and self._reversed(mask)
        if step == -1:
            result = self._whole(node, start, values, mask)
        elif node in self.pairs:
            result = self._paired(node, start, values, mask)
        else:
            result = self._alone(node, start, mask)
        return self._reversed(result) if step < 0 and not values else result

    def _reversed(self, vector: Operand) -> Operand:
        return self.b.op(ops.REVERSE, vector)

    def _moved(self, start: Operand, elements: int, node: ir.Access) -> Operand:
        return self.b.op(ops.OFFSET, start, Const(I64, elements * node.type.size))

    def _whole(self, node: ir.Access, start: Operand, values: list[Operand], mask: Operand | None) -> Operand:
        args = (start, *values, *([mask] if mask else []))
        made = ir.VectorAccess(access=node, contiguous=True, masked=bool(mask), args=args)
        made.type, made.width = node.type, self.math.lanes
        return self.b.emit(made)

    def _zipped(self, even: Operand, odd: Operand, half: Operand) -> Operand:
        return self.b.op(ops.ZIP, even, odd, half, type=even.type)

    def _paired(self, node: ir.Access, start: Operand, values: list[Operand], mask: Operand | None) -> Operand:
        partner, place = self.pairs[node]
        if values and node not in self.held:  # the second store does both
            self.held[partner] = values[0]
            return values[0]
        if not values and node in self.held:
            return self.held.pop(node)
        even_and_odd = [*values, self.held.pop(node)][:: -1 if place else 1] if values else []
        halves = [
            self._whole(
                node,
                self._moved(start, int(half.value) * self.math.lanes - place, node),
                [self._zipped(even_and_odd[0], even_and_odd[1], half)] if values else [],
                mask and self._zipped(mask, mask, half),
            )
            for half in (ZERO, ONE)
        ]
        if values:
            return halves[0]
        parts = [self.b.op(ops.UNZIP, *halves, k, k, type=node.type) for k in (ZERO, ONE)]
        self.held[partner] = parts[1 - place]
        return parts[place]

    def _alone(self, node: ir.Access, start: Operand, mask: Operand | None) -> Operand:
        """The second vector starts one element early, so that it ends at the last lane's."""
        first = second = None
        if mask:
            idle = self.math.mask_for(self.math.vector(Const(BOOL, False)), node.type)
            first, second = self._zipped(mask, idle, ZERO), self._zipped(idle, mask, ONE)
        low = self._whole(node, start, [], first)
        high = self._whole(node, self._moved(start, self.math.lanes - 1, node), [], second)
        return self.b.op(ops.UNZIP, low, high, ZERO, ONE, type=node.type)
