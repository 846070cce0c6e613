"""Computes once what the residual code computes twice, as when a macro or a getter reads a table's element again.

What a ray has just put in an array of its own, or read there, it does not read again.
"""

from collections import ChainMap
from collections.abc import Hashable

from outboard.neutron.translate.arrays import IS_UNMARKED, MARK
from outboard.neutron.translate.residual import Block, Body, Effect, Let, Node, bodies, by_value, rename, walk
from outboard.neutron.translate.values import Known, Name, Operand, Pool

Place = tuple[Pool, Hashable, float]  # in an array of the ray's: an index, plus a constant


def without_repeats(body: Body) -> Body:
    _Numbering().visit(body, ChainMap(), {})
    return body


def is_own_access(node: Node) -> bool:
    if not isinstance(node, Let | Effect) or not node.args:
        return False
    return isinstance(pool := node.args[0], Pool) and pool.role in ("own", "marks")


class _Numbering:
    def __init__(self) -> None:
        self._firsts: dict[Operand, Operand] = {}
        self._sums: dict[Operand, tuple[Hashable, float]] = {}

    def visit(self, nodes: Body, known: ChainMap[Hashable, Name], held: dict[Place, Operand]) -> None:
        kept: Body = []
        for node in nodes:
            rename(node, self._firsts)
            if isinstance(node, Let | Effect) and is_own_access(node):
                self._access(node, held)
            if isinstance(node, Let) and not node.stays:
                first = known.setdefault((node.template, *map(by_value, node.args)), node.name)
                if first is not node.name:
                    self._firsts[node.name] = first
                    continue
                if node.template == "{0} + {1}" and isinstance(step := node.args[1], Known) and step.is_literal:
                    self._sums[node.name] = by_value(node.args[0]), step.value
            stores = (each for inner in bodies(node) for each in walk(inner) if isinstance(each, Effect))
            changed = {each.args[0] for each in stores if is_own_access(each)} if held else set()
            lasting = {place: value for place, value in held.items() if place[0] not in changed}
            for inner in bodies(node):
                is_loop = isinstance(node, Block) and node.repeats
                self.visit(inner, known.new_child(), dict(lasting if is_loop else held))
            held = lasting
            kept.append(node)
        nodes[:] = kept

    def _access(self, node: Let | Effect, held: dict[Place, Operand]) -> None:
        pool, index, *value = node.args
        assert isinstance(pool, Pool)
        place = pool, *self._sums.get(index, (by_value(index), 0))
        if isinstance(node, Effect):
            for other in [other for other in held if other[0] == pool and other[1] != place[1]]:
                del held[other]
            held[place] = Known(False) if node.template == MARK else value[0]
        elif place in held:
            is_number = isinstance(held[place], Known) and node.template != IS_UNMARKED
            node.template = f"{node.template.partition('(')[0]}({{0}})" if is_number else "{0}"
            node.args, node.stays, node.is_costly = (held[place],), False, False
        else:
            held[place] = node.name
