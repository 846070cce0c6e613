"""Every known way for offload to fail: a stable code, the error text that users see, the cause and the fix.

docs/troubleshooting.md holds the same entries, and a test keeps the two alike.
"""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class KnownFailure:
    code: str
    cause: str
    fix: str
    seen: str  # "run" if the tests reproduce it with real tools, "simulated" if with a stand-in, else "reported"
    symptoms: tuple[str, ...]  # error text, with "..." for a part that varies


@dataclass(frozen=True)
class Problem:
    """A failure found in one place."""

    code: str
    message: str
    fix: str


FAILURES = {
    code: KnownFailure(code, entry["cause"], entry["fix"], entry["seen"], tuple(entry.get("symptoms", ())))
    for code, entry in tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text("utf-8")).items()
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_TYPOGRAPHY = str.maketrans("‘’\u00a0", "'' ")
_LINE_LIMIT = 1000  # characters of a line that are searched and quoted


def problem(code: str, message: str, fix: str = "") -> Problem:
    """A problem with the catalogue's fix, unless the caller knows a more exact one."""
    return Problem(code, message, fix or FAILURES[code].fix)


def recognise(output: str) -> list[Problem]:
    """The known failures in a tool's output, in order of appearance, each with the first line that shows it."""
    patterns = [
        (failure.code, re.compile(".{0,200}?".join(map(re.escape, symptom.split("...")))))
        for failure in FAILURES.values()
        for symptom in failure.symptoms
    ]
    anything = re.compile("|".join(pattern.pattern for _, pattern in patterns))
    found: dict[str, Problem] = {}
    for whole in _COLOUR.sub("", output).translate(_TYPOGRAPHY).splitlines():
        line = whole.strip()[:_LINE_LIMIT]
        if anything.search(line):
            code = next(code for code, pattern in patterns if pattern.search(line))
            found.setdefault(code, problem(code, line))
    return list(found.values())
