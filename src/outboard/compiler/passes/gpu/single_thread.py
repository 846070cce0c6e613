"""Makes team code act as if run once, though all of a team's threads reach it.

Assumes a stage whose loop is over teams. Guarantees that every store, atomic and clock read outside `lanes` is in a
`SingleThread`, and that the other threads get what they need of its values through team memory. It needs no barrier
inside, so it takes in as much as it can: from the first access of a stretch without `lanes` to the last write. If it
fails, the others learn of that in the same way.

    k = atomic_add(n, 0, 1); a[k] = 1; lanes j { b[k, j] = 0 }
becomes
    single_thread { k = atomic_add(n, 0, 1); a[k] = 1; box[0] = k }; lanes j { b[box[0], j] = 0 }
"""

from collections import Counter
from itertools import groupby

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64, POINTER
from outboard.compiler.passes.gpu.placement import load_at, store_at

_ONCE = (ir.Store, ir.Atomic, ir.Clock)


def guard_team_writes(kernel: ir.Kernel) -> ir.Kernel:
    return _WriteGuarder(kernel).run(kernel)


def _count_uses(nodes: ir.Body) -> Counter[ir.Node | ir.Variable]:
    return Counter(used for node in ir.walk(nodes) for used in scopes.uses(node))


def _needs_all_threads(node: ir.Node) -> bool:
    return scopes.holds([node], ir.Parallel, ir.Allocate) or bool(scopes.escapes([node]))


class _WriteGuarder(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.uses = _count_uses(kernel.body)
        self.in_team_code = False

    def nested(self, owner: ir.Node, nodes: ir.Body) -> None:
        outer = self.in_team_code
        self.in_team_code = owner.kind == "teams" if isinstance(owner, ir.Parallel) else outer
        if self.in_team_code:
            self._team_code(nodes)
        else:
            self.body(nodes)
        self.in_team_code = outer

    def visit(self, node: ir.Node) -> None:
        self.copy(node)
        if isinstance(node, ir.Allocate) and self.in_team_code:
            assert isinstance(size := node.args[0], Const)
            word, words = ir.Parameter(type=I64), Const(I64, -(-int(size.value) // 8))
            clear = ir.Store(args=(self.get(node), word, ZERO), type=I64, place=node.place)
            self.b.emit(ir.Parallel(kind="lanes", args=(words,), bodies=([clear],), indices=[word]))

    def _team_code(self, nodes: ir.Body) -> None:
        for needs_all, group in groupby(nodes, _needs_all_threads):
            run = list(group)
            writes = [] if needs_all else [k for k, node in enumerate(run) if scopes.holds([node], *_ONCE)]
            if not writes:
                self.body(run)
                continue
            first = next(k for k, node in enumerate(run) if scopes.holds([node], ir.Load, *_ONCE))
            self.body(run[:first])
            self._single_thread(run[first : writes[-1] + 1])
            self.body(run[writes[-1] + 1 :])

    def _single_thread(self, nodes: ir.Body) -> None:
        b, changed = self.b, scopes.assigned(nodes)
        kept: dict[ir.Node, None] = {}
        for node in nodes:  # what does not depend on the rest stays with all threads
            is_free = isinstance(node, ir.Op | ir.Declare | ir.Read)
            if is_free and not any(used in kept or used in changed for used in scopes.uses(node)):
                self.body([node])
            else:
                kept[node] = None
        inside = _count_uses(list(kept))
        made: list[ir.Node | ir.Variable] = [*kept, *changed]
        wanted = [item for item in made if self.uses[item] > inside[item]]
        may_fail = scopes.holds(list(kept), ir.Fail)
        box = ir.Allocate(args=(Const(I64, 8 * (len(wanted) + may_fail)),), type=POINTER)
        if wanted or may_fail:
            b.emit(box)
        self.in_team_code = False
        with b.inside(b.emit(gpu_ir.SingleThread(bodies=([],))).bodies[0]):
            if may_fail:
                store_at(b, box, 8 * len(wanted), ONE)
            self.body(list(kept))
            if may_fail:
                store_at(b, box, 8 * len(wanted), ZERO)
            for k, item in enumerate(wanted):
                store_at(b, box, 8 * k, b.read(item) if isinstance(item, ir.Variable) else self.get(item))
        self.in_team_code = True
        if may_fail:
            with b.when(b.op(ops.NE, load_at(b, box, 8 * len(wanted), ZERO), 0)):
                b.emit(gpu_ir.GiveUp(number=0))
        for k, item in enumerate(wanted):
            if isinstance(item, ir.Variable):
                b.assign([item], [load_at(b, box, 8 * k, item)])
            else:
                self.values[item] = load_at(b, box, 8 * k, item)
