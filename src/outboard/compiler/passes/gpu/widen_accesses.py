"""Lets a thread read an argument through the read-only path, and move up to 16 bytes of it in one instruction.

Assumes that barriers are in place. Each load from an array that the stage does not write is marked with that array.
Loads or stores of neighbouring elements become one, if they fill an aligned word of the array and nothing between
them could tell. The facts of the launch decide whether the array is really read-only, and whether it is aligned.

    a = load p[2 * i]; b = load p[2 * i + 1]      becomes      t = argument load p[2 * i] x 2; a = t[0]; b = t[1]
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.addresses import terms_of
from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import low_zeros
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64, WIDEST_ACCESS

_Word = list[list[ir.Access]]  # the accesses to each of its elements
_DEPTH = 16  # operations to look back through


class _Row(NamedTuple):
    """The accesses whose addresses differ by constants."""

    array: int
    terms: frozenset[tuple[Operand | None, int]]
    element: object


def widen_accesses(kernel: ir.Kernel, stage: gpu_ir.Stage) -> ir.Kernel:
    return _Widener(kernel, stage).run(kernel) if stage.arrays else kernel


def _is_fence_to_loads(node: ir.Node) -> bool:
    """A load after an exit may be one that a check forbids."""
    return scopes.holds([node], ir.Store, ir.Atomic, gpu_ir.Barrier) or bool(scopes.escapes([node]))


class _Widener(Rewriter):
    def __init__(self, kernel: ir.Kernel, stage: gpu_ir.Stage) -> None:
        super().__init__()
        self.stage, self.origins = stage, Origins(kernel.body)
        self.words: dict[ir.Node, tuple[_Word, int]] = {}  # for an access, also its place in the word
        self.loaded: dict[ir.Node, ir.Node] = {}  # by the word's first access
        self.waiting: dict[ir.Node, dict[int, Operand]] = defaultdict(dict)  # the values to store there

    def body(self, nodes: ir.Body) -> None:
        for is_fence, stretch in groupby(nodes, _is_fence_to_loads):
            self._find_words([node for node in stretch if isinstance(node, ir.Load) and not is_fence])
        effects = (node for node in nodes if not isinstance(node, ir.Op | ir.Read | ir.Assign | ir.Declare))
        for row, run in groupby(effects, lambda node: isinstance(node, ir.Store) and self._locate(node)[0]):
            self._find_words([node for node in run if row and isinstance(node, ir.Store)])
        super().body(nodes)

    def _locate(self, access: ir.Access) -> tuple[_Row | None, int]:
        """Its row, if it is in an argument, and the bytes that it adds to that."""
        terms = terms_of(access.args[0], 1, _DEPTH)
        terms.update(terms_of(access.args[1], access.type.size, _DEPTH))
        offset, starts = terms.pop(None, 0), [value for value in terms if value in self.stage.arrays]
        if len(starts) != 1 or starts[0] is None:
            return None, 0
        del terms[starts[0]]
        return _Row(self.stage.arrays[starts[0]], frozenset(terms.items()), access.type), offset

    def _find_words(self, accesses: list[ir.Access]) -> None:
        rows: dict[_Row, dict[int, list[ir.Access]]] = defaultdict(lambda: defaultdict(list))
        for access in accesses:
            row, offset = self._locate(access)
            if row:
                rows[row][offset].append(access)
        for row, elements in rows.items():
            if all(len(each) == 1 or isinstance(each[0], ir.Load) for each in elements.values()):
                for word in _aligned_words(row, dict(elements)):
                    self.words.update((access, (word, place)) for place, each in enumerate(word) for access in each)

    def _array_of(self, access: ir.Node) -> int | None:
        """None if its pointer may come from elsewhere too, as through team memory."""
        sources = [value for value in self.origins.behind(access.args[:1]) if not isinstance(value, ir.Op | ir.Read)]
        return self.stage.arrays.get(sources[0]) if len(sources) == 1 else None

    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.Load | ir.Store) or (array := self._array_of(node)) is None:
            self.copy(node)
            return
        b, (pointer, index, *value), is_unwritten = self.b, self.args(node), array not in self.stage.writes
        word, place = self.words.get(node, ([[node]], 0))
        if len(word) == 1 and not (is_unwritten and isinstance(node, ir.Load)):
            self.copy(node)
        elif isinstance(node, ir.Store):
            values = self.waiting[word[0][0]]
            (values[place],) = value
            if len(values) == len(word):
                args = pointer, b.op(ops.SUB, index, place), *(values[k] for k in range(len(word)))
                b.emit(gpu_ir.ArgumentStore(args=args, type=node.type, array=array))
        else:
            if word[0][0] not in self.loaded:
                args = pointer, b.op(ops.SUB, index, place)
                self.loaded[word[0][0]] = b.emit(
                    gpu_ir.ArgumentLoad(
                        args=args, type=node.type, width=len(word), array=array, may_be_read_only=is_unwritten
                    )
                )
            whole = self.values[node] = self.loaded[word[0][0]]
            if len(word) > 1:
                self.values[node] = b.op(ops.SLICE, whole, Const(I64, place), type=node.type, width=1)


def _aligned_words(row: _Row, elements: dict[int, list[ir.Access]]) -> Iterator[_Word]:
    """The widest first. `elements` are by their offsets in the row."""
    size, width = next(iter(elements.values()))[0].type.size, WIDEST_ACCESS
    while width > size:
        if all(value and (factor << min(low_zeros(value), 8)) % width == 0 for value, factor in row.terms):
            for start in [offset for offset in elements if offset % width == 0]:
                if all(offset in elements for offset in range(start, start + width, size)):
                    yield [elements.pop(offset) for offset in range(start, start + width, size)]
        width //= 2
