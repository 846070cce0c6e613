"""What a serial loop carries from turn to turn in variables, as reductions. It changes nothing.

Integers that are added, multiplied or compared come out the same in any order. Whatever else is carried makes one
*ordered* reduction, whose steps must be taken a turn at a time.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import BOOL, I32, POINTER, Scalar

_COMMUTING = (ops.ADD, ops.MUL, ops.MIN, ops.MAX, ops.AND, ops.OR, ops.XOR)


@dataclass
class CarriedReductions:
    """Each reduction has what a turn gives it, where a bool stands for an int32. They replace the `nodes`."""

    reductions: dict[ir.Reduction, list[Operand]] = field(default_factory=dict)
    conditions: dict[ir.Reduction, Operand] = field(default_factory=dict)  # of those that only some turns give to
    nodes: set[ir.Node] = field(default_factory=set)


def carried_by(loop: ir.For) -> CarriedReductions | None:
    """None if a turn needs what the last one left for anything but arithmetic on it."""
    body, found = loop.bodies[0], CarriedReductions()
    own = set(scopes.declared(body))
    variables = [variable for variable in scopes.assigned(body) if variable not in own]
    if not variables:
        return found
    results: dict[ir.Variable, Operand] = {}
    chain: dict[Operand, None] = {}
    for node in body:
        if isinstance(node, ir.Assign) and not own.issuperset(node.variables):
            if not own.isdisjoint(node.variables):
                return None
            results.update(zip(node.variables, node.args, strict=True))
            found.nodes.add(node)
        elif isinstance(node, ir.Read) and node.variable in variables and node.variable not in results:
            chain[node] = None
        elif isinstance(node, ir.Op) and any(arg in chain for arg in node.args):
            chain[node] = None
    found.nodes.update(node for node in chain if isinstance(node, ir.Node))
    for node in ir.walk([node for node in body if node not in found.nodes]):
        touched = [*scopes.uses(node), *(node.variables if isinstance(node, ir.Assign) else ())]
        if any(item in chain or item in variables for item in touched):
            return None
    if any(value.type == POINTER for value in (*results.values(), *(a for n in found.nodes for a in n.args))):
        return None
    uses = Counter(arg for node in found.nodes for arg in node.args)
    reads = Counter(node.variable for node in chain if isinstance(node, ir.Read))
    for variable, result in list(results.items()):
        step, kept = result, None
        match result:
            case ir.Op(opcode=ops.SELECT, args=(condition, changed, ir.Read() as same)) if condition not in chain:
                step, kept = changed, same
        match step:
            case ir.Op(args=(ir.Read() as old, given)) | ir.Op(args=(given, ir.Read() as old)) if (
                old.variable is variable
                and given not in chain
                and kept in (None, old)
                and uses[old] - bool(kept) == uses[step] == uses[result] == reads[variable] == 1
                and step.opcode in _COMMUTING
                and (variable.type.is_integer or (variable.any_order and variable.type != BOOL))
            ):
                reduction = _plain(variable, step.opcode)
                found.reductions[reduction] = [given]
                found.conditions.update({reduction: condition} if kept else {})
                del results[variable]
                for part in {old, step, result}:
                    del chain[part]
    if results:
        reduction, given_each = _ordered(results, [node for node in body if node in chain])
        found.reductions[reduction] = given_each
    return found


def _identity(opcode: ops.Opcode, t: Scalar) -> Const:
    low, high = t.limits if t.is_integer else (-math.inf, math.inf)
    return constant(t, {ops.MUL: 1, ops.MIN: high, ops.MAX: low, ops.AND: -1}.get(opcode, -0.0))


def _plain(variable: ir.Variable, opcode: ops.Opcode) -> ir.Reduction:
    b, left, right = Builder(), ir.Parameter(type=variable.type), ir.Parameter(type=variable.type)
    result = b.op(opcode, left, right)
    return ir.Reduction([variable], [_identity(opcode, variable.type)], [left], [right], b.body, [result])


def _ordered(results: dict[ir.Variable, Operand], chain: ir.Body) -> tuple[ir.Reduction, list[Operand]]:
    steps, left = Rewriter(), {variable: ir.Parameter(type=variable.type) for variable in results}
    inside, needed = set(chain), (*(arg for node in chain for arg in node.args), *results.values())
    inputs = [value for value in dict.fromkeys(needed) if isinstance(value, ir.Node) and value not in inside]
    right = [ir.Parameter(type=I32 if value.type == BOOL else value.type) for value in inputs]
    for value, given in zip(inputs, right, strict=True):
        steps.values[value] = steps.b.op(ops.NE, given, 0) if value.type == BOOL else given
    for node in chain:
        if isinstance(node, ir.Read):
            steps.values[node] = left[node.variable]
        else:
            steps.copy(node)
    ends = [*map(steps.get, results.values())]
    return ir.Reduction(list(results), [], list(left.values()), right, steps.b.body, ends, is_ordered=True), [*inputs]
