"""Has code that is full of vector mathematics call one copy of each function, since each copy takes 10 ms to compile.

Assumes that no later pass makes operations anew. Guarantees the same nodes in the same order.

    a = sin x; b = sin a; ...      becomes      a = sin x (called); b = sin a (called); ...
"""

from collections import defaultdict

from outboard.compiler.ir import nodes as ir

_MOST_COPIES = 48  # of one function, in one task or outside all


def share_functions(kernel: ir.Kernel) -> ir.Kernel:
    copies: dict[object, list[ir.Op]] = defaultdict(list)

    def survey(body: ir.Body, task: ir.Node | None) -> None:
        for node in body:
            if isinstance(node, ir.Op) and node.opcode.is_math and node.width > 1:
                copies[task, node.opcode, node.type, node.width].append(node)
            for inner in node.bodies:
                survey(inner, node if isinstance(node, ir.Tasks) else task)

    survey(kernel.body, None)
    for nodes in copies.values():
        for node in nodes:
            node.called = len(nodes) > _MOST_COPIES
    return kernel
