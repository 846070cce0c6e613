"""Instruments of components written in C, and their comparison with the same C untranslated."""

import numpy as np
import pytest

from outboard import neutron
from outboard.neutron import translate

RAYS, NOTES = 48, 24
COMPONENT = """DEFINE COMPONENT {name}
SETTING PARAMETERS (level=0.4, int count=3, string word="abc")
SHARE
%{{
#define NOTE(k, value) notes[_particle->_uid % {rays}][k] += (value)
{share}
%}}
DECLARE
%{{
DArray2d notes; {declare}
%}}
INITIALIZE
%{{
notes = create_darr2d({rays}, {notes}); {initialize}
%}}
TRACE
%{{
{trace}
%}}
SAVE
%{{
{save}
DETECTOR_OUT_2D("notes", "ray", "note", 0, 1, 0, 1, {rays}, {notes}, NULL, *notes, NULL, NAME_CURRENT_COMP);
%}}
END
"""


def loader(tmp_path):
    """An instance of each component, which is a TRACE or a dict of sections."""

    def load(*components, head="", tails=None, splits=None, **options):
        lines = []
        for number, each in enumerate(components):
            sections = dict.fromkeys(("share", "declare", "initialize", "save"), "")
            sections |= {"trace": each} if isinstance(each, str) else each
            text = COMPONENT.format(name=f"C{number}", rays=RAYS, notes=NOTES, **sections)
            if "ending" in sections:  # in place of the notes
                text = f"{text.partition('SAVE')[0]}FINALLY\n%{{\n{sections['ending']}\n%}}\nEND\n"
            (tmp_path / f"C{number}.comp").write_text(text)
            when, extend = (tails or {}).get(number, ("", ""))
            lines += [f"SPLIT {splits[number]}"] if number in (splits or {}) else []
            lines.append(f"COMPONENT c{number} = C{number}(level=level) {when} AT (0, 0, 1) ABSOLUTE {extend}")
        path = tmp_path / "test.instr"
        path.write_text("\n".join(["DEFINE INSTRUMENT test(level=0.4)", head, "TRACE", *lines, "END\n"]))
        return neutron.Instrument(path, **{"device": "debug"} | options)

    return load


def as_c(instrument, *parameters, **options):
    """The same program, with nothing translated."""
    place = translate.place
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(translate, "place", lambda i, plan, *rest: place(i, plan, *rest[:3], plan.reasons, False))
        return instrument.run(*parameters, **options)


def assert_as_c(instrument, *parameters, rays=RAYS, rtol=1e-11, **options):
    ours = instrument.run(*parameters, rays=rays, seed=3, **options)
    theirs = as_c(instrument, *parameters, rays=rays, seed=3, **options)
    assert [station.reason for station in ours.stations if not station.native] == []
    assert any(station.translated for station in ours.stations)
    assert not any(station.translated for station in theirs.stations)
    assert [(each.arrived, each.lost) for each in ours.stations] == [(s.arrived, s.lost) for s in theirs.stations]
    assert any(monitor.intensity.any() for monitor in theirs.data)
    for found, expected in zip(ours.data, theirs.data, strict=True):
        floor = rtol * 1e-2 * min(np.abs(expected.intensity).max(), 1)
        np.testing.assert_allclose(found.intensity, expected.intensity, rtol, floor, err_msg=found.component)
    return ours
