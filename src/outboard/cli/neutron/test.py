"""`outboard neutron test`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import outboard as ob
from outboard.cli.neutron.flags import AllowShell, Folders, HostOnly, StrictDevice, require_folders
from outboard.cli.output import JsonFlag, Output
from outboard.cli.running import DeviceOption, ThreadsOption, open_device
from outboard.errors import InputError

if TYPE_CHECKING:
    from outboard.neutron.selftests import ExampleOutcome


def test(
    targets: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders to search, or .instr files.")],
    ncount: Annotated[
        str | None, typer.Option("-n", "--ncount", help="Rays in each run.", show_default="the line's own, else 1e6")
    ] = None,
    seed: Annotated[str, typer.Option("-s", "--seed")] = "1000",
    folders: Folders = None,
    allow_shell: AllowShell = False,
    strict_device: StrictDevice = False,
    host_only: HostOnly = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run instruments' %Example lines. One passes if its monitor is within 20% of the stated value, as in mctest."""
    from outboard.neutron import selftests
    from outboard.neutron.api import Instrument
    from outboard.neutron.plan import values

    output = Output(as_json, quiet=ob.ranks().rank > 0)
    rays, number = None if ncount is None else values.ray_count(ncount), values.seed_number(seed)
    search = [folder.absolute() for folder in require_folders(folders)]
    paths = [path for target in targets for path in selftests.instruments_in(target)]
    suites = [examples for path in paths if (examples := selftests.examples_in(path))]
    if not suites:
        raise InputError(
            f"No instrument in {', '.join(map(str, targets))} has an %Example line. "
            "Add one to a header comment, as in `%Example: lambda=2.36 Detector: psd_I=9.8e-10`."
        )
    chosen = open_device(device, threads)
    output.say(f"Device: {chosen.description}")

    def compile(path: Path) -> Instrument:
        return Instrument(
            path,
            device=chosen,
            folders=search,
            allow_shell=allow_shell,
            strict_device=strict_device,
            host_only=host_only,
        )

    outcomes = []
    for examples in suites:
        for outcome in selftests.check(examples, compile, rays, number):
            output.say(_line(outcome))
            outcomes.append(outcome)
    counts = Counter(outcome.verdict for outcome in outcomes)
    passed = not counts["fail"] and not counts["error"]
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    output.say(f"{len(outcomes)} examples in {len(suites)} instruments: {tally}")
    output.result({"device": chosen.name, "passed": passed, "counts": counts, "examples": list(map(_row, outcomes))})
    raise typer.Exit(0 if passed else 1)


def _line(outcome: "ExampleOutcome") -> str:
    example = outcome.example
    head = f"{outcome.verdict:8} {example.place.file.name}:{example.place.line} {example.arguments}".rstrip()
    if outcome.intensity is None:
        return f"{head}\n" + "\n".join(f"         {line}" for line in outcome.message.split("\n"))
    share = f", {outcome.intensity / example.expected:.0%} of {example.expected:g}" if example.expected else ""
    return f"{head}: {example.monitor}_I={outcome.intensity:g} +- {outcome.error:.2g}{share}"


def _row(outcome: "ExampleOutcome") -> dict[str, Any]:
    from outboard.neutron.output.report import finite

    example = outcome.example
    return {
        "file": str(example.place.file),
        "line": example.place.line,
        "arguments": example.arguments,
        "monitor": example.monitor,
        "expected": finite(example.expected),
        "verdict": outcome.verdict,
        "I": finite(outcome.intensity),
        "error": finite(outcome.error),
        "native": outcome.native,
        "message": outcome.message,
    }
