"""Writes McStas's text formats: mccode.sim, a file for each data set, and a scan's mccode.dat."""

import itertools
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

import outboard as ob
from outboard.neutron.output.digits import spelt
from outboard.neutron.output.keys import (
    INDEX,
    MCSTAS_BINS,
    NEXUS,
    SCAN_TABLE,
    Keys,
    Value,
    limits,
    numbers,
    of_data,
    of_instrument,
    of_run,
    one_line,
    spelling,
)
from outboard.neutron.results import Monitor, Result
from outboard.plumbing import files

_MAX_NAME = 200


def detector_line(monitor: Monitor) -> str:
    name = monitor.component
    if monitor.events is not None:
        return f'Events:   "{monitor.filename}"'
    return f'Detector: {name}_I={monitor.I:g} {name}_ERR={monitor.ERR:g} {name}_N={monitor.N:g} "{monitor.filename}"'


def with_file_names(result: Result, taken: Iterable[str] = ()) -> Result:
    """Gives each data set a file inside the folder, under a name that mcplot can read. Only event lists share one."""
    used = {name.lower() for name in (INDEX, SCAN_TABLE, NEXUS, *taken)}
    data, lists = [], dict[str, str]()
    for monitor in result.data:
        if monitor.events is not None and monitor.filename in lists:
            data.append(replace(monitor, filename=lists[monitor.filename]))
            continue
        wanted = re.sub(r"[^\w.,+-]", "_", monitor.filename, flags=re.ASCII).lstrip(".") or monitor.component
        stem, _, extension = wanted[:_MAX_NAME].partition(".")
        suffixes = itertools.chain([""], (f"_{k}" for k in itertools.count(1)))
        names = (f"{stem}{suffix}.{extension or 'dat'}" for suffix in suffixes)
        name = next(name for name in names if name.lower() not in used)
        used.add(name.lower())
        if monitor.events is not None and monitor.filename:
            lists[monitor.filename] = name
        data.append(replace(monitor, filename=name))
    return replace(result, data=tuple(data))


def write_folder(result: Result, folder: Path, source: Path, own: set[str] | None = None, earlier: str = "") -> None:
    """Writes into `folder`, replacing only the files in `own`, which gains those written.

    `earlier` is the index of the runs that are there already, which this one follows.
    """
    own = set() if own is None else own
    result = with_file_names(result, (path.name for path in folder.iterdir() if path.name not in own))
    run = of_run(result, folder, source)
    blocks = [
        _about(result, folder, source),
        _block("simulation", str(folder), [("Format", "McCode with text headers"), *run]),
    ]
    by_file: dict[str, list[tuple[Monitor, Keys]]] = {}
    for monitor in result.data:
        keys = of_data(result, monitor, source)
        blocks.append(_block("data", "", keys))
        by_file.setdefault(monitor.filename, []).append((monitor, keys))
    for name, parts in by_file.items():
        with files.text_file(folder / name, overwrite=name in own) as file:
            for monitor, keys in parts:
                form = "McCode with text headers" if monitor.events is None else "McCode list with text headers"
                file.write(_lines("# ", [("Format", form), *run, *keys]))
                _write_tables(file, monitor)
        own.add(name)
    _write_index(folder, result.instrument, blocks, INDEX in own or bool(earlier), earlier)
    own.add(INDEX)


def _about(result: Result, folder: Path, source: Path) -> str:
    return _block("instrument", result.instrument, [("File", folder / "mccode"), *of_instrument(result, source)])


def _write_index(folder: Path, instrument: str, blocks: list[str], overwrite: bool, earlier: str = "") -> None:
    with files.text_file(folder / INDEX, overwrite=overwrite) as file:
        file.write(earlier and f"{earlier}\n")
        file.write(f"mcstas simulation description file for {instrument}.\n")
        file.write(f"Date:    {time.ctime()}\nProgram: outboard {ob.__version__}\n\n" + "\n".join(blocks))


def _lines(prefix: str, keys: Keys) -> str:
    return "".join(f"{prefix}{key}: {one_line(value)}\n" for key, value in keys)


def _block(kind: str, name: str, keys: Keys) -> str:
    return f"begin {kind}{name and ': '}{one_line(name)}\n{_lines('  ', keys)}end {kind}\n"


def _write_tables(file: TextIO, monitor: Monitor) -> None:
    tag = f"[{monitor.component}/{monitor.filename}]"
    if monitor.events is not None:
        tables = {f"# Data {tag} I:\n": monitor.events}
    elif len(monitor.axes) == 2:
        tables = {
            f"# Data {tag} I:\n": monitor.intensity,
            f"# Errors {tag} I_err:\n": monitor.error,
            f"# Events {tag} N:\n": monitor.rays,
        }
    else:
        centres = [axis.centres for axis in monitor.axes]
        tables = {"": np.column_stack([*centres, monitor.intensity, monitor.error, monitor.rays])}
    for heading, table in tables.items():
        file.write(heading)
        file.writelines(spelt(table))
    if monitor.measured_error is not None and monitor.events is None:  # as comments, which other readers pass over
        file.writelines(spelt(np.atleast_2d(monitor.mcstas_error), MCSTAS_BINS))


def write_scan(
    points: Sequence[Mapping[str, Value]],
    results: Sequence[Result],
    folder: Path,
    source: Path,
    table: str = SCAN_TABLE,
    has_index: bool = True,
) -> None:
    """Writes a row for each result: the scanned values of its point, then I and ERR of each data set.

    A string is written as its position among that parameter's values, since plotters need numbers. The table
    and its index replace those of the scan's earlier points.
    """
    points, variables = points[: len(results)], list(points[0])
    columns = {name: [point[name] for point in points] for name in variables}
    places = {name: {value: k for k, value in enumerate(dict.fromkeys(column))} for name, column in columns.items()}
    numeric = [
        [places[name][value] if isinstance(value, str) else value for value in columns[name]] for name in columns
    ]
    totals = [_totals(result) for result in results]
    sets = list(dict.fromkeys(key for found in totals for key in found))
    scanned, first = ", ".join(variables), results[0]
    run: Keys = [("Date", time.ctime()), ("Ncount", first.rays), ("Numpoints", len(results))]
    run += [("Param", ", ".join(f"{name} = {spelling(value)}" for name, value in first.parameters.items()))]
    keys: Keys = [
        ("type", f"multiarray_1d({len(results)})"),
        ("title", f"Scan of {scanned}"),
        ("xlabel", f"'{scanned}'"),
        ("ylabel", "'Intensity'"),
        ("xvars", scanned),
        ("yvars", " ".join(f"({name}_I,{name}_ERR)" for name, _ in sets)),
        ("xlimits", limits(min(numeric[0]), max(numeric[0])).replace("e+", "e")),
        ("filename", table),
        ("variables", " ".join([*variables, *(f"{name}_I {name}_ERR" for name, _ in sets)])),
    ]
    with files.text_file(folder / table) as file:
        file.write(_lines("# ", [("Instrument-source", f"'{source}'"), *run, *keys]))
        for *values, found in zip(*numeric, totals, strict=True):
            file.write(" ".join([*map(spelling, values), *(found.get(key, "0 0") for key in sets)]) + "\n")
    if has_index:
        blocks = [_about(first, folder, source), _block("simulation", "", run), _block("data", "", keys)]
        _write_index(folder, first.instrument, blocks, overwrite=True)


def _totals(result: Result) -> dict[tuple[str, int], str]:
    """I and ERR, by the instance's name and the number of the data set among that instance's."""
    found: dict[tuple[str, int], str] = {}
    for monitor in result.data:
        number = next(k for k in itertools.count() if (monitor.component, k) not in found)
        found[monitor.component, number] = numbers(monitor.I, monitor.ERR)
    return found
