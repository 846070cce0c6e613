"""What a run tells its user, as text and as JSON."""

import itertools
import math
from dataclasses import asdict
from typing import Any

from outboard.neutron.output.writing import detector_line
from outboard.neutron.results import Monitor, Result, Station
from outboard.plumbing.tables import table

_MAX_UNMERGED = 60
_NOTABLE = 1.2  # a ratio of errors


def stations(result: Result) -> str:
    """Where each instance ran and why, and the rays that it lost. In a long instrument, like neighbours share a row."""
    runs: list[list[Station]] = [[station] for station in result.stations]
    if len(runs) > _MAX_UNMERGED:
        runs = [
            list(run)
            for _, run in itertools.groupby(result.stations, lambda s: (s.type, s.native, s.translated, s.reason))
        ]
    rows = [["Instance", "Type", "Ran on", "Rays in", "Lost", "Share", "Why"]]
    for run in runs:
        first, lost = run[0], sum(station.lost for station in run)
        name = first.name if len(run) == 1 else f"{first.name} to {run[-1].name} ({len(run)})"
        share = f"{lost / first.arrived:.1%}" if lost and first.arrived else ""
        where = result.device if first.native else "host C"
        rows.append(
            [
                name,
                first.type,
                where,
                f"{first.arrived:,}",
                f"{lost:,}",
                share,
                "translated from C" if first.translated else first.reason,
            ]
        )
    native = sum(station.native for station in result.stations)
    summary = f"{native} of {len(result.stations)} instances ran natively on {result.device}"
    summary += ", the rest as C on the host." if native < len(result.stations) else "."
    lines = [table(rows, (3, 4, 5)), summary]
    if result.host_cores > 1:
        lines.append(f"The C ran on {result.host_cores} cores.")
    if result.one_core:
        lines.append(f"{'Part of the' if result.host_cores > 1 else 'The'} C kept to one core: {result.one_core}.")
    return "\n".join([*lines, *(f"Data file: {path}" for path in result.data_files)])


def detectors(result: Result) -> str:
    """McStas's lines; then, where SPLIT makes them differ, McStas's errors beside ours."""
    lines = [detector_line(monitor) for monitor in result.data]
    rows = [
        [m.component, f"{m.I:g}", f"{m.ERR:g}", f"{m.mcstas_ERR:g}", f"{m.ERR / m.mcstas_ERR:.2f}"]
        for m in result.data
        if m.mcstas_ERR > 0 and m.ERR > _NOTABLE * m.mcstas_ERR
    ]
    if rows:
        lines += ["", "ERR counts the copies of a SPLIT ray as one. McStas's formula takes them for independent:"]
        lines += [table([["Monitor", "I", "ERR", "McStas's ERR", "Ratio"], *rows], (1, 2, 3, 4))]
    return "\n".join(lines)


def timing(result: Result) -> str:
    trace = result.seconds.get("trace", 0.0)
    rate = f", {result.rays / trace:.3g} a second" if trace else ""
    return (
        f"Traced {result.rays:,} rays in {trace:.3g} s{rate}, after {result.seconds.get('setup', 0.0):.3g} s of set-up."
    )


def finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _monitor(monitor: Monitor) -> dict[str, Any]:
    numbers = {"I": monitor.I, "ERR": monitor.ERR, "N": monitor.N, "honest_error": monitor.honest_error}
    numbers["mcstas_ERR"] = monitor.mcstas_ERR
    return {key: finite(value) for key, value in numbers.items()} | {"file": monitor.filename}


def summary(result: Result) -> dict[str, Any]:
    """`monitors` has each instance's first data set, and `data` has all of them."""
    return {
        "instrument": result.instrument,
        "device": result.device,
        "rays": result.rays,
        "seed": result.seed,
        "gravity": result.gravity,
        "interrupted": result.interrupted,
        "parameters": {name: finite(value) for name, value in result.parameters.items()},
        "data_files": list(result.data_files),
        "host_cores": result.host_cores,
        "one_core": result.one_core,
        "seconds": dict(result.seconds),
        "monitors": {name: _monitor(monitor) for name, monitor in result.monitors.items()},
        "data": [{"component": monitor.component} | _monitor(monitor) for monitor in result.data],
        "instances": [asdict(station) for station in result.stations],
    }
