"""Leaves a variable alone on the paths that do not change it, since on vectors each assignment is a blend.

Assumes simplified IR. Where paths meet, the front end has a new variable that every path assigns. If that is only
copied on, its paths assign the copy instead. It starts with the value that most paths would give it.

    if c { v = x } else { v = y }; w = v      becomes      w = y; if c { w = x }
"""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.passes.common.simplify import simplify


def spare_blends(kernel: ir.Kernel) -> ir.Kernel:
    loops = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel) and node.kind != "teams"]
    if not any(isinstance(node, ir.If) for loop in loops for node in ir.walk(loop.bodies[0])):
        return kernel
    joins = _Joins(kernel)
    for loop in loops:
        joins.find(loop.bodies[0])
    return simplify(joins.run(kernel))


def _last_assignments(body: ir.Body, ends: frozenset[ir.Label], is_last: bool = True) -> Iterator[ir.Assign]:
    """Those that are followed at once by the end of the blocks `ends`, or, if it `is_last`, of the body."""
    for node, after in zip_longest(body, body[1:]):
        leaves = is_last if after is None else isinstance(after, ir.Exit) and after.label in ends
        if isinstance(node, ir.Assign) and leaves:
            yield node
        inner = ends | {node.label} if isinstance(node, ir.Block) and leaves else ends
        for side in node.bodies:
            yield from _last_assignments(side, inner, leaves and isinstance(node, ir.If | ir.Block))


class _Joins(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        nodes = list(ir.walk(kernel.body))
        self._writes = Counter(variable for node in nodes if isinstance(node, ir.Assign) for variable in node.variables)
        self._reads = Counter(node.variable for node in nodes if isinstance(node, ir.Read))
        self._copies: dict[ir.Variable, ir.Variable] = {}
        self._declared_for: dict[ir.Node, list[ir.Variable]] = {}  # the statements where paths meet

    def find(self, body: ir.Body) -> None:
        for at, node in enumerate(body):
            if isinstance(node, ir.If | ir.Block) and at and isinstance(declare := body[at - 1], ir.Declare):
                last = Counter(each for move in _last_assignments([node], frozenset()) for each in move.variables)
                self._declared_for[node] = [each for each in declare.variables if last[each] == self._writes[each]]
                self._find_copies(self._declared_for[node], node, body[at + 1 :])
            for inner in node.bodies:
                self.find(inner)

    def _find_copies(self, variables: list[ir.Variable], join: ir.Node, after: ir.Body) -> None:
        read: dict[Operand, ir.Variable] = {}
        for node in after:
            if isinstance(node, ir.Read):
                read[node] = node.variable
            elif isinstance(node, ir.Assign):
                inside = (each.variables for each in ir.walk([join]) if isinstance(each, ir.Assign))
                busy = {self._final(each) for group in (read.values(), *inside) for each in group}
                for target, value in zip(map(self._final, node.variables), node.args, strict=True):
                    source = read.get(value)
                    if source in variables and self._reads[source] == 1 and target not in busy:
                        self._copies.setdefault(source, target)
            if not isinstance(node, ir.Read | ir.Op | ir.Load):
                return

    def _final(self, variable: ir.Variable) -> ir.Variable:
        return self._copies.get(variable, variable)

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Assign):
            self.copy(node, variables=list(map(self._final, node.variables)))
        elif isinstance(node, ir.Read):
            self.copy(node, variable=self._final(node.variable))
        else:
            if variables := [each for each in self._declared_for.get(node, ()) if each not in self._copies]:
                self._start_as_usual(variables, list(ir.walk([node])))
            self.copy(node)

    def _start_as_usual(self, variables: list[ir.Variable], inside: ir.Body) -> None:
        own = {*inside, *(given for node in inside for given in ir.supplied_by(node))}
        offers = {variable: Counter[Operand]() for variable in variables}
        for node in (node for node in inside if isinstance(node, ir.Assign)):
            for variable, value in zip(map(self._final, node.variables), node.args, strict=True):
                if variable in offers and value not in own:
                    offers[variable][value] += 1
        usual = {variable: self.get(values.most_common(1)[0][0]) for variable, values in offers.items() if values}
        self.b.assign(list(usual), list(usual.values()))
