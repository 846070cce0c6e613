"""Finds gathers of neighbouring elements, such as the columns of a table's row or the two parts of a complex number.

Assumes split IR. Where the gathers of a straight stretch of code read all of 16 bytes in each lane, with no write
between them, each is told its place among those bytes. The lane's 16 bytes are then loaded once, and transposed.

    a = gather(p, k); b = gather(p + 8, k)      becomes      a = gather(p, k) as 0 of a group; b = ... as 1 of a group
"""

from collections import defaultdict

from outboard.compiler.analysis.addresses import terms_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.rewriter import Rewriter

_GROUP_BYTES = 16


def group_gathers(kernel: ir.Kernel) -> ir.Kernel:
    places: dict[ir.Node, int] = {}
    for body in (kernel.body, *(inner for node in ir.walk(kernel.body) for inner in node.bodies)):
        stretch: list[ir.VectorAccess] = []
        for node in body:
            if isinstance(node, ir.VectorAccess) and isinstance(node.access, ir.Load):
                fits = node.type.size in (4, 8) and node.type.size * node.width >= _GROUP_BYTES
                stretch += [node] * (fits and not node.contiguous)
            elif not isinstance(node, ir.Op | ir.Load | ir.Read | ir.Assign | ir.Declare):
                places |= _places(stretch)
                stretch = []
        places |= _places(stretch)
    return _Marker(places).run(kernel) if places else kernel


def _places(gathers: list[ir.VectorAccess]) -> dict[ir.Node, int]:
    by_row: dict[object, dict[int, ir.VectorAccess]] = defaultdict(dict)
    for node in gathers:
        terms = terms_of(node.args[0])
        offset = terms.pop(None, 0)
        by_row[node.type, node.args[1:], frozenset(terms.items())][offset] = node
    places: dict[ir.Node, int] = {}
    for row in by_row.values():
        for start, first in sorted(row.items()):
            group = [row.get(start + offset) for offset in range(0, _GROUP_BYTES, first.type.size)]
            members = [node for node in group if node is not None and node not in places]
            if len(members) == len(group):
                places.update((node, place) for place, node in enumerate(members))
    return places


class _Marker(Rewriter):
    def __init__(self, places: dict[ir.Node, int]) -> None:
        super().__init__()
        self.places = places

    def visit(self, node: ir.Node) -> None:
        self.copy(node, **({"place_in_group": self.places[node]} if node in self.places else {}))
