"""Does neighbouring masked atomics and scatters in one loop over the lanes, since each such loop ends unpredictably.

Assumes vectorised IR that is not yet split. Guarantees that each lane keeps the order of its own accesses. Only atomics
whose old values are unused take part.

    atomic_add(a, i, x) where m; atomic_add(b, i, y) where m
becomes
    for k in bits(m) { atomic_add(a, i[k], x[k]); atomic_add(b, i[k], y[k]) }
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.cpu.lane_values import each_lane


def merge_atomics(kernel: ir.Kernel) -> ir.Kernel:
    found = {node for node in ir.walk(kernel.body) if _is_masked_update(node)}
    if found:
        found.difference_update(arg for node in ir.walk(kernel.body) for arg in node.args)
    return _Merger(found).run(kernel) if found else kernel


def _is_masked_update(node: ir.Node) -> bool:
    if not isinstance(node, ir.VectorAccess) or not node.masked or node.contiguous:
        return False
    return isinstance(node.access, ir.Atomic) or (isinstance(node.access, ir.Store) and node.access.private)


def _may_pass(node: ir.Node, waiting: list[ir.VectorAccess]) -> bool:
    """Whether it may come before them."""
    access = node.access if isinstance(node, ir.VectorAccess) else node
    if isinstance(access, ir.Load):
        return not access.private and all(each.access.private for each in waiting)
    return isinstance(node, ir.Op | ir.Read | ir.Assign | ir.Declare)


class _Merger(Rewriter):
    def __init__(self, atomics: set[ir.Node]) -> None:
        super().__init__()
        self.atomics = atomics

    def body(self, nodes: ir.Body) -> None:
        waiting: list[ir.VectorAccess] = []
        for node in nodes:
            joins = node in self.atomics
            if waiting and not (_may_pass(node, waiting) or (joins and node.args[-1] is waiting[0].args[-1])):
                self._each_lane(waiting)
                waiting = []
            if joins and isinstance(node, ir.VectorAccess):
                waiting.append(node)
            else:
                super().body([node])
        if waiting:
            self._each_lane(waiting)

    def _each_lane(self, atomics: list[ir.VectorAccess]) -> None:
        b = self.b
        b.place = atomics[0].place
        vectors = [arg for node in atomics for arg in self.args(node)[2:-1]]
        with each_lane(b, self.get(atomics[0].args[-1]), vectors) as own:
            for node in atomics:
                start, scale, steps, *values, _ = self.args(node)
                element = b.op(ops.OFFSET, start, b.op(ops.MUL, b.cast(own[steps], I64), scale))
                b.emit(clone(node.access, args=(element, ZERO, *(own[value] for value in values))))
