"""A GPU kernel's host program, as nested lists for the runner to interpret. Values live in numbered registers.

["op", result, operation, kind, bits, arguments]       ["launch", result, stage, arguments]
["fetch", result, offset, kind, bits]                  ["copy", targets, sources]
["if", condition, then, otherwise]                     ["for", index, [start, stop, step], body]
["loop", body]      ["block", label, body]             ["exit", label]      ["fail", number, words]
"""

from typing import Any

from outboard.compiler.ir import gpu
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.gpu_program import HostProgram


def host_program(kernel: ir.Kernel) -> HostProgram:
    numbers: dict[object, int] = {}

    def number(item: object) -> int:
        return numbers.setdefault(item, len(numbers))

    def instruction(node: ir.Node) -> list[Any]:
        args, bodies = list(map(number, node.args)), [list(map(instruction, body)) for body in node.bodies]
        match node:
            case ir.Op():
                return ["op", number(node), node.opcode.name, node.type.kind, node.type.bits, args]
            case gpu.Launch():
                return ["launch", number(node), node.stage, args]
            case gpu.Fetch():
                return ["fetch", number(node), node.offset, node.type.kind, node.type.bits]
            case ir.Declare() | ir.Assign():
                zeros = [number(constant(variable.type, 0)) for variable in node.variables]
                return ["copy", list(map(number, node.variables)), args or zeros]
            case ir.Read():
                return ["copy", [number(node)], [number(node.variable)]]
            case ir.If():
                return ["if", *args, *bodies]
            case ir.For():
                return ["for", number(node.index), args, *bodies]
            case ir.Block() | ir.Exit():
                return ["block" if bodies else "exit", number(node.label), *bodies]
            case ir.Fail():
                return ["fail", node.number, args]
        assert isinstance(node, ir.Loop)
        return ["loop", *bodies]

    numbers.update((parameter, k) for k, parameter in enumerate(kernel.parameters))
    code = list(map(instruction, kernel.body))
    registers = [item.value if isinstance(item, ir.Const) else 0 for item in numbers]
    return HostProgram(gpu.codes_of(kernel.parameters[:-1]), registers, code)
