"""What legal IR is. Tests run this after every pass, so that a fault names its pass."""

from outboard.compiler.diagnostics import InternalError
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.scalars import I64, POINTER, Scalar

_OUT_OF_SCOPE = "uses something that is out of scope"


def verify(kernel: ir.Kernel, stage: str) -> None:
    visible: set[object] = set(kernel.parameters)

    def check(body: ir.Body, given: set[object]) -> None:
        """What `given` and `body` bring into sight goes out of it at the end."""
        visible.update(own := given - visible)
        for position, node in enumerate(body, 1):
            if fault := _fault(node, visible, is_last=position == len(body)):
                what = getattr(node, "opcode", type(node).__name__)
                raise InternalError(f"after {stage}, `{what}` from {node.place} {fault}")
            if node.bodies:
                check_inside(node)
            for made in node.variables if isinstance(node, ir.Declare) else (node,):
                if made not in visible:
                    visible.add(made)
                    own.add(made)
        visible.difference_update(own)

    def check_inside(node: ir.Node) -> None:
        given: set[object] = {*ir.supplied_by(node), *getattr(node, "reductions", ())}
        if isinstance(node, ir.Block):
            given.add(node.label)
        leaves_loop = isinstance(node, ir.Parallel | ir.Tasks)
        hidden = {item for item in visible if isinstance(item, ir.Label)} if leaves_loop else set()
        visible.difference_update(hidden)
        for inner in node.bodies:
            check(inner, given)
        visible.update(hidden)

    check(kernel.body, set())


def _fault(node: ir.Node, visible: set[object], is_last: bool) -> str | None:
    for arg in node.args:
        if not isinstance(arg, ir.Const) and arg not in visible:
            return _OUT_OF_SCOPE
    for value in (node, *node.args):
        if value.type.weak or value.type.kind == "c":
            return "has a type that only the front end may use"
    if isinstance(node, ir.Op):
        return _fault_of_operation(node)
    used: list[object] = [getattr(node, name) for name in ("variable", "reduction") if hasattr(node, name)]
    used += node.variables if isinstance(node, ir.Assign) else [node.label] if isinstance(node, ir.Exit) else []
    if not visible.issuperset(used):
        return _OUT_OF_SCOPE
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
    return None


def _fault_of_operation(node: ir.Op) -> str | None:
    opcode, args = node.opcode, node.args
    if len(args) != opcode.arity:
        return "has the wrong number of arguments"
    for arg in () if opcode.mixes_widths else args:
        if arg.width != node.width:
            return "mixes widths"
    for arg in () if opcode.mixes_types else args[opcode is ops.SELECT :]:
        wanted = args[0].type if opcode.is_comparison else node.type
        if arg.type is not wanted and arg.type != wanted:
            return "mixes types"
    return None


def _access_types(node: ir.Access) -> list[Scalar]:
    return [POINTER, *[I64] * len(node.indices), *[node.type] * len(node.values)]
