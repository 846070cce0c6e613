import re
import subprocess

import pytest

from outboard.errors import InputError
from outboard.neutron import parse
from outboard.neutron.parse.installation import Installation

WHOLE = """/* Every part of the language. Å */
DEFINE INSTRUMENT whole(lambda/"AA"=2.5, int n=-3, string file="a, b", char *other, double free)
METADATA "text/plain" note %{
Some words
%}
DEPENDENCY "-DEXTRA"
DECLARE %{
  double shared; // 100%} is no end
%}
USERVARS %{
  int flag;
%}
INITIALISE %{
  shared = 1;
%}
TRACE
% a comment of the old kind
COMPONENT 1st = Arm() AT (0, 0, 0) ABSOLUTE
SPLIT 2 * n COMPONENT slit = Slit(xwidth=atan2(1, 2) /* why */ + 1e-3, list={1, 2}, xwidth=9)
  WHEN flag > 0 && n%2 AT (0, 0, lambda) RELATIVE PREVIOUS ROTATED (0, 90, 0) RELATIVE ABSOLUTE GROUP pair
  EXTEND %{
    flag = 1;
  %}
  JUMP NEXT(2) WHEN x == 0
COMPONENT COPY(slit) = COPY(PREVIOUS)(list=COMP_GETPAR(PREVIOUS, list)) AT (0, 0, 1) RELATIVE PREVIOUS(2)
SEARCH "parts"
CPU SPLIT COMPONENT MYSELF = Arm AT (0, 0, 1) RELATIVE slit JUMP 1st ITERATE n METADATA json inner %{
{}
%}
COMPONENT COPY = Arm() AT (0, 0, 1) RELATIVE PREVIOUS(9)
SAVE %{
  saved();
%}
FINALLY %{
  finished();
%}
END
"""
INNER = """DEFINE INSTRUMENT inner(a=1, b=2)
INITIALIZE %{
  puts("inner");
%}
TRACE
REMOVABLE COMPONENT dropped = Arm() AT (0, 0, 0) ABSOLUTE
COMPONENT kept = Arm() AT (0, 0, 1) RELATIVE PREVIOUS
COMPONENT COPY(kept) = Arm() AT (0, 0, 3) RELATIVE PREVIOUS
END
"""
OUTER = """DEFINE INSTRUMENT outer(a=5)
INITIALIZE %{
  puts("outer");
%}
TRACE
REMOVABLE COMPONENT before = Arm() AT (0, 0, 0) ABSOLUTE
%include "inner.instr"
REMOVABLE COMPONENT after = Arm() AT (0, 0, 4) RELATIVE PREVIOUS
COMPONENT last = Arm() AT (0, 0, 5) RELATIVE PREVIOUS(2)
END
"""


def read(folder, text, name="test.instr", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return parse.read_instrument(folder / name, **options)


def words(block):
    return " ".join("".join(code.text for code in block).split())


def trace(lines, header=""):
    return f"DEFINE INSTRUMENT test() {header}\nTRACE\nCOMPONENT origin = Arm() AT (0, 0, 0) ABSOLUTE\n{lines}\nEND\n"


def test_parameters_and_sections(tmp_path):
    instrument = read(tmp_path, WHOLE)
    assert [(p.name, p.kind, p.default and p.default.text, p.unit) for p in instrument.parameters] == [
        ("lambda", "double", "2.5", "AA"),
        ("n", "int", "-3", ""),
        ("file", "string", '"a, b"', ""),
        ("other", "string", None, ""),
        ("free", "double", None, ""),
    ]
    sections = instrument.declare, instrument.uservars, instrument.initialize, instrument.save, instrument.finally_
    assert list(map(words, sections)) == [
        *("double shared; // 100%} is no end", "int flag;", "shared = 1;", "saved();", "finished();")
    ]
    assert instrument.declare[0].place.line == 8
    assert [(m.kind, m.name, m.text) for m in instrument.metadata] == [("text/plain", "note", "Some words\n")]
    assert [flags.text for flags in instrument.dependencies] == ["-DEXTRA"]
    assert instrument.search == (tmp_path / "parts",)


def test_instances_resolve_their_references(tmp_path):
    first, slit, copy, fourth, fifth = instances = read(tmp_path, WHOLE).instances
    assert [each.name for each in instances] == ["1st", "slit", "slit_3", "Comp_4", "Comp_5"]
    assert [(each.at.frame, each.rotated.frame) for each in instances] == [
        *((None, None), (0, None), (0, 0), (1, 1), (None, None))
    ]
    assert {name: value.text for name, value in slit.arguments.items()} == {
        "xwidth": "atan2(1, 2) + 1e-3",
        "list": "{1, 2}",
    }
    assert (slit.when.text, slit.split.text, slit.place.line) == ("flag > 0 && n%2", "2 * n", 19)
    assert (copy.type, copy.when, copy.group, copy.extend, copy.split) == ("Slit", slit.when, "pair", (), None)
    assert (copy.arguments["xwidth"], copy.arguments["list"].text) == (
        slit.arguments["xwidth"],
        "COMP_GETPAR(slit, list)",
    )
    assert [(j.target, j.iterate) for each in instances for j in each.jumps] == [(3, False), (4, False), (0, True)]
    assert (fourth.split.text, fourth.cpu, fourth.metadata[0].name, fifth.cpu) == ("10", True, "inner", False)


@pytest.mark.parametrize(
    "saved",
    [
        WHOLE.replace("\n", "\r\n").encode(),
        WHOLE.encode("utf-8-sig"),
        WHOLE.encode("latin-1"),
        re.sub(r"\b(?!COMP_|AA\b)[A-Z]{2,}\b", lambda word: word[0].capitalize(), WHOLE).replace("-Dextra", "-DEXTRA"),
        WHOLE.replace("\n", " \t\n").replace("%{ \t\nSome words \t", "%{\nSome words").rstrip(),
    ],
    ids=["crlf", "bom", "latin-1", "case", "blanks"],
)
def test_files_as_users_save_them_read_alike(tmp_path, saved):
    def gist(instrument):
        return re.sub(r"(?: |\\t)+|\\n", "", repr(instrument))

    assert gist(read(tmp_path, saved)) == gist(read(tmp_path, WHOLE))


def test_an_included_instrument_joins_as_it_does_in_mcstas(tmp_path, mcstas):
    (tmp_path / "inner.instr").write_text(INNER)
    ours = read(tmp_path, OUTER)
    subprocess.run([mcstas.prefix / "bin" / "mcstas", "test.instr"], cwd=tmp_path, check=True, capture_output=True)
    theirs = (tmp_path / "test.c").read_text(errors="replace")
    assert [each.name for each in ours.instances] == re.findall(r"_(\w+)_var\._index=", theirs)
    assert re.findall(r"inner|outer", words(ours.initialize)) == re.findall(r'puts\("(inner|outer)"', theirs)
    assert [(p.name, p.default.text) for p in ours.parameters] == [("a", "5"), ("b", "2")]
    assert str(ours.instances[1].place) == f"{tmp_path}/inner.instr:7"
    assert (ours.instances[-1].place.line, ours.instances[-1].at.frame) == (9, 1)


def test_a_library_is_its_header_then_its_body(tmp_path):
    (tmp_path / "lib.h").write_text('int f(void);\n%include "lib"\n')
    (tmp_path / "lib.c").write_text("int f(void) { return 1; }\n")
    declare = read(tmp_path, trace("", 'DECLARE %{\nint a;\n  %include "lib"\nint b;\n%}')).declare
    assert [(code.place.file.name, code.place.line, code.library) for code in declare] == [
        *(("test.instr", 2, None), ("lib.h", 1, "lib"), ("lib.c", 1, "lib"), ("test.instr", 4, None))
    ]


def test_a_component_inherits_parameters_and_sections(tmp_path):
    (tmp_path / "Parent.comp").write_text(
        "DEFINE COMPONENT Parent SETTING PARAMETERS (a=1, vector b={1, 2})\n"
        "INITIALIZE %{\none;\n%}\nTRACE %{\ntwo;\n%}\nFINALLY %{\nthree;\n%}\nEND"
    )
    (tmp_path / "Child.comp").write_text(
        "DEFINE COMPONENT Child INHERIT Parent SETTING PARAMETERS (int c)\n"
        "INITIALIZE INHERIT Parent EXTEND %{\nmore;\n%}\nFINALLY %{\nown;\n%}\nEND"
    )
    child = parse.read_component(tmp_path / "Child.comp", Installation(tmp_path / "test.instr"))
    assert {name: p.kind for name, p in child.parameters.items()} == {"a": "double", "b": "vector", "c": "int"}
    assert list(map(words, (child.initialize, child.trace, child.finally_))) == ["one; more;", "two;", "own;"]


def test_shell_lines_run_only_when_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = trace('// SHELL "touch comment"\nsearch /* */ shell "touch searched; echo $PWD"', 'SHELL "touch ran"')
    instrument = read(tmp_path, text)
    with pytest.raises(InputError, match=r"test.instr:1: .*touch ran\n.*--allow-shell"):
        parse.refuse_shell(instrument)
    assert (len(instrument.shell), [file.name for file in tmp_path.iterdir()]) == (2, ["test.instr"])
    assert read(tmp_path, text, allow_shell=True).search == (tmp_path,)
    assert {file.name for file in tmp_path.iterdir()} == {"test.instr", "ran", "searched"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("COMPONENT a = Arm() AT (0, 0, 0) RELATIV origin", r":4: syntax error.*`RELATIV`.*Did you mean `RELATIVE`"),
        ("COMPONENT a = Slit(xwidth=1 yheight=2) AT (0, 0, 0) ABSOLUTE", r":4: .*comma missing"),
        ("COMPONENT a = Slit(xwidth=1\nAT (0, 0, 0) ABSOLUTE", r":5: .*unexpected `AT`. Expected `\)` or `,`"),
        ("COMPONENT a = Arm() AT (0, 0) ABSOLUTE", r":4: .*unexpected `\)`. Expected `,`"),
        ("COMPONENT a = Arm() AT (0, 0, 0) RELATIVE Origin", r":4: .*`Origin`.*Did you mean `origin`"),
        ("COMPONENT origin = Arm() AT (0, 0, 0) ABSOLUTE", r":4: .*already an instance named `origin`, at .*:3"),
        ("COMPONENT a = Arm() AT (0, 0, 0) ABSOLUTE JUMP NEXT WHEN 1", r":4: this JUMP leads outside"),
        ("COMPONENT a = Arm() AT (0, 0, 0) ABSOLUTE EXTEND %{\nx = 1;", r":4: .*never closed"),
        ("/* no end", r":4: .*comment is never closed"),
        ('COMPONENT a = Arm(s="x) AT (0, 0, 0) ABSOLUTE', r":4: .*string is not closed"),
        ('%include "test.instr"', r":4: circular %include: test.instr includes test.instr"),
        ('%include "tset.instr"', r":4: cannot find .*Did you mean `test.instr`"),
        (f"COMPONENT a = Arm(b={'(' * 5000}1{')' * 5000}) AT (0, 0, 0) ABSOLUTE", r":4: brackets nest deeper"),
        ("\0", r" is not plain text"),
    ],
    ids=range(14),
)
def test_an_error_names_its_line(tmp_path, lines, message):
    with pytest.raises(InputError, match=f"test.instr{message}"):
        read(tmp_path, trace(lines))


def test_includes_that_multiply_are_refused(tmp_path):
    for level in range(20):
        (tmp_path / f"{level}.h").write_text(f'%include "{level + 1}.h"\n' * 2 if level < 19 else "")
    with pytest.raises(InputError, match="includes more than the limit"):
        read(tmp_path, trace("", 'DECLARE %{\n%include "0.h"\n%}'))


def test_a_local_copy_wins_and_is_not_stock(tmp_path, mcstas):
    installation = Installation(tmp_path / "test.instr")
    assert installation.is_stock(installation.component_path("Slit"))
    (tmp_path / "Slit.comp").touch()
    assert installation.component_path("Slit") == tmp_path / "Slit.comp"
    assert not installation.is_stock(tmp_path / "Slit.comp")
    assert installation.data_file("Al.laz") == mcstas.root / "data" / "Al.laz"


def test_everything_that_mcstas_ships_parses(mcstas):
    instruments = [parse.read_instrument(path) for path in mcstas.root.rglob("*.instr")]
    types = [parse.read_component(path, Installation(path)) for path in mcstas.root.rglob("*.comp")]
    assert (len(instruments), len(types)) == (303, 376)
    assert {each.path.stem for each in instruments if each.shell} == {"ESS_butterfly_MCPL_test", "Radiography_Sword"}


def test_a_cached_tree_reads_alike_and_a_damaged_one_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(tmp_path / "cache"))
    fresh = read(tmp_path, WHOLE)
    (entry,) = (tmp_path / "cache").glob("*/parse-trees-*")
    whole = entry.read_text()
    for damaged in (whole[:100], whole.replace('"1', '"3')):  # the second is still a tree
        assert damaged != whole
        entry.write_text(damaged)
        assert read(tmp_path, WHOLE) == fresh
    monkeypatch.setattr("outboard.neutron.parse.grammar.parse", None)
    assert read(tmp_path, WHOLE) == fresh
