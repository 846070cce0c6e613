"""Writes docs/api.md from the docstrings. `make reference` runs it."""

import re
from pathlib import Path

from tools import surface

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """\
<!-- `make reference` writes this page from the docstrings. -->

# API reference

Everything on this page is public and keeps working. Whatever is not on it is private."""
COMMANDS = """\
## Commands

Each follows `outboard`, or `python -m outboard`, and explains its flags under `--help`; `outboard --version`
prints the version. A flag that takes a value is shown with its default, or with `…` where that depends on the run.
Under `--json`, standard output is one JSON object. The exit status is 0 for success, 1 for a failed check, 2 for bad
input, and 3 if a device or toolchain is unavailable."""
MANUALS = {  # by how a command starts; the first that fits
    "devices": "devices.md",
    "show": "language.md#seeing-the-generated-code",
    "cache": "cache.md",
    "qmc twists": "qmc-solids.md#twists",
    "qmc bench": "qmc-bench.md",
    "qmc": "qmc.md",
    "neutron view": "neutron-view.md",
    "neutron": "neutron.md",
    ("lattice measure", "lattice flow"): "lattice-measurements.md",
    "lattice": "lattice.md",
    ("doctor", "inspect", "trace"): "diagnostics.md",
}
VARIABLES = {
    "OUTBOARD_DEVICE OUTBOARD_CHECK OUTBOARD_CXX OUTBOARD_CXXFLAGS OUTBOARD_VERIFY_IR": (
        "The device, checks and the compiler: docs/language.md#environment-variables"
    ),
    "OUTBOARD_CACHE_DIR OUTBOARD_CACHE_SIZE": "The cache's folder and limit: docs/cache.md",
    "OUTBOARD_TUNE OUTBOARD_TEAM_SIZE OUTBOARD_GPU_AWARE_MPI OUTBOARD_OMP_CXX OUTBOARD_NVRTC_ARCHS": (
        "GPU devices and the autotuner: docs/devices.md#environment-variables"
    ),
    "OUTBOARD_CC OUTBOARD_CFLAGS": "The compiler for an instrument's C: docs/neutron.md",
}


def _code(words):
    return " ".join(f"`{word}`" for word in words)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _module(title, module):
    yield from (f"## `{title}`", surface.docstring(module)[0])
    for entry in surface.entries(module):
        yield f"### {_code(entry.names)}"
        yield from [f"`{entry.signature}`"] * bool(entry.signature)
        yield entry.text
        if entry.members:
            rows = ([_code([each.signature] if each.signature else each.names), each.text] for each in entry.members)
            yield _table(["Keyword" if entry.signature.startswith("**") else "Member", "Meaning"], rows)


def _commands():
    yield COMMANDS
    for line, summary, flags in surface.command_lines():
        manual = next(page for start, page in MANUALS.items() if line.startswith(start))
        yield from (f"### `{line}`", f"{summary} See docs/{manual}.", _code(flags))


def text():
    parts = [HEAD]
    for title, module in surface.MODULES.items():
        parts += _module(title, module)
    rows = ([_code(names.split()), meaning] for names, meaning in VARIABLES.items())
    parts += [*_commands(), "## Environment variables", _table(["Variables", "Meaning"], rows)]
    return re.sub(r"docs/([\w-]+\.md)(#[\w-]+)?", r"[\1](\1\2)", "\n\n".join(parts) + "\n")


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
