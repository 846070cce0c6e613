"""`if`, which may test a counter that all rays add to, so as to print only now and then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from pycparser import c_ast

from outboard.neutron.translate import idioms, messages
from outboard.neutron.translate.datatypes import (
    CScalar,
)
from outboard.neutron.translate.declarations import Declarations
from outboard.neutron.translate.refusals import Unreachable
from outboard.neutron.translate.values import Data, Known, Span, Spot

Side = Callable[[], None]


class Reports(Declarations):
    def choose(self, node: Any, then: Side, otherwise: Side) -> None:
        found = idioms.warnings(node)
        if found and (counters := self._limiting(node, found)):
            self._warn(node, found, counters, then, otherwise)
        elif found and not found.changed and (numbered := set(self._numbered(node))):
            with self.storage.trusting(numbered):
                self.flow.branch(self.condition(node.cond), then, otherwise)
        else:
            watched, is_lookup = set(self._watched(node)), self.storage.uncached and list(self._keys(node))
            with self.storage.trusting(watched), self.storage.guessing() if is_lookup else nullcontext():
                condition = self.condition(node.cond)
            self.flow.branch(condition, then, otherwise)

    def _warn(self, node: Any, found: idioms.Warnings, counters: list[Any], then: Side, otherwise: Side) -> None:
        """Each ray acts as the first would, and the device keeps only as many lines as C would print."""
        with self.storage.guessing():
            condition = self.condition(node.cond)
        tests = (each for each in found.bounds if each.left in counters or idioms.changed_by(each.left) in counters)
        limits = ((self.value(each.right).data, each.op == "<=") for each in tests)
        most = min((limit.value + more for limit, more in limits if isinstance(limit, Known)), default=1)
        outer, self.most_lines = self.most_lines, int(min(max(most, 1), messages.MOST_WARNINGS))
        try:
            self.flow.branch(condition, then, otherwise)
        finally:
            self.most_lines = outer

    @contextmanager
    def _looking(self) -> Iterator[None]:
        """Nothing that is written meanwhile stays."""
        with self.flow.trial() as take_back:
            with suppress(Unreachable):
                yield
            take_back()

    def _place(self, node: Any) -> tuple[Data, CScalar] | None:
        """Of a number that is a variable, or part of one."""
        if isinstance(node, c_ast.ID) and not self.is_variable(node.name):
            return None
        kind = self.type_of(node)
        return (self.locate(node).data, kind) if isinstance(kind, CScalar) else None

    def _limiting(self, node: Any, found: idioms.Warnings) -> list[Any]:
        """What it tests that other rays have changed; but nothing if more than the number of lines hangs on that."""
        stale: list[Any] = []
        with self._looking():
            for spot in (self.locate(each).data for each in found.changed):
                if not isinstance(spot, Spot) or spot.owner.is_local or self.sections.saves(spot.owner, spot.offset):
                    return []
            for each in idioms.variables(node.cond):
                is_counted = any(idioms.are_alike(each, other) for other in found.changed)
                if is_counted or ((place := self._place(each)) and self.storage.is_stale(*place)):
                    stale.append(each)
        return stale if all(idioms.limits(node.cond, each) for each in stale) else []

    def _keys(self, node: Any) -> Iterator[Data]:
        """The real numbers, left by another ray, that it matches with this one's."""
        with self._looking():
            for pointer, scalar in filter(None, map(self._place, idioms.keys(node.cond))):
                if scalar.is_real and self.storage.is_stale(pointer, scalar):
                    yield pointer

    def _numbered(self, node: Any) -> Iterator[Span]:
        """The counters by which a report of progress goes."""
        with self._looking():
            for place in filter(None, map(self._place, idioms.variables(node.cond))):
                if span := self.storage.counter(*place):
                    self.usage.numbers(span)
                    yield span

    def _watched(self, node: Any) -> Iterator[Span]:
        """The counters of errors, where it does more about one than print."""
        for tested, bound in idioms.counters(node):
            with self._looking():
                if (place := self._place(tested)) and (span := self.storage.counter(*place)):
                    limit = self.value(bound).data if bound else None
                    self.storage.watch(span, place[1], limit if isinstance(limit, Known) else None)
                    yield span
