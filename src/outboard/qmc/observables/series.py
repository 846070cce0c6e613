"""Error bars for many numbers at once, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

MAX_GROUPS = 32


@dataclass
class GroupedSums:
    """Sums over groups of blocks. A sum starts with its weight.

    When there are too many groups, the lightest pair of neighbours is joined. So groups come to weigh about the same.
    """

    blocks: int = 0
    groups: list[np.ndarray] = field(default_factory=list)

    def add(self, sums: np.ndarray) -> None:
        groups, self.blocks = self.groups, self.blocks + 1
        groups.append(sums)
        if len(groups) > MAX_GROUPS:
            k = min(range(MAX_GROUPS), key=lambda k: groups[k][0] + groups[k + 1][0])
            groups[k : k + 2] = [groups[k] + groups[k + 1]]

    def estimate(self, function: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """A function of the means, and its error by the jackknife."""
        total = np.sum(self.groups, axis=0)
        value, rests = function(total[1:] / total[0]), (total - own for own in self.groups)
        return value, np.sqrt(sum((function(rest[1:] / rest[0]) - value) ** 2 * rest[0] / total[0] for rest in rests))
