"""Every fenced block and every command in the manual."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
PAGES += sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))
TUTORIALS = [page for page in PAGES if page.startswith("docs/tutorials/")]
_FENCED = re.compile(r"^ *(`{3,}|~{3,})(.*)\n((?:.*\n)*?) *\1$", re.MULTILINE)
_PROGRAM = re.compile(r"(\w+=\S+ +)*(outboard|make|pip|mpirun|python) ")


@dataclass(frozen=True)
class Block:
    line: int  # of its first line of text
    language: str
    text: str


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    text = text_of(page)
    found = _FENCED.finditer(text)
    return [Block(text.count("\n", 0, each.start(3)) + 1, each[2], textwrap.dedent(each[3])) for each in found]


def prose(page):
    return _FENCED.sub("", text_of(page))


def program(page):
    """The page's Python blocks in order, each on the lines that it has in the page."""
    text = ""
    for block in blocks(page):
        if block.language == "python":
            text += "\n" * (block.line - 1 - text.count("\n")) + block.text
    return text


def commands(page):
    """The lines of `sh` blocks, and those of `console` blocks that follow a prompt, without comments."""
    found = []
    for block in blocks(page):
        lines = block.text.replace("\\\n", " ").splitlines()
        if block.language == "console":
            found += [line[2:] for line in lines if line.startswith("$ ")]
        elif block.language == "sh":
            found += lines
    return [command for line in found if (command := re.sub(r"(^|\s+)#.*", "", line).strip())]


def is_command(text):
    return bool(_PROGRAM.match(text))


def mentions(page):
    """Commands within sentences and tables. They may be incomplete, or have placeholders."""
    spans = (" ".join(span.split()).replace(r"\|", "|") for span in re.findall(r"`([^`]+)`", prose(page)))
    return [span for span in spans if is_command(span)]
