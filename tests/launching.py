"""Open MPI for the tests: any number of ranks, on this machine alone, which start quickly and never spin."""

import shutil

import pytest

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}


def mpirun(count):
    """The start of a command. conftest.py has put `SETTINGS` into the environment."""
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun")
    return ["mpirun", "-n", str(count)]
