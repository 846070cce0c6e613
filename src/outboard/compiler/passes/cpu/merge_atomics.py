"""Does neighbouring masked atomics in one loop over the running lanes, since each such loop ends unpredictably.

Assumes vectorised IR that is not yet split. Guarantees that each lane keeps the order of its own accesses. Only atomics
whose old values are unused take part. It adds the operations `bits` (a mask as an integer) and `lowest_bit`.

    atomic_add(a, i, x) where m; atomic_add(b, i, y) where m
becomes
    for k in bits(m) { atomic_add(a, i[k], x[k]); atomic_add(b, i[k], y[k]) }
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import I64, POINTER


def merge_atomics(kernel: ir.Kernel) -> ir.Kernel:
    found = {node for node in ir.walk(kernel.body) if _is_masked_atomic(node)}
    if found:
        found.difference_update(arg for node in ir.walk(kernel.body) for arg in node.args)
    return _Joiner(found).run(kernel) if found else kernel


def _is_masked_atomic(node: ir.Node) -> bool:
    return isinstance(node, ir.VectorAccess) and isinstance(node.access, ir.Atomic) and node.masked


class _Joiner(Rewriter):
    def __init__(self, atomics: set[ir.Node]) -> None:
        super().__init__()
        self.atomics = atomics

    def body(self, nodes: ir.Body) -> None:
        waiting: list[ir.VectorAccess] = []
        for node in nodes:
            joins = node in self.atomics
            is_pure = isinstance(node, ir.Op | ir.Read | ir.Assign | ir.Declare)
            if waiting and not (is_pure or (joins and node.args[-1] is waiting[0].args[-1])):
                self._each_lane(waiting)
                waiting = []
            if joins and isinstance(node, ir.VectorAccess):
                waiting.append(node)
            else:
                super().body([node])
        if waiting:
            self._each_lane(waiting)

    def _in_memory(self, vector: Operand) -> Operand:
        t, width = vector.type, vector.width
        block = self.b.emit(ir.Allocate(args=(Const(I64, width * t.size),), type=POINTER))
        store = ir.Store(type=t)
        self.b.emit(
            ir.VectorAccess(access=store, contiguous=True, masked=False, args=(block, vector), type=t, width=width)
        )
        return block

    def _each_lane(self, atomics: list[ir.VectorAccess]) -> None:
        b = self.b
        b.place = atomics[0].place
        vectors = dict.fromkeys(arg for node in atomics for arg in self.args(node)[2:-1])
        blocks = {vector: self._in_memory(vector) for vector in vectors}
        (running,) = b.variables("lanes", [b.op("bits", self.get(atomics[0].args[-1]), type=I64, width=1)])
        with b.repeating() as done:
            left = b.read(running)
            with b.when(b.op("eq", left, 0)):
                b.exit(done)
            b.assign([running], [b.op("and", left, b.op("sub", left, 1))])
            lane = b.op("lowest_bit", left)
            own = {vector: b.emit(ir.Load(args=(block, lane), type=vector.type)) for vector, block in blocks.items()}
            for node in atomics:
                start, scale, steps, *values, _ = self.args(node)
                element = b.op("offset", start, b.op("mul", b.cast(own[steps], I64), scale))
                b.emit(clone(node.access, args=(element, ZERO, *(own[value] for value in values))))
