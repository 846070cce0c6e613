"""Hands what one turn of a serial loop stores to the next in a variable, so that a recurrence does not wait for memory.

Assumes lowered IR. Guarantees that every store remains, and that nothing which might write the element lies between
the store and the load that it replaces. The first turn still loads.

    for i from 1 < n { y[i] = a * y[i - 1] + x[i] }
becomes
    for i from 1 < n { if i == 1 { v = y[i - 1] }; y[i] = v = a * v + x[i] }
"""

from functools import cache

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import Rewriter

_MOST_CARRIED = 8  # in one loop; more would not stay in registers
_LARGEST_BODY = 600  # nodes; in a longer turn the wait is hidden


def carry_stores(kernel: ir.Kernel) -> ir.Kernel:
    search = _Search(kernel)
    carried = {loop: found for loop in ir.walk(kernel.body) if isinstance(loop, ir.For) and (found := search(loop))}
    return _Carrier(carried).run(kernel) if carried else kernel


class _Search:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.ranges, self.origins = cache(lambda: Ranges(kernel)), cache(lambda: Origins(kernel.body))

    def __call__(self, loop: ir.For) -> dict[ir.Load, ir.Store]:
        """The loads that every turn but the first would find as the last turn stored them."""
        body, found = loop.bodies[0], dict[ir.Load, ir.Store]()
        stores = [node for node in body if isinstance(node, ir.Store)]
        if not stores or sum(1 for _ in ir.walk(body)) > _LARGEST_BODY:
            return {}
        if scopes.holds(body, ir.For, ir.Loop, ir.Parallel, ir.Call, ir.Acquire):
            return {}
        invariance = Invariance(loop)
        for store in stores:
            for load in body[: body.index(store)]:
                if isinstance(load, ir.Load) and self._finds(load, store, loop, invariance):
                    found[load] = store
        return found if len(found) <= _MOST_CARRIED else {}

    def _finds(self, load: ir.Load, store: ir.Store, loop: ir.For, invariance: Invariance) -> bool:
        if load.args[0] is not store.args[0] or load.type != store.values[0].type:
            return False
        if load.args[1] is store.args[1] and not invariance.holds(load.args[1]):
            return False
        wanted, body = self._address(load, loop, invariance, False), loop.bodies[0]
        if wanted is None or wanted != self._address(store, loop, invariance, True):
            return False
        between = (body[body.index(store) + 1 :], True), (body[: body.index(load)], False)
        return all(
            self._lies_apart(write, load, wanted, self._address(write, loop, invariance, is_earlier))
            for nodes, is_earlier in between
            for write in ir.walk(nodes)
            if isinstance(write, ir.Store | ir.Atomic)
        )

    def _address(self, access: ir.Access, loop: ir.For, invariance: Invariance, is_earlier: bool) -> Polynomial | None:
        """In bytes, at this turn or the one before. None if it changes with anything but the turn."""
        ranges, (pointer, index), step = self.ranges(), access.args[:2], loop.args[2]
        assert isinstance(step, Const)
        address = poly.scaled(ranges.polynomial(index), _size(access))
        while isinstance(pointer, ir.Op) and pointer.opcode is ops.OFFSET:
            pointer, offset = pointer.args
            address = poly.plus(address, ranges.polynomial(offset))
        address, turn = poly.plus(address, ranges.polynomial(pointer)), ranges.position[loop.index]
        if not all(invariance.holds(ranges.nodes[number]) for number in poly.atoms(address) - {turn}):
            return None
        return poly.substituted(address, {turn: poly.minus(poly.atom(turn), int(step.value) * is_earlier)})

    def _lies_apart(self, write: ir.Access, load: ir.Load, wanted: Polynomial, written: Polynomial | None) -> bool:
        """Two arguments may overlap, and so may the blocks that one `Acquire` gives."""
        gap = None if written is None else poly.as_constant(poly.minus(written, wanted))
        if gap is not None:
            return _size(load) <= gap % 2**64 <= 2**64 - _size(write)
        first, second = (self.origins().blocks(access.args[0]) for access in (write, load))
        are_arguments = all(any(isinstance(block, ir.Parameter) for block in side) for side in (first, second))
        return bool(first and second) and first.isdisjoint(second) and not are_arguments


def _size(access: ir.Access) -> int:
    return (access.values[0] if access.values else access).type.size


class _Carrier(Rewriter):
    def __init__(self, carried: dict[ir.For, dict[ir.Load, ir.Store]]) -> None:
        super().__init__()
        self.carried = carried
        self.kept: dict[ir.Node, tuple[ir.For, ir.Variable]] = {}  # for each load
        self.fed: dict[ir.Node, list[ir.Variable]] = {}  # for each store

    def visit(self, node: ir.Node) -> None:
        b = self.b
        if node in self.kept:
            loop, variable = self.kept[node]
            with b.when(b.op(ops.EQ, loop.index, self.get(loop.args[0]))):
                self.copy(node)
                b.assign([variable], [self.get(node)])
            self.values[node] = b.read(variable)
            return
        if isinstance(node, ir.For):
            for load, store in self.carried.get(node, {}).items():
                b.emit(ir.Declare(variables=[variable := ir.Variable(load.type, "stored")]))
                self.kept[load] = node, variable
                self.fed.setdefault(store, []).append(variable)
        self.copy(node)
        for variable in self.fed.get(node, ()):
            b.assign([variable], [self.get(node.args[2])])
