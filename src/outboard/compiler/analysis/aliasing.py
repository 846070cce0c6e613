"""Where each pointer may come from: an argument, a team's scratch or an `ob.local`. It changes nothing."""

from collections import defaultdict
from collections.abc import Iterable

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import POINTER


class Origins:
    def __init__(self, body: ir.Body) -> None:
        self._assigned: dict[ir.Variable, list[Operand]] = defaultdict(list)
        for node in ir.walk(body):
            if isinstance(node, ir.Assign):
                for variable, value in zip(node.variables, node.args, strict=True):
                    self._assigned[variable].append(value)

    def of(self, pointer: Operand) -> set[Operand]:
        return {value for value in self.behind([pointer]) if isinstance(value, ir.Parameter | ir.Allocate)}

    def held_by(self, variable: ir.Variable) -> set[Operand]:
        return self.behind(self._assigned[variable])

    def behind(self, values: Iterable[Operand]) -> set[Operand]:
        """The pointers among `values`, and all that they may be made from."""
        seen, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in seen and value.type == POINTER:
                seen.add(value)
                if isinstance(value, ir.Read):
                    pending += self._assigned[value.variable]
                elif isinstance(value, ir.Op):
                    pending += value.args
        return seen


def written_parameters(kernel: ir.Kernel) -> dict[int, ir.Node]:
    """The position of each parameter whose array the kernel may write, with a statement that does."""
    origins, positions = Origins(kernel.body), {parameter: k for k, parameter in enumerate(kernel.parameters)}
    return {
        positions[origin]: node
        for node in ir.walk(kernel.body)
        if isinstance(node, ir.Store | ir.Atomic)
        for origin in origins.of(node.args[0])
        if isinstance(origin, ir.Parameter) and origin in positions
    }
