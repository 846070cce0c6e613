"""What the commands that report on other programs share."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from outboard.cli.output import Output
from outboard.plumbing.tables import table

if TYPE_CHECKING:
    from outboard.build.catalogue import Problem

ArchFlag = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A GPU architecture, such as sm_80 or gfx90a, instead of this machine's."),
]


def say_problems(output: Output, problems: Iterable["Problem"]) -> None:
    for item in problems:
        output.say(f"\nProblem [{item.code}]: {item.message}\n  Fix: {item.fix}")


def say_table(output: Output, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    output.say(table([heading, *rows], indent="  "))
