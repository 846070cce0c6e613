"""Removes what inlining and unrolling leave behind.

Assumes nothing. Guarantees that no variable holds only one value, no branch has a constant condition, no exit merely
falls through to its block's end, and no node is unused.

    v = n; block { if c { exit }; a[v] = 1 }      becomes      if c {} else { a[n] = 1 }
"""

from collections import defaultdict
from dataclasses import replace

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, clone

_MAX_NESTED_EXITS = 8  # exits turned into `else` in one body; each deepens the code by a level
_MAX_COPIES_FOLLOWED = 64


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    return eliminate_dead_code(
        _Forwarder(kernel).run(replace(kernel, body=_without_idle_exits(kernel.body, frozenset())))
    )


def _without_idle_exits(body: ir.Body, ends: frozenset[ir.Label], budget: int = _MAX_NESTED_EXITS) -> ir.Body:
    """`ends` are the labels whose blocks end where `body` does."""
    kept: ir.Body = []
    for position, node in enumerate(body):
        if not node.bodies and not isinstance(node, ir.Exit):
            kept.append(node)
            continue
        rest = body[position + 1 :] if isinstance(node, ir.If) and ends else []
        leaves = [bool(side) and isinstance(side[-1], ir.Exit) and side[-1].label in ends for side in node.bodies]
        if rest and budget and any(leaves) and not all(node.bodies):
            sides = (_without_idle_exits(side or rest, ends, budget - 1) for side in node.bodies)
            return [*kept, _with_bodies(node, tuple(sides))]
        if isinstance(node, ir.Exit) and node.label in ends:
            break
        inherited = ends if position == len(body) - 1 and isinstance(node, ir.If | ir.Block) else frozenset()
        inner = inherited | {node.label} if isinstance(node, ir.Block) else inherited
        kept.append(_with_bodies(node, tuple(_without_idle_exits(side, inner, budget) for side in node.bodies)))
    return kept


def _with_bodies(node: ir.Node, bodies: tuple[ir.Body, ...]) -> ir.Node:
    return clone(node, bodies=bodies) if bodies else node


class _Forwarder(Rewriter):
    """Replaces a read of a variable by the value that it is known to hold."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.current: dict[ir.Variable, Operand] = {}
        self.only_value: dict[ir.Variable, Operand] = {}
        self.sources: dict[ir.Variable, set[object]] = defaultdict(set)
        self.declared: set[ir.Variable] = set()
        self.targeted: set[ir.Label] = set()
        for node in ir.walk(kernel.body):
            if isinstance(node, ir.Assign):
                for variable, value in zip(node.variables, node.args, strict=True):
                    if not (isinstance(value, ir.Read) and value.variable is variable):
                        self.sources[variable].add(value)
            elif isinstance(node, ir.Parallel):
                for variable in (variable for reduction in node.reductions for variable in reduction.variables):
                    self.sources[variable].add(None)
            elif isinstance(node, ir.Exit):
                self.targeted.add(node.label)

    def visit(self, node: ir.Node) -> None:
        match node:
            case ir.Op():
                self.copy(node)
            case ir.Declare():
                self.copy(node)
                for variable in node.variables:
                    self.current.pop(variable, None)
                    self._find_only_value(variable)
                self.declared.update(node.variables)
            case ir.Assign():
                pairs = zip(node.variables, self.args(node), strict=True)
                changes = {variable: value for variable, value in pairs if self.current.get(variable) != value}
                self.copy(node, variables=list(changes), args=tuple(changes.values()))
                self.current.update(changes)
            case ir.Read():
                known = self.only_value.get(node.variable) or self.current.get(node.variable)
                self.values[node] = self.current[node.variable] = known or self.b.read(node.variable)
            case ir.Array():
                self.values[node] = self.b.array(node.name, node.rank, self.args(node))
            case ir.If(args=(test,)) if isinstance(decided := self.get(test), Const):
                self.body(node.bodies[0 if decided.value else 1])
            case ir.Block() if node.label not in self.targeted:
                self.body(node.bodies[0])
            case ir.For() if (count := _trip_count(self.args(node))) is not None and count <= 1:
                self.values[node.index] = self.get(node.args[0])
                self.body(node.bodies[0] * count)
            case _:
                self.copy(node)
                if node.bodies:
                    self._forget(self.b.body[-1])

    def _find_only_value(self, variable: ir.Variable) -> None:
        """Follow copies through the variables declared from here on, as a field that funcs pass along unchanged is."""
        copies, pending, found = {variable}, [variable], set[Operand]()
        while pending:
            for source in self.sources[pending.pop()]:
                if isinstance(source, Const) or (isinstance(source, ir.Node) and source in self.values):
                    found.add(self.get(source))
                elif isinstance(source, ir.Read) and source.variable in self.only_value:
                    found.add(self.only_value[source.variable])
                elif not isinstance(source, ir.Read) or source.variable in self.declared:
                    return
                elif source.variable not in copies:
                    copies.add(source.variable)
                    pending.append(source.variable)
            if len(found) > 1 or len(copies) > _MAX_COPIES_FOLLOWED:
                return
        if found:
            self.only_value[variable] = found.pop()

    def nested(self, owner: ir.Node, nodes: ir.Body) -> None:
        if not isinstance(owner, ir.If | ir.Block):
            self._forget(owner)
        outer = dict(self.current)
        self.body(nodes)
        self.current = outer

    def _forget(self, node: ir.Node) -> None:
        """What it assigns; but not on a side of a branch from which no way leads to the next statement."""
        sides = (side for side in node.bodies if not (side and isinstance(side[-1], ir.Exit)))
        going_on = [each for side in sides for each in side] if isinstance(node, ir.If) else [node]
        for variable in scopes.assigned(going_on):
            self.current.pop(variable, None)


def _trip_count(bounds: tuple[Operand, ...]) -> int | None:
    known = [int(bound.value) for bound in bounds if isinstance(bound, Const)]
    return len(range(*known)[:2]) if len(known) == 3 else None


def eliminate_dead_code(kernel: ir.Kernel) -> ir.Kernel:
    """Drop every node and variable that cannot affect memory, the result or the path taken."""
    needs: dict[object, list[object]] = defaultdict(list)
    pending: list[object] = []

    def survey(body: ir.Body, owner: ir.Node | None) -> None:
        for node in body:
            if isinstance(node, ir.Assign):
                for variable, value in zip(node.variables, node.args, strict=True):
                    needs[variable] += [value, owner]
            else:
                needs[node] += [*node.args, owner, getattr(node, "variable", None)]
            if isinstance(node, ir.Reduce):
                needs[node] += node.reduction.variables
            effect = ir.access_of(node)
            if isinstance(effect, _EFFECTS):
                pending.append(node)
            for reduction in getattr(node, "reductions", ()):
                needs[node] += reduction.variables
            for inner in node.bodies:
                survey(inner, node)

    survey(kernel.body, None)
    live: set[object] = set()
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs.get(item, ())

    def keep(body: ir.Body) -> ir.Body:
        kept: ir.Body = []
        for node in body:
            if isinstance(node, ir.Assign | ir.Declare):
                used = [k for k, variable in enumerate(node.variables) if variable in live]
                args = tuple(node.args[k] for k in used) if node.args else ()
                kept += [clone(node, variables=[node.variables[k] for k in used], args=args)] if used else []
            elif node in live:
                kept.append(_with_bodies(node, tuple(map(keep, node.bodies))))
        return kept

    return replace(kernel, body=keep(kernel.body))


_EFFECTS = (
    ir.Store,
    ir.Atomic,
    ir.Prefetch,
    ir.Fail,
    ir.Check,
    ir.Guard,
    ir.Print,
    ir.Call,
    ir.Poll,
    ir.Return,
    ir.Exit,
    ir.Loop,
    ir.Reduce,
    gpu_ir.Barrier,
)
