"""What every command shares: the `--json` flag, and where text goes under it."""

import json
import sys
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else goes to standard error.")]


class Output:
    """Text for people, and under `--json` exactly one object on standard output."""

    def __init__(self, as_json: bool, quiet: bool = False) -> None:
        self.as_json = as_json and not quiet
        self._on_stderr, self._is_quiet = as_json, quiet

    def say(self, text: Any = "") -> None:
        """Print a string, never read as markup, or a Rich renderable."""
        if self._is_quiet:
            return
        if isinstance(text, str):
            print(text, file=sys.stderr if self._on_stderr else sys.stdout, flush=True)
            return
        from rich.console import Console

        Console(stderr=self._on_stderr, highlight=False, markup=False, emoji=False, soft_wrap=True).print(text)

    def result(self, fields: dict[str, Any]) -> None:
        """Print the command's JSON object, if one was asked for."""
        if self.as_json:
            print(json.dumps(fields, indent=2), flush=True)


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
