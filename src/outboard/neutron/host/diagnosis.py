"""What the compiler or a dying program said, as an error in the user's terms."""

import re
import signal
from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.host.build import RUNTIME
from outboard.neutron.host.layout import ProgramLayout, declared_names
from outboard.neutron.host.source import OURS
from outboard.neutron.parse.installation import Installation
from outboard.plumbing.spelling import suggestion

_REMARK = re.compile(r"^(.+?):(\d+):(?:\d+:)? (fatal error|error|note|warning): (.*)$", re.MULTILINE)


def compiler_error(layout: ProgramLayout, output: str) -> InputError:
    instrument = layout.instrument
    remarks = _REMARK.findall(output)
    first = next((at for at, remark in enumerate(remarks) if "error" in remark[2]), None)
    if first is None:
        lines = [line for line in output.splitlines() if re.search("undefined|cannot find|error|multiple", line)]
        said = "\n  ".join((lines or output.splitlines())[:5])
        return InputError(f"{instrument.path}: its C does not build. Check its DEPENDENCY lines.\n  {said}")
    message = remarks[first][3].removesuffix(" (first use in this function)")
    trail = [remarks[first]]  # an error inside a macro is followed by the places that expanded it
    for remark in remarks[first + 1 :]:
        if remark[2] != "note":
            break
        trail.append(remark)
    theirs = [(file, line) for file, line, _, _ in trail if file != OURS and not file.startswith(str(RUNTIME))]
    if not theirs:
        advice = "Look for unbalanced braces in its C, or a name that the runtime also uses."
        return InputError(f"{instrument.path}: the C compiler says: {message}. {advice}")
    file, line = theirs[0]
    hint = ""
    if unknown := re.search(r"'(\w+)' undeclared|undeclared identifier '(\w+)'", message):
        name, parameters = unknown[1] or unknown[2], [parameter.name for parameter in instrument.parameters]
        if name in parameters:
            hint = f" Here an instrument parameter is written INSTRUMENT_GETPAR({name})."
        else:
            hint = suggestion(name, [*parameters, *declared_names(instrument), *layout.ray_variables])
            if not hint and any(str(each.place) == f"{file}:{line}" for each in instrument.instances):
                hint = " Declare it, or if it is text, put it in double quotes."
        message = message.partition(" (first use")[0].partition("; did you")[0] if hint else message
    for name, instances in layout.by_type.items():
        kind = layout.types[name]
        if Path(file) in (kind.path, *(code.place.file for code in kind.share)):
            hint += f" It is part of {name}, used by {instances[0].name} at {instances[0].place}."
            break
    return InputError(f"{file}:{line}: the C compiler says: {message}{'' if message.endswith('?') else '.'}{hint}")


def death(
    layout: ProgramLayout, installation: Installation, where: int, section: str, status: int, said: str
) -> InputError:
    """`where` is the instance at work, from 1, or 0 for the instrument's own code."""
    instrument = layout.instrument
    who = f"{instrument.path}: the instrument's {section}"
    if 0 < where <= len(instrument.instances):
        instance = instrument.instances[where - 1]
        who = f"{instance.place}: {instance.name} ({instance.type}), in {section},"
    if missing := re.findall(r"[Cc]ould not open input file '(.*)'", said):
        files = (path.name for folder in installation.data_folders for path in folder.iterdir())
        advice = suggestion(missing[-1], files) or " Put it beside the instrument."
        return InputError(f"{who} cannot find the data file `{missing[-1]}`.{advice}")
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"stopped the run with exit({status})"
    last = [line.rstrip()[:300] for line in said.splitlines() if line.strip()][-6:]
    return InputError("\n  ".join([f"{who} {how}{'. Its last words:' if last else '.'}", *last]))
