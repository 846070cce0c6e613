"""Gauge files and input files."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from lattice.oracle import Field, moved, ordered_fields, random_angles, random_links, su3

from outboard import lattice
from outboard.errors import InputError
from outboard.lattice.io import disk

SIZE = 4, 4, 6, 4


def export(links, angles=None, **boundaries):
    """The bytes of openQCD's and openQxD's format, site by site."""
    field, plain = Field(links, angles, **boundaries), Field(links, angles, **(boundaries | {"cstar": 0}))
    odd = [x for x in np.ndindex(SIZE) if sum(x) % 2]
    stored = [field.link(moved(x, mu, -back), mu) for x in odd for mu in range(4) for back in (0, 1)]
    su3, u1 = (np.array(each) for each in zip(*stored, strict=True))
    if boundaries.get("cstar"):  # the headers describe the records, handed out as on a periodic lattice
        plain.links, plain.angles = links.copy(), angles.copy()
        for k, (x, mu) in enumerate((x, mu) for x in odd for mu in range(4)):
            at = *plain.inside(moved(x, mu, -1)), mu
            plain.links[at], plain.angles[at] = su3[2 * k + 1], u1[2 * k + 1]
    content = struct.pack("<4id", *SIZE, 3 * plain.plaquette()) + su3.tobytes()
    if angles is None:
        return content
    loops = [(x, [(m, 1), (n, 1), (m, -1), (n, -1)]) for x in np.ndindex(SIZE) for n in range(4) for m in range(n)]
    cosines = [np.cos(flux) * u.any() for u, flux in (plain.loop(*loop) for loop in loops)]
    return content + struct.pack("<d", np.mean(cosines)) + u1.tobytes()


def lime(links, bits=64, described=True):
    data = links.transpose(0, 3, 2, 1, 4, 5, 6)[:, :, :, :, [1, 2, 3, 0]].astype(f">c{bits // 4}", order="C")
    sums = [0, 0]
    for rank, site in enumerate(data.reshape(-1, 36)):
        crc = f"{zlib.crc32(site.tobytes()):032b}"
        sums = [s ^ int(crc[rank % n :] + crc[: rank % n], 2) for s, n in zip(sums, (29, 31), strict=True)]
    extents = "".join(f"<l{axis}> {n} </l{axis}>" for axis, n in zip("txyz", SIZE, strict=True))
    form = f'<ildgFormat xmlns="urn:ildg"><field>su3gauge</field><precision>{bits}</precision>{extents}</ildgFormat>\0'
    records = {"other": b"odd", "ildg-format": form.encode(), "ildg-binary-data": data.tobytes()}
    records["scidac-checksum"] = "<c><suma>{:x}</suma><sumb>{:x}</sumb></c>".format(*sums).encode()
    return b"".join(
        struct.pack(">IHHQ128s", 0x456789AB, 1, 0, len(payload), name.encode()) + payload + bytes(-len(payload) % 8)
        for name, payload in records.items()
        if described or name == "ildg-binary-data"
    )


@pytest.fixture
def read(tmp_path):
    def from_bytes(content, **options):
        (tmp_path / "field").write_bytes(content)
        return lattice.read_gauge(tmp_path / "field", device="cpu", **options)

    return from_bytes


@pytest.mark.parametrize(
    ("boundaries", "has_u1"),
    [
        ({}, False),
        ({"boundary": "sf", "phi_prime": (0.9, 0.1)}, False),
        ({"boundary": "open"}, True),
        ({"cstar": 3}, True),
    ],
)
def test_the_export_format_is_read_and_written(read, tmp_path, boundaries, has_u1):
    fields = random_links(SIZE, boundaries.get("boundary")), random_angles(SIZE) if has_u1 else None
    content, field = export(*fields, **boundaries), Field(*fields, **boundaries)
    gauge = read(content, **boundaries)
    assert (gauge.links == field.links).all() and (not has_u1 or (gauge.angles == field.angles).all())
    lattice.write_gauge(tmp_path / "copy", gauge)
    written = (tmp_path / "copy").read_bytes()
    assert written[:16] == content[:16]
    assert np.frombuffer(written[16:]) == pytest.approx(np.frombuffer(content[16:]), rel=1e-13, abs=0)


def test_a_file_of_u1_alone_has_unit_links(read):
    unit, angles = lattice.Gauge.unit(SIZE, device="cpu").links, random_angles(SIZE)
    content = export(unit, angles)
    gauge = read(content[:16] + content[24 + unit.nbytes :])
    assert (gauge.links == unit).all() and (gauge.angles == angles).all()


def test_ildg_is_read_in_both_precisions(read):
    links = random_links(SIZE)
    assert (read(lime(links)).links == links).all()
    assert (read(lime(links, 32, described=False), size=SIZE).links == links.astype(np.complex64)).all()
    assert (read(lime(links), cstar=1).links == Field(links, cstar=1).links).all()


@pytest.mark.parametrize("cstar", range(4))
def test_the_links_tell_cstar_boundaries(read, cstar):
    links, angles = ordered_fields(SIZE, cstar)
    both, field = export(links, angles, cstar=cstar), Field(links, angles, cstar=cstar)
    su3_end = 24 + links.nbytes
    for content in (both, both[:su3_end], both[:16] + both[su3_end:], lime(links, 32)):
        assert read(content).lattice.cstar == read(content, cstar=cstar).lattice.cstar == cstar
        for wrong in {0, 1, 2, 3} - {cstar}:
            with pytest.raises(InputError, match=f"cstar is {wrong}, but its links have cstar {cstar}: across the"):
                read(content, cstar=wrong)
    gauge = read(both)
    assert (gauge.links == field.links).all() and (gauge.angles == field.angles).all()


def test_boundaries_that_the_links_cannot_settle_are_asked_for(read):
    swapped = ordered_fields((4, 6, 4, 4), 1)[0].swapaxes(1, 2)[:, :, :, :, [0, 2, 1, 3]]  # C* in y alone
    with pytest.raises(InputError, match="fit no --cstar"):
        read(lime(swapped))
    rough = export(su3(1, (*SIZE, 4), 100), random_angles(SIZE), cstar=3)
    with pytest.raises(InputError, match="too rough.*Give --cstar"):
        lattice.Dirac(read(rough), kappa=0.1, charge=2)
    assert lattice.Dirac(read(rough, cstar=3), kappa=0.1, charge=2).gauge.lattice.cstar == 3


@pytest.mark.parametrize("wrong", ["links", "angles"])
def test_a_mirror_half_must_be_the_conjugate(wrong):
    field = Field(random_links(SIZE), random_angles(SIZE), cstar=1)
    field.angles[0, 5] += 2 * np.pi  # the same phases
    lattice.Gauge(field.links, field.angles, size=SIZE, cstar=1, device="cpu")
    getattr(field, wrong)[2, 1, 3, 0, 2] = getattr(field, wrong)[2, 5, 3, 0, 2]
    with pytest.raises(InputError, match="t,x,y,z = 2,[15],3,0 in direction 2 is not the conjugate"):
        lattice.Gauge(field.links, field.angles, size=SIZE, cstar=1, device="cpu")


def test_a_gauge_group_takes_its_part_of_a_file(read):
    links, angles = random_links(SIZE, "open"), random_angles(SIZE)
    content = export(links, angles, boundary="open")
    colour, charge = read(content, group="SU(3)"), read(content, group="U(1)")
    assert (colour.links == links).all() and colour.angles is None
    assert (charge.links == (links != 0) * np.eye(3)).all() and (charge.angles == angles).all()
    for group in ("U(1)", "SU(3)xU(1)"):
        with pytest.raises(InputError, match=r"holds a field of SU\(3\) alone"):
            read(lime(links), group=group)


def test_files_of_version_1_open_whole(tmp_path):
    """The files in `stored` were written by outboard 0.1.0, which printed these plaquettes. Never write them again."""
    stored, size = Path(__file__).with_name("stored"), (4, 4, 4, 4)
    quenched = lattice.read_gauge(stored / "quenched.cnfg", device="cpu")
    assert quenched.plaquette() == pytest.approx(0.5532134000150507, abs=1e-14)
    charged = lattice.read_gauge(stored / "cstar_qed.cnfg", cstar=3, device="cpu")
    plaquettes = charged.plaquette(), charged.u1_plaquette()
    assert plaquettes == pytest.approx((0.49041714773938927, 0.8080868429751135), abs=1e-14)
    field = Field(random_links(size, "open"), random_angles(size), cstar=3)
    assert abs(charged.links - field.links).max() < 1e-14 and abs(charged.angles - field.angles).max() < 1e-14
    for name, gauge in (("quenched.cnfg", quenched), ("cstar_qed.cnfg", charged)):
        lattice.write_gauge(tmp_path / name, gauge)
        again, first = (np.fromfile(folder / name, offset=16) for folder in (tmp_path, stored))
        assert again == pytest.approx(first, rel=1e-13, abs=0)


def flipped(content, at, bits):
    return content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :]


def test_damage_is_refused_with_its_cause(read):
    good, ildg = export(random_links(SIZE)), lime(random_links(SIZE))
    swapped = good[:24] + good[168:312] + good[24:168] + good[312:]
    for content, cause in (
        (b"", "truncated"),
        (b"[Run name]\nname first\n" * 9, "is text"),
        (b'{"format": "outboard-lattice-chain", "version": 1}', "record that `generate` writes"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "an HDF5 file"),
        (good[: 28 + 192 * 384], "a spinor field"),
        (good[:-1], "truncated: it has 221207 bytes, and a 4x4x6x4 lattice needs 221208"),
        (good + b"\n", "wrong size"),
        (flipped(good, 8, 1), "extent 7 in y .* is odd"),
        (flipped(good, 3, 64), "out of range"),
        (flipped(good, 21, 1), "header has the SU.3. plaquette"),
        (flipped(good, 24 + 6, 8), "not in SU"),
        (swapped, "header has the SU.3. plaquette"),
        (good[:16] + struct.pack("<d", np.nan) + good[24:], "plaquette nan"),
        (ildg[:5000], "truncated: the record 'ildg-binary-data'"),
        (ildg[:200], "truncated inside the LIME header"),
        (ildg[:152], "0 records ildg-binary-data"),
        (flipped(ildg, 5007, 1), "checksum"),
        (flipped(ildg, 152, 1), "no LIME record begins at byte 152"),
        (ildg.replace(b"<lx> 4", b"<lx> 6"), "its links have 221184 bytes"),
        (ildg.replace(b"</lx>", b"</lw>"), "ildg-format is damaged"),
        (lime(random_links(SIZE), described=False), "--size"),
    ):
        with pytest.raises(InputError, match=f"field: .*{cause}"):
            read(content)
    with pytest.raises(InputError, match="grid 1x1x2x1 does not divide"):
        read(good, grid=(1, 1, 2, 1))
    with pytest.raises(InputError, match="is open, not periodic"):
        read(export(random_links(SIZE, "open")), boundary="periodic")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (target := tmp_path / "field").write_bytes(b"old")
    monkeypatch.setattr(disk.os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space"):
        lattice.write_gauge(target, lattice.Gauge.unit(SIZE, device="cpu"))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


INPUT = """
[Run name]
name         first

[Lattice parameters]
beta         5.3
kappa        0.125 0.13   # light and strange
isw          1
csw          1.9

[Boundary conditions]
type         2
phi'         0.9 -7.6e-1
cF           0.95
cF'          1.1
theta        0.5 1 -.5

[Solver 3]
solver       SAP_GCR
nkv          16
nmr          4
ncy          5
nmx          128
istop        0
res          1.0e-12

[Solver 7]
solver       CGNE
nmx          256
res          1e-8

[SAP]
bs           4 4 2 4

[Initial configuration]
type         d

[HMC parameters]
mu           0.01

[Deflation subspace generation]
kappa        0.5

[Level 0]
lambda       0.19

[Solver 8]
solver       QUDA
tol          1e-12

[Solver 8 Multigrid]
n_level      2

[Notes of our own]
type         test
"""


@pytest.fixture
def read_text(tmp_path):
    def from_text(text, **options):
        (tmp_path / "run.in").write_bytes(text.encode())
        return lattice.read_input(tmp_path / "run.in", **({"flavour": 1} | options))

    return from_text


@pytest.mark.parametrize("text", [INPUT, "\ufeff" + INPUT.upper().lstrip().replace("\n", " \r\n").replace("  ", "\t")])
def test_an_input_file_gives_arguments(read_text, text):
    found = read_text(text)
    assert found.gauge == {"boundary": "open-sf", "phi_prime": (0.9, -0.76)}
    couplings = {"kappa": 0.13, "csw": 1.9, "clover": "exponential", "cf": 0.95, "cf_prime": 1.1}
    assert found.dirac == couplings | {"theta": (0.5, 1, -0.5)}
    assert lattice.Solver(**found.solver) == lattice.Solver("gcr", 1e-12, 128, 16, (4, 4, 2, 4), 5, 4)
    assert read_text(text, solver=7).solver["method"] == "cg"


def test_openqxds_flavours(read_text):
    text = (
        "[Boundary conditions]\ntype open\ncstar 3\n[Flavour 0]\nkappa 0.1\n[Flavour 1]\nqhat -2\nsu3csw 2\nu1csw 1\n"
    )
    found = read_text(text)
    assert (found.gauge, found.dirac) == ({"boundary": "open", "cstar": 3}, {"charge": -2, "csw": 2, "u1csw": 1})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1.9", "1,9", r"run.in:9: csw is '1,9'"),
        ("0.5 1 ", "0.5 ", "run.in:16: theta needs 3 values"),
        ("SAP_GCR", "GMRES", "one of cgne"),
        ("cF  ", "cF 1\ncF  ", "run.in:15: cF has another value"),
        ("[SAP]", "[SAP", "lacks its ]"),
        (" 0.13 ", " ", "no flavour 1"),
        ("csw ", "c_sw ", r"run.in:9: \[Lattice parameters\] has no setting `c_sw`. Did you mean `csw`"),
        ("cF' ", "cFp ", "no setting `cFp`. Did you mean `cF`"),
        ("nmx          256", "nmax 256", r"\[Solver 7\] has no setting `nmax`. Did you mean `nmx`"),
        ("isw ", "cstar ", r"It belongs in \[Boundary conditions\]"),
        ("isw ", "; isw ", "a comment begins with #"),
        ("[Lattice parameters]", "[Latice parameter]", r"run.in:5: .* Did you mean \[Lattice parameters\]"),
        ("[Lattice parameters]", "[Dirac]", r"Did you mean \[Dirac operator\]"),
        ("[Boundary conditions]", "[Boundaries]", r"Did you mean \[Boundary conditions\]"),
        ("[Solver 3]", "[Solver3]", r"Did you mean \[Solver 3\]"),
        ("[Lattice parameters]", "[Flavor 1]", r"Did you mean \[Flavour 1\]"),
        ("[SAP]", "[SPA]", r"Did you mean \[SAP\]"),
        ("[Lattice parameters]", "Lattice parameters", "run.in:5: a section's title needs brackets"),
        ("[Lattice parameters]", "Lattice parameters]", r"run.in:5: .* lacks its \["),
        ("[Run name]", "mu 0.1\n[Run name]", "run.in:2: `mu` is in no section"),
    ],
)
def test_a_bad_input_file_is_refused_with_its_line(read_text, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_text(INPUT.replace(old, new))


@pytest.mark.parametrize(
    ("group", "clover", "couplings"),
    [
        ("U(1)", "csw 1.5", {"charge": 2, "u1csw": 1.5}),
        ("U(1)", "su3csw 1.9\nu1csw 1", {"charge": 2, "u1csw": 1}),
        ("SU(3)", "su3csw 1.9\nu1csw 1", {"csw": 1.9}),
        ("SU(3)xU(1)", "su3csw 1.9\nu1csw 1", {"charge": 2, "csw": 1.9, "u1csw": 1}),
    ],
)
def test_the_gauge_group_decides_which_couplings_count(read_text, group, clover, couplings):
    found = read_text(f"[Gauge group]\ngauge {group}\n[Flavour 1]\nqhat 2\n{clover}\n")
    assert (found.gauge, found.dirac) == ({"group": group}, couplings)


def test_a_deflated_solver_takes_its_subspace_from_the_file(read_text):
    deflated = read_text(INPUT.replace("SAP_GCR", "DFL_SAP_GCR") + "[Deflation subspace]\nbs 4 6 4 4\nNs 28\n").solver
    assert (deflated["method"], deflated["aggregate"], deflated["vectors"]) == ("multigrid", (4, 6, 4, 4), 28)


def test_a_section_for_quda_gives_its_tolerance_and_a_remark(read_text):
    found = read_text(INPUT, solver=8)
    assert found.solver == {"tolerance": 1e-12} and "in QUDA's place" in found.remark and not read_text(INPUT).remark


def test_ildg_keeps_boundaries_that_its_links_do_not_tell(tmp_path):
    given = {"boundary": "sf", "phi_prime": (0.9, 0.1)}
    lattice.write_gauge(path := tmp_path / "sf.ildg", lattice.Gauge(random_links(SIZE), **given, device="cpu"))
    for options in ({}, given):
        gauge = lattice.read_gauge(path, **options, device="cpu")
        assert (gauge.boundary, gauge.phi_prime) == tuple(given.values())
    for options in ({"boundary": "periodic"}, {"phi_prime": (0, 0)}):
        with pytest.raises(InputError, match="records --boundary sf --phi-prime 0.9,0.1"):
            lattice.read_gauge(path, **options)


def test_ildg_is_written_in_its_order_with_a_checksum(tmp_path, system):
    lattice.write_gauge(path := tmp_path / "field.lime", system.gauge)
    content = path.read_bytes()
    assert np.roll(system.links, -1, 4).transpose(0, 3, 2, 1, 4, 5, 6).astype(">c16").tobytes() in content
    assert b"<lz>6</lz>" in content and (lattice.read_gauge(path).links == system.links).all()
    path.write_bytes(content[:5000] + bytes([content[5000] ^ 1]) + content[5001:])
    with pytest.raises(InputError, match="checksum"):
        lattice.read_gauge(path)


@pytest.mark.parametrize(
    ("kind", "rows", "numbers", "dtype"),
    [
        ("", 2, "IEEE32", ">c8"),
        ("", 2, "IEEE64", "<c16"),
        ("_3x3", 3, "IEEE32", "<c8"),
        ("_3x3", 3, "IEEE64BIG", ">c16"),
    ],
)
def test_nersc_is_read_and_checked(tmp_path, system, kind, rows, numbers, dtype):
    data = np.roll(system.links, -1, 4).transpose(0, 3, 2, 1, 4, 5, 6)[..., :rows, :].astype(dtype).tobytes()
    header = (
        f"BEGIN_HEADER\r\nDATATYPE = 4D_SU3_GAUGE{kind}\nDIMENSION_1 = 4\nDIMENSION_2 = 4\nDIMENSION_3 = 6\n"
        f"DIMENSION_4 = 4\nCHECKSUM = {sum(np.frombuffer(data, dtype[0] + 'u4').tolist()) % 2**32:x}\n"
        f"PLAQUETTE  = {system.gauge.plaquette():.8f}\nFLOATING_POINT = {numbers}\nEND_HEADER\r\n"
    ).encode()
    (path := tmp_path / "field").write_bytes(header + data)
    assert abs(lattice.read_gauge(path).links - system.links).max() < 1e-6
    faults = {"truncated": header + data[:-1], "checksum": header + data[:-1] + b"x", "END_HEADER": header[:50]}
    faults |= {"plaquette": header.replace(b"= 0.", b"= 1.") + data, "DATATYPE": header.replace(b"SU3", b"SU2") + data}
    for cause, content in faults.items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            lattice.read_gauge(path)
