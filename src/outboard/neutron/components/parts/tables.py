"""McStas's text tables: rows of numbers, with `# key value` comments above them."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from outboard.neutron.results import Numbers
from outboard.neutron.site import Site

MAX_BYTES = 2**28
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_LARGEST = float(np.finfo(np.float32).max)


def leading_number(text: str) -> float:
    """The number that a text starts with, or 0."""
    found = _NUMBER.match(text.strip())
    return float(found[0]) if found else 0.0


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    comments: str
    rows: Numbers

    def stated(self, key: str) -> float | None:
        """The number after the first mention of `key` in the comments, even inside a longer word."""
        _, found, rest = self.comments.partition(key.lower())
        return leading_number(rest.partition("\n")[0]) if found else None


def _value(word: str) -> float | None:
    """NaN counts as 0, and infinity as the largest float32."""
    try:
        value = float(word)
    except ValueError:
        return None
    return value if math.isfinite(value) else float(np.nan_to_num(value, posinf=_LARGEST, neginf=-_LARGEST))


def read_table(site: Site, name: str) -> Table:
    """The file's first block of numbers, which a comment or a line of words ends."""
    path = site.data_file(name)
    if path.stat().st_size > MAX_BYTES:
        raise site.error(f"{path} is larger than {MAX_BYTES >> 20} MiB. Use a shorter table.")
    comments: list[str] = []
    rows: list[list[float | None]] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        if line.lstrip().startswith(tuple("#%;/")):
            comments.append(" ".join(line.lower().split()))
            if rows:
                break
            continue
        words = line.replace(",", " ").replace(";", " ").split()
        if not words or "***" in line:  # Fortran's mark for a number that did not fit
            continue
        row = [_value(word) for word in words]
        if row[0] is None:
            if rows:
                break
        elif None in row:
            raise site.error(f"{path}:{number}: {words[row.index(None)]!r} is not a number. Correct or remove it.")
        elif rows and len(row) != len(rows[0]):
            raise site.error(f"{path}:{number}: this row has {len(row)} numbers. Give it {len(rows[0])}, as the first.")
        else:
            rows.append(row)
    if not rows:
        raise site.error(f"{path} has no rows of numbers. Give a text table.")
    return Table(path, "\n".join(comments), np.array(rows))
