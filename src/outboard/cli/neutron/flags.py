"""The words of an `mcrun` command line: the instrument, its `name=value` pairs, and the flags that we refuse."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from outboard.errors import DeviceUnavailable, InputError
from outboard.plumbing.files import read_text
from outboard.plumbing.spelling import suggestion

Words = Annotated[list[str] | None, typer.Argument(metavar="FILE.instr name=value", show_default=False)]
Seed = Annotated[str | None, typer.Option("-s", "--seed", metavar="SEED", show_default="a fresh one")]
Gravity = Annotated[bool, typer.Option("-g", "--gravitation", "--gravity", help="Let rays fall.")]
ParameterFile = Annotated[Path | None, typer.Option("-p", "--param", help="A file of name=value pairs.")]
Folders = Annotated[
    list[Path] | None, typer.Option("-I", "--search-dir", metavar="DIR", help="Also seek components and data here.")
]
AllowShell = Annotated[bool, typer.Option("--allow-shell", help="Let the instrument's SHELL and CMD() lines run.")]
StrictDevice = Annotated[bool, typer.Option("--strict-device", help="Refuse to run any instance as C on the host.")]
HostOnly = Annotated[bool, typer.Option("--host-only", help="Run every instance as C on the host.")]

_MAX_PARAMETER_FILE = 1_000_000
_PAIR = re.compile(r"""(\w+)[ \t]*=[ \t]*("[^"\n]*"|'[^'\n]*'|[^\s=]+(?![^\s]))|#.*|(\S+)""")
_REFUSED = {
    "--D1 --D2 --D3": "put the -D flag in the instrument's DEPENDENCY line",
    "--cogen -C --c-lint --no-main": "no stand-alone C program is generated",
    "--machines": "start the ranks yourself: mpirun --hostfile FILE outboard neutron run ...",
    "--scan_split": "each point of a scan already uses every thread. See --threads",
    "--vecsize --numgangs --gpu_innerloop": "launch sizes are chosen for the device",
    "--autoplotter --invcanvas": "--autoplot and `outboard neutron plot` write PNG files",
    "--write-user-config --edit-user-config --override-config --showcfg": "McStas's configuration is not read",
}


class McrunCommand(TyperCommand):
    """`--trace` may have a number after it, as mcrun's does, or none."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_bare = (
            word in ("-t", "--trace") and not after.isdecimal()
            for word, after in zip(args, [*args[1:], ""], strict=False)
        )
        return super().parse_args(
            ctx, ["--trace=1" if bare else word for word, bare in zip(args, is_bare, strict=True)]
        )


def split_words(words: list[str], context: typer.Context, file: Path | None) -> tuple[Path, dict[str, str]]:
    """The instrument and its parameters. Those on the command line replace those in `file`."""
    for word in words:
        if word.startswith("-"):
            raise _refusal(word.partition("=")[0], context)
    files = [word for word in words if "=" not in word or word.endswith(".instr") and os.path.isfile(word)]
    if not files:
        raise InputError(f"Name an instrument, as in `outboard neutron {context.info_name} BNL_H8.instr lambda=2.36`.")
    if len(files) > 1:
        raise InputError(f"`{files[1]}` is not a parameter. Write name=value, with no blanks around the `=`.")
    given: dict[str, str] = {}
    for name, _, value in (word.partition("=") for word in words if word != files[0]):
        if given.setdefault(name, _unquoted(value)) != _unquoted(value):
            raise InputError(f"`{name}` is given twice, as {given[name]} and as {value}. Remove one.")
    bare = not os.path.isfile(files[0]) and os.path.isfile(f"{files[0]}.instr")
    return Path(files[0] + ".instr" * bare), (_read_parameters(file) if file else {}) | given


def _refusal(flag: str, context: typer.Context) -> InputError:
    for flags, reason in _REFUSED.items() if context.info_name == "run" else ():
        if flag in flags.split() or flag[:2] in flags.split():
            return InputError(f"McStas's flag {flag} is not supported: {reason}.")
    near = suggestion(flag, (name for parameter in context.command.params for name in parameter.opts))
    return InputError(f"There is no flag {flag}.{near} See `outboard neutron {context.info_name} --help`.")


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def _read_parameters(file: Path) -> dict[str, str]:
    text = read_text(file, _MAX_PARAMETER_FILE, "-p takes a file of name=value pairs.")
    given: dict[str, str] = {}
    for match in _PAIR.finditer(text):
        if match[3]:
            fault = f"{match[3][:40]!r} is not name=value. Start a comment with #."
        elif match[1] and given.setdefault(match[1], _unquoted(match[2])) != _unquoted(match[2]):
            fault = f"`{match[1]}` is given twice, as {given[match[1]]} and as {match[2]}. Remove one."
        else:
            continue
        line = text.count("\n", 0, match.start()) + 1
        raise InputError(f"{file}:{line}: {fault}")
    return given


def require_folders(folders: list[Path] | None) -> list[Path]:
    for folder in folders or ():
        if not os.path.isdir(folder):
            raise InputError(f"-I {folder}: there is no such folder.")
    return folders or []


def relaunch_under_mpi(count: str) -> None:
    """Replaces this process by `mpirun` running the same command, with one thread to a rank unless told otherwise."""
    if count != "auto" and not (count.isdecimal() and len(count) < 8 and int(count) > 0):
        raise InputError(f"--mpi={count} must be a count of ranks, or auto.")
    if count != "auto" and int(count) == 1:
        return
    launcher = shutil.which("mpirun") or shutil.which("mpiexec")
    if launcher is None:
        raise DeviceUnavailable("--mpi needs mpirun on PATH. Without the flag, a run uses every core of this machine.")
    size = [] if count == "auto" else ["-n", count]
    environment = {"OMP_NUM_THREADS": "1"} | dict(os.environ)
    os.execve(launcher, [launcher, *size, sys.executable, "-m", "outboard", *sys.argv[1:]], environment)
