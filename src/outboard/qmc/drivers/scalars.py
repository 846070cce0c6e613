"""A run's scalar.dat, in QMCPACK's columns. Only rank 0 writes."""

import os
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import files
from outboard.qmc.drivers.chain import ACCEPTANCE, COLUMNS, SECONDS
from outboard.qmc.drivers.records import ELSEWHERE
from outboard.qmc.hamiltonian import energy

_MAX_CHARACTERS = 2**30


def _scalars(row: np.ndarray, ion_energy: float) -> dict[str, float]:
    return {
        "LocalEnergy": row[energy.ENERGY],
        "LocalEnergy_sq": row[energy.SQUARE],
        "LocalPotential": row[energy.ENERGY] - row[energy.KINETIC],
        "Kinetic": row[energy.KINETIC],
        "ElecElec": row[energy.ELECTRON_ELECTRON],
        "IonIon": ion_energy,
        "LocalECP": row[energy.ELECTRON_ION] + row[energy.LOCAL_ECP],
        "NonLocalECP": row[energy.NONLOCAL_ECP],
        "BlockWeight": row[energy.WEIGHT],
        "BlockCPU": row[SECONDS],
        "AcceptRatio": row[ACCEPTANCE],
    }


def _line(index: int, row: np.ndarray, ion_energy: float) -> str:
    return f"{index:9}" + "".join(f"{x:20.10e}" for x in _scalars(row, ion_energy).values()) + "\n"


def _text(rows: np.ndarray, ion_energy: float) -> str:
    header = "#   index" + "".join(f"{name:>20}" for name in _scalars(np.zeros(len(COLUMNS)), 0))
    return header + "\n" + "".join(_line(index, row, ion_energy) for index, row in enumerate(rows))


def _without_ions(text: str) -> str:
    """The last digit of their energy depends on the release and the machine."""
    start = 9 + 20 * list(_scalars(np.zeros(len(COLUMNS)), 0)).index("IonIon")
    return "\n".join(line[:start] + line[start + 20 :] for line in text.split("\n"))


def require_own(path: Path, rows: np.ndarray) -> None:
    """Refuses a file that the run with these blocks did not write. Their timings tell even runs of one seed apart.

    The file may end early, or go on past the checkpoint. But its first line is written after a checkpoint that has it.
    """
    if not path.exists():
        return
    found, ours = map(_without_ions, (files.read_text(path, _MAX_CHARACTERS), _text(rows, 0)))
    if not (ours.startswith(found) or (len(rows) and found.startswith(ours))):
        raise InputError(
            f"a restart would replace {path}, which does not hold this checkpoint's blocks. "
            "Move that file away, or give the checkpoint another name."
        )


class ScalarFile:
    """Has a line for each block that counts. Opening it drops what a killed run wrote after its checkpoint."""

    def __init__(self, path: Path, ion_energy: float, rows: np.ndarray) -> None:
        self.path, self._ion_energy, self._count = path, ion_energy, len(rows)
        files.write(path, _text(rows, ion_energy).encode(), ELSEWHERE)

    def append(self, row: np.ndarray) -> None:
        with files.explained("write", self.path, ELSEWHERE):
            size = self.path.stat().st_size
            try:
                with self.path.open("a") as file:
                    file.write(_line(self._count, row, self._ion_energy))
            except OSError:
                os.truncate(self.path, size)  # half a line would spoil the file for its readers
                raise
        self._count += 1


def read_scalars(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The energies and weights in a scalar.dat, ours or QMCPACK's."""
    lines = files.read_text(path, _MAX_CHARACTERS).splitlines()
    names, rows = None, []
    for number, line in enumerate(lines, 1):
        if names is None and "localenergy" in (words := line.lower().replace("#", " ").split()):
            names = words
        elif names and (words := line.partition("#")[0].split()):
            try:
                fields = dict(zip(names, map(float, words), strict=True))
            except ValueError:
                raise InputError(f"{path}:{number}: expected {len(names)} numbers, one for each column") from None
            rows.append((fields["localenergy"], fields.get("blockweight", 1.0)))
            if not np.isfinite(rows[-1]).all() or rows[-1][1] <= 0:
                raise InputError(f"{path}:{number}: LocalEnergy must be finite, and BlockWeight above 0")
    if names is None:
        raise InputError(f"{path} has no header with LocalEnergy. Give a scalar.dat, or the .h5 checkpoint of a run.")
    energies, weights = np.reshape(rows, (-1, 2)).T
    return energies, weights
