"""A run's HDF5 checkpoint, and the names of its files. Only rank 0 writes."""

import io
import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import files, hdf5
from outboard.qmc.drivers.chain import COLUMNS, RunState
from outboard.qmc.drivers.plan import RunPlan
from outboard.qmc.hamiltonian import energy
from outboard.qmc.observables.series import MAX_GROUPS, GroupedSums
from outboard.qmc.system.sources import Choice

FORMAT, VERSION = "outboard-qmc-run", 2
_ATTRIBUTES = "format", "version", "system", "jastrow_name", "jastrow", "plan", "progress", "choice"
_SERIES = "observed", "variational"
_HUGE = 1e100  # its square is still finite
ELSEWHERE = "Choose another place with --output."


def require_writable(path: Path) -> None:
    """Makes the folder, and fails now rather than after the work."""
    with files.explained("write", path, ELSEWHERE):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


@dataclass
class Saved:
    """A checkpoint. `system` is a fingerprint, and `walkers` is `Population.saved` over all ranks."""

    system: str
    jastrow_name: str
    jastrow: str  # the text of its file, or nothing
    plan: RunPlan
    progress: RunState
    walkers: np.ndarray
    choice: Choice

    def write(self, path: Path) -> None:
        import h5py

        progress, image = vars(self.progress).copy(), io.BytesIO()
        with h5py.File(image, "w", libver=("v108", "v108")) as file:  # the first with checksums and long attributes
            history = np.reshape(progress.pop("history"), (-1, len(COLUMNS)))
            file.create_dataset("history", data=history, fletcher32=history.size > 0).attrs["columns"] = COLUMNS
            file.create_dataset("walkers", data=self.walkers, fletcher32=True)
            for name in _SERIES:
                series = progress.pop(name)
                file.create_dataset(name, data=np.array(series.groups, float), fletcher32=series.blocks > 0)
                progress[name] = series.blocks
            fields = {"choice": asdict(self.choice), "plan": asdict(self.plan), "progress": progress}
            texts = {name: json.dumps(value, default=np.generic.item) for name, value in fields.items()}
            texts.update(
                format=FORMAT, system=self.system, jastrow_name=json.dumps(self.jastrow_name), jastrow=self.jastrow
            )
            # Other strings lie in a heap with no checksum.
            file.attrs.update({name: np.bytes_(text.encode()) for name, text in texts.items()}, version=VERSION)
        files.write(path, image.getvalue(), ELSEWHERE)


def read_run(path: Path) -> Saved:
    wanted = "Give the .h5 file that `outboard qmc vmc` or `dmc` wrote."
    if not path.is_file():
        raise InputError(f"{path}: no such file. {wanted}")
    try:
        file = hdf5.read(path, ("history", "walkers", *_SERIES), _ATTRIBUTES)
        if file.get("format") != FORMAT:
            raise InputError(f"{path} is not the checkpoint of a run. {wanted}")
        if (version := file["version"]) not in range(1, VERSION + 1):
            raise InputError(f"{path} has version {version}, and this outboard reads up to version {VERSION}")
        file = _from_version_1(file) if version == 1 else file
        name, plan, progress, choice = (json.loads(file[key]) for key in ("jastrow_name", "plan", "progress", "choice"))
        series = {key: GroupedSums(progress[key], list(file[key])) for key in _SERIES if key in progress}
        state = RunState(**progress | series, history=list(file["history"]))
        saved = Saved(file["system"], name, file["jastrow"], RunPlan(**plan), state, file["walkers"], _choice(choice))
        if wrong := [part for part, is_sound in _checks(saved, file["history"]) if not is_sound]:
            raise ValueError(f"its `{wrong[0]}` is not what a run would write")
        return saved
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not the checkpoint of a run ({error}). {wanted}") from None


def _from_version_1(file: dict[str, Any]) -> dict[str, Any]:
    """Its runs were of the SCF determinant in double precision, and a walker had no damping."""
    choice = json.dumps({"determinants": "scf", "precision": "double"})
    return file | {"choice": choice, "walkers": np.pad(file["walkers"], [(0, 1), (0, 0)])}


def _choice(fields: dict[str, Any]) -> Choice:
    try:
        return Choice(**fields)
    except InputError:
        raise ValueError("its `choice` is not what a run would write") from None


def _checks(saved: Saved, history: np.ndarray) -> Iterator[tuple[str, bool]]:
    def is_table(table: np.ndarray, columns: int) -> bool:
        return np.shape(table)[1:] == (columns,) and table.dtype == float and bool((np.abs(table) < _HUGE).all())

    plan, now = saved.plan, saved.progress
    yield from ((name, isinstance(getattr(saved, name), str)) for name in ("system", "jastrow_name", "jastrow"))
    yield "plan", plan.is_sound()
    yield "walkers", is_table(saved.walkers, plan.walkers)
    yield "history", is_table(history, len(COLUMNS)) and bool((history[:, energy.WEIGHT] > 0).all())
    counts = now.step, now.next_check, now.migrations, now.settling, 0 if now.start is None else now.start
    yield "progress", all(type(count) is int and 0 <= count < 2**53 for count in counts)
    yield "progress", (now.start or 0) <= len(history) and abs(now.reference) < _HUGE and 0 < now.weight < _HUGE
    yield "progress", 0 < now.time_step <= 10 and 0 <= now.diffusion <= 2 and 0 < now.longest_step <= 10
    yield "progress", type(now.surplus) is int and -plan.walkers * len(history) <= now.surplus < 2**53
    for name in _SERIES:
        series = getattr(now, name)
        yield name, type(series.blocks) is int and len(series.groups) == min(series.blocks, MAX_GROUPS)
        yield name, all(is_table(group[None], group.size) and group[0] > 0 for group in series.groups)


def _last_series(prefixes: Sequence[Path]) -> int:
    """Or −1. The prefixes are in one folder."""
    pattern = re.compile(rf"(?:{'|'.join(re.escape(prefix.name) for prefix in prefixes)})\.s(\d{{3,9}})\.")
    return max((int(found[1]) for found in map(pattern.match, os.listdir(prefixes[0].parent)) if found), default=-1)


def in_series(prefix: Path, series: int) -> Path:
    return prefix.parent / f"{prefix.name}.s{series:03}.h5"


def series_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.rpartition(".s")[2])


def next_series(prefixes: Sequence[Path]) -> Path:
    """Reserves the first prefix's `.sNNN.scalar.dat`, after the last series of any. Returns its checkpoint's name."""
    with files.explained("write", prefixes[0], ELSEWHERE):
        while True:
            path = in_series(prefixes[0], _last_series(prefixes) + 1)
            try:
                scalar_path(path).touch(exist_ok=False)
            except FileExistsError:  # another run took it meanwhile
                continue
            return path


def scalar_path(checkpoint: Path) -> Path:
    """A copy under another suffix, such as run.s000.bak, does not get the file of run.s000.h5."""
    return checkpoint.with_name(checkpoint.name.removesuffix(".h5") + ".scalar.dat")
