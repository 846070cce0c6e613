"""The files that an instrument's C reads: which they are, and whether its tables and geometries are sound."""

import hashlib
from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.parse import mesh_text
from outboard.neutron.parse.table_text import MAX_BYTES, TableText
from outboard.plumbing import files

# How McStas's libraries are about to read a file, as `files.c` says it. From 0 up, the number of a block.
NO_TABLE, IN_PARTS, EACH_BLOCK, MESH, COATED_MESH = -1, -2, -3, -4, -5


class Reading:
    """`paths` has each file that was opened. C may write a file anew, so what is known of a table goes by its bytes."""

    def __init__(self) -> None:
        self.paths: dict[Path, None] = {}
        self._ways: dict[bytes, set[int]] = {}  # in which a table was read, by the digest of its path and bytes
        self._doubts: dict[bytes, InputError] = {}
        self._latest: tuple[bytes, int, bytes] | None = None  # a file is opened anew for each of its blocks
        self._seen_in_parts: dict[Path, tuple[int, int]] = {}  # size and time: there may be thousands of parts

    def opened(self, path: Path, how: int, who: str) -> bytes:
        """The text to read in place of the file's; none if it is to be read as it is."""
        self.paths[path] = None
        if how == NO_TABLE or (facts := path.stat()).st_size > MAX_BYTES:
            return b""
        if how == IN_PARTS:
            if self._seen_in_parts.get(path) == (stamp := (facts.st_size, facts.st_mtime_ns)):
                return b""
            self._seen_in_parts[path] = stamp
        try:
            with files.explained("read", path):
                digest = hashlib.sha256(bytes(path) + b"\0" + path.read_bytes()).digest()
            self._ways.setdefault(digest, set()).add(how)
            if self._latest is None or self._latest[:2] != (digest, how):
                self._latest = digest, how, self._checked(path, digest, how, who)
        except InputError as error:
            raise InputError(f"{who}: {error}") from None
        return self._latest[2]

    def _checked(self, path: Path, digest: bytes, how: int, who: str) -> bytes:
        if how in (MESH, COATED_MESH):
            return mesh_text.for_mcstas(path, how == COATED_MESH)
        table = TableText(path)
        if how == IN_PARTS:  # at offsets that were found in the file itself
            table.check_as_saved()
            return b""
        if how != EACH_BLOCK:
            table.require_rows()
        table.rows(max(how, 0), may_be_ragged=how == EACH_BLOCK)
        if how == 1 and (fault := table.cut_short()):
            self._doubts.setdefault(digest, InputError(f"{who}: {fault}"))
        return table.for_mcstas()

    def check(self) -> None:
        """Once a section has ended, and so has read all the blocks that it wants."""
        for digest, doubt in self._doubts.items():
            if self._ways[digest] == {1}:
                raise doubt
