"""Aliasing: where each pointer may come from, which is an argument, a team's scratch, an `ob.local` or a pool."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import POINTER

BLOCKS = ir.Parameter, ir.Allocate, ir.Acquire


class Origins:
    def __init__(self, body: ir.Body) -> None:
        self._assigned: dict[ir.Variable, list[Operand]] = defaultdict(list)
        self._scratches: set[Operand | None] = set()
        self._blocks: dict[Operand, frozenset[Operand]] = {}
        for node in ir.walk(body):
            if isinstance(node, ir.Assign):
                for variable, value in zip(node.variables, node.args, strict=True):
                    self._assigned[variable].append(value)
            elif isinstance(node, ir.Parallel):
                self._scratches.add(node.scratch)

    def of(self, pointer: Operand) -> set[Operand]:
        return {value for value in self.behind([pointer]) if isinstance(value, BLOCKS)}

    def blocks(self, pointer: Operand) -> frozenset[Operand]:
        """Like `of`, with each scratch array told from the others."""
        if pointer not in self._blocks:
            found = self.behind([pointer], self._starts_scratch_array)
            ends = (v for v in found if isinstance(v, BLOCKS) or self._starts_scratch_array(v))
            self._blocks[pointer] = frozenset(ends)
        return self._blocks[pointer]

    def _starts_scratch_array(self, value: Operand) -> bool:
        return isinstance(value, ir.Op) and value.opcode is ops.OFFSET and value.args[0] in self._scratches

    def held_by(self, variable: ir.Variable) -> set[Operand]:
        return self.behind(self._assigned[variable])

    def behind(self, values: Iterable[Operand], is_end: Callable[[Operand], bool] = lambda _: False) -> set[Operand]:
        """The pointers among `values`, and all that they may be made from."""
        seen, pending = set(), list(values)
        while pending:
            if (value := pending.pop()).type == POINTER and value not in seen:
                seen.add(value)
                if isinstance(value, ir.Read):
                    pending += self._assigned[value.variable]
                elif isinstance(value, ir.Op | ir.Array) and not is_end(value):
                    pending += value.args
        return seen


def array_of(access: ir.Access) -> ir.Array:
    assert isinstance(array := access.args[0], ir.Array)
    return array


def shared_accesses(loop: ir.Parallel, origins: Origins) -> dict[tuple[Operand, ...], list[ir.Access]]:
    """A loop's accesses, by array, to the arrays that its items do not each have for themselves."""
    nodes = list(ir.walk(loop.bodies[0]))
    own = {loop.scratch, *(node for node in nodes if isinstance(node, ir.Allocate))}
    found: dict[tuple[Operand, ...], list[ir.Access]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, ir.Access) and not isinstance(node, ir.Prefetch) and not node.private:
            found[array_of(node).args].append(node)
    return {array: group for array, group in found.items() if not origins.of(group[0].args[0]) <= own}


def written_parameters(kernel: ir.Kernel) -> dict[int, ir.Node]:
    """The position of each parameter whose array the kernel may write, with a statement that does."""
    origins, positions = Origins(kernel.body), {parameter: k for k, parameter in enumerate(kernel.parameters)}
    return {
        positions[origin]: node
        for node in ir.walk(kernel.body)
        if isinstance(node, ir.Store | ir.Atomic)
        for origin in origins.blocks(node.args[0])
        if isinstance(origin, ir.Parameter) and origin in positions
    }
