"""Rows of numbers that a kernel notes for rays, kept on the host in bounded memory.

Rays overtake each other in the tracer's queues. So a row carries its ray's numbers, and rows are given back in the
order of those, which no device, batch size or count of threads or ranks changes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.neutron.beam import events
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.taps import Common
from outboard.neutron.results import Monitor, Numbers

_KEYS = 2  # the source ray's number, from 1, and the stream
_PART = 1024  # slots that one team searches


@ob.struct
class Slate:
    """Each slot of a batch has a column. It is wiped after every launch, so instances share it."""

    numbers: ob.Array  # [keys and then a row's numbers, slot]
    switch: ob.Array

    @property
    def is_open(self) -> bool:
        return bool(self.switch[0] != 0)

    def put(self, ray: Ray, column: int, value: float) -> None:
        self.numbers[_KEYS + column, ray.context.slot] = value

    def keep(self, ray: Ray) -> None:
        """What was `put` for the ray becomes a row."""
        self.numbers[0, ray.context.slot] = float(ray.context.origin + 1)
        self.numbers[1, ray.context.slot] = float(ray.context.stream)


@ob.kernel(checked=False, wraparound=False)
def _wipe(arrays: Any, slots: int) -> int:
    """Moves the rows that were kept out of a slate, in the order of their slots. Returns their count."""
    numbers, keys, rows, starts = arrays
    parts = (slots + _PART - 1) // _PART
    for part in ob.teams(parts):
        kept = 0
        for k in ob.lanes(min(_PART, slots - part * _PART)):
            kept += 1 if numbers[0, part * _PART + k] > 0 else 0
        starts[part + 1] = kept
    for before in range(parts):
        total = starts[before] + starts[before + 1]
        starts[before + 1] = total
    for part in ob.teams(parts):
        first, size, at = part * _PART, min(_PART, slots - part * _PART), starts[part]
        if starts[part + 1] > at:
            flags, places = ob.scratch(_PART, np.int32), ob.scratch(_PART, np.int32)
            for k in ob.lanes(size):
                flags[k] = numbers[0, first + k] > 0
            count = ob.compact(places, flags[:size])
            for k in ob.lanes(count):
                slot = first + int(places[k])
                keys[at + k, 0], keys[at + k, 1] = numbers[0, slot], numbers[1, slot]
                for column in range(rows.shape[1]):
                    rows[at + k, column] = numbers[_KEYS + column, slot]
            for k in ob.lanes(size):
                numbers[0, first + k] = 0.0
    return int(starts[parts])


class Recording:
    """One rank's rows of one instance. Only after a SPLIT are their streams kept."""

    def __init__(self, device: ob.Device, common: Common, columns: int, is_split: bool) -> None:
        if columns not in common.slates:
            shapes = (_KEYS + columns, common.slots + 8), (common.slots, _KEYS), (common.slots, columns)
            common.slates[columns] = *map(device.zeros, shapes), device.zeros(common.slots // _PART + 2, np.int64)
        self._arrays, self._columns, self._is_split = common.slates[columns], columns, is_split
        self._folder = common.folder
        self.slate, self._is_open = Slate(self._arrays[0], device.array([1])), True
        self._is_in_order, self._last = not is_split, 0.0
        _wipe(self._arrays, 0)  # so that compiling it counts as set-up
        self.clear()

    def __len__(self) -> int:
        return self._rows.rows

    def clear(self) -> None:
        self._keys = events.Spool(1 + self._is_split, self._folder)
        self._rows = events.Spool(self._columns, self._folder)

    def close(self) -> None:
        """No more rows are taken."""
        self.slate.switch[0], self._is_open = 0, False

    def collect(self, slots: int) -> None:
        if self._is_open and (count := int(_wipe(self._arrays, slots))):
            keys = self._arrays[1][:count].numpy()
            if self._is_in_order:
                self._is_in_order = keys[0, 0] > self._last and bool((keys[1:, 0] > keys[:-1, 0]).all())
                self._last = keys[-1, 0]
            self._keys.add(keys[:, : 1 + self._is_split])
            self._rows.add(self._arrays[2][:count].numpy())

    def share(self, most: float) -> int:
        """Collective. How many of the whole job's first rows are this rank's."""
        earlier = sum(ob.ranks().gather(len(self))[: ob.ranks().rank])
        return int(min(max(most - earlier, 0), len(self)))

    def earliest(self, count: int, in_order: bool = True) -> Iterator[tuple[Numbers, Numbers]]:
        """Pieces of the first rows, with the numbers of their source rays. In order, no ray's rows span two pieces."""
        keys, rows = self._keys.table(), self._rows.table()
        is_plain = self._is_in_order or (count == len(self) and not in_order)
        for chosen in events.slices((count, self._columns)) if is_plain else self._sorted(keys, count, in_order):
            yield keys[chosen, 0] - 1, rows[chosen] if isinstance(chosen, slice) else rows.take(chosen, axis=0)
            events.release(keys)
            events.release(rows)

    def _sorted(self, keys: Numbers, count: int, in_order: bool) -> Iterator[np.ndarray]:
        """Rows are nearly in order, so those of a range of source rays lie in a few parts of the table."""
        parts, spans, below = list(events.slices((len(self), self._columns))), [], 0.0
        for part in parts:
            spans.append((keys[part, 0].min(), keys[part, 0].max()))
            events.release(keys)
        lows, highs = np.reshape(spans, (-1, 2)).T
        for top in np.unique(highs):
            if not count:
                return
            near = (parts[k] for k in np.flatnonzero((lows <= top) & (highs > below)))
            chosen = np.concatenate(
                [p.start + np.flatnonzero((keys[p, 0] > below) & (keys[p, 0] <= top)) for p in near]
            )
            if in_order or len(chosen) > count:
                chosen = chosen[np.lexsort(keys.take(chosen, axis=0).T[::-1])[:count]]
            count, below = count - len(chosen), top
            yield chosen

    def listed(self, empty: Monitor, most: float, scale: float, traced: range) -> tuple[Monitor, float | None]:
        """Collective. The job's first rows as a list whose weights come first, and after a SPLIT its total's error."""
        count, squares = self.share(most), np.zeros(1)
        if self._is_in_order and (ob.ranks().size, count, scale) == (1, len(self), 1):
            return events.with_events(empty, self._rows.table()), None

        def pieces() -> Iterator[Numbers]:
            for origins, rows in self.earliest(count):
                rows = rows if scale == 1 else rows * np.where(np.arange(self._columns), 1.0, scale)
                if self._is_split:
                    by_ray = np.add.reduceat(rows[:, 0], np.flatnonzero(np.diff(origins, prepend=-1.0)))
                    squares[0] += np.square(by_ray).sum()
                yield rows

        whole = events.joined(empty, pieces(), self._folder)
        if not self._is_split:
            return whole, None
        total, rays = summed([squares[0], len(traced)])
        return whole, float(np.sqrt(max(total - whole.I**2 / rays, 0) * rays / (rays - 1) if rays > 1 else total))
