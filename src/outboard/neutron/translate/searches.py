"""Lets a linear search through a table start near its end.

C components look values up with `while (i < n && table[i] < x) i++`. A vector of rays would wait for its longest such
walk. So a bisection first finds how many turns are sure to go on. It reads the table's running maximum, which is sorted
whatever the table is, so the result is the same for any data. Through an array of their own, rays walk in step, and
several turns are tested at once.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from outboard.neutron.translate.numbering import is_own_access
from outboard.neutron.translate.residual import Block, Body, Effect, Exit, If, Let, Move, bodies, walk
from outboard.neutron.translate.sharing import Usage
from outboard.neutron.translate.values import Kind, Known, Name, Operand, Pool

_SHORTEST = 24  # elements
_STRIDE = 8  # turns
_RISING = {"{0} < {1}": 0, "{0} <= {1}": 0, "{0} > {1}": 1, "{0} >= {1}": 1}  # the operand that is low when it holds
Truths = dict[Operand, bool]
_KEEP_ORDER = ("{0} + {1}", "int(np.int32({0}))", "min(max({0}, ")


def shorten_searches(body: Body, usage: Usage) -> None:
    lets: dict[Operand, Let] = {node.name: node for node in walk(body) if isinstance(node, Let)}

    def visit(nodes: Body) -> None:
        for at, node in reversed(list(enumerate(nodes))):
            for inner in bodies(node):
                visit(inner)
            if isinstance(node, Block) and node.repeats and at and isinstance(first := nodes[at - 1], Move):
                nodes[at - 1 : at - 1] = _Search(first, node, lets, usage).bisection()

    visit(body)


class _Search:
    """`first` gives the loop's variables their first values."""

    def __init__(self, first: Move, loop: Block, lets: dict[Operand, Let], usage: Usage) -> None:
        self._first, self._loop, self._lets, self._usage = first, loop, lets, usage
        self._own = [node for node in walk(loop.body) if isinstance(node, Let)]
        moved = (name for node in walk(loop.body) if isinstance(node, Move) for name in node.targets)
        self._changing: set[Operand] = {*first.targets, *moved}  # a choice in a branch counts as changing
        for let in self._own:
            self._changing.update([let.name] if let.stays or self._changing.intersection(let.args) else [])

    def bisection(self) -> Body:
        """Nothing, unless the loop is a search. `first` then takes its result."""
        if (counter := self._counter()) is None:
            return []
        start = self._first.args[place := self._first.targets.index(counter)]
        if (ahead := self._sure_turns(counter)) and len(self._first.targets) > 1:  # the last of them sets the others
            ahead.append(Let(earlier := Name("whole", None), "max({0} - 1, {1})", (self._first.args[place], start)))
            self._first.args[place] = earlier
        return ahead

    def _sure_turns(self, counter: Name) -> Body:
        bounds: Truths = {
            let.name: side == 0 for let, side in self._tests() if self._is_count(let.args[self._moving(let)], counter)
        }
        is_in_step = isinstance(self._first.args[self._first.targets.index(counter)], Known)
        for test, side in self._tests():
            load = self._lets.get(test.args[self._moving(test)])
            if load and is_own_access(load) and is_in_step and self._follows(load.name, counter):
                for holds in True, False:
                    if self._goes_on(self._loop.body, dict(bounds) | {test.name: holds}):
                        return self._in_strides(counter, bounds | {test.name: holds})
            if load and (reach := self._usage.loads.get(load.name)) and self._rises(load.args[1], counter):
                lengths = [len(span.offsets) for span in reach.spans]
                for holds in (
                    (True, False)
                    if max(lengths) >= _SHORTEST and (len(lengths) == 1 or self._fits(bounds, min(lengths)))
                    else ()
                ):
                    if self._goes_on(self._loop.body, dict(bounds) | {test.name: holds}):
                        assert isinstance(load.args[0], Pool)
                        pool = self._usage.envelope(load.args[0], reach, is_ceiling=holds == (side == 0))
                        return self._written(counter, bounds | {test.name: holds}, load, pool, max(lengths))
        return []

    def _counter(self) -> Name | None:
        """The variable that goes up by one, if a turn has no effect and reads no other that the last one left."""
        nodes, last = list(walk(self._loop.body)), self._loop.body[-1]
        if not isinstance(last, Move) or any(
            isinstance(node, Effect) or (isinstance(node, Block) and node.repeats) for node in nodes
        ):
            return None
        leaving = {
            id(inner)
            for node in nodes
            if isinstance(node, Exit) and node.target is self._loop
            for inner in walk(node.body)
        }
        used = {
            arg
            for node in nodes
            if id(node) not in leaving
            for arg in ([node.condition] if isinstance(node, If) else getattr(node, "args", ()))
        }
        for name, value in zip(last.targets, last.args, strict=True):
            if (let := self._lets.get(value)) and let.template == "{0} + {1}" and let.args[0] is name:
                if isinstance(step := let.args[1], Known) and step.value == 1 and name.kind == "whole":
                    return name if used.intersection(last.targets) == {name} and name in self._first.targets else None
        return None

    def _moving(self, test: Let) -> int:
        return int(test.args[1] in self._changing)

    def _tests(self) -> Iterator[tuple[Let, int]]:
        """The comparisons of something that changes with something that does not; 0 if they hold while that is low."""
        for let in self._own:
            if let.template in _RISING and len(self._changing.intersection(let.args)) == 1:
                yield let, int(_RISING[let.template] != self._moving(let))

    def _is_count(self, operand: Operand, counter: Name) -> bool:
        let = self._lets.get(operand)
        if let is None or not let.template.startswith(("{0} + {1}", "float(np.int32(", "float({0})")):
            return operand is counter
        return self._is_count(let.args[0], counter) and self._changing.isdisjoint(let.args[1:])

    def _follows(self, operand: Operand, counter: Name) -> bool:
        """Whether the counter gives it its value with no branch on the way."""
        if operand is counter or operand not in self._changing:
            return True
        return operand in self._lets and all(self._follows(arg, counter) for arg in self._lets[operand].args)

    def _fits(self, bounds: Truths, length: int) -> bool:
        """Whether the count cannot lead from one row of a table into the next."""
        limits = (let.args[1 - self._moving(let)] for let in map(self._lets.__getitem__, bounds))
        return any(isinstance(limit, Known) and limit.value <= length for limit in limits)

    def _rises(self, operand: Operand, counter: Name) -> bool:
        """Whether it never falls as the counter goes up."""
        if operand is counter or operand not in self._changing:
            return True
        if (let := self._lets.get(operand)) is None:
            return False
        if let.template in ("{0} - {1}", "{0} * {1}"):
            fixed = let.args[1]
            return (
                isinstance(fixed, Known)
                and (fixed.value >= 0 or "-" in let.template)
                and self._rises(let.args[0], counter)
            )
        is_ordered = let.template.startswith(_KEEP_ORDER) or self._is_clamp(let)
        return is_ordered and all(
            self._rises(arg, counter) for arg in let.args if not (isinstance(arg, Name) and arg.kind == "truth")
        )

    def _is_clamp(self, let: Let) -> bool:
        """As in `i < 0 ? 0 : i` and `i >= n ? n - 1 : i`."""
        test = self._lets.get(let.args[0]) if let.template == "{1} if {0} else {2}" else None
        if test is None or test.template not in _RISING:
            return False
        value, limit = test.args if test.args[0] in self._changing else test.args[::-1]
        is_low = _RISING[test.template] == test.args.index(value)
        below, above = let.args[1:] if is_low else let.args[:0:-1]
        held = above if below is value else below if above is value else None
        if not (isinstance(limit, Known) and isinstance(held, Known)):
            return False
        lowest_above = limit.value + (("=" in test.template) == is_low)
        return held.value >= lowest_above - 1 if below is value else held.value <= lowest_above

    def _goes_on(self, body: Body, truths: Truths) -> bool:
        """Whether no way through it leaves the loop, given these truths. It adds those that follow from them."""
        for node in body:
            if (
                isinstance(node, Let)
                and node.name not in truths
                and (found := _logic(node.template, [_truth(arg, truths) for arg in node.args])) is not None
            ):
                truths[node.name] = found
            elif isinstance(node, Move):
                truths |= {
                    name: found
                    for name, arg in zip(node.targets, node.args, strict=True)
                    if (found := _truth(arg, truths)) is not None and name.kind == "truth"
                }
            elif isinstance(node, If):
                sides = [
                    (side, dict(truths))
                    for side, taken in zip(bodies(node), (True, False), strict=True)
                    if truths.get(node.condition, taken) == taken
                ]
                if not all(self._goes_on(*side) for side in sides):
                    return False
                truths |= dict(sides[0][1].items() & sides[-1][1].items())
            elif isinstance(node, Block):
                inner = {each for each in walk([node]) if isinstance(each, Block)}
                exits = [each.target for each in walk(node.body) if isinstance(each, Exit)]
                if not (inner.issuperset(exits) if inner.intersection(exits) else self._goes_on(node.body, truths)):
                    return False
            elif isinstance(node, Exit):
                return False
        return True

    def _turn(self, loop: Block, truths: Truths, copies: dict[Operand, Operand], pools: dict[Let, Pool]) -> Name:
        """Adds the search's tests to `loop`, and gives whether all the `truths` hold. `copies` has the counter."""
        for own in self._own:
            copies[own.name] = name = Name(own.name.kind, loop)
            args = (pools[own], *own.args[1:]) if own in pools else own.args
            loop.body.append(replace(own, name=name, args=tuple(copies.get(arg, arg) for arg in args)))
        all_hold = " & ".join(f"{{{k}}}" if holds else f"(not {{{k}}})" for k, holds in enumerate(truths.values()))
        return _let(loop, "truth", all_hold, *(copies[name] for name in truths))

    def _in_strides(self, counter: Name, truths: Truths) -> Body:
        loop, place = Block(repeats=True), self._first.targets.index(counter)
        start, result, at = self._first.args[place], Name("whole", None), Name("whole", loop)
        loop.results, self._first.args[place] = [result], result
        let, reached, going = partial(_let, loop), at, None
        for turn in range(_STRIDE):
            is_sure = self._turn(loop, truths, {counter: let("whole", "{0} + {1}", at, Known(turn))}, {})
            going = let("truth", "{0} & {1}", going, is_sure) if going else is_sure
            reached = let("whole", "{0} + 1 if {1} else {0}", reached, going)
        assert going
        loop.body.append(If(going, [], [Exit(loop, [Move([result], [reached])])]))
        loop.body.append(Move([at], [let("whole", "{0} + {1}", at, Known(_STRIDE))]))
        return [Move([at], [start]), loop]

    def _written(self, counter: Name, truths: Truths, load: Let, pool: Pool, length: int) -> Body:
        """A start that differs between rays is a guess, so its steps begin at 1, and grow until one is too long."""
        loop, place = Block(repeats=True), self._first.targets.index(counter)
        start, result = self._first.args[place], Name("whole", None)
        at, step = Name("whole", loop), Name("whole", loop)
        loop.results, self._first.args[place] = [result], result
        let = partial(_let, loop)
        going = let("truth", "{0} > 0", step)
        loop.body.append(If(going, [], [Exit(loop, [Move([result], [at])])]))
        copies: dict[Operand, Operand] = {counter: let("whole", "{0} + ({1} - 1)", at, step)}
        is_sure = self._turn(loop, truths, copies, {load: pool})
        if pool.envelope and len(pool.envelope[0].spans) > 1:  # the table may stand in, with -0.0 between its rows
            is_sure = let("truth", "{0} & (({1} != 0) | (not has_sign({1})))", is_sure, copies[load.name])
        moved, longest = let("whole", "{0} + {1} if {2} else {0}", at, step, is_sure), 1 << length.bit_length() - 1
        if isinstance(start, Known):
            loop.body.append(Move([at, step], [moved, let("whole", "{0} >> 1", step)]))
            return [Move([at, step], [start, Known(longest, False)]), loop]
        grows = Name("truth", loop)
        growing = let("truth", "{0} & {1} & ({2} < {3})", grows, is_sure, step, Known(longest, False))
        loop.body.append(
            Move([at, step, grows], [moved, let("whole", "{0} << 2 if {1} else {0} >> 1", step, growing), growing])
        )
        return [Move([at, step, grows], [start, Known(1), Known(True)]), loop]


def _let(loop: Block, kind: Kind, template: str, *args: Operand) -> Name:
    loop.body.append(Let(name := Name(kind, loop), template, args))
    return name


def _truth(operand: Operand, truths: Truths) -> bool | None:
    return (
        bool(operand.value) if isinstance(operand, Known) and isinstance(operand.value, bool) else truths.get(operand)
    )


def _logic(template: str, args: list[bool | None]) -> bool | None:
    if template in ("{0}", "not {0}"):
        return None if args[0] is None else args[0] == (template == "{0}")
    if template in ("{0} & {1}", "{0} | {1}"):
        decisive = "|" in template
        return decisive if decisive in args else None if None in args else not decisive
    return args[1 + (not args[0])] if template == "{1} if {0} else {2}" and args[0] is not None else None
