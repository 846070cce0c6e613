"""C text under construction, in which the user's code keeps its file and line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from outboard.neutron.host import ctext
from outboard.neutron.parse.ctokens import tokenise
from outboard.neutron.parse.model import Code, FileLine

OURS = "<outboard>"
# The longest functions of McStas's libraries, which run once. Optimising them would double the time to compile.
_SET_UP = re.compile(r"^[ \t]*\w+ +(Monitor_nD_(noacc_)?(Init|Save)|off_init|Table_Read_Handle|Table_Info) *\(", re.M)
_TABLE_READER = re.compile(r"^[ \t]*long\s+Table_Read_Offset(?=\s*\([^;{)]*\)\s*\{)", re.M)
_MESH_READER = re.compile(r"^[ \t]*FILE\s*\*\s*((r_)?off_getBlocksIndex)(?=\s*\([^;{)]*\)\s*\{)", re.M)
# Monitor_nD clears hundreds of megabytes for its events. From calloc, only the pages that it fills are ever touched.
_EVENT_BUFFER = re.compile(
    r"(Mon2D_Buffer *= *\(double *\*\) *)malloc\(((?s:.{,600}?))for *\(.*Mon2D_Buffer\[i\+\+\].*0\);"
)


def _mesh_reader(found: re.Match[str]) -> str:
    return f"_OB_MESH_READER({found[1]}, {'_OB_COATED_MESH' if found[2] else '_OB_MESH'}) FILE *_ob_{found[1]}"


def _adapted(library: str) -> str:
    library = _EVENT_BUFFER.sub(r"\1calloc(1, \2", library)
    library = _TABLE_READER.sub("_OB_TABLE_READER long _ob_read_table", library)
    library = _MESH_READER.sub(_mesh_reader, library)
    return _SET_UP.sub(r"_OB_UNOPTIMISED \g<0>", library)


@cache
def _file_name(file: Path) -> str:
    return ctext.literal(str(file))


class CSource:
    """`parameters` are the instrument's, which expressions may name bare."""

    def __init__(self, parameters: Iterable[str]) -> None:
        self._parameters = frozenset(parameters)
        self._lines: list[str] = []
        self._pasted: set[FileLine] = set()
        self._in_ours = False

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def add(self, *lines: str) -> None:
        if not self._in_ours:
            self._lines.append(f'#line 1 "{OURS}"')
        self._in_ours = True
        self._lines += lines

    def at(self, place: FileLine, text: str) -> None:
        self._lines += [f"#line {place.line} {_file_name(place.file)}", text]
        self._in_ours = False

    def paste(self, block: Iterable[Code], once: bool = False) -> None:
        """A library is pasted the first time only. With `once`, so is a .comp file's text, which heirs repeat."""
        for code in block:
            single = code.library is not None or (once and code.place.file.suffix == ".comp")
            if not (single and code.place in self._pasted):
                self.at(code.place, _adapted(code.text) if code.library else code.text)
                self._pasted.add(code.place)

    def statement(self, before: str, code: Code, after: str) -> None:
        """A line of ours around the user's expression."""
        pieces, end, previous, inside = [before], 0, "", False
        for _, word, start in tokenise(code.text):
            pieces.append(code.text[end:start])
            end = start + len(word)
            inside = word != ")" and (inside or "_GETPAR" in word)
            is_parameter = word in self._parameters and not inside and previous not in (".", "->")
            pieces.append(f"INSTRUMENT_GETPAR({word})" if is_parameter else word)
            previous = word
        self.at(code.place, "".join(pieces) + after)

    @contextmanager
    def macros(self, meanings: Mapping[str, str]) -> Iterator[None]:
        self.add(*(f"#undef {name}\n#define {name} {meaning}" for name, meaning in meanings.items()))
        yield
        self.add(*(f"#undef {name}" for name in meanings))
