"""Branches, jumps and loops: where rays part, and how their memory is joined again."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from outboard.neutron.translate.merging import select, shape
from outboard.neutron.translate.refusals import Unreachable
from outboard.neutron.translate.residual import Block, Body, Exit, If, Let, Move, Writer
from outboard.neutron.translate.sharing import Lessons
from outboard.neutron.translate.storage import ORIGINAL, State, Storage
from outboard.neutron.translate.values import ONE, ZERO, Cell, Known, Name, Number, Owner, Spot, are_same

_SPECULATED = 10  # cheap operations: both sides of a branch with no more are computed, and the outcome selected
_UNROLLED_OPERATIONS, _UNROLLED_TURNS = 400, 32
_KNOWN_TURNS = 4000  # of all loops, in which the kernel is left nothing to do


class Edge(NamedTuple):
    """A way to a meeting, from inside this many `loops`. `body` runs last on it."""

    state: State
    body: Body
    loops: int = 0


# Runs one turn of a loop, given the block that `break` leaves and a function to call with the loop's condition.
Turn = Callable[[Block, Callable[[Number], None]], None]


class _StaysALoop(Exception):
    pass


class ControlFlow:
    """`live` has the locals that are in scope."""

    def __init__(self, out: Writer, storage: Storage, lessons: Lessons) -> None:
        self.live: set[Owner] = set()
        self._out, self._storage, self._lessons, self._merging = out, storage, lessons, storage.merging
        self._turns = 0
        self._edges: dict[Block, list[Edge]] = {}

    def leave(self, block: Block) -> None:
        self._out.emit(node := Exit(block))
        self._edges[block].append(Edge(self._storage.state, node.body, len(self._out.loops)))
        raise Unreachable

    def edges_of(self, block: Block, run: Callable[[], None]) -> list[Edge]:
        """The ways out of a block that `run` fills."""
        self._edges[block] = []
        try:
            with suppress(Unreachable):
                run()
                self.leave(block)
            return self._edges[block]
        finally:
            del self._edges[block]

    def block(self, run: Callable[[Block], None]) -> None:
        block, out = Block(), self._out
        with out.inside(block.body) as learnt:
            edges = self.edges_of(block, lambda: run(block))
        if len(edges) == 1 and isinstance(last := block.body[-1], Exit) and last.target is block:
            out.body += block.body[:-1]
            out.known.update(learnt)
            self._storage.state = edges[0].state
        else:
            out.emit(block)
            block.results = self._join(edges)

    def branch(
        self, condition: Number, then: Callable[[], object], otherwise: Callable[[], object] = lambda: None
    ) -> None:
        if isinstance(condition := self._out.known.get(condition, condition), Known):
            (then if condition.value else otherwise)()
            return
        node, out, before, open_sides = If(condition), self._out, self._storage.state, []
        for body, run, holds in (node.then, then, ONE), (node.otherwise, otherwise, ZERO):
            self._storage.state = dict(before)
            with out.inside(body) as learnt, suppress(Unreachable):
                out.known[condition] = holds
                run()
                open_sides.append((Edge(self._storage.state, body), learnt))
        out.emit(node)
        if len(open_sides) == 1:  # what survives an early exit simply follows it
            (self._storage.state, body, _), learnt = open_sides[0]
            out.body += body
            out.known.update(learnt)
            body.clear()
        else:
            self._join([edge for edge, _ in open_sides])
            self._flatten(node)

    def _flatten(self, node: If) -> None:
        (*yes, taken), (*no, other) = node.then, node.otherwise
        assert isinstance(taken, Move) and isinstance(other, Move)
        if len(yes) + len(no) <= _SPECULATED and all(isinstance(each, Let) and not each.is_costly for each in yes + no):
            choices = zip(taken.targets, taken.args, other.args, strict=True)
            self._out.body[-1:] = [*yes, *no, *(select(name, node.condition, *options) for name, *options in choices)]

    def _differences(self, states: list[State], all_of: bool = False) -> Iterator[tuple[Owner, int]]:
        for owner in dict.fromkeys(owner for state in states for owner in state):
            if owner in self.live or not owner.is_local:
                parts = [state.get(owner, {}) for state in states]
                if all_of or any(part is not parts[0] for part in parts):
                    for offset in dict.fromkeys(offset for part in parts for offset in part):
                        if all_of or any(part.get(offset) is not parts[0].get(offset) for part in parts):
                            yield owner, offset

    def _cell(self, edge: Edge, owner: Owner, offset: int, like: Cell) -> Cell | None:
        """One that a copy has only in its original is read on the edge."""
        cells = edge.state.get(owner, {})
        if offset in cells or ORIGINAL not in cells:
            return cells.get(offset)
        with self._out.revisiting(edge.body):
            return self._storage.cell(edge.state, owner, offset, like.scalar)

    def _join(self, edges: list[Edge]) -> list[Name]:
        if not edges:
            raise Unreachable
        states, moves = [edge.state for edge in edges], [Move([], []) for _ in edges]
        joined = {owner: cells for owner, cells in states[0].items() if owner in self.live or not owner.is_local}
        for owner, offset in list(
            self._differences(states, all_of=any(edge.loops > len(self._out.loops) for edge in edges))
        ):
            like = next(state[owner][offset] for state in states if offset in state.get(owner, ()))
            cells = [self._cell(edge, owner, offset, like) for edge in edges]
            merged = self._merging.merged(cells, not owner.is_local)
            for edge, move, cell in zip(edges, moves, cells, strict=True):
                with self._out.revisiting(edge.body):
                    self._merging.moves(move, merged, cell)
            joined[owner] = joined.get(owner, {}) | {offset: merged}
        for edge, move in zip(edges, moves, strict=True):
            edge.body.append(move)
        self._storage.state = joined
        return moves[0].targets

    @contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """Gives a function that takes back all that has been written since."""
        out, state = self._out, dict(self._storage.state)
        body, length, known = out.body, len(out.body), len(out.known)
        counts = {block: len(edges) for block, edges in self._edges.items()}

        def take_back() -> None:
            del body[length:]
            out.forget(known)
            self._storage.state = dict(state)
            for block, count in counts.items():
                del self._edges[block][count:]

        yield take_back

    def loop(self, key: Hashable, turn: Turn) -> None:
        """It is unrolled if its turns are known, and few or short."""
        if key not in self._lessons.carried:
            with self.trial() as take_back:
                try:
                    self.block(lambda block: self._unroll(block, turn))
                    return
                except _StaysALoop:
                    take_back()
        carried = self._lessons.carried.setdefault(key, {})
        with self.trial() as take_back:
            while not self._repeat(carried, turn):
                take_back()

    def _unroll(self, block: Block, turn: Turn) -> None:
        def test(condition: Number) -> None:
            if isinstance(condition, Name):
                raise _StaysALoop
            if not condition.value:
                self.leave(block)
            self._turns += 1
            if turns > _UNROLLED_TURNS and self._turns > _KNOWN_TURNS:
                raise _StaysALoop
            if (
                turns >= 2
                and self._out.count > start
                and (turns > _UNROLLED_TURNS or self._out.count > start + _UNROLLED_OPERATIONS)
            ):
                raise _StaysALoop

        start = self._out.count
        for turns in range(_KNOWN_TURNS):  # noqa: B007
            before, count = dict(self._storage.state), self._out.count
            turn(block, test)
            start += self._out.count - count if not block.body else 0
            changed = (
                self._storage.state.get(owner, {}).get(at)
                for owner, at in self._differences([before, self._storage.state])
            )
            if not any(cell and isinstance(cell.data, Known | Spot) for cell in changed):
                break
        raise _StaysALoop

    def _repeat(self, carried: dict[tuple[Owner, int], Cell], turn: Turn) -> bool:
        """Writes the loop as if it changed only the `carried` cells. If it does not, adds more and returns False."""
        out, storage, merging = self._out, self._storage, self._merging
        loop, entry, first, last = Block(repeats=True), Edge(storage.state, out.body), Move([], []), Move([], [])
        head, heads = dict(storage.state), {}
        for (owner, offset), like in carried.items():
            if owner in self.live or not owner.is_local:
                cell = self._cell(entry, owner, offset, like)
                heads[owner, offset] = merged = merging.merged([like, cell], not owner.is_local, in_loop=True)
                merging.moves(first, merged, cell)
                head[owner] = head.get(owner, {}) | {offset: merged}
        for name in first.targets:
            name.loop = loop
        out.emit(first)
        is_stable = True

        def once() -> None:
            nonlocal is_stable
            storage.state = dict(head)
            turn(loop, lambda condition: self.branch(condition, lambda: None, lambda: self.leave(loop)))
            end = Edge(storage.state, out.body)
            for owner, offset in list(self._differences([head, end.state])):
                like = head.get(owner, {}).get(offset) or end.state[owner][offset]
                before, after = self._cell(Edge(head, []), owner, offset, like), self._cell(end, owner, offset, like)
                if before and after and are_same(before.data, after.data) and are_same(before.is_set, after.is_set):
                    continue
                widened = merging.merged([before, after], not owner.is_local, in_loop=True)
                if (owner, offset) not in heads or shape(widened) != shape(heads[owner, offset]):
                    carried[owner, offset], is_stable = widened, False
                elif is_stable:
                    merging.moves(last, heads[owner, offset], after)
            out.emit(last)
            raise Unreachable

        out.loops.append(loop)
        try:
            with out.inside(loop.body):
                edges = self.edges_of(loop, once)
        finally:
            out.loops.pop()
        if is_stable:
            out.emit(loop)
            loop.results = self._join(edges)
        return is_stable
