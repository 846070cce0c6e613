"""The C of a component type: one struct, and one function for each section, shared by all its instances."""

from collections.abc import Sequence

from outboard.errors import InputError
from outboard.neutron.host import ctext
from outboard.neutron.host.layout import Layout, members
from outboard.neutron.host.source import Source
from outboard.neutron.model import Block, ComponentType, Instance

_MEMBER = {"double": "MCNUM {};", "int": "int {};", "string": "char {}[_OB_TEXT_LENGTH];", "vector": "MCNUM *{};"}


def write_struct(out: Source, layout: Layout, name: str) -> None:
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


def write_section(out: Source, name: str, kind: ComponentType, section: str, block: Block) -> None:
    """The function returns a pointer, since sections may say `return(_comp);` or `return 0;`."""
    effort = "" if _has_nested_loops(block) else "_OB_UNOPTIMISED"
    out.add(f"static {effort} __attribute__((noinline)) void *_ob_{section}_{name}(_class_{name} *_comp) {{")
    with out.macros(_member_macros(kind)):
        out.paste(block)
    out.add("return _comp;", "}")


def touches_rays(kind: ComponentType, instance: Instance) -> bool:
    """An instance with nothing to run leaves even SCATTERED alone."""
    return bool(ctext.tokens(instance.extend) or ctext.tokens(kind.trace))


def write_trace(
    out: Source, name: str, kind: ComponentType, instances: Sequence[Instance], ray_variables: Sequence[str]
) -> None:
    """EXTEND blocks come last in the same function, where they see TRACE's locals."""
    extended: dict[Block, list[int]] = {}
    for instance in instances:
        if instance.extend:
            extended.setdefault(instance.extend, []).append(instance.index + 1)
    out.add(f"static void _ob_trace_{name}(_class_{name} *_comp, _class_particle *_particle) {{", "SCATTERED = 0;")
    with out.macros(_member_macros(kind)):
        out.paste(kind.trace)
        out.add(";", "if (!_ob_finite(_particle)) ABSORB;")
        with out.macros({variable: f"(_particle->{variable})" for variable in ray_variables if extended}):
            for block, indices in extended.items():
                out.add(f"if ({' || '.join(f'_comp->_index == {index}' for index in indices)}) {{")
                out.paste(block)
                out.add("}")
    out.add("}")
