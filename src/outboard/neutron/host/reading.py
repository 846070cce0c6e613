"""The files that an instrument's C reads: which they are, and whether its tables are sound."""

from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.table_text import MAX_BYTES, TableText

# How McStas's table reader is about to read a file, as `files.c` says it. From 0 up, the number of a block.
NO_TABLE, IN_PARTS, EACH_BLOCK = -1, -2, -3


class Reading:
    """`paths` has each file that was opened, and the ways in which it was read as a table."""

    def __init__(self) -> None:
        self.paths: dict[Path, set[int]] = {}
        self._doubts: dict[Path, InputError] = {}
        self._latest: tuple[Path, int, bytes] | None = None  # a file is opened anew for each of its blocks

    def opened(self, path: Path, how: int, who: str) -> bytes:
        """The text to read in place of the file's; none if it is to be read as it is."""
        ways = self.paths.setdefault(path, set())
        if how == NO_TABLE or (how == IN_PARTS and how in ways) or path.stat().st_size > MAX_BYTES:
            return b""
        ways.add(how)
        if self._latest is None or self._latest[:2] != (path, how):
            try:
                self._latest = path, how, self._checked(path, how, who)
            except InputError as error:
                raise InputError(f"{who}: {error}") from None
        return self._latest[2]

    def _checked(self, path: Path, how: int, who: str) -> bytes:
        table = TableText(path)
        if how == IN_PARTS:  # at offsets that were found in the file itself
            table.check_commas()
            return b""
        table.rows(max(how, 0), may_be_ragged=how == EACH_BLOCK)
        if how == 1 and (fault := table.cut_short()):
            self._doubts.setdefault(path, InputError(f"{who}: {fault}"))
        return table.for_mcstas()

    def check(self) -> None:
        """Once a section has ended, and so has read all the blocks that it wants."""
        for path, doubt in self._doubts.items():
            if self.paths[path] == {1}:
                raise doubt
