"""docs/api.md pins the public API: these fail when a name, signature, command or flag differs from the page.

What the page lists is released. Add to it freely; removing or changing an entry breaks users' programs.
"""

from dataclasses import dataclass

import pytest

from tools import reference, surface

PAGE = reference.PAGE.read_text(encoding="utf-8")


def undescribed(entries):
    found = [name for entry in entries for name in entry.names if not entry.text]
    return found + [f"{entry.names[0]}.{name}" for entry in entries for name in undescribed(entry.members)]


def test_the_page_is_what_the_docstrings_give():
    assert PAGE.splitlines() == reference.text().splitlines(), "run `make reference`, and read the difference"


@pytest.mark.parametrize("title", surface.MODULES)
def test_each_public_name_has_a_docstring_and_a_heading(title):
    module, section = surface.MODULES[title], PAGE.split(f"\n## `{title}`\n")[1].split("\n## ")[0]
    assert undescribed(list(surface.entries(module))) == []
    for name in getattr(module, "__all__", ["InputError"]):
        assert f"\n### `{name}`\n" in section or f"\n## `ob.{name}`\n" in PAGE


def test_a_missing_docstring_is_noticed(monkeypatch):
    @dataclass
    class Bare:
        __module__ = "outboard.errors"
        field: int

        def method(self):
            pass

    monkeypatch.setattr(surface.errors, "Bare", Bare, raising=False)
    assert undescribed(list(surface.entries(surface.errors))) == ["Bare", "Bare.field", "Bare.method"]


def test_each_command_says_what_it_does():
    assert [line for line, summary, _ in surface.command_lines() if not summary] == []


def test_the_environment_variables_are_those_on_the_page():
    assert surface.variables() == set(" ".join(reference.VARIABLES).split())
