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
from outboard.neutron.output.reading import INDEX, MCSTAS_BINS, MCSTAS_TOTAL, SCAN_TABLE
from outboard.neutron.results import Monitor, Numbers, Result
from outboard.plumbing import files

Keys = list[tuple[str, object]]
Value = float | int | str

_KINDS = {float: "double", int: "int", str: "string"}
_MAX_NAME = 200


def detector_line(monitor: Monitor) -> str:
    name = monitor.component
    if monitor.events is not None:
        return f'Events:   "{monitor.filename}"'
    return f'Detector: {name}_I={monitor.I:g} {name}_ERR={monitor.ERR:g} {name}_N={monitor.N:g} "{monitor.filename}"'


def with_file_names(result: Result, taken: Iterable[str] = ()) -> Result:
    """Gives each data set a file inside the folder, under a name that mcplot can read. Only event lists share one."""
    used = {name.lower() for name in (INDEX, SCAN_TABLE, *taken)}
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


def write_folder(result: Result, folder: Path, source: Path) -> None:
    """Writes into `folder`, replacing no file there."""
    result = with_file_names(result, (path.name for path in folder.iterdir()))
    run = _run_keys(result, folder, source)
    blocks = [
        _block("instrument", result.instrument, _instrument_keys(result, folder, source)),
        _block("simulation", str(folder), [("Format", "McCode with text headers"), *run]),
    ]
    by_file: dict[str, list[tuple[Monitor, Keys]]] = {}
    for monitor in result.data:
        keys = _data_keys(result, monitor, source)
        blocks.append(_block("data", "", keys))
        by_file.setdefault(monitor.filename, []).append((monitor, keys))
    for name, parts in by_file.items():
        with files.text_file(folder / name, overwrite=False) as file:
            for monitor, keys in parts:
                form = "McCode with text headers" if monitor.events is None else "McCode list with text headers"
                file.write(_lines("# ", [("Format", form), *run, *keys]))
                _write_tables(file, monitor)
    _write_index(folder, result.instrument, blocks, overwrite=False)


def _write_index(folder: Path, instrument: str, blocks: list[str], overwrite: bool) -> None:
    with files.text_file(folder / INDEX, overwrite=overwrite) as file:
        file.write(f"mcstas simulation description file for {instrument}.\n")
        file.write(f"Date:    {time.ctime()}\nProgram: outboard {ob.__version__}\n\n" + "\n".join(blocks))


def _one_line(value: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(value))


def _lines(prefix: str, keys: Keys) -> str:
    return "".join(f"{prefix}{key}: {_one_line(value)}\n" for key, value in keys)


def _block(kind: str, name: str, keys: Keys) -> str:
    return f"begin {kind}{name and ': '}{_one_line(name)}\n{_lines('  ', keys)}end {kind}\n"


def _numbers(*values: float) -> str:
    return " ".join(f"{value:g}" for value in values)


def _value(value: Value) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _instrument_keys(result: Result, folder: Path, source: Path) -> Keys:
    declared = "".join(f" {name}({_KINDS.get(type(value), 'double')})" for name, value in result.parameters.items())
    return [
        ("File", folder / "mccode"),
        ("Source", source),
        ("Parameters", declared),
        ("Trace_enabled", "no"),
        ("Default_main", "yes"),
        ("Embedded_runtime", "yes"),
    ]


def _run_keys(result: Result, folder: Path, source: Path) -> Keys:
    return [
        ("URL", "http://www.mccode.org"),
        ("Creator", f"outboard {ob.__version__}"),
        ("Instrument", source),
        ("Ncount", result.rays),
        ("Trace", "no"),
        ("Gravitation", "yes" if result.gravity else "no"),
        ("Seed", result.seed),
        ("Device", result.device),
        ("Directory", folder),
        *([("Interrupted", "yes")] if result.interrupted else []),
        *(("Data_file", path) for path in result.data_files),
        *(("Param", f"{name}={_value(value)}") for name, value in result.parameters.items()),
    ]


def _data_keys(result: Result, monitor: Monitor, source: Path) -> Keys:
    kind, statistics, signal, layout = _describe(monitor)
    honest: Keys = [] if monitor.honest_error is None else [("Honest_ERR", _numbers(monitor.honest_error))]
    honest += [] if monitor.measured_error is None else [(MCSTAS_TOTAL, _numbers(monitor.mcstas_ERR))]
    return [
        ("Date", f"{time.ctime()} ({int(time.time())})"),
        ("type", kind),
        ("Source", f"{result.instrument} ({source})"),
        ("component", monitor.component),
        ("position", _numbers(*monitor.position)),
        ("title", monitor.title or monitor.component),
        ("Ncount", result.rays),
        ("filename", monitor.filename),
        ("statistics", statistics),
        ("signal", signal),
        ("values", _numbers(monitor.I, monitor.ERR, monitor.N)),
        *honest,
        *layout,
    ]


def _describe(monitor: Monitor) -> tuple[str, str, str, Keys]:
    """The values of `type`, `statistics` and `signal`, and the keys that lay out the table."""
    if monitor.events is not None:
        count, columns = len(monitor.events), " ".join(monitor.columns)
        layout = _plane(("Li", "List of neutron events"), ("p", columns), "Signal per bin")
        layout += [("xylimits", _numbers(1, count, 1, len(monitor.columns))), ("variables", columns)]
        return f"list({len(monitor.columns)}, {count})", "X0=0; dX=0; Y0=0; dY=0;", "Min=0; Max=0; Mean=0;", layout
    if not monitor.axes:
        return "array_0d", "None", "None", [("xylimits", "0 0 0 0 0 0"), ("variables", "I I_err N")]
    intensity, x = monitor.intensity, monitor.axes[0]
    signal = f"Min={intensity.min():g}; Max={intensity.max():g}; Mean={intensity.mean():g};"
    if len(monitor.axes) == 1:
        layout = [("xvar", x.variable or "x"), ("yvar", "(I,I_err)"), ("xlabel", x.label or "x")]
        layout += [("ylabel", monitor.label or "Intensity"), ("xlimits", _limits(x.low, x.high))]
        layout += [("variables", f"{x.variable or 'x'} I I_err N")]
        return f"array_1d({x.bins})", _moments("X", x.centres, intensity), signal, layout
    y = monitor.axes[1]
    label = "Signal per bin" if monitor.label == "Intensity" else monitor.label
    layout = _plane((x.variable, x.label), (y.variable, y.label), label)
    layout += [("xylimits", _limits(x.low, x.high, y.low, y.high)), ("variables", "I I_err N")]
    statistics = f"{_moments('X', x.centres, intensity.sum(0))} {_moments('Y', y.centres, intensity.sum(1))}"
    return f"array_2d({x.bins}, {y.bins})", statistics, signal, layout


def _limits(*values: float) -> str:
    return " ".join(f"{value:.10g}" for value in values)


def _plane(x: tuple[str, str], y: tuple[str, str], label: str) -> Keys:
    return [
        ("xvar", x[0] or "x"),
        ("yvar", y[0] or "y"),
        ("xlabel", x[1] or "x"),
        ("ylabel", y[1] or "y"),
        ("zvar", "I"),
        ("zlabel", label),
    ]


def _moments(letter: str, centres: Numbers, weights: Numbers) -> str:
    mean = width = 0.0
    if total := weights.sum():
        mean = centres @ weights / total
        width = max((centres - mean) ** 2 @ weights / total, 0.0) ** 0.5
    return f"{letter}0={mean:g}; d{letter}={width:g};"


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
        _write_rows(file, "", table)
    if monitor.measured_error is not None and monitor.events is None:  # as comments, which other readers pass over
        _write_rows(file, MCSTAS_BINS, np.atleast_2d(monitor.mcstas_error))


def _write_rows(file: TextIO, prefix: str, table: Numbers) -> None:
    row = prefix + "%.10g " * table.shape[1] + "\n"
    file.writelines(row % tuple(numbers.tolist()) for numbers in table)


def write_scan(
    points: Sequence[Mapping[str, Value]],
    results: Sequence[Result],
    folder: Path,
    source: Path,
    table: str = SCAN_TABLE,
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
    run += [("Param", ", ".join(f"{name} = {_value(value)}" for name, value in first.parameters.items()))]
    keys: Keys = [
        ("type", f"multiarray_1d({len(results)})"),
        ("title", f"Scan of {scanned}"),
        ("xlabel", f"'{scanned}'"),
        ("ylabel", "'Intensity'"),
        ("xvars", scanned),
        ("yvars", " ".join(f"({name}_I,{name}_ERR)" for name, _ in sets)),
        ("xlimits", _limits(min(numeric[0]), max(numeric[0])).replace("e+", "e")),
        ("filename", table),
        ("variables", " ".join([*variables, *(f"{name}_I {name}_ERR" for name, _ in sets)])),
    ]
    with files.text_file(folder / table) as file:
        file.write(_lines("# ", [("Instrument-source", f"'{source}'"), *run, *keys]))
        for *values, found in zip(*numeric, totals, strict=True):
            file.write(" ".join([*map(_value, values), *(found.get(key, "0 0") for key in sets)]) + "\n")
    about = _block("instrument", first.instrument, _instrument_keys(first, folder, source))
    blocks = [about, _block("simulation", "", run), _block("data", "", keys)]
    _write_index(folder, first.instrument, blocks, overwrite=True)


def _totals(result: Result) -> dict[tuple[str, int], str]:
    """I and ERR, by the instance's name and the number of the data set among that instance's."""
    found: dict[tuple[str, int], str] = {}
    for monitor in result.data:
        number = next(k for k in itertools.count() if (monitor.component, k) not in found)
        found[monitor.component, number] = _numbers(monitor.I, monitor.ERR)
    return found
