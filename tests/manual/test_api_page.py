"""docs/api.md pins the public API: these fail when a name, signature, command or flag differs from the page.

What the page lists is released. Add to it freely; removing or changing an entry breaks users' programs.
"""

import re
from pathlib import Path

import pytest
from manual import surface

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")


def rows(heading):
    """The code in each cell of the tables under a heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = (line for line in section.splitlines() if line.startswith("| `"))
    return [[re.findall(r"`(.*?)`", cell) for cell in line[1:].split(" | ")] for line in lines]


def listed(heading):
    owner = ""
    for entry in (entry for row in rows(heading) for entry in row[0]):
        if entry[0].isupper():
            owner = entry.partition("(")[0]
        yield owner + entry if entry.startswith(".") else entry


@pytest.mark.parametrize("module", surface.MODULES)
def test_a_modules_names_and_signatures_are_those_on_the_page(module):
    assert set(surface.names_in(surface.MODULES[module])) == set(listed(f"`{module}`"))


def test_the_commands_and_their_flags_are_those_on_the_page():
    on_page = {row[0][0]: set(row[1]) for row in rows("Commands")}
    assert {command: set(flags) for command, flags in surface.command_lines().items()} == on_page


def test_the_environment_variables_are_those_on_the_page():
    assert surface.variables() == set(listed("Environment variables"))
