"""Reads a file's text, and pastes what it includes. Every line keeps the place that it came from."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.parse.installation import Installation, find
from outboard.neutron.parse.model import Block, Code, FileLine
from outboard.neutron.parse.shell import refusal, run_shell
from outboard.plumbing import files
from outboard.plumbing.spelling import suggestion

MAX_CHARACTERS = 16_000_000  # of a file with all that it includes
MAX_INCLUDES = 2000
MAX_DEPTH = 32

_STRING = r'"(?:[^"\\\n]|\\[\s\S])*"'
_COMMENT = r"/\*[\s\S]*?(?:\*/|\Z)|//[^\n]*|%(?=\s)[^\n]*"
_GAP = rf"(?:\s|{_COMMENT})*+"
# Comments, blocks and strings are matched so that nothing inside them is taken for a directive.
_DIRECTIVE = re.compile(
    rf"""{_COMMENT} | %\{{(?:[^\n]*?%\}}|[\s\S]*?(?:\n[ \t]*%\}}|\Z)) | {_STRING}
    | %include[ \t]*"(?P<file>[^"\n]*)"
    | \b(?P<keywords>SEARCH{_GAP}SHELL|SEARCH|SHELL){_GAP}(?P<string>{_STRING})""",
    re.VERBOSE | re.IGNORECASE,
)
_C_INCLUDE = re.compile(r'^[ \t]*%include[ \t]*"([^"\n]*)".*\n?', re.MULTILINE | re.IGNORECASE)


def unquote(string: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", string[1:-1]) if string.startswith('"') else string


def read_text(path: Path) -> str:
    if not os.path.isfile(path):
        if os.path.exists(path):
            raise InputError(f"{path} is not a file. Name an instrument's .instr file.")
        siblings = (sibling.name for sibling in path.parent.glob("*.instr")) if os.path.isdir(path.parent) else ()
        raise InputError(f"{path} does not exist.{suggestion(path.name, siblings)}")
    text = files.read_text(path, MAX_CHARACTERS)
    if "\0" in text:
        raise InputError(f"{path} is not plain text. Save it as UTF-8.")
    return text


class PastedText:
    """A file's text with its `%include` lines pasted, and its SHELL and SEARCH lines obeyed on the way.

    These go together because a SHELL line may write the file, and a SEARCH line name the folder, that a later
    `%include` needs.
    """

    def __init__(self, path: Path, installation: Installation, allow_shell: bool) -> None:
        self.path = path
        self.search: list[Path] = []
        self.shell: list[Code] = []
        self._installation = installation
        self._allow_shell = allow_shell
        self._characters = 0
        self._includes = 0
        self._places: list[tuple[Path, int]] = []
        lines: list[str] = []
        for piece in self._paste(read_text(path), (path,)):
            own = piece.text.split("\n")
            lines += own
            self._places += [(piece.place.file, piece.place.line + offset) for offset in range(len(own))]
        self.text = "\n".join(lines)

    def place(self, line: int) -> FileLine:
        """Where line `line` of `text`, counted from 1, was written."""
        return FileLine(*self._places[line - 1])

    def block(self, text: str, place: FileLine) -> Block:
        """A C block, with its `%include` lines expanded."""
        return tuple(self._expand(Code(text, place), (place.file,)))

    def _paste(self, text: str, chain: tuple[Path, ...]) -> Iterator[Code]:
        start, first = 0, FileLine(chain[-1], 1)
        seen, line = 0, 1
        for match in _DIRECTIVE.finditer(text):
            if match.lastgroup is None:
                continue
            line += text.count("\n", seen, match.start())
            seen, place = match.start(), FileLine(chain[-1], line)
            if match["file"] is None:
                self._obey(match["keywords"].upper(), Code(unquote(match["string"]), place))
                continue
            yield Code(text[start : match.start()], first)
            path = self._locate(match["file"], place)
            yield from self._paste(self._include(path, place, chain), (*chain, path))
            start, first = match.end(), place
        yield Code(text[start:], first)

    def _obey(self, keywords: str, line: Code) -> None:
        if keywords == "SEARCH":
            self._add_folder(line.text, line.place)
            return
        self.shell.append(line)
        if not self._allow_shell:
            return
        printed = run_shell(line)
        if keywords == "SHELL":
            print(printed, end="")
        else:
            for folder in printed.splitlines():
                self._add_folder(folder.strip(), line.place)

    def _add_folder(self, name: str, place: FileLine) -> None:
        folder = Path(name) if os.path.isdir(name) else place.file.parent / name
        self.search.append(folder.absolute())

    def _expand(self, code: Code, chain: tuple[Path, ...]) -> Iterator[Code]:
        start, line = 0, code.place.line
        for match in _C_INCLUDE.finditer(code.text):
            before = code.text[start : match.start()]
            if before.strip():
                yield Code(before, FileLine(code.place.file, line), code.library)
            line += before.count("\n")
            yield from self._expand_include(match[1], FileLine(code.place.file, line), code.library, chain)
            start, line = match.end(), line + 1
        if code.text[start:].strip():
            yield Code(code.text[start:], FileLine(code.place.file, line), code.library)

    def _expand_include(
        self, name: str, place: FileLine, library: str | None, chain: tuple[Path, ...]
    ) -> Iterator[Code]:
        is_library = "." not in Path(name).name
        first = f"{name}.h" if is_library else name
        if self._installation.is_stock(place.file) and not find(first, self._folders(place)):
            # McStas's own files name some that it does not ship, mostly under an #if that is false.
            yield Code(f'#error "cannot find the included file {first}"\n', place, library)
            return
        paths = [self._locate(first, place)]
        if is_library:
            library = name
            paths += filter(None, [find(f"{name}.c", self._folders(place))])
            if any(path.samefile(outer) for path in paths for outer in chain):
                return  # a library is pasted once, so two may include each other
        for path in paths:
            yield from self._expand(Code(self._include(path, place, chain), FileLine(path, 1), library), (*chain, path))

    def _folders(self, place: FileLine) -> list[Path]:
        root = self._installation.root
        shipped = [root / "examples"] if root else []
        # A stock library that a stock component includes can still be replaced by the user's own copy.
        beside, known = [place.file.parent], [*self.search, *self._installation.library_folders]
        return (known + beside if self._installation.is_stock(place.file) else beside + known) + shipped

    def _locate(self, name: str, place: FileLine) -> Path:
        folders = self._folders(place)
        if path := find(name, folders):
            return path
        if self.shell and not self._allow_shell:
            raise refusal(self.shell[0])
        advice = suggestion(name, (file.name for folder in folders for file in folder.glob("*.*")))
        if self._installation.root is None:
            advice += " If it is part of McStas, set MCSTAS to McStas's resources folder."
        raise InputError(f"{place}: cannot find the included file `{name}`.{advice or ' Name its folder with -I.'}")

    def _include(self, path: Path, place: FileLine, chain: tuple[Path, ...]) -> str:
        if any(path.samefile(outer) for outer in chain):
            circle = " includes ".join(file.name for file in (*chain, path))
            raise InputError(f"{place}: circular %include: {circle}. Remove one of these lines.")
        if len(chain) > MAX_DEPTH:
            raise InputError(f"{place}: %include files nest deeper than the limit of {MAX_DEPTH}.")
        text = read_text(path)
        self._characters += len(text)
        self._includes += 1
        if self._characters > MAX_CHARACTERS or self._includes > MAX_INCLUDES:
            raise InputError(
                f"{place}: {self.path.name} includes more than the limit of "
                f"{MAX_INCLUDES:,} files or {MAX_CHARACTERS:,} characters."
            )
        return text
