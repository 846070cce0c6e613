"""A run's files: its HDF5 checkpoint, and a scalar.dat in QMCPACK's columns. Only rank 0 writes."""

import io
import json
import os
import re
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import files
from outboard.qmc.runs.chain import ACCEPTANCE, COLUMNS, SECONDS, Progress
from outboard.qmc.runs.plan import Plan
from outboard.qmc.walk import energy

FORMAT, VERSION = "outboard-qmc-run", 1
_MAX_SCALAR_BYTES = 2**30
ELSEWHERE = "Choose another place with --output."


def require_writable(path: Path) -> None:
    """Makes the folder, and fails now rather than after the work."""
    with files.explained("write", path, ELSEWHERE):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


@dataclass
class Saved:
    """A checkpoint. `system` is a fingerprint, and `walkers` is `Population.state` over all ranks."""

    system: str
    jastrow_name: str
    jastrow: str  # the text of its file, or nothing
    plan: Plan
    progress: Progress
    walkers: np.ndarray

    def write(self, path: Path) -> None:
        import h5py

        progress, image = vars(self.progress).copy(), io.BytesIO()
        with h5py.File(image, "w") as file:
            history = np.reshape(progress.pop("history"), (-1, len(COLUMNS)))
            file.create_dataset("history", data=history, fletcher32=history.size > 0).attrs["columns"] = COLUMNS
            file.create_dataset("walkers", data=self.walkers, fletcher32=True)
            file.attrs.update(format=FORMAT, version=VERSION, system=self.system)
            file.attrs.update(jastrow_name=json.dumps(self.jastrow_name), jastrow=self.jastrow)
            file.attrs.update(plan=json.dumps(asdict(self.plan), default=np.generic.item))
            file.attrs.update(progress=json.dumps(progress, default=np.generic.item))
        files.write(path, image.getvalue(), ELSEWHERE)


def read_run(path: Path) -> Saved:
    import h5py

    wanted = "Give the .h5 file that `outboard qmc vmc` or `dmc` wrote."
    if not path.is_file():
        raise InputError(f"{path}: no such file. {wanted}")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{path} is not the checkpoint of a run. {wanted}")
            if (version := file.attrs["version"]) != VERSION:
                raise InputError(f"{path} has version {version}, and this outboard reads version {VERSION}")
            name, plan, progress = (json.loads(file.attrs[key]) for key in ("jastrow_name", "plan", "progress"))
            state = Progress(**progress, history=list(file["history"][()]))
            return Saved(file.attrs["system"], name, file.attrs["jastrow"], Plan(**plan), state, file["walkers"][()])
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not the checkpoint of a run ({error}). {wanted}") from None


def next_series(prefix: Path) -> Path:
    """Reserves `prefix.sNNN.scalar.dat`, after the last series there is. Returns the name of its checkpoint."""
    pattern = re.compile(re.escape(prefix.name) + r"\.s(\d{3,9})\.")
    with files.explained("write", prefix, ELSEWHERE):
        while True:
            taken = [int(found[1]) for name in os.listdir(prefix.parent) if (found := pattern.match(name))]
            path = prefix.parent / f"{prefix.name}.s{max(taken, default=-1) + 1:03}.h5"
            try:
                scalar_path(path).touch(exist_ok=False)
            except FileExistsError:  # another run took it meanwhile
                continue
            return path


def scalar_path(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".scalar.dat")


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


class ScalarFile:
    """Has a line for each block that counts. Opening it drops what a killed run wrote after its checkpoint."""

    def __init__(self, path: Path, ion_energy: float, rows: np.ndarray) -> None:
        self.path, self._ion_energy, self._count = path, ion_energy, 0
        header = "#   index" + "".join(f"{name:>20}" for name in _scalars(np.zeros(len(COLUMNS)), 0))
        files.write(path, (header + "\n" + "".join(map(self._line, rows))).encode(), ELSEWHERE)

    def _line(self, row: np.ndarray) -> str:
        self._count += 1
        return f"{self._count - 1:9}" + "".join(f"{x:20.10e}" for x in _scalars(row, self._ion_energy).values()) + "\n"

    def append(self, row: np.ndarray) -> None:
        with files.explained("write", self.path, ELSEWHERE):
            size = self.path.stat().st_size
            try:
                with self.path.open("a") as file:
                    file.write(self._line(row))
            except OSError:
                os.truncate(self.path, size)  # half a line would spoil the file for its readers
                raise


def read_scalars(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The energies and weights in a scalar.dat, ours or QMCPACK's."""
    try:
        if path.stat().st_size > _MAX_SCALAR_BYTES:
            raise InputError(f"{path} has more than {_MAX_SCALAR_BYTES} bytes, too many for a scalar.dat")
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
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
