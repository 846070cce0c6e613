"""A real cell: Hartree-Fock orbitals of silicon on a mesh of k-points, then Monte Carlo of the supercell.

It needs the extra `pyscf`, takes a few minutes, and writes silicon.chk. The 2×2×2 mesh runs as 16 atoms with 64
electrons. With no Jastrow factor, the energy must be PySCF's.
"""

import numpy as np
from pyscf.pbc import gto, scf

import outboard as ob
from outboard import qmc

SIDE = 10.26  # of the cubic cell, in bohr

if __name__ == "__main__":
    print(ob.device().description)
    cell = gto.Cell(
        a=SIDE / 2 * (1 - np.eye(3)),
        atom=[("Si", [0, 0, 0]), ("Si", [SIDE / 4] * 3)],
        unit="bohr",
        basis="ccecp-cc-pvdz",
        ecp="ccecp",
        exp_to_discard=0.1,
        verbose=0,
    ).build()
    scf.KRHF(cell, cell.make_kpts([2, 2, 2])).density_fit().run(chkfile="silicon.chk")

    size = {"walkers": 32, "blocks": 200, "seed": 1}
    result = qmc.vmc("silicon.chk", jastrow="none", observables="density", grid_spacing=0.4, **size)
    print(f"PySCF {result.scf_energy:.3f}, VMC {result.energy:.3f} ± {result.error:.3f} hartree")
    assert abs(result.energy - result.scf_energy) < 4 * result.error

# Try: `outboard qmc twists silicon.chk --supercell "2 1 1"` averages a smaller supercell over its four twists.
