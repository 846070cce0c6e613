"""OFF and PLY geometries, checked and written again as the one form that McStas's reader cannot mistake.

That reader takes numbers in a stream, so a colour, a normal or a blank line would shift all that follows.
"""

import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.parse.table_text import is_number, plain_lines

_REMARK = re.compile(r"#|//|%")
_OFF = re.compile(r"(?:ST)?C?N?OFF|3$", re.IGNORECASE)  # qhull writes the dimension instead
_MEAN_CORNERS = 9  # McStas has room for no more
_COATING = 3  # m, alpha and W


@dataclass(frozen=True)
class _Row:
    line: int
    words: list[str]


@dataclass
class _Element:
    """A PLY file's table."""

    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)


class _Mesh:
    def __init__(self, path: Path) -> None:
        self._path = path
        lines = enumerate(plain_lines(path, "Export it as text (ASCII)."), 1)
        self._rows = [_Row(at, words) for at, line in lines if (words := _REMARK.split(line, 1)[0].split())]
        self._axes, self._before_corners = [0, 1, 2], 0
        first = self._rows[0] if self._rows else _Row(1, [""])
        if first.words[0].lower() == "ply":
            self.vertices, self.faces = self._ply()
        elif keyword := _OFF.match(text := " ".join(first.words)):
            self.vertices, self.faces = self._off(_Row(first.line, text[keyword.end() :].split()))
        else:
            raise self._fault(first, "this is no OFF or PLY geometry. Begin it with the line `OFF` or `ply`.")
        if not (self.vertices and self.faces):
            raise InputError(f"{path} has {len(self.vertices)} vertices and {len(self.faces)} faces. Give it both.")

    def _fault(self, row: _Row, text: str) -> InputError:
        return InputError(f"{self._path}:{row.line}: {text}")

    def _numbers(self, row: _Row, least: int, what: str) -> list[str]:
        """Words after them are a remark."""
        found = list(itertools.takewhile(lambda word: is_number(word) and math.isfinite(float(word)), row.words))
        if len(found) >= least:
            return found
        if len(found) < len(row.words):
            fix = "Write decimal points, and only blanks between numbers"
            raise self._fault(row, f"{row.words[len(found)][:40]!r} is not a number. {fix}.")
        raise self._fault(row, f"{what} needs {least} numbers on its line, and this has {len(found)}.")

    def _whole(self, row: _Row, word: str, what: str, stop: float = math.inf) -> int:
        if not (is_number(word) and 0 <= float(word) < stop and float(word).is_integer()):
            limit = f"to {stop - 1}" if stop < math.inf else "up"
            raise self._fault(row, f"{what} is {word[:40]}, but must be a whole number from 0 {limit}.")
        return int(float(word))

    def _data(self, rows: list[_Row]) -> list[_Row]:
        """A line of words is a comment. Were it a row, the counts would show that."""
        return [row for row in rows if row.words and re.match(r"[-+]?\.?\d", row.words[0])]

    def _require(self, rows: list[_Row], count: int, stated: _Row) -> None:
        if len(rows) < count:
            raise self._fault(
                stated, f"the counts promise {count} lines of numbers, and {len(rows)} follow. Correct one of them."
            )

    def _off(self, after_keyword: _Row) -> tuple[list[_Row], list[_Row]]:
        counts, *rows = self._data([after_keyword, *self._rows[1:]]) or [after_keyword]
        vertices, faces = (self._whole(counts, word, "a count") for word in self._numbers(counts, 2, "the count")[:2])
        self._require(rows, end := vertices + faces, counts)
        if rows[end:] and len(rows[end].words) > 3:  # a list of edges may follow
            raise self._fault(
                rows[end],
                f"line {counts.line} counts {vertices} vertices and {faces} faces, but more follow. Correct it.",
            )
        return rows[:vertices], rows[vertices:end]

    def _ply(self) -> tuple[list[_Row], list[_Row]]:
        elements, rest = list[_Element](), iter(self._rows)
        for row in rest:
            match [word.lower() for word in row.words]:
                case ["format", form, *_] if form != "ascii":
                    raise self._fault(row, "this PLY file is binary. Export it as text (ASCII).")
                case ["element", name, count, *_]:
                    elements.append(_Element(name, self._whole(row, count, "a count")))
                case ["property", *words] if words and elements:
                    elements[-1].properties.append(words)
                case ["end_header"]:
                    break
        else:
            raise self._fault(self._rows[0], "the PLY header has no line `end_header`. Export the file again.")
        rows, tables = self._data(list(rest)), dict[str, list[_Row]]()
        self._require(rows, sum(element.count for element in elements), row)
        for element in elements:
            tables[element.name], rows = rows[: element.count], rows[element.count :]
            names, kinds = ([words[end] for words in element.properties] for end in (-1, 0))
            if element.name == "vertex" and {*"xyz"} <= {*names}:
                self._axes = [names.index(axis) for axis in "xyz"]
            elif element.name == "face" and "list" in kinds:
                self._before_corners = kinds.index("list")
        if rows:
            raise self._fault(rows[0], "the header's counts end before this line. Correct them.")
        return tables.get("vertex", []), tables.get("face", [])

    def positions(self) -> list[list[str]]:
        rows = [self._numbers(row, max(self._axes) + 1, "a vertex") for row in self.vertices]
        for row, numbers in zip(self.vertices, rows, strict=True):
            if len(numbers) != len(rows[0]):
                cause = f"this vertex has {len(numbers)} numbers, and the first has {len(rows[0])}"
                raise self._fault(row, f"{cause}. Correct it, or the count of vertices.")
        return [[numbers[axis] for axis in self._axes] for numbers in rows]

    def face(self, row: _Row, extras: int) -> list[str]:
        """The count of its corners, their vertices, and as many of the numbers after those as `extras`."""
        start = self._before_corners + 1
        count = self._whole(row, self._numbers(row, start, "a face")[start - 1], "a face's count of corners")
        if not count:
            raise self._fault(row, "this face has no corners. Correct it, or the count of vertices.")
        what = f"a face of {count} corners" + ", with its m, alpha and W," * bool(extras)
        numbers = self._numbers(row, start + count + extras, what)[start:]
        corners = (self._whole(row, word, "a corner", len(self.vertices)) for word in numbers[:count])
        return [str(count), *map(str, corners), *numbers[count : count + extras]]


def for_mcstas(path: Path, is_coated: bool) -> bytes:
    """Each face of a coated geometry, as of Guide_anyshape_r, ends with its mirror's m, alpha and W."""
    mesh = _Mesh(path)
    positions, faces = mesh.positions(), [mesh.face(row, _COATING * is_coated) for row in mesh.faces]
    if sum(int(face[0]) for face in faces) > _MEAN_CORNERS * len(faces):
        raise InputError(f"{path} has over {_MEAN_CORNERS} corners to a face, on average. Divide the largest faces.")
    rows = "".join(" ".join(row) + "\n" for row in (*positions, *faces))
    return f"OFF\n{len(positions)} {len(faces)} 0\n{rows}".encode()
