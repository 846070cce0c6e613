"""A system's orbitals on a device: a smooth part in a table, and a sharp part in Gaussians.

A molecule has only the second. A cell has it if leaving its tightest primitives out of the table repays the cost.
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import Real, lattice_of
from outboard.qmc.system.model import System
from outboard.qmc.wavefunction import spline_fit
from outboard.qmc.wavefunction.bloch import Bloch
from outboard.qmc.wavefunction.gaussians import Gaussians, make_gaussians
from outboard.qmc.wavefunction.splines import Splines


@ob.struct
class Orbitals:
    smooth: Any
    sharp: Gaussians | None

    def evaluate(self, crew: Any, w: int, spin: int, position: Vec, out: ob.Array) -> None:
        """`out[k, j]` gets the value, the three parts of the gradient and the Laplacian of the spin's orbital j."""
        if self.smooth is None:
            for j in ob.spread(out.shape[1]):
                for k in range(5):
                    out[k, j] = 0
        else:
            self.smooth.evaluate(crew, w, spin, position, out)
        if self.sharp is not None:
            self.sharp.add(spin, position, out)


def orbital_type(system: System, real: Real) -> Any:
    return np.result_type(real, np.complex64) if system.is_complex else np.dtype(real)


def make_orbitals(arrays: WalkerArrays, system: System, real: Real, margin: float) -> Orbitals:
    """`margin` is the radius of the largest sphere of a pseudopotential."""
    dtype = orbital_type(system, real)
    if system.lattice is None:
        return Orbitals(None, make_gaussians(arrays, system, system.shells, dtype, margin))
    grid = spline_fit.choose_grid(system, real)
    table = spline_fit.fit(arrays.device, system, grid, real)
    smooth: Any = Splines(table, lattice_of(grid.lattice), len(table) - 1)
    if system.bands:
        up, down = system.bands[0].waves, system.bands[-1].waves
        waves = np.zeros((2, 3, max(len(up), len(down))))
        waves[0, :, : len(up)], waves[1, :, : len(down)] = up.T, down.T
        room = arrays.room(5, table.shape[4], dtype=real)
        smooth = Bloch(smooth, (len(up), len(down)), arrays.device.array(waves), room)
    tight = spline_fit.primitives(system.shells, grid.sharpest, np.inf)
    return Orbitals(smooth, make_gaussians(arrays, system, tight, dtype, margin) if tight else None)
