"""Error bars for a correlated, weighted series, the end of its equilibration, and extrapolation to zero."""

from dataclasses import dataclass

import numpy as np

_ENOUGH_GROUPS = 12


@dataclass(frozen=True)
class Level:
    """The series in `count` groups of `size` values, with the error that holds if those are independent."""

    size: int
    count: int
    error: float

    @property
    def uncertainty(self) -> float:
        """Of the error, as a fraction of it."""
        return float((2 * (self.count - 1)) ** -0.5)


@dataclass(frozen=True)
class SeriesMean:
    """`is_reliable` says that the series is long against its correlation time."""

    mean: float
    error: float
    level: Level
    is_reliable: bool


def _evened(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins light neighbours until they weigh half of the heaviest value. Many light ones are then no long series."""
    places = (np.cumsum(weights) - weights / 2) // (weights.max() / 2)
    if len(starts := np.flatnonzero(np.diff(places, prepend=-1))) == len(values):
        return values, weights
    joined = np.add.reduceat(weights, starts)
    return values[0] + np.add.reduceat(weights * (values - values[0]), starts) / joined, joined


def reblock(values: np.ndarray, weights: np.ndarray) -> list[Level]:
    """For groups of 1, 2, 4, ... values of about one weight. The last group takes what is left over."""
    values, weights = _evened(values, weights)
    deviations, levels = weights * (values - np.average(values, weights=weights)) / weights.sum(), []
    for size in (1 << k for k in range(len(values).bit_length() - 1)):
        count = len(values) // size
        sums = np.add.reduceat(deviations, size * np.arange(count))
        levels.append(Level(size, count, float(np.sqrt(sums @ sums * count / (count - 1)))))
    return levels


def estimate(values: np.ndarray, weights: np.ndarray) -> SeriesMean:
    """The mean of two or more values, with an error that covers the truth 68% of the time.

    Groups are the smallest with size³ > 2 n g², where g is the factor by which correlation raises the variance (Lee,
    Conduit, Nemec, López Ríos and Drummond). Two corrections follow: for the correlation that is left between
    groups, as if it decayed exponentially, and Student's, for their small number.
    """
    levels, mean = reblock(values, weights), float(np.average(values, weights=weights))
    if levels[0].error == 0:
        return SeriesMean(mean, 0.0, levels[0], True)
    wide = [level for level in levels if level.size**3 > 2 * levels[0].count * (level.error / levels[0].error) ** 4]
    level = wide[0] if wide and wide[0].count >= 4 else max(levels, key=lambda level: level.error)
    g = max(1.0, (level.error / levels[0].error) ** 2)
    error = level.error * (1 + level.uncertainty**2) / max(0.25, 1 - (g - 1 / g) / (2 * level.size)) ** 0.5
    return SeriesMean(mean, error, level, level in wide and level.count >= _ENOUGH_GROUPS)


def length_needed(values: np.ndarray, weights: np.ndarray) -> int:
    """For `estimate` to be reliable, going by the correlation seen so far. A short series shows too little of it."""
    levels = reblock(values, weights)
    g = max((level.error / levels[0].error) ** 2 for level in levels if level.count >= 4 or level.size == 1)
    size = 2 ** int(np.ceil(np.log2(max(g, 2) * np.sqrt(2 * _ENOUGH_GROUPS))))
    more = max(levels[0].count, 16 * size - levels[0].count)
    return len(values) + int(more * max(1, weights.max() / 2 / weights[-1]))


def transient(values: np.ndarray) -> int:
    """How many values to drop, up to three quarters, to give the rest the least squared error (White's MSER)."""
    backwards, counts = values[::-1] - values[-1], np.arange(1, len(values) + 1)
    scores = (np.cumsum(backwards**2) - np.cumsum(backwards) ** 2 / counts) / counts**2
    return int(scores[::-1][: max(1, 3 * len(values) // 4)].argmin())


def line_at_zero(x: np.ndarray, y: np.ndarray, errors: np.ndarray) -> tuple[float, float, float, float]:
    """A weighted straight line's value at zero, that value's error, its slope, and χ²."""
    design = np.column_stack([np.ones(len(x)), x]) / errors[:, None]
    covariance = np.linalg.inv(design.T @ design)
    line = covariance @ design.T @ (y / errors)
    misfit = design @ line - y / errors
    return float(line[0]), float(covariance[0, 0] ** 0.5), float(line[1]), float(misfit @ misfit)
