"""Tries whether a stretch's rays can be shared among processes, whatever its C does.

Of three fresh workers, one traces some rays, and the others half of them each. The halves must give the same survivors,
data sets that add up to the whole's, and from the user's own C the same words in SAVE and FINALLY.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from outboard.neutron.beam.exchange import Columns
from outboard.neutron.host import data, process, rounds, shares
from outboard.neutron.host.process import Process
from outboard.neutron.host.shares import Indivisible

_ROUNDING = 1e-9


def _are_same(whole: list[Columns], halves: list[Columns]) -> bool:
    if not (whole and halves):
        return not (whole or halves)
    first, second = rounds.joined(whole), rounds.joined(halves)
    return np.array_equal(first.stream, second.stream) and np.allclose(
        first.state, second.state, _ROUNDING, 1e-14, True
    )


def trace(receive: rounds.Receive, workers: Sequence[Process], number: int, stretch: range, rays: rounds.Rays) -> bool:
    """Whether the halves' rays fare as the whole's."""
    survivors: dict[Process, list[Columns]] = {each: [] for each in workers}
    for ready in rounds.trace(
        receive, number, stretch, list(zip(workers, [rays, *rounds.divided(rays, 2)], strict=True))
    ):
        for child, piece in ready.items():
            survivors[child].append(rounds.joined([piece]))
    whole, first, second = workers
    is_counted_alike = np.array_equal(whole.traffic, first.traffic + second.traffic)
    return is_counted_alike and _are_same(survivors[whole], survivors[first] + survivors[second])


def finish(receive: rounds.Receive, workers: Sequence[Process], authors: set[int], users: set[int]) -> None:
    """The data sets of `authors` are to be summed, and no others may depend on the rays. `users` wrote their own C."""
    whole, first, second = workers
    for section, command in ("SAVE", process.SAVE), ("FINALLY", process.FINALLY):
        with whole.captured() as of_all, first.captured() as of_half:
            for child in workers:
                child.command(command)
            sums = shares.WorkerSums(authors, [shares.data_sets(receive, second, section)])
            found = [sums.added(items) for items in shares.data_sets(receive, first, section)]
            sums.check_spent()
            for items in shares.data_sets(receive, whole, section):
                if not (found and _agree(items, found.pop(0), authors)):
                    raise Indivisible(data.outline(items).author, shares.NOT_SUMS)
        if found:
            raise Indivisible(data.outline(found[0]).author, shares.NOT_SUMS)
        expected, printed = shares.by_author(of_all), shares.by_author(of_half)
        for (author, stream), text in expected.items():
            if author in users and text != printed.get((author, stream)):
                raise Indivisible(author, f"prints in {section} what depends on all the rays")


def _agree(whole: list[Any], summed: list[Any], authors: set[int]) -> bool:
    """A sum that is not finite may be an average of no rays."""
    pairs = zip(shares.arrays(whole), shares.arrays(summed), strict=True)
    if data.outline(whole).author not in authors:
        return shares.is_alike(whole, summed) and all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
    return shares.is_alike(whole, summed) and all(
        np.isfinite(a).all() and np.allclose(a, b, _ROUNDING, 1e-12 * np.abs(a).max()) for a, b in pairs
    )
