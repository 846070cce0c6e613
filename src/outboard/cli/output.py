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

    def say(self, text: str = "") -> None:
        if not self._is_quiet:
            print(text, file=sys.stderr if self._on_stderr else sys.stdout, flush=True)

    def result(self, fields: dict[str, Any]) -> None:
        """Print the command's JSON object, if one was asked for."""
        if self.as_json:
            print(json.dumps(fields, indent=2), flush=True)


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
