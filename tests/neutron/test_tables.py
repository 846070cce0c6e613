"""Tables as people type and save them, read by native components and by McStas's C."""

import itertools
import os
import re

import numpy as np
import pytest

from outboard import neutron
from outboard.errors import InputError

CLEAN = "1.0 1200.5\n2.0 2500.25\n3.0 4100.75\n4.0 1800.5\n5.0 900.125\n"
INSTRUMENT = """DEFINE INSTRUMENT tables(string file="flux")
TRACE
{}COMPONENT source = Source_gen(radius=0.01, dist=1, focus_xw=0.02, focus_yh=0.02, Lmin=1, Lmax=5, flux_file=file)
  AT (0, 0, 0) ABSOLUTE
COMPONENT colours = L_monitor(xwidth=0.1, yheight=0.1, nL=4, Lmin=1, Lmax=5) AT (0, 0, 1) ABSOLUTE
END
"""
BLOCKS = """DEFINE COMPONENT Blocks SETTING PARAMETERS (string file="", int first=1, int last=1)
SHARE
%{
%include "read_table-lib"
%}
INITIALIZE
%{
  static t_Table tables[3];
  for (int k = first; k <= last; k++) Table_Read(&tables[k], file, k), printf("block of %ld\\n", tables[k].rows);
%}
END
"""


@pytest.fixture(scope="module", params=["", "CPU "], ids=["native", "C"])
def run(request, tmp_path_factory, mcstas):
    folder = tmp_path_factory.mktemp("tables")
    (folder / "tables.instr").write_text(INSTRUMENT.format(request.param))
    instrument = neutron.Instrument(folder / "tables.instr", device="cpu")

    def run(text):
        (folder / "flux").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = instrument.run(rays=2000, seed=1)
        assert result.stations[0].native == (not request.param)
        assert result.data_files == (os.path.realpath(folder / "flux"),)
        return result.monitors["colours"]

    return run


def test_a_clean_table_gives_its_integral(run):
    colours, flux = run(CLEAN), np.loadtxt(CLEAN.splitlines())[:, 1]
    per_angstrom = (flux[1:] + flux[:-1]) / 2 * 5 / 4  # Source_gen takes each of the 5 rows for a bin of the 4 Å
    expected = per_angstrom * np.pi * 0.02**2  # a source of π cm², and a solid angle of 0.02²
    assert (abs(colours.intensity - expected) < 4 * colours.error).all()


CSV = CLEAN.replace(" ", ",")
NUMBERED = "".join(f"{number},{row}\n" for number, row in enumerate(CSV.split()))
ALIKE = {
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CSV": "Information,flux\n" + CLEAN.replace(" ", ",") + ",\n",
    "semicolons": CLEAN.replace(" ", ";").replace("\n3", "\n;\n3"),
    "no-break": CLEAN.replace(" ", "\u00a0"),
    "remark": CLEAN.replace("2500.25", "2500.25 # checked twice"),
    "opening remark": CLEAN.replace("3.0", "/* peak */ 3.0"),
    "Fortran": CLEAN.replace("2500.25", "2.50025D+03"),
    "minus": CLEAN.replace("2500.25", "25002.5e\u22121"),
    "another table": CLEAN + "# limits\n1 2 3\n",
    "quoted": '"λ","2nd flux"\n' + re.sub(r"(\S+) (\S+)", r'"\1","\2"', CLEAN),
    "some quoted": '"# flux, as measured",\n' + CLEAN.replace("3.0", "'3.0'"),
    "spaced CSV": CLEAN.replace(" ", ", "),
    "empty columns": ",L,,flux\n" + re.sub(r"(\S+) (\S+)", r",\1,,\2,", CLEAN),
    "whole wavelengths": "L,flux\n" + CLEAN.replace(".0 ", ","),
    "settings": "Temperature 300\nL flux\n" + CLEAN + "Measured on a Monday\n",
    "shouts": "#NOTE! by hand\n" + CLEAN.replace("2500.25", "2500.25 #CHECK! this one"),
    "Latin-1": ("# Å\n" + CLEAN + "END").encode("latin-1"),
}


@pytest.mark.parametrize("text", ALIKE.values(), ids=ALIKE)
def test_a_table_reads_alike_however_it_was_saved(run, text):
    np.testing.assert_array_equal(run(text).intensity, run(CLEAN).intensity)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(".", ","), "1: '1,0' has a comma"),
        (CLEAN.replace(".", ",").replace(" ", ";"), "1: '1,0' has a comma"),
        (CLEAN.replace("2500", "2,500"), "2: '2,500.25' has a comma"),
        ("# Al\n# sigma_abs 0,231 barn\n" + CLEAN, "2: '0,231' has a comma"),
        (CLEAN.replace("1.0", "l.0"), "1: 'l.0' is not a number"),
        (CLEAN.replace("3.0", "N/A"), "3: 'N/A' is not a number"),
        (CLEAN.replace("5.0", "#N/A"), "5: '#N/A' is not a number"),
        (CLEAN.replace("3.0", "second bank\n3.0"), "3: 'second' is not a number"),
        (CLEAN.replace("3.0", "# second bank\n3.0"), "3: this comment ends the table"),
        (CLEAN.replace("4100", "41O0"), "3: '41O0.75' is not a number"),
        (CLEAN.replace("4100.75", "*******"), "3: '*******' is not a number"),
        (CLEAN.replace(" 900.125", ""), "5: this row has 1 numbers"),
        (CLEAN.encode("utf-16"), "1: this is not plain text"),
        (CLEAN.replace(".", ",").replace(" ", ", "), "1: '1,0' has a comma"),
        (re.sub(r"(\S+) (\S+)", r'"\1","\2"', CLEAN.replace(".", ",")), "1: '1,0' has a comma"),
        ("L,flux\n" + CSV.replace(".", ","), "1: there are 2 titles over 4 whole numbers"),
        (CSV.replace("1.0", "1.05").replace(".", ","), "1: '1,05,1200,5' has a comma"),
        (CLEAN.replace("4.0 1800.5\n5", "n/a n/a\nS"), "4: 'n/a' is not a number"),
        (CLEAN.replace("5.0 900.125", "S.0 900.125 # last"), "5: 'S.0' is not a number"),
        (CLEAN.replace("5.0", "# last\nS.0"), "6: 'S.0' is not a number"),
        (CLEAN.replace("5.0 900", "S.0 9OO"), "5: 'S.0' is not a number"),
        (CLEAN.replace("1.0 1200.5", "l.0 1200.5\n# more"), "1: 'l.0' is not a number"),
        (CLEAN.replace("4.0 1800.5\n5.0", "see the log\n4.0 1800.5 1\n5.0 1"), "4: 'see' is not a number"),
        (CLEAN.replace("4.0 1800.5", "# more\n4.0"), "4: this comment ends the table"),
        (CLEAN.replace("4100.75", "NaN"), "3: 'NaN' is not a finite number"),
        (CLEAN.replace("4100.75", "-inf"), "3: '-inf' is not a finite number"),
        (CLEAN.replace("4100.75", "1.#QNAN"), "3: '1.#QNAN' is not a number"),
        (CSV + "#N/A,#N/A\n", "6: '#N/A' is not a number. Give the cell a value"),
        (CSV + '"#DIV/0!","#DIV/0!"\n', "6: '#DIV/0!' is not a number"),
        ("#VALUE!,#WERT!\n" + CSV, "1: '#VALUE!' is not a number"),
        (CSV.replace("4100.75", "#N/A"), "3: '#N/A' is not a number"),
        (CSV.replace(",", ";").replace("5.0", ""), "5: the first cell is empty"),
        (CSV.replace("1200.5", ",1200.5"), "2: this row and the first have different cells empty"),
        (",L,flux\n" + NUMBERED, "1: the first column has no title"),
        ('"","L","flux"\n' + NUMBERED, "1: the first column has no title"),
        ((",L,flux\n" + NUMBERED).replace(",", ";"), "1: the first column has no title"),
        ((",L,flux\n" + NUMBERED).replace(",", "\t"), "1: the first column has no title"),
        (CLEAN.replace("3.0", '"3.0'), "3: '\"3.0' has a quote"),
        (re.sub(r"(.+)", r'"\1"', CLEAN), "1: '\"1.0' has a quote"),
        (re.sub(r"(.+)", r"(\1)", CLEAN), "1: no row starts with a number"),
    ],
    ids=itertools.count(),
)
def test_a_table_that_would_be_misread_is_refused_with_its_line(run, text, message):
    with pytest.raises(InputError, match=rf"tables.instr:3: source \(Source_gen\): .*flux:{re.escape(message)}"):
        run(text)


@pytest.mark.parametrize("text", ["", "L,flux\n", "# L flux\n"])
def test_a_table_without_rows_is_refused(run, text):
    with pytest.raises(InputError, match="flux has no rows of numbers"):
        run(text)


def test_a_table_that_c_writes_anew_is_read_anew(tmp_path, mcstas, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "anew.instr").write_text("""DEFINE INSTRUMENT anew()
DECLARE
%{
%include "read_table-lib"
%}
INITIALIZE
%{
  for (int k = 1; k < 4; k++) {
    t_Table table;
    FILE *file = fopen("made", "w");
    fprintf(file, "0 %d\\n1 %d\\n", k, k), fclose(file);
    Table_Read(&table, "made", 1), printf("got %g\\n", Table_Index(table, 0, 1)), Table_Free(&table);
  }
%}
TRACE
COMPONENT origin = Arm() AT (0, 0, 0) ABSOLUTE
END
""")
    neutron.Instrument("anew.instr", device="cpu").run(rays=1)
    assert re.findall(r"got (\d)", capsys.readouterr().out) == ["1", "2", "3"]


def test_a_component_may_read_a_table_block_by_block(tmp_path, mcstas, capsys):
    (tmp_path / "Blocks.comp").write_text(BLOCKS)
    (tmp_path / "banks").write_text(CLEAN.replace("3.0", "# second bank\n3.0"))
    line = 'COMPONENT it = Blocks(file="banks", first=first, last=last) AT (0, 0, 0) ABSOLUTE'
    (tmp_path / "blocks.instr").write_text(f"DEFINE INSTRUMENT blocks(int first, int last)\nTRACE\n{line}\nEND\n")
    instrument = neutron.Instrument(tmp_path / "blocks.instr", device="cpu")
    for first, last in (1, 2), (0, 0):
        instrument.run({"first": first, "last": last}, rays=1)
    assert re.findall(r"block of (\d)", capsys.readouterr().out) == ["2", "3", "5"]
