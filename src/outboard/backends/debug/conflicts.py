"""Finds two items of a parallel loop that touch one element in ways whose order would change the result."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from outboard.errors import RaceError

READS, WRITES, REWRITES, UPDATES, ATOMIC = "reads", "writes", "writes again", "updates", "updates atomically"
ALONE = "adds with `team_only` to"
# A write of the value that is there already is no news to a reader.
_CLASHES = {
    READS: (WRITES, UPDATES, ALONE),
    WRITES: (READS, UPDATES, ATOMIC, ALONE),
    REWRITES: (UPDATES, ATOMIC, ALONE),
    UPDATES: (READS, WRITES, REWRITES, ALONE),
    ATOMIC: (WRITES, REWRITES, ALONE),
    ALONE: (READS, WRITES, REWRITES, UPDATES, ATOMIC, ALONE),
}


def kernel_line() -> str:
    """ "file:line" of the innermost kernel or func that is running."""
    frame: Any = sys._getframe()
    while frame and "__ob" not in frame.f_code.co_freevars:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "?"


@dataclass
class _Loop:
    """Items run in order, so the first to touch an element in each way is enough to remember."""

    kind: str
    item: Any = None
    touches: dict[int, dict[str, tuple[Any, str]]] = field(default_factory=dict)  # by address, then by way
    written: set[int] = field(default_factory=set)  # by the running item


class Watch:
    """One launch's open loops."""

    def __init__(self) -> None:
        self.loops: list[_Loop] = []
        self.way: str | None = None  # what accesses count as, while an update or an atomic is under way

    def items(self, kind: str, indices: Callable[..., Iterable[Any]], *extents: Any, **hints: Any) -> Iterator[Any]:
        if kind == "spread" and self.loops and self.loops[-1].kind != "teams":
            yield from indices(*extents)
            return
        self.loops.append(loop := _Loop(kind))
        for loop.item in indices(*extents, **hints):
            loop.written = set()
            yield loop.item
        self.loops.pop()

    @contextmanager
    def counting_as(self, way: str) -> Iterator[None]:
        self.way = way
        try:
            yield
        finally:
            self.way = None

    def touch(self, given: str, address: int, depth: int, describe: Callable[[], str]) -> None:
        """`depth` loops were open when the array was made, so only the items of later ones share it."""
        for loop in self.loops[depth:]:
            way = ATOMIC if given == ALONE and loop.kind != "teams" else given
            earlier = loop.touches.setdefault(address, {})
            for other in () if way == READS and address in loop.written else _CLASHES[way]:
                if other in earlier and earlier[other][0] != loop.item:
                    raise _race(loop, describe(), other, *earlier[other], way)
            if way not in earlier:
                earlier[way] = loop.item, kernel_line()
            if way in (WRITES, REWRITES):
                loop.written.add(address)


def _race(loop: _Loop, element: str, first_way: str, first: Any, place: str, way: str) -> RaceError:
    who, (did, does) = "team" if loop.kind == "teams" else "item", (w.removesuffix(" again") for w in (first_way, way))
    advice = "Write into a second array, use `range`, or use `+=`, `min`, `max` or an atomic."
    if ALONE in (first_way, way):
        advice = "Give each team elements of its own, or leave out `team_only`."
    return RaceError(
        f"{kernel_line()}: {who} {loop.item} {does} {element}, which {who} {first} {did} at {place}. "
        f"{who.capitalize()}s have no order, so a compiled device may give another result. {advice}"
    )


watch: ContextVar[Watch] = ContextVar("watch")
