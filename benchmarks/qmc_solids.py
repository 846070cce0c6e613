"""Real VMC of large wave functions, on one thread and with default flags. It needs PySCF.

silicon       384 electrons: a move with its share of the energy, beside miniQMC's Diffusion and Pseudopotential
nio           32 atoms with ccECP, unrestricted: the time of a move, and the memory
determinants  water with 1,000 determinants, beside one
precision     what float32 and the table's grid each add to the energy of 64 electrons of silicon, on the same walkers

No SCF is run for the cells. Silicon has a pair of sp³ hybrids on each bond, and NiO the orbitals of the molecule.
"""

import json
import re
import time
from pathlib import Path

import numpy as np
from measuring import OUTBOARD, Row, Spread, alternate, command, fastest, parser_for, report
from pyscf import gto, mcscf, scf
from pyscf.pbc import gto as pbc_gto
from pyscf.pbc import tools
from scipy.linalg import block_diag

import outboard as ob
from outboard.qmc.drivers.population import Population
from outboard.qmc.system.reading import read_system
from outboard.qmc.wavefunction import spline_fit
from outboard.qmc.wavefunction.jastrow_form import default_jastrow

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), 1)
ECP = {"ecp": "ccecp", "verbose": 0}
WALKERS = 16


def write_silicon(path, copies):
    side, basis = 10.263, [[0, [1.2, -0.25], [0.17, 1.0]], [1, [0.45, 0.4], [0.15, 0.7]]]
    atoms = [("Si", (0, 0, 0)), ("Si", (side / 4,) * 3)]
    cell = tools.super_cell(
        pbc_gto.M(a=(1 - np.eye(3)) * side / 2, atom=atoms, unit="bohr", basis=basis, **ECP), copies
    )
    bonds, places = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]), cell.atom_coords()
    orbitals = np.zeros((cell.natm, 4, cell.natm // 2, 4))
    for pair, k in np.ndindex(cell.natm // 2, 4):
        cells = (places - places[2 * pair] - bonds[k] * side / 4) @ np.linalg.inv(cell.lattice_vectors())
        other = abs(cells - cells.round()).sum(1).argmin()
        orbitals[2 * pair, :, pair, k], orbitals[other, :, pair, k] = (1, *bonds[k]), (1, *-bonds[k])
    n = 2 * cell.natm
    scf.chkfile.dump_scf(cell, str(path), 0.0, np.zeros(n), orbitals.reshape(-1, n) / 3.6, np.full(n, 2.0))


def write_nio(path):
    bond, settings = 3.94, {"unit": "bohr", "basis": "ccecp-cc-pvdz", **ECP}
    molecule = scf.UHF(gto.M(atom=[("Ni", (0, 0, 0)), ("O", (bond, 0, 0))], spin=2, **settings)).run(max_cycle=10)
    lattice = bond * np.array([[2, 2, 0], [-2, 2, 0], [0, 0, 4]])
    sites = [np.array(n) / 4 @ lattice for n in np.ndindex(4, 4, 4) if (n[0] + n[1]) % 2 == (n[0] + n[2]) % 2 == 0]
    cell = pbc_gto.M(a=lattice, atom=[a for r in sites for a in (("Ni", r), ("O", r + [bond, 0, 0]))], **settings)
    filled = [c[:, n > 0] for c, n in zip(molecule.mo_coeff, molecule.mo_occ, strict=True)]
    orbitals = np.array([block_diag(*(filled[(k + spin) % 2] for k in range(16))) for spin in range(2)])
    scf.chkfile.dump_scf(cell, str(path), 0.0, np.zeros((2, 192)), orbitals, np.ones((2, 192)))


def write_water(path):
    atoms = "O 0 0 0; H 0 1.4305 1.1072; H 0 -1.4305 1.1072"
    mf = scf.RHF(gto.M(atom=atoms, unit="bohr", basis="ccecp-cc-pvtz", **ECP)).run(chkfile=str(path))
    mc = mcscf.CASCI(mf, 8, 8).run()
    mcscf.chkfile.dump_mcscf(mc, str(path), ci_vector=mc.ci, mo_occ=mf.mo_occ)


def checkpoint(options, name, write, *arguments):
    if not (path := options.work.absolute() / f"{name}.chk").exists():
        write(path, *arguments)
    return path


class Vmc:
    """Gives the seconds of a move, and keeps what each run took besides."""

    def __init__(self, path, *flags):
        self.words = [*OUTBOARD, "qmc", "vmc", path, "--device", "cpu", "--equilibration", 1, "-s", 1, "--json", *flags]
        self.megabytes, self.setups = [], []

    def __call__(self):
        done = command(self.words, **ONE_THREAD)
        result = json.loads(done.output)
        self.megabytes.append(done.megabytes)
        self.setups.append(result["seconds"]["setup"])
        return 1 / result["walker_steps_per_second"] / sum(result["electrons"])

    @property
    def note(self):
        setup = f"set-up {self.setups[0]:.1f} s, then {self.setups[-1]:.1f} s"
        return f"{max(self.megabytes):,.0f} MB with {WALKERS} walkers; {setup}"


def silicon(options):
    def peer(binary):
        text = command([binary.absolute(), "-g", "1 1 1", "-w", WALKERS, "-t", "coarse"], **ONE_THREAD).output
        phases = (re.search(rf"^  {name} +(\S+)", text, re.MULTILINE)[1] for name in ("Diffusion", "Pseudopotential"))
        return sum(map(float, phases)) / (WALKERS * 5 * 384)

    ours = Vmc(checkpoint(options, "silicon", write_silicon, (4, 4, 3)), "-w", WALKERS, "-n", 2)
    times = alternate({None: ours} | {each: lambda each=each: peer(each) for each in options.double}, options.rounds)
    own = times.pop(None)
    yield Row(
        "VMC of silicon, 384 electrons, a move", own, {"miniQMC": fastest(times)[1]}, 1, note=f"goal 2; {ours.note}"
    )


def nio(options):
    ours = Vmc(checkpoint(options, "nio", write_nio), "-w", WALKERS, "-n", 2, "--steps", 5)
    yield Row(
        "VMC of NiO, 384 electrons, a move", alternate({None: ours}, min(2, options.rounds))[None], note=ours.note
    )


def determinants(options):
    path = checkpoint(options, "water", write_water)
    times = alternate({n: Vmc(path, "--determinants", n, "-n", 10) for n in (1000, "scf")}, options.rounds)
    yield Row("VMC of water, 1,000 determinants, a move", times[1000], {"our one": times["scf"]}, 1 / 3)


def precision(options):
    """Correlated sampling: each form's energies, weighted by its |ψ|² over that of the form that walked."""
    ob.set_threads(1)
    system, usual = read_system(checkpoint(options, "silicon-64", write_silicon, (2, 2, 2))), spline_fit.WANTED
    forms, began = [], time.perf_counter()
    for spline_fit.WANTED, wanted in ((usual, "mixed"), (usual, "double"), (usual / 100, "double")):
        forms.append(Population(system, default_jastrow(system), ob.device("cpu"), 64, seed=1, precision=wanted))
    spline_fit.WANTED, samples = usual, []
    forms[0].scatter()
    for _ in range(20 + 50 * options.rounds):
        forms[0].block(2, 0.27)
        for form in forms:
            form.restore(forms[0].saved())
            form.step = forms[0].step
            form.measure()
        samples.append([(form.measured.energies.numpy(), form.logs.numpy().sum(0)) for form in forms])
    energies, logs = np.transpose(samples[20:], (2, 1, 0, 3))
    weights = np.exp(2 * (logs - logs[0]))
    weights /= weights.mean((1, 2), keepdims=True)
    shifts = ((energies - energies[0].mean()) * weights).mean(1) * 1e3 / len(system.ions)  # of independent walkers
    notes = [
        f"{name} adds {gap.mean():.1e} ± {gap.std() / len(gap) ** 0.5:.0e} mHa an atom"
        for name, gap in (("float32", shifts[0] - shifts[1]), ("the grid", shifts[1] - shifts[2]))
    ]
    yield Row("Precision of silicon, 64 electrons", Spread.of([time.perf_counter() - began]), note="; ".join(notes))


def main():
    cases, parser = {case.__name__: case for case in (silicon, nio, determinants, precision)}, parser_for(__doc__, 3)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the checkpoints")
    parser.add_argument("--double", nargs="+", type=Path, default=[], metavar="MINIQMC")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    report((row for name in options.cases for row in cases[name](options)), options)


if __name__ == "__main__":
    main()
