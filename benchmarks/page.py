"""Turns stored results into the tables of docs/performance.md, and its chart. Targets and goals are left out."""

import io

from measuring import Row, digits

BEGIN, END = "<!-- `make bench` writes from here -->", "<!-- to here -->"
COLUMNS = "Case", "outboard", "Peer", "Ratio", "Share of peak", "Model", "Growth", "Notes"
_COLOURS = "#0072b2", "#d55e00"


def share(row, peaks):
    """Of the peak that the row comes nearest, and that peak's name; or None."""
    peak = peaks.get(str(row.threads), {})
    counts = {"bandwidth": (row.bytes, peak.get("bytes")), "arithmetic": (row.flops, peak.get("flops"))}
    return max(((n / row.ours.median / rate, name) for name, (n, rate) in counts.items() if n and rate), default=None)


def _cells(row, peaks):
    nearest = share(row, peaks)
    return [
        row.name,
        row.ours.text(),
        row.peer_text,
        "; ".join(digits(row.ratios[name]) if name in row.ratios else "–" for name in row.peers),
        f"{nearest[0]:.0%} of {nearest[1]}" if nearest else "",
        row.model,
        digits(row.growth) if row.growth else "",
        "; ".join(part for part in row.note.split("; ") if not part.startswith("goal ")),
    ]


def table(group):
    """Columns that are empty in every row are left out, and so are peaks that no row is measured against."""
    rows = [Row.read(stored) for stored in group["rows"]]
    columns = [c for c in zip(COLUMNS, *(_cells(row, group["peaks"]) for row in rows), strict=True) if any(c[1:])]
    head, *body = (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    peaks = "; ".join(
        f"{digits(peak['bytes'] / 1e9)} GB/s and {digits(peak['flops'] / 1e9)} Gflop/s on {threads}"
        for threads, peak in group["peaks"].items()
    )
    fewest, most = min(row.ours.runs for row in rows), max(row.ours.runs for row in rows)
    runs = "one run each" if most == 1 else f"medians of {f'{fewest} to ' * (fewest < most)}{most} runs"
    facts = f"{group['date']}, {group['device']}; {runs}."
    facts += f" Peaks, by threads: {peaks}." * any(share(row, group["peaks"]) for row in rows)
    return "\n".join([head, "| --- " * len(columns) + "|", *body, "", facts])


def rewritten(text, groups, titles, chart_name):
    """The page, with what lies between its two marks written anew."""
    (before, begin, rest), parts = text.partition(BEGIN), [f"![Ratio, share of peak and growth]({chart_name})"]
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"the page needs the lines {BEGIN} and {END}")
    for name, title in titles.items():
        parts += [f"### {title}", table(groups[name]) if name in groups else "Not measured."]
    return "\n\n".join([before + begin, *parts, end + after])


def chart(groups):
    """An SVG with a line for each row that has a peer. The same results give the same bytes."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [(Row.read(stored), group["peaks"]) for group in groups.values() for stored in group["rows"]]
    rows = [(row, peaks) for row, peaks in rows if row.peers]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "outboard", "font.size": 8}):
        height = 0.8 + 0.17 * max(len(rows), 1)
        figure = Figure(figsize=(10, height))
        margins = {"left": 0.41, "right": 0.98, "bottom": 0.3 / height, "top": 1 - 0.45 / height, "wspace": 0.12}
        ratio, peak, growth = figure.subplots(1, 3, width_ratios=(2, 1, 1), gridspec_kw=margins)
        for y, (row, _) in enumerate(rows):
            label = f"{row.name} / {', '.join(name + ' absent' * (not each) for name, each in row.peers.items())}"
            ratio.text(-0.02, y, label, transform=ratio.get_yaxis_transform(), ha="right", va="center")
        for k, colour in enumerate(_COLOURS):
            _points(ratio, [row.ratios.get([*row.peers, "", ""][k]) for row, _ in rows], colour)
        _points(peak, [100 * found[0] if (found := share(*pair)) else None for pair in rows], _COLOURS[0])
        _points(growth, [row.growth for row, _ in rows], _COLOURS[0])
        ratio.set_xscale("log")
        ratio.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], map("{:g}".format, ticks))
        ratio.minorticks_off()
        titles = "Times the peer's speed\n(red: second peer)", "Share of peak, %", "Time at 10 × the size"
        for axes, title, line in zip((ratio, peak, growth), titles, (1, 100, 10), strict=True):
            axes.set(title=title, ylim=(max(len(rows), 1) - 0.5, -0.5), yticks=[])
            axes.axvline(line, color="grey", linewidth=0.8)
            axes.hlines(range(len(rows)), 0, 1, "0.92", transform=axes.get_yaxis_transform(), zorder=0)
        peak.set_xlim(left=0)
        growth.set_xlim(left=0)
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _points(axes, values, colour):
    present = {y: value for y, value in enumerate(values) if value}
    axes.plot(list(present.values()), list(present), "o", color=colour, markersize=4)
