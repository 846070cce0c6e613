"""This process's place in an MPI job, as its launcher's variables tell it. Nothing here starts MPI."""

import os
import re
from dataclasses import dataclass

# For each launcher: its variables for the rank, the job's size, the rank on this node, and the ranks on this node.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("PMIX_RANK", "", "", ""),
)
_SLURM = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE")


@dataclass(frozen=True)
class Job:
    rank: int
    size: int | None  # None if the launcher does not say
    local_rank: int
    local_size: int


def _number(name: str) -> int | None:
    found = re.match(r"[0-9]+", os.environ.get(name, ""))  # Slurm writes four tasks on each of two nodes as 4(x2)
    return int(found[0]) if found else None


def current() -> Job | None:
    """None unless a launcher started this process. A batch script has SLURM_PROCID too, but is not a rank."""
    # PMIx does not tell the job's size. A step of one task does, unless another launcher started us from within it.
    is_sruns_pmix = _number("PMIX_RANK") == 0 and os.environ.get("PMIX_NAMESPACE", "slurm").startswith("slurm")
    slurm = [_SLURM] if (_number(_SLURM[1]) or 0) > (0 if is_sruns_pmix else 1) else []
    launchers = [names for names in (*_LAUNCHERS, *slurm) if _number(names[0]) is not None]
    if not launchers:
        return None
    rank, size, local_rank, local_size = (
        next((number for number in map(_number, names) if number is not None), None)
        for names in zip(*launchers, strict=True)
    )
    return Job(rank or 0, size, local_rank or 0, local_size or 1)
