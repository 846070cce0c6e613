"""The keys by which McStas describes a run and a data set, in text and in NeXus alike: made, and read."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

import outboard as ob
from outboard.neutron.results import Axis, Monitor, Numbers, Result

Keys = list[tuple[str, object]]
Value = float | int | str

INDEX, SCAN_TABLE, NEXUS = "mccode.sim", "mccode.dat", "mccode.h5"
# After a SPLIT, what McStas's formula gives: a key for the total, the start of each row of bins, and their NeXus field.
MCSTAS_TOTAL, MCSTAS_BINS, MCSTAS_ERRORS = "McStas_ERR", "# McStas_I_err ", "McStas_errors"
_KINDS = {float: "double", int: "int", str: "string"}


def one_line(value: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(value))


def numbers(*values: float, digits: int = 6) -> str:
    return " ".join(f"{value:.{digits}g}" for value in values)


def spelling(value: Value) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def of_instrument(result: Result, source: Path) -> Keys:
    declared = "".join(f" {name}({_KINDS.get(type(value), 'double')})" for name, value in result.parameters.items())
    return [
        ("Source", source),
        ("Parameters", declared),
        ("Trace_enabled", "no"),
        ("Default_main", "yes"),
        ("Embedded_runtime", "yes"),
    ]


def of_run(result: Result, folder: Path, source: Path) -> Keys:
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
        *(("Param", f"{name}={spelling(value)}") for name, value in result.parameters.items()),
    ]


def of_data(result: Result, monitor: Monitor, source: Path, digits: int = 6) -> Keys:
    """`digits` is the precision of the totals."""
    kind, statistics, signal, layout = _describe(monitor)
    honest: Keys = (
        [] if monitor.honest_error is None else [("Honest_ERR", numbers(monitor.honest_error, digits=digits))]
    )
    honest += [] if monitor.measured_error is None else [(MCSTAS_TOTAL, numbers(monitor.mcstas_ERR, digits=digits))]
    return [
        ("Date", f"{time.ctime()} ({int(time.time())})"),
        ("type", kind),
        ("Source", f"{result.instrument} ({source})"),
        ("component", monitor.component),
        ("position", numbers(*monitor.position)),
        ("title", monitor.title or monitor.component),
        ("Ncount", result.rays),
        ("filename", monitor.filename),
        ("statistics", statistics),
        ("signal", signal),
        ("values", numbers(monitor.I, monitor.ERR, monitor.N, digits=digits)),
        *honest,
        *layout,
    ]


def _describe(monitor: Monitor) -> tuple[str, str, str, Keys]:
    """The values of `type`, `statistics` and `signal`, and the keys that lay out the table."""
    if monitor.events is not None:
        count, columns = len(monitor.events), " ".join(monitor.columns)
        layout = _plane(("Li", "List of neutron events"), ("p", columns), "Signal per bin")
        layout += [("xylimits", numbers(1, count, 1, len(monitor.columns))), ("variables", columns)]
        return f"list({len(monitor.columns)}, {count})", "X0=0; dX=0; Y0=0; dY=0;", "Min=0; Max=0; Mean=0;", layout
    if not monitor.axes:
        return "array_0d", "None", "None", [("xylimits", "0 0 0 0 0 0"), ("variables", "I I_err N")]
    intensity, x = monitor.intensity, monitor.axes[0]
    signal = f"Min={intensity.min():g}; Max={intensity.max():g}; Mean={intensity.mean():g};"
    statistics = " ".join(
        f"{c}0={mean:g}; d{c}={width:g};" for c, (mean, width) in zip("XY", moments(monitor), strict=False)
    )
    if len(monitor.axes) == 1:
        layout = [("xvar", x.variable or "x"), ("yvar", "(I,I_err)"), ("xlabel", x.label or "x")]
        layout += [("ylabel", monitor.label or "Intensity"), ("xlimits", limits(x.low, x.high))]
        layout += [("variables", f"{x.variable or 'x'} I I_err N")]
        return f"array_1d({x.bins})", statistics, signal, layout
    y = monitor.axes[1]
    label = "Signal per bin" if monitor.label == "Intensity" else monitor.label
    layout = _plane((x.variable, x.label), (y.variable, y.label), label)
    layout += [("xylimits", limits(x.low, x.high, y.low, y.high)), ("variables", "I I_err N")]
    return f"array_2d({x.bins}, {y.bins})", statistics, signal, layout


def limits(*values: float) -> str:
    return numbers(*values, digits=10)


def _plane(x: tuple[str, str], y: tuple[str, str], label: str) -> Keys:
    return [
        ("xvar", x[0] or "x"),
        ("yvar", y[0] or "y"),
        ("xlabel", x[1] or "x"),
        ("ylabel", y[1] or "y"),
        ("zvar", "I"),
        ("zlabel", label),
    ]


def moments(monitor: Monitor) -> list[tuple[float, float]]:
    """The mean and the RMS width along each axis."""
    found, bins = [], monitor.intensity
    for axis, weights in zip(monitor.axes, (bins.sum(0), bins.sum(1)) if bins.ndim == 2 else (bins,), strict=False):
        mean = width = 0.0
        if total := weights.sum():
            mean = axis.centres @ weights / total
            width = max((axis.centres - mean) ** 2 @ weights / total, 0.0) ** 0.5
        found.append((mean, width))
    return found


def result(
    name: str, about: Mapping[str, str], run: Mapping[str, str], given: Mapping[str, str], read: Iterable[str]
) -> Result:
    """Without its data. `given` are its parameters, in any order, and `read` its data files."""
    kinds = dict(re.findall(r"(\w+)\((\w+)\)", about.get("Parameters", "")))
    return Result(
        instrument=name,
        device=run.get("Device", ""),
        rays=int(float(run["Ncount"])),
        seed=int(run["Seed"]),
        gravity=run["Gravitation"] == "yes",
        parameters={key: _typed(given[key], kinds.get(key)) for key in (*kinds, *given) if key in given},
        data=(),
        stations=(),
        interrupted=run.get("Interrupted") == "yes",
        data_files=tuple(read),
    )


def _typed(value: str, kind: str | None) -> float | int | str:
    """McStas writes NULL for a parameter that has no default."""
    if value == "NULL":
        return value
    return float(value) if kind == "double" else int(value) if kind == "int" else value


def sizes(keys: Mapping[str, str]) -> list[int]:
    return [int(n) for n in re.findall(r"[(, ](\d+)", keys["type"])]


def monitor(keys: Mapping[str, str]) -> Monitor:
    """With only its totals."""
    x, y, z = (float(word) for word in keys["position"].split())
    total = np.array([float(word) for word in keys["values"].split()])
    honest = float(keys["Honest_ERR"]) if "Honest_ERR" in keys else None
    total[1] = float(keys.get(MCSTAS_TOTAL, total[1]))
    names = keys["component"], keys["title"], keys.get("filename", "")
    made = Monitor(*names, (), *_sums(*total), position=(x, y, z), honest_error=honest)
    return replace(made, measured_error=np.array(made.ERR)) if MCSTAS_TOTAL in keys else made


def with_bins(
    totals: Monitor, keys: Mapping[str, str], intensity: Numbers, error: Numbers, count: Numbers, mcstas_error: Numbers
) -> Monitor:
    """`mcstas_error` counts only if the keys say that `error` was measured."""
    ends = [float(word) for word in keys.get("xlimits", keys.get("xylimits", "")).split()]
    axes = tuple(
        Axis(keys[f"{letter}var"], keys[f"{letter}label"], ends[2 * k], ends[2 * k + 1], bins)
        for k, (letter, bins) in enumerate(zip("xy", sizes(keys), strict=False))
    )
    if MCSTAS_TOTAL in keys:
        totals, error = replace(totals, measured_error=np.asarray(error)), mcstas_error.reshape(np.shape(error))
    rays, intensity, squares = _sums(intensity, error, count)
    label = keys.get(("", "ylabel", "zlabel")[len(axes)], totals.label)
    return replace(totals, axes=axes, rays=rays, intensity=intensity, squares=squares, label=label)


def _sums(intensity: Numbers, error: Numbers, rays: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """N, Σp and Σp², from the I, ERR and N that a file holds."""
    several = np.maximum(rays, 2)
    squares = np.where(rays > 1, error**2 * (several - 1) / several + (intensity / several) ** 2, intensity**2)
    return np.asarray(rays), np.asarray(intensity), squares
