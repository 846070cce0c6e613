"""Gives a loop a second body without checks, and tests once, before it, where that body is right.

Assumes that `distribute` has left only `lanes` loops. It takes the checks whose index the loops' own ranges bound. In
the second body such an index is not negative either, so neighbouring lanes load neighbouring elements. An innermost
serial loop takes one body or the other as a whole. An index that comes from data gets a guard instead, if the body has
had no effect yet: a vector in which it is negative or too large starts again in the first body.

    lanes i < n { j = wrap(i - 1, m); check j < m; k = wrap(at[j], p); check k < p; y[i] = x[k] }
becomes
    lanes i < n { versioned { as before } within 1 to m + 1 { k = at[i - 1]; guard k < p; y[i] = x[k] } }
"""

from collections.abc import Callable

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.expansions import floor_division
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Duplicator, Rewriter, clone
from outboard.compiler.ir.scalars import I64
from outboard.compiler.passes.common.claims import ClaimWriter, strongest
from outboard.compiler.passes.cpu.guards import Guards, place_guards

_LONGEST_STEP = 2**20  # of an index from one lane to the next
_LARGE_BODY, _NODES_PER_CHECK = 1200, 200  # with more of both, the checks cost too little to repay a second body


def hoist_checks(kernel: ir.Kernel) -> ir.Kernel:
    return _Hoister(Ranges(kernel)).run(kernel) if any(map(_is_check_or_wrap, ir.walk(kernel.body))) else kernel


def _is_check_or_wrap(node: ir.Node) -> bool:
    return isinstance(node, ir.Check) or ir.opcode_of(node) is ops.WRAP


def droppable(
    ranges: Ranges,
    loop: ir.Node,
    invariance: Invariance,
    settle: Callable[[ir.Node, Polynomial], list[Polynomial] | None] | None = None,
) -> tuple[set[ir.Node], list[Polynomial], dict[int, Polynomial]]:
    """The checks and wraps that can go, what must hold for that, and the index that each of them then is."""

    def by_invariants(node: ir.Node, claim: Polynomial) -> list[Polynomial] | None:
        return ranges.at(node).sufficient(claim, lambda number: invariance.holds(ranges.nodes[number]))

    dropped, needed, unwrapped = set[ir.Node](), list[Polynomial](), dict[int, Polynomial]()
    for node in filter(_is_check_or_wrap, ir.walk(loop.bodies[0])):
        if invariance.holds(node):
            continue
        position = poly.substituted(ranges.polynomial(node.args[0]), unwrapped)
        claims = [position] * (not isinstance(node, ir.Check) or node.may_be_negative)
        if isinstance(node, ir.Check):
            claims.append(poly.minus(poly.minus(ranges.exact(node.args[1]), 1), position))
        if None not in (parts := [(settle or by_invariants)(node, claim) for claim in claims]):
            dropped.add(node)
            needed += (claim for part in parts for claim in part or ())
            unwrapped[ranges.position[node]] = position
    return dropped, needed, unwrapped


class _Unchecked(Duplicator):
    def __init__(self, outside: Rewriter, dropped: set[ir.Node], guards: Guards) -> None:
        super().__init__(outside)
        self.dropped, self.guards = dropped, guards

    def visit(self, node: ir.Node) -> None:
        if node in self.guards:
            b, (position, extent, *_), (below, above) = self.b, self.args(node), self.guards[node]
            room = b.op(ops.MAX, b.op(ops.SUB, extent, below + above), 0) if below or above else extent
            b.emit(ir.Guard(args=(b.op(ops.SUB, position, below), room)))
        if node in self.dropped:
            self.values[node] = self.get(node.args[0])
        else:
            super().visit(node)


class _Hoister(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges = ranges

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Parallel):
            (self._lanes if not node.refilled else self._unchanged)(node)
        elif isinstance(node, ir.For) and not _has_long_loops(node):
            self._serial(node)
        else:
            self.copy(node)

    def _unchanged(self, node: ir.Node) -> None:
        plain = Rewriter(self.b)
        plain.values = self.values
        plain.copy(node)

    def _serial(self, loop: ir.For) -> None:
        ranges, invariance = self.ranges, Invariance(loop)
        dropped, claims, _ = droppable(ranges, loop, invariance)
        if not dropped:
            self._unchanged(loop)
            return
        is_safe = ClaimWriter(self.b, ranges, invariance, self.get).all_hold(claims)
        quick, careful = self.b.emit(ir.If(args=(is_safe,), bodies=([], []))).bodies
        with self.b.inside(quick):
            _Unchecked(self, dropped, {}).visit(loop)
        with self.b.inside(careful):
            self._unchanged(loop)

    def _lanes(self, loop: ir.Parallel) -> None:
        b, ranges, invariance = self.b, self.ranges, Invariance(loop, loop.indices[:-1])
        lane = ranges.position[loop.indices[-1]]

        def is_invariant(number: int) -> bool:
            return invariance.holds(ranges.nodes[number])

        def settle(node: ir.Node, claim: Polynomial) -> list[Polynomial] | None:
            here = ranges.at(node)
            found = here.sufficient(claim, lambda number: number == lane or is_invariant(number))
            if found is not None and all(_step(each, lane) is not None for each in found):
                return found
            return here.sufficient(claim, is_invariant)

        dropped, claims, _ = droppable(ranges, loop, invariance, settle)
        guards = place_guards(loop.bodies[0], dropped, invariance)
        if not dropped or len(invariance.inside) > max(_LARGE_BODY, _NODES_PER_CHECK * len(dropped)):
            self._unchanged(loop)
            return
        with b.inside(b.emit(clone(loop, args=self.args(loop), bodies=([],))).bodies[0]):
            writer = ClaimWriter(b, ranges, invariance, self.get)
            first: Operand = ZERO
            stop = self.get(loop.extents[-1])
            for claim in strongest(claims):  # step * lane + rest >= 0
                if step := _step(claim, lane):
                    rest = writer.value(poly.substituted(claim, {lane: {}}))
                    most = rest if abs(step) == 1 else floor_division(b, ops.FLOOR_DIV, rest, Const(I64, abs(step)))
                    if step > 0:
                        first = b.op(ops.MAX, first, b.op(ops.NEG, most))
                    else:
                        stop = b.op(ops.MIN, stop, b.op(ops.ADD, most, 1))
            stop = b.op(ops.SELECT, writer.all_hold(claim for claim in claims if not _step(claim, lane)), stop, ZERO)
            careful, quick = b.emit(ir.Versioned(args=(first, stop), bodies=([], []))).bodies
            with b.inside(quick):
                _Unchecked(self, dropped, guards).body(loop.bodies[0])
            with b.inside(careful):
                for node in loop.bodies[0]:
                    b.place = node.place
                    self._unchanged(node)


def _step(claim: Polynomial, lane: int) -> int | None:
    factor = poly.coefficient_of(claim, lane)
    step = None if factor is None else poly.as_constant(factor)
    return step if step is not None and abs(step) <= _LONGEST_STEP else None


def _has_long_loops(loop: ir.For) -> bool:
    inner = [node for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.For)]
    is_long = any(not all(isinstance(arg, Const) for arg in node.args) for node in inner)
    return is_long or scopes.holds(loop.bodies[0], ir.Parallel, ir.Tasks)
