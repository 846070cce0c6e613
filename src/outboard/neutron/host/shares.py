"""Puts together what processes put out and print, when each has traced a share of the rays.

An author is an instance, from 1, or 0 for the instrument. A data set is the items of a reply "histogram".
"""

import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outboard.neutron.host import data, process
from outboard.neutron.host.rounds import Receive

Printed = dict[tuple[int, str], str]  # by author and stream
NOT_SUMS = "puts out data that do not add up over shares of the rays"
_COUNTS = 8  # the item of a data set at which its three arrays start


@dataclass
class Indivisible(Exception):
    """Rays cannot be shared among processes, because of what this author does."""

    author: int
    cause: str


def data_sets(receive: Receive, worker: process.Process, section: str) -> Iterator[list[Any]]:
    while (reply := receive(worker, section))[0] != "done":
        yield reply[1]


def is_alike(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two data sets have the same file, limits, sizes and kinds of array."""
    kinds = [[array is None for array in each[_COUNTS:]] for each in (first, second)]
    return first[2] == second[2] and kinds[0] == kinds[1] and np.array_equal(first[7], second[7], equal_nan=True)


def arrays(items: Sequence[Any]) -> list[Any]:
    return [array for array in items[_COUNTS:] if array is not None]


def _add(total: list[Any], share: Sequence[Any]) -> None:
    """One without counts is a table of values, which every process must have alike."""
    if not is_alike(total, share):
        raise Indivisible(data.outline(total).author, NOT_SUMS)
    for ours, theirs in zip(arrays(total), arrays(share), strict=True):
        if total[_COUNTS] is not None:
            ours += theirs
        elif not np.array_equal(ours, theirs, equal_nan=True):
            raise Indivisible(data.outline(total).author, NOT_SUMS)


class WorkerSums:
    """The data sets of `authors`, summed over the workers, on their way into those of the first process."""

    def __init__(self, authors: set[int], workers: Iterable[Iterable[list[Any]]]) -> None:
        self._authors, self._waiting = authors, defaultdict[int, deque[list[Any]]](deque)
        for number, sets in enumerate(workers):
            passed = defaultdict[int, deque[list[Any]]](deque)
            for items in sets:
                if (author := data.outline(items).author) in authors:
                    passed[author].append(self.added(items) if number else items)
            self.check_spent()
            self._waiting = passed

    def added(self, items: list[Any]) -> list[Any]:
        if (author := data.outline(items).author) in self._authors:
            if not self._waiting[author]:
                raise Indivisible(author, NOT_SUMS)
            _add(items, self._waiting[author].popleft())
        return items

    def check_spent(self) -> None:
        for author, left in self._waiting.items():
            if left:
                raise Indivisible(author, NOT_SUMS)


def by_author(pieces: Sequence[tuple[str, str]]) -> Printed:
    found: Printed = {}
    for stream in ("stdout", "stderr"):
        before, *rest = process.MARK.split("".join(text for name, text in pieces if name == stream))
        for author, text in [("0", before), *zip(rest[::2], rest[1::2], strict=True)]:
            found[int(author), stream] = found.get((int(author), stream), "") + text
    return found


def print_once(first: Printed, workers: Sequence[Printed], idle: Printed, who: Callable[[int], str]) -> None:
    """`idle` is from a process that traced no ray. A line that depends on the rays says whose it is."""
    for key in sorted(first):
        shares = [first[key], *(each.get(key, "") for each in workers)]
        if all(text == idle.get(key, "") for text in shares[1:]):
            getattr(sys, key[1]).write(first[key])
            continue
        lines, cores = [text.splitlines() for text in shares], defaultdict[str, list[str]](list)
        common = Counter(idle.get(key, "").splitlines())
        for each in lines:
            common &= Counter(each)
        for core, each in enumerate(lines, 1):
            for line in filter(str.strip, (Counter(each) - common).elements()):
                cores[line].append(str(core))
        told = [line for line in lines[0] if line in common]
        if cores:
            told.append(f"{who(key[0])} prints this of each core's own rays. For all rays, give --threads 1.")
        told += [f"  core {', '.join(numbers)} of {len(shares)}: {line}" for line, numbers in cores.items()]
        getattr(sys, key[1]).write("".join(f"{line}\n" for line in told))
    sys.stdout.flush()
