"""The ranks of an MPI job. Outside one there is a single rank, and mpi4py is not needed."""

import ctypes
import os
import pickle
import sys
from dataclasses import dataclass
from functools import cache
from types import TracebackType
from typing import Any, TypeVar

from outboard.errors import DeviceUnavailable, InputError
from outboard.runtime import job

T = TypeVar("T")
MESSAGE_BYTES = 1 << 26  # in one collective call, from all ranks; before MPI 4, its counts and offsets end at 2 GiB


@dataclass(frozen=True)
class Ranks:
    """This process's place in an MPI job. See docs/ranks.md.

    Attributes:
        rank, size: This process's number, and how many there are; 0 and 1 outside a job.
        comm: mpi4py's COMM_WORLD, or None outside a job.
    """

    rank: int = 0
    size: int = 1
    comm: Any = None

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order, on every rank. No rank returns before all have called it."""
        if self.comm is None:
            return [value]
        boxes = self.comm.allgather([value] if is_small(value, self.size) else [])
        return [box[0] if box else unbounded(self.comm).bcast(value, rank) for rank, box in enumerate(boxes)]


def is_small(value: object, count: int) -> bool:
    """Whether `count` such values fit in one collective call. Contiguous arrays are measured without a copy."""
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return count * (len(rest) + sum(buffer.raw().nbytes for buffer in buffers)) <= MESSAGE_BYTES


def unbounded(comm: Any) -> Any:
    """The same communicator, which sends each array as a buffer of any size, at the price of more messages."""
    from mpi4py.util import pkl5

    return pkl5.Intracomm(comm)


@cache
def ranks() -> Ranks:
    """Join the job that started this process. From then on, an uncaught exception on one rank ends all of them."""
    launched = job.current()
    if launched is None or launched.size == 1:
        return Ranks()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = f"an MPI launcher started this process, but mpi4py did not load ({str(error).splitlines()[0]})"
        raise DeviceUnavailable(f"{cause}, so every rank would repeat the same run. Install `outboard[mpi]`.") from None
    world, earlier_hook = MPI.COMM_WORLD, sys.excepthook
    if world.size != (launched.size or world.size) or world.rank != launched.rank:
        library = MPI.Get_library_version().split(",")[0].splitlines()[0]
        cause = f"the launcher started this process as rank {launched.rank}, but MPI sees a job of {world.size}"
        raise DeviceUnavailable(f"{cause}. Use the launcher of the MPI that mpi4py loads, which is {library}.")

    def end_job(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        earlier_hook(kind, error, traceback)
        abort(1)

    sys.excepthook = end_job
    return Ranks(world.rank, world.size, world)


@cache
def reaches_gpu_memory(kind: str) -> bool:
    """Whether the job's MPI takes pointers into the memory of `cuda` or `hip`. Cray's says so by a variable."""
    if setting := os.environ.get("OUTBOARD_GPU_AWARE_MPI", "").strip():
        if setting not in ("0", "1"):
            raise InputError(f"OUTBOARD_GPU_AWARE_MPI={setting!r} is neither 0 nor 1; correct it or unset it")
        return setting == "1"
    from mpi4py import MPI

    if "CRAY" in MPI.Get_library_version():
        return os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1"
    library, names = ctypes.CDLL(MPI.__file__), ["cuda"] if kind == "cuda" else ["rocm", "hip"]
    return any(getattr(library, f"MPIX_Query_{name}_support", int)() for name in names)


def abort(status: int) -> None:
    """End the whole job, if this process has joined one. Otherwise its exit would wait for the other ranks."""
    if ranks.cache_info().currsize and (comm := ranks().comm) is not None:
        sys.stdout.flush()
        sys.stderr.flush()
        comm.Abort(status)
