"""The syntax of openQCD's input files: sections in brackets, lines of a name and values, and comments after `#`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from outboard.errors import InputError
from outboard.lattice.io import disk

MAX_BYTES = 1 << 20
_NEAR, _ALIKE = 0.8, 0.5  # the likeness of two titles that is a slip; that is one if most names fit too


@dataclass(frozen=True)
class Line:
    number: int
    name: str
    words: list[str]


@dataclass
class InputSection:
    """`title` is as written. What precedes the first title is a section with an empty one."""

    title: str
    line_number: int
    lines: list[Line] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """The title in lower case, with `n` for each number."""
        return " ".join("n" if re.fullmatch("[0-9]{1,9}", word) else word for word in self.title.lower().split())

    @property
    def number(self) -> int | None:
        return int(found[1]) if (found := re.search(r"\s([0-9]{1,9})$", self.title)) else None

    def mistaken_for(self, known: Mapping[str, Collection[str]]) -> str | None:
        """Which of the `known` titles, each with its names in lower case, this one seems to be a slip for."""
        ours, names = re.sub(r"\d+", "n", self.kind), {line.name.lower() for line in self.lines}

        def likeness(title: str) -> float:
            return SequenceMatcher(None, ours, title.lower()).ratio()

        for title in sorted(known, key=likeness, reverse=True):
            is_alike = likeness(title) >= _ALIKE or ours[:3] == title[:3].lower()
            if likeness(title) >= _NEAR or (is_alike and 2 * len(names.intersection(known[title])) > len(names)):
                return title
        return None


def read_sections(path: Path) -> list[InputSection]:
    content, length = disk.beginning(path, MAX_BYTES)
    if length > MAX_BYTES or b"\0" in content:
        raise InputError(f"{path} is not an input file, which is UTF-8 text of at most {MAX_BYTES} bytes")
    sections = [InputSection("", 0)]
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        text = re.sub("[’′´]", "'", line.partition("#")[0].strip())
        if text.startswith("["):
            title, bracket, text = text[1:].partition("]")
            if not bracket:
                raise InputError(f"{path}:{number}: the title of this section lacks its ]")
            sections.append(InputSection(title.strip(), number))
        elif text.endswith("]") and "[" not in text:
            raise InputError(f"{path}:{number}: the title of this section lacks its [")
        if words := text.replace("=", " ").split():
            sections[-1].lines.append(Line(number, words[0], words[1:]))
    return sections
