"""Writes mccode.h5 in McStas's layout: an entry for each run, with its instrument, parameters and data sets."""

import contextlib
import itertools
import math
import re
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import outboard as ob
from outboard.neutron.beam import events
from outboard.neutron.output import keys
from outboard.neutron.output.keys import MCSTAS_ERRORS, NEXUS, Keys
from outboard.neutron.output.nexus_reading import entry_names, opened
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Axis, Monitor, Numbers, Result
from outboard.plumbing import files, hdf5

_PROGRAM = f"outboard {ob.__version__}"
_C_TYPES = {"double": "MCNUM", "string": "char*", "vector": "MCNUM*"}
_SHAPE = ("radius", "height", "xmin", "xmax", "ymin", "ymax", "zmin", "zmax", "Shape identifier", "Shape string")
_MOST_PIXELS = 2**26


def write(
    result: Result, folder: Path, source: Path, parts: Sequence[PlacedInstance] = (), idf: str = "", number: int = 1
) -> None:
    """Writes the entry of this `number`. A file that is there keeps its other entries."""
    with _new_file(folder / NEXUS, result.instrument) as file:
        if (folder / NEXUS).exists():
            with opened(folder / NEXUS) as old:
                others = [name for name in old if name != f"entry{number}"]
                _copy(old, others, file, others)
        _write_entry(_group(file, f"entry{number}", "NXentry"), result, folder, source, parts, idf)


def join(folder: Path, instrument: str, points: Iterable[Path]) -> None:
    """Makes one file of the entries in these folders."""
    with _new_file(folder / NEXUS, instrument) as file:
        for number, point in enumerate(points, 1):
            with opened(point / NEXUS) as old:
                _copy(old, entry_names(old)[-1:], file, [f"entry{number}"])


def _copy(old: h5py.File, names: Sequence[str], file: h5py.File, new_names: Sequence[str]) -> None:
    for name, new in zip(names, new_names, strict=True):
        file.copy(old[name], new)
        for data in file[new]["data"].values() if new != name else ():
            _set(data, [("target", data.attrs["target"].decode().replace(name, new, 1))])


@contextlib.contextmanager
def _new_file(path: Path, instrument: str) -> Iterator[h5py.File]:
    about: Keys = [("creator", f"{instrument} generated with {_PROGRAM}"), ("file_name", path)]
    about += [("file_time", time.strftime("%Y-%m-%dT%H:%M:%S%z")), ("HDF5_Version", h5py.version.hdf5_version)]
    with files.explained("write", path), files.replacing(path) as draft, hdf5.writing(draft, track_order=True) as file:
        _set(file, about)
        yield file


def _bytes(value: object) -> np.bytes_:
    """NeXus's own library, which Mantid uses, reads only strings of fixed length."""
    return np.bytes_(str(value).encode(errors="replace"))


def _set(item: Any, attributes: Iterable[tuple[str, object]]) -> None:
    for name, value in attributes:
        item.attrs[name] = value if isinstance(value, np.int32) else _bytes(value)


def _group(parent: Any, name: str, kind: str, attributes: Iterable[tuple[str, object]] = ()) -> Any:
    """Only a group that keeps its order can have an attribute of over 64 KiB."""
    group = parent.create_group(name, track_order=True)
    _set(group, [("NX_class", kind), *attributes])
    return group


def _field(parent: Any, name: str, value: str | Numbers, attributes: Iterable[tuple[str, object]] = ()) -> Any:
    _set(made := parent.create_dataset(name, data=[_bytes(value)] if isinstance(value, str) else value), attributes)
    return made


def _free(wanted: str, taken: Container[str]) -> str:
    """McStas's spelling of a name, numbered if it is taken."""
    stem = re.sub(r"\W", "_", re.sub(r"^\W|^$", "m", wanted, flags=re.ASCII), flags=re.ASCII)
    return next(name for k in itertools.count() if (name := f"{stem}_{k}" if k else stem) not in taken)


def _write_entry(
    entry: Any, result: Result, folder: Path, source: Path, parts: Sequence[PlacedInstance], idf: str
) -> None:
    name, seconds = result.instrument, sum(result.seconds.values())
    _set(entry, [("instrument", name), ("program_name", _PROGRAM), ("simulation", folder / "mccode")])
    _field(entry, "program_name", _PROGRAM)
    _field(entry, "title", f"{name}, simulated into {folder / 'mccode'}")
    _field(entry, "start_time", time.ctime(time.time() - seconds))
    _field(entry, "end_time", time.ctime())
    _field(entry, "duration", str(math.ceil(seconds)))
    _write_simulation(entry, result, folder, source)
    instrument = _group(entry, "instrument", "NXinstrument", [("name", name), *keys.of_instrument(result, source)])
    _field(instrument, "name", name)
    _field(instrument, "instrument_source", f"{name} mcstas neutron Monte Carlo simulation")
    text = b""
    with contextlib.suppress(OSError):  # the results are whole without it
        text = source.read_bytes()
    about: Keys = [("file_name", source), ("file_size", len(text)), ("MCCODE_STRING", _PROGRAM)]
    _set(instrument.create_dataset("description", data=[np.bytes_(text)]), about)
    if idf:
        note = _group(instrument, "instrument_xml", "NXnote")
        for key, value in (("data", idf), ("description", f"Mantid's definition of {name}"), ("type", "text/xml")):
            _field(note, key, value)
    components = _group(instrument, "components", "NXdata", [("description", f"The instances of {name}")])
    owners, settings = {}, dict[tuple[str, ...], Any]()
    for part in parts:
        owners[part.instance.name] = _write_part(components, part, settings)
    options = {part.instance.name: part.settings["options"].value for part in parts if "options" in part.settings}
    links = _group(entry, "data", "NXdetector")
    for monitor in result.data:
        if monitor.component not in owners:
            owners[monitor.component] = _group(components, _free(f"{len(owners):04}_{monitor.component}", ()), "NXdata")
        data = _group(_output(owners[monitor.component]), _free(monitor.filename, links), "NXdata")
        _set(data, keys.of_data(result, monitor, source, digits=17))
        _set(data, [("options", options.get(monitor.component) or "None"), ("target", data.name)])
        _write_data(data, monitor)
        links[data.name.rpartition("/")[2]] = data


def _write_simulation(entry: Any, result: Result, folder: Path, source: Path) -> None:
    about = [pair for pair in keys.of_run(result, folder, source) if pair[0] not in ("Param", "Data_file")]
    about += [("name", folder / "mccode"), ("Format", "NeXus"), ("program", _PROGRAM)]
    simulation = _group(entry, "simulation", "NXnote", about)
    _field(simulation, "name", "mccode")
    if result.data_files:
        _field(simulation, "Data_files", "\n".join(result.data_files))
    values = [(name, keys.spelling(value)) for name, value in result.parameters.items()]
    parameters = _group(simulation, "Param", "NXparameters", values)
    for name, value in values:
        _field(parameters, name, value)


def _output(owner: Any) -> Any:
    return owner["output"] if "output" in owner else _group(owner, "output", "NXdetector")


def _write_part(components: Any, part: PlacedInstance, settings: dict[tuple[str, ...], Any]) -> Any:
    """Parameters that say the same are one group with many names: most have their defaults, and groups are slow."""
    group = _group(components, f"{part.instance.index:04}_{part.instance.name}", "NXdata")
    _field(group, "Position", part.position)
    _field(group, "Rotation", part.rotation)
    _field(group, "Component_type", part.instance.type)
    parameters = _group(group, "parameters", "NXdata") if part.settings else group
    for name, each in part.settings.items():
        if (said := (_C_TYPES.get(each.kind, each.kind), each.default, each.value)) in settings:
            parameters.id.links.create_hard(name.encode(), settings[said], b".")
        else:
            settings[said] = _group(parameters, name, "NXnote", zip(("type", "default", "value"), said, strict=True)).id
    for shape in part.notes.get("MONITOR_SHAPE", ()):
        options = part.settings["options"].value if "options" in part.settings else ""
        _group(group, "Geometry", "NXdata", [*zip(_SHAPE, shape, strict=False), ("Option string", options)])
        _write_pixels(group, part)
    return group


def _write_pixels(group: Any, part: PlacedInstance) -> None:
    """The numbers of a Monitor_nD's pixels. As in McStas they count up in storage order, whatever the axes."""
    columns = [Axis(v, label, float(a), float(b), int(n)) for v, label, a, b, n in part.notes.get("MONITOR_AXIS", ())]
    if (at := next((k for k, axis in enumerate(columns) if axis.variable == "id"), None)) is None:
        return
    axes = [axis for axis in columns[:at] if axis.bins > 1]
    faces = len(part.notes.get("MANTID_PIXEL", ()))
    axes = [Axis("OFF", "OFF pixel index", 1, faces, faces)] if faces else axes
    shape = [axis.bins for axis in axes]
    if not axes or math.prod(shape) > _MOST_PIXELS:
        return
    about: Keys = [("component", part.instance.name), ("filename", "BINS"), ("signal", "Pixel index")]
    for letter, axis in zip("xyz", axes, strict=False):
        about += [(f"{letter}var", axis.variable), (f"{letter}label", axis.label)]
    about += [("xylimits", keys.limits(*(end for axis in axes for end in (axis.low, axis.high))))]
    bins = _group(_output(group), "BINS", "NXdata", about)
    numbers = columns[at].low + np.arange(math.prod(shape), dtype=float).reshape(shape)
    _field(bins, "pixels", numbers, [("long_name", "pixels")])
    _write_axes(bins, axes)


def _write_data(data: Any, monitor: Monitor) -> None:
    signal: Keys = [("signal", np.int32(1)), ("short_name", monitor.filename)]
    if (table := monitor.events) is not None:
        _set(data, [("type", f"list{table.shape}"), ("dataset columns", " ".join(monitor.columns) + " ")])
        stored = data.create_dataset("events", table.shape, float)
        _set(stored, [*signal, ("long_name", f"events '{monitor.title}'")])
        for rows, piece in zip(events.slices(table.shape), events.pieces(table), strict=True):
            stored[rows] = piece
    elif monitor.axes:
        tables = {"data": monitor.intensity, "errors": monitor.error, "ncount": monitor.rays}
        tables |= {} if monitor.measured_error is None else {MCSTAS_ERRORS: monitor.mcstas_error}
        for name, bins in tables.items():
            _field(data, name, bins.T, [*signal * (name == "data"), ("long_name", f"{name} '{monitor.title}'")])
        first, *_ = axes = _write_axes(data, monitor.axes)
        _set(data["data"], [("axes", ":".join(axis.name.rpartition("/")[2] for axis in axes))])
        sought = re.sub("[^a-zA-Z]", "_", keys.one_line(monitor.axes[0].label or "x"))
        if len(monitor.axes) == 1 and sought not in data:  # McStasScript's spelling, which has no digits
            data[sought] = first


def _write_axes(data: Any, axes: Sequence[Axis]) -> list[Any]:
    made = []
    for number, axis in enumerate(axes, 1):
        about: Keys = [("axis", np.int32(number)), ("primary", np.int32(1)), ("long_name", axis.label)]
        about += [("short_name", axis.variable), ("units", axis.variable)]
        made.append(_field(data, _free(axis.label, data), axis.centres, about))
    return made
