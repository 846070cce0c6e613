"""What the C-like languages share. A device's printer lists only its differences."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.diagnostics import Place
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import Scalar


def identifier(text: str) -> str:
    """A user's name, made safe to print."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "v"


class CLikePrinter:
    """Expects the device's header to define the type names, and `ob::name` for operations with no C operator."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.lines: list[str] = []
        self.depth = 0
        self.names: dict[object, str] = {}
        self._count = 0
        self._origins = Origins(kernel.body)
        self._early_blocks: dict[ir.Allocate, str] = {}
        self._source_line: tuple[str, int] | None = None

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def braces(self, head: str, tail: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}" + tail)

    def name(self, item: object, stem: str = "t") -> str:
        self._count += 1
        self.names[item] = f"{stem}{self._count}"
        return self.names[item]

    def type_name(self, t: Scalar, width: int = 1) -> str:
        return {"b": "bool", "p": "char*"}.get(t.kind, f"{t.kind}{t.bits}")

    def value(self, operand: Operand) -> str:
        return self.constant(operand) if isinstance(operand, Const) else self.names[operand]

    def values(self, node: ir.Node) -> list[str]:
        return [self.value(arg) for arg in node.args]

    def constant(self, constant: Const) -> str:
        t, value = constant.type, constant.value
        if t.kind == "b":
            return "true" if value else "false"
        if t.kind == "f" and math.isfinite(value):
            text = repr(value) + "f" * (t.bits == 32)
            return f"({text})" if text.startswith("-") else text
        if t.kind == "f":
            text = "ob::NOT_A_NUMBER" if math.isnan(value) else "-" * (value < 0) + "ob::INFINITE"
        else:
            text = str(value) if abs(value) < 2**31 else f"{int(value) % 2**64:#x}ull"
        return f"({self.type_name(t)}){text}"

    def body(self, nodes: ir.Body) -> None:
        for node in nodes:
            self.locate(node.place)
            getattr(self, "print_" + type(node).__name__.lower())(node)

    def locate(self, place: Place | None) -> None:
        if place and (place.filename, place.line) != self._source_line:
            self._source_line = place.filename, place.line
            comment = f"{PurePath(place.filename).name}:{place.line}: {place.text.strip()}"
            # Neither a line break nor a trailing backslash may carry the user's text into code.
            self.line("// " + re.sub(r"[^ -~]|\\|\?\?", "?", comment)[:160])

    def define(self, node: ir.Node, expression: str) -> None:
        self.line(f"{self.type_name(node.type, node.width)} {self.name(node)} = {expression};")

    def operation(self, node: ir.Op) -> str:
        args, t = self.values(node), self.type_name(node.type, node.width)
        if node.opcode is ops.MUL and node.type.kind == "f":
            return f"ob::rounded_product({args[0]}, {args[1]})"
        if node.opcode.symbol:
            return f"{args[0]} {node.opcode.symbol} {args[1]}"
        match node.opcode:
            case ops.NEG:
                return f"-{args[0]}"
            case ops.NOT:
                return ("!" if t == "bool" else "~") + args[0]
            case ops.SELECT:
                return f"{args[0]} ? {args[1]} : {args[2]}"
            case ops.CAST:
                return f"({t}){args[0]}"
            case ops.BITCAST:
                return f"ob::bitcast<{t}>({args[0]})"
        return f"ob::{node.opcode.name}({', '.join(args)})"

    def element(self, node: ir.Access) -> str:
        pointer, index = self.values(node)[:2]
        return f"(({self.type_name(node.type)}*){pointer})[{index}]"

    def print_op(self, node: ir.Op) -> None:
        self.define(node, self.operation(node))

    def print_declare(self, node: ir.Declare) -> None:
        for variable in node.variables:
            # A variable may take a block out of the braces where it is made, so the block must live as long.
            held = (value for value in self._origins.held_by(variable) if isinstance(value, ir.Allocate))
            for block in sorted(held, key=lambda block: block.serial):
                if block not in self.names:
                    self._early_blocks[block] = self._declare_block(block, zeroed=False)
            name = self.name(variable, identifier(variable.name.partition(" ")[0]) + "_")  # the rest is an address
            self.line(f"{self.type_name(variable.type, variable.width)} {name} = {{}};")

    def print_assign(self, node: ir.Assign) -> None:
        for variable, value in zip(node.variables, self.values(node), strict=True):
            self.line(f"{self.names[variable]} = {value};")

    def print_read(self, node: ir.Read) -> None:
        self.define(node, self.names[node.variable])

    def _declare_block(self, node: ir.Allocate, zeroed: bool) -> str:
        size = node.args[0]
        assert isinstance(size, Const)
        self.line(f"alignas(64) char {self.name(node, 'block')}[{size.value}]{' = {}' * zeroed};")
        return self.names[node]

    def print_allocate(self, node: ir.Allocate) -> None:
        if (block := self._early_blocks.get(node)) is None:
            block = self._declare_block(node, node.zeroed)
        elif node.zeroed:
            self.line(f"for (char& byte : {block}) byte = 0;")
        self.define(node, block)

    def print_load(self, node: ir.Load) -> None:
        self.define(node, self.element(node))

    def print_store(self, node: ir.Store) -> None:
        self.line(f"{self.element(node)} = {self.values(node)[2]};")

    def print_prefetch(self, node: ir.Prefetch) -> None:
        self.line(f"ob::prefetch(&{self.element(node)});")

    def atomic_function(self, node: ir.Atomic) -> str:
        return f"ob::atomic_{node.opcode.name}<{self.type_name(node.type)}, {str(node.contended).lower()}>"

    def print_atomic(self, node: ir.Atomic) -> None:
        self.define(node, f"{self.atomic_function(node)}(&{self.element(node)}, {', '.join(self.values(node)[2:])})")

    def print_clock(self, node: ir.Clock) -> None:
        self.define(node, "ob::clock()")

    def print_if(self, node: ir.If) -> None:
        then, otherwise = node.bodies
        with self.braces(f"if ({'' if then else '!'}{self.value(node.args[0])})"):
            self.body(then or otherwise)
        if then and otherwise:
            with self.braces("else"):
                self.body(otherwise)

    def print_for(self, node: ir.For) -> None:
        (start, stop, step), index = self.values(node), self.name(node.index, "k")
        with self.braces(f"for (i64 {index} = {start}; {index} < {stop}; {index} += {step})"):
            self.body(node.bodies[0])

    def print_loop(self, node: ir.Loop) -> None:
        with self.braces("for (;;)"):
            self.body(node.bodies[0])

    def print_block(self, node: ir.Block) -> None:
        with self.braces("", f" {self.name(node.label, node.label.name + '_')}:;"):
            self.body(node.bodies[0])

    def print_exit(self, node: ir.Exit) -> None:
        self.line(f"goto {self.names[node.label]};")
