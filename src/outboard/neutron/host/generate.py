"""An instrument as one C program. The order of its parts decides which code sees which name, and is McStas's."""

import re
from collections.abc import Sequence

from outboard.errors import InputError
from outboard.neutron.beam.exchange import ROWS
from outboard.neutron.host import classes, ctext
from outboard.neutron.host.layout import CAPACITY, TEMPORARIES, ProgramLayout, puts_out, setup_code, variables
from outboard.neutron.host.routes import Route
from outboard.neutron.host.source import CSource
from outboard.neutron.parse.model import Block, Code, ComponentType, Instance, Parameter, ParsedInstrument
from outboard.plumbing.spelling import suggestion

_NUMBERS = (*ROWS[:-1], *TEMPORARIES)
_IN_TRACE = {name: f"(_particle->{name})" for name in (*_NUMBERS, "mcgravitation", "mcMagnet", "allow_backprop")} | {
    "SCATTERED": "(_particle->_scattered)",
    "RESTORE": "(_particle->_restore)",
    "ABSORBED": "(_particle->_absorbed)",
    "ABSORB0": "do { ABSORBED = 1, mcMagnet = NULL; return; } while (0)",
    "ABSORB": "ABSORB0",
    "RESTORE_NEUTRON": "_OB_RESTORE",
    "mcget_run_num": "_OB_RAY_NUMBER",
}
_SHAPES = "magnify line dashed_line multiline rectangle box circle cylinder sphere cone polygon polyhedron"
_C_TYPE = {"double": "MCNUM", "int": "int", "string": "char *"}


def generate(layout: ProgramLayout, constants: Sequence[Code], resources: str, shares: Sequence[Block]) -> str:
    instrument = layout.instrument
    out = CSource(parameter.name for parameter in instrument.parameters)
    out.add("#define _OB_LOGS" * layout.logs, '#include "base.h"', f"#define MCSTAS {ctext.literal(resources + '/')}")
    _ray(out, layout)
    _instrument(out, layout)
    for share in shares:
        out.paste(share, once=True)
    for name in layout.by_type:
        classes.write_struct(out, layout, name)
    kept = _kept_arguments(layout)
    for instance in instrument.instances:
        if instance.index in layout.hosted:
            out.add(f"_class_{instance.type} _{instance.name}_var;")
        else:
            fields = "".join(f", {name}" for name in sorted(kept.get(instance.name, ())))
            out.add(f"struct {{ _ob_frame _ob; struct {{ double _ob{fields}; }} _parameters; }} _{instance.name}_var;")
    out.paste(instrument.declare)
    _own_section(out, instrument, "initialize", instrument.initialize)
    _set_up(out, layout, kept)
    _initialise(out, layout, constants)
    _trace(out, layout)
    _finish(out, layout)
    _display(out, layout)
    steps = "_ob_seed_idle_ray, _ob_set_up, _ob_initialise, _ob_all_save, _ob_all_finally, _ob_before_draft, _ob_draft"
    steps += ", _ob_display, _ob_trace"
    out.add(
        "int main(int _ob_count, char **_ob_arguments) {",
        "_ob_variables = _ob_table, _ob_variable_count = sizeof _ob_table / sizeof *_ob_table;",
        "_ob_defaults();",
        f"return _ob_main(&(struct _ob_program){{numipar, mcinputtable, {steps}}}, _ob_arguments);",
        "}",
    )
    return str(out)


def _ray(out: CSource, layout: ProgramLayout) -> None:
    out.add("struct _struct_particle {", f"double {', '.join(_NUMBERS)};", "randstate_t randstate[2];")
    out.add("void *mcMagnet;", "long long _uid;", "long _index, _scattered, _restore, _absorbed;")
    out.add("int mcgravitation, allow_backprop;")
    out.paste(layout.instrument.uservars)
    for index, instance in layout.hosted.items():
        if own := variables(block := layout.types[instance.type].uservars):
            with out.macros({found.name: f"{found.name}_{index + 1}" for found in own}):
                out.paste(block)
    table = ", ".join(f"_OB_VARIABLE({name})" for name in (*_NUMBERS, *layout.ray_variables))
    out.add(
        "};", '#include "ray.h"', '#include "seldom.h"', f"static const struct _ob_variable _ob_table[] = {{{table}}};"
    )


def _instrument(out: CSource, layout: ProgramLayout) -> None:
    instrument, text = layout.instrument, ctext.literal
    count = len(instrument.instances)
    out.add("struct _instrument_struct {", "char _name[256];")
    out.add(f"Coords _position_absolute[{count + 2}], _position_relative[{count + 2}];")
    out.add(f"double counter_N[{count + 2}], counter_P[{count + 2}], counter_P2[{count + 2}];", "struct { char _ob;")
    inputs = []
    for each in instrument.parameters:
        c_type = _C_TYPE[each.kind]
        out.at(each.place, f"union {{ {c_type} {each.name}; {c_type} _ob_{each.name}; }};")
        default = text(each.default.text.strip('"') if each.default else "")
        address = f"&INSTRUMENT_GETPAR({each.name})"
        inputs.append(f"{{{text(each.name)}, {address}, instr_type_{each.kind}, {default}, {text(each.unit)}}},")
    notes = [(instrument.name, note) for note in instrument.metadata]
    for instance in instrument.instances:
        inherited = layout.types[instance.type].metadata if instance.index in layout.hosted else ()
        notes += [(instance.name, note) for note in {n.name: n for n in (*inherited, *instance.metadata)}.values()]
    entries = [f"{{{', '.join(map(text, (owner, note.name, note.kind, note.text)))}}}," for owner, note in notes]
    out.add(
        f"}} _parameters; }} _instrument_var = {{{text(instrument.name[:255])}}}, *instrument = &_instrument_var;",
        f"char instrument_name[] = {text(instrument.name)};",
        f"int numipar = {len(inputs)}, num_metadata = {len(entries)};",
        f"struct mcinputtable_struct mcinputtable[] = {{{' '.join(inputs)} {{0}}}};",
        f"metadata_table_t metadata_table[] = {{{' '.join(entries)} {{0}}}};",
        f"#define _OB_INSTANCES {count}",
        f"#define _OB_HOST_INSTANCES {len(layout.hosted)}",
        f"#define _OB_STRETCHES {layout.most_stretches}",
        f"#define _OB_CAPACITY {CAPACITY}",
        f"#define _OB_ROWS {len(layout.rows)}",
        f"#define _OB_EACH_ROW(each) {' '.join(f'each({row}, {name})' for row, name in enumerate(layout.rows))}",
        f"#define _OB_NAMES {', '.join(text(instance.name) for instance in instrument.instances)}",
        '#include "beamline.h"',
        "static void _ob_defaults(void) {",
    )
    for each in instrument.parameters:
        if each.default is not None:
            value = each.default.text.strip()
            if each.kind != "string":
                value = f"+({value})"  # or C would take a function's name or a text for an int, as its address
            elif not value.startswith('"'):
                value = text(value)
            out.at(each.default.place, f"INSTRUMENT_GETPAR({each.name}) = {value};")
    out.add("}")


def _kept_arguments(layout: ProgramLayout) -> dict[str, set[str]]:
    """The arguments that later arguments and placements read back with COMP_GETPAR, by instance."""
    kept: dict[str, set[str]] = {}
    asking = [code for each in layout.instrument.instances for code in setup_code(each) if "COMP_GETPAR" in code.text]
    for call in ctext.calls(ctext.tokens(asking), "COMP_GETPAR", "COMP_GETPAR2"):
        kept.setdefault(call[0], set()).add(call[-1])
    return kept


def _own_section(out: CSource, instrument: ParsedInstrument, section: str, block: Block) -> None:
    out.add(f"static int _ob_own_{section}(void) {{", "*_ob_shared = 0;")
    with out.macros({each.name: f"(_instrument_var._parameters._ob_{each.name})" for each in instrument.parameters}):
        out.add("{")
        out.paste(block)
        out.add("}")
    out.add("return 0;", "}")


def _set_up(out: CSource, layout: ProgramLayout, kept: dict[str, set[str]]) -> None:
    """Replies with the parameters and, for each instance, its arguments (of C, what `layout` asks) and its frame."""
    instrument = layout.instrument
    out.add("static _OB_UNOPTIMISED void _ob_set_up(void) {", "_ob_own_initialize();", "double _ob_given[6];")
    out.add(*(f"_OB_PUT(INSTRUMENT_GETPAR({each.name}));" for each in instrument.parameters))
    for instance in instrument.instances:
        variable = f"_{instance.name}_var"
        out.add(f"*_ob_shared = {instance.index + 1};")
        if instance.index in layout.hosted:
            _require_known(instance, layout.types[instance.type])
            for parameter in layout.types[instance.type].parameters.values():
                _assign(out, layout, instance, parameter)
            if instance.index in layout.with_options:
                out.add(f"_ob_put_text(0, {variable}._parameters.options);")
            out.add(*(f"_OB_PUT({variable}._parameters.{name});" for name in instance.arguments if layout.draws))
        else:
            for name, code in instance.arguments.items():
                if code.text.lstrip().startswith("{"):
                    out.statement("_ob_put_numbers(_OB_NUMBERS(", code, "));")
                else:
                    keep = f"{variable}._parameters.{name} = " if name in kept.get(instance.name, ()) else ""
                    out.statement(f"_OB_PUT(({keep}(", code, ")));")
        for k, code in enumerate((*instance.at.values, *instance.rotated.values)):
            out.statement(f"_ob_given[{k}] = (", code, ");")
        own = f"&{variable}._parameters" if instance.index in layout.hosted else "NULL"
        frames = ", ".join(str(0 if each.frame is None else each.frame + 1) for each in (instance.at, instance.rotated))
        kind = ctext.literal(instance.type)
        out.add(f"_ob_place(&{variable}._ob, {own}, {instance.index + 1}, {kind}, _ob_given, {frames});")
    out.add("_ob_put_number(0, MONND_BUFSIZ);", "}")


def _require_known(instance: Instance, kind: ComponentType) -> None:
    for name, code in instance.arguments.items():
        if name not in kind.parameters:
            advice = suggestion(name, kind.parameters) or f" It has: {', '.join(kind.parameters) or 'none'}."
            raise InputError(f"{code.place}: {instance.type} has no parameter `{name}`.{advice}")


def _assign(out: CSource, layout: ProgramLayout, instance: Instance, parameter: Parameter) -> None:
    member = f"_{instance.name}_var._parameters.{parameter.name}"
    code = instance.arguments.get(parameter.name, parameter.default)
    if code is None:
        cause = f"{instance.name} does not give `{parameter.name}`, for which {instance.type} has no default"
        raise InputError(f"{instance.place}: {cause}. Add `{parameter.name}=...`.")
    if parameter.kind == "string":
        out.statement(f"_ob_set_text({member}, (", code, "));")
    elif (instance.type, parameter.name) in layout.arrays:
        out.statement(f"_ob_copy_numbers({member}, _OB_NUMBERS(", code, "));")
    elif code.text.lstrip().startswith("{"):
        out.statement(f"{member} = _ob_keep_numbers(_OB_NUMBERS(", code, "));")
    else:
        out.statement(f"{member} = (", code, ");")


def _sections(out: CSource, layout: ProgramLayout, section: str) -> dict[int, str]:
    """Defines this section for each type, and returns the calls for the instances."""
    blocks = {name: getattr(layout.types[name], section) for name in layout.by_type}
    for name, block in blocks.items():
        if block:
            classes.write_section(out, name, layout.types[name], section, block)
    hosted = [instance for instance in layout.hosted.values() if blocks[instance.type]]
    return {
        each.index: f"*_ob_shared = {each.index + 1}, _ob_{section}_{each.type}(&_{each.name}_var);" for each in hosted
    }


def _initialise(out: CSource, layout: ProgramLayout, constants: Sequence[Code]) -> None:
    """Replies with the ray count, in two halves that a double holds exactly, and the constants."""
    calls = _sections(out, layout, "initialize")
    out.add("static _OB_UNOPTIMISED void _ob_initialise(void) {", *calls.values(), "*_ob_shared = 0;")
    out.add("_ob_put_number(0, mcncount >> 32), _ob_put_number(0, mcncount & 0xffffffffu);")
    for code in constants:
        out.statement("_ob_put_number(0, (", code, "));")
    out.add("}")


def _trace(out: CSource, layout: ProgramLayout) -> None:
    routes = [Route(out, layout, number) for number in range(len(layout.stretches))]
    with out.macros(_IN_TRACE):
        for name, instances in layout.by_type.items():
            classes.write_trace(out, name, layout.types[name], instances, layout.ray_variables)
        with out.macros({name: f"(_particle->{name})" for name in layout.ray_variables}):
            for route in routes:
                route.write()
            for instance in (*layout.hooked, *(layout.hosted[index] for index in sorted(layout.movable))):
                classes.write_hooks(out, instance, instance.index not in layout.hosted)
    out.add("static void _ob_trace(struct _ob_stretch _ob_asked, long long _ob_first, long long _ob_count) {")
    out.add("_ob_leg *_ob_way = NULL;", "int _ob_entry = 0;")
    for start, (leg, entry) in (item for route in routes for item in route.starts().items()):
        out.add(f"if (_ob_asked.start == {start}) _ob_way = {leg}, _ob_entry = {entry};")
    out.add("_ob_run(_ob_way, _ob_entry, _ob_asked, _ob_first, _ob_count);", "}")


def _finish(out: CSource, layout: ProgramLayout) -> None:
    saves = _sections(out, layout, "save")
    _own_section(out, layout.instrument, "save", layout.instrument.save)
    ends = _sections(out, layout, "finally_")
    _own_section(out, layout.instrument, "finally", layout.instrument.finally_)
    for section, calls in ("save", saves), ("finally", ends):
        out.add(f"static void _ob_all_{section}(void) {{", f"if (_ob_begins(0)) _ob_own_{section}();")
        out.add(*(f"if (_ob_begins({index + 1})) {call}" for index, call in calls.items()), "}")
    _draft(out, layout, saves, ends)


def _of_monitor_nd(layout: ProgramLayout, instance: Instance, part: str) -> list[str]:
    """Its variables of one of monitor_nd-lib's types."""
    declared = variables(layout.types[instance.type].declare)
    names = (each.name for each in declared if re.fullmatch(rf"MonitornD\w*_{part}_type", each.type))
    return [f"_{instance.name}_var._parameters.{name}" for name in names]


def _display(out: CSource, layout: ProgramLayout) -> None:
    out.add(*(f"#undef {name}\n#define {name}(...) mcdis_{name}(__VA_ARGS__)" for name in _SHAPES.split()))
    calls = _sections(out, layout, "display") if layout.draws else {}
    out.add("static _OB_UNOPTIMISED void _ob_display(long _ob_index) {")
    for index, call in calls.items():
        described = (f"_OB_DESCRIBE({kept})" for kept in _of_monitor_nd(layout, layout.hosted[index], "Variables"))
        out.add(f"if (_ob_index == {index}) {{ {call} {' '.join(described)} }}")
    out.add("}")


def _draft(out: CSource, layout: ProgramLayout, saves: dict[int, str], ends: dict[int, str]) -> None:
    """The draft before any ray has all monitors. Those after a batch have the ones that see copies."""
    out.add('#include "replay.h"', f"static long *_ob_counts[{len(layout.instrument.instances)}];")
    notes, calls = [], []
    for index in sorted(layout.monitors):
        instance, save, end = layout.hosted[index], saves.get(index, ""), ends.get(index, "")
        kind = layout.types[instance.type]
        kept, words = (_of_monitor_nd(layout, instance, part) for part in ("Variables", "Defines"))
        if kept and words:
            notes.append(f"_OB_NOTE(_ob_counts[{index}], {kept[0]})")
            save = f"_OB_REPLAY(_ob_counts[{index}], {kept[0]}, {words[0]}, {{ ({save.rstrip(';') or 0}); }})"
        end = end if puts_out(kind.finally_) or not (kept or index in saves) else ""
        is_wanted = f"({int(index in layout.sees_copies)} || _ob_batch < 0) && _ob_begins({index + 1})"
        calls.append(f"if ({is_wanted}) {{ {save} {end} }}")
    own_save, own_end = puts_out(layout.instrument.save), puts_out(layout.instrument.finally_)
    out.add("static _OB_UNOPTIMISED void _ob_before_draft(void) {", *notes, "}")
    out.add("static _OB_UNOPTIMISED void _ob_draft(void) {", "_ob_own_save();" * own_save, *calls)
    out.add("_ob_own_finally();" * own_end, "}")
