"""A scene as one page: Plotly, our script, and the scene as JSON. Text from the user's files is only ever in that."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from outboard.neutron.output import report
from outboard.neutron.output.keys import spelling
from outboard.neutron.results import Numbers
from outboard.neutron.view.scene import KINDS, LOST, THROUGH, Piece, Scene, Track


def _numbers(points: Numbers) -> Any:
    return np.round(np.nan_to_num(points, posinf=1e30, neginf=-1e30), 5).tolist()


def _piece(scene: Scene, piece: Piece) -> dict[str, Any]:
    instance, station = piece.part.instance, piece.station
    clauses = {"WHEN": instance.when, "SPLIT": instance.split}
    return {
        "name": station.name,
        "type": station.type,
        "kind": piece.kind,
        "source": f"{instance.place.file.name}:{instance.place.line}",
        "clauses": [[word, code.text] for word, code in clauses.items() if code]
        + [["GROUP", instance.group]] * bool(instance.group),
        "place": _numbers(piece.place),
        "lines": list(map(_numbers, piece.lines)),
        "walls": None if (flat := scene.flat_lines(piece)) is piece.lines else list(map(_numbers, flat)),
        "arrived": station.arrived,
        "lost": station.lost,
        "intensity": report.finite(piece.intensity),
        "settings": [[each.name, each.value, each.given] for each in piece.part.settings.values()],
        "shut": _numbers(scene.shut(piece)) if piece.is_chopper else None,
        "stops": _numbers(piece.stops),
    }


def _ray(track: Track) -> dict[str, Any]:
    return {"points": _numbers(track.points), "wavelength": track.flight.wavelength, "lostIn": track.flight.lost_in}


def html(scene: Scene) -> str:
    from plotly.offline import get_plotlyjs

    result, timed = scene.result, set(scene.timed)
    data = {
        "name": result.instrument,
        "caption": scene.caption,
        "parameters": " ".join(f"{name}={spelling(value)}" for name, value in result.parameters.items()),
        "colours": {name: colour for name, (_, colour) in KINDS.items()} | {"through": THROUGH, "lost": LOST},
        "bounds": _numbers(scene.bounds()),
        "period": scene.period(),
        "pieces": [_piece(scene, piece) for piece in scene.pieces],
        "rays": [_ray(each) | {"isTimed": each in timed} for each in scene.flights],
    }
    here = Path(__file__)
    parts = {
        "plotly": get_plotlyjs(),
        "script": here.with_suffix(".js").read_text("utf-8"),
        "scene": json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    }
    return re.sub(r"@(plotly|script|scene)@", lambda name: parts[name[1]], here.with_suffix(".html").read_text("utf-8"))
