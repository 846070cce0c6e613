"""Finds two items of a parallel loop of which one surely writes an element that the other reads.

It runs the integer arithmetic of a few items on made-up sizes. A race counts only if it shows however the sizes and the
other unknown integers compare with each other, and on a path that depends on no element's value. A race that needs
particular data is left to the debug device.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.aliasing import Origins, array_of, shared_accesses
from outboard.compiler.analysis.dependence import owns_axes
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import evaluate
from outboard.compiler.ir.nodes import Const, Operand

_SMALL, _LARGE = 12, 1009
_SHORT = range(2, _SMALL)
_BUDGET = 20_000  # accesses in one trial
_TURNS = 3  # from the start of an inner loop

_Item = tuple[int, ...]
Path = Sequence[tuple[ir.Node, int]]  # the statements around a node, each with the number of the body that holds it


@dataclass(frozen=True)
class DataRace:
    write: ir.Access
    other: ir.Access


def _kind(access: ir.Access) -> str:
    return "atomic" if isinstance(access, ir.Atomic) else "update" if access.update else type(access).__name__.lower()


_CLASHES = {("store", "load"), ("update", "load"), ("store", "update"), ("store", "atomic")}


def _clash(x: ir.Access, xs: set[_Item], y: ir.Access, ys: set[_Item]) -> bool:
    """`xs` and `ys` reach one element. The least of it and a value made from it may well be itself: Floyd-Warshall."""
    if (_kind(x), _kind(y)) not in _CLASHES or len(xs | ys) == 1:
        return False
    return not (x.update and xs <= ys and getattr(x.args[-1], "opcode", None) in (ops.MIN, ops.MAX))


def find_race(loop: ir.Parallel, around: Path, origins: Origins) -> DataRace | None:
    suspects: set[ir.Access] = set()
    for accesses in shared_accesses(loop, origins).values():
        stored = {access.update for access in accesses if isinstance(access, ir.Store)}
        accesses = [a for a in accesses if not (isinstance(a, ir.Load) and a.update and a.update in stored)]
        kinds = set(map(_kind, accesses))
        if any(kinds.issuperset(clash) for clash in _CLASHES) and not owns_axes(loop, accesses):
            suspects.update(accesses)
    if not suspects:
        return None
    invariance = Invariance(loop)
    suspects = {access for access in suspects if invariance.holds(access.args[0])}
    plan = _pruned(loop.bodies[0], suspects)
    trial = partial(_Trial, loop, plan, invariance)
    races = (first := trial({})).races(around)
    for unknown in first.unknowns:
        races = races and [race for race in trial({unknown: _LARGE}).races(around) if race in races]
    turns = scopes.behind(
        [bound for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.For) for bound in node.args]
    )
    for unknown in first.unknowns.keys() & (set(turns) - set(scopes.behind(loop.extents))):
        races = [race for race in races if _shows_in_a_short_loop(race, (trial({unknown: n}) for n in _SHORT), around)]
    return next(iter(races), None) or _test_and_set(loop.bodies[0], suspects, invariance, [])


def _shows_in_a_short_loop(race: DataRace, trials: Iterator["_Trial"], around: Path) -> bool:
    """In the first that reaches it. `for j in range(m): a[6 * i + j] = ...` is right if m is at most 6."""
    for trial in trials:
        found = trial.races(around)
        if {race.write, race.other} <= {access for touches in trial.touches.values() for access in touches}:
            return race in found
    return True


def _test_and_set(
    body: ir.Body, suspects: set[ir.Access], invariance: Invariance, tests: list[Operand]
) -> DataRace | None:
    """`if x[i] > best[0]: best[0] = x[i]`, or `if x[i] > 0: out[count[0]] = i; count[0] += 1`"""
    for node in body:
        if isinstance(node, ir.Store) and node in suspects and all(map(invariance.holds, node.indices)):
            loads: list[ir.Load] = []
            if not node.update and not invariance.holds(node.values[0]):
                loads = _loads_behind(tests)
            elif tests and node.update and ir.opcode_of(node.values[0]) in (ops.ADD, ops.SUB):
                loads = [other for other in body if isinstance(other, ir.Load) and not other.update]
            for load in loads:
                if (array_of(load).args, load.indices) == (array_of(node).args, node.indices):
                    return DataRace(node, load)
        if isinstance(node, ir.If) and _may_single_out(node.args[0], invariance):
            if scopes.escapes([node]) and not invariance.holds(node.args[0]):
                break
            continue
        for inner in node.bodies:
            if race := _test_and_set(inner, suspects, invariance, [*tests, *node.args]):
                return race
    return None


def _may_single_out(test: Operand, invariance: Invariance) -> bool:
    """Whether only one item may pass it, as with `i < 1` or `i == chosen[0]`."""
    for node in scopes.behind([test]):
        if isinstance(node, ir.Op) and node.opcode.is_comparison:
            has_index = any(not (invariance.holds(side) or _loads_behind([side])) for side in node.args)
            if has_index and (node.opcode in (ops.EQ, ops.NE) or not _loads_behind([node])):
                return True
    return not _loads_behind([test])


def _loads_behind(values: Sequence[Operand]) -> list[ir.Load]:
    return [value for value in scopes.behind(values) if isinstance(value, ir.Load)]


_Plan = list[tuple[ir.Node, list["_Plan"]]]


def _pruned(body: ir.Body, suspects: set[ir.Access]) -> _Plan:
    """Only the suspects, and the statements that decide whether they are reached."""
    plan: _Plan = []
    for node in body:
        inner = [_pruned(side, suspects) for side in node.bodies]
        if any(inner) or node in suspects or isinstance(node, ir.Exit | ir.Fail):
            plan.append((node, inner))
    return plan


class _Stop(Exception):
    """This item goes no further; or, with a label, no further in that block."""


class _Doubt(_Stop):
    """It may go further, but that is not sure."""


def _some(items: range, count: int) -> list[int]:
    return list(dict.fromkeys([*items[:count], *items[len(items) // 2 :][:1], *items[-max(1, count // 3) :]]))


class _Trial:
    """Every unknown integer is small, unless it is `chosen`."""

    def __init__(self, loop: ir.Parallel, plan: _Plan, invariance: Invariance, chosen: dict[Operand, int]) -> None:
        self.loop, self.plan, self.invariance, self.chosen = loop, plan, invariance, chosen
        self.unknowns: dict[Operand, None] = {}
        self.fixed: dict[Operand, int | None] = {}
        self.own: dict[Operand, int | None] = {}
        self.item: _Item = ()
        self.touches: dict[object, dict[ir.Access, set[_Item]]] = {}
        self.budget = _BUDGET
        self.escapes: Callable[[ir.Node], list[ir.Label]] = cache(lambda node: scopes.escapes([node]))

    def races(self, around: Path) -> list[DataRace]:
        for node, side in around:
            if isinstance(node, ir.If) and self._value(node.args[0]) == side:  # side 0 needs a true condition
                return []
            for index, items in self._ranges(node):
                if items is not None and not items:
                    return []
                self.fixed[index] = None if items is None else items[len(items) // 2]
        ranges = [items for _, items in self._ranges(self.loop)]
        count = 9 if len(ranges) == 1 else 3
        for self.item in itertools.product(*(_some(items or range(0), count) for items in ranges)):
            self.own = dict(zip(self.loop.indices, self.item, strict=True))
            try:
                self._run(self.plan)
            except _Stop:
                continue
        pairs = (pair for touches in self.touches.values() for pair in itertools.permutations(touches.items(), 2))
        return list(dict.fromkeys(DataRace(x, y) for (x, xs), (y, ys) in pairs if _clash(x, xs, y, ys)))

    def _ranges(self, node: ir.Node) -> Iterator[tuple[ir.Node, range | None]]:
        if isinstance(node, ir.For):
            start, stop = self._value(node.args[0]), self._value(node.args[1])
            yield node.index, None if start is None or stop is None else range(start, min(stop, start + 2**62))
        elif isinstance(node, ir.Parallel):
            for index, extent in zip(node.indices, map(self._value, node.extents), strict=True):
                yield index, None if extent is None else range(extent)

    def _run(self, plan: _Plan) -> None:
        for node, inner in plan:
            if isinstance(node, ir.Access):
                self._touch(node)
            elif isinstance(node, ir.Exit | ir.Fail):
                raise _Stop(getattr(node, "label", None))
            elif isinstance(node, ir.Block):
                try:
                    self._run(inner[0])
                except _Stop as stop:
                    if stop.args != (node.label,):
                        raise
                    if isinstance(stop, _Doubt):
                        self._pass_over(node)
            elif isinstance(node, ir.If) and (truth := self._value(node.args[0])) is not None:
                self._run(inner[not truth])
            elif isinstance(node, ir.For | ir.Parallel) and None not in (ranges := dict(self._ranges(node))).values():
                self._repeat(node, inner[0], {index: items or range(0) for index, items in ranges.items()})
            else:
                self._pass_over(node)

    def _repeat(self, loop: ir.Node, plan: _Plan, ranges: dict[ir.Node, range]) -> None:
        """A loop with a way out runs only its first turns, since one that is skipped might have taken it."""
        before = self.own
        turns = (items[:_TURNS] if self.escapes(loop) else _some(items, _TURNS) for items in ranges.values())
        for values in itertools.product(*turns):
            self.own = before | dict(zip(ranges, values, strict=True))
            self._run(plan)
        self.own = before
        if any(items[_TURNS:] for items in ranges.values()):
            self._pass_over(loop)

    def _pass_over(self, node: ir.Node) -> None:
        """Some of it was not run, so the item may have left by any of its exits."""
        if labels := self.escapes(node):
            raise _Doubt(labels[0] if len(labels) == 1 else None)

    def _touch(self, access: ir.Access) -> None:
        self.budget -= 1
        if self.budget < 0:
            raise _Stop(None)
        if None not in (indices := tuple(map(self._value, access.indices))):
            element = array_of(access).args, access.component, indices
            self.touches.setdefault(element, {}).setdefault(access, set()).add(self.item)

    def _value(self, value: Operand, depth: int = 200) -> int | None:
        if value.type.kind not in "iub" or not depth:
            return None
        if isinstance(value, Const):
            return int(value.value)
        known = self.fixed if (is_fixed := self.invariance.holds(value)) else self.own
        if value not in known:
            if isinstance(value, ir.Op) and all(arg.type.kind != "f" for arg in value.args):
                known[value] = self._operation(value, depth - 1)
            elif is_fixed and value.type.is_integer:
                self.unknowns[value] = None
                known[value] = self.chosen.get(value, _SMALL)
            else:
                known[value] = None
        return known[value]

    def _operation(self, node: ir.Op, depth: int) -> int | None:
        args = [known for arg in node.args if (known := self._value(arg, depth)) is not None]
        if node.opcode is ops.NOT and node.type.kind == "b":
            return int(not args[0]) if args else None
        found = evaluate(node.opcode, node.type, args) if len(args) == len(node.args) else None
        return int(found.value) if found else None
