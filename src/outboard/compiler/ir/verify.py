"""What legal IR is. Tests run this after every pass, so that a fault names its pass."""

from outboard.compiler.diagnostics import InternalError
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.scalars import I64, POINTER, Scalar


def verify(kernel: ir.Kernel, stage: str) -> None:
    def check(body: ir.Body, outer: set[object]) -> None:
        visible = set(outer)
        for position, node in enumerate(body):
            if fault := _fault(node, visible, is_last=position == len(body) - 1):
                what = getattr(node, "opcode", type(node).__name__)
                raise InternalError(f"after {stage}, `{what}` from {node.place} {fault}")
            given = {*ir.supplied_by(node), *getattr(node, "reductions", ())}
            if isinstance(node, ir.Block):
                given.add(node.label)
            leaves_loop = isinstance(node, ir.Parallel | ir.Tasks)
            reachable = {item for item in visible if not isinstance(item, ir.Label)} if leaves_loop else visible
            for inner in node.bodies:
                check(inner, reachable | given)
            visible.update(node.variables if isinstance(node, ir.Declare) else (node,))

    check(kernel.body, set(kernel.parameters))


def _fault(node: ir.Node, visible: set[object], is_last: bool) -> str | None:
    used: list[object] = [arg for arg in node.args if not isinstance(arg, ir.Const)]
    used += node.variables if isinstance(node, ir.Assign) else []
    used += [getattr(node, name) for name in ("variable", "reduction") if hasattr(node, name)]
    used += [node.label] if isinstance(node, ir.Exit) else []
    if not visible.issuperset(used):
        return "uses something that is out of scope"
    if any(value.type.weak or value.type.kind == "c" for value in (node, *node.args)):
        return "has a type that only the front end may use"
    match node:
        case ir.Exit() if not is_last:
            return "is followed by dead code"
        case ir.Assign() if [(v.type, v.width) for v in node.variables] != [(a.type, a.width) for a in node.args]:
            return "changes a variable's type"
        case ir.If() if node.args[0].type.kind != "b" or node.args[0].width != 1:
            return "needs one bool"
        case ir.Access() if [arg.type for arg in node.args] != _access_types(node):
            return "has arguments of the wrong types"
        case ir.Check() | ir.Fail() | ir.Print() if any(arg.type != I64 for arg in node.args):
            return "needs 64-bit words"
        case ir.Op() if len(node.args) != node.opcode.arity:
            return "has the wrong number of arguments"
        case ir.Op() if not node.opcode.mixes_widths and any(arg.width != node.width for arg in node.args):
            return "mixes widths"
        case ir.Op() if not node.opcode.mixes_types:
            types = {arg.type for arg in node.args[node.opcode is ops.SELECT :]}
            return "mixes types" if len(types | (set() if node.opcode.is_comparison else {node.type})) > 1 else None
    return None


def _access_types(node: ir.Access) -> list[Scalar]:
    return [POINTER, *[I64] * len(node.indices), *[node.type] * len(node.values)]
