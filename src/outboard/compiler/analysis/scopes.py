"""What a stretch of code takes from around it and leaves behind."""

from collections.abc import Sequence

from outboard.compiler.ir import nodes as ir


def holds(nodes: ir.Body, *kinds: type[ir.Node]) -> bool:
    return any(isinstance(node, kinds) for node in ir.walk(nodes))


def escapes(nodes: ir.Body) -> list[ir.Label]:
    """The labels outside `nodes` that exits in them jump to."""
    inner = list(ir.walk(nodes))
    own = {node.label for node in inner if isinstance(node, ir.Block)}
    return list(dict.fromkeys(node.label for node in inner if isinstance(node, ir.Exit) and node.label not in own))


def _reduced(node: ir.Node) -> list[ir.Variable]:
    return [variable for reduction in getattr(node, "reductions", ()) for variable in reduction.variables]


def assigned(nodes: ir.Body) -> list[ir.Variable]:
    each = (node.variables if isinstance(node, ir.Assign) else _reduced(node) for node in ir.walk(nodes))
    return list(dict.fromkeys(variable for variables in each for variable in variables))


def declared(nodes: ir.Body) -> list[ir.Variable]:
    return [variable for node in ir.walk(nodes) if isinstance(node, ir.Declare) for variable in node.variables]


def uses(node: ir.Node) -> list[ir.Node | ir.Variable]:
    """The values and variables that a node itself reads."""
    variables = [node.variable] if isinstance(node, ir.Read) else _reduced(node)
    return [*(arg for arg in node.args if isinstance(arg, ir.Node)), *variables]


def free(nodes: ir.Body) -> list[ir.Node | ir.Variable]:
    """The values and variables from outside that `nodes` read, in order of first use."""
    inner = list(ir.walk(nodes))
    own = {*inner, *declared(nodes), *(given for node in inner for given in ir.supplied_by(node))}
    return list(dict.fromkeys(used for node in inner for used in uses(node) if used not in own))


def behind(values: Sequence[ir.Operand]) -> list[ir.Operand]:
    """These values, and all from which pure operations make them."""
    seen, pending = dict[ir.Operand, None](), list(values)
    while pending:
        if (value := pending.pop()) not in seen:
            seen[value] = None
            pending += value.args if isinstance(value, ir.Op) else ()
    return list(seen)
