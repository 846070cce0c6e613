"""Error bars for many numbers at once, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

MAX_GROUPS = 32


@dataclass
class Series:
    """Sums over groups of `size` blocks, the last of them perhaps fewer. A sum starts with its weight.

    When there are too many groups, neighbours are joined. So a group is at least a 32nd of the run.
    """

    blocks: int = 0
    size: int = 1
    groups: list[np.ndarray] = field(default_factory=list)

    def add(self, sums: np.ndarray) -> None:
        if self.blocks == MAX_GROUPS * self.size:
            self.groups, self.size = list(map(np.add, self.groups[::2], self.groups[1::2])), 2 * self.size
        self.groups.append(self.groups.pop() + sums if self.blocks % self.size else sums)
        self.blocks += 1

    def estimate(self, function: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """A function of the means, and its error by the jackknife."""
        total, count = np.sum(self.groups, axis=0), len(self.groups)
        value = function(total[1:] / total[0])
        squares = sum((function((total - own)[1:] / (total - own)[0]) - value) ** 2 for own in self.groups)
        return value, np.sqrt(squares * (count - 1) / count)
