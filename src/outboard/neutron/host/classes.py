"""The C of a component type: one struct, and one function for each section, shared by all its instances."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import cache

from outboard.errors import InputError
from outboard.neutron.host import ctext
from outboard.neutron.host.build import RUNTIME
from outboard.neutron.host.layout import ProgramLayout, members, puts_out, ray_code, variables
from outboard.neutron.host.source import CSource
from outboard.neutron.parse.model import Block, ComponentType, Instance

PROGRESS = "Progress_bar"  # it speaks for the whole run, so only one process lets it
_NCRYSTAL_SEED = "ncrystal_setbuiltinrandgen_withseed"
_MEMBER = {"double": "MCNUM {};", "int": "int {};", "string": "char {}[_OB_TEXT_LENGTH];", "vector": "MCNUM *{};"}
_OF_EVERY_TRACE = """x y z vx vy vz t sx sy sz p SCATTERED ABSORB _particle mcgravitation Coords MCNUM Rotation stderr
    stdout NULL M_PI double float int long short char unsigned const struct if else do
    return break continue case default"""
_USUAL_CALLS = """for while switch sizeof printf abs fabs sqrt cbrt exp log log10 pow sin cos tan asin acos atan atan2
    sinh cosh tanh erf erfc hypot fmod fmin fmax floor ceil round trunc isnan isinf isfinite strcmp strlen strstr"""
_UNUSUAL = "fopen remove unlink rename system popen malloc calloc realloc free"


def write_struct(out: CSource, layout: ProgramLayout, name: str) -> None:
    kind = layout.types[name]
    out.add(f"typedef struct _struct_{name}_parameters {{", "char _ob_not_empty;")
    for parameter in kind.parameters.values():
        if parameter.kind not in _MEMBER:
            cause = f"{name}'s parameter `{parameter.name}` is a {parameter.kind}, which is not supported"
            raise InputError(f"{parameter.place}: {cause}. Make it a string.")
        if length := layout.arrays.get((name, parameter.name)):  # zeros follow, in case it reads more than it was given
            out.at(parameter.place, f"MCNUM {parameter.name}[{length}], _ob_after_{parameter.name}[16];")
        else:
            out.at(parameter.place, _MEMBER[parameter.kind].format(parameter.name))
    out.paste(kind.declare)
    frame = "union { _ob_frame _ob; struct { _OB_FRAME_FIELDS }; };"
    out.add(f"}} _class_{name}_parameters;")
    out.add(f"typedef struct _struct_{name} {{ {frame} _class_{name}_parameters _parameters; }} _class_{name};")


def _member_macros(kind: ComponentType) -> dict[str, str]:
    return {member: f"(_comp->_parameters.{member})" for member in members(kind)}


def _has_nested_loops(block: Block) -> bool:
    """Without them, a section that runs once takes longer to optimise than to run."""
    words = ctext.tokens(block)
    bodies = (ctext.closing(words, at + 1) + 1 for at, word in enumerate(words[:-1]) if word in ("for", "while"))
    return any({"for", "while"}.intersection(words[at : ctext.closing(words, at) + 1]) for at in bodies)


def write_section(out: CSource, name: str, kind: ComponentType, section: str, block: Block) -> None:
    """The function returns a pointer, since sections may say `return(_comp);` or `return 0;`."""
    effort = "" if _has_nested_loops(block) else "_OB_UNOPTIMISED"
    out.add(f"static {effort} __attribute__((noinline)) void *_ob_{section}_{name}(_class_{name} *_comp) {{")
    reseeding = {_NCRYSTAL_SEED: "_OB_LEND_GENERATOR"} if any(_NCRYSTAL_SEED in code.text for code in block) else {}
    with out.macros(_member_macros(kind) | reseeding):
        out.paste(block)
    out.add("return _comp;", "}")


def touches_rays(kind: ComponentType, instance: Instance) -> bool:
    """An instance with nothing to run leaves even SCATTERED alone."""
    return bool(ctext.tokens(instance.extend) or ctext.tokens(kind.trace))


def may_draw(kind: ComponentType, instance: Instance) -> bool:
    """Whether it looks as if it drew random numbers. If it does otherwise, it goes on with the last instance's."""
    return any("rand" in code.text for code in (*kind.share, *kind.trace, *instance.extend, *ray_code(instance)))


def has_parallel_form(kind: ComponentType) -> bool:
    """Whether its author has written its TRACE for McStas's GPU builds too, and it puts out no data that they lack."""
    return any("OPENACC" in code.text for code in kind.trace) and not puts_out(kind.save, kind.finally_)


@cache
def _runtime_names() -> frozenset[str]:
    headers = "".join(file.read_text("utf-8") for file in RUNTIME.glob("*.h"))
    return frozenset([*re.findall(r"#define (\w+)", headers), *_OF_EVERY_TRACE.split()])


@cache
def _runtime_functions() -> list[str]:
    headers = "".join(file.read_text("utf-8") for file in RUNTIME.glob("*.h"))
    return re.findall(r"static inline [^(]*?(\w+)\(", headers)


def _plain_names(block: Block) -> list[str]:
    """Not those of functions, of members, or of the instrument's parameters."""
    words = ["", "", *ctext.tokens(block), ""]
    around = zip(words, words[1:], words[2:], words[3:], strict=False)
    return [
        word
        for far, last, word, following in around
        if word.isidentifier() and last not in (".", "->") and following != "(" and far != "INSTRUMENT_GETPAR"
    ]


def uses_own_names(kind: ComponentType, parameters: Iterable[str], extend: Block) -> str | None:
    """A name in an EXTEND that may be one of the component's, which it would see if it were pasted after the TRACE."""
    own = {*parameters, *kind.parameters, "_comp", *_plain_names((*kind.declare, *kind.trace))} - _runtime_names()
    own -= {each.name for each in variables(extend)}
    return next((name for name in _plain_names(extend) if name in own), None)


def unusual_word(hooks: Block) -> str | None:
    """One in a WHEN or an EXTEND that the translator may refuse, such as a library's function."""
    words = ctext.tokens(hooks)
    called = (word for word, following in itertools.pairwise(words) if word.isidentifier() and following == "(")
    usual = _runtime_names().union(_USUAL_CALLS.split(), _runtime_functions()) - set(_UNUSUAL.split())
    return next((word for word in called if word not in usual), "static" if "static" in words else None)


def write_hooks(out: CSource, instance: Instance, is_native: bool) -> None:
    """For the translator alone."""
    number = instance.index + 1
    if instance.when:
        out.statement(
            f"static inline int _ob_when_{number}(_class_particle *_particle) {{ return !!(", instance.when, "); }"
        )
    if instance.extend and is_native:
        out.add(f"static inline void _ob_extend_{number}(_ob_frame *_comp, _class_particle *_particle) {{")
        out.paste(instance.extend)
        out.add("}")


def write_trace(
    out: CSource, name: str, kind: ComponentType, instances: Sequence[Instance], ray_variables: Sequence[str]
) -> None:
    """EXTEND blocks come last in the same function, where they see TRACE's locals."""
    extended: dict[Block, list[int]] = {}
    for instance in instances:
        if instance.extend:
            extended.setdefault(instance.extend, []).append(instance.index + 1)
    out.add(f"static void _ob_trace_{name}(_class_{name} *_comp, _class_particle *_particle) {{", "SCATTERED = 0;")
    with out.macros(_member_macros(kind)):
        with out.macros({"fprintf": "_ob_worker ? 0 : fprintf"} if name == PROGRESS else {}):
            out.paste(kind.trace)
        out.add(";", "if (!_ob_finite(_particle)) ABSORB;")
        with out.macros({variable: f"(_particle->{variable})" for variable in ray_variables if extended}):
            for block, indices in extended.items():
                out.add(f"if ({' || '.join(f'_comp->_index == {index}' for index in indices)}) {{")
                out.paste(block)
                out.add("}")
    out.add("}")
