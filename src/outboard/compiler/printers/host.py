"""A GPU kernel's host program, as the text of a Python function. It holds no text of the user's.

`run(args, call, *parameters)` expects these names, and hands `args` and `call` on unread:

    launch0, launch1, ...   (args, (call, items, *scratch bounds, *sizes), *inputs), giving the teams started
    fetch(offset, kind, bits)      fail(number, words)      state, its address
    acquire(size, *kept)           routine(*words), for an `ir.Call`
    operation(name, kind, bits, *arguments), for whatever has no short form here

Python has no `goto` and limits nesting, so code that branches is flat: a row of numbered stretches, and `at` says which
is next.
"""

import math
from collections.abc import Iterable

from outboard.compiler.ir import gpu, ops
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.scalars import F64, I64

_EXACT = {  # for any type
    **{opcode: f"{{0}} {opcode.symbol} {{1}}" for opcode in (ops.LT, ops.LE, ops.EQ, ops.NE, ops.AND, ops.OR, ops.XOR)},
    ops.SELECT: "{1} if {0} else {2}",
    ops.MIN: "{1} if {1} < {0} or {1} != {1} else {0}",
    ops.MAX: "{1} if {1} > {0} or {1} != {1} else {0}",
    ops.SHR: "{0} >> {1}",
    ops.OFFSET: "{0} + {1}",
}
_UNBOUNDED = {ops.ADD: "{0} + {1}", ops.SUB: "{0} - {1}", ops.MUL: "{0} * {1}", ops.FUSABLE_MUL: "{0} * {1}"}


def host_program(plan: gpu.Staged) -> str:
    printer = _HostPrinter(plan)
    parameters = printer.names(plan.host.parameters[:-1])
    printer.body(plan.host.body)
    lines, *later = printer.stretches
    if later:
        lines.append("while True:")
        for number, stretch in enumerate(later, 1):
            lines += [f" if at == {number}:", *(f"  {line}" for line in stretch)]
        lines.append("  return")
    return "\n ".join([f"def run(args, call, {parameters}):", *lines, "pass"])


class _HostPrinter:
    def __init__(self, plan: gpu.Staged) -> None:
        self.plan = plan
        self.stretches: list[list[str]] = [[]]
        self.known: dict[object, str] = {plan.host.parameters[-1]: "state"}
        self.jumps: dict[object, list[list[str]]] = {}  # by where they lead: the stretches that end in one

    def name(self, item: object) -> str:
        if not isinstance(item, ir.Const):
            return self.known.setdefault(item, f"v{len(self.known)}")
        return f"({item.value!r})" if math.isfinite(item.value) else f"float('{item.value}')"

    def names(self, items: Iterable[object]) -> str:
        return "".join(f"{self.name(item)}, " for item in items)

    def line(self, text: str) -> None:
        self.stretches[-1].append(text)

    def start_stretch(self) -> int:
        self.line(f"at = {len(self.stretches)}")
        self.stretches.append([])
        return len(self.stretches) - 1

    def jump(self, target: object, condition: str = "True") -> None:
        """Forwards. Until the target is placed, the line lacks its number."""
        following = self.start_stretch()
        self.stretches[following - 1].append(f"if {condition}: at = ")
        self.jumps.setdefault(target, []).append(self.stretches[following - 1])

    def place(self, target: object) -> None:
        if sources := self.jumps.pop(target, None):
            number = self.start_stretch()
            for stretch in sources:
                stretch[-1] += str(number)

    def body(self, nodes: ir.Body) -> None:
        for node in nodes:
            if node.bodies or isinstance(node, ir.Exit):
                self.steer(node)
            else:
                for line in self.statement(node):
                    self.line(line)

    def steer(self, node: ir.Node) -> None:
        args = list(map(self.name, node.args))
        match node:
            case ir.Exit():
                self.jump(node.label)
            case ir.Block():
                self.body(node.bodies[0])
                self.place(node.label)
            case ir.If() if not any(
                inner.bodies or isinstance(inner, ir.Exit) for side in node.bodies for inner in side
            ):
                for head, side in zip((f"if {args[0]}:", "else:"), node.bodies, strict=True):
                    self.stretches[-1] += [
                        head,
                        *(f" {line}" for inner in side for line in self.statement(inner)),
                        " pass",
                    ]
            case ir.If():
                self.jump((node, "else"), f"not {args[0]}")
                self.body(node.bodies[0])
                self.jump(node)
                self.place((node, "else"))
                self.body(node.bodies[1])
                self.place(node)
            case ir.For():
                self.line(f"{(index := self.name(node.index))} = {args[0]}")
                top = self.start_stretch()
                self.jump(node, f"{index} >= {args[1]}")
                self.body(node.bodies[0])
                self.line(f"{index} += {args[2]}; at = {top}; continue")
                self.place(node)
            case _:
                top = self.start_stretch()
                self.body(node.bodies[0])
                self.line(f"at = {top}; continue")

    def statement(self, node: ir.Node) -> list[str]:
        match node:
            case ir.Op():
                return self.operation(node)
            case gpu.Launch():
                end = len(self.plan.stages[node.stage].inputs) - 2
                shape = self.names([node.args[0], *node.args[end:], *(node.args[k] for k in node.sizes)])
                return [
                    f"{self.name(node)} = launch{node.stage}(args, (call, {shape}), {self.names(node.args[1:end])})"
                ]
            case gpu.Fetch():
                return [f"{self.name(node)} = fetch({node.offset}, {node.type.kind!r}, {node.type.bits})"]
            case ir.Declare() | ir.Assign():
                values = node.args or [constant(variable.type, 0) for variable in node.variables]
                return [f"[{self.names(node.variables)}] = ({self.names(values)})"]
            case ir.Acquire():
                return [f"{self.name(node)} = acquire({self.names(node.args)})"]
            case ir.Call():
                return [f"routine({self.names(node.args)})"]
            case ir.Read():
                return [f"{self.name(node)} = {self.name(node.variable)}"]
        assert isinstance(node, ir.Fail)
        return [f"fail({node.number}, [{self.names(node.args)}])"]

    def operation(self, node: ir.Op) -> list[str]:
        result, args, t = self.name(node), list(map(self.name, node.args)), node.type
        general = f"{result} = operation({node.opcode.name!r}, {t.kind!r}, {t.bits}, {self.names(node.args)})"
        if node.opcode in _EXACT:
            return [f"{result} = {_EXACT[node.opcode].format(*args)}"]
        if node.opcode is ops.NOT and t.kind == "b" or node.opcode is ops.CAST and t.kind == "b":
            return [f"{result} = {args[0]} {'==' if node.opcode is ops.NOT else '!='} 0"]
        if node.opcode in _UNBOUNDED and t in (F64, I64):
            may_wrap = [f"if not {-(2**63)} <= {result} < {2**63}: {general}"] * (t == I64)
            return [f"{result} = {_UNBOUNDED[node.opcode].format(*args)}", *may_wrap]
        if node.opcode in (ops.QUOT, ops.REM) and t == I64:
            quick = f"{result} = {args[0]} {'//' if node.opcode is ops.QUOT else '%'} {args[1]}"
            return [f"if {args[0]} >= 0 < {args[1]}: {quick}", f"else: {general}"]
        return [general]
