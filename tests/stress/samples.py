"""Sound files of each kind that outboard reads. Each function writes its files into the working folder."""

import shutil
import struct
import zlib
from pathlib import Path

from diagnostics import support
from lattice.oracle import random_angles, random_links
from stress.support import warm_up

from outboard import lattice, qmc

HERE, SIZE = Path(__file__).parent, (4, 4, 4, 4)
SHORT = "-w 4 --steps 1 --equilibration 1 -s 1"
MEASURE = "lattice measure field --kappa 0.1 -o out.h5"
INPUT = """\
[Lattice parameters]
kappa 0.12 0.11   # two flavours
csw   1.2
isw   0
[Boundary conditions]
type  3
theta 0.5 0.0 0.0
[Dirac operator]
mu    0.01
eoflg 0
[Solver 0]
solver CGNE
nkv   16
nmx   200
res   1.0e-3
[SAP]
bs    4 4 4 4
"""


def instruments():
    for name in ("slits.instr", "foil.instr", "Foil.comp"):
        shutil.copy(HERE / name, name)


def gauge_fields():
    links = random_links(SIZE)
    lattice.write_gauge("field", lattice.Gauge(links))
    lattice.write_gauge("charged", lattice.Gauge(links, random_angles(SIZE)))
    Path("solve.in").write_text(INPUT)
    data = links.transpose(0, 3, 2, 1, 4, 5, 6)[:, :, :, :, [1, 2, 3, 0]].astype(">c16", order="C")
    sums = [0, 0]
    for number, site in enumerate(data.reshape(-1, 36)):
        twice = zlib.crc32(site.tobytes()) * (2**32 + 1)
        sums = [total ^ twice >> 32 - number % n & 2**32 - 1 for total, n in zip(sums, (29, 31), strict=True)]
    records = {
        b"ildg-format": b"<f><precision>64</precision><lx>4</lx><ly>4</ly><lz>4</lz><lt>4</lt></f>",
        b"ildg-binary-data": data.tobytes(),
        b"scidac-checksum": b"<c><suma>%x</suma><sumb>%x</sumb></c>" % tuple(sums),
    }
    with open("field.lime", "wb") as file:
        for name, payload in records.items():
            file.write(struct.pack(">IHHQ128s", 0x456789AB, 1, 0, len(payload), name) + payload)
            file.write(bytes(-len(payload) % 8))


def measurements():
    gauge_fields()
    warm_up(MEASURE)


def nexus_folder():
    instruments()
    warm_up("neutron run slits.instr -n 200 -s 1 -d out --format NeXus")


def helium():
    """he.chk, and a run of it with its Jastrow factor."""
    from qmc.support import checkpoint

    from outboard.qmc.system.reading import read_system
    from outboard.qmc.wavefunction.jastrow_form import default_jastrow

    shutil.copy(checkpoint("he"), "he.chk")
    Path("he.json").write_text(default_jastrow(read_system(Path("he.chk"))).text())
    warm_up(f"qmc vmc he.chk -n 4 {SHORT}")


def water():
    shutil.copy(qmc.EXAMPLE, "water.chk")


def cell():
    from qmc.support import checkpoint

    shutil.copy(checkpoint("h-cell"), "cell.chk")


def program(recipe):
    support.sh(f"{support.RECIPES[recipe]} -o program", ".")
