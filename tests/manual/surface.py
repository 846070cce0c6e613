"""The public API as the code has it, spelt as docs/api.md spells it."""

import dataclasses
import inspect
import re
from functools import cache
from pathlib import Path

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


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("outboard")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    if inspect.isfunction(start := vars(cls).get("__init__")) and not dataclasses.is_dataclass(cls):
        names |= set(re.findall(r"\bself\.(\w+)(?=[\w, .]*= )", inspect.getsource(start)))
    if cls is neutron.Tally:  # its fields are a kernel's business
        names = {"add"}
    for name in sorted(names - set(INTERNAL.get(cls.__name__, "").split())):
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            yield _call(f"{cls.__name__}.{name}", member) if callable(member) else f"{cls.__name__}.{name}"


def _entries(name, value):
    if not inspect.isclass(value):
        return [_call(name, value) if callable(value) else name]
    if issubclass(value, Exception):
        bases = ", ".join(base.__name__ for base in value.__bases__)
        inherited = {member for base in value.__bases__ for member in dir(base)}
        return [f"{name}({bases})", *(each for each in _members(value) if each.partition(".")[2] not in inherited)]
    if value is ob.Fixed:
        return [name]
    return [_call(name, value) if value in MADE_BY_USERS else name, *_members(value)]


def names_in(module):
    exported = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    found = {name: getattr(module, name) for name in exported} | {c.__name__: c for c in UNEXPORTED.get(module, ())}
    entries = [entry for name, value in found.items() for entry in _entries(name, value)]
    keywords = [_call(name, taker) for name, taker in KEYWORDS.get(module, {}).items()]
    return entries + [text.replace("method, checkpoint, *, ", "") for text in keywords]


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
    """Each command with its arguments, and its flags with their defaults."""
    lines = {}
    for words, command in commands().items():
        arguments = [_argument(each) for each in command.params if each.param_type_name == "argument"]
        flags = [_flag(each) for each in command.params if each.param_type_name == "option"]
        lines[" ".join([*words, *arguments])] = flags
    return lines


def variables():
    texts = (path.read_text("utf-8") for path in Path(ob.__file__).parent.rglob("*.py"))
    return {name for text in texts for name in re.findall(r'"(OUTBOARD_\w+)"', text)} - INTERNAL_VARIABLES
