"""SHELL lines, which run only when the user allows it."""

import subprocess

from outboard.errors import InputError
from outboard.neutron.parse.model import Code, ComponentType, ParsedInstrument


class ShellRefused(InputError):
    pass


def refusal(line: Code) -> ShellRefused:
    return ShellRefused(
        f"{line.place}: this SHELL line would run a command on your machine: {line.text}\n"
        "Read it, and if you trust it, add --allow-shell."
    )


def refuse_shell(definition: ParsedInstrument | ComponentType) -> None:
    """Raises for the first SHELL line, if there is one."""
    if definition.shell:
        raise refusal(definition.shell[0])


def run_shell(line: Code) -> str:
    """Runs the line in the working folder, and returns what it printed."""
    done = subprocess.run(line.text, shell=True, stdout=subprocess.PIPE, text=True, errors="replace")
    if done.returncode:
        raise InputError(f"{line.place}: the SHELL line failed with status {done.returncode}: {line.text}")
    return done.stdout
