"""A scene as one picture: the plan, the time-distance diagram if there are choppers, and the top and side views."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from outboard.neutron.view.scene import KINDS, LOST, THROUGH, Piece, Scene

_X, _Y, _Z, _ALONG, _LEFT, _UP, _TIME, _FLOWN = range(8)
_MOST_NAMES = 45


def png(scene: Scene) -> bytes:
    figure, picture = Figure(figsize=(13, 9), dpi=100, layout="constrained"), io.BytesIO()
    choppers = [piece for piece in scene.pieces if piece.is_chopper]
    rows = [["plan", "timing" if choppers else "plan"], ["top", "top"], ["side", "side"]]
    panels = figure.subplot_mosaic(rows, height_ratios=(1.5, 1, 1))  # type: ignore[arg-type]
    plan, top, side = panels["plan"], panels["top"], panels["side"]
    for axes, columns in ((plan, [_Z, _X]), (top, [_ALONG, _LEFT]), (side, [_ALONG, _UP])):
        _project(axes, scene, columns)
    plan.set(xlabel="z [m]", ylabel="Plan: x [m]")
    if np.ptp(plan.get_xlim()) < 8 * np.ptp(plan.get_ylim()):
        plan.set_aspect("equal", adjustable="box")
    top.set(ylabel="Top view: left [m]")
    side.set(xlabel="Distance along the beam [m]", ylabel="Side view: up [m]")
    _name(top, scene.pieces)
    if choppers:
        _timing(figure, panels["timing"], scene, choppers)
    figure.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=11, frameon=False, fontsize=9)
    figure.suptitle(f"{scene.result.instrument}: {scene.caption}", fontsize=11, parse_math=False)
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _project(axes: Axes, scene: Scene, columns: list[int]) -> None:
    for is_lost, colour, marker, label in (
        (True, LOST, "x", "Lost rays"),
        (False, THROUGH, ".", "Rays that get through"),
    ):
        if ways := [each.points[:, columns] for each in scene.flights if (each.flight.lost_in is not None) == is_lost]:
            axes.add_collection(LineCollection(ways, colors=colour, linewidths=0.5, alpha=0.4))
            axes.plot(*np.array([way[-1] for way in ways]).T, marker, color=colour, markersize=4, label=label)
    for kind, (_, colour) in KINDS.items():
        if own := [piece for piece in scene.pieces if piece.kind == kind]:
            lines = [line[:, columns] for piece in own for line in scene.flat_lines(piece)]
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=1, label=kind, zorder=3))
            axes.plot(*np.array([piece.place[columns] for piece in own]).T, ".", color=colour, markersize=2)
    across, upward = scene.bounds()[:, columns].T
    axes.set(xlim=across, ylim=upward)


def _name(axes: Axes, pieces: Sequence[Piece]) -> None:
    """As many as there is room for. Guides, monitors and slits give way."""
    room, named = np.ptp(axes.get_xlim()) / _MOST_NAMES, dict[float, str]()
    for piece in sorted(pieces, key=lambda each: (each.kind in ("Guides", "Monitors", "Slits"), -each.station.lost)):
        if piece.kind != "Frames" and all(abs(piece.place[_ALONG] - other) > room for other in named):
            named[float(piece.place[_ALONG])] = piece.station.name[:18]
    above = axes.secondary_xaxis("top")
    above.set_xticks(list(named), list(named.values()), rotation=40, ha="left", rotation_mode="anchor", fontsize=7)


def _timing(figure: Figure, axes: Axes, scene: Scene, choppers: Sequence[Piece]) -> None:
    if scene.flights:
        ways = [each.points[:, [_TIME, _FLOWN]] for each in scene.timed]
        lines = LineCollection(ways, array=[each.flight.wavelength for each in scene.timed], linewidths=0.6)
        figure.colorbar(axes.add_collection(lines), label="Wavelength [Å]")
    for piece in choppers:
        at, shut = piece.place[_ALONG], scene.shut(piece)
        axes.axhline(at, color="#9aa3ad", linewidth=0.6)
        axes.hlines([at] * len(shut), *shut.T, color="black", linewidth=3)
        stops = piece.stops[: 0 if len(shut) else None]
        axes.plot(stops, [at] * len(stops), "|", color="black", markersize=3)
    axes.set(xlim=scene.period(), xlabel="Time [ms]", ylabel="Distance flown [m]")
