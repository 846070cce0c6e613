"""Mantid's Instrument Definition File: the source, the sample, and where each detector pixel is.

As for McStas, the instrument names them `sourceMantid`, `sampleMantid` and `nD_Mantid_1`, `nD_Mantid_2` and so on, and
each detector is a Monitor_nD with the option `mantid`. Positions are from the sample.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from outboard.errors import InputError
from outboard.neutron.parse.model import ParsedInstrument
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Numbers

_DEPTH = 1e-4  # of a pixel, in metres
_ADVICE = "or leave out --IDF"


def definition(instrument: ParsedInstrument, parts: Sequence[PlacedInstance]) -> str:
    named = {part.instance.name: part for part in parts}
    for name, role in (("sourceMantid", "source"), ("sampleMantid", "sample")):
        if name not in named:
            raise InputError(f"{instrument.path}: Mantid needs to know the {role}. Name it `{name}`, {_ADVICE}.")
    detectors = [part for part in parts if part.notes.keys() & _DETECTORS.keys()]
    detectors = [part for part in detectors if "nD_Mantid" in part.instance.name] or detectors
    if not detectors:
        raise InputError(
            f"{instrument.path}: there is no detector for Mantid. Add a square, banana or OFF Monitor_nD with options "
            f'such as "mantid square x bins=128 y bins=128, neutron pixel min=0 t, list all neutrons", {_ADVICE}.'
        )
    dates = {"valid-from": "1900-01-31 23:59:59", "last-modified": time.strftime("%Y-%m-%d %H:%M:%S")}
    root = Element("instrument", {"name": instrument.name, "valid-to": "2100-01-31 23:59:59", **dates})
    defaults = _add(root, "defaults")
    _add(defaults, "length", unit="meter")
    _add(defaults, "angle", unit="degree")
    frame = _add(defaults, "reference-frame")
    _add(frame, "along-beam", axis="z")
    _add(frame, "pointing-up", axis="y")
    _add(frame, "handedness", val="right")
    origin, taken = named["sampleMantid"].position, list[tuple[range, PlacedInstance]]()
    for name, role in (("sourceMantid", "Source"), ("sampleMantid", "SamplePos")):
        _point(_add(root, "component", type=f"{name}-type", name=name), "location", named[name].position - origin)
        _add(root, "type", name=f"{name}-type", is_=role)
    for part in detectors:
        name, (note,) = part.instance.name, part.notes.keys() & _DETECTORS.keys()
        placed = _add(root, "component", type=f"{name}-type", name=name)
        _locate(placed, part, origin)
        pixels = _DETECTORS[note](root, placed, name, [list(map(float, fields)) for fields in part.notes[note]])
        for others, other in taken:
            if max(others.start, pixels.start) < min(others.stop, pixels.stop):
                cause = f"{name}'s pixels, {pixels.start} to {pixels[-1]}, share numbers with {other.instance.name}'s"
                free = max(each.stop for each, _ in taken)
                raise InputError(f"{part.instance.place}: {cause}. Give it `pixel min={free}`, {_ADVICE}.")
        taken.append((pixels, part))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode")


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    texts = {key: value if isinstance(value, str) else f"{value:.12g}" for key, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, {key.rstrip("_").replace("_", "-"): text for key, text in texts.items()})


def _point(parent: Element, tag: str, point: Iterable[float], **more: str | float) -> Element:
    return _add(parent, tag, **dict(zip("xyz", point, strict=True)), **more)


def _locate(placed: Element, part: PlacedInstance, origin: Numbers) -> None:
    turn = Rotation.from_matrix(part.rotation.T).as_rotvec(degrees=True)
    x, y, z = turn / angle if (angle := float(np.linalg.norm(turn))) else (0, 1, 0)
    _point(placed, "location", part.position - origin, rot=angle, axis_x=x, axis_y=y, axis_z=z)


def _pixel(root: Element, name: str, width: float, height: float) -> None:
    pixel = _add(root, "type", name=f"{name}-pixel", is_="detector")
    shape, (x, y, z) = _add(pixel, "cuboid", id="shape"), (width / 2, height / 2, _DEPTH / 2)
    _point(shape, "left-front-bottom-point", (x, -y, -z))
    _point(shape, "left-front-top-point", (x, y, -z))
    _point(shape, "left-back-bottom-point", (x, -y, z))
    _point(shape, "right-front-bottom-point", (-x, -y, -z))
    _add(pixel, "algebra", val="shape")


def _numbered(root: Element, placed: Element, name: str, first: float, count: float) -> range:
    placed.set("idlist", f"{name}-list")
    _add(_add(root, "idlist", idname=f"{name}-list"), "id", start=first, end=first + count - 1)
    return range(int(first), int(first + count))


def _rectangle(root: Element, placed: Element, name: str, notes: list[list[float]]) -> range:
    left, right, bottom, top, columns, rows, first = notes[0]
    width, height = (right - left) / columns, (top - bottom) / rows
    placed.attrib |= {"idstart": str(int(first)), "idfillbyfirst": "x", "idstepbyrow": str(int(columns))}
    grid = {"xpixels": columns, "xstart": left + width / 2, "xstep": width}
    grid |= {"ypixels": rows, "ystart": bottom + height / 2, "ystep": height}
    _add(root, "type", name=f"{name}-type", is_="RectangularDetector", type=f"{name}-pixel", **grid)
    _pixel(root, name, width, height)
    return range(int(first), int(first + columns * rows))


def _banana(root: Element, placed: Element, name: str, notes: list[list[float]]) -> range:
    radius, start, end, bottom, top, columns, rows, first = notes[0]
    step, height = (end - start) / columns, (top - bottom) / rows
    stack = _add(_add(root, "type", name=f"{name}-type"), "component", type=f"{name}-row")
    for row in range(int(rows)):
        _point(stack, "location", (0, bottom + (row + 0.5) * height, 0), name=f"row{row}")
    arc = _add(_add(root, "type", name=f"{name}-row"), "component", type=f"{name}-pixel")
    for column in range(int(columns)):
        angle = start + (column + 0.5) * step
        centre = radius * math.sin(math.radians(angle)), 0, radius * math.cos(math.radians(angle))
        _point(arc, "location", centre, name=f"pixel{column}", rot=angle, axis_x=0, axis_y=1, axis_z=0)
    _pixel(root, name, radius * math.radians(step), height)
    return _numbered(root, placed, name, first, columns * rows)


def _faces(root: Element, placed: Element, name: str, notes: list[list[float]]) -> range:
    """Each is its number, the first and last numbers, its count of corners, its centre, and the corners from there."""
    bank = _add(root, "type", name=f"{name}-type")
    for number, face in enumerate(notes):
        _point(_add(bank, "component", type=f"{name}-pixel{number}"), "location", face[4:7])
        corners = np.reshape(face[7:], (-1, 3))
        corners = corners[np.arange(4) * len(corners) // 4]
        normal = np.cross(corners[2] - corners[0], corners[3] - corners[1])
        pixel = _add(root, "type", name=f"{name}-pixel{number}", is_="detector")
        shape = _add(pixel, "hexahedron", id="shape")
        for level, offset in (("bottom", 0.0), ("top", _DEPTH / (np.linalg.norm(normal) or 1.0))):
            for side, corner in zip(("left-back", "left-front", "right-front", "right-back"), corners, strict=True):
                _point(shape, f"{side}-{level}-point", corner + offset * normal)
        _add(pixel, "algebra", val="shape")
    return _numbered(root, placed, name, notes[0][1], len(notes))


_DETECTORS: dict[str, Callable[[Element, Element, str, list[list[float]]], range]] = {
    "MANTID_RECTANGULAR_DET": _rectangle,
    "MANTID_BANANA_DET": _banana,
    "MANTID_PIXEL": _faces,
}
