"""The Jastrow factor that `--jastrow optimize` gives a system. Runs must share one to be extrapolated together.

It is optimised once, and kept in this process and beside a run's files. Its seed is not the run's, so runs that cannot
see each other's files still arrive at the same one if they optimise with the same walkers on the same device.
"""

from collections.abc import Callable
from pathlib import Path

from outboard.collective import on_first_rank
from outboard.plumbing import files
from outboard.qmc.drivers.records import ELSEWHERE
from outboard.qmc.system.model import System
from outboard.qmc.wavefunction.jastrow_form import Jastrow, read_jastrow

SEED = 1
_known: dict[str, Jastrow] = {}  # by the system's fingerprint


def path_in(folder: Path, checkpoint: Path, system: System) -> Path:
    """Another geometry or other orbitals under the same checkpoint's name get another file."""
    return folder / f"{checkpoint.stem}.jastrow-{system.fingerprint[:12]}.json"


def shared(system: System, path: Path | None, optimize: Callable[[], Jastrow]) -> Jastrow:
    """Every rank must call it."""

    def stored() -> Jastrow | None:
        return read_jastrow(path, system) if path and path.exists() else None

    def store() -> Jastrow:
        if earlier := stored():  # perhaps by a run that began beside this one
            return earlier
        if path:
            files.write(path, jastrow.text(SEED).encode(), ELSEWHERE)
        return jastrow

    jastrow = on_first_rank(stored) or _known.get(system.fingerprint) or optimize()
    _known[system.fingerprint] = kept = on_first_rank(store)
    return kept
