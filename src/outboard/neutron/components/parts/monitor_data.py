"""Monitor_nD's data sets, under McStas's names, and what in the kernel fills them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.tallies import Sums, Tally
from outboard.neutron.components.parts.histograms import Histogram, Quantity, histogram
from outboard.neutron.components.parts.monitor_options import NUMBER, Measure, MonitorOptions
from outboard.neutron.components.parts.registers import Registrar
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.results import Axis, Monitor


@ob.struct
class SignalMeans:
    """The mean of a `signal` over the rays in each bin, whatever their weights."""

    counts: Histogram
    sums: Histogram
    signal: Quantity
    per_area: float

    def add(self, ray: Ray, weight: float) -> bool:
        self.counts.add(ray, 1.0)
        return self.sums.add(ray, self.signal(ray) * self.per_area)


def _means(sums: Sums, counts: Sums) -> Sums:
    """A stopped run has scaled both alike."""
    count = np.where(counts.intensity > 0, counts.intensity, 1.0)
    mean, by_family = sums.intensity / count, None
    if sums.by_family is not None and counts.by_family is not None:  # how far each family moves the mean
        by_family = (sums.by_family - mean * counts.by_family) / count
    return Sums(sums.rays, mean, sums.squares / count**2, by_family, sums.shares)


def _axis(measure: Measure, name: str, blank: str) -> Axis:
    high = measure.high + 1e-6 if measure.high == measure.low else measure.high
    return Axis(name or blank.lower(), measure.label or blank, measure.low, high, measure.bins)


@dataclass
class DataSets:
    """`label` is that of what is summed, and `stem` the start of the files' names."""

    site: Site
    options: MonitorOptions
    title: str
    label: str
    stem: str
    saves: bool

    def counter(self, per_area: float) -> Any:
        """A struct with a `Histogram`'s `add`."""
        site, options = self.site, self.options
        if options.lists or (options.is_lines and len(options.measures) > 1):
            self.stem = "_".join(self.stem.rsplit(".", 1))
        names = [measure.variable.name for measure in options.measures]
        if options.lists or NUMBER in names or (names and "auto" in options.flags):
            if options.signal:
                raise Unsupported("a `signal` with `list`, `auto` or `n`")
            tally = site.tally(self._bins, self._histograms)
            site._tap = registrar = Registrar(site, options, tally, per_area, self._list(("p", *names)))
            return registrar.register
        if options.signal is None:
            return self._plain(site.tally(self._bins, self._histograms))
        counted: list[Sums] = []
        counts = site.tally(self._bins, lambda sums: counted.append(sums) or [])  # type: ignore[func-returns-value]
        sums = site.tally(self._bins, lambda sums: self._histograms(_means(sums, counted.pop())))
        return SignalMeans(self._plain(counts), self._plain(sums), options.signal.quantity, per_area)

    @property
    def _bins(self) -> int:
        bins = [measure.bins for measure in self.options.measures]
        return bins[0] * bins[1] if self.options.is_plane else sum(bins) if self.options.is_lines else 1

    def _plain(self, tally: Tally) -> Histogram:
        scales = [measure.scale("borders" in self.options.flags) for measure in self.options.measures]
        return histogram(self.site, tally, scales, self.options.is_lines)

    def _file(self, ending: str) -> str:
        return self.stem if "." in self.stem else self.stem + ending

    def _list(self, columns: tuple[str, ...]) -> Monitor | None:
        if not (self.options.lists and self.saves):
            return None
        name, none = self._file(".".join(["_list", *columns])), np.zeros(())
        return Monitor(
            self.site.name, self.title, name, (), none, none, none, position=self.site._place, columns=columns
        )

    def _histograms(self, sums: Sums) -> Iterator[Monitor]:
        site, options, measures = self.site, self.options, self.options.measures
        if not self.saves:
            return
        if not measures:
            yield site.data_set(self.title, "", (), sums)
        elif options.is_plane:
            x, y = measures[:2]
            axes = _axis(x, x.label[:2].strip(), "X"), _axis(y, y.label[:2].strip(), "Y")
            title = self.title + " per bin" * (x.bins * y.bins > 1 and options.signal is None)
            yield site.data_set(
                title, self._file(f".{x.variable.name}_{y.variable.name}"), axes, sums, "Signal per bin"
            )
        elif options.is_lines:
            edges = [0, *itertools.accumulate(measure.bins for measure in measures)]
            for measure, part in zip(measures, itertools.pairwise(edges), strict=True):
                own = sums.mapped(itemgetter((..., slice(*part)))) if len(measures) > 1 else sums
                name = measure.variable.name
                axis = _axis(measure, name, "X")
                yield site.data_set(f"{measure.label} monitor", self._file(f".{name}"), (axis,), own, self.label)
