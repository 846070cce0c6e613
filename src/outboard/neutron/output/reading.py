"""Reads an output folder, whether McStas wrote it or we did."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.neutron.results import Axis, Monitor, Numbers, Result
from outboard.plumbing import files

INDEX = "mccode.sim"
SCAN_TABLE = "mccode.dat"
# After a SPLIT, what McStas's formula gives: a key for the total, and the start of each row of bins.
MCSTAS_TOTAL, MCSTAS_BINS = "McStas_ERR", "# McStas_I_err "

_BLOCK = re.compile(r"^begin (\w+)(?:: *(.*?))? *$((?s:.*?))^end \1", re.MULTILINE)
_KEY = re.compile(r"^[# ]*(\w+): ?(.*)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Scan:
    """`values[point, variable]`; and for each data set its name, with I and ERR at each point."""

    variables: tuple[str, ...]
    values: Numbers
    curves: tuple[tuple[str, Numbers, Numbers], ...]


def _text(path: Path) -> str:
    with files.explained("read", path, "Name the output folder of a run."):
        return path.read_text(encoding="utf-8-sig", errors="replace")


def _keys(text: str) -> dict[str, str]:
    return {key: value.strip() for key, value in _KEY.findall(text)}


def _rows(text: str) -> Numbers:
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    return np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, 0))


def _damaged(path: Path, error: Exception) -> InputError:
    detail = f"it has no `{error.args[0]}`" if isinstance(error, KeyError) else str(error).rstrip(".")
    return InputError(f"{path} is damaged or not in McStas's text format: {detail}. Run the instrument again.")


def is_whole(folder: Path) -> bool:
    """Whether a run traced all its rays and wrote all its files here. It writes the index last."""
    return (folder / INDEX).is_file() and "Interrupted" not in _keys(_text(folder / INDEX))


def read_folder(folder: str | Path) -> Result:
    """The monitors of one run. A folder does not record stations or times, so those are empty."""
    index = Path(folder, INDEX)
    blocks = _BLOCK.findall(_text(index))
    try:
        named = {kind: (name, body) for kind, name, body in blocks}
        (name, about), run = named["instrument"], _keys(named["simulation"][1])
        kinds = dict(re.findall(r"(\w+)\((\w+)\)", _keys(about).get("Parameters", "")))
        given = re.findall(r"^ *Param: (\w+)=(.*)$", named["simulation"][1], re.MULTILINE)
        result = Result(
            instrument=name,
            device=run.get("Device", ""),
            rays=int(float(run["Ncount"])),
            seed=int(run["Seed"]),
            gravity=run["Gravitation"] == "yes",
            parameters={key: _typed(value, kinds.get(key)) for key, value in given},
            data=(),
            stations=(),
            interrupted=run.get("Interrupted") == "yes",
            data_files=tuple(re.findall(r"^ *Data_file: (.*)$", named["simulation"][1], re.MULTILINE)),
        )
    except (KeyError, ValueError, OverflowError) as error:
        raise _damaged(index, error) from None
    return replace(result, data=tuple(_monitor(index, _keys(body)) for kind, _, body in blocks if kind == "data"))


def _typed(value: str, kind: str | None) -> float | int | str:
    """McStas writes NULL for a parameter that has no default."""
    if value == "NULL":
        return value
    return float(value) if kind == "double" else int(value) if kind == "int" else value


def _monitor(index: Path, keys: Mapping[str, str]) -> Monitor:
    path = index
    try:
        kind, sizes = keys["type"].partition("(")[0], [int(n) for n in re.findall(r"[(, ](\d+)", keys["type"])]
        x, y, z = (float(word) for word in keys["position"].split())
        total = np.array([float(word) for word in keys["values"].split()])
        honest = float(keys["Honest_ERR"]) if "Honest_ERR" in keys else None
        total[1] = float(keys.get(MCSTAS_TOTAL, total[1]))
        names = keys["component"], keys["title"], keys.get("filename", "")
        monitor = Monitor(*names, (), *_sums(*total), position=(x, y, z), honest_error=honest)
        if MCSTAS_TOTAL in keys:
            monitor = replace(monitor, measured_error=np.array(monitor.ERR))
        if monitor.filename and (kind != "array_0d" or (index.parent / monitor.filename).is_file()):
            path = index.parent / Path(monitor.filename).name
            monitor = _with_table(monitor, kind, sizes, keys, _own_part(_text(path), monitor.component))
    except InputError:
        raise
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise _damaged(path, error) from None
    return monitor


def _own_part(text: str, component: str) -> str:
    """One file may hold the data sets of several monitors that name it."""
    parts = re.split(r"^# component: (\S*).*$", text, flags=re.MULTILINE)
    own = [body for name, body in zip(parts[1::2], parts[2::2], strict=True) if name == component]
    return own[-1] if own else text


def _with_table(monitor: Monitor, kind: str, sizes: list[int], keys: Mapping[str, str], text: str) -> Monitor:
    rows = _rows(text)
    if kind == "list":
        return replace(monitor, events=rows, columns=tuple(keys["variables"].split()))
    limits = [float(word) for word in keys.get("xlimits", keys.get("xylimits", "")).split()]
    axes = tuple(
        Axis(keys[f"{letter}var"], keys[f"{letter}label"], limits[2 * k], limits[2 * k + 1], bins)
        for k, (letter, bins) in enumerate(zip("xy", sizes, strict=False))
    )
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
    if MCSTAS_TOTAL in keys:
        monitor = replace(monitor, measured_error=np.asarray(error))
        error = _rows("\n".join(re.findall(f"^{MCSTAS_BINS}(.*)", text, re.MULTILINE))).reshape(np.shape(error))
    rays, intensity, squares = _sums(intensity, error, count)
    label = keys.get(("", "ylabel", "zlabel")[len(axes)], monitor.label)
    return replace(monitor, axes=axes, rays=rays, intensity=intensity, squares=squares, label=label)


def _sums(intensity: Numbers, error: Numbers, rays: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """N, Σp and Σp², from the I, ERR and N that a file holds."""
    several = np.maximum(rays, 2)
    squares = np.where(rays > 1, error**2 * (several - 1) / several + (intensity / several) ** 2, intensity**2)
    return np.asarray(rays), np.asarray(intensity), squares


def read_scan(folder: str | Path) -> Scan:
    path = Path(folder, SCAN_TABLE)
    text = _text(path)
    try:
        keys, rows = _keys(text), _rows(text)
        variables = tuple(keys["xvars"].replace(",", " ").split())
        names, first = re.findall(r"\((\w+)_I,", keys["yvars"]), len(variables)
        curves = tuple((name, rows[:, first + 2 * k], rows[:, first + 2 * k + 1]) for k, name in enumerate(names))
        return Scan(variables, rows[:, :first], curves)
    except (KeyError, ValueError, IndexError) as error:
        raise _damaged(path, error) from None
