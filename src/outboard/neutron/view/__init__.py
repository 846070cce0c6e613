"""An instrument with some of its rays, as a page or a picture."""

import html
import importlib.util
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from outboard.errors import DeviceUnavailable, InputError
from outboard.neutron.beam.exchange import Settings
from outboard.neutron.simulation import Simulation, Watcher
from outboard.neutron.view import page
from outboard.neutron.view.flights import RayChoice
from outboard.neutron.view.scene import Observer, Scene
from outboard.plumbing import files

MAX_SHOWN = 5000
_MOST_RAYS = 1_000_000
_SECONDS, _MOST_SECONDS = 3.0, 8.0


def _has_plotly() -> bool:
    return importlib.util.find_spec("plotly") is not None


def require_writable(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ".png"):
        raise InputError(f"{path} is neither a page nor a picture. End its name with .html or .png.")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}. Make it, or name another.")
    if path.suffix.lower() != ".png" and not _has_plotly():
        raise DeviceUnavailable("a page needs Plotly. Install `outboard[view]`, or ask for a .png picture.")


class View:
    """An instrument and some of its rays. See docs/neutron-view.md.

    In a notebook it shows itself: as the page, or without Plotly as the picture.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def save(self, path: str | Path) -> None:
        """Writes a page that needs no network, or a picture if the name ends with .png."""
        require_writable(file := Path(path))
        files.write(file, self._picture() if file.suffix.lower() == ".png" else page.html(self._scene).encode())

    def _picture(self) -> bytes:
        from outboard.neutron.view import still

        return still.png(self._scene)

    def _repr_html_(self) -> str:
        from outboard.neutron.output import notebook

        if not _has_plotly():
            return notebook.picture(self._picture(), "The instrument")
        text, style = html.escape(page.html(self._scene)), "width:100%;height:760px;border:0"
        return f'<iframe sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{text}"></iframe>'


def watch(
    simulation: Simulation,
    values: Mapping[str, float | int | str],
    rays: int | None,
    shown: int,
    seed: int,
    gravity: bool,
) -> View:
    """`simulation` is made to "follow". With no `rays` given, it traces for some seconds: more if few get through."""
    if shown not in range(MAX_SHOWN + 1):
        raise InputError(f"{shown} rays cannot be drawn. Ask for 0 to {MAX_SHOWN:,}.")
    observer, stop, begun = Observer(RayChoice(int(shown))), threading.Event(), list[float]()

    def progress(done: int) -> None:
        begun[:] = begun or [time.perf_counter()]
        patience = _SECONDS if 10 * observer.choice.through >= shown else _MOST_SECONDS
        if rays is None and time.perf_counter() - begun[0] > patience:
            stop.set()

    settings = Settings(values, rays or _MOST_RAYS, seed, gravity)
    result = simulation.run(settings, progress, stop, Watcher(drawn=observer.drawn, traced=observer.traced))
    return View(observer.scene(result))
