"""What a MCDISPLAY section printed, as a drawing.

Our runtime prints each call as `MCDISPLAY: shape(arguments)`. Some components print such lines themselves.
"""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from outboard.neutron.drawing import Drawing

_CALL = re.compile(r"MCDISPLAY: *(?:mcdis_?)?(\w+) *(.*)")
_NOTE = re.compile(r"(MANTID_\w+|MONITOR_\w+): *(.*)")
_NORMALS = {"xy": (0, 0, 1), "xz": (0, 1, 0), "yz": (1, 0, 0)}
_MOST_DASHES = 50


@dataclass(frozen=True)
class Display:
    """`notes` are the fields of the lines that describe a detector's pixels, by each line's first word."""

    drawing: Drawing = field(default_factory=Drawing)
    notes: dict[str, list[list[str]]] = field(default_factory=dict)


def read(printed: str) -> Display:
    """A call that makes no sense draws nothing."""
    display = Display()
    for line in printed.split("\n"):
        if note := _NOTE.match(line):
            display.notes.setdefault(note[1], []).append(note[2].split("," if "MANTID" in note[1] else "\t"))
        elif (call := _CALL.match(line)) and call[1] in _SHAPES:
            with contextlib.suppress(ValueError, TypeError, LookupError, OverflowError), np.errstate(all="ignore"):
                words = [call[2]] if call[1] == "polyhedron" else call[2].strip("() ").split(",")
                values = [word.strip("' ") if word.strip()[0] in "'{" else float(word) for word in words]
                _SHAPES[call[1]](display.drawing, *values)
    return display


def _multiline(drawing: Drawing, count: float, *numbers: float) -> None:
    """It carries on the last line if it can: libraries draw curves piece by piece."""
    points, lines = np.reshape(numbers[: 3 * min(int(count), len(numbers) // 3)], (-1, 3)), drawing._lines
    if lines and 0 < len(lines[-1]) < 256 and (lines[-1][-1] == points[0]).all():
        lines[-1] = np.concatenate([lines[-1], points[1:]])
    else:
        drawing._add(points)


def _line(drawing: Drawing, *numbers: float) -> None:
    _multiline(drawing, 2, *numbers)


def _dashed_line(drawing: Drawing, *numbers: float) -> None:
    gaps = min(max(int(numbers[6]), 0), _MOST_DASHES)
    for dash in np.linspace(numbers[:3], numbers[3:6], 2 * gaps + 2).reshape(-1, 2, 3):
        drawing._add(dash)


def _polygon(drawing: Drawing, count: float, *numbers: float) -> None:
    _multiline(drawing, count + 1, *numbers[: 3 * int(count)], *numbers[:3])


def _polyhedron(drawing: Drawing, text: str) -> None:
    solid = json.loads(text)
    corners = np.array(solid["vertices"], dtype=float)
    for face in solid["faces"]:
        drawing._add(corners[[*face["face"], face["face"][0]]])


def _rectangle(drawing: Drawing, plane: str, x: float, y: float, z: float, width: float, height: float) -> None:
    drawing.rectangle(width, height, (x, y, z), _NORMALS[plane])


def _circle(drawing: Drawing, plane: str, x: float, y: float, z: float, radius: float) -> None:
    drawing.circle(radius, (x, y, z), _NORMALS["".join(sorted(plane))])


def _ring(drawing: Drawing, *numbers: float) -> None:
    """A centre, one radius or two, and a normal."""
    for radius in numbers[3:-3]:
        drawing.circle(radius, numbers[:3], numbers[-3:])


def _box(drawing: Drawing, *numbers: float) -> None:
    width, height, depth = numbers[3:6]
    for wall in {0.0, *numbers[6:7]}:
        drawing.box(width - wall, height - wall, depth, numbers[:3])


def _cylinder(drawing: Drawing, *numbers: float) -> None:
    drawing.cylinder(numbers[3], numbers[4], numbers[:3], numbers[6:9])


def _cone(drawing: Drawing, *numbers: float) -> None:
    drawing.circle(numbers[3], numbers[:3], numbers[5:8])
    tip = np.add(numbers[:3], np.multiply(numbers[4], numbers[5:8]))
    for corner in drawing._lines[-1][:-1:8]:
        drawing._add([corner, tip])


_SHAPES: dict[str, Callable[..., None]] = {
    "line": _line,
    "sphere": lambda drawing, x, y, z, radius: drawing.sphere(radius, (x, y, z)),
    "multiline": _multiline,
    "dashed_line": _dashed_line,
    "polygon": _polygon,
    "polyhedron": _polyhedron,
    "rectangle": _rectangle,
    "circle": _circle,
    "ring": _ring,
    "box": _box,
    "cylinder": _cylinder,
    "cone": _cone,
}
