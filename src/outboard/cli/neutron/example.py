"""`outboard neutron example`."""

from pathlib import Path

from outboard.cli.output import JsonFlag, Output

_NAMES = "monochromator.instr", "vanadium.instr", "Foil.py"


def example(as_json: JsonFlag = False) -> None:
    """Write two instruments that need no McStas, and a component in Python."""
    from outboard import neutron
    from outboard.cli.examples import copy_here

    written = copy_here([Path(neutron.__file__).with_name("examples") / name for name in _NAMES])
    output = Output(as_json)
    output.say(f"Wrote {', '.join(written)}. Next: outboard neutron run {written[0]} lambda=4")
    output.result({"files": written})
