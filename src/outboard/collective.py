"""Sums over ranks, work that one does for all, and errors that all raise. Every rank must make the same calls."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from outboard.errors import InputError
from outboard.runtime.devices import Array
from outboard.runtime.ranks import MESSAGE_BYTES, is_small, ranks, unbounded

T = TypeVar("T")
_SEEDS = 2**48  # a million runs seldom share one, and a reader of JSON that has only doubles keeps it exact


@contextmanager
def failing_together() -> Iterator[None]:
    """An InputError on any rank is raised on all."""
    error = None
    try:
        yield
    except InputError as caught:
        error = caught
    if errors := [each for each in ranks().gather(error) if each]:
        raise errors[0]


def on_first_rank(work: Callable[[], T]) -> T:
    """Runs `work` on rank 0 alone, and gives every rank its value or its InputError."""
    with failing_together():
        outcome = [work()] if ranks().rank == 0 else []
    return ranks().gather(outcome)[0][0]


def fresh_seed() -> int:
    """The same on every rank."""
    return ranks().gather(secrets.randbelow(_SEEDS))[0]


def collected(value: T) -> list[T]:
    """On rank 0 every rank's value, in rank order; on the others, nothing."""
    comm = ranks().comm
    return [value] if comm is None else unbounded(comm).gather(value) or []


def swap(outgoing: list[Any]) -> list[Any]:
    """Send item r to rank r, and return what each rank sent here."""
    comm = ranks().comm
    if comm is None:
        return outgoing
    is_large = summed(int(not is_small(outgoing, comm.size)))[0]  # all that the ranks send may go to one of them
    return list((unbounded(comm) if is_large else comm).alltoall(outgoing))


def start_exchange(
    sent: Array, received: Array, outgoing: Mapping[int, slice], incoming: Mapping[int, slice], tag: int = 0
) -> Callable[[], None]:
    """Start to send each rank its slice of `sent`, and to receive its slice of `received`, which those slices cover.

    Both are dense, with one axis. Kernels that touch neither may run meanwhile. The function returned ends the
    exchange, and all ranks must end theirs in the same order.
    """
    comm, device = ranks().comm, sent.device

    def post(out: Any, into: Any) -> Callable[[], None]:
        pending = [comm.Irecv(into[part], rank, tag) for rank, part in incoming.items()]
        pending += [comm.Isend(out[part], rank, tag) for rank, part in outgoing.items()]
        return lambda: pending[0].Waitall(pending) if pending else None

    return device._exchange(sent, received, post)


def summed(values: Any) -> NDArray[Any]:
    """The sum over ranks, with the same bits on each, which MPI's Allreduce does not promise."""
    mine, comm = np.array(values, ndmin=1, order="C"), ranks().comm
    if comm is None:
        return mine
    if mine.nbytes * comm.size <= MESSAGE_BYTES:
        each = np.empty((comm.size, *mine.shape), mine.dtype)
        comm.Allgather(mine, each)
        return np.asarray(each.sum(0))
    for piece in np.array_split(mine.reshape(-1), 1 + mine.nbytes // MESSAGE_BYTES):
        comm.Reduce(piece.copy(), piece)
        comm.Bcast(piece)
    return mine


def largest(value: float) -> float:
    """The maximum over ranks; NaN if any is."""
    return float(np.max(ranks().gather(value)))
