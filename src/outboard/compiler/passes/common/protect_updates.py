"""Makes `a[k] += v` and its kin indivisible wherever two items may share the element.

Assumes simplified IR that still has its arrays. An update stays a load and a store if `analysis.dependence` keeps the
items apart, or while a test of the loop's sizes does. Else it becomes an atomic, or a loop around a compare-and-swap.
One that changes several numbers together, as a complex product does, makes its loop serial.

    parallel i < n { h[k[i]] += 1; y[i] += 1 }      becomes      parallel i < n { atomic add h[k[i]], 1; y[i] += 1 }
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from outboard.compiler.analysis.aliasing import Origins, array_of, shared_accesses
from outboard.compiler.analysis.dependence import Conditions, Dependence, owns_axes
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import BOOL, Scalar
from outboard.compiler.passes.common.claims import ClaimWriter
from outboard.compiler.passes.common.serialise import emit_serially
from outboard.compiler.report import short_place

_ATOMIC = (ops.ADD, ops.SUB, ops.MIN, ops.MAX, ops.AND, ops.OR, ops.XOR)


@dataclass
class _Update:
    """`steps` are the Ops that compute a store's value from `old`. Without `old`, no atomic can do it."""

    old: ir.Load | None
    steps: list[ir.Op]
    risks: dict[ir.Parallel, Conditions] = field(default_factory=dict)  # the loops whose items may share it


def protect_updates(kernel: ir.Kernel) -> ir.Kernel:
    origins, ranges = Origins(kernel.body), cache(lambda: Ranges(kernel))
    invariance = cache(Invariance)
    dependence = cache(lambda loop: Dependence(ranges(), loop, invariance(loop)))
    updates: dict[ir.Store, _Update] = {}
    for loop in (node for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel)):
        for store, conditions in _risks(loop, origins, invariance, dependence).items():
            if update := updates.get(store) or _parse(store, loop, origins):
                updates.setdefault(store, update).risks[loop] = conditions
    if not updates:
        return kernel
    protector = _Protector(updates, dependence)
    return replace(protector.run(kernel), remarks=kernel.remarks + protector.remarks)


def _risks(
    loop: ir.Parallel,
    origins: Origins,
    invariance: Callable[[ir.Node], Invariance],
    dependence: Callable[[ir.Parallel], Dependence],
) -> dict[ir.Store, Conditions]:
    groups = [
        changes
        for accesses in shared_accesses(loop, origins).values()
        if (changes := [a for a in accesses if isinstance(a, ir.Atomic) or (isinstance(a, ir.Store) and a.update)])
    ]
    found: dict[ir.Store, Conditions] = {}
    for group in groups:
        array, stores = array_of(group[0]), [access for access in group if isinstance(access, ir.Store)]
        has_alias = any(g is not group and origins.blocks(array) & origins.blocks(g[0].args[0]) for g in groups)
        layout = array.offset, *array.strides  # items with arrays of their own choosing may still choose the same
        is_fixed = all(isinstance(part, Const) for part in layout) or all(map(invariance(loop).holds, layout))
        if not stores or (is_fixed and not has_alias and owns_axes(loop, group)):
            continue
        is_same = is_fixed and not has_alias
        for store in stores:
            rivals = [access for access in group if access.component == store.component]
            if (conditions := dependence(loop).apart(store, rivals, may_assume=True) if is_same else None) != []:
                found[store] = conditions
    return found


def _parse(store: ir.Store, loop: ir.Parallel, origins: Origins) -> _Update | None:
    """None for a number whose new value does not depend on the old element."""
    nodes = list(ir.walk(loop.bodies[0]))
    loads = [node for node in nodes if isinstance(node, ir.Load) and node.update == store.update]
    between = nodes[nodes.index(loads[0]) : nodes.index(store)] if loads else []
    sources: dict[Operand, set[ir.Load]] = defaultdict(set, {load: {load} for load in loads})
    is_pure = True
    for node in between:
        if isinstance(node, ir.Op):
            sources[node] = set().union(*(sources[arg] for arg in node.args))
        elif not (isinstance(node, ir.Store) and node.update == store.update):
            is_write = isinstance(node, ir.Store | ir.Atomic) and origins.blocks(node.args[0]) & origins.blocks(
                store.args[0]
            )
            is_pure &= not is_write and not (isinstance(node, ir.Assign | ir.If) and any(sources[a] for a in node.args))
    needed, steps = {store.values[0]}, list[ir.Op]()
    for node in reversed(between):
        if isinstance(node, ir.Op) and node in needed and sources[node]:
            steps.insert(0, node)
            needed.update(node.args)
    match list(sources[store.values[0]]):
        case [old] if is_pure and old.component == store.component:
            return _Update(old, steps)
        case [] if is_pure:
            return None
    return _Update(None, [])


class _Protector(Rewriter):
    def __init__(self, updates: dict[ir.Store, _Update], dependence: Callable[[ir.Parallel], Dependence]) -> None:
        super().__init__()
        self.updates, self.dependence = updates, dependence
        self.remarks: list[str] = []
        self.flags: dict[tuple[ir.Store, ir.Parallel], Operand] = {}  # whether a loop's items keep an update apart

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Parallel):
            self._loop(node)
        elif isinstance(node, ir.Store) and node in self.updates and self.updates[node].old:
            self._guarded(node, list(self.updates[node].risks))
        else:
            self.copy(node)

    def _loop(self, loop: ir.Parallel) -> None:
        b = self.b
        may_be_parallel: Operand = Const(BOOL, True)
        for store, update in self.updates.items():
            if loop in update.risks:
                flag: Operand = Const(BOOL, False)
                if (claims := update.risks[loop]) is not None:
                    facts = self.dependence(loop)
                    flag = ClaimWriter(b, facts.ranges, facts.invariance, self.get).all_hold(claims)
                self.flags[store, loop] = flag
                if not update.old:
                    may_be_parallel = b.op(ops.AND, may_be_parallel, flag)
                    risk = f"items may share the element at {short_place(store.place)}"
                    remark = f"{short_place(loop.place)}: ob.{loop.kind} runs one item at a time if {risk}"
                    self.remarks += [remark] * (remark not in self.remarks)
        b.either(may_be_parallel, lambda: self.copy(loop), lambda: self._serially(loop))

    def _serially(self, loop: ir.Parallel) -> None:
        """Its updates may still be shared with the other items of a loop around it."""
        inside, updates = set(ir.walk([loop])), self.updates
        self.updates = {
            store: replace(update, risks=around)
            for store, update in updates.items()
            if (around := {other: claims for other, claims in update.risks.items() if other not in inside})
        }
        emit_serially(self, loop, self.updates)
        self.updates = updates

    def _guarded(self, store: ir.Store, loops: list[ir.Parallel]) -> None:
        """`loops` are the outermost first. Only the items of a top-level loop can be on different threads of a CPU."""
        if not loops:
            self.copy(store)
            return
        flag = self.flags[store, loops[0]]
        settings = {"contended": loops[0].kind != "lanes", "is_implied": True, "is_rare": not isinstance(flag, Const)}
        self.b.either(flag, lambda: self._guarded(store, loops[1:]), lambda: self._indivisible(store, settings))

    def _indivisible(self, store: ir.Store, settings: dict[str, Any]) -> None:
        b, update, t = self.b, self.updates[store], store.type
        assert update.old is not None
        where = self.args(store)[:-1]

        def atomic(opcode: ops.Opcode, *values: Operand) -> Operand:
            return b.emit(
                ir.Atomic(opcode=opcode, args=(*where, *values), component=store.component, type=t, **settings)
            )

        match update.steps:
            case [ir.Op(args=(x, y)) as step] if step.opcode in _ATOMIC and (x is update.old) != (y is update.old):
                if step.opcode is not ops.SUB:
                    atomic(step.opcode, self.get(y if x is update.old else x))
                    return
                if x is update.old:
                    atomic(ops.ADD, b.op(ops.NEG, self.get(y)))
                    return
        (seen,) = b.variables("seen", [self.get(update.old)])
        with b.repeating() as done:
            again = Rewriter(b)
            again.values = self.values | {update.old: (old := b.read(seen))}
            again.body(list(update.steps))
            found = atomic(ops.CAS, old, again.get(store.values[0]))
            with b.when(b.op(ops.EQ, *(b.op(ops.BITCAST, v, type=Scalar("i", t.bits)) for v in (found, old)))):
                b.exit(done)
            b.assign([seen], [found])
