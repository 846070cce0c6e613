"""Computes once what the residual code computes twice, as when a macro or a getter reads a table's element again."""

from collections import ChainMap
from collections.abc import Hashable

from outboard.neutron.translate.residual import Body, Effect, If, Let, Move, bodies
from outboard.neutron.translate.values import Known, Name, Operand


def without_repeats(body: Body) -> Body:
    firsts: dict[Operand, Name] = {}

    def visit(nodes: Body, known: ChainMap[Hashable, Name]) -> None:
        kept: Body = []
        for node in nodes:
            if isinstance(node, Let | Effect):
                node.args = tuple(firsts.get(arg, arg) for arg in node.args)
            elif isinstance(node, Move):
                node.args = [firsts.get(arg, arg) for arg in node.args]
            elif isinstance(node, If):
                node.condition = firsts.get(node.condition, node.condition)
            if isinstance(node, Let) and not node.stays:
                key = node.template, *((repr(a.value), a.is_literal) if isinstance(a, Known) else a for a in node.args)
                if (first := known.setdefault(key, node.name)) is not node.name:
                    firsts[node.name] = first
                    continue
            for inner in bodies(node):
                visit(inner, known.new_child())
            kept.append(node)
        nodes[:] = kept

    visit(body, ChainMap())
    return body
