"""Our C runtime has the names that McStas's headers declare."""

import re
from pathlib import Path

from outboard import neutron
from outboard.neutron.host import ctext
from outboard.neutron.parse.model import Code, FileLine

HEADERS = ("mccode-r.h", "mcstas-r.h", "metadata-r.h")
MAIN_PROGRAM = {  # McStas's own steps, which outboard takes in its place
    *("mccode_main", "mcreadparams", "init", "raytrace", "finally", "display"),
    *("sort_absorb_last", "sort_absorb_last_serial"),
}
UNUSABLE = {"JUMPTOCOMP"}  # it names a variable that McStas 3 does not have


def declared(mcstas, folder):
    """Macros, functions, variables and types, as the preprocessor leaves them for one process on this system."""
    includes = "".join(f'#include "{mcstas.root / "share" / header}"\n' for header in HEADERS)
    (folder / "all.c").write_text(
        f'#define MCCODE_NAME "mcstas"\n#define RNG_ALG 2\n#define _RNG_ALG_KISS 2\n{includes}'
    )
    parts = re.split(r'^# \d+ "(.*)".*$', mcstas.call(["cc", "-w", "-E", "-dD", "all.c"], folder), flags=re.MULTILINE)
    text = "".join(text for file, text in zip(parts[1::2], parts[2::2], strict=True) if Path(file).name in HEADERS)
    names = {each.name for each in ctext.declarations([Code(text, FileLine(folder, 1))])}
    code = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    names |= {*re.findall(r"^\w[\w \t*]*?\b(\w+)\s*\(", code, re.MULTILINE), *re.findall(r"typedef.*?(\w+);", code)}
    return names - {*re.findall(r"^#undef (\w+)", text, re.MULTILINE), "void", "int"}


def test_a_component_finds_every_name(mcstas, tmp_path):
    names = declared(mcstas, tmp_path) - MAIN_PROGRAM - UNUSABLE
    assert len(names) > 200 and {"solve_2nd_order", "PROP_Z0", "MCDETECTOR", "mcformat"} <= names
    uses = "".join(f"#ifndef {name}\n{{ __typeof__({name}) *found; }}\n#endif\n" for name in sorted(names))
    (tmp_path / "All.comp").write_text(f"DEFINE COMPONENT All\nTRACE\n%{{\n{uses}%}}\nEND\n")
    (tmp_path / "all.instr").write_text(
        "DEFINE INSTRUMENT all()\nTRACE\nCOMPONENT it = All() AT (0, 0, 0) ABSOLUTE\nEND\n"
    )
    assert neutron.run(tmp_path / "all.instr", rays=5, device="cpu").stations[0].arrived == 5
