"""The IR as text, for people and for tests: one statement a line, with its bodies indented below it."""

from collections import Counter
from collections.abc import Iterable

from outboard.compiler.ir import gpu
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import F64, I64, Scalar

_FLAGS = (
    "private zeroed on_heap streaming pinned is_implied uneven refilled masked swapped absolute single_thread".split()
)
_FLAGS += ["may_be_read_only", "called"]


def as_text(kernel: ir.Kernel) -> str:
    """Values are numbered in the order written, so equal kernels have equal texts."""
    writer = _Writer()
    parameters = ", ".join(f"{writer.name(given)}: {_type(given)}" for given in kernel.parameters)
    writer.lines.append(f"kernel {kernel.name}({parameters}):")
    writer.body(kernel.body, 1)
    return "\n".join([*writer.lines, ""])


def _scalar(t: Scalar) -> str:
    return "ptr" if t.kind == "p" else "bool" if (t.kind, t.bits) == ("b", 8) else f"{t.kind}{t.bits}"


def _type(value: Operand | ir.Variable) -> str:
    return _scalar(value.type) + f"x{value.width}" * (value.width > 1)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[object, str] = {}
        self._uses: Counter[str] = Counter()

    def name(self, item: Operand | ir.Variable | ir.Label) -> str:
        if isinstance(item, Const):
            is_plain = item.type in (I64, F64) or item.type.kind == "b"
            return str(item.value).lower() if is_plain else f"{_scalar(item.type)}({item.value})"
        if item not in self._names:
            sign = "$" if isinstance(item, ir.Variable) else "@" if isinstance(item, ir.Label) else "%"
            stem = sign + getattr(item, "name", "").partition(" ")[0]
            self._uses[stem] += 1
            count = self._uses[stem]
            self._names[item] = f"%{count}" if stem == "%" else stem + f".{count}" * (count > 1)
        return self._names[item]

    def names(self, items: Iterable[Operand | ir.Variable]) -> str:
        return ", ".join(map(self.name, items))

    def body(self, nodes: ir.Body, depth: int) -> None:
        for node in nodes:
            flags = [
                flag.removeprefix("is_")
                for flag in _FLAGS
                if getattr(ir.access_of(node), flag, False) or getattr(node, flag, False)
            ]
            self.lines.append(
                "  " * depth
                + self._head(node).rstrip()
                + f" ({', '.join(flags)})" * bool(flags)
                + ":" * bool(node.bodies)
            )
            self.body(node.bodies[0] if node.bodies else [], depth + 1)
            if node.bodies[1:] and node.bodies[1]:
                quick = isinstance(node, ir.Versioned) and "within {} to {}:".format(*map(self.name, node.args))
                self.lines.append("  " * depth + (quick or "else:"))
                self.body(node.bodies[1], depth + 1)

    def _value(self, node: ir.Node, expression: str) -> str:
        return f"{self.name(node)}: {_type(node)} = {expression}"

    def _head(self, node: ir.Node) -> str:
        word, args = type(node).__name__.lower(), node.args
        match node:
            case ir.Op():
                return self._value(node, f"{node.opcode.name} {self.names(args)}")
            case ir.Array():
                layout = f"offset {self.name(node.offset)}, strides ({self.names(node.strides)})"
                return f"{self.name(node)} = array ({self.names(node.shape)}) at {self.names(node.pointers)}, {layout}"
            case ir.Declare():
                return "declare " + ", ".join(f"{self.name(v)}: {_type(v)}" for v in node.variables)
            case ir.Assign():
                return f"{self.names(node.variables)} = {self.names(args)}" if args else "pass"
            case ir.Read():
                return self._value(node, self.name(node.variable))
            case ir.Access():
                component = f".{node.component}" * bool(node.component)
                return self._access(
                    node,
                    node,
                    [f"{self.name(args[0])}[{self.names(node.indices)}]{component}", *map(self.name, node.values)],
                )
            case ir.VectorAccess():
                group = [] if node.place_in_group is None else [f"as {node.place_in_group} of a group"]
                return self._access(
                    node, node.access, [*map(self.name, args), *group], "vector " if node.contiguous else "scattered "
                )
            case ir.Check():
                return f"check {'0 <= ' * node.may_be_negative}{self.name(args[0])} < {self.name(args[1])}"
            case ir.Guard():
                return f"guard 0 <= {self.name(args[0])} < {self.name(args[1])}"
            case ir.Fail() | ir.Print():
                return f"{word} #{node.number} {self.names(args)}"
            case ir.For():
                return f"for {self.name(node.index)} in range({self.names(args)})"
            case ir.Block() | ir.Exit():
                return f"{word} {self.name(node.label)}"
            case ir.Reduce():
                return f"reduce {self.names(node.reduction.variables)} with {self.names(args)}"
            case ir.Parallel():
                scratch = f", {self.name(args[-1])} bytes at {self.name(node.scratch)}" if node.scratch else ""
                sums = "".join(map(self._reduction, node.reductions))
                return f"{node.kind} {self.names(node.indices)} < {self.names(node.extents)}{scratch}{sums}"
            case ir.Tasks():
                scratch = f"{self.name(args[1])} bytes at {self.name(node.scratch)}"
                return f"tasks {self.name(node.index)} < {self.name(args[0])}, {scratch}"
            case ir.Versioned():
                return word
            case gpu.Launch():
                return self._value(node, f"launch #{node.stage} {self.names(args)}")
            case gpu.Fetch():
                return self._value(node, f"fetch {node.offset}")
            case gpu.Fact():
                return self._value(node, f"fact {node.name}")
            case ir.Allocate() | ir.Acquire() | ir.Clock() | ir.Occupancy() | gpu.Shuffle():
                return self._value(node, f"{word} {self.names(args)}")
        return f"{'single thread' if isinstance(node, gpu.SingleThread) else word} {self.names(args)}"

    def _reduction(self, reduction: ir.Reduction) -> str:
        steps = "/".join(str(ir.opcode_of(step)) for step in reduction.steps)
        return f", {steps} into {self.names(reduction.variables)}"

    def _access(self, node: ir.Node, access: ir.Access, parts: list[str], kind: str = "") -> str:
        word = "update" if isinstance(access, ir.Store) and access.update else type(access).__name__.lower()
        word = word.replace("argument", "argument ")
        if isinstance(access, ir.Atomic):
            word = f"{'unlocked ' * (not access.contended)}atomic {access.opcode.name}"
        text = f"{kind}{word} {', '.join(parts)}"
        return self._value(node, text) if isinstance(access, ir.Load | ir.Atomic) else text
