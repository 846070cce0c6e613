"""The errors of C monitors that the copies of a SPLIT ray reach.

Nothing is known of such a monitor but what it puts out. So the source rays are traced in batches, each with all its
copies, and after each batch the monitors put out a draft. What the batches add is independent, and its scatter gives
the error. Each rank finds the variance of its own share, and these add up.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.neutron.beam import events
from outboard.neutron.host import data
from outboard.neutron.host.data import DataSet, Name
from outboard.neutron.results import Monitor, Numbers

BATCHES = 48  # of the whole job: they give an error to one part in ten
_FEWEST, _FEWEST_FOR_A_RANK = 12, 4
_FREE_BINS = 2**18  # whose drafts take under a second in all
_BINS_FOR_A_RAY = 2  # in a draft, they take as long as a quick source ray
_FIRST_BATCH = 1024  # a long run starts with short batches, so that it has enough whenever it is stopped
_GROWTH = 4
_POOLED_SHARE = 0.1
NUMBERS_FOR_A_BIN = 9  # two drafts, and what is kept of the others
_Key = tuple[int, int]  # an author, and the number of a histogram among that author's


def batches(rays: int, ranks: int, bins: int) -> Iterator[int]:
    """The counts of source rays at which a rank's batches end. A draft of very many `bins` makes them fewer."""
    usual, longest = (-(-rays // max(count // ranks, _FEWEST_FOR_A_RANK)) for count in (BATCHES, _FEWEST))
    done, shortest = 0, min((bins - _FREE_BINS) // _BINS_FOR_A_RAY, longest)
    while done < rays:
        done = min(done + max(shortest, min(usual, max(_FIRST_BATCH, done // _GROWTH))), rays)
        yield done


def numbered(sets: Sequence[DataSet]) -> Iterator[_Key]:
    seen = Counter[int]()
    for each in sets:
        yield each.author, seen[each.author]
        seen[each.author] += each.monitor.events is None


@dataclass
class _Growth:
    """A sum over source rays, seen now and then. Each step is set against the mean rate before it (Helmert)."""

    value: Numbers
    traced: int
    deviations: Numbers | float = 0.0
    compared: int = 0  # the source rays in the steps

    def step(self, value: Numbers, traced: int) -> None:
        self.deviations += (value - self.value * (traced / self.traced)) ** 2 * (self.traced / traced)
        self.compared += traced - self.traced
        self.value, self.traced = value, traced

    @property
    def variance(self) -> Numbers:
        """With no step to go by, a sum may be wrong by all of itself."""
        return np.asarray(self.deviations * (self.traced / self.compared) if self.compared else self.value**2)


class _Histogram:
    """The drafts of one data set."""

    def __init__(self, first: Monitor, traced: int) -> None:
        self._last = first
        self._total = _Growth(np.array(first.I), traced)
        self._bins, self._counts = _Growth(first.intensity, traced), _Growth(first.rays, traced)
        self._compared_squares = np.zeros_like(first.squares)
        self._has_moved = self._has_shrunk = False

    def add(self, draft: Monitor, traced: int) -> None:
        if traced <= self._total.traced:
            return
        self._total.step(np.array(draft.I), traced)
        if repr(draft.axes) == repr(self._last.axes):
            self._bins.step(draft.intensity, traced)
            self._counts.step(draft.rays, traced)
            self._compared_squares += draft.squares - self._last.squares
            self._has_shrunk |= bool((draft.squares < self._last.squares).any())
        else:
            self._move(draft, traced)
        self._last = draft

    def _move(self, draft: Monitor, traced: int) -> None:
        """It chooses its limits from the rays, and has new ones. Each new bin inherits from the nearest old one."""
        old, self._has_moved = self._last, True

        def moved(bins: Numbers | float) -> Numbers:
            if len(old.axes) != len(draft.axes):
                return np.zeros_like(draft.squares)
            nearest = []
            for was, now in zip(reversed(old.axes), reversed(draft.axes), strict=True):
                place = np.nan_to_num((now.centres - was.low) / ((was.high - was.low) or 1.0) * was.bins)
                nearest.append(np.clip(place, 0, was.bins - 1).astype(int))
            return np.asarray(np.broadcast_to(bins, old.squares.shape)[np.ix_(*nearest)])

        self._compared_squares = moved(self._compared_squares)
        self._bins = _Growth(draft.intensity, traced, moved(self._bins.deviations), self._bins.compared)
        self._counts = _Growth(draft.rays, traced, moved(self._counts.deviations), self._counts.compared)

    @property
    def is_empty(self) -> bool:
        return not self._last.intensity.any()

    def variances(self, adds_up: bool) -> tuple[Numbers, float]:
        """Of the bins and of the total. `adds_up` is whether its C looks as if it put out sums."""
        last = self._last
        if self._has_shrunk or not (adds_up or last.squares.any()):
            # Means or logarithms. Copies widen their errors at most as they widen the errors of the counts.
            widening = (self._counts.variance + last.rays**2 / self._counts.traced) / np.maximum(last.rays, 1)
            bins = last.mcstas_error**2 * np.maximum(widening, 1)
            return bins, float(bins.sum())
        total = float(self._total.variance)
        if not (self._has_moved and last.squares.any()):
            return self._bins.variance, total
        # Batches that moved the limits were not compared. So each bin's Σp² is widened as much as in the others, and
        # as much as the whole histogram's where the others held little of it.
        seen, deviations, prior = self._compared_squares, self._bins.deviations, _POOLED_SHARE * last.squares
        pooled = np.sum(deviations) / seen.sum() if seen.any() else total / last.squares.sum()
        return last.squares * (deviations + pooled * prior) / np.where(seen + prior > 0, seen + prior, 1.0), total


@dataclass
class Scatter:
    _histograms: dict[_Key, _Histogram] = field(default_factory=dict)
    _ends: list[int] = field(default_factory=list)  # the source rays traced after each batch
    _put_out: list[Counter[Name]] = field(default_factory=list)  # the rows that event lists had put out by then
    _held: dict[tuple[int, Name], int] = field(default_factory=dict)  # and those that they held, by batch
    _seen: Counter[tuple[int, int]] = field(default_factory=Counter)  # histograms in this draft, by author and batch

    def begin_draft(self, traced: int, put_out: Mapping[Name, int]) -> int:
        """Returns the number of the batch. A draft may make up for earlier batches too, and repeat some."""
        self._ends.append(traced)
        self._put_out.append(Counter(put_out))
        self._seen.clear()
        return len(self._ends) - 1

    def add_list(self, found: data.Outline) -> None:
        self._held[found.batch, (found.component, found.filename)] = found.rows

    def add_histogram(self, draft: DataSet, batch: int) -> None:
        key = draft.author, self._seen[draft.author, batch]
        self._seen[draft.author, batch] += 1
        if key in self._histograms:
            self._histograms[key].add(draft.monitor, self._ends[batch])
        else:
            self._histograms[key] = _Histogram(draft.monitor, self._ends[batch])

    def with_errors(self, final: DataSet, key: _Key, own_lists: Sequence[DataSet], adds_up: bool) -> Monitor:
        """Collective. `own_lists` are the parts of event lists that this rank put out."""
        monitor = final.monitor
        if monitor.events is not None:
            total = self._list_variance(monitor, own_lists)
            bins = np.array(total)
        elif key in self._histograms:
            bins, total = self._histograms[key].variances(adds_up)
        else:
            bins, total = np.array(np.nan), np.nan
        if monitor.events is None:
            # One that reads its data back from a file or a command, which a draft cannot use, drafts only zeros.
            are_empty = ob.ranks().gather(key not in self._histograms or self._histograms[key].is_empty)
            if all(are_empty) and monitor.intensity.any():
                total = np.nan
        if bins.shape != monitor.intensity.shape or np.isnan(total):  # it gave no draft, so all of it is in doubt
            bins, total = monitor.intensity**2 / ob.ranks().size, monitor.I**2 / ob.ranks().size
        errors = np.sqrt(summed(np.append(bins, total)))
        return replace(monitor, measured_error=errors[:-1].reshape(bins.shape), honest_error=float(errors[-1]))

    def _list_variance(self, monitor: Monitor, own_lists: Sequence[DataSet]) -> float:
        name = monitor.component, monitor.filename
        parts = [each.monitor for each in own_lists if (each.monitor.component, each.monitor.filename) == name]
        rows = np.array([put_out[name] + self._held.get((k, name), 0) for k, put_out in enumerate(self._put_out)], int)
        sums, total, passed = np.zeros(len(rows)), 0.0, 0  # the weight in each batch's rows; in all so far
        for weights in (piece for part in parts for piece in events.weights(part)):
            running = np.append(0.0, np.cumsum(weights))
            sums += running[np.clip(rows - passed, 0, len(weights))]
            total, passed = total + running[-1], passed + len(weights)
        if not self._ends:
            return float(total**2)
        growth = _Growth(np.array(sums[0]), self._ends[0])
        for value, traced in zip(sums[1:], self._ends[1:], strict=True):
            growth.step(np.array(value), traced)
        return float(growth.variance)
