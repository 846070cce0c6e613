"""Reads an output folder, whether McStas wrote it or we did."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.neutron.beam import events
from outboard.neutron.output import keys as described
from outboard.neutron.output.keys import INDEX, MCSTAS_BINS, NEXUS, SCAN_TABLE
from outboard.neutron.results import Monitor, Numbers, Result
from outboard.plumbing import files

_BLOCK = re.compile(r"^begin (\w+)(?:: *(.*?))? *$((?s:.*?))^end \1", re.MULTILINE)
_KEY = re.compile(r"^[# ]*(\w+): ?(.*)$", re.MULTILINE)
_OWNER = re.compile(r"\n# component: (\S*).*")
_TABLE = re.compile(r"^ *type: multiarray_1d(?s:.*?)^ *filename: (.*)", re.MULTILINE)
_PIECE = 2**22  # characters


@dataclass(frozen=True, eq=False)
class Scan:
    """`values[point, variable]`; and for each data set its name, with I and ERR at each point."""

    variables: tuple[str, ...]
    values: Numbers
    curves: tuple[tuple[str, Numbers, Numbers], ...]


def _pieces(path: Path) -> Iterator[str]:
    """Whole lines, some at a time."""
    with files.explained("read", path.absolute(), "Name the output folder of a run."):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            while piece := file.read(_PIECE) + file.readline():
                yield piece


def _text(path: Path) -> str:
    return "".join(_pieces(path))


def _keys(text: str) -> dict[str, str]:
    return {key: value.strip() for key, value in _KEY.findall(text)}


def _rows(text: str) -> Numbers:
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    return np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, 0))


def _damaged(path: Path, error: Exception) -> InputError:
    detail = f"it has no `{error.args[0]}`" if isinstance(error, KeyError) else str(error).rstrip(".")
    return InputError(f"{path} is damaged or not in McStas's text format: {detail}. Run the instrument again.")


def is_nexus(folder: Path) -> bool:
    return (folder / NEXUS).is_file() and not (folder / INDEX).is_file()


def scan_table(folder: Path) -> Path | None:
    """If the folder holds a scan. Its index names a table that `--optimise-file` has renamed."""
    if (folder / SCAN_TABLE).is_file():
        return folder / SCAN_TABLE
    named = _TABLE.search(_text(folder / INDEX)) if (folder / INDEX).is_file() else None
    return folder / Path(named[1]).name if named else None


def is_whole(folder: Path) -> bool:
    """Whether a run traced all its rays and wrote all its files here. It writes the index last."""
    if is_nexus(folder):
        return not read_folder(folder).interrupted
    return (folder / INDEX).is_file() and "Interrupted" not in _keys(_text(folder / INDEX))


def runs_in(folder: Path) -> list[Callable[[], Result]]:
    """What reads each run: there are several after `--append`, and in a NeXus scan."""
    if is_nexus(folder):
        from outboard.neutron.output import nexus_reading

        return [partial(nexus_reading.read, folder / NEXUS, name) for name in nexus_reading.entries(folder / NEXUS)]
    if _TABLE.search(index := _text(folder / INDEX)):
        raise InputError(f"{folder} holds a scan. Name one of its points, such as {folder / '0'}.")
    texts = re.split(r"^(?=begin instrument)", index, flags=re.MULTILINE)[1:] or [""]
    return [partial(_read_run, folder / INDEX, text, k - len(texts)) for k, text in enumerate(texts)]


def read_folder(folder: str | Path, entry: int | None = None) -> Result:
    """The monitors of one run. A folder does not record stations or times, so those are empty.

    Of several runs it reads the last, or the one that `entry` numbers from 1.
    """
    runs = runs_in(Path(folder))
    if entry is not None and entry not in range(1, len(runs) + 1):
        raise InputError(f"{folder} has no entry {entry}. Give a number from 1 to {len(runs)}.")
    return runs[-1 if entry is None else int(entry) - 1]()


def _read_run(index: Path, text: str, from_end: int) -> Result:
    blocks = _BLOCK.findall(text)
    try:
        named = {kind: (name, body) for kind, name, body in blocks}
        (name, about), (_, run) = named["instrument"], named["simulation"]
        given = dict(re.findall(r"^ *Param: (\w+)=(.*)$", run, re.MULTILINE))
        read = re.findall(r"^ *Data_file: (.*)$", run, re.MULTILINE)
        result = described.result(name, _keys(about), _keys(run), given, read)
    except (KeyError, ValueError, OverflowError) as error:
        raise _damaged(index, error) from None
    data = (_monitor(index, _keys(body), from_end) for kind, _, body in blocks if kind == "data")
    return replace(result, data=tuple(data))


def _monitor(index: Path, keys: Mapping[str, str], from_end: int) -> Monitor:
    path = index
    try:
        kind, monitor = keys["type"].partition("(")[0], described.monitor(keys)
        if monitor.filename and (kind != "array_0d" or (index.parent / monitor.filename).is_file()):
            path = index.parent / Path(monitor.filename).name
            pieces = _own_part(path, monitor.component, from_end)
            if kind == "list":
                return replace(monitor, events=_events(pieces), columns=tuple(keys["variables"].split()))
            monitor = _with_table(monitor, kind, keys, "".join(pieces))
    except InputError:
        raise
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise _damaged(path, error) from None
    return monitor


def _own_part(path: Path, component: str, from_end: int) -> Iterator[str]:
    """One file may hold the data sets of several monitors that name it, and of runs that McStas appended."""
    owners = [name for piece in _pieces(path) for name in _OWNER.findall(f"\n{piece}")]
    own, passed = [number for number, name in enumerate(owners, 1) if name == component], 0
    for piece in _pieces(path):
        bodies = _OWNER.split(f"\n{piece}")[::2]
        yield from (body for k, body in enumerate(bodies, passed) if not own or k == own[max(from_end, -len(own))])
        passed += len(bodies) - 1


def _events(pieces: Iterable[str]) -> Numbers:
    tables = (rows for piece in pieces if len(rows := _rows(piece)))
    first = next(tables, np.zeros((0, 0)))
    spool = events.Spool(first.shape[1])
    for rows in itertools.chain([first], tables):
        if rows.shape[1] != first.shape[1]:
            raise ValueError(f"its rows have {first.shape[1]} numbers, and then {rows.shape[1]}")
        spool.add(rows)
    return spool.table()


def _with_table(monitor: Monitor, kind: str, keys: Mapping[str, str], text: str) -> Monitor:
    rows = _rows(text)
    sizes = described.sizes(keys)
    if kind == "array_0d":
        tables = list(rows[-1])
        if len(tables) == 1:  # McStas writes only I for a histogram of one bin; the index has ERR and N
            return monitor
    elif kind == "array_1d":
        tables = list(rows.reshape(sizes[0], -1).T[1:])
    elif kind == "array_2d":
        tables = list(rows.reshape(-1, sizes[1], sizes[0]))
    else:
        raise ValueError(f"its type is {kind}")
    intensity, error, count = (*tables, np.zeros_like(tables[0]), np.zeros_like(tables[0]))[:3]
    plain = _rows("\n".join(re.findall(f"^{MCSTAS_BINS}(.*)", text, re.MULTILINE)))
    return described.with_bins(monitor, keys, intensity, error, count, plain)


def read_scan(folder: str | Path) -> Scan:
    path = scan_table(Path(folder)) or Path(folder, SCAN_TABLE)
    text = _text(path)
    try:
        keys, rows = _keys(text), _rows(text)
        variables = tuple(keys["xvars"].replace(",", " ").split())
        names, first = re.findall(r"\((\w+)_I,", keys["yvars"]), len(variables)
        curves = tuple((name, rows[:, first + 2 * k], rows[:, first + 2 * k + 1]) for k, name in enumerate(names))
        return Scan(variables, rows[:, :first], curves)
    except (KeyError, ValueError, IndexError) as error:
        raise _damaged(path, error) from None
