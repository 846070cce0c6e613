"""McStas's text tables: rows of numbers, with `# key value` comments above them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.neutron.components.site import Site
from outboard.neutron.parse.table_text import TableText
from outboard.neutron.results import Numbers

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)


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


def read_table(site: Site, name: str) -> Table:
    """The file's first block of numbers."""
    path = site.data_file(name)
    try:
        text = TableText(path)
        text.require_rows()
        rows = text.rows(1)
        if fault := text.cut_short():
            raise fault
    except InputError as error:
        raise site.error(str(error)) from None
    comments = "\n".join(" ".join(line.lower().split()) for line in text.header())
    return Table(path, comments, np.array(rows))
