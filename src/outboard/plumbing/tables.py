"""Columns of text."""

from collections.abc import Collection, Sequence


def table(rows: Sequence[Sequence[str]], right: Collection[int] = (), indent: str = "") -> str:
    """Columns numbered in `right` are aligned to the right. Nothing is cut to fit, so rows can be searched for."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([c.rjust(widths[k]) if k in right else c.ljust(widths[k]) for k, c in enumerate(row)] for row in rows)
    return "\n".join(indent + "  ".join(row).rstrip() for row in cells)
