"""Draws docs/gallery's pictures with the examples' own kernels. `make gallery` runs it; names choose some."""

import contextlib
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import outboard as ob

ROOT = Path(__file__).parents[1]
TUTORIALS = sorted(path.stem for path in (ROOT / "examples/tutorials").glob("*.py"))
_BARE = {"xticks": [], "yticks": []}


def _example(name, run_name=None):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name=run_name))


def mandelbrot(axes, device):
    c = np.linspace(-2.1, 0.7, 560) + 1j * np.linspace(-1.15, 1.15, 460)[:, None]
    steps = device.empty(c.shape, np.int32)
    _example("mandelbrot").mandelbrot(steps, device.array(c))
    axes.imshow(np.sqrt(steps.numpy()), cmap="magma")
    axes.set(title="Steps to leave the Mandelbrot set", **_BARE)


def heat(axes, device):
    plate = np.zeros((160, 200))
    plate[30:130, 40:55] = plate[30:45, 40:110] = plate[90:125, 125:160] = 1
    plates = device.array([plate, plate])
    _example("heat").diffuse(plates, 200)
    axes.contourf(plates[0].numpy(), 16, cmap="inferno")
    axes.contour(plate, [0.5], colors="white", linewidths=0.7)
    axes.set(title="Two hot shapes, 200 steps later", aspect=1, **_BARE)


def nbody(axes, device):
    example, rng, n = _example("nbody"), np.random.default_rng(0), 1500
    side = np.where(np.arange(n) % 2, 1.0, -1.0)[:, None]
    disc = rng.normal(size=(n, 3)) * (0.3, 0.3, 0.03)
    spin = np.cross((0, 0, 0.85), disc) / np.sqrt((disc**2).sum(1, keepdims=True) + 0.05)
    host = disc + side * (1.2, 0.6, 0), spin - side * (0.3, 0, 0) + rng.normal(0, 0.15, (n, 3))
    x, v = (device.array([example.Vec(*row) for row in rows]) for rows in host)
    mass = device.array(np.full(n, 1 / n))
    for _ in range(130):
        example.step(x, v, mass, 0.03)
    axes.scatter(x.numpy()["x"], x.numpy()["y"], 2, side[:, 0], cmap="coolwarm", linewidths=0.5)
    axes.set(title="Two discs of 750 bodies pass each other", xlim=(-3, 3), ylim=(-2.4, 2.4), aspect=1, **_BARE)


def random_walk(axes, device):
    example, walkers = _example("random_walk"), 1_000_000
    histogram, edges = device.zeros(example.BINS, np.int64), np.arange(example.BINS)
    example.walk(histogram, walkers, 1)
    axes.bar(edges, histogram.numpy() / walkers, label="A million walkers")
    axes.plot(edges, -np.diff([*np.exp(-edges / 2), 0]), "ko", label="Exact")
    axes.set(title="Where random walks end", xlabel="r² / steps; the last bin has the rest", ylabel="Share")
    axes.legend()


def conjugate_gradients(axes, device):
    example, side = _example("conjugate_gradients"), 121
    lengths, starts = device.empty(side**2, np.uint8), device.zeros(side**2 + 1, np.int64)
    example.laplacian(lengths, None, side)
    entries = ob.scan(starts[1:], lengths)
    a = example.Sparse(starts, device.empty(entries, np.int32), device.empty(entries))
    example.laplacian(lengths, a, side)
    charges, x = np.zeros((side, side)), device.empty(side**2)
    charges[30:90, 45], charges[30:90, 75] = 1, -1
    example.solve(x, a, device.array(charges.ravel()), device.empty((3, side**2)))
    axes.contourf(x.numpy().reshape(side, side), 20, cmap="RdBu_r")
    axes.set(title="Two charged plates in an earthed box", aspect=1, **_BARE)


def silicon(axes, device):
    """The plane x = y holds the chains of bonds. In the grid along the cell's vectors, it is i = j."""
    example = _example("silicon", "__main__")
    density = example.result.observables["density"].value
    n = len(density)
    i, k = np.mgrid[-n : 2 * n, -2 * n : 3 * n]
    along, up = example.SIDE / n * (i + k + 1) / np.sqrt(2), example.SIDE / n * (i + 0.5)
    axes.contourf(along, up, density[i % n, i % n, k % n], 12)
    axes.set(
        title="Silicon's valence electrons, in a (110) plane", xlabel="bohr", xlim=(0, 15), ylim=(-2, 10), aspect=1
    )


DRAWINGS = {each.__name__: each for each in (mandelbrot, heat, nbody, random_walk, conjugate_gradients, silicon)}


def draw(name, folder):
    """Writes NAME.png with a palette, which keeps it small."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if name in TUTORIALS:
            _example(f"tutorials/{name}")
        else:
            figure = Figure(figsize=(5, 4), layout="constrained")
            DRAWINGS[name](figure.subplots(), ob.device())
            figure.savefig(f"{name}.png")
        with Image.open(f"{name}.png") as picture:
            picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(folder / f"{name}.png", optimize=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or [*TUTORIALS, *DRAWINGS]:
        draw(chosen, ROOT / "docs/gallery")
