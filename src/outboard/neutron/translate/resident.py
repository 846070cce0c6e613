"""A translation on a device: its func, its copy of the tables, and the tallies that go back to the C program."""

import hashlib
import linecache
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import outboard as ob
from outboard.neutron.host.memory import Amounts
from outboard.neutron.translate import messages, support
from outboard.neutron.translate.arithmetic import fitted
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.translation import KernelTable, Translation, device_type

_MOST_COPIED = 2**24  # numbers, in all the teams' copies of a tally
_TAKEN_AT_ONCE = 2**17  # numbers of a tally, which stay in cache
_APART = 8  # numbers between the teams' extremes, so that they share no cache line


def _filename(source: str) -> str:
    return f"<C {hashlib.sha256(source.encode()).hexdigest()[:12]}>"


@cache
def _function(source: str) -> Callable[..., Any]:
    """The compiler reads a func's text through `linecache`, as it does a notebook cell's. C does not fuse."""
    filename = _filename(source)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    names = dict(vars(support))
    exec(compile(source, filename, "exec"), names)
    names["body"] = ob.func(fuse=False)(names["body"])
    return ob.func(names["run"])


def _enveloped(numbers: NDArray[np.float64], runs: list[range], is_ceiling: bool) -> NDArray[np.float64]:
    """A NaN ends any search, and so does whatever lies outside the runs."""
    beyond, running = (np.inf, np.maximum) if is_ceiling else (-np.inf, np.minimum)
    made, is_reached = np.full_like(numbers, -beyond), np.zeros(len(numbers), bool)
    numbers[np.isnan(numbers)] = beyond
    for at in (slice(run.start, run.stop, run.step) for run in runs):
        made[at], is_reached[at] = running(made[at], running.accumulate(numbers[at])), True
    return np.where(is_reached, made, beyond)


def _filled(table: KernelTable, image: Image) -> NDArray[Any]:
    numbers = np.full(table.length, -0.0, device_type(table.scalar))  # a search tells this zero from the data
    for piece, content in image.contents(table.pieces, table.scalar):
        numbers[piece.first : piece.first + piece.length] = content
    numbers[list(table.given)] = list(table.given.values())
    return numbers


def _placed(tables: list[KernelTable], image: Image, device: ob.Device) -> tuple[ob.Array, ...]:
    """Rows that are sorted are their own envelope, which then costs no memory and no second miss of the cache."""
    filled = [_filled(table, image) for table in tables]
    plain = {k: device.array(numbers) for k, numbers in enumerate(filled) if not tables[k].envelope}

    def enveloping(table: KernelTable, numbers: NDArray[Any]) -> ob.Array:
        assert table.envelope
        made = _enveloped(numbers, *table.envelope)
        runs = [slice(run.start, run.stop, run.step) for run in table.envelope[0]]
        for k, array in plain.items() if len(runs) > 1 else ():
            if tables[k].scalar == table.scalar and len(filled[k]) >= len(made):
                if all(np.array_equal(filled[k][at], made[at]) for at in runs):
                    return array
        return device.array(made)

    return tuple(plain[k] if k in plain else enveloping(table, filled[k]) for k, table in enumerate(tables))


def _homes(table: KernelTable, addresses: list[int]) -> NDArray[np.int64]:
    """Rows of where each piece starts and stops in the table, in order, and of its address in the program."""
    pieces = (
        (first, first + length, addresses[source] + offset)
        for source, offset, length, first in table.pieces
        if isinstance(source, int)
    )
    return np.array(sorted(pieces), np.int64).reshape(-1, 3).T.copy()


class Resident:
    """Its element of `alarms` is at `place`."""

    def __init__(self, translation: Translation, image: Image, device: ob.Device, alarms: ob.Array, place: int) -> None:
        self.translation, self.function = translation, _function(translation.source)
        self.opening = _function(translation.opening) if translation.opening else None
        self.filenames = _filename(translation.source), _filename(translation.opening)
        self.may_diverge = translation.has_loops and not (device.item_bytes or device.slow)
        self._program, self._addresses = image.memory, [block.address or 0 for block in image.blocks]
        self._homes = [_homes(table, self._addresses) for table in translation.sums]
        self.written, self.constant = (
            {image.blocks[k] for k in each} for each in (translation.written, translation.constant)
        )
        summed, kept, said = (
            sum(table.length for table in translation.sums),
            len(translation.kept),
            translation.messages,
        )
        copies = max(1, min(device.concurrency, _MOST_COPIED // max(summed, 1)))
        needed = 8 * (copies * summed + sum(table.length for table in translation.tables))
        if needed > 8 * _MOST_COPIED and 3 * needed > device.free_memory():
            raise Untranslatable(f"has {needed / 1e9:.2g} GB of tables and tallies, for which {device.name} lacks room")
        self.memory = support.Memory(
            device.array(translation.reals, np.float64) if translation.reals else None,
            device.array(translation.wholes, np.int64) if translation.wholes else None,
            _placed(translation.tables, image, device),
            tuple(device.zeros((copies, table.length)) for table in translation.sums),
            device.array(np.full((copies, kept + _APART), -np.inf)) if kept else None,
            device.array(np.full(kept, np.nan)) if kept else None,
            device.zeros((messages.MOST, 2 + max(each.parts.count(None) for each in said))) if said else None,
            device.zeros(1 + len(said), np.int64) if said else None,
            device.zeros(translation.counters, np.int64) if translation.counters else None,
            alarms if translation.alarms or said else None,
            place,
            copies < device.concurrency or None,
        )

    def alarm(self, number: int) -> str:
        return (
            f"prints over {messages.MOST:,} lines"
            if number == support.TOO_MANY_LINES
            else self.translation.alarms[number - 1]
        )

    def take_sums(self) -> Iterator[Amounts]:
        """What rays have added here to the program's variables since the last time."""
        for table, sums, (firsts, stops, addresses) in zip(
            self.translation.sums, self.memory.sums, self._homes, strict=True
        ):
            step = max(_TAKEN_AT_ONCE // len(sums), 1)
            for start in range(0, table.length, step) if len(firsts) else ():
                part = sums[:, start : start + step]
                total = part.numpy().sum(axis=0)
                if len(at := np.flatnonzero(total != 0)):
                    part[...] = 0.0
                    amounts, at = total[at], at + start
                    piece = np.searchsorted(firsts, at, "right") - 1
                    has_home = (piece >= 0) & (at < stops[piece])
                    places = addresses[piece] + (at - firsts[piece]) * table.scalar.size
                    yield table.scalar.dtype, places[has_home], amounts[has_home]

    def give_back_kept(self) -> None:
        if not self.translation.kept:
            return
        reached, left = self.memory.reached.numpy().max(axis=0), self.memory.left.numpy()
        for (source, offset, scalar, role), highest, last in zip(self.translation.kept, reached, left, strict=False):
            value = last if role == "scratch" else highest if role == "highest" else -highest
            if isinstance(source, int) and (highest > -np.inf or not np.isnan(last)):
                with self._program.changing(self._addresses[source] + offset, 1, scalar.dtype) as numbers:
                    if role == "scratch" or (value > numbers[0] if role == "highest" else value < numbers[0]):
                        numbers[0] = fitted(float(value), scalar)

    def print(self) -> None:
        """Its lines, in the order of their source rays."""
        if self.translation.messages and (count := min(int(self.memory.counts[0]), messages.MOST)):
            lines = self.memory.lines[:count].numpy()
            for _, number, *numbers in lines[np.argsort(lines[:, 0], kind="stable")].tolist():
                message, given = self.translation.messages[int(number)], iter(numbers)
                parts = (next(given) if part is None else part for part in message.parts)
                getattr(sys, message.stream).write(messages.formatted(message.format, parts))
