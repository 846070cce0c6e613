"""Twelve solves with their set-up, on one thread: `outboard lattice pion` with no solver flags, against its peers.

A time is the CPU time of a whole command, whose kernels are already compiled. The field is quenched, at beta 6.0, and
kept in --work. Its open version has lost the links across the boundary in time.

light    against openQCD's deflated solver, and DD-alphaAMG, whose one solve is counted twelve times
open     against openQCD, with open boundaries
heavy    at two heavier masses, against the fastest of our BiCGStabs
scaling  multigrid's iterations at the heaviest mass, and its time and memory on a lattice twice as long
"""

import json
import re
import struct
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from lattice_solve import generated
from measuring import OUTBOARD, Row, alternate, command, fastest, parser_for, report

from outboard import lattice

CSW, LIGHT, HEAVY = 1.769, 0.1350, (0.1320, 0.1342)
TARGET, HEAVY_TARGET = 2, 0.85
BICGSTABS = {
    f"our BiCGStab in {precision}, {columns} at once": ("--precision", precision, "--columns", columns)
    for precision, columns in (("single", 12), ("single", 1), ("half", 12))
}


def ms4_input(is_open):
    sections = {
        "Run name": "name race",
        "Log directory": "log_dir .",
        "Configurations": "type e; cnfg_dir .; first 1; last 1; step 1",
        "Propagators": "types e; cnfg_dir .",
        "Random number generator": "level 0; seed 7",
        "Dirac operator": f"kappa {LIGHT}; mu 0.0; isw 0; csw {CSW}",
        "Boundary conditions": f"{'type 0; cF 1.0' if is_open else 'type 3'}; theta 0.0 0.0 0.0",
        "Source fields": f"x0 {int(is_open)}; nsrc 12",
        "Solver 0": "solver DFL_SAP_GCR; nkv 16; isolv 1; nmr 4; ncy 5; nmx 128; istop 0; res 1.0e-10",
        "SAP": "bs 4 4 4 4",
        "Deflation subspace": "bs 4 4 4 4; Ns 20",
        "Deflation subspace generation": f"kappa {LIGHT}; mu 0.005; ninv 9; nmr 4; ncy 4",
        "Deflation projection": "nkv 16; nmx 64; res 1.0e-2; nmx_gcr 24; res_gcr 1.0e-1",
    }
    return "".join(f"[{title}]\n{lines}\n\n" for title, lines in sections.items()).replace("; ", "\n")


def ms4(program, path, is_open):
    """Without the saving of its propagators."""
    with TemporaryDirectory() as folder:
        Path(folder, "racen1").symlink_to(path)
        Path(folder, "race.in").write_text(ms4_input(is_open))
        done = command([program, "-i", "race.in"], folder, OMP_NUM_THREADS=1)
        saving = float(re.search(r"Solution saved in (\S+)", Path(folder, "race.ms4.log").read_text())[1])
    return done.cpu_seconds * (1 - 12 * saving / done.seconds)


def dd_alpha_amg(program, path):
    """Two levels, with the aggregates and vectors of the others. It calls our x its z, which changes no eigenvalue."""
    gauge = lattice.read_gauge(path, device="cpu")
    size = " ".join(map(str, gauge.size))
    settings = {
        "configuration": "field", "right hand side": 1, "antiperiodic boundary conditions": 1, "number of levels": 2,
        "d0 global lattice": size, "d0 local lattice": size, "d0 block lattice": "4 4 4 4", "d0 test vectors": 20,
        "d0 setup iter": 3, "d0 post smooth iter": 2, "d0 block iter": 4, "m0": 1 / (2 * LIGHT) - 4, "csw": CSW,
        "tolerance for relative residual": 1e-10, "iterations between restarts": 30, "coarse grid tolerance": 0.1,
        "mixed precision": 1, "print mode": 1,
    }  # fmt: skip
    with TemporaryDirectory() as folder:
        header = struct.pack("<4id", *gauge.size, 3 * gauge.plaquette())
        Path(folder, "field").write_bytes(header + gauge.links.astype("<c16").tobytes())
        Path(folder, "race.ini").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
        done = command([program, "race.ini"], folder, OMP_NUM_THREADS=1)
    assert float(re.findall(r"\|\|r\|\|/\|\|b\|\| = (\S+)", done.output)[-1]) < 2e-10, done.output
    solve = float(re.findall(r"elapsed wall clock time: (\S+)", done.output)[-1])
    return done.cpu_seconds * (1 + 11 * solve / done.seconds)


class Pion:
    """A run for `alternate`, which remembers its last result."""

    def __init__(self, path, kappa, *flags):
        self.words = [*OUTBOARD, "lattice", "pion", path, "--kappa", kappa, "--csw", CSW, *flags]
        self.words += ["--device", "cpu", "--threads", 1, "--json"]
        self.result = self.megabytes = None

    def __call__(self):
        for _ in range(2):
            done = command(self.words, OPENBLAS_NUM_THREADS=1)
            self.result, self.megabytes = json.loads(done.output), done.megabytes
            if self.result["compilation_seconds"] < 0.05 * done.seconds:
                break
        return done.cpu_seconds

    def __str__(self):
        found = self.result
        share = f"; set-up {found['setup_seconds'] / found['seconds']:.0%} of the solves" * bool(found["setup_seconds"])
        return f"{found['solver']}, {found['iterations']} iterations{share}; {self.megabytes / 1000:.2f} GB"


def opened(path):
    if not (target := path.with_stem(f"{path.stem}_open")).exists():
        links = lattice.read_gauge(path, device="cpu").links.copy()
        links[-1, :, :, :, 0] = 0
        lattice.write_gauge(target, lattice.Gauge(links, boundary="open", device="cpu"))
    return target


def against_peers(options, path, is_open):
    ours, peers = Pion(path, LIGHT), {"openQCD": options.ms4 and partial(ms4, options.ms4, path, is_open)}
    if options.dd_alpha_amg and not is_open:
        peers["DD-αAMG"] = partial(dd_alpha_amg, options.dd_alpha_amg, path)
    times = alternate({ours: ours} | {name: run for name, run in peers.items() if run}, options.rounds)
    name = f"Twelve solves, κ = {LIGHT:.4f}" + ", open boundaries" * is_open
    return Row(name, times[ours], {name: times.get(name) for name in peers}, TARGET, note=str(ours))


def against_bicgstab(options, path, kappa):
    peers = {name: Pion(path, kappa, "--solver", "bicgstab", *flags) for name, flags in BICGSTABS.items()}
    times = alternate({"ours": (ours := Pion(path, kappa))} | peers, options.rounds)
    spread = times.pop("ours")
    return Row(f"Twelve solves, κ = {kappa:.4f}", spread, dict([fastest(times)]), HEAVY_TARGET, note=str(ours))


def scaling(options, size):
    for extents, kappa in ((size, LIGHT), (size, HEAVY[0]), ((2 * size[0], *size[1:]), LIGHT)):
        ours = Pion(generated(options.work, extents, "cpu"), kappa, "--solver", "multigrid")
        name = f"Twelve solves by multigrid, {'x'.join(map(str, extents))}, κ = {kappa:.4f}"
        yield Row(name, alternate({ours: ours}, options.rounds)[ours], note=str(ours))


def rows(options):
    path = generated(options.work, size := (options.side,) * 4, "cpu")
    if "light" in options.cases:
        yield against_peers(options, path, False)
    if "open" in options.cases:
        yield against_peers(options, opened(path), True)
    if "heavy" in options.cases:
        yield from (against_bicgstab(options, path, kappa) for kappa in HEAVY)
    if "scaling" in options.cases:
        yield from scaling(options, size)


def main():
    parser, cases = parser_for(__doc__, rounds=3), ["light", "open", "heavy", "scaling"]
    whole = {"type": lambda text: Path(text).absolute(), "metavar": "PATH"}
    parser.add_argument("--ms4", **whole, help="openQCD's program, built for this lattice on one rank")
    parser.add_argument("--dd-alpha-amg", **whole, help="DD-alphaAMG's program")
    parser.add_argument("--work", **whole, default=Path.cwd())
    parser.add_argument("--side", type=int, default=16, help="of the field")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    options = parser.parse_args()
    report(rows(options), options)


if __name__ == "__main__":
    main()
