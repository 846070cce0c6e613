"""Folds an array expression along some of its axes, in the order that reads memory best."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from outboard.compiler.frontend import arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView, Lazy, Number
from outboard.compiler.frontend.whole import lazy, loops, sharing, temporaries
from outboard.compiler.frontend.whole.folds import Fold
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import I64

_COLUMNS = 1024  # of the result, which stay in a CPU's first cache while
_ROWS = 8  # this many rows are read side by side
_STREAMS = 4
_NARROW = 32  # columns
_SHORT = 8  # elements, too few for a vector or a team
_TALL = 16  # times as many elements in a fold as there are folds: a GPU's thread for each would leave it idle


class ArrayReducer:
    """What is selected by a mask is folded only along all axes."""

    def __init__(self, unit: KernelUnit, x: Lazy, axes: Sequence[int], fold: Fold) -> None:
        x = sharing.settled(unit, x, *([x.selection.mask] if x.selection else []))[0]
        self.unit, self.b, self.x, self.fold = unit, unit.builder, x, fold
        self.axes, self.kept = sorted(axes), [axis for axis in range(len(x.shape)) if axis not in axes]
        self.span, self.shape = (tuple(x.shape[axis] for axis in group) for group in (self.axes, self.kept))
        self.type = I64 if fold.locates else fold.type

    def result(self, is_small: bool = False) -> Lazy:
        """Without the axes that were folded."""
        unit, b, x = self.unit, self.b, self.x
        if not self.kept:
            return lazy.of(unit, self._across(())[0])
        unit.wish_constant(*self.span)
        if lazy.is_small(self.span, _SHORT):
            return self._fused()
        out, count = temporaries.allocate(unit, self.shape, self.type), lazy.size_of(b, self.span)
        inner = loops.densest_axis(self.shape, [x.strided[axis] for axis in self.kept])
        if not is_small and loops.densest_axis(x.shape, x.strided) in self.axes:
            self._row_by_row(out)
        elif unit.level == "kernel" and unit.target.lanes_are_threads:
            is_tall = b.op(ops.LT, b.op(ops.MUL, lazy.size_of(b, self.shape), _TALL), count)
            unit.builder.either(is_tall, lambda: self._row_by_row(out), lambda: self._side_by_side(out, inner))
        elif unit.level == "kernel" and not (is_small or self.fold.locates):
            self._in_blocks(out, inner)
        else:
            self._side_by_side(out, inner)
        return lazy.of(unit, out)

    def _fused(self) -> Lazy:
        """Each element is folded where it is used."""

        def at(kept: Sequence[Operand]) -> Number:
            reduction = self.fold.started(self.b)
            loops.serially(self.unit, self.span, lambda along: self._give(reduction, kept, along))
            return self._total(reduction)

        found = lazy.rearranged([self.x], self.type, self.shape, at, [self.x.strided[axis] for axis in self.kept])
        return replace(found, is_folded=True)

    def _give(self, reduction: ir.Reduction, kept: Sequence[Operand], along: Sequence[Operand]) -> None:
        unit, b, where = self.unit, self.b, dict(zip([*self.kept, *self.axes], [*kept, *along], strict=True))
        indices = [where[axis] for axis in sorted(where)]

        def give() -> None:
            parts = lazy.as_type(unit, self.x.at(indices), self.fold.type).parts
            loops.contribute(
                unit, reduction, (*parts, lazy.flat_index(b, along, self.span)) if self.fold.locates else parts
            )

        selection = self.x.selection
        unit.builder.either(lazy.truth_of(unit, selection.mask.at(indices)) if selection else lazy.TRUE, give, list)

    def _total(self, reduction: ir.Reduction) -> Number:
        return Number(self.type, tuple(map(self.b.read, reduction.variables[self.fold.locates :])))

    def _across(self, *rows: Sequence[Operand]) -> list[Number]:
        """A fold for each of `rows`, all shared out in one loop."""
        x, reductions = self.x, [self.fold.started(self.b) for _ in rows]

        def give(along: Sequence[Operand]) -> None:
            for reduction, kept in zip(reductions, rows, strict=True):
                self._give(reduction, kept, along)

        if self.axes:
            parts = [replace(x, is_plain=x.is_plain and self.axes[0] == len(self.kept))]
            parts += [x.selection.mask] if x.selection else []
            loops.over(self.unit, self.span, give, parts, [x.strided[axis] for axis in self.axes], reductions)
        else:
            give(())
        return list(map(self._total, reductions))

    def _store(self, out: ArrayView, kept: Sequence[Operand], total: Number) -> None:
        arrays.store(self.b, lazy.element_at(self.unit, out, kept), total)

    def _groups(self, extent: Operand, size: int) -> Operand:
        return self.b.op(ops.QUOT, self.b.op(ops.ADD, extent, size - 1), size)

    def _streams(self, at: Sequence[Operand], axis: int) -> list[Sequence[Operand]]:
        """The places in a group of folds along an axis of the result. The last group may repeat its last."""
        b, last = self.b, self.b.op(ops.SUB, self.shape[axis], 1)
        wanted = (b.op(ops.ADD, b.op(ops.MUL, at[axis], _STREAMS), k) for k in range(_STREAMS))
        return [[*at[:axis], b.op(ops.MIN, index, last), *at[axis + 1 :]] for index in wanted]

    def _row_by_row(self, out: ArrayView) -> None:
        """A CPU's core reads memory faster in several streams."""
        unit, (*outer, last) = self.unit, self.shape
        is_light = not (self.x.is_heavy or self.fold.locates or self.type.kind == "c") and len(self.x.sources) <= 2
        has_streams = is_light and unit.level == "kernel" and not unit.target.lanes_are_threads and not self.span[1:]

        def some_rows(at: Sequence[Operand]) -> None:
            rows = self._streams(at, len(outer)) if has_streams else [at]
            for kept, total in zip(rows, self._across(*rows), strict=True):
                self._store(out, kept, total)

        if unit.level == "kernel":
            groups = self._groups(last, _STREAMS) if has_streams else last
            loops.loop(unit, "teams", (*outer, groups), some_rows, len(outer))
        else:
            loops.serially(unit, self.shape, some_rows)

    def _side_by_side(self, out: ArrayView, inner: int) -> None:
        by_vectors = loops.repays_vectors([self.x], self.x.strided[self.kept[inner]]) and self.type.kind != "c"
        loops.each(self.unit, self.shape, lambda kept: self._alone(out, kept), inner, by_vectors)

    def _in_blocks(self, out: ArrayView, inner: int) -> None:
        """A column from top to bottom would use one line of each row, and defeat the prefetcher."""
        unit, b, assumed = self.unit, self.b, list[Operand]()
        unit.wish_constant(columns := self.shape[inner])
        rows, is_one_block = self.span[0], lazy.is_small([columns], _COLUMNS)
        # A fold of few columns waits on its own last step, so some along another axis go with it.
        is_narrow = lazy.is_small([columns], _NARROW) and not self.x.is_heavy and self.type.kind != "c"
        beside = next((k for k, n in enumerate(self.shape) if k != inner and n != ONE and is_narrow), None)

        def stretch(start: Sequence[Operand], top: Operand, lane: Sequence[Operand]) -> None:
            kept = [b.op(ops.ADD, index, lane[0]) if axis == inner else index for axis, index in enumerate(start)]
            unit.vector_indices[kept[inner]] = assumed
            places = [kept] if beside is None else self._streams(kept, beside)
            reductions = [self._resumed(out, place, b.op(ops.EQ, top, 0)) for place in places]

            def give(along: Sequence[Operand]) -> None:
                for reduction, place in zip(reductions, places, strict=True):
                    self._give(reduction, place, along)

            with b.counting(top, b.op(ops.MIN, b.op(ops.ADD, top, _ROWS), rows)) as row:
                loops.serially(unit, self.span[1:], lambda rest: give([row, *rest]), may_unroll=beside is None)
            for reduction, place in zip(reductions, places, strict=True):
                self._store(out, place, self._total(reduction))

        def block(indices: Sequence[Operand]) -> None:
            start = [*indices]
            start[inner] = ZERO if is_one_block else b.op(ops.MUL, indices[inner], _COLUMNS)
            width = b.op(ops.MIN, b.op(ops.SUB, columns, start[inner]), _COLUMNS)
            with b.counting(ZERO, b.op(ops.MAX, self._groups(rows, _ROWS), ONE)) as turn:
                loops.loop(unit, "lanes", (width,), partial(stretch, start, b.op(ops.MUL, turn, _ROWS)), 0)

        blocks = [self._groups(n, {inner: _COLUMNS, beside: _STREAMS}.get(k, 1)) for k, n in enumerate(self.shape)]
        loops.versions(
            unit,
            assumed,
            lambda: loops.loop(unit, "teams", tuple(blocks), block, inner),
            lambda: loops.loop(unit, "teams", self.shape, lambda kept: self._alone(out, kept), inner),
        )

    def _resumed(self, out: ArrayView, kept: Sequence[Operand], is_first: Operand) -> ir.Reduction:
        so_far = arrays.load(self.b, lazy.element_at(self.unit, out, kept))
        assert isinstance(so_far, Number)
        return self.fold.started(
            self.b, lazy.selected(self.b, is_first, Number(self.type, (*self.fold.identity,)), so_far).parts
        )

    def _alone(self, out: ArrayView, kept: Sequence[Operand]) -> None:
        reduction = self.fold.started(self.b)
        loops.serially(self.unit, self.span, lambda along: self._give(reduction, kept, along))
        self._store(out, kept, self._total(reduction))
