"""McStas's text tables, checked so that no row is misread or dropped in silence. Native and C components share this.

A file is comments and *blocks* of rows. A comment or a line of words ends a block, and a component reads one block or
all of them.
"""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from outboard.errors import InputError
from outboard.plumbing import files

MAX_BYTES = 2**28
_COMMENT_MARKS = ("#", "%", ";", "/")
_TYPOGRAPHY = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2212": "-", "\u2013": "-"})
# What a spreadsheet, in any language, writes for a formula that failed. It looks like a comment.
_FAILED_CELL = r"#(?:N/[ABD]|NV|Н/Д|[¡¿]?[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я/0]+[!?])"
_NO_VALUE = re.compile(rf"{_FAILED_CELL}|Err:\d+|(?i:n/?a|<na>|null|none|missing|\?+)")
_REMARK = re.compile(
    rf"(?!{_FAILED_CELL}(?:\s*(?:[,;\"'#]|$)|\s+[-+.\d])|(?<=1\.)#(?:IN[FD]|[QS]NAN))#|(?<=\s)(?:%|//|/\*|!)"
)
_SEPARATOR, _CELL_END = re.compile(r"[\s,;]+"), re.compile(r"\s*[,;]\s*")
_TIGHT_COMMA = re.compile(r"\d,\d")
_OTHER_SEPARATOR = re.compile(r"[^,\s](?:\s+|,\s+|\s+,\s*)[^,\s]|;|[\"'][^\"']*\d,\d")
_LEADING_ZERO = re.compile(r"\d,0\d")
_EMPTY_CELL = re.compile(r"(?:^|[,;])\s*[,;]")
_QUOTES = "\"'"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"
_QUOTED_CELL = re.compile(rf"(?<![^\s,;])([\"'])\s*((?:{_NUMBER}|{_FAILED_CELL})?)\s*\1(?![^\s,;])")
_STARTS_QUOTED_ROW = re.compile(rf"[\"']\s*(?:{_NUMBER}|(?i:nan|-?inf))(?:[\"',;]|\s+[-+.\d]|$)")
_INDEX_TITLES = ("", "index", "unnamed: 0")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
_STARTS_ROW = re.compile(r"[-+]?(?:\.?\d|(?:nan|inf|infinity)\b)", re.IGNORECASE | re.ASCII)
_CONSTANT_WITH_COMMA = re.compile(  # of a material, in the comments from which components take it
    r".\s*(?:sigma_\w+|V_?[c0]|V_rho|density|weight|lattice_\w+|DW|Debye_Waller)\s+(\d+,\d+)", re.IGNORECASE
)
_MONITOR_PARTS = ("# Errors", "# Events")  # of a 2D monitor's file, whose first block is meant to be read alone


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return word.isascii() and "_" not in word


def plain_lines(path: Path, if_binary: str) -> list[str]:
    """Stripped, and with ASCII's blanks and minus signs."""
    with files.explained("read", path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Use a shorter table.")
        text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise InputError(f"{path}:1: this is not plain text. {if_binary}")
    return [line.strip() for line in (text if text.isascii() else text.translate(_TYPOGRAPHY)).split("\n")]


def _words(line: str) -> list[str]:
    return _SEPARATOR.sub(" ", line).split() if "," in line or ";" in line else line.split()


def _empty_cells(line: str) -> list[int]:
    """Their columns. McStas's reader skips them, and so moves the later cells to the left."""
    if ("," not in line and ";" not in line) or not _EMPTY_CELL.search(line):
        return []
    return [column for column, cell in enumerate(_CELL_END.split(line.rstrip(",; \t"))) if not cell]


@dataclass
class RowBlock:
    """Line numbers count from 0. `above` are the lines since the last block that are neither rows nor blank."""

    above: list[int]
    rows: list[int] = field(default_factory=list)


class TableText:
    """`lines` are as McStas's reader needs them: it knows no BOM, lone CR, typographic sign, quote or remark."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = plain_lines(path, "Save it as UTF-8.")
        self.blocks: list[RowBlock] = []
        self._below: list[int] = []
        self._unquoted: set[int] = set()
        for at, line in enumerate(self.lines):
            if line.startswith('"#') and not re.match(_FAILED_CELL, line[1:]):  # a spreadsheet quotes one with a comma
                self.lines[at] = line = line.replace('"', "")
            elif ('"' in line or "'" in line) and not self.is_comment(at):
                line, cells = _QUOTED_CELL.subn(r"\2", line)
                self.lines[at] = line = line.strip()
                self._unquoted.update([at] if cells else [])
            if line.startswith("/*") and _STARTS_ROW.match(rest := line.partition("*/")[2].lstrip()):
                self.lines[at] = line = rest
            if _STARTS_ROW.match(start := line.lstrip(", \t")) or _STARTS_QUOTED_ROW.match(start):
                if self._below or not self.blocks:
                    self.blocks.append(RowBlock(self._below))
                    self._below = []
                self.blocks[-1].rows.append(at)
                if any(mark in line for mark in "#%/!dD"):  # far quicker than the patterns, on a large table
                    self.lines[at] = _FORTRAN_EXPONENT.sub("e", _REMARK.split(line, 1)[0].rstrip())
            elif line.strip(",;*"):
                self._below.append(at)

    def is_comment(self, at: int) -> bool:
        return self.lines[at].startswith(_COMMENT_MARKS)

    def _fault(self, at: int, text: str) -> InputError:
        return InputError(f"{self.path}:{at + 1}: {text}")

    def _width(self, at: int) -> int:
        return len(_words(self.lines[at]))

    def _check_commas(self, at: int) -> None:
        line = self.lines[at]
        if "," not in line or not _TIGHT_COMMA.search(line):
            return
        if _OTHER_SEPARATOR.search(line) or ("." not in line and _LEADING_ZERO.search(line)):
            word = next(word for word in re.split(r"[\s;\"']+", line) if _TIGHT_COMMA.search(word)).strip(",")
            fix = "Write a decimal point and no other mark, and separate all columns alike"
            raise self._fault(at, f"{word[:40]!r} has a comma inside a number. {fix}.")

    def check_as_saved(self) -> None:
        """For a reader that takes the file itself, and knows its layout better than we do."""
        for at in (at for block in self.blocks for at in block.rows):
            self._check_commas(at)
            if at in self._unquoted:
                raise self._fault(at, "the numbers are in quotes. Save the table without quotes.")

    def _row(self, at: int) -> list[float]:
        self._check_commas(at)
        line, words = self.lines[at], _words(self.lines[at])
        try:
            row = list(map(float, words))
        except ValueError:
            raise self._not_a_number(at) from None
        if not line.isascii() or "_" in line:
            raise self._not_a_number(at)
        if not all(map(math.isfinite, row)):
            word = next(word for word in words if not math.isfinite(float(word)))
            raise self._no_value(at, word, "is not a finite number")
        return row

    def _no_value(self, at: int, word: str, cause: str = "is not a number") -> InputError:
        return self._fault(at, f"{word[:40]!r} {cause}. Give the cell a value, or remove the row.")

    def _not_a_number(self, at: int) -> InputError:
        word = next((word for word in _words(self.lines[at]) if not is_number(word)), self.lines[at])
        if _NO_VALUE.fullmatch(word):
            return self._no_value(at, word)
        if word[0] in _QUOTES or word[-1] in _QUOTES:
            return self._fault(
                at, f"{word[:40]!r} has a quote, and is not a number. Correct it, and remove the quotes."
            )
        return self._fault(
            at, f"{word[:40]!r} is not a number. Correct it, or make the line a # comment above the table."
        )

    def _check_neighbour(self, at: int, row: int, may_be_title: bool, may_be_setting: bool) -> None:
        """That a line which is not a row was not meant as one like `row`. A setting is such as `Temperature 300`."""
        line, width = self.lines[at], self._width(row)
        words = _words(_REMARK.split(line, 1)[0])
        if not words:
            return
        if line.startswith(";") and ";" in self.lines[row] and all(map(is_number, words)):
            raise self._fault(at, "the first cell is empty, which makes the row a comment. Fill it, or remove the row.")
        if line.startswith(("%", ";", "/")):
            return
        if all(is_number(word) or _NO_VALUE.fullmatch(word.strip(_QUOTES)) for word in words):
            raise self._not_a_number(at)
        if self.is_comment(at):
            return
        first, *rest = words
        if rest and all(map(is_number, rest)) and len(words) in (width, width + 1):
            if not may_be_setting or re.search(r"\d\.|\.\d", first):
                raise self._not_a_number(at)
        if not may_be_title and len(words) == width and (rest or re.search(r"\d", first)):
            raise self._not_a_number(at)

    def _check_neighbours(self, number: int) -> None:
        block, is_last = self.blocks[number], number + 1 == len(self.blocks)
        below = self._below if is_last else self.blocks[number + 1].above
        for at in block.above:
            if self.is_comment(at) and (found := _CONSTANT_WITH_COMMA.match(self.lines[at])):
                raise self._fault(at, f"{found[1][:40]!r} has a comma inside a number. Write a decimal point.")
            self._check_neighbour(at, block.rows[0], may_be_title=True, may_be_setting=at != block.above[-1])
        for at in below:
            self._check_neighbour(at, block.rows[-1], not is_last, may_be_setting=not is_last and at != below[0])

    def _check_titles(self, block: RowBlock) -> None:
        """The titles may show that the columns are not those meant: pandas and R put the rows' numbers first."""
        if not block.above or len(block.rows) < 2:
            return
        at, row = block.above[-1], self.lines[block.rows[0]]
        line, width = self.lines[at], self._width(block.rows[0])
        if (self.is_comment(at) and not (line.startswith(";") and ";" in row)) or _empty_cells(row):
            return
        has_cells = bool(_CELL_END.search(line) and _CELL_END.search(row))
        titles = _CELL_END.split(line.rstrip(",; \t")) if has_cells else line.split("\t" if "\t" in line else None)
        if not all(_words(self.lines[each])[0].isdecimal() for each in block.rows):
            return
        firsts = [float(_words(self.lines[each])[0]) for each in block.rows]
        counts = firsts[0] <= 1 and firsts == [firsts[0] + k for k in range(len(firsts))]
        is_index = len(titles) == width and titles[0].strip(_QUOTES).lower() in _INDEX_TITLES
        if width > 2 and (is_index or (counts and len(titles) == width - 1)):
            cause = "the first column has no title of its own, and seems to number the rows"
            fix = "Remove it (`index=False` in pandas, `row.names=FALSE` in R), or give it a title if it is data"
            raise self._fault(at, f"{cause}. {fix}.")
        if has_cells and len(titles) < width and not any("." in self.lines[each] for each in block.rows):
            cause = f"there are {len(titles)} titles over {width} whole numbers, as if those had decimal commas"
            raise self._fault(at, f"{cause}. Write decimal points, or give each column a title.")

    def rows(self, number: int, may_be_ragged: bool = False) -> list[list[float]]:
        """Of the block with this number, from 1; with 0, of all blocks."""
        found: list[list[float]] = []
        for k in range(len(self.blocks)) if number == 0 else range(len(self.blocks))[number - 1 : number]:
            block = self.blocks[k]
            self._check_neighbours(k)
            for at in block.above if found and not may_be_ragged else ():
                if not self.is_comment(at):
                    raise self._not_a_number(at)
            empty = _empty_cells(self.lines[block.rows[0]])
            for at in block.rows:
                found.append(self._row(at))
                if len(found[-1]) != len(found[0]) and not may_be_ragged:
                    raise self._fault(
                        at, f"this row has {len(found[-1])} numbers. Give it {len(found[0])}, as the first."
                    )
                if _empty_cells(self.lines[at]) != empty:
                    raise self._fault(at, "this row and the first have different cells empty. Fill them.")
            self._check_titles(block)
        return found

    def require_rows(self) -> None:
        if self.blocks:
            return
        for at in self._below:
            if not self.is_comment(at) and re.search(r"\d", self.lines[at]):
                word = (_words(self.lines[at]) or [""])[0][:40]
                raise self._fault(
                    at, f"no row starts with a number; this one has {word!r}. Give rows of plain numbers."
                )
        raise InputError(f"{self.path} has no rows of numbers. Give a text table.")

    def header(self) -> list[str]:
        """The comments above the first block, and the one that ends it."""
        below = self.blocks[1].above if len(self.blocks) > 1 else self._below
        return [self.lines[at] for at in (*self.blocks[0].above, *below[:1]) if self.is_comment(at)]

    def cut_short(self) -> InputError | None:
        """For a reader of the first block alone: the fault, if the same table seems to go on below it."""
        if len(self.blocks) < 2:
            return None
        first, second = self.blocks[:2]
        at, row = second.above[0], second.rows[0]
        if not self.is_comment(at):
            return self._not_a_number(at)
        width = self._width(first.rows[0])
        if self.lines[at].startswith(_MONITOR_PARTS) or all(self._width(each) != width for each in second.rows):
            return None
        cause = f"this comment ends the table, so the rows from line {row + 1} on would not be read"
        return self._fault(at, f"{cause}. Remove the comment, or those rows.")

    def for_mcstas(self) -> bytes:
        """A line of words becomes an empty comment, since McStas would take `Info` for infinity."""
        rows = {at for block in self.blocks for at in block.rows}
        kept = (
            line if at in rows else "" if not line.strip(",;*") else line if self.is_comment(at) else "#"
            for at, line in enumerate(self.lines)
        )
        return "".join(f"{line}\n" for line in kept).encode()
