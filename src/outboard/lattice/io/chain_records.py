"""What the heat bath stores beside its field, since the export format has no room for a seed or a coupling.

FIELD.chain.json is the record of a finished run. FIELD.checkpoint is an unfinished one in a single file, so that it is
replaced atomically: a field in the export format, then the record, then the record's length in 8 bytes, little-endian.
"""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from outboard.collective import on_first_rank, summed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, checked_extents, spelled
from outboard.lattice.io import cnfg, disk
from outboard.lattice.io.formats import write_gauge
from outboard.lattice.settings import real_number, real_numbers, whole_number
from outboard.plumbing import files

FORMAT, VERSION = "outboard-lattice-chain", 1
_MAX_CHARACTERS, _LENGTH_BYTES = 1 << 28, 8


@dataclass(frozen=True)
class ChainRecord:
    """`start` is the digest of the first field, or None for the unit field. `history` has each sweep's plaquette."""

    size: list[int]
    beta: float
    overrelaxations: int
    seed: int
    start: int | None
    first_sweep: int
    history: list[float]

    @property
    def next_sweep(self) -> int:
        return self.first_sweep + len(self.history)

    def __str__(self) -> str:
        flags = f"--size {spelled(self.size)} --beta {self.beta} --overrelaxations {self.overrelaxations}"
        return f"{flags} --seed {self.seed}" + " and the field that it had as --start" * (self.start is not None)


def digest(gauge: Gauge, numbers: Host | None = None) -> int:
    """48 bits that tell one field's links, or other `numbers` at its sites, from another's, on any number of ranks."""
    places = np.ravel_multi_index(gauge.lattice.sites(), gauge.lattice.extents)
    words = (gauge.links if numbers is None else numbers).reshape(gauge.lattice.local_volume, -1).view(np.uint64).sum(1)
    return int(summed((words * (2 * np.asarray(places, np.uint64) + 1)).sum())[0]) >> 16


def _encoded(record: ChainRecord, gauge: Gauge) -> bytes:
    stored = {"format": FORMAT, "version": VERSION, "digest": digest(gauge)} | asdict(record)
    return (json.dumps(stored) + "\n").encode()


def _decoded(text: str | bytes, path: Path) -> tuple[ChainRecord, int]:
    """With the digest of its field."""
    try:
        stored = json.loads(text)
        if (found := (stored["format"], stored["version"])) != (FORMAT, VERSION):
            raise ValueError(f"it is {found[0]!r} of version {found[1]!r}, and this outboard reads version {VERSION}")
        record = ChainRecord(**{field.name: stored[field.name] for field in fields(ChainRecord)})
        checked_extents(record.size)
        real_numbers([real_number(record.beta, "beta"), *record.history], 1 + len(record.history), "history")
        for name in ("overrelaxations", "seed", "first_sweep"):
            whole_number(stored[name], name, 0, 2**63 - 1)
        return record, stored["digest"]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a whole record of `outboard lattice generate` ({error})") from None


def record_path(field: Path) -> Path:
    return field.with_name(field.name + ".chain.json")


def checkpoint_path(field: Path) -> Path:
    return field.with_name(field.name + ".checkpoint")


def record_of(field: Path, its_digest: int) -> ChainRecord | None:
    """None if there is none, or if the field has been replaced since."""
    path = record_path(field)
    found = on_first_rank(lambda: _decoded(files.read_text(path, _MAX_CHARACTERS), path) if path.exists() else None)
    return found[0] if found and found[1] == its_digest else None


def _trailer(path: Path) -> tuple[ChainRecord, int, int]:
    """A checkpoint's record, its field's digest, and the length of that field."""
    with files.explained("read", path), path.open("rb") as file:
        end = file.seek(max(0, path.stat().st_size - _LENGTH_BYTES))
        length = int.from_bytes(file.read(), "little")
        if not 0 < length <= min(end, _MAX_CHARACTERS):
            raise InputError(f"{path} is not a whole checkpoint of `outboard lattice generate`")
        begin = file.seek(end - length)
        return *_decoded(file.read(length), path), begin


def checkpointed(path: Path) -> ChainRecord | None:
    return on_first_rank(lambda: _trailer(path)[0] if path.is_file() else None)


def read_checkpoint(path: Path, like: Gauge) -> Gauge:
    """Its field, on the ranks and the device of `like`."""
    _, stored, length = on_first_rank(lambda: _trailer(path))
    try:
        file = cnfg.Export(path, disk.beginning(path, 16)[0], length)
        if file.size != like.size or digest(gauge := file.read(like.lattice, device=like.device)) != stored:
            raise InputError("its links are not those that were written")
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return gauge


def write_checkpoint(field: Path, gauge: Gauge, record: ChainRecord) -> None:
    text = _encoded(record, gauge)
    cnfg.write(checkpoint_path(field), gauge, text + len(text).to_bytes(_LENGTH_BYTES, "little"))


def write_result(field: Path, gauge: Gauge, record: ChainRecord) -> None:
    """The field and its record. Only then does the checkpoint go."""
    write_gauge(field, gauge)
    text = _encoded(record, gauge)

    def finish() -> None:
        files.write(disk.destination(record_path(field)), text)
        with files.explained("delete", checkpoint := checkpoint_path(field)):
            checkpoint.unlink(missing_ok=True)

    on_first_rank(finish)
