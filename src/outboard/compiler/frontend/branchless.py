"""Turns code with branches into Ops alone, by computing every path and selecting the outcome."""

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.expansions import floor_division
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL

_NEVER = Const(BOOL, False)


def without_branches(b: Builder, body: ir.Body, results: list[Operand]) -> list[Operand]:
    """Emit the Ops that give `results`, as `body` computes them."""
    values: dict[object, Operand] = {}
    leaving: dict[ir.Label, Operand] = {}

    def run(nodes: ir.Body, reached: Operand) -> Operand:
        """`reached` is whether control gets to the start of `nodes`; the result, whether it gets to their end."""
        for node in nodes:
            args = [values.get(arg, arg) for arg in node.args]
            match node:
                case ir.Op(opcode=ops.FLOOR_DIV | ops.MOD):
                    values[node] = floor_division(b, node.opcode, *args)
                case ir.Op():
                    values[node] = b.op(node.opcode, *args, type=node.type)
                case ir.Declare():
                    values.update((variable, constant(variable.type, 0)) for variable in node.variables)
                case ir.Assign():
                    for variable, value in zip(node.variables, args, strict=True):
                        values[variable] = b.op(ops.SELECT, reached, value, values[variable])
                case ir.Read():
                    values[node] = values[node.variable]
                case ir.If():
                    sides = zip(node.bodies, (args[0], b.op(ops.NOT, args[0])), strict=True)
                    reached = b.op(ops.OR, *(run(side, b.op(ops.AND, reached, taken)) for side, taken in sides))
                case ir.Block():
                    reached = b.op(ops.OR, run(node.bodies[0], reached), leaving.pop(node.label, _NEVER))
                case ir.Exit():
                    leaving[node.label], reached = b.op(ops.OR, leaving.get(node.label, _NEVER), reached), _NEVER
                case _:
                    reason = "a reducer can compute and branch, but not loop or touch an array"
                    raise Refusal(reason, "Use tuples and generators, which are unrolled.", node.place)
        return reached

    run(body, Const(BOOL, True))
    return [values.get(result, result) for result in results]
