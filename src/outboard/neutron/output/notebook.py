"""How an instrument and a result show themselves in a notebook."""

import base64
from collections.abc import Callable, Iterable
from html import escape

from outboard.errors import OutboardError
from outboard.neutron.output import plots, report
from outboard.neutron.parse.model import ParsedInstrument
from outboard.neutron.results import Result


def picture(png: bytes, about: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img alt="{escape(about)}" style="max-width:100%" src="{source}">'


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["".join(f"<th>{head}</th>" for head in heads)]
    lines += ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>" if lines[1:] else ""


def of_result(result: Result) -> str:
    values = "".join(f", {name}={value}" for name, value in result.parameters.items())
    rows = ((m.component, m.title, f"{m.I:g}", f"{m.ERR:g}", f"{m.N:g}") for m in result.data)
    parts = [f"<p><b>{escape(result.instrument)}</b>: {result.rays:,} rays, seed {result.seed}{escape(values)}</p>"]
    parts.append(_table(("Monitor", "Title", "I", "ERR", "N"), rows))
    if result.stations:
        parts.append(f"<details><summary>Instances</summary><pre>{escape(report.stations(result))}</pre></details>")
    return "".join(parts) + (picture(plots.overview(result), "The monitors") if result.data else "")


def of_instrument(instrument: ParsedInstrument, view: Callable[[], str]) -> str:
    """One that cannot run with its defaults says why, in place of its view."""
    rows = ((p.name, p.kind, p.default.text if p.default else "", p.unit) for p in instrument.parameters)
    try:
        shown = view()
    except OutboardError as error:
        shown = f"<p>To see it, call <code>.view(parameters)</code>.</p><pre>{escape(str(error))}</pre>"
    return f"<p><b>{escape(instrument.name)}</b></p>{_table(('Parameter', 'Type', 'Default', 'Unit'), rows)}{shown}"
