"""Places in the user's source, and how a refusal becomes an `ob.CompileError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from outboard.errors import CompileError


@dataclass(frozen=True)
class Place:
    """A span on one line. Columns count characters."""

    filename: str
    line: int
    text: str = ""
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"

    def excerpt(self) -> str:
        """The line, with carets under the span."""
        code = self.text.strip()
        indent = len(self.text) - len(self.text.lstrip())
        return f"    {code}\n    {' ' * (self.start - indent)}{'^' * max(1, self.end - self.start)}"


class Refusal(Exception):
    """Why some code is outside the language. The front end adds the place and the calls that lead there."""

    def __init__(self, reason: str, advice: str = "", place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.advice = advice
        self.place = place
        self.callers: list[Place] = []

    def as_error(self, default: Place) -> CompileError:
        place = self.place or default
        lines = [f"{place}: {self.reason}"]
        if place.text:
            lines.append(place.excerpt())
        if self.advice:
            lines.append(self.advice)
        lines += [f"Called from {caller}: {caller.text.strip()}" for caller in self.callers]
        return CompileError("\n".join(lines), place.filename, place.line)


@contextmanager
def refusing_deep_nesting(place: Place) -> Iterator[None]:
    """Every stage recurses over the code, so Python's recursion limit is ours too."""
    try:
        yield
    except RecursionError:
        advice = "Split long expressions, and turn long runs of `elif` or of early exits into a loop over a table."
        raise Refusal("this function nests expressions or branches too deeply", advice).as_error(place) from None


class InternalError(Exception):
    """A fault of the compiler, not of the kernel."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"this is a bug in outboard, not in your kernel; please report it:\n{detail}")
