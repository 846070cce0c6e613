"""Rays on their way through several processes at once."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from outboard.neutron.beam.exchange import Columns
from outboard.neutron.host import process
from outboard.neutron.host.process import Process

Rays = Columns | range  # a range numbers the source rays of a stretch that starts the instrument
Receive = Callable[[Process, str], tuple[str, list[Any]]]  # a process's next reply, in a section


def count(rays: Rays) -> int:
    return len(rays if isinstance(rays, range) else rays.origin)


def part(rays: Rays, start: int, stop: int) -> Rays:
    at = slice(start, stop)
    return rays[at] if isinstance(rays, range) else Columns(rays.state[:, at], rays.origin[at], rays.stream[at])


def divided(rays: Rays, ways: int) -> list[Rays]:
    edges = (-(-count(rays) * k // ways) for k in range(ways + 1))
    return [part(rays, *each) for each in itertools.pairwise(edges)]


def joined(pieces: Sequence[Columns]) -> Columns:
    """A copy."""
    arrays = zip(*((each.state, each.origin, each.stream) for each in pieces), strict=True)
    return Columns(*(np.concatenate(each, axis=-1) for each in arrays))


def trace(
    receive: Receive, number: int, stretch: range, jobs: Sequence[tuple[Process, Rays]]
) -> Iterator[dict[Process, Columns]]:
    """The survivors that each process has ready in its buffer `number`, which the next round overwrites.

    A job must fit in a buffer. Between rounds all the processes wait, and can trace later stretches.
    """
    busy = [child for child, rays in jobs if count(rays)]
    for child, rays in jobs:
        if size := count(rays):
            if isinstance(rays, Columns):
                buffer = child.buffers[number, 0, :, :size]
                buffer[:-2].view(np.float64)[:] = rays.state[: len(buffer) - 2]
                buffer[-2], buffer[-1] = rays.origin, rays.stream
            first = rays.start if isinstance(rays, range) else 0
            child.command(process.TRACE, number, stretch.start, stretch.stop, first, size)
    while True:
        replies = [(child, *receive(child, "TRACE")) for child in busy]
        filled = {
            child: child.buffers[number, 1, :, : int(items[0])] for child, kind, items in replies if kind == "rays"
        }
        if not (busy := list(filled)):
            return
        yield {child: Columns(piece[:-2].view(np.float64), piece[-2], piece[-1]) for child, piece in filled.items()}
        for child in busy:
            child.command(process.RESUME)
