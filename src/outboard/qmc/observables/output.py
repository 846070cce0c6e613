"""Observables as files: Gaussian cubes of the density, a table of the others, and a picture of all."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from outboard.plumbing import files
from outboard.qmc.observables.estimators import Estimators, Observable
from outboard.qmc.system.model import System

FORMAT, VERSION = "outboard-qmc-observables", 1


def as_lists(observables: dict[str, Observable]) -> dict[str, Any]:
    """For JSON, without the density."""
    return {
        name: {key: part.tolist() for key, part in vars(found).items() if part is not None}
        for name, found in observables.items()
        if name != "density"
    }


def write(stem: Path, estimators: Estimators, observables: dict[str, Observable], advice: str) -> dict[str, Path]:
    """Files whose names start with `stem`."""
    contents = {}
    if density := observables.get("density"):
        grid = estimators.system, density.points[0, 0, 0], estimators.each["density"].steps
        contents["density", "density.cube"] = _cube("Electron density", *grid, density.value)
        contents["density_error", "density-error.cube"] = _cube("Error of the electron density", *grid, density.error)
    if table := as_lists(observables):
        contents["observables", "observables.json"] = json.dumps(
            {"format": FORMAT, "version": VERSION} | table
        ).encode()
    if observables:
        contents["picture", "observables.png"] = _picture(observables, estimators)
    paths = {key: stem.with_name(f"{stem.name}.{ending}") for key, ending in contents}
    for (key, _), content in contents.items():
        files.write(paths[key], content, advice)
    return paths


def _cube(title: str, system: System, origin: np.ndarray, steps: np.ndarray, values: np.ndarray) -> bytes:
    def line(count: int, numbers: Any) -> str:
        return f"{count:5}" + "".join(f" {x:11.6f}" for x in numbers)

    ions = system.ions[: len(system.ions) // system.cells]
    lines = [f"{title}, per cubic bohr", f"{FORMAT} {VERSION}; means over each point's box", line(len(ions), origin)]
    lines += [*map(line, values.shape, steps), *(line(ion.atomic_number, (ion.charge, *ion.position)) for ion in ions)]
    for run in values.reshape(-1, values.shape[2]).tolist():
        lines += ["".join(f"{x:13.5E}" for x in run[k : k + 6]) for k in range(0, len(run), 6)]
    return "\n".join([*lines, ""]).encode()


def _picture(observables: dict[str, Observable], estimators: Estimators) -> bytes:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(4.5 * len(observables), 4), layout="constrained"), io.BytesIO()
    is_cell = estimators.system.lattice is not None
    for axes, (name, found) in zip(
        figure.subplots(1, len(observables), squeeze=False)[0], observables.items(), strict=True
    ):
        if name == "density":
            _draw_density(axes, found, estimators.each[name].steps)
        elif name == "gr":
            for label, value, error in zip(("all", "parallel", "antiparallel"), found.value, found.error, strict=True):
                axes.errorbar(found.points, value, error, label=label)
            axes.set(xlabel="r (bohr)", ylabel="g(r)" if is_cell else "Pairs per cubic bohr")
            axes.legend()
        elif name == "sk":
            axes.errorbar(np.linalg.norm(found.points, axis=1), found.value, found.error, fmt=".")
            axes.set(xlabel="|k| (per bohr)", ylabel="S(k)", xlim=(0, None), ylim=(0, None))
        else:
            axes.bar(list("xyz"), found.value, yerr=found.error, capsize=4)
            axes.set(ylabel="Dipole (atomic units)")
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _direction(unit: np.ndarray) -> str:
    if unit.max() > 1 - 1e-9:
        return "xyz"[unit.argmax()]
    return "r · ({:.2f}, {:.2f}, {:.2f})".format(*unit.round(2) + 0.0)


def _draw_density(axes: Any, density: Observable, steps: np.ndarray) -> None:
    """The plane of the grid with the most electrons, in the system's own coordinates."""
    sums = [np.moveaxis(density.value, axis, 0).sum((1, 2)) for axis in range(3)]
    axis = int(np.argmax([own.max() for own in sums]))
    values, points = (np.take(part, sums[axis].argmax(), axis) for part in (density.value, density.points))
    within = np.delete(steps, axis, 0)
    corners = points[0, 0] + (np.moveaxis(np.indices(np.add(values.shape, 1).tolist()), 0, -1) - 0.5) @ within
    frame = np.linalg.qr(np.vstack([within, steps[axis]]).T)[0].T  # two rows in the plane, and its normal
    frame *= np.sign(frame[range(3), abs(frame).argmax(1)])[:, None]
    x, y, height = np.moveaxis(corners @ frame.T, -1, 0)
    axes.figure.colorbar(axes.pcolormesh(x, y, values), ax=axes, label="Electrons per cubic bohr")
    across, up, normal = map(_direction, frame)
    title = f"Density at {normal} = {height[0, 0].round(2) + 0.0:.2f} bohr"
    axes.set(xlabel=f"{across} (bohr)", ylabel=f"{up} (bohr)", aspect="equal")
    axes.set_title(title, fontsize="medium")
