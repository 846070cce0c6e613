"""`outboard inspect` on real files.

A file is timed through the command line. A folder is swept: every file in it must give a report or a refusal, and
each problem is printed for a person to judge.
"""

from collections import Counter
from pathlib import Path

from measuring import OUTBOARD, Row, alternate, command, parser_for, report

from outboard.diagnostics.inspect.inspection import inspect
from outboard.errors import InputError


def timed(path: Path, rounds: int) -> Row:
    words = [*OUTBOARD, "inspect", "--json", path.absolute()]
    seconds = alternate({path: lambda: command(words, statuses=(0, 1)).seconds}, rounds)[path]
    return Row(f"`inspect` on {path.name}", seconds, note=f"{path.stat().st_size / 1e6:,.0f} MB")


def sweep(folder: Path) -> None:
    tally: Counter[str] = Counter()
    for path in sorted(path for path in folder.iterdir() if path.is_file() and not path.is_symlink()):
        try:
            found = inspect(str(path), env={})
        except InputError as error:
            tally["damaged" if "damaged" in str(error) else "not ELF"] += 1
            continue
        tally.update(["inspected"] + ["with images"] * bool(found.images) + [item.code for item in found.problems])
        for item in found.problems:
            print(f"  {path.name}: [{item.code}] {item.message}")
    print(folder, dict(tally))


parser = parser_for(__doc__, rounds=5)
parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
options = parser.parse_args()
for argument in options.paths:
    sweep(argument) if argument.is_dir() else report([timed(argument, options.rounds)], options)
