"""Digests of the files that a simulation was made from, by which a scan knows that it may resume."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path


class Digests:
    """A file counts as it was when first given: an edit does not reach an instrument that is already compiled."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self.sources = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        self._seen = {path.resolve() for path in sources}
        self.included: list[tuple[str, str]] = []  # names and digests, with no folder, since the files may move

    def include(self, paths: Iterable[Path]) -> None:
        for path in dict.fromkeys(paths):
            if (real := path.resolve()) not in self._seen:
                self._seen.add(real)
                self.included.append((path.name, hashlib.sha256(real.read_bytes()).hexdigest()))
