"""The public API as the code has it: names, signatures and docstrings, commands and variables."""

import dataclasses
import inspect
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import typer

import outboard as ob
from outboard import errors, lattice, neutron, qmc
from outboard.cli.main import application
from outboard.lattice.settings import Quark
from outboard.qmc import api
from outboard.qmc.drivers.analysis import Extrapolation, Plot
from outboard.qmc.drivers.plan import Request
from outboard.qmc.drivers.twists import TwistAverage
from outboard.qmc.observables.estimators import Observable
from outboard.qmc.system.sources import Choice
from outboard.runtime.kernels import Kernel
from outboard.runtime.profiling import Profile
from outboard.runtime.ranks import Ranks

MODULES = {
    "outboard": ob,
    "ob.random": ob.random,
    "ob.linalg": ob.linalg,
    "outboard.errors": errors,
    "outboard.qmc": qmc,
    "outboard.neutron": neutron,
    "outboard.lattice": lattice,
}
UNEXPORTED = {
    ob: (Kernel, Profile, Ranks),
    qmc: (Extrapolation, Observable, Plot, TwistAverage),
}  # types that public functions return
KEYWORDS = {qmc: {"**options": api._sample, "**settings": Request, "**choice": Choice}, lattice: {"**couplings": Quark}}
ALIASES = {
    ob: dict.fromkeys(["CompileError", "DeviceUnavailable", "RaceError"], "outboard.errors"),
    neutron: {"Vec": "ob"},
}
MADE_BY_USERS = {ob.WorkGraph, ob.Vec, neutron.Axis, neutron.Instrument, lattice.Dirac, lattice.Gauge}
MADE_BY_USERS |= {lattice.Smearing, lattice.Solver, lattice.Source}
# Names without an underscore, since other modules of ours use them, that are not promised to users.
INTERNAL = {
    "Dirac": "batches operator quark",
    "Averages": "of",
    "Mesons": "is_periodic total",
    "Pion": "total",
    "Smearing": "smooth steps",
    "Source": "groups vectors",
    "Solution": "total",
    "Gauge": "alive defect doubt has_last_slice lattice on_device with_links with_rim",
    "Instrument": "definition",
    "Ray": "context moved restored",
    "Site": "data_set has_gravity tally",
    "Tally": "bins by_family families is_shared sums",
}
INTERNAL_VARIABLES = {"OUTBOARD_TRACE_EVENTS", "OUTBOARD_TRACE_FOLDER"}  # from `outboard trace` to its own library


def _default(value):
    if isinstance(value, type):
        return value.__name__
    return "…" if "lambda" in repr(value) else repr(value).replace("'", '"')


def _call(name, function):
    """The signature without annotations."""
    words, kinds = [], inspect.Parameter
    for each in inspect.signature(function).parameters.values():
        if each.kind is kinds.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {kinds.VAR_POSITIONAL: "*", kinds.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(stars + each.name + ("" if each.default is each.empty else f"={_default(each.default)}"))
    return f"{name}({', '.join(word for word in words if word != 'self')})"


class Entry(NamedTuple):
    names: tuple[str, ...]  # several attributes may share a text
    signature: str
    text: str  # empty if the docstring is missing
    members: tuple["Entry", ...] = ()


def docstring(value):
    """Its text, and an entry for each line under `Attributes:`. A class does not inherit one."""
    text = (vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__) or ""
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):  # made up by `dataclass` or `NamedTuple`
        text = ""
    text, _, section = inspect.cleandoc(text).partition("\nAttributes:\n")
    lines = (" ".join(line.split()).partition(": ") for line in re.split(r"\n(?= {4}\S)", section) if line)
    return text.strip(), [Entry(tuple(names.split(", ")), "", meaning) for names, _, meaning in lines]


def _members(cls):
    """Those of its own first. An exception leaves its bases' members to them."""
    bases = [cls] if issubclass(cls, Exception) else cls.__mro__
    ours = [base for base in bases if base.__module__.startswith("outboard")]
    names = [name for base in ours for name in (*inspect.get_annotations(base), *vars(base))]
    if inspect.isfunction(start := vars(cls).get("__init__")) and not dataclasses.is_dataclass(cls):
        names += re.findall(r"\bself\.(\w+)(?=[\w, .]*= )", inspect.getsource(start))
    hidden = INTERNAL.get(cls.__name__, "").split()
    names = [name for name in dict.fromkeys(names) if not name.startswith("_") and name not in hidden]
    attributes = [entry for base in ours for entry in docstring(base)[1]]
    described = {name for entry in attributes for name in entry.names}
    if stale := described - set(names):
        raise LookupError(f"the docstring of {cls.__name__} describes {sorted(stale)}, which it lacks")
    yield from attributes
    for name in (name for name in names if name not in described):
        member = getattr(cls, name, None)
        if callable(member) or isinstance(member, property):
            yield Entry((name,), _call(name, member) if callable(member) else "", docstring(member)[0])
        elif not (issubclass(cls, Exception) and hasattr(cls.__base__, name)):
            yield Entry((name,), "", "")


def _entry(name, value):
    if not inspect.isclass(value):
        return Entry((name,), _call(name, value), docstring(value)[0])
    if issubclass(value, Exception):
        signature = f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
    else:
        signature = _call(name, value) if value in MADE_BY_USERS else ""
    return Entry((name,), signature, docstring(value)[0], tuple(_members(value)))


def entries(module):
    """In the order of `__all__`. A name that another module's section has in full only points there."""
    exported = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    found = {name: getattr(module, name) for name in exported} | {c.__name__: c for c in UNEXPORTED.get(module, ())}
    constants = {entry.names[0]: entry.text for entry in docstring(module)[1]}
    for name, value in found.items():
        if inspect.ismodule(value):
            continue
        if home := ALIASES.get(module, {}).get(name):
            yield Entry((name,), "", f"The same as `{home}.{name}`.")
        else:
            yield _entry(name, value) if callable(value) else Entry((name,), "", constants.get(name, ""))
    for name, taker in KEYWORDS.get(module, {}).items():
        text, fields = docstring(taker)
        yield Entry((name,), _call(name, taker).replace("method, checkpoint, *, ", ""), text, tuple(fields))


@cache
def commands():
    """Each command's parser, by its words."""

    def below(words, command):
        children = getattr(command, "commands", {})
        return [each for name in children for each in below((*words, name), children[name])] or [(words, command)]

    return dict(below((), typer.main.get_command(application())))


def _flag(parameter):
    names = "/".join([*parameter.opts, *parameter.secondary_opts])
    default = getattr(parameter.default, "value", parameter.default)
    return names if parameter.is_flag or parameter.count else f"{names}={'…' if default is None else default}"


def _argument(parameter):
    word = parameter.name.upper() + "..." * (parameter.nargs == -1)
    return word if parameter.required else f"[{word}]"


def command_lines():
    """Each command with its arguments, its help, and its flags with their defaults."""
    for words, command in commands().items():
        arguments = [_argument(each) for each in command.params if each.param_type_name == "argument"]
        flags = [_flag(each) for each in command.params if each.param_type_name == "option"]
        yield " ".join([*words, *arguments]), inspect.cleandoc(command.help or "").split("\n\n")[0], flags


def variables():
    texts = (path.read_text("utf-8") for path in Path(ob.__file__).parent.rglob("*.py"))
    return {name for text in texts for name in re.findall(r'"(OUTBOARD_\w+)"', text)} - INTERNAL_VARIABLES
