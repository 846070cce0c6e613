"""What an application's self-check finds, as text and as JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from outboard.plumbing.tables import table


@dataclass(frozen=True)
class Comparison:
    name: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def text(comparisons: Sequence[Comparison]) -> str:
    rows = [[c.name, f"{c.error:.1e}", f"{c.tolerance:.1e}", "ok" if c.passed else "MISMATCH"] for c in comparisons]
    verdict = "Check passed." if all(c.passed for c in comparisons) else "Check FAILED."
    return f"{table([['Quantity', 'Error', 'Tolerance', ''], *rows], (1, 2))}\n{verdict}"


def summary(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    rows = [vars(c) | {"error": c.error if math.isfinite(c.error) else None, "passed": c.passed} for c in comparisons]
    return {"passed": all(c.passed for c in comparisons), "comparisons": rows}
