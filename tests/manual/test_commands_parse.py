"""Every command that the docs give or mention names things that exist, even if it cannot run here. So do the links."""

import re
import shlex
import tomllib
from functools import cache

import pytest
from manual import pages
from manual.pages import PAGES, ROOT
from runtime.support import python

from tools import surface


def check_outboard(words, is_whole):
    words = words[: words.index("--") + 2] if "--" in words else words
    for name, command in surface.commands().items():
        if tuple(words[: len(name)]) == name:
            rest = words[len(name) :]
            flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help", "--"}
            assert {word.partition("=")[0] for word in rest if re.match(r"-\D", word)} <= flags
            if is_whole:
                command.make_context("outboard", rest)
            return
    groups = {name[:1] for name in surface.commands()} | {()}
    assert not is_whole or words[-1] in ("--help", "--version")
    assert tuple(word for word in words if word not in ("--help", "--version")) in groups


@cache
def help_of(script):
    return python(ROOT / script, "--help").stdout


def check_script(script, *words):
    assert (ROOT / script).is_file()
    flags = {word.partition("=")[0] for word in words if word.startswith("--")}
    if flags and "parse_args" in pages.text_of(script):  # any other would start its work
        assert flags <= set(re.findall(r"--[\w-]+", help_of(script)))


def check_make(words):
    makefile = pages.text_of("Makefile")
    for word in words:
        name, is_variable, _ = word.partition("=")
        assert f"$({name})" in makefile if is_variable else re.search(rf"^{name}:", makefile, re.MULTILINE)


def check_pip(words):
    project = tomllib.loads(pages.text_of("pyproject.toml"))["project"]
    extras = project["optional-dependencies"]
    needed = {re.match(r"[\w-]+", each)[0] for each in sum(extras.values(), project["dependencies"])}
    for word in words[1:]:
        name, _, wanted = word.rstrip("]").partition("[")
        if name in (".", "outboard"):
            assert not wanted or set(wanted.split(",")) <= set(extras)
        else:
            assert name[0] in "-." or name in needed


def check(command, is_whole):
    for inner in re.findall(r"\$\((.*?)\)", command):
        check(inner, is_whole)
    words = shlex.split(re.sub(r"\$\(.*?\)|^(\w+=\S+ +)+", "", command))
    for k, word in enumerate(words):
        if word == "outboard" and words[0] != "pip":
            return check_outboard(words[k + 1 :], is_whole)
        if word.endswith(".py") and words[k - 1] == "python":
            return check_script(*words[k:])
    return {"make": check_make, "pip": check_pip}.get(words[0], len)(words[1:])


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_their_flags_exist(page):
    for command in dict.fromkeys([*pages.commands(page), *pages.mentions(page)]):
        print(command)
        check(command, is_whole=command in pages.commands(page))


@pytest.mark.parametrize(
    "command",
    ["outboard qmc vnc", "outboard qmc vmc a --walker 3", "make nothing", "pip install .[gpu]", "python absent.py"],
)
def test_a_wrong_command_is_noticed(command):
    with pytest.raises(AssertionError):
        check(command, is_whole=False)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`]*`", "", pages.prose(page))):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", pages.prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], file


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"]({page}" not in pages.text_of("README.md")] == []
