"""OFF and PLY geometries as people type them and as mesh tools save them."""

import itertools
import re

import pytest

from outboard import neutron
from outboard.errors import InputError
from outboard.neutron.parse import mesh_text

VERTICES = "0 0 0\n-1.5 0 0\n0 2.25 0\n0 0 1\n"
FACES = "3 0 1 2\n3 0 1 3\n3 0 2 3\n3 1 2 3\n"
CLEAN = f"OFF\n4 4 0\n{VERTICES}{FACES}"


def ending(rows, extra):
    return rows.replace("\n", f" {extra}\n")


def ply(vertex="x y z", vertices=VERTICES, faces=FACES):
    properties = "".join(f"property float {name}\n" for name in vertex.split())
    header = f"element vertex 4\n{properties}element face 4\nproperty list uchar int vertex_indices\n"
    return f"ply\nformat ascii 1.0\ncomment 2 wedges\n{header}end_header\n{vertices}{faces}"


@pytest.fixture
def read(tmp_path):
    def read(text, is_coated=False):
        (tmp_path / "wedge").write_bytes(text.encode())
        return mesh_text.for_mcstas(tmp_path / "wedge", is_coated).decode()

    return read


ALIKE = {
    "BOM and CR": "\ufeff" + CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "counts beside the keyword": CLEAN.replace("OFF\n", "OFF"),
    "qhull": CLEAN.replace("OFF", "3"),
    "typography": CLEAN.replace(" ", "\u00a0").replace("-", "\u2212"),
    "comments": "# by hand\n" + CLEAN.replace("0 0 1\n", "0 0 1 tip # 4\nThe 4 faces:\n  // 3 each\n"),
    "colours": f"COFF\n4 4 6\n{ending(VERTICES, '255 0 0 255')}{ending(FACES, '3 1 2')}",
    "edges": CLEAN + "0 1\n",
    "PLY": ply(),
    "PLY with normals": ply("x y z nx ny nz", ending(VERTICES, "0 0 1")),
    "PLY with a number first": ply("id x y z", re.sub(r"(.+)", r"7 \1", VERTICES)),
}


@pytest.mark.parametrize("text", ALIKE.values(), ids=ALIKE)
def test_a_geometry_reads_alike_however_it_was_saved(read, text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: this is no OFF or PLY"),
        ("solid wedge\n", ":1: this is no OFF or PLY"),
        ("OFF\n", ":1: the count needs 2 numbers"),
        ("OFF\n0 0 0\n", " has 0 vertices"),
        (CLEAN.replace(".", ","), ":4: '-1,5' is not a number"),
        (CLEAN.replace("2.25", "nan"), ":5: 'nan' is not a number"),
        (CLEAN.replace("-1.5", "l.5"), ":2: the counts promise 8 lines of numbers, and 7 follow"),
        (CLEAN.replace("4 4", "4 3"), ":10: line 2 counts 4 vertices and 3 faces, but more follow"),
        (CLEAN.replace("4 4", "5 3"), ":7: this vertex has 4 numbers"),
        (CLEAN.replace("4 4", "3 5"), ":6: this face has no corners"),
        (CLEAN.replace("3 1 2 3", "3 2 3 4"), ":10: a corner is 4, but must be a whole number from 0 to 3"),
        (CLEAN.replace("3 1 2 3", "4 1 2 3"), ":10: a face of 4 corners needs 5 numbers"),
        (f"OFF\n4 1 0\n{VERTICES}10{' 1' * 10}\n", " has over 9 corners"),
        (ply().replace("ascii", "binary_little_endian"), ":2: this PLY file is binary"),
        (ply().replace("end_header", ""), ":1: the PLY header has no line"),
        (ply(faces=FACES * 2), ":19: the header's counts end"),
    ],
    ids=itertools.count(),
)
def test_a_geometry_that_would_be_misread_is_refused_with_its_line(read, text, message):
    with pytest.raises(InputError, match=re.escape(f"wedge{message}")):
        read(text)


def test_a_coated_face_needs_its_coating(read):
    with pytest.raises(InputError, match=":7: a face of 3 corners, with its m, alpha and W, needs 7 numbers"):
        read(CLEAN, is_coated=True)


INSTRUMENT = """DEFINE INSTRUMENT wedge()
DECLARE
%{
%include "read_table-lib"
%include "LIBRARY"
%}
INITIALIZE
%{
  static PREFIXoff_struct mesh;
  PREFIXoff_init("wedge.off", 0, 0, 0, 1, &mesh);
  printf("got %g", mesh.vtxArray[1].x);
  for (int k = 0; k < mesh.faceSize; k++) printf(" %lu", mesh.faceArray[k]);
  puts("");
%}
TRACE
COMPONENT origin = Arm() AT (0, 0, 0) ABSOLUTE
END
"""


@pytest.mark.parametrize(("library", "prefix"), [("interoff-lib", ""), ("r-interoff-lib", "r_")])
def test_mcstas_gets_the_geometry_that_was_meant(tmp_path, mcstas, capsys, monkeypatch, library, prefix):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wedge.instr").write_text(INSTRUMENT.replace("LIBRARY", library).replace("PREFIX", prefix))
    (tmp_path / "wedge.off").write_text(f"OFF\n\n4 4 0\n{VERTICES}{ending(FACES, '1 0 0')}")
    neutron.Instrument("wedge.instr", device="cpu").run(rays=1)
    assert f"got -1.5 {' '.join(FACES.split())}\n" in capsys.readouterr().out
