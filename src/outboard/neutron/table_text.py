"""McStas's text tables, checked so that no row is misread or dropped in silence. Native and C components share this.

A file is comments and *blocks* of rows. A comment or a line of words ends a block, and a component reads one block or
all of them.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from outboard.errors import InputError
from outboard.plumbing import files

MAX_BYTES = 2**28
_COMMENT_MARKS = ("#", "%", ";", "/")
_TYPOGRAPHY = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2212": "-", "\u2013": "-"})
_REMARK = re.compile(r"#|(?<=\s)(?:%|//|/\*|!)")
_SEPARATOR = re.compile(r"[\s,;]+")
_TIGHT_COMMA, _OTHER_SEPARATOR = re.compile(r"\d,\d"), re.compile(r"[^,\s]\s+[^,\s]|;")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
_STARTS_ROW = re.compile(r"[-+]?(?:\.?\d|(?:nan|inf|infinity)\b)", re.IGNORECASE | re.ASCII)
_MONITOR_PARTS = ("# Errors", "# Events")  # of a 2D monitor's file, whose first block is meant to be read alone


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return word.isascii() and "_" not in word


def _words(line: str) -> list[str]:
    return _SEPARATOR.sub(" ", line).split() if "," in line or ";" in line else line.split()


@dataclass
class Block:
    """Line numbers count from 0. `above` are the lines since the last block that are neither rows nor blank."""

    above: list[int]
    rows: list[int] = field(default_factory=list)


class TableText:
    """`lines` are as McStas's reader needs them: it knows no BOM, lone CR, typographic sign or remark after a row."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with files.explained("read", path):
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Use a shorter table.")
            text = path.read_text("utf-8-sig", "replace")
        if "\0" in text:
            raise InputError(f"{path}:1: this is not plain text. Save it as UTF-8.")
        self.lines = [line.strip() for line in (text if text.isascii() else text.translate(_TYPOGRAPHY)).split("\n")]
        self.blocks: list[Block] = []
        self._below: list[int] = []
        for at, line in enumerate(self.lines):
            if line.startswith("/*") and _STARTS_ROW.match(rest := line.partition("*/")[2].lstrip()):
                self.lines[at] = line = rest
            if _STARTS_ROW.match(line.lstrip(",")):
                if self._below or not self.blocks:
                    self.blocks.append(Block(self._below))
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
        if "," in line and _TIGHT_COMMA.search(line) and _OTHER_SEPARATOR.search(line):
            word = next(word for word in re.split(r"[\s;]+", line) if _TIGHT_COMMA.search(word))
            raise self._fault(
                at, f"{word[:40]!r} has a comma inside a number. Write a decimal point, and no other mark."
            )

    def check_commas(self) -> None:
        for at in (at for block in self.blocks for at in block.rows):
            self._check_commas(at)

    def _row(self, at: int) -> list[float]:
        self._check_commas(at)
        line, words = self.lines[at], _words(self.lines[at])
        try:
            if line.isascii() and "_" not in line:
                return list(map(float, words))
        except ValueError:
            pass
        raise self._not_a_number(at)

    def _not_a_number(self, at: int) -> InputError:
        word = next((word for word in _words(self.lines[at]) if not _is_number(word)), self.lines[at])
        return self._fault(
            at, f"{word[:40]!r} is not a number. Correct it, or make the line a # comment above the table."
        )

    def _check_neighbours(self, number: int) -> None:
        """A line of words beside a block is a title, unless it would be one of the rows but for its first word."""
        block = self.blocks[number]
        below = self.blocks[number + 1].above if number + 1 < len(self.blocks) else self._below
        for at, row in [(at, block.rows[0]) for at in block.above[-1:]] + [(at, block.rows[-1]) for at in below[:1]]:
            first, *rest = _words(self.lines[at]) or [""]
            is_spreadsheets_error = re.fullmatch(r"#[A-Z][A-Z/0]+[!?]|#N/A", first)
            if is_spreadsheets_error or not self.is_comment(at):
                if rest and all(map(_is_number, rest)) and len(rest) + 1 in (self._width(row), self._width(row) + 1):
                    raise self._not_a_number(at)

    def rows(self, number: int, may_be_ragged: bool = False) -> list[list[float]]:
        """Of the block with this number, from 1; with 0, of all blocks."""
        found: list[list[float]] = []
        for k in range(len(self.blocks)) if number == 0 else range(len(self.blocks))[number - 1 : number]:
            self._check_neighbours(k)
            for at in self.blocks[k].above if found and not may_be_ragged else ():
                if not self.is_comment(at):
                    raise self._not_a_number(at)
            for at in self.blocks[k].rows:
                found.append(self._row(at))
                if len(found[-1]) != len(found[0]) and not may_be_ragged:
                    raise self._fault(
                        at, f"this row has {len(found[-1])} numbers. Give it {len(found[0])}, as the first."
                    )
        return found

    def header(self) -> list[str]:
        """The comments above the first block, and the one that ends it."""
        below = self.blocks[1].above if len(self.blocks) > 1 else self._below
        return [self.lines[at] for at in (*self.blocks[0].above, *below[:1]) if self.is_comment(at)]

    def cut_short(self) -> InputError | None:
        """For a reader of the first block alone: the fault, if the same table seems to go on below it."""
        if len(self.blocks) < 2:
            return None
        first, (at, *_), row = self.blocks[0], self.blocks[1].above, self.blocks[1].rows[0]
        if self._width(row) != self._width(first.rows[0]) or self.lines[at].startswith(_MONITOR_PARTS):
            return None
        if not self.is_comment(at):
            return self._not_a_number(at)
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
