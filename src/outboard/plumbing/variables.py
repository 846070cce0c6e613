"""Environment variables that hold a command or its flags."""

import shlex

from outboard.errors import InputError


def words(variable: str, text: str) -> list[str]:
    """Its `text`, split as a shell would."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{variable}={text!r} cannot be read as a command line: {error}") from None
