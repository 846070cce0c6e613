"""Every iteration of a serial loop reuses the memory of an `ob.local` or `ob.scratch` that is made in it.

So an array that a name carries into the next iteration is stale, and any use of it is refused. The temporaries of
array expressions get round this by rotating: see whole/temporaries.py.
"""

from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.flow import value_of
from outboard.compiler.frontend.state import Edge, Frame
from outboard.compiler.frontend.values import Binding, Unset, operands, views_in
from outboard.compiler.frontend.variable_types import RESULT
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import POINTER

_ADVICE = "Make an array before the loop, and copy the elements into it."


def _pointers(bound: Binding | None) -> list[Operand]:
    if (value := value_of(bound)) is None:
        return []
    return [operand for operand in operands(value) if operand.type == POINTER]


def first_pointers(bindings: dict[str, Binding]) -> list[Operand]:
    values = filter(None, map(value_of, bindings.values()))
    return [view.pointers[0] for value in values for view in views_in(value)]


def find(
    entering: dict[str, Binding], again: list[Edge], loop: ir.Node, start: int, frame: Frame
) -> dict[Operand, str]:
    """The stale pointers among those that enter an iteration, with their names. `again` lead to the next iteration."""
    if not any(map(_pointers, entering.values())):
        return {}
    unit, origins = frame.unit, Origins([loop])
    scratch = unit.team and unit.team.loop.scratch

    def is_made_in_loop(value: Operand) -> bool:
        is_block = isinstance(value, ir.Allocate) or (isinstance(value, ir.Op) and scratch in value.args)
        if not (is_block and isinstance(value, ir.Node) and value.serial > start):
            return False
        if value in unit.temporaries:
            unit.layouts.lasting.add(unit.temporaries[value])
        return value not in unit.temporaries

    return {
        first: name
        for name, value in entering.items()
        for edge in again
        for first, last in zip(_pointers(value), _pointers(edge.bindings.get(name)), strict=False)
        if sum(map(is_made_in_loop, origins.behind([last])))
    }


def refuse(stale: dict[Operand, str], loop: ir.Node, frame: Frame) -> None:
    """At once for a use in the loop. A name that leaves it with a stale array is refused if it is read."""
    if not stale:
        return
    origins = Origins([loop])

    def complaint(pointers: list[Operand]) -> str | None:
        name = min((stale[value] for value in origins.behind(pointers) if value in stale), default=None)
        return name and f"`{name}` would carry an array out of the iteration that made it"

    accessed = [node.args[0] for node in ir.walk([loop]) if isinstance(node, ir.Access)]
    returned = [pointer for edge in frame.returns.edges for pointer in _pointers(edge.bindings.get(RESULT))]
    if message := complaint(accessed + returned):
        raise Refusal(message, _ADVICE)
    for name, value in frame.bindings.items():
        if message := complaint(_pointers(value)):
            frame.bindings[name] = Unset(message, _ADVICE)
