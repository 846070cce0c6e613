"""Does neighbouring masked atomics and scatters in one loop over the lanes, since each such loop ends unpredictably.

Assumes vectorised IR that is not yet split. Guarantees that each lane keeps the order of its own accesses. Only atomics
whose old values are unused take part. Some wait for the next vector: see delayed_atomics.py.

    atomic_add(a, i, x) where m; atomic_add(b, i, y) where m
becomes
    for k in bits(m) { atomic_add(a, i[k], x[k]); atomic_add(b, i[k], y[k]) }
"""

from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.cpu.delayed_atomics import Waiting, delay, may_wait
from outboard.compiler.passes.cpu.lane_values import each_lane


def merge_atomics(kernel: ir.Kernel) -> ir.Kernel:
    found = {node for node in ir.walk(kernel.body) if _is_masked_update(node)}
    if found:
        found.difference_update(arg for node in ir.walk(kernel.body) for arg in node.args)
    return _Merger(found, Origins(kernel.body)).run(kernel) if found else kernel


def _is_masked_update(node: ir.Node) -> bool:
    if not isinstance(node, ir.VectorAccess) or not node.masked or node.contiguous:
        return False
    return isinstance(node.access, ir.Atomic) or (isinstance(node.access, ir.Store) and node.access.private)


def _may_pass(node: ir.Node, waiting: list[ir.VectorAccess]) -> bool:
    """Whether it may come before them."""
    if isinstance(access := ir.access_of(node), ir.Load):
        return not access.private and all(each.access.private for each in waiting)
    if isinstance(node, ir.If):
        return all(isinstance(ir.access_of(inner), ir.Op | ir.Prefetch) for side in node.bodies for inner in side)
    return isinstance(access, ir.Op | ir.Read | ir.Assign | ir.Declare | ir.Prefetch)


class _Merger(Rewriter):
    def __init__(self, atomics: set[ir.Node], origins: Origins) -> None:
        super().__init__()
        self.atomics, self.origins = atomics, origins
        self.patient: set[ir.Node] = set()  # those that may wait, in the present vector loop
        self.before_loop: ir.Body = []
        self.delayed: list[Waiting] = []

    def visit(self, node: ir.Node) -> None:
        if self.patient or not node.bodies or not (patient := may_wait(node, self.origins)):
            self.copy(node)
            return
        self.patient, self.before_loop, self.delayed = patient, [], []
        self.copy(node)
        self.b.body[-1:-1], self.patient = self.before_loop, set()
        for each in self.delayed:
            each.settle(self.b)

    def body(self, nodes: ir.Body) -> None:
        waiting: list[ir.VectorAccess] = []
        for node in nodes:
            joins = node in self.atomics
            if waiting and not (_may_pass(node, waiting) or (joins and self._kind(node) == self._kind(waiting[0]))):
                self._each_lane(waiting)
                waiting = []
            if joins and isinstance(node, ir.VectorAccess):
                waiting.append(node)
            else:
                super().body([node])
        if waiting:
            self._each_lane(waiting)

    def _kind(self, node: ir.Node) -> tuple[object, bool]:
        """Equal for those that one loop can do."""
        return node.args[-1], node in self.patient

    def _each_lane(self, atomics: list[ir.VectorAccess]) -> None:
        b = self.b
        b.place = atomics[0].place
        if atomics[0] in self.patient:
            self.delayed.append(delay(b, [clone(node, args=self.args(node)) for node in atomics], self.before_loop))
            return
        vectors = [arg for node in atomics for arg in self.args(node)[2:-1]]
        with each_lane(b, self.get(atomics[0].args[-1]), vectors) as own:
            for node in atomics:
                start, scale, steps, *values, _ = self.args(node)
                element = b.op(ops.OFFSET, start, b.op(ops.MUL, b.cast(own[steps], I64), scale))
                b.emit(clone(node.access, args=(element, ZERO, *(own[value] for value in values))))
