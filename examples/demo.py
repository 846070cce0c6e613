"""A kernel and each application at real work. Each leaves a picture in the folder that the command line names."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import outboard as ob
from outboard import lattice, neutron, qmc


def potential(x, y, charges):
    """Softened charges, each a row of x, y and its strength."""
    squares = (x[None, :, None] - charges[:, 0]) ** 2 + (y[:, None, None] - charges[:, 1]) ** 2
    return (charges[:, 2] / np.sqrt(squares + 1e-3)).sum(axis=2)


def a_kernel(pictures):
    axis, charges = np.linspace(-1, 1, 300), np.random.default_rng(0).uniform(-1, 1, (200, 3))
    kernel, seconds = ob.kernel(potential), []
    field = kernel(axis, axis, charges)
    np.testing.assert_allclose(field, potential(axis, axis, charges), atol=1e-10)
    for function in (potential, kernel):
        began = time.perf_counter()
        function(axis, axis, charges)
        seconds.append(time.perf_counter() - began)
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"title": "The potential of 200 charges", "aspect": 1})
    figure.colorbar(axes.contourf(axis, axis, field, 30, cmap="RdBu_r"))
    figure.savefig(pictures / "potential.png")
    return f"{1e3 * seconds[0]:.0f} ms in NumPy, and {1e3 * seconds[1]:.0f} ms as a kernel"


def water(pictures):
    result = qmc.vmc(qmc.EXAMPLE, seed=1, output="water")
    qmc.plot(result.files["checkpoint"], pictures / "water.png")
    return f"energy {result.energy:.4f} ± {result.error:.4f} hartree"


def monochromator(pictures):
    beamline = neutron.Instrument(Path(neutron.__file__).with_name("examples") / "monochromator.instr")
    spectrum = beamline.run({"lambda": 4}, rays=1e7, seed=1).monitors["spectrum"]
    beamline.view({"lambda": 4}, rays=1e4, shown=50, seed=1).save(pictures / "monochromator.png")
    return f"10 million rays; the spectrum peaks at {spectrum.axes[0].centres[spectrum.intensity.argmax()]:.2f} Å"


def pion(pictures):
    chain = lattice.generate((16, 8, 8, 8), beta=6.0, sweeps=50, seed=1)
    found = lattice.pion(lattice.Dirac(chain.gauge, kappa=0.13, csw=1.769), source=(0, 0, 0, 0))
    found.plot(pictures / "pion.png")
    return f"plaquette {chain.plaquette:.4f}; effective mass {found.effective_mass[5]:.3f}"


STEPS = {
    "A NumPy function": a_kernel,
    "Variational Monte Carlo of water": water,
    "A neutron monochromator": monochromator,
    "A pion on a quenched 16×8³ field": pion,
}

if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"On {ob.device().description}. A first run compiles each step's kernels.", flush=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for title, step in STEPS.items():
            start = time.perf_counter()
            print(f"{title}: {step(folder)} ({time.perf_counter() - start:.0f} s in all)", flush=True)
    print(f"The pictures are in {folder}.")
